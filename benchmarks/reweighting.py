"""Samples to reweight, each with the mean or the effect that it should recover."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

type Rng = np.random.Generator

DATA = Path(__file__).parents[1] / "models" / "data"


class Case(NamedTuple):
    rows: pd.DataFrame
    keys: dict[str, Any]
    truth: float


def _sample(x: np.ndarray, noise: np.ndarray) -> pd.DataFrame:
    """Where x is standard normal, the mean of y is 0."""
    y = x @ np.linspace(1, 0.5, x.shape[1]) + 0.3 * (x[:, 0] ** 2 - 1) + noise
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def shifted(rng: Rng, rows: int, columns: int, shift: float, n: int | None = None) -> Case:
    """Each feature's mean is off by `shift`. The targets are exact, or come from n others."""
    frame = _sample(rng.normal(shift, size=(rows, columns)), rng.normal(size=rows))
    targets = rng.normal(size=columns) / np.sqrt(n or np.inf)
    keys = {"formula": "y ~ .", "moments": dict(zip(frame, targets, strict=False)), "n": n}
    return Case(frame, keys, 0)


def clustered(rng: Rng, count: int) -> Case:
    sites = np.arange(count).repeat(rng.integers(10, 31, count))
    shared, own = rng.normal(size=(count, 4))[sites], rng.normal(size=(len(sites), 4))
    z = 0.2**0.5 * shared + 0.8**0.5 * own
    keys = {"formula": "y ~ x0 + x1 + x2", "moments": dict.fromkeys(["x0", "x1", "x2"], 0)}
    return Case(_sample(z[:, :3] + 0.35, z[:, 3]).assign(site=sites), keys | {"cluster": "site"}, 0)


def treated(rng: Rng, rows: int) -> Case:
    """The effect is 1 + x0, and the treated rows' x0 has a mean of 0."""
    is_treated = rng.random(rows) < 0.3
    frame = _sample(rng.normal(size=(rows, 3)) + 0.4 * ~is_treated[:, None], rng.normal(size=rows))
    frame = frame.assign(y=frame["y"] + is_treated * (1 + frame["x0"]), arm=1 * is_treated)
    return Case(frame, {"formula": "y ~ x0 + x1 + x2", "treatment": "arm"}, 1)


def measured(rng: Rng, targets: int, theta: float) -> Case:
    """An ensemble whose true weights have about the entropy that θ gives, which is not told."""
    mixing = rng.normal(size=(targets, targets + 1)) / np.sqrt(targets)
    z = rng.standard_t(8, size=(1000, targets))
    frame = pd.DataFrame(z @ mixing).add_prefix("x").rename(columns={f"x{targets}": "y"})
    true = softmax(z @ rng.normal(size=targets) / np.sqrt(theta * 4 / 3)) @ frame
    errors = dict.fromkeys(frame.columns[:-1], 0.1)
    moments = {name: rng.normal(true[name], 0.1) for name in errors}
    return Case(frame, {"formula": "y ~ .", "moments": moments, "errors": errors}, true["y"])


@cache
def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / f"{name}.csv").dropna()


def biased(rng: Rng, name: str, outcome: str, features: list[str], rows: int) -> Case:
    """A real table is the population. The chance of being drawn follows the features."""
    population = _table(name)
    x = pd.get_dummies(population[features], drop_first=True).to_numpy(float)
    drawn = softmax(((x - x.mean(axis=0)) / x.std(axis=0)).sum(axis=1) * 0.6 / np.sqrt(x.shape[1]))
    keys = {"formula": f"y ~ {' + '.join(features)}", "population": population[features]}
    y = population.eval(outcome).astype(float)
    frame = population[features].assign(y=y).iloc[rng.choice(len(y), rows, p=drawn)]
    return Case(frame.reset_index(drop=True), keys, y.mean())


def rare(rng: Rng, rows: int) -> Case:
    """A share of about 8%."""
    x, grid = rng.normal(0.35, size=(rows, 3)), np.linspace(-8, 8, 801)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=1 * (rng.random(rows) < expit(x[:, 0] - 2.8)))
    keys = {"formula": "y ~ .", "moments": dict.fromkeys(["x0", "x1", "x2"], 0)}
    return Case(frame, keys, softmax(-(grid**2) / 2) @ expit(grid - 2.8))


DESIGNS = {
    "census targets": lambda rng: shifted(rng, 500, 3, 0.35),
    "targets from 150 people": lambda rng: shifted(rng, 500, 3, 0.35, n=150),
    "25 clusters": lambda rng: clustered(rng, 25),
    "100 rows, five features": lambda rng: shifted(rng, 100, 5, 0.36),
    "poor overlap": lambda rng: shifted(rng, 500, 3, 0.95),
    "a rare outcome": lambda rng: rare(rng, 300),
    "a treatment effect": lambda rng: treated(rng, 300),
    "wells": lambda rng: biased(rng, "wells", "switch == 'yes'", ["distance", "education"], 300),
    "contraception": lambda rng: biased(
        rng, "contraception", "use == 'yes'", ["age", "urban", "children"], 200
    ),
    "penguins": lambda rng: biased(
        rng, "penguins", "body_mass_g", ["species", "flipper_length_mm"], 80
    ),
    "5 targets with errors": lambda rng: measured(rng, 5, 10),
    "20 targets with errors": lambda rng: measured(rng, 20, 20),
}
