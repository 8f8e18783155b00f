"""The range of each variable in the training sites: its ends, and MESS."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.study import COUNT


class TrainingRange:
    def __init__(self, rows: pd.DataFrame, names: Iterable[str]) -> None:
        # For each variable: its sorted values, and the share of sites below each.
        self._ladders = {}
        for name in names:
            counts = rows[COUNT].groupby(rows[name].to_numpy()).sum()
            below = np.append(0, counts.cumsum() / counts.sum())
            self._ladders[name] = counts.index.to_numpy(), below

    @property
    def ends(self) -> dict[str, tuple[float, float]]:
        return {name: (values[0], values[-1]) for name, (values, _) in self._ladders.items()}

    def mess(self, rows: pd.DataFrame) -> Array:
        """Multivariate environmental similarity: negative outside the range."""
        similarity = np.full(len(rows), 100.0)
        for name, (values, below) in self._ladders.items():
            x = rows[name].to_numpy()
            # Searching is slow, and only a value far enough out can lower the similarity so far.
            percents, ends = np.ceil(similarity.clip(0)).astype(int), np.arange(101) / 200
            low = values[(np.searchsorted(below, ends, "right")).clip(0, len(values) - 1)]
            high = values[(np.searchsorted(below, 1 - ends) - 2).clip(0)]
            far = np.flatnonzero((x <= low[percents]) | (x >= high[percents]))
            x = x[far]
            share = below[np.searchsorted(values, x)]
            margin = np.minimum(x - values[0], values[-1] - x) / np.ptp(values)
            own = np.where(margin < 0, margin, 2 * np.minimum(share, 1 - share))
            similarity[far] = np.minimum(similarity[far], 100 * own)
        return similarity
