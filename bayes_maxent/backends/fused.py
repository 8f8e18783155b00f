"""The fast engine: NUTS on the fused log density. It imports PyMC only if it has to compile."""

from typing import Any

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.draws import Draws
from bayes_maxent.inference.whitening import Reparameterized
from bayes_maxent.native.c_function import LogDensity
from bayes_maxent.native.nuts import Settings, run_nuts
from bayes_maxent.native.slices import run_slices


def log_density(whitened: Reparameterized) -> LogDensity:
    arrays = _arrays(whitened)

    def build() -> Any:
        from bayes_maxent.backends.fused_graph import compiled_log_density

        return compiled_log_density(whitened, arrays)

    kernels = [factor.kernel.__name__ for factor in whitened.factors()]
    return LogDensity(arrays, kernels, build)


def run(whitened: Reparameterized, settings: Settings, method: str = "nuts") -> Draws:
    sampler = run_nuts if method == "nuts" else run_slices
    chains, statistics, seconds = sampler(
        log_density(whitened), whitened.plausible_position, settings
    )
    return whitened.draws(chains, statistics=statistics, seconds=seconds)


def _arrays(whitened: Reparameterized) -> dict[str, Array]:
    """Every number that the log density reads."""
    prior = whitened.prior
    arrays = whitened.arrays | {"ends": whitened.ends, "order": prior.order}
    for part in prior.parts:
        assert f"{part.name}_places" not in arrays, "a prior has one part for each family"
        arrays |= {f"{part.name}_{field}": values for field, values in vars(part).items()}
    for i, factor in enumerate(whitened.factors()):
        arrays |= {f"data_{i}_{j}": array for j, array in enumerate(factor.arrays)}
        arrays |= {f"span_{i}": [factor.start, factor.stop], f"power_{i}": float(factor.power)}
    return {
        name: np.require(values, requirements=["C", "W"])
        for name, values in arrays.items()
        if values is not None
    }
