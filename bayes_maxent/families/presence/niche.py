"""A fitted species, as little of it as a map needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.families.linear import Linear
from bayes_maxent.families.regression.base import bounded
from bayes_maxent.terms.design import Design


@dataclass(frozen=True)
class Niche:
    """Suitability at any site, for several λ."""

    design: Design  # with its offsets
    weights: Array  # a row for each λ
    shifts: Array  # that normalize each
    output: str
    ranges: dict[str, tuple[float, float]]  # of the variables in training
    clamps: bool

    def extrapolates(self, rows: pd.DataFrame) -> Array:
        is_beyond = np.zeros(len(rows), bool)
        for name, (low, high) in self.ranges.items():
            values = rows[name].to_numpy()
            is_beyond |= (values < low) | (values > high)
        return is_beyond

    def _features(self, rows: pd.DataFrame) -> Array:
        """NaN where a value is missing."""
        if self.clamps:
            rows = rows.assign(
                **{n: rows[n].to_numpy().clip(*own) for n, own in self.ranges.items()}
            )
        return bounded(self.design.matrix(rows))

    @cached_property
    def suitability(self) -> Linear:
        return Linear(self._features, self.weights, -self.shifts, self.output)
