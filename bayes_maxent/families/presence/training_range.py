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
            share = below[np.searchsorted(values, x)]
            margin = np.minimum(x - values[0], values[-1] - x) / np.ptp(values)
            own = np.where(margin < 0, margin, 2 * np.minimum(share, 1 - share))
            similarity = np.minimum(similarity, 100 * own)
        return similarity
