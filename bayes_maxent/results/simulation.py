"""Data drawn from a model at a given λ."""

from collections.abc import Mapping, Sequence
from inspect import signature

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.study import BOOKKEEPING, unpacked
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.base import Family, Refinable
from bayes_maxent.spec import squeezed

type Lambda = Mapping[str, float] | Sequence[float] | Array

_MOST_ROWS = 5_000_000


def as_vector(family: Family, lam: Lambda, rng: np.random.Generator) -> Array:
    """λ in the order of the summary. In a mapping by name, a parameter that is left out is 0.

    Any group effects are drawn anew, from the SDs and correlations.
    """
    labels = [parameter.label for parameter in family.listed]
    if isinstance(lam, Mapping | pd.Series):
        places = {squeezed(label): place for place, label in enumerate(labels)}
        vector = np.zeros(len(labels))
        for name, value in lam.items():
            if squeezed(name) not in places:
                raise InputError(f"The model has no parameter {name!r}. {suggestion(name, labels)}")
            vector[places[squeezed(name)]] = value
    else:
        vector = np.asarray(lam, float)
    if vector.shape != (len(labels),) or not np.isfinite(vector).all():
        raise InputError(f"λ must be {len(labels)} finite numbers, one for each parameter.")
    components, is_sd = vector[len(family.parameters) :], family.groups.covariances.is_sd
    if np.where(is_sd, components < 0, np.abs(components) > 1).any():
        raise InputError("An SD cannot be negative, and a correlation lies between -1 and 1.")
    return family.groups.with_new_effects(vector[None], rng)[0]


def simulate(
    family: Family, lam: Array, n: int | None, rng: np.random.Generator, given: str | None = None
) -> pd.DataFrame:
    """One row an individual. With `weights` in the model that column is all ones, so it refits."""
    if n is not None and (n < 1 or n % 1):
        raise InputError(f"The number of rows must be a positive whole number, not {n}.")
    n = n and int(n)
    limits.require(n or family.n or 0, _MOST_ROWS, "rows to simulate", "Ask for fewer with n.")
    if isinstance(family, Refinable):
        family = family.exact_at(lam)
    options = {} if given is None else {"given": given}
    if options.keys() - signature(family.simulator).parameters.keys():
        raise InputError("Only a fit with `generative: exact` can simulate features given a class.")
    simulator = family.simulator(n, _MOST_ROWS, rng, **options)
    rows = simulator.draw(lam, rng)
    rows = simulator.as_typed(unpacked(rows).drop(columns=list(BOOKKEEPING), errors="ignore"))
    for name in rows.select_dtypes(float):
        if (rows[name] % 1 == 0).all() and rows[name].abs().max() < 2**53:
            rows[name] = rows[name].astype(np.int64)
    return rows.assign(**{family.spec.weights: 1}) if family.spec.weights else rows
