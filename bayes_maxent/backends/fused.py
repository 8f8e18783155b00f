"""The fast engine: NUTS on the plain model's log density, compiled and whitened."""

import numpy as np

from bayes_maxent.backends.density_kernels import transported_density, whitened_density
from bayes_maxent.backends.prior_kernels import KINDS, Factors, PriorArrays
from bayes_maxent.inference.draws import Draws
from bayes_maxent.inference.whitening import Reparameterized, Whitened
from bayes_maxent.native.c_function import LogDensity
from bayes_maxent.native.nuts import Settings, run_nuts
from bayes_maxent.native.slices import run_slices
from bayes_maxent.priors.families import Fixed, Normal
from bayes_maxent.priors.prior import Prior


def log_density(whitened: Reparameterized) -> LogDensity:
    fused = whitened.factors()
    parts = [LogDensity(factor.kernel, factor.arrays) for factor in fused]
    factors = Factors(
        np.array([part.addresses for part in parts]),
        np.array([(factor.start, factor.stop) for factor in fused]),
        np.array([factor.power for factor in fused], float),
    )
    kernel = whitened_density if isinstance(whitened, Whitened) else transported_density
    return LogDensity(kernel, (_prior_arrays(whitened.prior), factors, *whitened.arrays), parts)


def run(whitened: Reparameterized, settings: Settings, method: str = "nuts") -> Draws:
    sampler = run_nuts if method == "nuts" else run_slices
    chains, statistics, seconds = sampler(
        log_density(whitened), whitened.plausible_position, settings
    )
    return whitened.draws(chains, statistics=statistics, seconds=seconds)


def _prior_arrays(prior: Prior) -> PriorArrays:
    """Hyperparameters are further coordinates, each with a family of fixed scale."""
    depth = max((len(part.halves()) for part in prior.hierarchical), default=1)
    hyper, slab = np.full((prior.size, depth), -1), np.zeros(prior.size)
    parts = [part if isinstance(part, Fixed) else Normal(**vars(part)) for part in prior.parts]
    places, count = [part.places for part in parts], 0
    for part in prior.hierarchical:
        slab[part.places] = 0 if part.slab is None else part.slab**-2
        for k, (half, taken) in enumerate(part.halves()):
            hyper[part.places, k] = count + taken
            parts.append(half)
            places.append(prior.size + count + half.places)
            count += len(half.places)
    order = np.argsort(np.concatenate(places))
    firsts = np.cumsum([0, *(len(part.first) for part in parts)])
    return PriorArrays(
        np.concatenate([part.mean for part in parts], dtype=float)[order],
        np.concatenate([part.scale for part in parts], dtype=float)[order],
        np.concatenate([first + part.block for first, part in zip(firsts, parts, strict=False)])[
            order
        ],
        np.repeat([KINDS.index(type(part)) for part in parts], np.diff(firsts)),
        np.concatenate([part.block_size[part.first] for part in parts], dtype=float),
        np.concatenate([part.shape[part.first] for part in parts], dtype=float),
        hyper,
        slab,
    )
