"""How well predictions rank held-out presences above background."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import representative, subset
from bayes_maxent.data.study import CLUSTER, clusters_of
from bayes_maxent.errors import InputError
from bayes_maxent.families.presence.columns import FOLD, PRESENT, X, Y
from bayes_maxent.spec import ValidationSpec


class Refit(NamedTuple):
    suitability: Callable[[pd.DataFrame], Array]
    threshold: float  # of the range that should hold nine presences in ten


def assign_folds(rows: pd.DataFrame, spec: ValidationSpec, seed: int) -> pd.Series:
    """A fold for each row. Background without one is used for training and testing alike."""
    is_present = (rows[PRESENT] == 1).to_numpy()
    if spec.column:
        return rows[FOLD].astype(object)
    count, folds = min(spec.folds, int(is_present.sum())), np.zeros(len(rows), int)
    if spec.method == "blocks":
        if X not in rows or rows[[X, Y]].isna().any(axis=None):
            raise InputError(
                "Spatial blocks need coordinates for every site. Name them under `coordinates`."
            )
        folds = _blocks(rows[[X, Y]].to_numpy(), is_present, count)
    elif CLUSTER in rows:  # a cluster is held out whole
        numbers = clusters_of(rows)[0]
        order = np.random.default_rng(seed).permutation(numbers.max() + 1)
        order = order[np.argsort(~np.isin(order, numbers[is_present]), kind="stable")]
        folds = np.argsort(order)[numbers] % count
    else:
        for group in (is_present, ~is_present):
            folds[group] = np.random.default_rng(seed).permutation(group.sum()) % count
    return pd.Series(folds + 1, rows.index)


def _blocks(points: Array, is_present: Array, count: int) -> Array:
    """Rectangles with equal numbers of presences, by cutting the longer side again and again."""
    if count == 1 or is_present.sum() < 2:
        return np.zeros(len(points), int)
    along, first = points[:, np.ptp(points[is_present], axis=0).argmax()], count // 2
    is_low = along <= np.quantile(along[is_present], first / count)
    blocks = np.empty(len(points), int)
    blocks[is_low] = _blocks(points[is_low], is_present[is_low], first)
    blocks[~is_low] = first + _blocks(points[~is_low], is_present[~is_low], count - first)
    return blocks


def auc(presences: Array, background: Array) -> float:
    """The chance that a presence outranks a background site; ties count half."""
    ordered = np.sort(background)
    ranks = np.searchsorted(ordered, presences) + np.searchsorted(ordered, presences, side="right")
    return float(ranks.mean() / 2 / len(ordered))


def auc_drops(
    rows: pd.DataFrame, names: list[str], scores: Callable[[pd.DataFrame], Array]
) -> Array:
    """What shuffling each variable costs, as (names, draws). `scores` gives (draws, sites)."""
    presences, background = (representative(rows[rows[PRESENT] == value], 3000) for value in (1, 0))
    sites, rng = pd.concat([presences, background], ignore_index=True), np.random.default_rng(0)

    def aucs(sites: pd.DataFrame) -> Array:
        return np.array([auc(*np.split(eta, [len(presences)])) for eta in scores(sites)])

    def shuffled(name: str) -> Array:
        return aucs(sites.assign(**{name: sites[name].array[rng.permutation(len(sites))]}))

    return aucs(sites) - np.mean([[shuffled(name) for _ in range(3)] for name in names], axis=1)


def boyce(presences: Array, background: Array) -> float:
    """Spearman's correlation of suitability with presences per background, in moving windows.

    As in ecospat, a run of equal ratios counts once. Otherwise the many windows without a
    presence would all tie.
    """
    low, high = min(presences.min(), background.min()), max(presences.max(), background.max())
    width = np.ptp(background) / 10
    starts = np.linspace(low, high - width, 100, endpoint=False)[:, None]
    found, expected = (
        ((v >= starts) & (v <= starts + width)).mean(axis=1) for v in (presences, background)
    )
    with np.errstate(all="ignore"):
        ratios = pd.Series(found / expected).round(10).dropna()
    ratios = ratios[ratios != ratios.shift(-1)]
    if len(ratios) < 2:
        return np.nan
    return float(np.corrcoef(ratios.rank(), np.arange(len(ratios)))[0, 1])


def cross_validate(
    rows: pd.DataFrame,
    folds: pd.Series,
    fit_to: Callable[[pd.DataFrame], Refit],
) -> pd.DataFrame:
    is_present, found = (rows[PRESENT] == 1).to_numpy(), []
    for fold in sorted(folds[is_present].dropna().unique()):
        is_held, is_shared = (folds == fold).to_numpy(), folds.isna().to_numpy() & ~is_present
        train, test = subset(rows, ~is_held), representative(rows[is_held | is_shared], 200_000)
        if train[PRESENT].nunique() < 2:
            continue
        suitability, threshold = fit_to(train)
        values = pd.Series(suitability(test))
        presences, background = (values[test[PRESENT] == v].dropna().to_numpy() for v in (1, 0))
        if len(presences) and len(background):
            found.append(
                {
                    "fold": str(fold),
                    "presences_scored": len(presences),
                    "unpredictable_sites": int(values.isna().sum()),
                    "auc": auc(presences, background),
                    "boyce": boyce(presences, background),
                    "omission": float((presences < threshold).mean()),
                }
            )
    if not found:
        raise InputError(
            "Validation needs a fold that holds, and leaves, both presences and background."
        )
    return pd.DataFrame(found)
