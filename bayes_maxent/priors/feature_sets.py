"""A design's features, measured on data: which to keep, and the coordinates for the prior."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.design import Design
from bayes_maxent.errors import listing
from bayes_maxent.priors.prior import Coordinates
from bayes_maxent.priors.scaling import Spread, is_two_valued, orthonormalizer, unit_sizes


@dataclass(frozen=True)
class FeatureSet:
    """(f − centre) @ transform is orthonormal, block by block; f / units is merely standardized."""

    centre: Array
    transform: Array
    units: Array

    @classmethod
    def measured(cls, design: Design, features: Array, spread: Spread, rows: pd.DataFrame) -> Self:
        transform = orthonormalizer(features, spread, design.blocks, discrete_columns(design, rows))
        return cls(spread.centre, transform, unit_sizes(features, spread))

    def coordinates(self, **wording: Any) -> Coordinates:
        """For a model without an intercept."""
        groups = np.zeros(len(self.units), int)
        return Coordinates(self.transform, groups, np.diag(1 / self.units), self.units, **wording)

    def with_intercept(self, matrix: Array) -> Array:
        """Extend a map to λ by an intercept at the features' mean, which comes first."""
        return np.block(
            [[np.ones((1, 1)), -self.centre[None] @ matrix], [np.zeros((len(matrix), 1)), matrix]]
        )


def discrete_columns(design: Design, rows: pd.DataFrame) -> list[str]:
    return [n for n, levels in design.kinds.items() if levels or is_two_valued(rows[n].to_numpy())]


def redundancy_notices(design: Design, kept: Design, spread: Spread, where: str = "") -> list[str]:
    """Say which features were left out, and why."""
    is_flat = dict(zip(design.names, spread.sd <= spread.noise, strict=True))
    dropped = [name for name in design.names if name not in kept.variables]
    read = {column for columns in design.variables.values() for column in columns}
    groups = {
        "constant": [name for name in dropped if is_flat[name]]
        + [c for c in design.kinds if c not in read],
        "collinear with earlier features": [name for name in dropped if not is_flat[name]],
    }
    return [
        f"{listing(names)} {'was' if len(names) == 1 else 'were'} left out: {reason} {where}".strip()
        for reason, names in groups.items()
        if names
    ]
