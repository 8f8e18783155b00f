"""Functions of λ."""

import ast

import numpy as np
import pandas as pd

from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.base import Family
from bayes_maxent.families.estimates import Estimates
from bayes_maxent.results.questions.base import Answer, evaluate, may_be_zero
from bayes_maxent.spec import Question, squeezed
from bayes_maxent.terms import expressions


def of_parameters(family: Family, estimates: Estimates, question: Question) -> Answer:
    labels, node = (
        [own.label for own in family.listed],
        expressions.parse(question.parameters or ""),
    )
    places = {squeezed(label): place for place, label in enumerate(labels)}
    try:
        names = expressions.usage(node).columns
    except InputError as error:
        raise InputError(f"{error} A name such as {labels[-1]} goes in backticks.") from None
    for name in (name for name in names if squeezed(name) not in places):
        raise InputError(f"The model has no parameter {name!r}. {suggestion(name, labels)}")
    columns = {name: estimates.stack[:, places[squeezed(name)]] for name in names}
    stack = pd.DataFrame(columns, range(len(estimates.stack)))
    has_no_mean = any(may_be_zero(evaluate(own, stack)) for own in _denominators(node))
    values = np.array([evaluate(node, stack)])
    return Answer(estimates, values, {"of": question.parameters}, has_no_mean=has_no_mean)


def _denominators(node: ast.expr) -> list[ast.expr]:
    found = []
    for own in ast.walk(node):
        match own:
            case ast.BinOp(op=ast.Div()):
                found.append(own.right)
            case ast.BinOp(op=ast.Pow(), right=ast.UnaryOp(op=ast.USub())):
                found.append(own.left)
    return found
