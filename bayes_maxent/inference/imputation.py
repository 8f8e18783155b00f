"""From a fit to one imputation of the blanks to the mixture over all of them.

Another imputation pulls the estimate with some slope, and so moves it. Each draw gets such a
move, so the posterior has Rubin's variance: that within an imputation, and that between them.
"""

from dataclasses import replace

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.estimation import Modes
from bayes_maxent.inference.sampling import Posterior
from bayes_maxent.inference.sandwich import Approximation


def _moves(normal: Approximation, slopes: Array) -> Array:
    return slopes @ normal.axes @ normal.axes.T


def pooled_modes(modes: Modes, slopes: Array) -> Modes:
    """`ml_se` may be a design's, which widens the imputations' share alike."""
    modes = replace(modes, map=modes.map + _moves(modes.normal, slopes).mean(axis=0))
    if not modes.around_ml:
        return modes
    moves = _moves(modes.around_ml, slopes)
    widening = np.hypot(1, moves.std(axis=0) / np.linalg.norm(modes.around_ml.axes, axis=1))
    return replace(modes, ml=modes.ml + moves.mean(axis=0), ml_se=modes.ml_se * widening)


def pooled_posterior(posterior: Posterior, modes: Modes, slopes: Array, seed: int) -> Posterior:
    moves, lam = _moves(modes.normal, slopes), posterior.draws.lam
    mixing = np.random.default_rng([seed, 2]).normal(size=(*lam.shape[:2], len(moves)))
    spread = (moves - moves.mean(axis=0)) / np.sqrt(len(moves) - 1)
    lam = lam + moves.mean(axis=0) + mixing @ spread
    return replace(posterior, draws=replace(posterior.draws, lam=lam))
