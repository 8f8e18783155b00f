"""Which couplings are real: a spike-and-slab prior on what the data say of each.

A coupling is 0, or with the probability `inclusion` it is normal with the SD `slab`. That SD is
of J times its two variables' SDs, which is about their partial correlation.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri, softmax

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError

DECIDED = 0.9  # the probability at which an edge is called present, or absent
_LOG_ODDS, _SLABS = np.linspace(-6, 6, 37), np.geomspace(0.05, 1, 16)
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

    @cached_property
    def _grid(self) -> tuple[Array, Array, Array]:
        """For each prior: its posterior weight; and each edge's probability and slab's share."""
        odds = _LOG_ODDS if self.inclusion is None else logit([self.inclusion])
        slabs = _SLABS if self.slab is None else np.array([self.slab])
        ratios = (slabs[:, None] / self.units / self.errors) ** 2
        kept = ratios / (1 + ratios)
        logs = (
            odds[:, None, None]
            + (kept * (self.estimates / self.errors) ** 2 - np.log1p(ratios)) / 2
        )
        heights = (np.logaddexp(0, logs) - np.logaddexp(0, odds)[:, None, None]).sum(axis=2)
        weights = softmax(heights + np.log(expit(odds) * expit(-odds))[:, None])
        size = len(self.estimates)
        return weights.ravel(), expit(logs).reshape(-1, size), np.tile(kept, (len(odds), 1))

    @property
    def probabilities(self) -> Array:
        return (self._grid[0] @ self._grid[1]).clip(0, 1)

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
            found = Evidence(self.estimates, self.errors, self.units, inclusion, slab).table()[
                "edge"
            ]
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
        p, kept = (own[picks] for own in grid)
        ranks = ndtr((draws - draws.mean(axis=0)) / draws.std(axis=0))
        mean, sd = kept * self.estimates, np.sqrt(kept) * self.errors
        below = p * ndtr(-mean / sd)
        shares = np.where(ranks < below, ranks, ranks - 1 + p) / p.clip(1e-300)
        is_zero = (ranks >= below) & (ranks <= below + 1 - p)
        return np.where(is_zero, 0, mean + sd * ndtri(shares.clip(1e-9, 1 - 1e-9)))
