"""A simulation of what the paper leaves open: how its Monte Carlo fit relates to the exact one."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import norm

from bayes_maxent.arrays import Array, serial_blas, threaded
from bayes_maxent.families.density.supports.quadrature import gauss_legendre
from bayes_maxent.inference.newton import maximize
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.likelihoods.softmax import Softmax
from bayes_maxent.progress import progress

SIZES = (100, 300, 1_000, 3_000, 10_000, 30_000, 100_000)
FITS = ("Monte Carlo", "exact")
_Z90 = norm.ppf(0.95)


@dataclass(frozen=True)
class Scenario:
    """Equally common classes whose true log-odds are linear in x, with slope 2 from first to last.

    True model: exponentials on [−1, 1]. False model: unit Gaussians, fitted by their first
    moments on [−6, 6].
    """

    is_true: bool
    classes: int

    @cached_property
    def positions(self) -> Array:
        """The slopes of the exponentials, or the means of the Gaussians."""
        return np.linspace(-1, 1, self.classes)

    @cached_property
    def quadrature(self) -> tuple[Array, Array]:
        half_width = 1 if self.is_true else 6
        nodes, weights = gauss_legendre([-half_width, half_width], 96)
        return nodes, np.log(weights)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        labels, u = rng.integers(self.classes, size=n), rng.random(n)
        position = self.positions[labels]
        if not self.is_true:
            return (position + norm.ppf(u)).clip(-5.99, 5.99), labels
        rate = np.where(position == 0, 1e-9, position)
        return np.log1p(u * np.expm1(2 * rate)) / rate - 1, labels

    def excess_log_loss(self, coefficients: Array) -> float:
        """Expected, for one new observation, beyond that of the true probabilities."""
        x, log_weights = self.quadrature
        energies = np.outer(x, self.positions) - (not self.is_true) * x[:, None] ** 2 / 2
        joint = softmax(energies + log_weights[:, None], axis=0) / self.classes
        fitted = log_softmax(coefficients[:, 0] + np.outer(x, coefficients[:, 1]), axis=1)
        return float((joint * (log_softmax(np.log(joint), axis=1) - fitted)).sum())

    def monte_carlo_fit(self, x: Array, labels: Array) -> tuple[Array, float]:
        """Each class's intercept and slope, and the standard error of the last slope."""
        likelihood = Softmax.of_classes(
            np.column_stack([np.ones(len(x)), x]), np.eye(self.classes)[labels]
        )
        optimum = maximize(likelihood, np.zeros(likelihood.size))
        return np.append([0, 0], optimum.point).reshape(-1, 2), float(
            np.linalg.norm(optimum.covariance_factor()[-1])
        )

    def exact_fit(self, x: Array, labels: Array) -> tuple[Array, float]:
        (nodes, log_weights), counts = self.quadrature, np.bincount(labels).astype(float)
        likelihood = Points(
            counts, (np.bincount(labels, x) / counts)[:, None], nodes[:, None], log_weights
        )
        optimum = maximize(likelihood, np.zeros(self.classes))
        intercepts = np.log(counts) - logsumexp(
            np.outer(optimum.point, nodes) + log_weights, axis=1
        )
        coefficients = np.column_stack([intercepts, optimum.point])
        factor = optimum.covariance_factor()
        return coefficients - coefficients[0], float(np.linalg.norm(factor[-1] - factor[0]))

    def replicate(self, n: int, seed: int) -> dict[str, float]:
        x, labels = self.draw(n, np.random.default_rng([self.is_true, self.classes, n, seed]))
        fits = dict(
            zip(FITS, (self.monte_carlo_fit(x, labels), self.exact_fit(x, labels)), strict=True)
        )
        slopes = [coefficients[-1, 1] for coefficients, _ in fits.values()]
        found = {"slope gap": abs(slopes[0] - slopes[1])}
        for name, (coefficients, error) in fits.items():
            found[f"excess log-loss, {name}"] = self.excess_log_loss(coefficients)
            found[f"coverage, {name}"] = float(abs(coefficients[-1, 1] - 2) < _Z90 * error)
        return found


@dataclass(frozen=True)
class Study:
    replications: int
    results: pd.DataFrame  # model, classes, n, measure, and the mean with its simulation error

    def rates(self) -> pd.DataFrame:
        """The power of n at which the mean gap between the two slopes falls."""
        rows = []
        for (model, classes), gaps in self.results.query("measure == 'slope gap'").groupby(
            ["model", "classes"], sort=False
        ):
            weights = (gaps["mean"] / gaps["error"]).to_numpy()
            (power, _), covariance = np.polyfit(
                np.log(gaps["n"]), np.log(gaps["mean"]), 1, w=weights, cov="unscaled"
            )
            rows.append(
                {
                    "model": model,
                    "classes": classes,
                    "power of n": power,
                    "error": covariance[0, 0] ** 0.5,
                    "last gap": gaps["mean"].iloc[-1],
                }
            )
        return pd.DataFrame(rows)


def run_study(replications: int = 200, sizes: tuple[int, ...] = SIZES) -> Study:
    cells, tables = list(product((True, False), (2, 3), sizes)), []
    with serial_blas(), progress("Simulating", len(cells)) as report:
        for done, (is_true, classes, n) in enumerate(cells, 1):
            scenario = Scenario(is_true, classes)
            runs = pd.DataFrame(threaded(partial(scenario.replicate, n), range(replications)))
            table = (
                pd.DataFrame({"mean": runs.mean(), "error": runs.sem()})
                .rename_axis("measure")
                .reset_index()
            )
            tables.append(table.assign(model="true" if is_true else "false", classes=classes, n=n))
            report(done)
    return Study(replications, pd.concat(tables, ignore_index=True))
