"""Fewer presences: one a place, or none near another."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import left_out, subset
from bayes_maxent.data.study import BOOKKEEPING, COUNT
from bayes_maxent.errors import InputError
from bayes_maxent.families.presence.columns import FOLD, PRESENT, X, Y
from bayes_maxent.spec import PresenceSpec


def thinned(rows: pd.DataFrame, spec: PresenceSpec, crs: Any) -> tuple[pd.DataFrame, list[str]]:
    """With layers, a site's coordinates are those of its cell's centre."""
    is_present = (rows[PRESENT] == 1).to_numpy()
    found = rows[is_present]
    if spec.thin == "cell":
        is_kept = ~found.drop(columns=[*BOOKKEEPING, FOLD], errors="ignore").duplicated().to_numpy()
        reason = "another is at the same site"
    else:
        is_kept = _apart(_in_space(found, crs), float(spec.thin or 0), spec.sampler.seed)
        reason = f"another is within {spec.thin:g} km"
    keep = ~is_present
    keep[is_present] = is_kept
    lost = int(found[COUNT].sum() - is_kept.sum())
    rows = rows.assign(**{COUNT: np.where(is_present, 1.0, rows[COUNT])})
    return subset(rows, keep), [left_out(lost, "presence", reason)] if lost else []


def _in_space(sites: pd.DataFrame, crs: Any) -> Array:
    from bayes_maxent.data.geography import coordinate_system, in_space

    if X not in sites or not crs:
        raise InputError(
            "Thinning by distance needs coordinates and their system. Name them under "
            "`coordinates` and `crs`."
        )
    points = in_space(sites[[X, Y]].to_numpy().T, coordinate_system(crs))
    if np.isnan(points).any():
        row = sites.index[np.isnan(points).any(axis=1)][0]
        raise InputError(f"Thinning by distance needs valid coordinates, which row {row} lacks.")
    return points


def _apart(points: Array, distance: float, seed: int) -> Array:
    """Each point in a random order is kept, unless one that was kept before is near."""
    from scipy.spatial import KDTree

    tree = KDTree(points)
    is_kept, is_near = np.zeros((2, len(points)), bool)
    # Sorted first, so that the order of the table's rows does not matter.
    for place in np.random.default_rng(seed).permutation(np.lexsort(points.T)):
        if not is_near[place]:
            is_kept[place] = True
            is_near[tree.query_ball_point(points[place], distance)] = True
    return is_kept
