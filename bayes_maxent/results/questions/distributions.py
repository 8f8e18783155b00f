"""Expectations, tail probabilities and quantiles."""

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError, listing
from bayes_maxent.families.base import Family
from bayes_maxent.families.distributions import OVERFLOW
from bayes_maxent.families.estimates import Estimates
from bayes_maxent.results.questions.base import Answer, evaluate
from bayes_maxent.spec import Question
from bayes_maxent.terms import expressions
from bayes_maxent.terms.expressions import Usage, quoted


def of_distribution(family: Family, estimates: Estimates, question: Question) -> Answer:
    subject = question.expect or question.of or _only_variable(family)
    texts = filter(None, [subject, question.where])
    used = Usage.of(expressions.usage(expressions.parse(text)) for text in texts)
    found = family.distributions(estimates, used.constants, question.by)

    def h(states: pd.DataFrame) -> Array:
        values = evaluate(subject, states)
        if (np.abs(values[np.isfinite(values)]) > 1e30).any():  # so an infinity is an overflow
            values = values.clip(-OVERFLOW, OVERFLOW)
        if not np.isfinite(values).all():
            raise InputError(f"{subject} is not defined everywhere. Restrict it with `where`.")
        return values

    def where(states: pd.DataFrame) -> Array:
        marks = states.filter(used.columns).notna().all(axis=1).to_numpy()
        if question.where and not (marks := marks & (evaluate(question.where, states) == 1)).any():
            raise InputError(f"{question.where} never holds.")
        return marks

    given = f", given {question.where}" if question.where else ""
    if question.quantile:
        values = found.quantile(h, np.array(question.quantile), where)
        names = [f"the {share:g} quantile of {subject}{given}" for share in question.quantile]
    else:
        values, names = found.expect(h, where), [f"the mean of {subject}{given}"]
        if expressions.is_condition(expressions.parse(subject)):
            names = [f"the probability that {subject}{given}"]
    labels = {name: own * len(names) for name, own in found.labels.items()}
    return Answer(
        found.estimates,
        values.reshape(-1, values.shape[-1]),
        {"of": np.repeat(names, values.shape[1]), **labels},
        notes=[found.note],
    )


def _only_variable(family: Family) -> str:
    if len(names := list(family.main_design.inputs)) != 1:
        examples = f", such as {listing(names, last=' or ')}" * bool(names)
        raise InputError(f"Say whose quantile with `of`{examples}.")
    return quoted(names[0])
