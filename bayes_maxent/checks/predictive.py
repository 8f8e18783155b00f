"""The data beside data sets simulated from the prior and from the posterior."""

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.study import COUNT, WEIGHT, bootstrap_masses, masses
from bayes_maxent.errors import InputError
from bayes_maxent.families.base import Family
from bayes_maxent.families.estimates import Estimates, thinned

MOST_INDIVIDUALS = 20_000
_RESAMPLES = 40


def predictive_check(family: Family, estimates: Estimates, lams: Array) -> pd.DataFrame:
    """Statistics of the data and of one replicate for each row of `lams`.

    `p` is the share of replicates above the observed value, ties counting half. A statistic
    is `fitted` if the model is bound to match it, so that it is no check.
    """
    if not family.has_observations or not len(lams):
        raise InputError("Predictive checks need a posterior, fitted to data and not to moments.")
    rng = np.random.default_rng(family.spec.sampler.seed)
    is_clustered = family.spec.is_clustered
    like_population = _recounted(family, masses(family.rows), rng) if is_clustered else family
    simulator = like_population.simulator(None, MOST_INDIVIDUALS, rng)
    measure, fitted, replications = family.statistics(simulator.template, estimates)
    jobs = zip(chosen := thinned(lams, replications), rng.spawn(len(chosen)), strict=True)
    # Few replications mean costly ones, which are worth the threads.
    compute = threaded if replications < 100 else map
    replicates = list(compute(lambda job: measure(simulator.draw(*job)), jobs))
    if is_clustered:
        alike = [measure(simulator.draw(estimates.centre, rng)) for _ in range(_RESAMPLES)]
        replicates = _with_design_noise(family, estimates, replicates, alike, rng)
    table = against_replicates(measure(simulator.template), replicates, estimates.prob)
    return table.assign(fitted=table["statistic"].isin(fitted))


def _recounted(family: Family, weights: Array, rng: np.random.Generator) -> Family:
    """With whole counts in proportion to `weights`, in place of sampling weights."""
    rows, counted = family.rows, family.counted_in
    counts = weights * rows[counted].to_numpy() / rows[COUNT].to_numpy()
    counts = np.diff(np.floor(np.cumsum(counts) + rng.random()), prepend=0)
    rows = rows.drop(columns=WEIGHT, errors="ignore").assign(**{counted: counts})
    return family.replace(rows=rows[rows[COUNT] > 0])


def _with_design_noise(
    family: Family,
    estimates: Estimates,
    replicates: list[dict[str, float]],
    alike: list[dict[str, float]],
    rng: np.random.Generator,
) -> list[dict[str, float]]:
    """Add what a statistic varies between resampled clusters, beyond what it does in `alike`."""
    resampled = []
    for _ in range(_RESAMPLES):
        other = _recounted(family, bootstrap_masses(family.rows, 1, rng)[:, 0], rng)
        template = other.simulator(None, MOST_INDIVIDUALS, rng).template
        resampled.append(other.statistics(template, estimates).measure(template))
    table = pd.DataFrame(replicates)
    excess = (pd.DataFrame(resampled).var() - pd.DataFrame(alike).var()).reindex(table.columns)
    noise = np.sqrt(excess.clip(lower=0).fillna(0).to_numpy()) * rng.normal(size=table.shape)
    return (table + noise).to_dict("records")


def against_replicates(
    statistics: dict[str, float], others: list[dict[str, float]], prob: float
) -> pd.DataFrame:
    observed = pd.Series(statistics).dropna()
    replicates = pd.DataFrame(others)[observed.index]
    is_tied = np.isclose(replicates, observed, rtol=1e-9, atol=0)
    above = ((replicates > observed) & ~is_tied).sum() + is_tied.sum(axis=0) / 2
    table = {
        "observed": observed,
        "median": replicates.median(),
        "lower": replicates.quantile(0.5 - prob / 2),
        "upper": replicates.quantile(0.5 + prob / 2),
        "p": above / replicates.count(),
    }
    return pd.DataFrame(table).rename_axis("statistic").reset_index()
