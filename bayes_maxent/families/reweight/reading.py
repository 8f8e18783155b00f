"""The sample, its outcomes, and the means that it is to have."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.labels import TRUTH, label, match_label
from bayes_maxent.data.observations import complete, read_rows, reader_of, refuse_codes
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import PLACE, TREATED, masses
from bayes_maxent.errors import InputError, counted, listing, suggestion
from bayes_maxent.families.predictors import read_inputs
from bayes_maxent.families.regression.reading import open_formula
from bayes_maxent.families.targets import Targets, refuse_learning
from bayes_maxent.spec import ReweightSpec
from bayes_maxent.terms import algebra, expressions, formulas, groups
from bayes_maxent.terms.design import Design, check_kinds
from bayes_maxent.terms.evaluation import Evaluator
from bayes_maxent.terms.expressions import Usage, quoted

_CONTROLS = ("control", "controls", "untreated", "placebo", "unexposed", "comparison")


def outcomes_of(spec: ReweightSpec) -> list[str]:
    """Each as an expression."""
    typed = spec.formula.partition("~")[0] if formulas.split_outcome(spec.formula)[0] else ""
    terms = algebra.parse(f"0 + {typed}") if typed else []
    if any(len(codes) > 1 for codes in terms):
        raise InputError("List the outcomes with +, and put arithmetic in I(), as in I(a * b).")
    return [codes[0] for codes in terms if codes]


def outcome_values(spec: ReweightSpec, rows: pd.DataFrame) -> pd.DataFrame:
    """A column for each outcome and level, which is NaN where that is missing."""
    columns = {}
    for code in outcomes_of(spec):
        name = code.strip("`")
        if name in rows and rows[name].dtype == "category":
            levels, codes = rows[name].cat.categories, rows[name].cat.codes.to_numpy()
            for place in range(len(levels) == 2, len(levels)):
                columns[name, levels[place]] = np.where(codes < 0, np.nan, codes == place)
        else:
            values = Evaluator(rows, {}).basis(expressions.parse(code)).values
            if np.isinf(values).any():
                row = rows.index[np.argmax(np.isinf(values))]
                raise InputError(f"The outcome {name} is not finite in row {row}.")
            columns[name, ""] = values
    return pd.DataFrame(columns, rows.index)


@dataclass(frozen=True)
class Reading:
    rows: pd.DataFrame
    length: int  # of the table
    design: Design
    means: dict[str, float]
    covariance: Array | None
    notices: list[str]

    @classmethod
    def of(cls, spec: ReweightSpec, sources: Sources) -> Self:
        targets = Targets.read(spec, sources)
        used = formulas.usage(" + ".join(["0", *outcomes_of(spec)]))
        if used.learning:
            raise InputError(f"An outcome cannot use {used.learning[0]}(), which learns from data.")
        features = formulas.split_outcome(spec.formula)[1] + targets.implied
        if varying := groups.split_groups(features)[1]:
            raise InputError(
                f"A reweighting has no group effects. For {varying[0]}, use `cluster`."
            )
        bare = spec.replace(formula=features, categorical=[*spec.categorical, *targets.factors])
        roles = [*used.columns, *filter(None, [spec.treatment])]
        reader, features, columns = open_formula(bare, sources, roles)
        if spec.treatment in columns:
            raise InputError(f"{spec.treatment!r} is the treatment, so it cannot be balanced too.")
        if spec.moments is not None:
            refuse_learning(features)
        rows = read_rows(reader, columns, spec)
        if spec.treatment:
            rows[spec.treatment] = labels = reader.labels(spec.treatment)
            rows[TREATED] = 1.0 * (labels.codes == _treated_level(spec, list(labels.categories)))
        rows, notices = complete(rows.assign(**{PLACE: np.arange(len(rows), dtype=float)}))
        if spec.treatment and rows[TREATED].nunique() < 2:
            raise InputError(f"The complete rows have only one label of {spec.treatment!r}.")
        rows = _with_outcomes(rows, replace(reader, numeric=used.as_numbers), used, spec)
        is_missing = outcome_values(spec, rows).isna()
        if spec.treatment:
            for name, _ in is_missing.columns[is_missing.groupby(rows[TREATED]).all().any()]:
                raise InputError(f"The outcome {name} is missing in every row of one arm.")
        totals = {name: sum(own.values()) for name, own in targets.margins.items()}
        totals = {name: total for name, total in totals.items() if total > 102}  # of counts
        if totals and max(totals.values()) > 1.02 * min(totals.values()):
            sums = listing(f"{total:,.0f} for {name}" for name, total in totals.items())
            notices.append(f"The margins' totals differ: {sums}. Each was taken as shares")
        gaps = is_missing.sum()
        for name, count in {name: own for (name, _), own in gaps.items() if own}.items():
            if count == len(rows):
                raise InputError(f"The outcome {name} is missing in every row.")
            notices.append(
                f"{name} is missing in {counted(count, 'row')}. They keep their weights, and its "
                "mean is that of the others"
            )
        design = Design.learn(f"{features} + 1", rows).without_intercept()
        if design.offsets or any(design.curves) or not design.names:
            raise InputError(
                "A reweighting needs features to match, without offset() or s(). Base weights are "
                "`sampling_weights`, and bs(x, df=4) matches the shape of x."
            )
        if spec.treatment:
            treated = rows[rows[TREATED] == 1]
            means = _means(design, treated, masses(treated))
        elif spec.population:
            means = _means(design, *_population(spec, sources, design))
        else:
            means = targets.of_features(design, rows)
        return cls(rows, len(reader.table.frame), design, means, targets.covariance, notices)


def _with_outcomes(
    rows: pd.DataFrame, reader: Reader, used: Usage, spec: ReweightSpec
) -> pd.DataFrame:
    """A gap in an outcome leaves no row out."""
    names = [name for name in used.columns if name not in rows]
    outcomes = pd.DataFrame(
        {name: reader.outcome(name) for name in names}, reader.table.frame.index
    )
    if spec.missing is None:
        refuse_codes(reader, outcomes)
    places = rows[PLACE].to_numpy().astype(int)
    rows = rows.assign(**{name: outcomes[name].array[places] for name in names})
    check_kinds(used, rows)
    return rows


def _treated_level(spec: ReweightSpec, levels: list[str]) -> int:
    if len(levels) != 2:
        raise InputError(f"The treatment {spec.treatment!r} needs two labels: {listing(levels)}.")
    if spec.treated:
        if (place := match_label(spec.treated, levels)) < 0:
            raise InputError(f"No row is {spec.treated!r}. {suggestion(spec.treated, levels)}")
        return place
    is_control = [
        own.casefold() in _CONTROLS or own in ("0", "0.0") or TRUTH.get(own.casefold()) == 0
        for own in levels
    ]
    if sum(is_control) != 1:
        raise InputError(
            f"Which of {listing(map(repr, levels), last=' and ')} is treated? Say so, as in "
            f"`treated: {quoted(levels[1]).strip('`')}`."
        )
    return is_control.index(False)


def _means(design: Design, rows: pd.DataFrame, weights: Array) -> dict[str, float]:
    means = weights @ design.finite_matrix(rows) / weights.sum()
    return dict(zip(design.names, means.tolist(), strict=True))


def _population(spec: ReweightSpec, sources: Sources, design: Design) -> tuple[pd.DataFrame, Array]:
    table = sources.table("population", spec.population, list(design.kinds))
    reader = reader_of(table, spec)
    rows, faults = read_inputs(reader, design.kinds)
    weights = np.ones(len(rows))
    if name := spec.population_weights:
        if not ((weights := reader.numbers(name)) >= 0).all() or not weights.any():
            raise reader.refuse(name, ~(weights > 0), "and a weight must be 0 or more.")
    elif clash := [own for own in (spec.weights, spec.sampling_weights) if own and table.has(own)]:
        raise InputError(
            f"{table.source} has the column {clash[0]!r} too. If it weighs those rows, add "
            f"`population_weights: {clash[0]}`; if not, remove it."
        )
    for reason, applies in faults.items():
        if (applies := applies & (weights > 0)).any():
            raise InputError(
                f"The population cannot be matched: in row {label(rows.index[np.argmax(applies)])} "
                f"of {table.source}, {reason}. It must be complete, and have only labels that "
                "the sample has."
            )
    if spec.missing is None:
        refuse_codes(reader, rows)
    return rows[weights > 0], weights[weights > 0]
