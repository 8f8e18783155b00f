"""The features f(x) of a formula, with what they learned from the data kept as plain values."""

import gc
import math
import warnings
from collections import Counter
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import FormulaicError

from bayes_maxent import limits
from bayes_maxent.arrays import Array, slices
from bayes_maxent.data import comparisons, formulas
from bayes_maxent.data.columns import Kinds, kinds_of
from bayes_maxent.data.observations import COUNT, individuals
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.frozen import Frozen

INTERCEPT = "Intercept"


class Design(Frozen):
    formula: str
    kinds: Kinds
    learned: dict[str, Any]
    variables: dict[str, list[str]]  # for each feature in use, the columns that it reads
    checks_comparisons: bool = False  # a fit saved without this took undefined ones as false

    @classmethod
    def learn(cls, formula: str, rows: pd.DataFrame) -> Self:
        terms = formulas.parse(formula)
        used = formulas.usage(terms)
        kinds = kinds_of(rows[list(used.columns)])
        _check_kinds(terms, used, kinds)
        learned: dict[str, Any] = {}
        if learners := [term for term in terms if formulas.usage([term]).learns]:
            is_weighted = COUNT in rows and (rows[COUNT] != 1).any()
            sample = individuals(rows, 2_000_000) if is_weighted else rows
            alone = [factor for term in learners for factor in term.factors]
            needed = [type(learners[0])([f]) for f in dict.fromkeys(alone)]
            needed = [term for term in needed if formulas.usage([term]).learns]
            learned = _plain(_evaluate(needed, {}, sample[list(kinds)]).model_spec.transform_state)
        layout = _evaluate(terms, learned, rows.head(1)[list(kinds)]).model_spec
        variables = {
            layout.column_names[position]: sorted(formulas.usage([term]).columns)
            for term, positions in layout.term_indices.items()
            for position in positions
        }
        mend = "Use fewer features, or fewer rows with a column of weights."
        limits.require(len(variables), limits.PARAMETERS, "features", mend)
        limits.require(len(variables) * len(rows), limits.CELLS, "rows × features", mend)
        return cls(
            formula=formula,
            kinds=kinds,
            learned=learned,
            variables=variables,
            checks_comparisons=True,
        )

    @property
    def names(self) -> list[str]:
        return list(self.variables)

    @property
    def blocks(self) -> list[frozenset[str]]:
        return [frozenset(columns) for columns in self.variables.values()]

    @property
    def block_numbers(self) -> Array:
        return pd.factorize(pd.Series(self.blocks, dtype=object))[0]

    def stands_alone(self) -> list[bool]:
        """For each feature: whether it can change while all the others stay fixed."""
        sizes = Counter(self.blocks)
        uses = Counter(name for block in sizes for name in block)
        return [
            all(uses[name] == 1 and (sizes[block] == 1 or self.kinds[name]) for name in block)
            for block in self.blocks
        ]

    @property
    def inputs(self) -> Kinds:
        """The columns that the features in use read."""
        read = {name for block in self.blocks for name in block}
        return {name: levels for name, levels in self.kinds.items() if name in read}

    @cached_property
    def _terms(self) -> Any:
        return formulas.parse(self.formula)

    @cached_property
    def _flipped_terms(self) -> Any:
        return comparisons.flipped(self._terms) if self.checks_comparisons else None

    def keeping(self, names: list[str]) -> Self:
        return self.model_copy(update={"variables": {name: self.variables[name] for name in names}})

    def without_intercept(self) -> Self:
        return self.keeping([name for name in self.names if self.variables[name]])

    def matrix(self, rows: pd.DataFrame) -> Array:
        """Rows × features, stored by column. A feature that is not defined is NaN or infinite."""
        matrix = np.empty((len(rows), len(self.variables)), order="F")
        if all(self._is_plain(name) for name in self.variables):
            for column, name in enumerate(self.variables):
                matrix[:, column] = rows[name] if self.variables[name] else 1.0
            return matrix
        for name, levels in self.kinds.items():
            if name not in rows:  # only features that were left out read it
                rows = rows.assign(
                    **{name: pd.Categorical(levels[:1] * len(rows), levels) if levels else 1.0}
                )
        for part in slices(*matrix.shape, cells=10_000_000):
            own = rows.iloc[part][list(self.kinds)]
            block = _evaluate(self._terms, self.learned, own)
            positions = pd.Index(block.model_spec.column_names).get_indexer(self.names)
            matrix[part] = np.asarray(block)[:, positions]
            if self._flipped_terms:
                other = np.asarray(_evaluate(self._flipped_terms, self.learned, own))[:, positions]
                matrix[part][matrix[part] != other] = np.nan
        return matrix

    def finite_matrix(self, rows: pd.DataFrame, noun: str = "row") -> Array:
        matrix = self.matrix(rows)
        for column, name in zip(matrix.T, self.names, strict=True):
            if (bad := ~(np.abs(column) < 1e150)).any():
                row = rows.iloc[[int(np.argmax(bad))]]
                values = ", ".join(f"{v} = {row[v].iloc[0]}" for v in self.variables[name])
                where = f"row {row.index[0]}" if noun == "row" else f"the {noun}"
                raise InputError(f"The feature {name} is not finite in {where}, where {values}.")
        return matrix

    def _is_plain(self, name: str) -> bool:
        return not self.variables[name] or (self.variables[name] == [name] and not self.kinds[name])


def _check_kinds(terms: Any, used: formulas.Usage, kinds: Kinds) -> None:
    for name in used.as_numbers:
        if levels := kinds[name]:
            raise InputError(
                f"The formula takes {name!r} as a number, but it holds labels. Compare it with "
                f"text, as in I({name} == {levels[0]!r})."
            )
    for name, text in used.labels:
        if text not in (levels := kinds[name] or []):
            hint = suggestion(text, levels) if levels else "It holds numbers."
            raise InputError(
                f"The formula compares {name!r} with {text!r}, which is not one of its labels. "
                f"{hint}"
            )
    if both := sorted(set(used.calls) & set(kinds)):
        raise InputError(
            f"The formula uses {both[0]!r} as a column and as a function. Rename the column."
        )
    widths = {name: len(levels or "1") for name, levels in kinds.items()}
    for name, width in widths.items():
        limits.require(width, limits.LEVELS, f"labels in {name!r}", "Is it an identifier?")
    sizes = (math.prod(max(1, widths[c] - 1) for c in formulas.usage([t]).columns) for t in terms)
    limits.require(sum(sizes), limits.PARAMETERS, "features", "Use fewer terms or labels.")


def _evaluate(terms: Any, learned: dict[str, Any], rows: pd.DataFrame) -> Any:
    state = {term: _restored(values) for term, values in learned.items()}
    spec = ModelSpec(formula=terms, transform_state=state, na_action="ignore", output="numpy")
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return spec.get_model_matrix(rows.reset_index(drop=True), context=formulas.CONTEXT)
    except (FormulaicError, ValueError, TypeError) as error:
        raise InputError(f"The formula cannot be evaluated: {error}") from error
    finally:
        if len(rows) > 10_000:
            gc.collect(1)  # formulaic leaves its columns in reference cycles


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return np.asarray(value).tolist()


def _restored(value: Any) -> Any:
    """JSON turned `poly`'s integer keys into text, and arrays into lists."""
    if isinstance(value, dict):
        return {int(key) if key.isdigit() else key: _restored(item) for key, item in value.items()}
    return np.asarray(value) if isinstance(value, list) else value
