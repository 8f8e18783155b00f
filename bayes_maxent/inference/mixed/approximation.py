"""The normal approximation of the likelihood that a `Transport` follows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayes_maxent.arrays import Array
from bayes_maxent.inference.mixed.blocks import FEW_LEVELS, Blocks
from bayes_maxent.inference.mixed.conditional import Conditional
from bayes_maxent.inference.mixed.transport import Transport
from bayes_maxent.inference.mixed.transport_kernels import dilution
from bayes_maxent.priors.covariances import Covariances
from bayes_maxent.priors.prior import Prior

_WIDER, _POINTS = 1.2, 25


class _Sites(NamedTuple):
    """What the data say of each block; see `Transport`."""

    information: Array
    fading: Array
    linear: Array
    couplings: Any


def transport_around(
    found: Conditional, drift: Array, covariances: Covariances, prior: Prior, sds: Array
) -> Transport:
    """`sds` are the prior's scales; `drift` is how θ's mode moves with each entry."""
    u, basis = prior.coordinates_of(found.theta), prior.dense_basis
    sds = prior.with_scales(sds).precision(u) ** -0.5
    blocks = Blocks.of(found, covariances, prior, sds)
    lower = np.linalg.solve(covariances.mixing, found.factor)
    entries, count = lower[covariances.places], len(blocks.order)

    # The coefficients grow with the dilution by each grouping of many levels. Those are given.
    owners = np.repeat(np.arange(len(covariances.sizes)), covariances.sizes)[covariances.places[0]]
    to_variances = 1.0 * (
        np.flatnonzero(np.array(covariances.levels) > FEW_LEVELS)[:, None] == owners
    )
    variances = to_variances @ entries**2
    given = dilution(variances)
    growth = drift @ (to_variances * entries).T * 3 * given / variances
    growth_of_x = blocks.from_x.T[:, : prior.size] @ np.linalg.solve(basis, growth)
    moved = (blocks.own + blocks.couplings) @ growth_of_x * (blocks.order < prior.size)[:, None]
    couplings = sparse.hstack([blocks.couplings, sparse.csr_array(-moved)], format="csr")
    here = np.append(blocks.from_x.T @ np.append(u - prior.mean, found.v), given)
    linear = blocks.own @ here[:count] + couplings @ here
    sites = _Sites(blocks.information, np.tile([1.0, 0.0], (count, 1)), linear, couplings)
    if covariances.sizes[0] == 1 and covariances.levels[0] > FEW_LEVELS:
        widening = np.where(owners == 0, _WIDER, 1)
        rise = dilution(to_variances @ (entries * widening) ** 2) - given
        theta, factor = found.theta + growth @ rise, covariances.factor(entries * widening)
        wider = Conditional.at(found.cells, found.layout, theta, factor, found.v)
        step = blocks.from_x.T @ np.append(np.linalg.solve(basis, growth @ rise), wider.v - found.v)
        sites = _matching_moments(sites, found, wider, here, np.append(step, rise))

    factors = [
        sparse.kron(sparse.eye_array(levels), found.factor[columns, columns])
        for levels, columns in zip(covariances.levels, covariances.columns, strict=True)
    ]
    to_likelihood = sparse.block_diag([sparse.csr_array(basis), *factors])
    out = sparse.vstack([sparse.eye_array(prior.size, count), to_likelihood]) @ blocks.from_x
    shares = blocks.shares[np.argsort(blocks.order)][prior.size :]
    arrays = (
        np.vstack([[0, 0, 1, 0], blocks.stages]) + len(here) * np.array([0, 0, 0, 1]),
        sites.information,
        sites.fading,
        sites.linear,
        *_compressed(sites.couplings),
        *_compressed(out),
        prior.mean,
        np.append(basis @ prior.mean, np.zeros(len(found.v))),
        sds,
        *_around_entries(lower, covariances, shares),
        _to_factors(found.factor, covariances),
        to_variances,
    )
    return Transport._make(map(np.ascontiguousarray, arrays))  # one layout, one compilation


def _matching_moments(
    sites: _Sites, found: Conditional, wider: Conditional, here: Array, step: Array
) -> _Sites:
    """For the first grouping: each level's true mean and variance at two SDs, a `step` apart.

    A group whose outcomes are all alike is far from normal, and its effect grows with the SD.
    """

    def site(conditional: Conditional, sd: float) -> tuple[Array, Array]:
        means, variances = conditional.moments(_POINTS)
        return (1 / variances - 1).clip(1e-12) / sd**2, means / variances / sd

    (precision, pull), (later_precision, later_pull) = site(found, 1), site(wider, _WIDER)
    information, fading, linear = map(np.copy, sites[:3])
    given = len(linear)  # the place of this grouping's dilution
    levels, rise = slice(len(pull)), (1 + step[given] / here[given]) ** 2 - 1
    rates = ((precision / later_precision - 1) / rise).clip(0, 1)
    own = (
        sparse.diags_array(precision / information[levels, 0].clip(1e-12)) @ sites.couplings[levels]
    )
    unexplained = later_pull * (1 + rates * rise) - pull + own @ step
    along = sparse.csr_array(-unexplained[:, None] / step[given])
    own = sparse.hstack([own[:, :given], along, own[:, given + 1 :]])
    information[levels, 0], linear[levels] = precision, pull + own @ here
    fading[levels] = np.column_stack([1 - rates, rates / here[given] ** 2])
    return _Sites(information, fading, linear, sparse.vstack([own, sites.couplings[len(pull) :]]))


def _compressed(matrix: Any) -> tuple[Array, Array, Array]:
    matrix = sparse.csr_array(matrix)
    matrix.eliminate_zeros()
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data


def _around_entries(factor: Array, covariances: Covariances, shares: Array) -> tuple[Array, ...]:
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
    of_rows = covariances.scales, covariances.dfs, covariances.powers
    return origin, step, unit, is_sd, covariances.leaders, *(1.0 * own[rows] for own in of_rows)


def _to_factors(factor: Array, covariances: Covariances) -> Array:
    relative = np.linalg.inv(factor) @ covariances.factor(np.eye(len(covariances.is_sd)))
    return np.hstack(
        [relative[:, own, own].reshape(len(relative), -1) for own in covariances.columns]
    ).T
