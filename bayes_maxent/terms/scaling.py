"""A design's features, measured on data: the coordinates for the likelihood and the prior."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.priors.coordinates import Coordinates
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.spread import (
    Spread,
    informative,
    is_two_valued,
    orthonormalizer,
    unit_sizes,
)


@dataclass(frozen=True)
class Scaling:
    """(f − centre) @ transform is orthonormal, block by block; f / units is merely standardized."""

    centre: Array
    transform: Array
    units: Array

    @classmethod
    def measured(
        cls,
        design: Design,
        features: Array,
        spread: Spread,
        rows: pd.DataFrame,
        is_collinear: bool = False,
    ) -> Self:
        """If it `is_collinear`, a feature that its own block determines is only standardized.

        A curve's wiggles keep the scale that their penalty gives them.
        """
        discrete, is_wiggle = discrete_columns(design, rows), design.curves != ""
        units = np.where(is_wiggle, 1, unit_sizes(features, spread))
        if not (is_collinear or is_wiggle.any()):
            transform = orthonormalizer(features, spread, design.blocks, discrete)
            return cls(spread.centre, transform, units)
        transform = np.diag(1 / units)
        own = [j for j in informative(spread, design.blocks, across=False) if not is_wiggle[j]]
        blocks = [design.blocks[j] for j in own]
        transform[np.ix_(own, own)] = orthonormalizer(
            features[:, own], spread.select(own), blocks, discrete
        )
        return cls(spread.centre, transform, units)

    def coordinates(self, design: Design, **details: Any) -> Coordinates:
        """For a model without an intercept."""
        terms = np.array([term.name for term in design.term_of.values()], object)
        maps: dict[str, Any] = {"standardized": np.diag(1 / self.units), "units": self.units}
        is_intercept = np.zeros(len(terms), bool)
        return Coordinates(
            self.transform,
            is_intercept,
            terms,
            design.block_numbers,
            **maps,
            penalties=design.curves,
            **details,
        )

    def after_intercept(self, slopes: Coordinates, name: str) -> Coordinates:
        """The same coordinates, behind an intercept at the features' mean."""
        assert slopes.standardized is not None
        return replace(
            slopes,
            to_user=self.with_intercept(slopes.to_user),
            is_intercept=np.append(True, slopes.is_intercept),
            terms=np.append(np.array([name], object), slopes.terms),
            blocks=np.append(-1, slopes.blocks),
            standardized=self.with_intercept(slopes.standardized),
            units=np.append(1, self.units),
            penalties=np.append(np.array([""], object), slopes.curves),
        )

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
    before, after = (informative(own, design.blocks, across=False) for own in (spread, trimmed))
    is_whole = len(after) == len(before)
    return trimmed if is_whole else spread


def discrete_columns(design: Design, rows: pd.DataFrame) -> list[str]:
    return [
        name
        for name, levels in design.kinds.items()
        if levels or name in design.usage.as_labels or is_two_valued(rows[name].to_numpy())
    ]
