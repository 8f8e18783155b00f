"""Leave-one-out cross-validation by importance sampling, a few rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.families.estimates import thinned
from bayes_maxent.likelihoods.elementwise import exponential

_ALWAYS_SMOOTHED = 300
_MOST_SMOOTHED = 3000
_WIDE = 0.5  # an SD of the log weights below which plain importance sampling is already accurate


@dataclass(frozen=True)
class Loo:
    """`pointwise` has a row for each unit: its count, and one individual's elpd, p and Pareto k."""

    pointwise: pd.DataFrame
    draws: int

    @property
    def good_k(self) -> float:
        """The highest Pareto k that this many draws can bear (Vehtari et al. 2024)."""
        return min(1 - 1 / np.log10(self.draws), 0.7)

    @property
    def elpd(self) -> float:
        return float(self.pointwise["count"] @ self.pointwise["elpd"])

    @property
    def se(self) -> float:
        return standard_error(self.pointwise["elpd"].to_numpy(), self.pointwise["count"].to_numpy())

    @property
    def p(self) -> float:
        return float(self.pointwise["count"] @ self.pointwise["p"])

    @property
    def unreliable(self) -> int:
        return int(self.pointwise["count"][self.pointwise["pareto_k"] > self.good_k].sum())

    def __repr__(self) -> str:
        return self.summary().to_string(index=False, float_format="{:.2f}".format)

    def summary(self) -> pd.DataFrame:
        worst = self.pointwise["pareto_k"].max()
        return pd.DataFrame(
            [
                {
                    "elpd": self.elpd,
                    "se": self.se,
                    "p_loo": self.p,
                    "max_pareto_k": worst,
                    "unreliable": self.unreliable,
                }
            ]
        )


def standard_error(values: Array, counts: Array) -> float:
    """Of the sum over individuals."""
    return float(np.sqrt(counts @ (values - np.average(values, weights=counts)) ** 2))


def loo(
    counts: Array, log_likelihood_at: Callable[[Array], Callable[[Array], Array]], draws: Array
) -> Loo:
    """Every unit gets plain importance sampling; those with the widest weights then get PSIS.

    `log_likelihood_at(draws)(units)` is that of one individual of each unit, as (units, draws).
    """
    # With many rows each one barely moves the posterior, and few draws are enough.
    few = thinned(draws, max(250, 100_000_000 // len(counts)))
    log_likelihood, units = log_likelihood_at(few), np.arange(len(counts))

    def plain(part: slice) -> Array:
        values = log_likelihood(units[part])
        return np.array([-_log_mean_exp(-values), _log_mean_exp(values), values.std(axis=1)])

    elpd, fitted, spread = np.hstack(list(threaded(plain, slices(len(counts), len(few), 500_000))))
    size = np.clip((spread > _WIDE).sum(), _ALWAYS_SMOOTHED, _MOST_SMOOTHED)
    widest = np.argsort(-spread, kind="stable")[:size]
    widest = np.sort(widest[spread[widest] > 1e-9])
    pareto_k = np.full(len(counts), np.nan)
    if len(few) < len(draws):
        log_likelihood = log_likelihood_at(draws)
    for part in slices(len(widest), len(draws), 500_000):
        values = log_likelihood(widest[part])
        log_weights, pareto_k[widest[part]] = _smoothed(values)
        elpd[widest[part]] = _log_mean_exp(values + log_weights) - _log_mean_exp(log_weights)
        fitted[widest[part]] = _log_mean_exp(values)
    return Loo(
        pd.DataFrame({"count": counts, "elpd": elpd, "p": fitted - elpd, "pareto_k": pareto_k}),
        len(draws),
    )


def _log_mean_exp(values: Array) -> Array:
    top = values.max(axis=1)
    return top + np.log(exponential(values - top[:, None]).mean(axis=1))


def _smoothed(values: Array) -> tuple[Array, Array]:
    from arviz_stats.base import array_stats

    distinct, same = np.unique(values[:, :8], axis=0, return_index=True, return_inverse=True)[1:]
    with np.errstate(all="ignore"):
        log_weights, k = array_stats.psislw(values[distinct])
    return log_weights[same], k[same]
