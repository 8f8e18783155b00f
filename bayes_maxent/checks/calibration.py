"""Simulation-based calibration: draw λ from the prior, simulate, fit, and rank the truth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import binom, chisquare

from bayes_maxent.arrays import Array, serial_blas
from bayes_maxent.backends import fused
from bayes_maxent.errors import InputError
from bayes_maxent.families.base import Family
from bayes_maxent.inference.mixed.estimation import around_mode
from bayes_maxent.inference.mixed.marginal import Marginal
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.sampling import prior_draws, sample
from bayes_maxent.inference.whitening import Reparameterized, Whitened
from bayes_maxent.likelihoods.base import Tempered
from bayes_maxent.priors.prior import Prior
from bayes_maxent.progress import progress

RANKS = 100
_FALSE_ALARMS = 0.01


@dataclass(frozen=True)
class Calibration:
    title: str
    prior: str
    ranks: pd.DataFrame  # replications × parameters: how many of 99 draws fell below the truth
    failed_runs: int

    def coverage(self, prob: float) -> pd.Series:
        return ((self.ranks + 0.5 - RANKS / 2).abs() < prob * RANKS / 2).mean()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Coverage of the central intervals, and a test that the ranks are uniform."""
        n, covered = len(self.ranks), np.rint(self.coverage(0.9) * len(self.ranks))
        bins = 10 if n >= 50 else 4
        by_shape = [
            chisquare(np.bincount(r * bins // RANKS, minlength=bins)).pvalue
            for r in self.ranks.to_numpy().T
        ]
        by_width = 2 * np.minimum(binom.cdf(covered, n, 0.9), binom.sf(covered - 1, n, 0.9))
        p_value = np.minimum(2 * np.minimum(by_shape, by_width), 1)
        table = {
            "coverage_50": self.coverage(0.5),
            "coverage_90": self.coverage(0.9),
            "p_value": p_value,
        }
        return pd.DataFrame(table).rename_axis("parameter").reset_index()

    @property
    def miscalibrated(self) -> list[str]:
        is_off = self.summary["p_value"] < _FALSE_ALARMS / len(self.summary)
        return list(self.summary["parameter"][is_off])

    @property
    def ok(self) -> bool:
        return not self.miscalibrated

    def verdict(self) -> str:
        covered = (
            f"90% intervals held the true value in {self.coverage(0.9).mean():.1%} of "
            f"{len(self.ranks)} replications"
        )
        failed = (
            f" {self.failed_runs} runs failed their own diagnostics, and are counted."
            if self.failed_runs
            else ""
        )
        if self.ok:
            return (
                "Calibrated: the ranks are consistent with a uniform distribution, and "
                f"{covered}.{failed}"
            )
        count = f"{len(self.miscalibrated)} of {len(self.summary)}"
        return (
            f"NOT CALIBRATED: the ranks of {count} parameters are not uniform, and "
            f"{covered}.{failed}"
        )


def calibrate(
    family: Family, problem: Problem, prior: Prior, replications: int, power: float
) -> Calibration:
    """The prior and the design stay those of the real data."""
    spec, title = family.spec.sampler, family.spec.title or family.description()
    if not problem.has_posterior:
        raise InputError("Calibration needs a posterior, and this model has none.")
    if family.spec.is_adjusted:
        raise InputError(
            "Calibration simulates independent rows from the model, so it cannot test `cluster`, "
            "`strata`, `sampling_weights` or `robust`. Remove them."
        )
    if problem.groups and power != 1:
        raise InputError("A model with group effects is calibrated at the power 1 only.")
    if replications < 20 or not 0 < power < np.inf:
        raise InputError("Calibration needs at least 20 replications, and a positive power.")
    rng, ranks, failed = np.random.default_rng(spec.seed), [], 0
    with serial_blas(), progress("Calibrating", replications) as report:
        truths = prior_draws(problem.likelihood, prior, replications, rng)
        for number, u in enumerate(truths):
            truth, whitened = _simulated(problem, prior, u, power, rng)
            method = "importance" if spec.method == "importance" else "nuts"
            settings = {
                "method": method,
                "chains": 2,
                "seed": spec.seed + number + 1,
                "retries": min(spec.retries, 1),
            }
            posterior = sample(whitened, spec.model_copy(update=settings), fused.run)
            drawn = posterior.draws.whole()[..., : len(truth)]
            ranks.append((_spaced(drawn) < truth).sum(axis=0))
            failed += not posterior.diagnostics.ok
            report(number + 1)
    names = [parameter.label for parameter in family.listed]
    return Calibration(title, prior.description, pd.DataFrame(ranks, columns=names), failed)


def _simulated(
    problem: Problem, prior: Prior, u: Array, power: float, rng: np.random.Generator
) -> tuple[Array, Reparameterized]:
    """The true parameters, and the posterior given data drawn at them.

    Starting at the truth only saves Newton steps: the mode does not depend on it.
    """
    theta = prior.theta(u)
    if not problem.groups:
        likelihood = Tempered(problem.likelihood.simulate(theta, rng), power)
        return prior.lam(u), Whitened.around_mode(likelihood, prior, theta)
    grouped, covariances = problem.groups
    entries = covariances.draw(1, rng)[0]
    effects = covariances.effects(covariances.factor(entries), rng.normal(size=covariances.count))
    marginal = Marginal(grouped.simulate(theta, effects, rng), covariances)
    transported = around_mode(marginal, prior, np.append(theta, 0.5 * covariances.is_sd))[0]
    return np.append(prior.lam(u), covariances.components(entries)), transported


def _spaced(draws: Array) -> Array:
    flat = draws.reshape(-1, draws.shape[-1])
    return flat[np.linspace(0, len(flat) - 1, RANKS - 1).astype(int)]
