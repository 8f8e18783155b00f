"""How the rows were sampled: with which weights, and in which clusters and strata."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError
from bayes_maxent.spec import Spec
from bayes_maxent.terms.expressions import columns_of

# Observations are a DataFrame in which this column says how often each row was seen.
COUNT = "(count)"
# Further columns, where a study has them. A row without a cluster was sampled by itself.
WEIGHT, CLUSTER, STRATUM = "(sampling weight)", "(cluster)", "(stratum)"
# A reweighted row's position in its table, whether it is treated, and its share of the weight.
PLACE, TREATED, SHARE = "(place)", "(treated)", "(share)"
BOOKKEEPING = (COUNT, WEIGHT, CLUSTER, STRATUM, PLACE, TREATED, SHARE)

_KEPT = "(kept) "  # before the name of a column that only a question reads
_SURVEY_ROWS, _SURVEY_WEIGHT = 100, 10


def variables_of(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows if name not in BOOKKEEPING and not name.startswith(_KEPT)]


def unpacked(rows: pd.DataFrame) -> pd.DataFrame:
    """With the columns that only questions read under their own names."""
    kept = {name: name.removeprefix(_KEPT) for name in rows if name.startswith(_KEPT)}
    return rows.rename(columns={name: own for name, own in kept.items() if own not in rows})


def asked_columns(spec: Spec, table: Table) -> list[str]:
    """Those of the table that the model's questions read."""
    questions = (own for own in spec.questions.values() if not own.rows)
    return [name for own in questions for name in columns_of(own) if table.has(name)]


def read_counts(reader: Reader, name: str, otherwise: str = "") -> Array:
    counts = reader.numbers(name)
    if (counts < 0).any():
        raise reader.refuse(name, counts < 0, "and a count cannot be negative.")
    if (fractional := np.abs(counts - np.rint(counts)) > 1e-6).any():
        raise reader.refuse(name, fractional, f"and a count must be a whole number.{otherwise}")
    if (counts > 1e15).any():
        raise reader.refuse(name, counts > 1e15, "and the limit on a count is 10^15.")
    return np.rint(counts)


def with_bookkeeping(rows: pd.DataFrame, reader: Reader, spec: Spec) -> pd.DataFrame:
    columns: dict[str, Any] = {COUNT: _counts(reader, spec) if spec.weights else 1.0}
    if name := spec.sampling_weights:
        columns[WEIGHT] = weights = reader.numbers(name)
        if (weights < 0).any():
            raise reader.refuse(name, weights < 0, "and a weight cannot be negative.")
    for key, name in ((CLUSTER, spec.cluster), (STRATUM, spec.strata)):
        if name:
            codes = replace(reader, missing=()).labels(name).codes  # 99 is a cluster like any other
            columns[key] = np.where(codes < 0, np.nan, codes)
    for name in (name for name in asked_columns(spec, reader.table) if name not in rows):
        labels = reader.labels(name)  # a gap in it leaves no row out of the fit
        columns[_KEPT + name] = labels.add_categories("").fillna("")
    return rows.assign(**columns)


def _counts(reader: Reader, spec: Spec) -> Array:
    name = spec.weights or ""
    survey = f"If these are a survey's weights, write `sampling_weights: {name}`"
    counts = read_counts(reader, name, f" {survey}.")
    seen = counts[counts > 0]
    if not spec.counts and len(seen) >= _SURVEY_ROWS and np.quantile(seen, 0.1) >= _SURVEY_WEIGHT:
        raise InputError(
            f"`weights: {name}` would make {len(seen):,} rows into {seen.sum():,.0f} observations. "
            f"{survey} instead. If that many were really observed, add `counts: true`."
        )
    return counts


def weights_of(rows: pd.DataFrame) -> Array:
    return rows[WEIGHT].to_numpy() if WEIGHT in rows else np.ones(len(rows))


def masses(rows: pd.DataFrame) -> Array:
    """What each row counts for, in a likelihood or an average."""
    return rows[COUNT].to_numpy() * weights_of(rows)


def normalized(rows: pd.DataFrame, counts: str = COUNT) -> pd.DataFrame:
    """With sampling weights whose mean over individuals is 1."""
    if WEIGHT not in rows:
        return rows
    return rows.assign(**{WEIGHT: rows[WEIGHT] / np.average(rows[WEIGHT], weights=rows[counts])})


def clusters_of(rows: pd.DataFrame) -> tuple[Array, Array]:
    """The number of each row's cluster; and how many clusters each number stands for.

    That is 1, except for a row of several individuals who were each sampled by themselves.
    """
    numbers, is_alone = np.arange(len(rows)), np.ones(len(rows), bool)
    if CLUSTER in rows:
        keys = [rows[name].to_numpy() for name in (STRATUM, CLUSTER) if name in rows]
        found = pd.Series(numbers).groupby(keys).ngroup().to_numpy(float)
        is_alone = np.isnan(found)
        numbers = np.unique(np.where(is_alone, len(rows) + numbers, found), return_inverse=True)[1]
    copies = np.ones(numbers.max() + 1)
    copies[numbers[is_alone]] = rows[COUNT].to_numpy()[is_alone]
    return numbers, copies


def bootstrap_masses(rows: pd.DataFrame, draws: int, rng: np.random.Generator) -> Array:
    """The Bayesian bootstrap over clusters, as (rows, draws)."""
    numbers, copies = clusters_of(rows)
    shares = rng.gamma(copies[:, None], size=(len(copies), draws)) / copies[:, None]
    return masses(rows)[:, None] * shares[numbers]
