"""Questionnaires whose network is known: simulated ones, and samples of a real table."""

from copy import deepcopy
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_maxent as bm

type Rng = np.random.Generator

DATA = Path(__file__).parents[1] / "models" / "data"
# Items, their levels, and the likelihood.
SIMULATED = {
    "6 ordinal, exact": (6, 4, "exact"),
    "12 ordinal": (12, 5, "pseudo"),
    "25 ordinal": (25, 6, "pseudo"),
    "10 binary, exact": (10, 2, "exact"),
    "16 binary": (16, 2, "pseudo"),
}
REAL = {"5 real, exact": (5, "exact"), "12 real": (12, "pseudo"), "25 real": (25, "pseudo")}
SIZES = [
    *((design, 500) for design in SIMULATED),
    *(("12 ordinal", 150), ("5 real, exact", 500), ("12 real", 300), ("25 real", 1000)),
]


def simulated(
    items: int, levels: int, rows: int, rng: Rng, factor: float = 1
) -> tuple[pd.DataFrame, pd.Series]:
    """Each item has about three real edges, and four in five of those are positive."""
    names, unit = [f"q{i}" for i in range(items)], 12 / (levels**2 - 1)
    couplings, scores = np.zeros((items, items)), np.arange(1, levels)
    for i, j in combinations(range(items), 2):
        size = factor * unit * rng.uniform(0.05, 0.3) * rng.choice([-1, 1], p=[0.2, 0.8])
        couplings[i, j] = couplings[j, i] = size * (rng.random() < min(3 / (items - 1), 0.5))
    truth = {f"J[q{i},q{j}]": couplings[i, j] for i, j in combinations(range(items), 2)}
    for name, total in zip(names, couplings.sum(axis=1), strict=True):
        slope = rng.normal(0, 0.3 * unit**0.5) - total * (levels - 1) / 2
        thresholds = slope * scores + 0.15 * unit * scores * (levels - 1 - scores)
        labels = [f"h[{name}={k}]" for k in scores] if levels > 2 else [f"h[{name}]"]
        truth |= dict(zip(labels, thresholds, strict=True))
    model = bm.Pairwise(variables=names, couplings="ordinal", order=list(range(levels)))
    return model.simulate(truth, rows, seed=rng.integers(2**31) + rows).astype(float), pd.Series(
        truth
    )


@cache
def _population(items: int, likelihood: str) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(DATA / "personality.csv").iloc[:, :items].dropna()
    model = bm.Pairwise(couplings="ordinal", likelihood=likelihood, sampler={"method": "none"})
    return table, model.fit(table).summary()["ml"]


def case(
    design: str, rows: int, blanks: float, rng: Rng
) -> tuple[pd.DataFrame, dict[str, Any], pd.Series]:
    """Answers are three times as often blank after a high first answer, which is never blank."""
    if design in REAL:
        (table, truth), likelihood = _population(*REAL[design]), REAL[design][1]
        frame = table.iloc[rng.integers(len(table), size=rows)].reset_index(drop=True)
        keys = {"couplings": "ordinal"}
    else:
        items, levels, likelihood = SIMULATED[design]
        frame, truth = simulated(items, levels, rows, rng)
        keys = {"couplings": "ordinal"} if levels > 2 else {"coding": "zero-one"}
    rates = np.outer(
        1 + 2 * (frame.iloc[:, 0] > frame.iloc[:, 0].mean()), frame.columns != frame.columns[0]
    )
    frame = frame.mask(rng.random(frame.shape) < blanks * rates / rates.mean())
    return frame, keys | {"likelihood": likelihood}, truth


def two_groups(design: str, factor: float, rng: Rng) -> tuple[pd.DataFrame, pd.Series]:
    """With the couplings of the first group."""
    if design in REAL:
        frame, _, truth = case(design, 1800, 0, rng)
    else:
        items, levels, _ = SIMULATED[design]
        small = simulated(items, levels, 300, deepcopy(rng), factor)[0]
        large, truth = simulated(items, levels, 1500, rng)
        frame = pd.concat([large, small])
    return frame.assign(group=np.repeat(["a", "b"], [1500, 300])), truth.filter(like="J[")
