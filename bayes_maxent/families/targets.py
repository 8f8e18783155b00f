"""Targets for the features' means, as a model states them: exact, or with errors."""

import re
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.labels import label, match_labels
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.spec import TargetSpec, squeezed
from bayes_maxent.terms import formulas
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.spread import Spread

_UNQUOTED_BLANKS = re.compile(r"\s+(?=(?:[^`]*`[^`]*`)*[^`]*$)")
_SUMMARY = re.compile(r"(var|sd|median|quantile)\((.+?)(?:,([\d.]+))?\)")


@dataclass(frozen=True)
class Targets:
    means: dict[str, float]  # by feature
    margins: dict[str, dict[str, float]] = field(default_factory=dict)  # counts or shares
    covariance: Array | None = None  # of the errors of `means`
    implied: str = ""  # what a variance or a quantile does to the formula

    @classmethod
    def read(cls, spec: TargetSpec, sources: Sources) -> Self:
        stated, errors = spec.moments or {}, spec.errors
        if isinstance(stated, str):
            stated, own = _moments_table(sources.table("moments", stated, ["name", "value"]))
            if own and errors:
                raise InputError("The table of `moments` has its own errors. Remove `errors`.")
            errors = errors or own
        means = {name: own for name, own in stated.items() if not isinstance(own, dict)}
        margins = {name: own for name, own in stated.items() if isinstance(own, dict)}
        if errors and (spec.n or margins):
            raise InputError(
                "Errors go with neither `n` nor a margin. For targets that were estimated from a "
                "sample, give `n` alone."
            )
        if spec.theta and not errors:
            raise InputError("`theta` weighs the targets' errors, so it needs `errors`.")
        covariance = None
        if isinstance(errors, str):
            covariance = _covariance_table(
                sources.table("errors", errors, list(means)), list(means)
            )
        elif errors:
            covariance = np.diag(_for_each(errors, list(means)) ** 2)
        return cls(means, margins, covariance)._as_means()

    def _as_means(self) -> Self:
        """A variance becomes the mean of a square, and a quantile that of an indicator."""
        places = {squeezed(name): place for place, name in enumerate(self.means)}
        if len(places) < len(self.means):
            raise InputError("`moments` names one feature twice.")
        values, slopes = list(self.means.values()), np.eye(len(places))
        means, added, removed = {}, [], []
        for place, (name, value) in enumerate(self.means.items()):
            if not (summary := _SUMMARY.fullmatch(_UNQUOTED_BLANKS.sub("", name))):
                means[name] = value
                continue
            kind, x, share = summary.groups()
            mean = places.get(squeezed(x))
            if kind in ("var", "sd"):
                if mean is None or value <= 0:
                    raise InputError(f"{name} must be positive, and needs the mean of {x} too.")
                power = 2 if kind == "sd" else 1
                if values[mean] ** 2 > 1e9 * value**power:
                    raise InputError(
                        f"{name} is so small beside the mean that it is lost in rounding. Measure "
                        f"{x} from a nearer origin, such as {values[mean]:g}."
                    )
                slopes[place, [place, mean]] = power * value ** (power - 1), 2 * values[mean]
                feature, value = f"I({x}**2)", value**power + values[mean] ** 2
            else:
                if (kind == "median") == bool(share) or not 0 < float(share or 0.5) < 1:
                    raise InputError(f"Write {name} as median(x), or as quantile(x, 0.9).")
                if self.covariance is not None:
                    raise InputError(
                        f"With errors, state {name} as a share, with that share's error: "
                        f"I({x} <= {value:g})."
                    )
                feature, value = f"I({x} <= {value!r})", float(share or 0.5)
                removed += [x] * (mean is None)
            if feature in means or squeezed(feature) in places:
                raise InputError(f"{name} states the mean of {feature}, which is given already.")
            means[feature] = value
            added.append(feature)
        implied = "".join(
            [*(f" + {own}" for own in added), *(f" + {x} - {x}" for x in dict.fromkeys(removed))]
        )
        covariance = None if self.covariance is None else slopes @ self.covariance @ slopes.T
        return replace(self, means=means, covariance=covariance, implied=implied)

    @property
    def factors(self) -> list[str]:
        """The columns that have a margin, alone or as in `a:b`."""
        return [own.strip(" `") for name in self.margins for own in name.split(":")]

    def of_features(self, design: Design, states: pd.DataFrame) -> dict[str, float]:
        """Under the design's own names, with the features of each margin's column last."""
        names = {key(name): name for key in (_key, squeezed) for name in design.names}
        means = {}
        for typed, mean in self.means.items():
            if not (name := names.get(squeezed(typed)) or names.get(_key(typed))):
                raise InputError(
                    f"`moments` names {typed!r}, which is not a feature. "
                    f"{suggestion(typed, design.names)}"
                )
            means[name] = mean
        known = {_key(own): own for own in design.kinds}
        for typed, margin in sorted(self.margins.items(), key=lambda own: -own[0].count(":")):
            columns = [known.get(_key(own), own) for own in typed.split(":")]
            if set(columns) not in design.blocks:
                hint = suggestion(typed, design.kinds)
                raise InputError(f"`moments` has a margin of {typed!r}, which is no term. {hint}")
            pairs = zip(design.names, design.blocks, strict=True)
            own = [name for name, block in pairs if block <= set(columns)]
            cells = states[columns].drop_duplicates()
            values = _shares(typed, margin, cells) @ design.keeping(own).matrix(cells)
            means |= dict(zip(own, values.tolist(), strict=True))
        return means


