"""Features orthonormalized under the data, block by block."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bayes_maxent.arrays import Array, Matrix, slices, threaded

_ROUNDING = 1e-12  # of a feature's size: what is left of it below this is rounding error
_COLLINEAR = 1e-6  # of what its own block leaves of it


@dataclass(frozen=True)
class Spread:
    """The features' mean, and a matrix R with RᵀR their covariance."""

    centre: Array
    root: Array

    @classmethod
    def of(cls, features: Array, weights: Array, centred: bool = True) -> Spread:
        shares, size = weights / weights.sum(), features.shape[1]
        parts = slices(len(features), size, cells=max(200_000, 4 * size**2))
        centre = np.zeros(size)
        if centred:  # measured from the first row, a constant's mean is exact
            centre = features[0] + sum(shares[p] @ (features[p] - features[0]) for p in parts)

        def deviations(part: slice) -> Array:
            return (features[part] - centre) * np.sqrt(shares[part, None])

        gram = sum(
            threaded(lambda part: (d := deviations(part)).T @ d, parts), np.zeros((size, size))
        )
        try:
            root = np.linalg.cholesky(gram).T
            if (np.diag(root) ** 2 > 1e-4 * np.diag(gram)).all():
                return cls(centre, root)
        except np.linalg.LinAlgError:
            pass
        # Products lose half the digits, so nearly dependent features need the slower QR.
        roots = list(threaded(lambda part: np.linalg.qr(deviations(part), "r"), parts))
        return cls(centre, np.linalg.qr(np.vstack(roots), "r"))

    def select(self, columns: Sequence[int]) -> Spread:
        return Spread(self.centre[columns], self.root[:, columns])

    @property
    def sd(self) -> Array:
        return np.linalg.norm(self.root, axis=0)

    @property
    def noise(self) -> Array:
        return _ROUNDING * np.hypot(self.sd, self.centre)


def informative(spread: Spread, blocks: Sequence[frozenset[str]], across: bool = True) -> list[int]:
    """The features that earlier ones do not determine: any earlier ones, or only their kin."""
    root, noise = spread.root, spread.noise
    if not blocks:
        return []
    is_triangle = root.shape[0] == root.shape[1] and not np.tril(root, -1).any()
    if is_triangle and (np.abs(np.diag(root)) > np.maximum(1e-3 * spread.sd, noise)).all():
        return list(range(len(blocks)))
    kept: list[int] = []
    basis, rank = np.zeros(root.shape[::-1]), 0
    # Kin come before what they make up, wherever the formula puts them.
    for j in sorted(range(len(blocks)), key=lambda j: 0 if across else len(blocks[j])):
        block = blocks[j]
        rest = _residual(root[:, j], basis[:rank])
        size = np.linalg.norm(rest)
        if size <= max(_COLLINEAR * spread.sd[j], noise[j]):
            kin = np.linalg.qr(root[:, [k for k in kept if blocks[k] <= block]])[0].T
            own = np.linalg.norm(_residual(root[:, j], kin))
            is_determined = size <= max(_COLLINEAR * own, noise[j])
            if own <= noise[j] or (across and is_determined):
                continue
            if is_determined:
                kept.append(j)
                continue
        kept.append(j)
        basis[rank], rank = rest / size, rank + 1
    return sorted(kept)


def _residual(vector: Array, orthonormal: Array) -> Array:
    for _ in range(2):  # the second pass removes the rounding error of the first
        vector = vector - (orthonormal @ vector) @ orthonormal
    return vector


def is_two_valued(column: Array) -> bool:
    if len(np.unique(column[:50])) > 2:
        return False
    return bool(((column == column.min()) | (column == column.max())).all())


def unit_sizes(features: Array, spread: Spread) -> Array:
    """Each feature's standard deviation, or its range if it is an indicator."""
    pairs = zip(features.T, spread.sd, strict=True)
    return np.array([(np.ptp(c) or sd) if is_two_valued(c) else sd for c, sd in pairs])


def orthonormalizer(
    features: Array, spread: Spread, blocks: Sequence[frozenset[str]], discrete: Collection[str]
) -> Array:
    """T such that an independent prior on θ, with λ = Tθ, ignores units, origin and coding.

    Features of the same variables form a block. Each block is made orthonormal after removing
    what the blocks of its own variables explain. A block of `discrete` variables is measured
    over its distinct cells, not over the data: a rare level then keeps a unit range, and every
    contrast between levels gets the same prior.
    """
    members: dict[frozenset[str], list[int]] = {}
    for j, block in enumerate(blocks):
        members.setdefault(block, []).append(j)
    transform = np.eye(len(blocks))
    for block in sorted(members, key=len):
        own = members[block]
        parents = [j for other in members if other < block for j in members[other]]
        columns = parents + own
        root = spread.root[:, columns]
        if block <= set(discrete) or (len(columns) == 1 and is_two_valued(features[:, own[0]])):
            cells = _cell_root(features[:, columns])
            if np.linalg.matrix_rank(cells[:, len(parents) :]) == len(own):
                root = cells
        scaled = transform[np.ix_(columns, columns)]
        if parents:
            basis = root @ scaled[:, : len(parents)]
            explained = np.linalg.lstsq(basis, root[:, len(parents) :])[0]
            scaled[:, len(parents) :] -= scaled[:, : len(parents)] @ explained
        scaled = scaled[:, len(parents) :]
        transform[np.ix_(columns, own)] = scaled @ inverse_root(root @ scaled)
    return transform


def inverse_root(root: Array) -> Array:
    """The upper triangular matrix that makes the columns of `root` orthonormal."""
    triangle = np.linalg.qr(root, "r")
    return solve_triangular(triangle * np.sign(np.diag(triangle))[:, None], np.eye(len(triangle)))


def _cell_root(features: Array) -> Array:
    """Scaled so that any two levels of a factor are one unit apart."""
    ranges = np.ptp(features, axis=0)
    mix = np.random.default_rng(0).uniform(1, 2, len(ranges)) / np.where(ranges > 0, ranges, 1)
    keys = np.zeros(len(features))
    for column, weight in zip(features.T, mix, strict=True):
        keys += (column - column[0]) * weight
    cells = features[np.unique(keys, return_index=True)[1]]
    return 2**0.5 * (cells - cells.mean(axis=0))


def spanned(features: Matrix, candidates: Array) -> Array:
    """For each column of `candidates`: whether it is a combination of the features."""
    if isinstance(features, np.ndarray):
        scaled = features / np.maximum(np.abs(features).max(axis=0), 1e-300)
        weights = np.linalg.lstsq(scaled, candidates)[0]
    else:
        from scipy.sparse.linalg import lsqr, norm

        scaled = (features / np.maximum(norm(features, axis=0), 1e-300)).tocsr()
        weights = np.transpose(
            [lsqr(scaled, own, atol=1e-13, btol=1e-13)[0] for own in candidates.T]
        )
    residuals = candidates - scaled @ weights
    return np.abs(residuals).max(axis=0) <= 1e-7 * np.abs(candidates).max(axis=0)
