"""E[h(X) | Y = j] by the paper's two claims, with intervals from the Bayesian bootstrap."""

import numpy as np
import pandas as pd

from bayes_maxent.data.study import variables_of
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.distributions import Weighted
from bayes_maxent.families.estimates import POINTS, interval, labelled
from bayes_maxent.terms import formulas
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.expressions import quoted


def evaluate(formula: str | None, variables: list[str], rows: pd.DataFrame) -> pd.DataFrame:
    """The values of h. By default: each variable, and whether it is in its outer fifth."""
    outer = []
    if formula is None:
        terms = [quoted(name) for name in variables]
        for name in variables:
            if rows[name].dtype != "category" and rows[name].nunique() > 10:
                low, high = rows[name].quantile([0.1, 0.9])
                digits = max(0, 2 - int(np.log10(high - low))) if high > low else 12
                x = quoted(name)
                low, high = f"{low:.{digits}f}", f"{high:.{digits}f}"
                terms.append(f"I(({x} < {low}) | ({x} > {high}))")
                outer.append(f"{name} outside {low} to {high}")
        formula = " + ".join(terms)
    for name in formulas.usage(formula).columns:
        if name not in rows:
            raise InputError(
                f"Expectations can use the model's own variables, not {name!r}. "
                f"{suggestion(name, variables_of(rows))}"
            )
    design = Design.learn(f"0 + {formula}", rows)
    shown = design.names[: len(design.names) - len(outer)] + outer
    return pd.DataFrame(design.keeping(design.names[:50]).finite_matrix(rows), columns=shown[:50])


def by_both_claims(h: pd.DataFrame, claims: Weighted) -> pd.DataFrame:
    """`claims` has every class under Claim 1, and then under Claim 2."""
    first, second = np.split(claims.expect(lambda _: h.to_numpy())[..., POINTS:], 2, axis=1)
    columns, classes = {}, claims.labels["class"][: first.shape[1]]
    for name, found in (("claim_1", first), ("claim_2", second), ("difference", first - second)):
        flat = found.reshape(-1, found.shape[-1])
        columns[name] = flat.mean(axis=1)
        columns[f"{name}_lower"], columns[f"{name}_upper"] = interval(flat, claims.estimates.prob).T
    labels = {"feature": np.repeat(h.columns, len(classes)), "class": classes * h.shape[1]}
    return labelled(pd.DataFrame(columns), **labels)
