"""The data beside data sets simulated from the prior and from the posterior."""

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError
from bayes_maxent.families.base import Family
from bayes_maxent.families.estimates import Estimates, thinned

MOST_INDIVIDUALS = 20_000


def predictive_check(family: Family, estimates: Estimates, lams: Array) -> pd.DataFrame:
    """Statistics of the data and of one replicate for each row of `lams`.

    `p` is the share of replicates above the observed value, ties counting half. A statistic
    is `fitted` if the model is bound to match it, so that it is no check.
    """
    if family.rows.empty or not len(lams):
        raise InputError("Predictive checks need a posterior, fitted to data and not to moments.")
    rng = np.random.default_rng(family.spec.sampler.seed)
    simulator = family.simulator(None, MOST_INDIVIDUALS, rng)
    measure, fitted, replications = family.statistics(simulator.template, estimates)
    replicates = [measure(simulator.draw(lam, rng)) for lam in thinned(lams, replications)]
    table = against_replicates(measure(simulator.template), replicates, estimates.prob)
    return table.assign(fitted=table["statistic"].isin(fitted))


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
