"""Rank-normalized R-hat and ESS (Vehtari et al. 2021), for many quantities at once.

ArviZ computes the same figures, and a test holds the two equal. It loops over quantities and
takes a second to import, which would be a third of a small fit and most of a wide one.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from bayes_maxent.arrays import Array, slices, threaded


def convergence(draws: Array) -> Array:
    """R-hat, bulk ESS and tail ESS, as (3, quantities), of (chains, draws, quantities)."""
    parts = slices(draws.shape[-1], draws[..., 0].size, cells=100_000)
    found = np.hstack(list(threaded(lambda part: _of(draws[..., part]), parts)))
    return np.where(
        np.isnan(found), np.array([[np.inf], [0], [0]]), found
    )  # NaN: the chains never moved


def _of(draws: Array) -> Array:
    chains = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
    half = chains.shape[-1] // 2
    split = np.concatenate([chains[..., :half], chains[..., -half:]], axis=1)
    low, high = np.quantile(chains, [0.05, 0.95], axis=(1, 2), keepdims=True)
    scores = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    with np.errstate(all="ignore"):
        # An indicator has nothing beyond its quantiles, and folded it may be constant.
        bulk, tail = _ess(scores), np.fmin(_ess(1.0 * (split <= low)), _ess(1.0 * (split <= high)))
        r_hat = np.fmax(_r_hat(scores), _r_hat(folded))
        return np.array([r_hat, bulk, np.where(np.isnan(tail), bulk, tail)])


def _normal_scores(chains: Array) -> Array:
    """Ties share their mean rank."""
    flat = chains.reshape(len(chains), -1)
    size, order = flat.shape[1], np.argsort(flat, axis=1)
    is_new = np.diff(np.take_along_axis(flat, order, axis=1), prepend=np.nan).ravel() != 0
    starts = np.flatnonzero(is_new)
    lengths = np.diff(starts, append=flat.size)
    by_half_rank = ndtri((np.arange(2 * size) / 2 + 1 - 3 / 8) / (size + 1 / 4))
    ordered = np.repeat(by_half_rank[2 * (starts % size) + lengths - 1], lengths)
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, ordered.reshape(flat.shape), axis=1)
    return scores.reshape(chains.shape)


def _variances(chains: Array) -> tuple[Array, Array]:
    """Within chains, and pooled over them."""
    length, within = chains.shape[-1], chains.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (length - 1) / length + chains.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(chains: Array) -> Array:
    within, pooled = _variances(chains)
    return np.sqrt(pooled / within)


def _ess(chains: Array) -> Array:
    """By Geyer's initial monotone sequence."""
    length, total = chains.shape[-1], chains[0].size
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(chains - chains.mean(axis=2, keepdims=True), padded)
    covariances = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded) / length
    within, pooled = _variances(chains)
    rho = 1 - (within[:, None] - covariances[:, : 2 * ((length - 1) // 2)]) / pooled[:, None]
    rho[:, 0] = 1
    pairs = rho[:, ::2] + rho[:, 1::2]
    is_summed = np.logical_and.accumulate(pairs > 0, axis=1)
    is_summed[:, -1] = False
    following = rho[np.arange(len(rho)), 2 * is_summed.sum(axis=1)]
    tau = 2 * (np.minimum.accumulate(pairs, axis=1) * is_summed).sum(axis=1) - 1
    return total / np.maximum(tau + np.maximum(following, 0), 1 / np.log10(total))
