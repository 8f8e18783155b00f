"""Simulated regressions and studies with known coefficients, for measuring coverage."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import bayes_maxent as bm
from bayes_maxent.arrays import Array

type Rng = np.random.Generator


class Design(NamedTuple):
    """Predictors, and the log-odds that they give. Coverage is of the slopes in `scored`."""

    predictors: pd.DataFrame
    eta: Array
    scored: dict[str, float]


def _linear(values: Array, slopes: Any, intercept: float = 0, scored: int = 1) -> Design:
    frame = pd.DataFrame(values).add_prefix("x")
    known = dict(zip(frame.columns[:scored], slopes, strict=False))
    return Design(frame, intercept + values @ slopes, known)


def _dates(n: int, rng: Rng) -> Design:
    admitted = rng.uniform(0, 365, n)
    return _linear(np.c_[admitted + rng.exponential(5, n), admitted], [0.15, -0.15], -0.7)


def _rare(n: int, rng: Rng) -> Design:
    """About ten events."""
    values = np.c_[rng.normal(size=n), rng.random(n) < 0.3]
    return _linear(values, [0.7, 0.7], np.log(10 / n) - 0.5, scored=2)


def _factor(n: int, rng: Rng) -> Design:
    """Six rows a level."""
    x, levels = rng.normal(size=n), rng.permutation(n) // 6
    frame = pd.DataFrame({"x0": x, "site": pd.Categorical(levels)})
    return Design(frame, x + rng.normal(0, 0.7, n)[levels], {"x0": 1})


def _few(size: int) -> Callable[[int, Rng], Design]:
    slopes = 0.87 * (np.arange(size) < 3)
    return lambda n, rng: _linear(rng.normal(size=(n, size)), slopes, scored=3)


def _many(size: int) -> Callable[[int, Rng], Design]:
    return lambda n, rng: _linear(
        rng.normal(size=(n, size)), rng.normal(0, 1.5 / size**0.5, size), scored=size
    )


DESIGNS: dict[str, Callable[[int, Rng], Design]] = {
    "plain": lambda n, rng: _linear(rng.normal(size=(n, 2)), [1, -0.5], scored=2),
    "skewed": lambda n, rng: _linear(np.exp(2 * rng.normal(size=(n, 1))), [0.5], -1),
    "very skewed": lambda n, rng: _linear(np.exp(3 * rng.normal(size=(n, 1))), [0.5], -1),
    "collinear": _dates,
    "heavy-tailed": lambda n, rng: _linear(rng.standard_t(1.5, (n, 2)), [1, 0], scored=2),
    "rare events": _rare,
    "near separation": lambda n, rng: _linear(rng.normal(size=(n, 2)), [4, 1], scored=2),
    "3 of 8": _few(8),
    "3 of 50": _few(50),
    "14 weak": _many(14),
    "50 weak": _many(50),
    "large factor": _factor,
}


class Case(NamedTuple):
    model: Callable[..., bm.Model]  # from further keys
    rows: pd.DataFrame
    truth: pd.Series


def _case(kind: Any, rows: pd.DataFrame, truth: dict[str, float], **keys: Any) -> Case:
    return Case(lambda **more: kind("y ~ .", **keys | more), rows, pd.Series(truth))


def binary(design: str, n: int, rng: Rng) -> Case:
    frame, eta, truth = DESIGNS[design](n, rng)
    return _case(bm.Logistic, frame.assign(y=rng.random(n) < expit(eta)), truth)


def multinomial(design: str, n: int, rng: Rng) -> Case:
    """Three classes, with log-odds of 0, half the design's, and the design's."""
    frame, eta, slopes = DESIGNS[design](n, rng)
    classes = (np.outer(eta, [0, 0.5, 1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    truth = {f"{k}:{name}": slope * k / 2 for k in (1, 2) for name, slope in slopes.items()}
    return _case(bm.Logistic, frame.assign(y=classes), truth)


def choice(design: str, n: int, rng: Rng) -> Case:
    """Sets of three alternatives."""
    frame, eta, truth = DESIGNS[design](3 * n, rng)
    chosen = np.eye(3)[(eta + rng.gumbel(size=3 * n)).reshape(n, 3).argmax(axis=1)]
    rows = frame.assign(y=chosen.ravel(), task=np.arange(n).repeat(3))
    return _case(bm.Choice, rows, truth, group="task")


def clustered(kind: str, clusters: int, rng: Rng) -> Case:
    """The logistic model holds over the population; a copula ties a cluster's outcomes together.

    x0 varies within clusters, and x1 and x2 between them.
    """
    sizes = np.ceil(rng.lognormal(3, 0.8 * (kind != "equal"), clusters)).astype(int)
    cluster, n = np.arange(clusters).repeat(sizes), sizes.sum()
    treated = rng.permutation(clusters) < clusters * (0.25 if kind == "few treated" else 0.5)
    values = np.c_[rng.normal(size=n), treated[cluster], rng.normal(size=clusters)[cluster]]
    frame, eta, truth = _linear(values, [0.5, 0.5, -0.3], -0.5, scored=3)
    shared = 0.2**0.5 * rng.normal(size=clusters)[cluster] + 0.8**0.5 * rng.normal(size=n)
    rows = frame.assign(y=ndtr(shared) < expit(eta), site=cluster)
    if kind != "survey":
        return _case(bm.Logistic, rows, truth, cluster="site")
    # Cases with a high x0 are oversampled, which biases a fit without weights.
    chance = np.where(rows["y"] & (rows["x0"] > 0), 1, 0.4)
    rows = rows.assign(weight=1 / chance, region=cluster // 2)[rng.random(n) < chance]
    keys = {"cluster": "site", "strata": "region", "sampling_weights": "weight"}
    return _case(bm.Logistic, rows, truth, **keys)


def grouped(kind: str, groups: int, size: float, sd: float, rng: Rng) -> Case:
    """Groups of about `size` rows. `year` varies within them, unscaled, and `treated` between.

    The truth has each group's effects too, under the labels that a fit gives them.
    """
    sizes = 1 + rng.poisson((size - 1) * rng.uniform(0.3, 1.7, groups))
    group = np.arange(groups).repeat(sizes)
    n, effects = len(group), {"Intercept | g": sd * rng.normal(size=groups)}
    year, treated = rng.normal(2000, 10, n).round(1), (np.arange(groups) % 2)[group]
    rows = pd.DataFrame({"year": year, "treated": treated, "g": group})
    eta = 0.05 * (year - 2000) + 0.5 * treated - 0.5 + effects["Intercept | g"][group]
    outcome, terms = "y", "(1 | g)"
    if kind == "slopes":
        slopes = (0.5 * effects["Intercept | g"] + 0.87 * sd * rng.normal(size=groups)) / 20
        eta, terms = eta + slopes[group] * (year - 2000), "(1 + year | g)"
        effects = {"year | g": slopes}
    elif kind in ("crossed", "nested"):
        others = max(4, groups // 5)
        rows["h"] = rng.integers(others, size=n) if kind == "crossed" else group % others
        effects["Intercept | h"] = 0.7 * rng.normal(size=others)
        eta, terms = eta + effects["Intercept | h"][rows["h"]], "(1 | g) + (1 | h)"
    if kind == "counts":
        rows["y"], outcome = rng.binomial(20, expit(eta)), "cbind(y, 20 - y)"
    else:
        rows["y"] = rng.random(n) < expit(eta)
    truth = {f"{name}[{k}]": b for name, own in effects.items() for k, b in enumerate(own)}
    formula = f"{outcome} ~ year + treated + {terms}"
    slopes_known = pd.Series({"year": 0.05, "treated": 0.5} | truth)
    return Case(lambda **keys: bm.Logistic(formula, **keys), rows, slopes_known)