def _key(name: str) -> str:
    return squeezed(name).casefold()


def refuse_learning(features: str) -> None:
    if learning := formulas.usage(features).learning:
        raise InputError(
            f"With `moments`, the formula cannot use {listing(learning)}, which is learned from "
            "data. Write the features out, such as x + I(x**2)."
        )


def completed(
    means: dict[str, float],
    covariance: Array | None,
    design: Design,
    spread: Spread,
    own: list[int],
) -> tuple[Array, Array | None]:
    """The target of every feature; and with errors, the precision's root for the `own` ones.

    Those determine the rest, whose targets must agree with them, or with errors are pooled.
    """
    if absent := [design.names[j] for j in own if design.names[j] not in means]:
        raise InputError(f"`moments` gives no mean for {listing(absent)}.")
    loadings = (
        np.linalg.lstsq(spread.root[:, own] / spread.sd[own], spread.root)[0].T / spread.sd[own]
    )
    loadings[own] = np.eye(len(own))
    stated = [design.names.index(name) for name in means]
    target, root = np.array([means[design.names[j]] for j in own]), None
    if covariance is not None:
        whitener = np.linalg.inv(np.linalg.cholesky(covariance))
        axes, root = np.linalg.qr(whitener @ loadings[stated])
        gaps = np.array(list(means.values())) - spread.centre[stated]
        if len(stated) > len(own):
            target = spread.centre[own] + np.linalg.solve(root, axes.T @ whitener @ gaps)
    implied = spread.centre + loadings @ (target - spread.centre[own])
    implied[own] = target
    for j, (name, mean) in zip(stated, means.items(), strict=True):
        if root is None and abs(implied[j] - mean) > 1e-6 * (abs(implied[j]) + spread.sd[j]):
            reason = (
                f"cannot be reached: it is always {implied[j]:g}"
                if spread.sd[j] <= spread.noise[j]
                else f"contradicts the other moments, which make it {implied[j]:g}"
            )
            raise InputError(f"E[{name}] = {mean:g} {reason}.")
    return implied, root


def _shares(column: str, margin: dict[str, float], cells: pd.DataFrame) -> Array:
    """Of each cell, whose labels a joint margin writes as `a:b`."""
    labels = [":".join(map(label, cell)) for cell in cells.to_numpy(object)]
    places, counts = match_labels(list(margin), labels), np.array(list(margin.values()))
    where = f"The margin of {column!r}"
    if (counts < 0).any() or not counts.any():
        raise InputError(f"{where} must hold counts or shares.")
    if (is_unseen := (places < 0) & (counts > 0)).any():
        name = np.array(list(margin))[is_unseen][0]
        raise InputError(
            f"{where} cannot be reached: nothing has the level {str(name)!r}. "
            f"{suggestion(name, labels)} Or merge it with another."
        )
    times = np.bincount(places[places >= 0], minlength=len(labels))
    if (times != 1).any():
        raise InputError(f"{where} must list {listing(np.array(labels)[times != 1])} once.")
    if counts.max() < 1 and abs(counts.sum() - 1) > 0.02:
        raise InputError(f"{where} has shares that add up to {counts.sum():g}, and not to 1.")
    return np.bincount(places[places >= 0], counts[places >= 0]) / counts.sum()


