"""Each level of a grouping as one unit, with its own effects integrated out."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.study import COUNT
from bayes_maxent.families.base import Family, Units
from bayes_maxent.inference.mixed.conditional import Conditional, Layout
from bayes_maxent.likelihoods.grouped import OneGrouping

_NODES, _MOST_POINTS = 30, 15
_WORK, _FEWEST_DRAWS, _MOST_DRAWS = 100_000_000, 100, 600
_ALONE = 50_000_000  # below this much work, threads would only wait for Python


def by_group(family: Family, number: int) -> Units:
    """Given its own effects, a left-out group would be predicted from its own outcomes."""
    covariances, grouped = family.groups.covariances, family.grouped_likelihood()
    own, size = covariances.columns[number], len(family.parameters)
    levels, from_user = covariances.levels[number], np.linalg.inv(covariances.to_user)
    index = np.arange(levels * covariances.sizes[number]).reshape(levels, -1)
    layout = Layout.of(index, [own])
    points = min(_MOST_POINTS, int(_NODES ** (1 / index.shape[1])))

    def at(lam: Array) -> Array:
        effects = covariances.effects(from_user, lam[-covariances.count :])
        factor = (from_user @ covariances.root(family.groups.components_of(lam)))[own, own]
        cells = OneGrouping.of(grouped, own, effects)
        start = (effects[covariances.spans[number]][index] @ np.linalg.pinv(factor).T).ravel()
        return Conditional.at(cells, layout, lam[:size], factor, start).by_level(points)

    def log_likelihood(lams: Array) -> Callable[[Array], Array]:
        parts = threaded(
            lambda part: list(map(at, lams[part])), slices(len(lams), grouped.work, _ALONE)
        )
        return np.vstack(list(parts)).T.__getitem__

    draws = int(np.clip(_WORK // grouped.work, _FEWEST_DRAWS, _MOST_DRAWS))
    rows = pd.DataFrame({COUNT: np.ones(levels)})
    return family.units()._replace(rows=rows, log_likelihood=log_likelihood, most_draws=draws)
