"""The change of variables under which a posterior with group effects is nearly standard normal.

Were the likelihood normal, then so would be each level's effects, given their covariance and
whatever was drawn before. They are placed at that mean, plus z times that spread. So they are
centred where their own data are strong and non-centred where those are weak, at every SD, and
there is no funnel.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Transport:
    """Fields are arrays or tensors.

    x holds u less its prior mean, and the effects in units of their typical factor. It is drawn
    from its end backward. Block by block, it has the precision D + (ΛΛᵀ)⁻¹, and that times its
    mean is its pull: `linear` less the couplings with what is already drawn.
    """

    stages: Any  # for each run of blocks: its first and stop, their size, and where Λ is
    # in the kernel's inputs. The first is empty, and says where x ends.
    information: Any  # the rows of each block's D
    fading: Any  # a scalar block's D and pull are divided by [0] + [1] · given²
    linear: Any
    # The couplings, as a sparse matrix:
    starts: Any
    columns: Any
    values: Any
    # The sparse matrix from x to u less its mean, followed by θ less its mean and the effects:
    out_starts: Any
    out_columns: Any
    out_values: Any
    mean: Any  # of u
    offset: Any  # the prior mean of θ, followed by zeros
    sds: Any  # of a normal like the prior on u
    # For each entry of the factor:
    origin: Any
    step: Any
    unit: Any  # of an SD: the standard error of one level's effect
    is_sd: Any
    same_row: Any
    # From entries to each grouping's factor over its typical one, and to its total variance:
    to_factors: Any
    to_variances: Any

    @property
    def arrays(self) -> tuple[Any, ...]:
        couplings = self.starts, self.columns, self.values
        return self.stages, self.information, self.fading, self.linear, *couplings

    @property
    def out(self) -> tuple[Any, ...]:
        return self.out_starts, self.out_columns, self.out_values

    def free_values(self, moves: Any, xp: Any) -> tuple[Any, Any]:
        """Those of `entries_of`, and their log-Jacobians.

        The data tell log(1 + (SD / unit)²) with about the same error, `step`, at every SD. That is
        the angle's size, rounded off at 0. The SD takes its sign, so nothing is in the way there.
        """
        angles = self.origin + self.step * moves
        length = xp.sqrt(angles**2 + self.step**2)
        excess = xp.expm1(angles**2 / (length + self.step))
        sds = xp.sign(angles) * self.unit * xp.sqrt(excess)
        of_sds = xp.log1p(excess) + xp.log(angles**2 / excess) / 2 - xp.log(length)
        return (
            xp.where(self.is_sd, sds, xp.sinh(angles)),
            xp.where(self.is_sd, of_sds, xp.log(xp.cosh(angles))),
        )

    def inputs(self, z: Any, sds: Any, entries: Any, xp: Any) -> Any:
        """What the kernel takes; over the last axis."""
        variances = (self.to_variances * entries[..., None, :] ** 2).sum(axis=-1)
        factors = (self.to_factors * entries[..., None, :]).sum(axis=-1)
        return xp.concatenate([z, dilution(variances, xp), sds, factors], axis=-1)


def dilution(variances: Any, xp: Any) -> Any:
    """About how much effects of that variance flatten a logistic curve."""
    return xp.sqrt(1 + variances / 3)
