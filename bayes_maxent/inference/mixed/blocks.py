"""The joint precision of the coefficients and effects, as blocks that are drawn one by one.

Groupings with few levels are drawn first, in the basis that makes their levels independent; then
the coefficients; and last the other groupings.
"""

from dataclasses import dataclass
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

FEW_LEVELS = 30
_NEGLIGIBLE = 1e-7  # a partial correlation


@dataclass(frozen=True)
class Blocks:
    """In the coordinates x of a `Transport`."""

    order: Array  # the place of each among u and v, before it is rotated
    from_x: Any  # to u and v
    stages: Array
    own: Any  # each block's precision, given what is drawn before it
    couplings: Any  # with that
    information: Array  # the rows of each block's D, which is its precision less the prior's
    shares: Array  # the data's, of each one's precision

    @classmethod
    def of(cls, found: Conditional, covariances: Covariances, prior: Prior, sds: Array) -> Self:
        """`sds` are those of a normal like the prior on u."""
        order, stages, isotropic = _stages(covariances, prior)
        joint = _joint_precision(found, covariances, prior.dense_basis, sds)[order][:, order]
        counts = np.multiply(covariances.levels, covariances.sizes)
        many = int(counts[np.array(covariances.levels) > FEW_LEVELS].sum())
        upper, rotation = _root(joint, many, isotropic)

        lengths, places = stages[:, 1] - stages[:, 0], np.arange(len(order))
        within = (places - stages[:, 0].repeat(lengths)) % stages[:, 2].repeat(lengths)
        own, couplings = _split(_split(upper, within)[0].T @ upper, within)
        information = np.zeros((len(order), stages[:, 2].max()))
        information[own.row, within[own.col]] = own.data
        information[places, within] -= np.append(sds**-2, np.ones(len(found.v)))[order]
        for first, stop, size, _ in stages:
            information[first:stop, :size] = _semidefinite(information[first:stop, :size])
        from_x = sparse.eye_array(len(order), format="csc")[:, order] @ rotation
        shares = information[places, within] / own.diagonal()
        return cls(order, from_x, stages, own, couplings, information, shares)


def _stages(covariances: Covariances, prior: Prior) -> tuple[Array, Array, list[Any]]:
    """The place of each x among u and the effects; the stages; and the runs that may be rotated."""
    runs = []  # whether drawn after, with or before the coefficients; places; block size; Λ's place
    at = prior.size
    for span, levels, size in zip(
        covariances.spans, covariances.levels, covariances.sizes, strict=True
    ):
        runs.append((3 * (levels <= FEW_LEVELS), prior.size + np.r_[span], size, at))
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