def _for_each(errors: dict[str, float], names: list[str]) -> Array:
    given = {squeezed(name): error for name, error in errors.items()}
    for name in (name for name in errors if squeezed(name) not in map(squeezed, names)):
        raise InputError(f"`errors` names {name!r}, which has no moment. {suggestion(name, names)}")
    if absent := [name for name in names if squeezed(name) not in given]:
        raise InputError(f"{listing(absent)} has no error. If it is known well, give a small one.")
    return np.array([given[squeezed(name)] for name in names])


def _numbers(reader: Reader, name: str) -> Array:
    if np.isnan(values := reader.numbers(name)).any():
        raise reader.refuse(name, np.isnan(values), "and every target needs a number there.")
    return values


def _names(reader: Reader, column: str) -> list[str]:
    names = reader.labels(column)
    if names.isna().any():
        raise reader.refuse(column, names.isna(), "and every target needs a name.")
    return list(names)


def _moments_table(table: Table) -> tuple[dict[str, float | dict[str, float]], dict[str, float]]:
    """The targets, and their errors if it has any. Rows with a `level` make up a margin."""
    reader, stated = Reader(table), dict[str, float | dict[str, float]]()
    names, values = _names(reader, "name"), _numbers(reader, "value")
    levels = reader.labels("level") if table.has("level") else [None] * len(names)
    keys = pd.DataFrame({"name": names, "level": levels})
    is_repeated = keys.duplicated() | (keys["level"].isna() & keys.duplicated("name", keep=False))
    if is_repeated.any():
        raise reader.refuse("name", is_repeated.to_numpy(), "which is given twice.")
    for name, own in keys.assign(value=values).groupby("name", sort=False):
        is_margin = own["level"].notna().all()
        margin = dict(zip(own["level"], own["value"], strict=True))
        stated[name] = margin if is_margin else float(own["value"].iloc[0])
    if stray := [
        n for n in table.names if n.casefold() in ("se", "sd", "errors", "sigma", "stderr")
    ]:
        raise InputError(f"In {table.source}, name the column {stray[0]!r} `error`, or remove it.")
    if not table.has("error"):
        return stated, {}
    if ((errors := _numbers(reader, "error")) <= 0).any():
        raise reader.refuse("error", errors <= 0, "and an error must be positive.")
    return stated, dict(zip(names, errors, strict=True))


def _covariance_table(table: Table, names: list[str]) -> Array:
    """It has a column for each target. Its rows are named, or in the order of those columns."""
    reader, wanted = Reader(table), list(map(_key, names))
    columns = {_key(name): name for name in table.names if _key(name) in wanted}
    if len(columns) < len(names) or len(table.frame) != len(names):
        raise InputError(
            f"{table.source} must be the errors' covariance: a column and a row for each of "
            f"{listing(names)}."
        )
    matrix = np.column_stack([_numbers(reader, name) for name in columns.values()])
    for name in table.names:
        if sorted(typed := [_key(str(cell)) for cell in table.column(name)]) == sorted(wanted):
            matrix = matrix[[typed.index(own) for own in columns]]
    sizes = np.sqrt(np.abs(np.outer(np.diag(matrix), np.diag(matrix)))) + 1e-300
    if not np.allclose(matrix / sizes, matrix.T / sizes, atol=1e-4) or (
        np.linalg.eigvalsh(matrix / sizes)[0] < 1e-12
    ):
        raise InputError(
            f"The covariance in {table.source} is not symmetric and positive definite. Its rows "
            "must be in the order of its columns, or be named in a further one."
        )
    order = [list(columns).index(name) for name in wanted]
    return matrix[np.ix_(order, order)]
