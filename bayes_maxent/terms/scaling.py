"""A design's features, measured on data: which to keep, and the coordinates for the prior."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.errors import listing
from bayes_maxent.priors.prior import Coordinates
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.spread import (
    Spread,
    informative,
    is_two_valued,
    orthonormalizer,
    unit_sizes,
)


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

    def coordinates(self, **details: Any) -> Coordinates:
        """For a model without an intercept."""
        groups = np.zeros(len(self.units), int)
        return Coordinates(self.transform, groups, np.diag(1 / self.units), self.units, **details)

    def with_intercept(self, matrix: Array) -> Array:
        """Extend a map to λ by an intercept at the features' mean, which comes first."""
        return np.block(
            [[np.ones((1, 1)), -self.centre[None] @ matrix], [np.zeros((len(matrix), 1)), matrix]]
        )


def is_ordinary(design: Design, rows: pd.DataFrame, counts: Array) -> Array:
    """Rows in which no variable is wildly far out: seven times the span of its middle 90%.

    One such value would inflate the variable's SD, and a prior scaled by that SD would then
    hold its coefficient at zero against any amount of data.
    """
    ordinary = np.ones(len(rows), bool)
    for name in (name for name, levels in design.inputs.items() if levels is None):
        values = rows[name].to_numpy()
        middle, reach = values.mean(), np.ptp(values) / 7
        # Most columns need no sorting: their middle 90% spans over a seventh of their range.
        if (
            min(counts @ (values < middle - reach / 2), counts @ (values > middle + reach / 2))
            > 0.06 * counts.sum()
        ):
            continue
        low, high = _middle(values, counts)
        if low == high and (is_other := values != low).any():  # mostly zeros: judge by the rest
            ends = _middle(values[is_other], counts[is_other])
            low, high = min(low, ends[0]), max(high, ends[1])
        ordinary &= np.abs(values - (low + high) / 2) <= 7 * (high - low)
    return ordinary


def _middle(values: Array, counts: Array) -> Array:
    return np.quantile(values, [0.05 + 1e-9, 0.95 - 1e-9], weights=counts, method="inverted_cdf")


def spread_of_ordinary(design: Design, features: Array, weights: Array, spread: Spread) -> Spread:
    """`spread` again under `weights`, unless that would leave some feature without any."""
    if weights.all():
        return spread
    trimmed = Spread.of(features, weights, centred=bool(spread.centre.any()))
    is_whole = len(informative(trimmed, design.blocks, across=False)) == len(design.names)
    return trimmed if is_whole else spread


def discrete_columns(design: Design, rows: pd.DataFrame) -> list[str]:
    return [
        name
        for name, levels in design.kinds.items()
        if levels or name in design.usage.as_labels or is_two_valued(rows[name].to_numpy())
    ]


def redundancy_notices(design: Design, kept: Design, spread: Spread, where: str = "") -> list[str]:
    """Say which features were left out, and why."""
    is_flat = dict(zip(design.names, spread.sd <= spread.noise, strict=True))
    dropped = [name for name in design.names if name not in kept.term_of]
    groups = {
        "constant": [name for name in dropped if is_flat[name]]
        + [c for c in design.kinds if c not in design.inputs],
        "collinear with earlier features": [name for name in dropped if not is_flat[name]],
    }
    return [
        (
            f"{listing(names)} {'was' if len(names) == 1 else 'were'} left out: {reason} {where}"
        ).strip()
        for reason, names in groups.items()
        if names
    ]
