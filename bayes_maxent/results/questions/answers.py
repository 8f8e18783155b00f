"""From a question to the table of its answers."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import reader_of
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError
from bayes_maxent.families.base import Family
from bayes_maxent.families.estimates import POINTS, Estimates, interval, labelled
from bayes_maxent.families.regression.base import Regression
from bayes_maxent.inference.convergence import convergence
from bayes_maxent.results.questions.base import Answer
from bayes_maxent.results.questions.distributions import of_distribution
from bayes_maxent.results.questions.parameters import of_parameters
from bayes_maxent.results.questions.scenarios import of_scenarios
from bayes_maxent.spec import Question
from bayes_maxent.terms.expressions import columns_of

_LABELS = ("question", "of", "by", "level", "class", "effect")
_PIECES = 4
NO_MEAN = "the denominator may be zero, so there is no mean: quote the median"


def with_question_tables(family: Family, sources: Sources) -> Family:
    """The columns that the model's questions read from their own tables are kept with the fit."""
    size = len(family.listed) + family.groups.count
    tables, nowhere = {}, Estimates(None, np.zeros(size), np.empty((0, size)))
    for name, question in family.spec.questions.items():
        if question.rows and isinstance(family, Regression):
            inputs = family.predictor(nowhere).inputs
            names = [*inputs, *columns_of(question), *filter(None, [question.weights])]
            table = sources.table(f"questions.{name}", question.rows, inputs)
            reader = reader_of(table, family.spec)
            rows = reader.read(own for own in names if table.has(own))
            labels = {own: reader.labels(own) for own in family.groups.columns if table.has(own)}
            tables[name] = rows.assign(**labels).reset_index(drop=True)
    return family.replace(question_tables=tables) if tables else family


def answers(
    family: Family,
    estimates: Estimates,
    questions: Mapping[str, Question],
    tables: Mapping[str, Table],
    note: str = "",
) -> pd.DataFrame:
    found = []
    for name, question in questions.items():
        found.append(
            summarized(answer_to(name, question, family, estimates, tables.get(name)), name, note)
        )
    return joined(found)


def answer_to(
    name: str, question: Question, family: Family, estimates: Estimates, table: Table | None
) -> Answer:
    try:
        return _answer(family, estimates, question, table)
    except InputError as error:
        message = str(error).replace("In the formula, ", "").replace("he formula", "he question")
        where = f"In the question {name!r}: " * bool(name)
        raise InputError(where + message.replace("A formula", "A question")) from None


def summarized(answer: Answer, name: str, note: str = "") -> pd.DataFrame:
    return labelled(_summarized(answer, note), question=name, **answer.labels)


def joined(found: list[pd.DataFrame]) -> pd.DataFrame:
    """With the columns of labels in front."""
    table = pd.concat(found, ignore_index=True)
    labels = table[[name for name in _LABELS if name in table]].fillna("")
    return labels.join(table.drop(columns=labels.columns))


def own_tables(family: Family) -> dict[str, Table]:
    return {name: Table(rows, "its rows") for name, rows in family.question_tables.items()}


def _answer(
    family: Family, estimates: Estimates, question: Question, table: Table | None
) -> Answer:
    if question.parameters:
        return of_parameters(family, estimates, question)
    if question.expect or question.quantile:
        return of_distribution(family, estimates, question)
    return of_scenarios(family, estimates, question, table)


def _summarized(answer: Answer, note: str) -> pd.DataFrame:
    draws = answer.values[:, POINTS:]
    with np.errstate(invalid="ignore", over="ignore"):
        table = answer.estimates.summarize(answer.values)
    table.insert(3, "median", np.nan)
    table[["p_positive", "mcse"]] = np.nan
    notes = pd.Series("; ".join(dict.fromkeys(filter(None, [*answer.notes, note]))), table.index)
    if draws.shape[1]:
        is_undefined = np.isnan(draws).any(axis=1)
        has_no_mean = (answer.has_no_mean | np.isinf(draws).any(axis=1)) & ~is_undefined
        table["median"] = np.median(draws, axis=1)
        table["p_positive"] = (draws > answer.null).mean(axis=1)
        table["mcse"] = _monte_carlo_errors(
            np.nan_to_num(draws, posinf=1e100, neginf=-1e100), has_no_mean
        )
        table.loc[has_no_mean, "mean"] = np.nan
        table.loc[is_undefined, "mean":] = np.nan
        is_infinite = has_no_mean & np.isinf(draws).any(axis=1) & ~np.array(answer.has_no_mean)
        notes[has_no_mean & ~is_infinite] = f"{NO_MEAN}; " + notes
        notes[is_infinite] = (
            "it is infinite at some draws, so there is no mean: quote the median; " + notes
        )
        notes[is_undefined] = "it is not defined at every draw, or rests on too few rows; " + notes
    return table.assign(note=notes.str.removesuffix("; "))


def _monte_carlo_errors(draws: Array, of_median: Array) -> Array:
    """The draws lie chain after chain, so equal pieces of them can stand for the chains."""
    pieces = draws[:, : draws.shape[1] // _PIECES * _PIECES].reshape(len(draws), _PIECES, -1)
    sizes = convergence(np.moveaxis(pieces, 0, -1))[1].clip(1)
    # A median's error is half the width of the quantiles that lie one error of its rank apart.
    of_medians = [
        np.ptp(interval(row[None], size**-0.5)) / 2 for row, size in zip(draws, sizes, strict=True)
    ]
    return np.where(of_median, of_medians, draws.std(axis=1) / np.sqrt(sizes))


def named(table: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """With a `quantity` that tells its rows apart; and the median where there is no mean."""
    labels = table.filter(["outcome", "of", "level", "class", "quantity"]).astype(str)
    if "of" in labels:  # it words the question again, unless that has several
        labels["of"] = labels["of"].where(labels["of"].groupby(names).transform("nunique") > 1, "")
    parts = zip(names, labels.to_numpy().tolist(), strict=True)
    quantity = [": ".join(filter(None, [name, *own])) for name, own in parts]
    return table.assign(
        quantity=quantity, mean=table["mean"].fillna(table.get("median", table["mean"]))
    )
