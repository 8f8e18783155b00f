"""The change of variables under which a posterior with group effects is nearly standard normal.

Were the likelihood normal, then so would be each level's effects, given their covariance and
whatever was drawn before. They are placed at that mean, plus z times that spread. So they are
centred where their own data are strong and non-centred where those are weak, at every SD, and
there is no funnel.

Groupings with few levels are drawn first, in the basis that makes their levels independent; then
the coefficients; and last the other groupings.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayes_maxent.arrays import Array
from bayes_maxent.inference.mixed.cholesky import Pattern, Precision
from bayes_maxent.inference.mixed.conditional import Conditional
from bayes_maxent.inference.mixed.marginal import information_with_theta
from bayes_maxent.inference.newton import factorize
from bayes_maxent.priors.covariances import Covariances
from bayes_maxent.priors.prior import Prior

_FEW_LEVELS = 30
_WIDER, _POINTS = 1.2, 25
_NEGLIGIBLE = 1e-7  # a partial correlation


@dataclass(frozen=True)
class Transport:
    """Fields are arrays or tensors.

    x holds u less its prior mean, and the effects in units of their typical factor. It is drawn
    from its end backward. Block by block, it has the precision D + (ΛΛᵀ)⁻¹, and that times its
    mean is its pull: `linear` less the couplings with what is already drawn.
    """

    stages: Any  # for each run of blocks: its first and stop, their size, and where Λ is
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
        return xp.concatenate([z, _dilution(variances, xp), sds, factors], axis=-1)

    @classmethod
    def around(
        cls, found: Conditional, drift: Array, covariances: Covariances, prior: Prior, sds: Array
    ) -> Self:
        """`sds` are the prior's scales; `drift` is how θ's mode moves with each entry."""
        u = prior.coordinates_of(found.theta)
        sds = prior.with_scales(sds).precision(u) ** -0.5
        basis = np.eye(prior.size) if prior.basis is None else prior.basis
        order, stages, isotropic = _stages(covariances, prior)
        joint = _joint_precision(found, covariances, basis, sds)[order][:, order]
        has_many = np.array(covariances.levels) > _FEW_LEVELS
        many = int(np.multiply(covariances.levels, covariances.sizes)[has_many].sum())
        upper, rotation = _root(joint, many, isotropic)

        precision = np.append(sds**-2, np.ones(len(found.v)))[order]
        own, couplings, information, shares = _blocks(upper, stages, precision)
        from_x = sparse.eye_array(len(order), format="csc")[:, order] @ rotation
        x = from_x.T @ np.append(u - prior.mean, found.v)

        # The coefficients grow with the SDs, since those dilute them. That is a given coordinate.
        lower = np.linalg.solve(covariances.mixing, found.factor)
        entries, rows = lower[covariances.places], covariances.places[0]
        to_variances = (
            1.0 * np.array([np.isin(rows, np.r_[c]) for c in covariances.columns])[has_many]
        )
        variances = to_variances @ entries**2
        dilution = _dilution(variances, np)
        growth = np.linalg.solve(
            basis, drift @ (to_variances * entries).T * 3 * dilution / variances
        )
        moved = (own + couplings) @ (from_x.T[:, : prior.size] @ growth)
        moved[order >= prior.size] = 0
        couplings = sparse.hstack([couplings, sparse.csr_array(-moved)], format="csr")

        factors = [
            sparse.kron(sparse.eye_array(levels), found.factor[columns, columns])
            for levels, columns in zip(covariances.levels, covariances.columns, strict=True)
        ]
        to_u = sparse.eye_array(prior.size, len(order))
        out = sparse.vstack([to_u, sparse.block_diag([sparse.csr_array(basis), *factors])]) @ from_x
        stages[:, 3] += len(order) + len(dilution)
        transport = cls(
            np.vstack([[0, 0, 1, len(order) + len(dilution)], stages]),
            information,
            np.tile([1.0, 0.0], (len(order), 1)),
            own @ x + couplings @ np.append(x, dilution),
            *_compressed(couplings),
            *_compressed(out),
            prior.mean,
            np.append(basis @ prior.mean, np.zeros(len(found.v))),
            sds,
            *_around_entries(lower, covariances, shares[np.argsort(order)][prior.size :]),
            _to_factors(found.factor, covariances),
            to_variances,
        )
        if len(entries) > 1 or not many:
            return transport
        rise = _dilution(variances * _WIDER**2, np) - dilution
        wider = Conditional.at(
            found.cells,
            found.layout,
            found.theta + basis @ growth @ rise,
            _WIDER * found.factor,
            found.v,
        )
        ends = (
            np.append(x, dilution),
            np.append(x + from_x.T[:, : prior.size] @ growth @ rise, dilution + rise),
        )
        return transport._matching(found, wider, couplings, *ends)

    def _matching(
        self, found: Conditional, wider: Conditional, couplings: Any, here: Array, there: Array
    ) -> Self:
        """With each level's true mean and variance at two SDs, in place of those at its mode.

        A group whose outcomes are all alike is far from normal, and its effect grows with the SD.
        """
        levels, sites = slice(len(found.v)), []
        for own, sd in ((found, 1), (wider, _WIDER)):
            means, variances = own.moments(_POINTS)
            sites.append(((1 / variances - 1).clip(1e-12) / sd**2, means / variances / sd))
        (precision, pull), (later_precision, later_pull) = sites
        information, fading, linear = (
            self.information.copy(),
            self.fading.copy(),
            self.linear.copy(),
        )
        scales, shifts = np.ones(len(linear)), np.zeros(len(linear))
        scales[levels] = precision / information[levels, 0].clip(1e-12)
        couplings = sparse.diags_array(scales) @ couplings
        squares = (there[-1] / here[-1]) ** 2 - 1
        rates = ((precision / later_precision - 1) / squares).clip(0, 1)
        unexplained = (
            later_pull * (1 + rates * squares) - pull + (couplings @ (there - here))[levels]
        )
        shifts[levels] = unexplained / (there[-1] - here[-1])
        couplings = sparse.hstack(
            [couplings[:, :-1], couplings[:, [-1]] - sparse.csr_array(shifts[:, None])]
        )
        information[levels, 0], linear[levels] = precision, pull + (couplings @ here)[levels]
        fading[levels] = np.column_stack([1 - rates, rates / here[-1] ** 2])
        starts, columns, values = _compressed(couplings)
        matrix = {"starts": starts, "columns": columns, "values": values}
        return replace(self, information=information, fading=fading, linear=linear, **matrix)


def _dilution(variances: Any, xp: Any) -> Any:
    """About how much effects of that variance flatten a logistic curve."""
    return xp.sqrt(1 + variances / 3)


def _stages(covariances: Covariances, prior: Prior) -> tuple[Array, Array, list[Any]]:
    """The place of each x among u and the effects; the stages; and the runs that may be rotated."""
    runs = []  # whether drawn after, with or before the coefficients; places; block size; Λ's place
    at = prior.size
    for span, levels, size in zip(
        covariances.spans, covariances.levels, covariances.sizes, strict=True
    ):
        runs.append((3 * (levels <= _FEW_LEVELS), prior.size + np.r_[span], size, at))
        at += size**2
    shared = [
        part.places[part.block == block]
        for part in prior.hierarchical
        if part.is_isotropic
        for block in range(len(part.first))
    ]
    runs += [(2, places, 1, places[0]) for places in shared]
    alone = np.setdiff1d(np.arange(prior.size), np.concatenate([[-1], *shared]))
    runs += [(1, np.array([place]), 1, place) for place in alone]
    runs.sort(key=lambda run: run[0])
    ends = np.cumsum([len(run[1]) for run in runs])
    stages = [(end - len(run[1]), end, *run[2:]) for end, run in zip(ends, runs, strict=True)]
    isotropic = [stage[:3] for stage, run in zip(stages, runs, strict=True) if run[0] > 1]
    return np.concatenate([run[1] for run in runs]), np.array(stages), isotropic


def _joint_precision(found: Conditional, covariances: Covariances, basis: Array, sds: Array) -> Any:
    """Of u and v."""
    own, cross = information_with_theta(found, covariances)
    lower = found.layout.pattern.lower(found.precision.values)
    of_u, of_v = basis.T @ own @ basis + np.diag(sds**-2), lower + sparse.tril(lower, -1).T
    cross = sparse.csr_array(cross @ basis)
    joint = sparse.block_array([[sparse.csr_array(of_u), cross.T], [cross, of_v]], format="csr")
    joint.eliminate_zeros()
    return joint


def _root(joint: Any, many: int, isotropic: list[Any]) -> tuple[Any, Any]:
    """An upper triangular root, after a rotation that is returned too.

    It is sparse and may be incomplete among the first `many`. It is exact between those and the
    rest, and among the rest, so the intercept does not fight the effects' mean.
    """
    rest, response = joint[many:, many:].toarray(), joint[:many, many:].toarray()
    upper = sparse.csr_array((0, 0))
    if many:
        lower = sparse.tril(joint[:many, :many], format="coo")
        pattern, positions = Pattern.of(lower.row, lower.col)
        precision = Precision(pattern, np.bincount(positions, lower.data))
        response = np.column_stack([precision.solve(column) for column in response.T])
        rest, upper = rest - joint[many:, :many] @ response, pattern.lower(precision.factor).T
    root, rotation = factorize(rest)[0], np.eye(len(rest))
    for first, stop, size in isotropic:
        own = slice(first - many, stop - many)
        given_earlier = root[own, own].T @ root[own, own]
        by_level = sum(given_earlier[j::size, j::size] for j in range(size))
        rotation[own, own] = np.kron(np.linalg.eigh(by_level)[1], np.eye(size))
    coupled = sparse.csr_array(upper @ response @ rotation)
    root = sparse.csr_array(factorize(rotation.T @ rest @ rotation)[0])
    return (
        sparse.block_array([[upper, coupled], [None, root]]),
        sparse.block_diag([sparse.eye_array(many), sparse.csr_array(rotation)], format="csr"),
    )


def _blocks(upper: Any, stages: Array, prior: Array) -> tuple[Any, Any, Array, Array]:
    """Each block's precision given what is drawn before it, and its couplings with that.

    Then the rows of each D, which is that less the `prior`; and the data's share of the diagonal.
    """
    lengths, places = stages[:, 1] - stages[:, 0], np.arange(len(prior))
    within = (places - stages[:, 0].repeat(lengths)) % stages[:, 2].repeat(lengths)
    own, couplings = _split(_split(upper, within)[0].T @ upper, within)
    information = np.zeros((len(prior), stages[:, 2].max()))
    information[own.row, within[own.col]] = own.data
    information[places, within] -= prior
    for first, stop, size, _ in stages:
        information[first:stop, :size] = _semidefinite(information[first:stop, :size])
    return own, couplings, information, information[places, within] / own.diagonal()


def _split(matrix: Any, within: Array) -> tuple[Any, Any]:
    """The blocks on the diagonal; and what lies outside them, and is not negligible."""
    matrix, block = matrix.tocoo(), np.cumsum(within == 0)
    is_own, sizes = block[matrix.row] == block[matrix.col], np.sqrt(matrix.diagonal())
    matters = np.abs(matrix.data) > _NEGLIGIBLE * sizes[matrix.row] * sizes[matrix.col]
    own, rest = (
        sparse.coo_array((matrix.data[kept], (matrix.row[kept], matrix.col[kept])), matrix.shape)
        for kept in (is_own, ~is_own & matters)
    )
    return own, rest


def _semidefinite(rows: Array) -> Array:
    """Square blocks, one below the other, without what rounding has made negative."""
    values, vectors = np.linalg.eigh(rows.reshape(-1, rows.shape[1], rows.shape[1]))
    return (vectors * values.clip(0)[:, None] @ vectors.mT).reshape(rows.shape)


def _compressed(matrix: Any) -> tuple[Array, Array, Array]:
    matrix = sparse.csr_array(matrix)
    matrix.eliminate_zeros()
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data


def _around_entries(
    factor: Array, covariances: Covariances, shares: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """`shares` are the data's, of each effect's precision."""
    (rows, columns), is_sd = covariances.places, covariances.is_sd
    pairs = zip(covariances.spans, covariances.sizes, strict=True)
    by_level = [own for span, size in pairs for own in shares[span].reshape(-1, size).T]
    total, squares = (
        np.array([(own**k).sum() + 1e-9**k for own in by_level])[rows] for k in (1, 2)
    )
    share, levels = np.minimum(squares / total, 1 - 1e-9), total**2 / squares
    step = np.where(is_sd, np.sqrt(2 / levels), (1 + squares) ** -0.5)
    size = -np.log1p(-share)
    ratios = factor[rows, columns] / factor[rows, rows]
    origin = np.where(is_sd, np.sqrt(size * (size + 2 * step)), np.arcsinh(ratios))
    unit = np.linalg.norm(factor, axis=1)[rows] * np.sqrt(1 / share - 1)
    return origin, step, unit, 1.0 * is_sd, 1.0 * (rows[:, None] == rows)


def _to_factors(factor: Array, covariances: Covariances) -> Array:
    relative = np.linalg.inv(factor) @ covariances.factor(np.eye(len(covariances.is_sd)))
    return np.hstack(
        [relative[:, own, own].reshape(len(relative), -1) for own in covariances.columns]
    ).T
