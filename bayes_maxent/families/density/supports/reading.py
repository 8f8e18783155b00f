"""From a model's `support` key to a support, and from a table to rows on it."""

import math

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.data.columns import Reader, kinds_of
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.families.density.supports.grid import Grid
from bayes_maxent.families.density.supports.states import StateTable
from bayes_maxent.families.density.supports.unbounded import Unbounded
from bayes_maxent.spec import Domain
from bayes_maxent.terms import formulas
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.expressions import Usage, quoted

type AnySupport = Grid | Unbounded | StateTable

_MOST_LISTED = 2000


def read_support(
    stated: dict[str, Domain] | str,
    sources: Sources,
    features: str,
    base: str | None,
    categorical: list[str],
    needs_nodes: bool = False,
) -> AnySupport:
    """The support, which knows which columns the features read but not yet the features."""
    used = formulas.usage(features)
    if not used.columns:
        raise InputError("The formula has no features.")
    labels = [*categorical, *used.only_labels]
    support: AnySupport
    if isinstance(stated, str):
        table = sources.table("support", stated, used.columns)
        base = quoted(base) if base and table.has(base) else base
        named = Usage.of([used, _base_usage(base)])
        support = _from_table(Reader(table, labels), list(named.columns))
    else:
        base = quoted(base) if base in stated else base
        named = Usage.of([used, _base_usage(base)])
        if absent := [name for name in named.columns if name not in stated]:
            raise InputError(
                f"`support` does not list {absent[0]!r}. {suggestion(absent[0], stated)}"
            )
        is_alike = all(domain.interval and domain.is_unbounded for domain in stated.values())
        is_alike &= len({sum(map(math.isinf, own.ends or ())) for own in stated.values()}) == 1
        if is_alike and not (base or needs_nodes or set(labels) & set(stated)):
            support = _unbounded(stated)
        else:
            support = grid_of(stated, labels, named)
    placeholder = Design(kinds=dict.fromkeys(used.columns))
    support = support.replace(design=placeholder)
    if base is None:
        return support
    support = support.replace(base=Design.learn(f"0 + I({base})", support.nodes))
    support.log_base(support.nodes)
    return support


def _base_usage(base: str | None) -> Usage:
    return formulas.usage(f"I({base})") if base else Usage()


def _from_table(reader: Reader, needed: list[str]) -> StateTable:
    frame = reader.table.frame
    limits.require(len(frame), limits.STATES, "states in the support", "Use fewer rows.")
    states = reader.read(needed)
    for name in needed:
        if states[name].isna().any():
            raise reader.refuse(name, states[name].isna().to_numpy(), "and a state needs a value.")
    for name in reader.table.names:
        if not Table(states, "").has(name):  # the other columns only name the states
            try:
                states[name] = reader.read([name])[name]
            except InputError:
                states[name] = reader.labels(name)
    if (repeated := states.duplicated()).any():
        raise InputError(
            f"Row {frame.index[repeated][0]} of {reader.table.source} repeats an earlier state. "
            "Remove it, or add a column that tells them apart."
        )
    return StateTable(kinds=kinds_of(states), states=states.reset_index(drop=True))


def grid_of(domains: dict[str, Domain], labels: list[str], used: Usage) -> Grid:
    domains = {name: _listed_if_few(domain) for name, domain in domains.items()}
    intervals = {name: domain.ends for name, domain in domains.items() if domain.ends}
    if clash := [name for name in intervals if name in labels]:
        raise InputError(f"{clash[0]!r} is categorical, so its support must list `values`.")
    limits.require(
        len(intervals), 3, "continuous variables in the support", "List values for some."
    )
    kinds, values = dict.fromkeys(domains), {}
    for name, domain in domains.items():
        if domain.values:
            listed = pd.DataFrame({name: domain.values}, index=range(1, len(domain.values) + 1))
            reader = Reader(Table(listed, "`support`"), labels)
            column = reader.read([name])[name]
            if column.isna().any():  # the user has named them all, so `NA` is a label
                column = pd.Series(pd.Categorical(domain.values))
            if (repeated := column.duplicated().to_numpy()).any():
                raise reader.refuse(name, repeated, "which repeats an earlier value.")
            kinds[name] = kinds_of(column.to_frame(name))[name]
            values[name] = kinds[name] or sorted(column)
    panels = 4 if len(intervals) == 1 else 2
    edges = {
        name: np.linspace(max(low, -1e300), min(high, 1e300), panels + 1).tolist()
        for name, (low, high) in intervals.items()
    }
    grid = Grid(kinds=kinds, values=values, edges=edges)
    # A feature such as I(x > 3) jumps at a number in the formula.
    marks = list(used.constants) if used.steps or used.kinks else []
    for name, ends in intervals.items():
        if domains[name].is_unbounded or domains[name].integers:
            grid = grid.opened(name, *ends, is_whole=bool(domains[name].integers), marks=marks)
        else:
            grid = grid.with_edges(name, np.array(used.constants))
    return grid


def _listed_if_few(domain: Domain) -> Domain:
    if domain.integers and domain.integers[1] - domain.integers[0] < _MOST_LISTED:
        low, high = map(int, domain.integers)
        return Domain(values=list(map(str, range(low, high + 1))))
    return domain


def _unbounded(domains: dict[str, Domain]) -> Unbounded:
    ends = [domain.interval or (0, 0) for domain in domains.values()]
    return Unbounded(
        kinds=dict.fromkeys(domains),
        is_half_line=any(map(math.isfinite, ends[0])),
        origin=[next(filter(math.isfinite, pair), 0.0) for pair in ends],
        unit=[-1.0 if math.isfinite(high) else 1.0 for _, high in ends],
    )


def rows_on(support: Support, reader: Reader) -> pd.DataFrame:
    """Data as states. A missing value stays NaN; a value outside the support is an error."""
    rows, outside = support.locate(reader)
    for name, beyond in outside.items():
        if beyond.any():
            problem = f"which is outside the support ({support.describe()}). Widen the support."
            raise reader.refuse(name, beyond, problem)
    return rows
