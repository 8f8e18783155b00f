"""E[h(X) | Y = j] by the paper's two claims, with intervals from the Bayesian bootstrap."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.study import bootstrap_masses, clusters_of, variables_of
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.estimates import interval, labelled
from bayes_maxent.terms import formulas
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.expressions import quoted
from bayes_maxent.terms.spread import is_two_valued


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


def by_both_claims(
    h: pd.DataFrame,
    codes: Array,
    rows: pd.DataFrame,
    classes: list[str],
    shares: Callable[[Array, slice], Array],
    draws: int,
    prob: float,
) -> pd.DataFrame:
    """`shares(rows, draws)` is P(class | row), as (rows, classes, draws).

    Claim 1 averages a class's own rows; Claim 2 weights all rows by P(class | row). Fixed rows
    would hide the uncertainty about X, so each draw also gives the rows Dirichlet weights.
    """
    values = np.column_stack([np.ones(len(h)), h])
    draws = min(draws, max(200, 50_000_000 // len(h)))

    # Rows are taken a few whole clusters at a time.
    numbers = clusters_of(rows)[0]
    order = np.argsort(numbers, kind="stable")
    starts = np.searchsorted(numbers[order], np.arange(numbers.max() + 2))

    def sums(clusters: slice) -> Array:
        part = order[starts[clusters.start] : starts[min(clusters.stop, len(starts) - 1)]]
        weights = bootstrap_masses(rows.iloc[part], draws, np.random.default_rng(clusters.start))
        own = (codes[part, None] == np.arange(len(classes)))[:, :, None]
        claims = (own, shares(part, slice(draws)))
        return np.array(
            [np.tensordot(values[part].T, claim * weights[:, None], 1) for claim in claims]
        )

    parts = slices(len(starts) - 1, draws * len(classes) * len(h) // (len(starts) - 1), 500_000)
    totals = sum(threaded(sums, parts), np.zeros(1))
    # An event that a class has never shown would get an interval of no width: add Jeffreys' prior.
    halves = np.random.default_rng(0).gamma(0.5, size=(2, h.shape[1], len(classes), draws))
    halves *= np.array([is_two_valued(column) for column in values.T[1:]])[:, None, None]
    ends = np.array([h.min(), h.max()])[:, :, None, None]
    first = (totals[0, 1:] + (halves * ends).sum(axis=0)) / (totals[0, :1] + halves.sum(axis=0))
    second = totals[1, 1:] / totals[1, :1]
    columns = {}
    for name, found in (("claim_1", first), ("claim_2", second), ("difference", first - second)):
        flat = found.reshape(-1, draws)
        columns[name] = flat.mean(axis=1)
        columns[f"{name}_lower"], columns[f"{name}_upper"] = interval(flat, prob).T
    labels = {"feature": np.repeat(h.columns, len(classes)), "class": classes * h.shape[1]}
    return labelled(pd.DataFrame(columns), **labels)
