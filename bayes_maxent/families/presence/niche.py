"""A fitted species, as little of it as a map needs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.families.regression.base import bounded
from bayes_maxent.likelihoods.elementwise import cloglog, exponential, logistic
from bayes_maxent.terms.design import Design

_OUTPUTS = {"cloglog": cloglog, "logistic": logistic, "raw": exponential}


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
        beyond = [(rows[n] < low) | (rows[n] > high) for n, (low, high) in self.ranges.items()]
        return np.any([np.zeros(len(rows), bool), *beyond], axis=0)

    def features(self, rows: pd.DataFrame) -> Array:
        clipped = {
            n: rows[n].to_numpy().clip(*own) for n, own in self.ranges.items() if self.clamps
        }
        return bounded(self.design.matrix(rows.assign(**clipped)))

    def suitability(self, features: Array) -> Array:
        """As (sites, λ)."""
        return _OUTPUTS[self.output](np.minimum(features @ self.weights.T - self.shifts, 700))

    def at(self, rows: pd.DataFrame) -> Array:
        """NaN where a value is missing."""
        is_whole = rows[list(self.design.inputs)].notna().all(axis=1).to_numpy()
        values = np.full((len(rows), len(self.weights)), np.nan)
        if is_whole.any():
            values[is_whole] = self.suitability(self.features(rows[is_whole]))
        return values
