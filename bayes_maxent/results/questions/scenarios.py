"""The mean prediction under scenarios: itself, contrasts between two, and elasticities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.labels import as_labels, match_label
from bayes_maxent.data.observations import reader_of, without_faults
from bayes_maxent.data.study import unpacked
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, counted, listing, suggestion
from bayes_maxent.families.base import Family
from bayes_maxent.families.estimates import Estimates
from bayes_maxent.families.groups import KINDS_OF_EFFECT, Whose
from bayes_maxent.families.regression.averages import Averager, Population
from bayes_maxent.families.regression.base import Regression
from bayes_maxent.families.regression.choice_reading import constant_within_sets
from bayes_maxent.families.regression.choice_sets import SET
from bayes_maxent.families.regression.wide_choices import ALTERNATIVE
from bayes_maxent.results.questions.base import Answer, evaluate, may_be_zero, require_columns
from bayes_maxent.spec import Question
from bayes_maxent.terms.expressions import columns_of, quoted

_WORK = 50_000_000
_STEP = 1e-5  # of an elasticity


@dataclass(frozen=True)
class Scenario:
    family: Regression
    values: Mapping[str, str]  # a label, or for a column of numbers an expression
    where: str | None

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        changes = evaluate(self.where, rows) == 1 if self.where else np.ones(len(rows), bool)
        if not changes.any():
            raise InputError(f"{self.where} holds in no row.")
        new = {name: rows[name].mask(changes, self._value(name, rows)) for name in self.values}
        return rows.assign(**new)

    def _value(self, name: str, rows: pd.DataFrame) -> Any:
        if (levels := self.family.inputs[name]) is None:
            return evaluate(self.values[name], rows)
        if (place := match_label(self.values[name], levels)) < 0:
            hint = suggestion(self.values[name], levels)
            raise InputError(f"{self.values[name]!r} is not a label of {name!r}. {hint}")
        return levels[place]

    def beyond_the_data(self, rows: pd.DataFrame, margin: float) -> list[str]:
        notes, changed = [], self(rows)
        for name in (name for name, levels in self.family.inputs.items() if levels is None):
            low, high = self.family.rows[name].min(), self.family.rows[name].max()
            slack = margin * max(abs(low), abs(high))
            if outside := int((~changed[name].between(low - slack, high + slack)).sum()):
                notes.append(
                    f"{name} is outside the fitted range, {low:g} to {high:g}, in {outside:,} of "
                    f"{counted(len(rows), 'row')}"
                )
        return notes


def of_scenarios(
    family: Family, estimates: Estimates, question: Question, table: Table | None
) -> Answer:
    if not isinstance(family, Regression):
        raise InputError(f"A {family.spec.model} model has no predictors. Ask with `expect`.")
    scenarios, subject = _scenarios(family, question)
    by = question.by or [ALTERNATIVE] * bool(getattr(family.spec, "alternatives", None))
    rows, weights = _rows(family, estimates, question, table, by)
    population, levels = _in_cells(rows, weights, by)
    is_known = table is not None and any(map(table.has, family.groups.columns))
    whose: Whose = "own" if is_known or set(by) & set(family.groups.columns) else "population"
    whose = next((k for k, kind in KINDS_OF_EFFECT.items() if kind == question.effect), whose)

    means = Averager(family, population, estimates, whose, _WORK)(*scenarios)
    values, null, has_no_mean = _compared(question, means.reshape(len(means), -1, means.shape[-1]))
    classes = family.predictor(estimates.thinned(1)).names
    labels: dict[str, object] = {"of": f"{subject}{family.response}"}
    labels |= {"by": ", ".join(by), "level": np.repeat(levels, means.shape[2])} if by else {}
    labels |= {"class": classes * len(levels)} if means.shape[2] > 1 else {}
    labels |= {"effect": KINDS_OF_EFFECT[whose]} if family.groups else {}
    margin = 2 * _STEP if question.elasticity else 0
    notes = [note for own in scenarios for note in own.beyond_the_data(rows, margin)]
    return Answer(estimates, values, labels, null, has_no_mean, notes)


def _scenarios(family: Regression, question: Question) -> tuple[list[Scenario], str]:
    """And in words, what is asked of the response."""
    if name := question.elasticity:
        values = [{name: f"{quoted(name)} * {1 + step}"} for step in (-_STEP, _STEP)]
        subject = f"the elasticity to {name} of "
    elif question.contrast:
        values = [{name: own[k] for name, own in question.contrast.items()} for k in (0, 1)]
        changes = listing(f"{name}: {b} against {a}" for name, (a, b) in question.contrast.items())
        subject = f"{changes}, as the {question.scale.replace('-', ' ')} of "
    else:
        values = [question.average or {}]
        subject = "".join(f"{name} = {own}, " for name, own in values[0].items()) + "the mean of "
    for name in values[0]:
        if name not in family.inputs:
            raise InputError(
                f"The model has no variable {name!r}. {suggestion(name, family.inputs)}"
            )
    if question.elasticity and family.inputs[question.elasticity]:
        raise InputError(f"{question.elasticity!r} holds labels, so ask for a `contrast`.")
    if question.where and not any(values):
        raise InputError("`where` says which rows change, and none does. For a subgroup, use `by`.")
    if question.elasticity and SET in family.rows and not question.where:
        raise InputError(
            f"Say whose {question.elasticity} changes, as in `where: mode == 'air'`; `where: 1` "
            "changes every alternative's."
        )
    subject = f"where {question.where}, " * bool(question.where) + subject
    return [Scenario(family, own, question.where) for own in values], subject


def _rows(
    family: Regression, estimates: Estimates, question: Question, table: Table | None, by: list[str]
) -> tuple[pd.DataFrame, Array]:
    """With the weight of each."""
    if table is None:
        rows, weights = family.population()
        return unpacked(rows), weights
    predictor, reader = family.predictor(estimates.thinned(1)), reader_of(table, family.spec)
    rows, faults, _ = predictor.read(reader)
    usable, blamed = without_faults(faults, len(rows))
    if not usable.all():
        reasons = listing(reason for reason, applies in blamed.items() if applies.any())
        raise InputError(f"Some rows of {table.source} cannot be predicted: {reasons}.")
    for name in (name for name in columns_of(question) if name not in rows and table.has(name)):
        column = reader.labels(name) if name in by else reader.read([name])[name].array
        rows[name] = column.repeat(predictor.copies)
    weights = reader.numbers(question.weights) if question.weights else np.ones(len(table.frame))
    if not ((weights >= 0).all() and weights.any()):
        raise reader.refuse(
            question.weights or "", ~(weights > 0), "and a weight must be 0 or more."
        )
    return rows, weights.repeat(predictor.copies)


def _in_cells(rows: pd.DataFrame, weights: Array, by: list[str]) -> tuple[Population, list[str]]:
    """A choice's mean is a share of all its choosers, also of those who lack that alternative."""
    require_columns(by, rows)
    if SET in rows:
        order = np.argsort(rows[SET].to_numpy(), kind="stable")
        rows, weights = rows.iloc[order], weights[order]
    is_counted = rows[SET].diff().ne(0).to_numpy() if SET in rows else np.ones(len(rows), bool)
    of_choosers = constant_within_sets(rows, by) if SET in rows else by
    if SET in rows and len(of_choosers) == len(by):
        raise InputError("A set's probabilities sum to 1. Name the alternatives' column in `by`.")
    cells, levels = _numbered(rows, by)
    limits.require(len(levels), limits.LEVELS, "levels in `by`", "Use a column of a few labels.")
    owners = _numbered(rows, of_choosers)[0]
    totals = np.bincount(owners, weights * is_counted)[owners]
    if not totals.all():
        raise InputError(f"The weights are all 0 for {levels[cells[np.argmin(totals)]]}.")
    return Population(rows, weights / totals, cells), levels


def _numbered(rows: pd.DataFrame, names: list[str]) -> tuple[Array, list[str]]:
    if not names:
        return np.zeros(len(rows), int), [""]
    columns = [as_labels(rows[name]).array for name in names]
    grouped = pd.Series(np.arange(len(rows))).groupby(columns, observed=True, dropna=False)
    labels = [
        own.astype(str).fillna("") for own in (pd.Series(c[grouped.first()]) for c in columns)
    ]
    return grouped.ngroup().to_numpy(), [
        ", ".join(own) or "missing" for own in zip(*labels, strict=True)
    ]


def _compared(question: Question, means: Array) -> tuple[Array, float, Array | bool]:
    """The values, the one that means no effect, and which have no mean."""
    before, after = means[0], means[-1]
    if len(means) == 1:
        return before, 0, False
    with np.errstate(divide="ignore", invalid="ignore"):
        if question.elasticity:
            return (after - before) / (_STEP * (after + before)), 0, False
        if question.scale == "difference":
            return after - before, 0, False
        if question.scale == "odds-ratio":
            after, before = after * (1 - before), before * (1 - after)
        return after / before, 1, may_be_zero(before)
