"""Which couplings are real: a spike-and-slab prior on what the data say of each.

A coupling is 0, or with the probability `inclusion` it comes from one of two normals either side
of 0, whose root mean square is `slab`. That is of J times its two variables' SDs, which is about
their partial correlation. A slab with its peak at 0 would pass off noise as many tiny edges.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri, softmax

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError

DECIDED = 0.9  # the probability at which an edge is called present, or absent
_LOG_ODDS, _SLABS = np.linspace(-6, 6, 37), np.geomspace(0.05, 1, 16)
_OFFSETS = (0.75, 0.95)  # of the normals, as shares of the slab; the data choose
_TRIED = (0.1, 0.25, 0.5, 0.75), (0.05, 0.1, 0.2, 0.4)


@dataclass(frozen=True)
class Evidence:
    estimates: Array
    errors: Array
    units: Array  # each pair's product of SDs
    inclusion: float | None = None  # if not stated, uniform
    slab: float | None = None  # if not stated, uniform in the log from 0.05 to 1

    def __post_init__(self) -> None:
        if not (0 < (0.5 if self.inclusion is None else self.inclusion) < 1):
            raise InputError(f"`inclusion` lies between 0 and 1, not {self.inclusion}.")
        if not (self.slab is None or self.slab > 0):
            raise InputError(f"`slab` must be positive, not {self.slab}.")

    def _halves(self, slabs: Array, offsets: Array) -> tuple[Array, Array, Array]:
        """Below and above 0, for each slab: the log Bayes factor; and the posterior mean and SD."""
        sizes = slabs[:, None] / self.units
        centres = np.multiply.outer([-1, 1], sizes * offsets[:, None])
        totals = sizes**2 * (1 - offsets[:, None] ** 2) + self.errors**2
        kept, gaps = 1 - self.errors**2 / totals, self.estimates - centres
        logs = ((self.estimates / self.errors) ** 2 - gaps**2 / totals + np.log1p(-kept)) / 2
        return logs - np.log(2), centres + kept * gaps, np.sqrt(kept) * self.errors

    @cached_property
    def _grid(self) -> tuple[Array, Array, Array, Array]:
        """Each prior's posterior weight, log-odds of an edge, slab and offset."""
        odds = _LOG_ODDS if self.inclusion is None else logit([self.inclusion])
        slabs, offsets = np.array([*product([self.slab] if self.slab else _SLABS, _OFFSETS)]).T
        logs = odds[:, None, None] + np.logaddexp(*self._halves(slabs, offsets)[0])
        heights = (np.logaddexp(0, logs) - np.logaddexp(0, odds)[:, None, None]).sum(axis=2)
        weights = softmax(heights + np.log(expit(odds) * expit(-odds))[:, None])
        is_kept = weights > 1e-7
        rows, columns = np.nonzero(is_kept)
        return (
            weights[is_kept] / weights[is_kept].sum(),
            odds[rows],
            slabs[columns],
            offsets[columns],
        )

    def _sides(self, odds: Array, logs: Array) -> Array:
        """The probabilities of lying below 0 and above it."""
        return softmax([logs[0], logs[1], 0 * logs[0] - odds[:, None]], axis=0)[:2] + 1e-300

    @cached_property
    def _overall_sides(self) -> Array:
        weights, odds, *slabs = self._grid
        return weights @ self._sides(odds, self._halves(*slabs)[0])

    @property
    def probabilities(self) -> Array:
        return self._overall_sides.sum(axis=0).clip(0, 1)

    @property
    def signs(self) -> Array:
        """Each coupling's expected sign."""
        return self._overall_sides[1] - self._overall_sides[0]

    def table(self) -> pd.DataFrame:
        """The Bayes factor is against the odds that the other edges give."""
        p, count = self.probabilities, len(self.estimates)
        before = self.inclusion or (1 + p.sum() - p) / (1 + count)
        factors = np.exp((logit(p) - logit(before)).clip(-23, 23))
        verdicts = np.select([p >= DECIDED, p <= 1 - DECIDED], ["present", "absent"], "undecided")
        return pd.DataFrame({"probability": p, "bayes_factor": factors, "edge": verdicts})

    def sensitivity(self) -> pd.DataFrame:
        """The first row has the prior as it is."""
        rows, own = [], self.table()["edge"]
        for inclusion, slab in [(self.inclusion, self.slab), *product(*_TRIED)]:
            found = replace(self, inclusion=inclusion, slab=slab).table()["edge"]
            counts = {kind: (found == kind).sum() for kind in ("present", "undecided", "absent")}
            reversed_ = (found != own) & (found != "undecided") & (own != "undecided")
            rows.append(
                {"inclusion": inclusion, "slab": slab, **counts, "reversed": reversed_.sum()}
            )
        return pd.DataFrame(rows).astype({"inclusion": float, "slab": float})

    def sparse(self, draws: Array) -> Array:
        """Draws under this prior, at the ranks of `draws`, so that they keep their correlations."""
        weights, *grid = self._grid
        picks = np.random.default_rng(0).choice(len(weights), len(draws), p=weights)
        odds, *slabs = (own[picks] for own in grid)
        logs, means, sds = self._halves(*slabs)
        below, above = self._sides(odds, logs)
        ranks = ndtr(_standardized(draws))
        is_below, is_above = ranks < below, ranks > 1 - above
        shares = np.where(is_below, ranks / below, 1 - (1 - ranks) / above).clip(1e-9, 1 - 1e-9)
        return (np.where(is_below, *means) + sds * ndtri(shares)) * (is_below | is_above)


def _standardized(draws: Array) -> Array:
    return (draws - draws.mean(axis=0)) / draws.std(axis=0)


def strength_gap(first: Evidence, second: Evidence, draws: list[Array]) -> Array:
    """Draws of Σ |J| in the second group less that in the first, from those of their couplings.

    By itself a small group would lose more of its weak edges, and so seem weaker. Both therefore
    take each edge's sign from their pooled evidence, unless their own is clearly another.
    """
    precisions = np.array([first.errors, second.errors]) ** -2
    estimates = np.average([first.estimates, second.estimates], axis=0, weights=precisions)
    units = (first.units + second.units) / 2
    pooled, sums = Evidence(estimates, precisions.sum(axis=0) ** -0.5, units).signs, []
    for own, drawn in zip((first, second), draws, strict=True):
        is_apart = (np.abs(own.signs) > DECIDED) & (np.abs(own.signs - pooled) > 0.5)
        couplings = own.estimates + own.errors * _standardized(drawn)
        sums.append(couplings @ np.where(is_apart, own.signs, pooled))
    return sums[1] - sums[0]
