"""What follows from log-odds that are linear in the features, however they were fitted."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array, Matrix, slices, threaded
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.labels import as_labels, label, match_label
from bayes_maxent.data.observations import Faults, representative
from bayes_maxent.data.study import (
    CLUSTER,
    COUNT,
    clusters_of,
    unpacked,
    weights_of,
)
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.base import Response, Statistics, refuse_by, whole_data
from bayes_maxent.families.distributions import Weighted, affordable, bootstrapped
from bayes_maxent.families.estimates import POINTS, Estimates, labelled
from bayes_maxent.families.groups import KINDS_OF_EFFECT, Whose
from bayes_maxent.families.linear import Linear
from bayes_maxent.families.predictors import Evaluation, Predictor, read_inputs
from bayes_maxent.families.regression import expectations
from bayes_maxent.families.regression.averages import Averager, Population
from bayes_maxent.families.regression.base import MOST_SHOWN, Contrast, Regression, bounded
from bayes_maxent.likelihoods.elementwise import logistic, softmax
from bayes_maxent.spec import LogisticSpec
from bayes_maxent.terms.spread import spanned

_EFFECTS_WORK = 4_000_000


def with_classes(rows: pd.DataFrame, outcome: str, reference: str | None) -> pd.DataFrame:
    """The rows with their outcome as labels, the reference class first."""
    column = rows[outcome]
    if column.dtype != "category" and column.nunique() > 2 and (column % 1 != 0).any():
        raise InputError(
            f"The outcome {outcome!r} holds measurements such as "
            f"{column[column % 1 != 0].iloc[0]:g}, not classes."
        )
    limits.require(
        column.nunique(), limits.CLASSES, f"classes in {outcome!r}", "Is it the outcome?"
    )
    column = as_labels(column)
    classes = list(column.cat.categories)
    if len(classes) < 2:
        raise InputError(
            f"The outcome {outcome!r} is {classes[0]!r} in every row, so there is nothing to tell "
            "apart."
        )
    if reference is not None:
        if (position := match_label(reference, classes)) < 0:
            raise InputError(
                f"The reference {reference!r} is not a class of {outcome!r}. "
                f"{suggestion(reference, classes)}"
            )
        classes.insert(0, classes.pop(position))
    return rows.assign(**{outcome: column.cat.reorder_categories(classes)})


def utilities(features: Matrix, coefficients: Array, shifts: Any = 0.0) -> Array:
    """(rows, classes, draws) from coefficients of (draws, classes but the reference, features)."""
    draws, others, size = coefficients.shape
    weights = coefficients.transpose(1, 0, 2).reshape(-1, size).T
    eta = np.zeros((features.shape[0], (1 + others) * draws))
    if isinstance(features, np.ndarray):
        np.matmul(features, weights, out=eta[:, draws:])
    else:
        eta[:, draws:] = features @ weights
    eta = eta.reshape(-1, 1 + others, draws)
    if np.ndim(shifts):
        eta[:, 1:] += shifts
    return eta


def calibration_table(
    observed: Array, predicted: Array, trials: Array, rows: pd.DataFrame
) -> pd.DataFrame:
    """Observed shares in ten equal bins of predicted probability, and where 90% should fall."""
    from scipy.stats import binom

    weights = weights_of(rows)
    observed, totals = observed * weights, trials * weights
    order = np.argsort(predicted, kind="stable")
    ranks = (np.cumsum(totals[order]) - totals[order]) / totals.sum()
    cuts = np.unique(
        predicted[order][np.searchsorted(ranks, np.arange(1, 10) / 10).clip(0, len(order) - 1)]
    )
    bins = np.unique(np.searchsorted(cuts, predicted, side="right"), return_inverse=True)[1]
    n, hits, expected = (np.bincount(bins, w) for w in (totals, observed, predicted * totals))
    # Unequal weights, and residuals that agree within a cluster, make a bin worth fewer rows.
    worth = n**2 / np.bincount(bins, totals * weights)
    if CLUSTER in rows:
        residuals = pd.Series(observed - totals * (hits / n)[bins])
        squares = (residuals.groupby([bins, clusters_of(rows)[0]]).sum() ** 2).groupby(level=0)
        worth = np.fmin(worth, (hits * (n - hits) / squares.sum()).where(hits * (n - hits) > 0))
    worth = np.rint(np.asarray(worth)).clip(1)
    lower, upper = binom.interval(0.9, worth, np.clip(expected / n, 0, 1)) / worth
    return pd.DataFrame(
        {"n": n, "predicted": expected / n, "observed": hits / n, "lower": lower, "upper": upper}
    )


class Classifier(Regression):
    spec: LogisticSpec

    @abstractmethod
    def coefficients(self, lams: Array) -> Array:
        """Of the log-odds against the reference: (draws, other classes, features and offsets)."""

    @cached_property
    def classes(self) -> list[str]:
        return list(self.rows[self.outcome].cat.categories)

    @cached_property
    def codes(self) -> Array:
        return self.rows[self.outcome].cat.codes.to_numpy()

    @cached_property
    def features(self) -> Matrix:
        return self.compact_matrix(self.rows)

    @property
    def shown(self) -> list[str]:
        """The classes whose probability is reported."""
        return self.classes[1:] if len(self.classes) == 2 else self.classes

    def shares(self, eta: Array) -> Array:
        """(rows, shown classes, draws), from `utilities`."""
        return logistic(eta[:, 1:]) if len(self.classes) == 2 else softmax(eta, axis=1)

    def log_odds(
        self,
        rows: pd.DataFrame,
        lams: Array,
        whose: Whose = "own",
        points: int = 0,
        known: Array | None = None,
    ) -> Callable[[Any], Array]:
        """A function from positions of rows to their `utilities`. `known` are the coefficients."""
        features = self.features if rows is self.rows else bounded(self.compact_matrix(rows))
        coefficients = self.coefficients(lams) if known is None else known
        if self.large_factor:  # a sparse product would otherwise copy them for each part
            coefficients = np.asfortranarray(coefficients)
        shifts = self.groups.shifts(rows, lams, whose, points)
        return lambda part: utilities(features[part], coefficients, shifts(part))

    def _read(self, reader: Reader) -> tuple[pd.DataFrame, Faults]:
        return read_inputs(reader, self.inputs)

    @property
    def response(self) -> str:
        return f"P({self.outcome} = {self.classes[1] if len(self.classes) == 2 else 'class'})"

    def predictor(self, estimates: Estimates) -> Predictor:
        def read(reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
            rows, faults = self._read(reader)
            rows, new = self.groups.read(reader, rows)
            return rows, faults, self.far_outside(rows) | new

        coefficients = self.coefficients(estimates.stack)

        def evaluate(rows: pd.DataFrame, whose: Whose) -> Evaluation:
            eta = self.log_odds(rows, estimates.stack, whose, POINTS, coefficients)
            width = len(self.shown) * len(estimates.stack)
            return Evaluation.in_slices(len(rows), width, lambda part: self.shares(eta(part)))

        names = self.shown * (len(self.shown) > 1)
        linear = None
        if len(self.classes) == 2 and not (self.groups or self.large_factor):
            weights, shifts = coefficients[:, 0], np.zeros(len(coefficients))
            linear = Linear(lambda rows: bounded(self.matrix(rows)), weights, shifts, "logistic")
        return Predictor(estimates, list(self.inputs), read, evaluate, names, linear=linear)

    def _response(self) -> Response:
        return whole_data(self).response(self.outcome, lambda rows: rows[self.outcome].cat.codes)

    def _variables(self, estimates: Estimates, variables: Sequence[str] | None) -> list[str]:
        return self.influential(self.coefficients(estimates.centre[None])[0], variables)

    def response_curves(
        self, estimates: Estimates, variables: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Each class's probability along one variable, the others at their typical values."""
        rows, labels = self.profiles(self._variables(estimates, variables), self.sample)
        table = self.predictor(estimates).summarize(rows, "typical")
        labels = labels.loc[labels.index.repeat(len(self.shown))].reset_index(drop=True)
        outcomes = [f"P({self.outcome} = {k})" for k in self.shown] * len(rows)
        return labelled(table, **labels, response=outcomes, **self._called("typical"))

    def _called(self, whose: Whose) -> dict[str, str]:
        """A column that names the kind of effect, where there are two."""
        return {"effect": KINDS_OF_EFFECT[whose]} if self.groups else {}

    def marginal_effects(
        self, estimates: Estimates, variables: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The slope of each class's probability, averaged over the data's rows."""
        return self._effects(estimates, variables, self.slope)

    def step_effects(
        self, estimates: Estimates, variables: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The change in each class's probability when every row's variable takes a round step."""
        table = self._effects(estimates, variables, self.step).drop(columns="typical_change")
        turns = {name: self._turns(estimates, name) for name in set(table["variable"])}
        places = zip(table["variable"], np.arange(len(table)) % len(self.shown), strict=True)
        return table.join(
            pd.DataFrame([turns[n][k] for n, k in places], columns=["peak", "trough"])
        )

    def _turns(self, estimates: Estimates, name: str) -> Array:
        """(classes, 2): where the mean probability along a variable peaks and dips, or NaN."""
        turns = np.full((len(self.shown), 2), np.nan)
        if self.levels(name):
            return turns
        low, high = self.sample[name].quantile([0.025, 0.975])
        rows, values = representative(self.rows, 100), np.linspace(low, high, 60)
        swept = rows.iloc[np.tile(np.arange(len(rows)), len(values))].reset_index(drop=True)
        features = self.compact_matrix(self.setting(swept, name, values.repeat(len(rows))))
        shares = self.shares(utilities(features, self.coefficients(estimates.centre[None])))
        curves = shares.reshape(len(values), len(rows), -1).mean(axis=1)
        for end, heights in enumerate((curves, -curves)):
            above_ends = heights.max(axis=0) - np.maximum(heights[0], heights[-1])
            is_clear = above_ends > np.ptp(heights, axis=0) / 10
            turns[is_clear, end] = values[heights.argmax(axis=0)][is_clear]
        return turns

    def _effects(
        self,
        estimates: Estimates,
        variables: Sequence[str] | None,
        shift: Callable[[str], Contrast],
    ) -> pd.DataFrame:
        """Between the levels of each variable, or over its `shift` if it has none."""
        estimates = estimates.thinned(max(100, min(1000, 5000 // len(self.classes))))
        most_levels = MOST_SHOWN if variables is None else limits.LEVELS
        contrasts = list(self.contrasts(self._variables(estimates, variables), most_levels, shift))
        outcomes, tables = [f"P({self.outcome} = {k})" for k in self.shown], []
        for whose in list(KINDS_OF_EFFECT)[: 1 + bool(self.groups)]:
            average = Averager(
                self, Population.whole(*self.population()), estimates, whose, _EFFECTS_WORK
            )
            for contrast in contrasts:
                before, after = average(
                    contrast.change(contrast.before), contrast.change(contrast.after)
                )
                span = float(self.sample[contrast.name].std()) if contrast.is_shift else 1.0
                labels = {"variable": contrast.name, "change": contrast.label, "response": outcomes}
                table = estimates.summarize((after - before)[0] / contrast.per)
                tables.append(labelled(table, **labels, **self._called(whose), typical_change=span))
        return pd.concat(tables, ignore_index=True)

    def calibration(self, estimates: Estimates) -> pd.DataFrame:
        """Observed against predicted shares, in bins of predicted probability."""
        drawn = self._for_calibration(estimates, max(10, 20_000_000 // len(self.rows)))
        lams = drawn.draws if len(drawn.draws) else drawn.centre[None]
        eta, width = self.log_odds(self.rows, lams), len(lams) * len(self.classes)
        parts = slices(len(self.rows), max(width, len(self.design.names)), 500_000)
        shares = np.vstack(list(threaded(lambda part: self.shares(eta(part)).mean(axis=2), parts)))
        counts, tables = self.rows[COUNT].to_numpy(), []
        for name, predicted in zip(self.shown, shares.T, strict=True):
            observed = counts * (self.codes == self.classes.index(name))
            table = calibration_table(observed, predicted, counts, self.rows)
            tables.append(labelled(table, response=f"{self.outcome} = {name}"))
        return pd.concat(tables, ignore_index=True)

    def expectations(self, estimates: Estimates, h: str | None = None) -> pd.DataFrame:
        """E[h(X) | class] from the class's own rows (Claim 1) and from the model (Claim 2)."""
        if not len(estimates.draws):
            raise InputError("Class-conditional expectations need a posterior.")
        names = self._variables(estimates, None)[:3]
        values = expectations.evaluate(
            h or self.spec.expectations, names, self.rows.drop(columns=self.outcome)
        )
        return expectations.by_both_claims(
            values, self._within_classes(estimates.thinned(1000), True)
        )

    def _within_classes(self, estimates: Estimates, has_both: bool) -> Weighted:
        """Each class's own rows (Claim 1); and then all rows, weighted by P(class | row) (Claim 2).

        Fixed rows would hide the uncertainty about X, so each draw gives them Dirichlet weights.
        """
        estimates = affordable(estimates, 6 * len(self.rows))
        own = (self.codes[:, None] == np.arange(len(self.classes)))[:, :, None]

        def of(part: slice) -> Array:
            lams = estimates.stack[part]
            weights = bootstrapped(self.rows, part, len(estimates.stack))
            claims = [own * weights[:, None]]
            if has_both:
                claims.append(
                    softmax(self.log_odds(self.rows, lams)(slice(None)), axis=1) * weights[:, None]
                )
            return np.concatenate(claims, axis=1)

        classes = self.classes * (1 + has_both)
        is_sample = np.arange(len(classes)) < len(self.classes)
        return Weighted(estimates, unpacked(self.rows), of, {"class": classes}, is_sample=is_sample)

    def distributions(self, estimates: Estimates, cuts: Sequence[float], by: list[str]) -> Weighted:
        refuse_by([name for name in by if name != self.outcome], "Use `where`.")
        return self._within_classes(estimates, False)

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        subsets: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
            "all rows": lambda rows: rows[self.outcome].notna()
        }
        numeric = [name for name in self._variables(estimates, None) if not self.levels(name)][:3]
        for name in numeric:
            for part, ends in {
                "lowest tenth": (0, 0.1),
                "middle fifth": (0.4, 0.6),
                "highest tenth": (0.9, 1),
            }.items():
                subsets[f"the {part} of {name}"] = _between(name, *template[name].quantile(ends))
        factors = [name for name in self._variables(estimates, None) if self.levels(name)][:2]
        if factors and len(factors) + len(numeric) > 1:
            other = [*factors[1:], *numeric][0]
            subsets |= _cells(template, factors[0], other)
        shares = {
            f"share of {k} in {where}": (k, where) for where in subsets for k in self.shown[:3]
        }
        members = pd.DataFrame({where: chosen(template) for where, chosen in subsets.items()})
        features = self.compact_matrix(template)[:, : len(self.design.names)]
        fitted = members.columns[spanned(features, members.to_numpy(float))]

        def measure(rows: pd.DataFrame) -> dict[str, float]:
            """The rows are the template's, unless the model draws its features too."""
            is_same = all(rows[name].equals(template[name]) for name in self.inputs)
            outcome = rows[self.outcome].array
            within = {
                where: (members[where] if is_same else chosen(rows)).to_numpy()
                for where, chosen in subsets.items()
            }
            hits = {k: np.asarray(outcome == k) for k in self.shown[:3]}
            return {
                name: hits[k][within[where]].mean() if within[where].any() else np.nan
                for name, (k, where) in shares.items()
            }

        return Statistics(measure, [name for name, (_, where) in shares.items() if where in fitted])


def _between(name: str, low: float, high: float) -> Callable[[pd.DataFrame], pd.Series]:
    return lambda rows: rows[name].between(low, high)


def _cells(
    template: pd.DataFrame, factor: str, other: str
) -> dict[str, Callable[[pd.DataFrame], pd.Series]]:
    """One cell of two variables, which shows an interaction that the formula lacks."""
    level = template[factor].mode().iloc[0]
    first = f"rows with {factor} = {label(level)}"
    if template[other].dtype == "category" or template[other].nunique() == 2:
        second = template[other].mode().iloc[0]
        return {
            f"{first} and {other} = {label(second)}": lambda rows: (
                (rows[factor] == level) & (rows[other] == second)
            )
        }
    median = template[other].median()
    return {
        f"{first} and high {other}": lambda rows: (rows[factor] == level) & (rows[other] >= median)
    }
