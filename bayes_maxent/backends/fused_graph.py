"""The plain model's log density, with the likelihood fused into one kernel and u whitened.

Every array is an input, so one compilation serves all data sets and all formulas.
"""

from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayes_maxent.arrays import Array
from bayes_maxent.inference.mixed.transport import Transport
from bayes_maxent.inference.mixed.transport_kernels import sparse_product, transport
from bayes_maxent.inference.whitening import Reparameterized, Whitened, Whitening
from bayes_maxent.native.operations import LogLikelihood, Map, Times, numba_function
from bayes_maxent.priors.covariances import entries_of
from bayes_maxent.priors.families import Hierarchical


def compiled_log_density(whitened: Reparameterized, arrays: dict[str, Array]) -> Any:
    """A Numba function from a position and such `arrays` to the log density and its gradient."""
    data = {
        name: pt.tensor(name, dtype=array.dtype.name, shape=(None,) * array.ndim)
        for name, array in arrays.items()
    }
    position = pt.dvector("position")
    ends = [0, *(data["ends"][i] for i in range(len(arrays["ends"])))]
    pieces = [position[start:stop] for start, stop in pairwise(ends)] if ends[2:] else [position]
    logp = _log_density(whitened, data, *pieces)
    gradient = pt.concatenate(pt.grad(logp, pieces))
    with pm.Model(check_bounds=False):  # the whitening keeps every value in bounds
        function = pm.compile(
            [position, *data.values()], [logp, gradient], mode="NUMBA", on_unused_input="ignore"
        )
    return numba_function(function)


def _log_density(whitened: Reparameterized, data: dict[str, Any], z: Any, *logs: Any) -> Any:
    parts = [
        replace(part, **{field: data[f"{part.name}_{field}"] for field in vars(part)})
        for part in whitened.prior.parts
    ]
    terms, scales, remaining = [log.sum() for log in logs], [], iter(logs)
    for part in parts:
        if isinstance(part, Hierarchical):
            hyper = [(prior, pt.exp(next(remaining))) for prior in part.hyperpriors().values()]
            terms += [pm.logp(prior, value).sum() for prior, value in hyper]
            scales.append(part.sds([value for _, value in hyper]))
        else:
            scales.append(part.scale)

    sds = pt.concatenate(scales)[data["order"]] if logs else None
    place = _whitened if isinstance(whitened, Whitened) else _transported
    u, theta, log_density = place(data, z, sds)
    terms.append(log_density)
    for part, scale in zip(parts, scales, strict=True):
        own = u[part.places] if len(parts) > 1 else u
        terms.append(pm.logp(part.pymc(part.mean, scale), own).sum())

    for i, factor in enumerate(whitened.factors()):
        own = theta[data[f"span_{i}"][0] : data[f"span_{i}"][1]]
        observed = [data[f"data_{i}_{j}"] for j in range(len(factor.arrays))]
        value = LogLikelihood(factor.kernel).make_node(own, *observed).outputs[0]
        terms.append(data[f"power_{i}"] * value)
    return pt.add(*terms)


def _whitened(data: dict[str, Any], z: Any, sds: Any) -> tuple[Any, Any, Any]:
    """u, θ and the log-Jacobian."""
    whitening = Whitening(**{field.name: data.get(field.name) for field in fields(Whitening)})
    u, log_jacobian = whitening.place(Times(is_upper=True)(whitening.factor, z), sds, pt)
    theta = Times(is_upper=False)(data["basis"], u) if "basis" in data else u
    return u, theta, log_jacobian.sum()


def _transported(data: dict[str, Any], z: Any, sds: Any) -> tuple[Any, Any, Any]:
    """u; θ and the effects; and the log-Jacobian, plus the log prior of all but u."""
    own = Transport(**{field.name: data[field.name] for field in fields(Transport)})
    count, size = own.linear.shape[0], own.mean.shape[0]
    sds = own.sds if sds is None else pt.where(data["is_learned"], sds, own.sds)
    values, log_jacobians = own.free_values(z[count:], pt)
    entries, lengths = entries_of(values, own.is_sd, own.same_row, pt)
    of_sds = pm.logp(pm.StudentT.dist(data["sd_dfs"], sigma=data["sd_scales"]), values)
    of_entries = own.is_sd * (of_sds - data["powers"] * pt.log(lengths)) + log_jacobians

    x: Any = Map(transport)(own.inputs(z[:count], sds, entries, pt), *own.arrays)
    placed: Any = Map(sparse_product)(x, *own.out)
    # The kernel has counted a normal prior on u, which the real one replaces.
    uncounted = (placed[:size] / sds) ** 2 / 2 + pt.log(sds)
    log_density = x[-1] + uncounted.sum() + of_entries.sum()
    return placed[:size] + own.mean, placed[size:] + own.offset, log_density
