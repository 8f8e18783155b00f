"""Densities as masses on nodes that are fine enough for any question about them."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.families.density.supports.grid import Grid
from bayes_maxent.families.density.supports.unbounded import Unbounded
from bayes_maxent.families.distributions import Weighted, affordable
from bayes_maxent.families.estimates import Estimates

# By the number of intervals: the panels that each one's bulk is cut into.
_PANELS = {1: 120, 2: 16, 3: 4}


def weighted(
    support: Support,
    estimates: Estimates,
    lams_of: Callable[[Array], Array],
    shares: Array,
    cuts: Sequence[float],
    labels: dict[str, list[str]],
) -> Weighted:
    """`lams_of` rows of the stack gives (components, those rows, λ).

    Each row of `shares` mixes the components into one distribution. A question may jump at `cuts`.
    """
    probes = lams_of(estimates.thinned(20).stack)
    support = _finer(support, probes.reshape(-1, probes.shape[-1]), cuts)
    estimates = affordable(estimates, len(support.nodes) * shares.shape[1])

    def masses(part: slice) -> Array:
        each = (support.masses(own)[:, None] for own in lams_of(estimates.stack[part]))
        return sum(
            (own * share[:, None] for own, share in zip(each, shares.T, strict=True)), np.zeros(1)
        )

    return Weighted(
        estimates, support.nodes, masses, labels, support.is_continuous, outer=support.outer
    )


def _finer(support: Support, lams: Array, cuts: Sequence[float]) -> Support:
    if isinstance(support, Unbounded):
        if len(support.kinds) > len(_PANELS):
            raise InputError("Expectations and quantiles take up to three continuous variables.")
        edges = {name: ends.tolist() for name, ends in support.bounds(lams).items()}
        support = Grid(kinds=support.kinds, design=support.design, values={}, edges=edges)
        bulks = {name: np.array(ends) for name, ends in edges.items()}
    elif isinstance(support, Grid):
        bulks, masses = {}, support.masses(lams[:: max(1, len(lams) // 50)]).mean(axis=1)
        for name in filter(support.is_density, support.edges):
            nodes = support.nodes[name].to_numpy()
            bulks[name] = np.quantile(
                nodes, [1e-6, 1 - 1e-6], weights=masses, method="inverted_cdf"
            )
    else:
        return support
    for name in support.edges:
        support, warp = support.with_edges(name, np.array(cuts)), support.warp(name)
        if name in bulks:
            support = support.with_edges(name, warp.even(bulks[name], _PANELS[len(bulks)] + 1))
    for name in [*bulks] * 2 if len(support.edges) == 1 else ():
        # Quantiles far out, or where the mass crowds against an end, need panels of their own.
        x, masses = Support.marginal(support, name, lams[:1])
        shares = np.append(0, np.cumsum(masses) - masses[:, 0] / 2)
        edges = np.interp(expit(np.linspace(-16, 16, 33)), shares, [support.edges[name][0], *x])
        support = support.with_edges(name, edges)
    return support
