"""A maxent distribution for users' own PyMC models."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.transforms import Interval
from scipy.special import softmax

from bayes_maxent.arrays import Array, slices
from bayes_maxent.errors import InputError
from bayes_maxent.families.density.supports.quadrature import gauss_legendre

_ORDER = 16
_LOG_Z_ERROR = 1e-5
_CELLS_A_NODE = 16


def MaxentDistribution(  # noqa: N802  (PyMC's distributions are capitalized)
    name: str,
    lam: Any,
    features: Callable[[Any], Sequence[Any]],
    *,
    values: Sequence[float] | None = None,
    interval: tuple[float, float] | None = None,
    log_base: Callable[[Any], Any] | None = None,
    index: Any = None,
    panels: int = 16,
    **keywords: Any,
) -> Any:
    """P(x) ∝ q(x) exp(λ · f(x)), on listed `values` or a finite `interval`.

    `lam` has the features on its last axis. `features` and `log_base` take a tensor, as in
    `lambda x: [x, x**2]`. With `index`, `lam` has a row for each group and `index` gives each
    observation's row, so that Z is computed once a group. A λ too sharp for the quadrature's
    `panels` has log density −∞, which the sampler reports as divergences.
    """
    if (values is None) == (interval is None) or not np.isfinite(interval or 0).all():
        raise InputError("Give either `values` or a finite `interval`.")

    def stacked(x: Any) -> Any:
        return pt.stack([pt.cast(feature, "float64") for feature in features(x)], axis=-1)

    def base(x: Any) -> Any:
        return pt.zeros_like(x, dtype="float64") + (log_base(x) if log_base else 0.0)

    x = pt.dvector()
    evaluate = pytensor.function([x], [stacked(x), base(x)], mode="FAST_COMPILE")

    def rule(points: Array, weights: Array) -> tuple[Array, Array]:
        at_points, log_q = evaluate(points)
        return at_points, log_q + np.log(weights)

    if interval is None:
        points, width = np.asarray(values, float), 0.0
        rules = [for_draws := rule(points, np.ones(len(points)))]
    else:
        edges = np.linspace(*interval, 2 * panels + 1)
        rules = [rule(*gauss_legendre(own, _ORDER)) for own in (edges, edges[::2])]
        cells = 2 * panels * _ORDER * _CELLS_A_NODE
        width = (interval[1] - interval[0]) / cells
        points = interval[0] + width * (np.arange(cells) + 0.5)
        for_draws = rule(points, np.ones(cells))
        keywords.setdefault("default_transform", Interval(*interval))

    def logp(value: Any, lam: Any, row: Any) -> Any:
        lam = lam.reshape(lam.shape[-2:])
        log_z = [
            pt.logsumexp(lam @ at_nodes.T + log_weights, axis=-1) for at_nodes, log_weights in rules
        ]
        density = (lam[row] * stacked(value)).sum(axis=-1) + base(value) - log_z[0][row]
        if interval is None:
            return pt.where(pt.eq(value[..., None], points).any(axis=-1), density, -np.inf)
        density = pt.where((value >= interval[0]) & (value <= interval[1]), density, -np.inf)
        return check_parameters(
            density, abs(log_z[0] - log_z[1]) < _LOG_Z_ERROR, msg="enough `panels`"
        )

    def random(
        lam: Array, row: Array, rng: np.random.Generator, size: tuple[int, ...] | None = None
    ) -> Array:
        lam = lam.reshape(lam.shape[-2:])
        row = np.broadcast_to(row, np.shape(row) if size is None else size)
        drawn = np.empty(row.shape)
        for part in slices(len(lam), len(points)):
            shares = softmax(lam[part] @ for_draws[0].T + for_draws[1], axis=1)
            for group, own in enumerate(shares, part.start):
                drawn[row == group] = rng.choice(points, int((row == group).sum()), p=own)
        return drawn + width * (rng.random(row.shape) - 0.5)

    lam = pt.as_tensor(lam).astype("float64")
    if index is None:
        index = pt.arange(pt.prod(lam.shape[:-1]).astype("int64")).reshape(
            lam.shape[:-1], ndim=lam.ndim - 1
        )
    is_whole = interval is None and (points % 1 == 0).all()
    return pm.CustomDist(
        name,
        lam.reshape((-1, lam.shape[-1])),
        pt.as_tensor(index).astype("int64"),
        logp=logp,
        random=random,
        support_point=lambda rv, size, lam, row: pt.full_like(rv, points[len(points) // 2]),
        signature="(g,d),()->()",
        dtype="int64" if is_whole else "float64",
        **keywords,
    )
