"""The change of variables under which a posterior with group effects is nearly standard normal.

Were the likelihood normal, then so would be each level's effects, given their covariance and
whatever was drawn before. They are placed at that mean, plus z times that spread. So they are
centred where their own data are strong and non-centred where those are weak, at every SD, and
there is no funnel.
"""

from typing import NamedTuple

from bayes_maxent.arrays import Array


class Transport(NamedTuple):
    """x holds u less its prior mean, and the effects in units of their typical factor. It is drawn
    from its end backward. Block by block, it has the precision D + (ΛΛᵀ)⁻¹, and that times its
    mean is its pull: `linear` less the couplings with what is already drawn.
    """

    stages: Array  # for each run of blocks: its first and stop, their size, and where Λ is
    # in the kernel's inputs. The first is empty, and says where x ends.
    information: Array  # the rows of each block's D
    fading: Array  # a scalar block's D and pull are divided by [0] + [1] · given²
    linear: Array
    # The couplings, as a sparse matrix:
    starts: Array
    columns: Array
    values: Array
    # The sparse matrix from x to u less its mean, followed by θ less its mean and the effects:
    out_starts: Array
    out_columns: Array
    out_values: Array
    mean: Array  # of u
    offset: Array  # the prior mean of θ, followed by zeros
    sds: Array  # of a normal like the prior on u
    # For each entry of the factor:
    origin: Array
    step: Array
    unit: Array  # of an SD: the standard error of one level's effect
    is_sd: Array
    leader: Array  # the entry that holds its row's SD
    # Of that row's prior: the scale and degrees of freedom of its SD, and `Covariances.powers`.
    scales: Array
    dfs: Array
    powers: Array
    # From entries to each grouping's factor over its typical one, and to its total variance:
    to_factors: Array
    to_variances: Array
