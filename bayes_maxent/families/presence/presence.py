"""Species distributions from presences and background sites."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp

from bayes_maxent.arrays import Array, slices
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.observations import COUNT, individuals
from bayes_maxent.data.tables import Sources, Table, TableLike, read_table
from bayes_maxent.errors import counted, listing
from bayes_maxent.families.base import (
    Parameter,
    Predictor,
    Prepared,
    Simulator,
    Statistics,
    Target,
    sift,
)
from bayes_maxent.families.density.base import fitted_statistics, shape_statistics
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.families.presence import features as presence_features
from bayes_maxent.families.presence import records as presence_records
from bayes_maxent.families.presence import validation as presence_validation
from bayes_maxent.families.presence.distribution import SiteDistribution
from bayes_maxent.families.presence.sites import EFFORT, FOLD, PRESENT, X, Y, read_sites
from bayes_maxent.families.presence.training_range import TrainingRange
from bayes_maxent.families.regression.base import Regression, bounded
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.whitening import Target as Sampled
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.likelihoods.softmax import Softmax
from bayes_maxent.model_file import parse_spec
from bayes_maxent.priors.prior import INTERCEPTS, Coordinates, Prior
from bayes_maxent.spec import PresenceSpec, PriorSpec
from bayes_maxent.terms.products import INTERCEPT

if TYPE_CHECKING:
    from bayes_maxent.data.geography import Locations
    from bayes_maxent.data.rasters import Layers


class Presence(Regression):
    spec: PresenceSpec
    formula: str  # the stated features, before the feature classes are added
    classes: list[str]

    @classmethod
    def prepare(cls, spec: PresenceSpec, sources: Sources) -> Prepared:
        rows, formula, notices = read_sites(spec, sources)
        if spec.validation.method == "blocks":
            presence_validation.assign_folds(rows, spec.validation, 0)
        classes = list(
            spec.features or presence_features.default_classes(rows[COUNT] @ rows[PRESENT])
        )
        prepared = cls._prepare(spec, rows, formula, classes)
        return replace(prepared, notices=notices + prepared.notices)

    @classmethod
    def _prepare(
        cls, spec: PresenceSpec, rows: pd.DataFrame, formula: str, classes: list[str]
    ) -> Prepared:
        design, notices = presence_features.expand(formula, rows, classes)
        matrix = design.matrix(rows)
        counts = rows[COUNT].to_numpy()
        present = rows[PRESENT].to_numpy()
        scaling = presence_features.scaling(design, matrix, rows)
        features = (matrix - scaling.centre) @ scaling.transform
        of_feature = [presence_features.class_of(term) for term in design.term_of.values()]
        names = tuple(name for name in presence_features.CLASSES if name in of_feature)
        coordinates = replace(
            scaling.coordinates(group_names=names, subject="the coefficients of scaled features"),
            groups=np.array([names.index(name) for name in of_feature]),
        )
        if spec.normalizer == "sampled":
            design = design.keeping([INTERCEPT, *design.names])
        family = cls(
            spec=spec, rows=rows, outcome=PRESENT, design=design, formula=formula, classes=classes
        )
        likelihood: Likelihood
        if spec.normalizer == "sampled":
            tallies = np.column_stack([1 - present, present]) * counts[:, None]
            likelihood = Softmax.of_classes(
                np.column_stack([np.ones(len(rows)), features]), tallies, family._log_effort
            )
            coordinates = Coordinates(
                scaling.with_intercept(scaling.transform),
                np.append(INTERCEPTS, coordinates.groups),
                scaling.with_intercept(np.diag(1 / scaling.units)),
                np.append(1, scaling.units),
                names,
                subject=coordinates.subject,
                intercepts_are_nuisance=True,
            )
        else:
            found = counts * present
            means = (found @ features / found.sum())[None]
            likelihood = Points(
                found.sum(keepdims=True), means, features, np.log(counts) + family._log_effort
            )
        prior = Prior.build(spec.prior, coordinates, PriorSpec(family="learned"))
        return Prepared(
            family, Problem(likelihood, coordinates, prior, np.zeros(likelihood.size)), notices
        )

    @cached_property
    def _log_effort(self) -> Array:
        """Relative to its mean, so that its units do not matter."""
        if EFFORT not in self.rows:
            return np.zeros(len(self.rows))
        return np.log(
            self.rows[EFFORT] / np.average(self.rows[EFFORT], weights=self.rows[COUNT])
        ).to_numpy()

    @cached_property
    def _is_present(self) -> Array:
        return (self.rows[PRESENT] == 1).to_numpy()

    @property
    def _is_sampled(self) -> bool:
        return self.spec.normalizer == "sampled"

    @property
    def parameters(self) -> list[Parameter]:
        return [Parameter(name) for name in self.design.names]

    @property
    def n(self) -> int:
        return int(self.rows[COUNT][self._is_present].sum())

    def description(self) -> str:
        background = counted(self.rows[COUNT].sum() - self.n, "background site")
        return (
            f"A species distribution with {listing(self.classes)} features, fitted to "
            f"{counted(self.n, 'presence')} and {background}."
        )

    def equation(self) -> str:
        sites = (
            "estimated from a sample of the background"
            if self._is_sampled
            else "summed over all rows"
        )
        effort = f"{self.spec.bias} · " if self.spec.bias else ""
        return (
            f"P(site | presence) = {effort}exp(λ · f) / Z,  Z {sites},  f = features of "
            f"({listing(self.inputs)})"
        )

    def quantities(self) -> list[str]:
        has_map = X in self.rows and self.rows[X].nunique() > 1 and self.rows[Y].nunique() > 1
        return [
            *["suitability"] * has_map,
            "importance",
            "validation",
            "response_curves",
            "entropy",
        ]

    @cached_property
    def _sites(self) -> SiteDistribution:
        log_counts = np.log(self.rows[COUNT].to_numpy())
        return SiteDistribution(self.features, log_counts, self._log_effort, self._is_sampled)

    @property
    def outputs(self) -> list[str]:
        return [*super().outputs, "mess"]

    def layer_file(self, name: str) -> str:
        return (self.spec.layers or {}).get(name, name)

    def points(self, rows: TableLike, layers: "Layers") -> tuple[Table, "Locations"]:
        table = read_table(rows, presence_records.header_names(self.spec))
        return table, presence_records.locate(self.spec, table, layers)

    def predicting(self, **options: Any) -> Self:
        super().predicting(
            **{key: v for key, v in options.items() if key not in ("output", "clamp")}
        )
        return self.replace(spec=parse_spec(self.spec.model_dump() | options))

    @cached_property
    def _range(self) -> TrainingRange:
        return TrainingRange(self.rows, (name for name, kind in self.inputs.items() if not kind))

    def predictor(self, estimates: Estimates) -> Predictor:
        suitability = self._sites.suitability(estimates.stack, self.spec.output)

        def predict(rows: pd.DataFrame) -> pd.DataFrame:
            sites = self._range.clamp(rows) if self.spec.clamp else rows
            features = bounded(self.design.matrix(sites))
            table = estimates.summarize_rows(lambda part: suitability(features[part]), len(rows))
            return table.assign(mess=self._range.mess(rows))

        return predict

    def doubts(self, rows: pd.DataFrame) -> dict[str, int]:
        is_outside = (self._range.clamp(rows) != rows).any(axis=1)
        return {"the model extrapolates: MESS is negative": int(is_outside.sum())}

    def target(self) -> Target:
        kind = "presence against background" if self._is_sampled else "sites of presences"
        return Target(kind, [PRESENT, *[EFFORT] * (EFFORT in self.rows)])

    def unit_counts(self) -> Array:
        counts = self.rows[COUNT].to_numpy()
        return counts if self._is_sampled else counts[self._is_present]

    def log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        def eta(rows: Array) -> Array:
            return self.features[rows] @ lams.T + self._log_effort[rows, None]

        if self._is_sampled:
            return lambda units: log_expit(
                eta(units) * np.where(self._is_present[units, None], 1, -1)
            )
        log_counts, everywhere = np.log(self.rows[[COUNT]].to_numpy()), np.arange(len(self.rows))
        parts = slices(len(self.rows), len(lams))
        log_z = logsumexp(
            [logsumexp(eta(everywhere[p]) + log_counts[p], axis=0) for p in parts], axis=0
        )
        return lambda units: eta(np.flatnonzero(self._is_present)[units]) - log_z

    def template(self, n: int | None, most: int, rng: np.random.Generator) -> pd.DataFrame:
        """Presences alone: the background is given."""
        presences = self.replace(rows=self.rows[self._is_present])
        return Regression.template(presences, n, most, rng)

    def simulator(self, template: pd.DataFrame) -> Simulator:
        names = dict(zip((X, Y), self.spec.coordinates or ("x", "y"), strict=True)) | {
            EFFORT: self.spec.bias
        }
        sites = self.rows.drop(columns=[PRESENT, FOLD], errors="ignore")
        sites = sites.drop(
            columns=[key for key, name in names.items() if name in sites and key in sites]
        ).rename(columns=names)

        def simulate(lam: Array, rng: np.random.Generator) -> pd.DataFrame:
            chosen = rng.choice(len(sites), len(template), p=self._sites.recorded(lam))
            return sites.iloc[chosen].reset_index(drop=True)

        return simulate

    def _variables(self, estimates: Estimates, variables: Sequence[str] | None) -> list[str]:
        return self.influential(estimates.centre[None], variables)

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        names = self._variables(estimates, None)[:2]
        return Statistics(
            lambda rows: shape_statistics(rows, names, "presences' "),
            [f"presences' {name}" for name in fitted_statistics(self.design, self.rows, names)],
        )

    def suitability(self, estimates: Estimates) -> pd.DataFrame:
        """The prediction at each training site that has coordinates."""
        sites = self.rows.dropna(subset=[X, Y])
        table = self.predictor(estimates.thinned(1000))(sites).drop(columns="mess")
        return labelled(
            table,
            x=sites[X].to_numpy(),
            y=sites[Y].to_numpy(),
            presence=sites[PRESENT].to_numpy() == 1,
        )

    def response_curves(
        self, estimates: Estimates, variables: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Suitability along one variable, the others at their typical values among presences."""
        rows, labels = self.profiles(
            self._variables(estimates, variables), individuals(self.rows[self._is_present], 5000)
        )
        table = self.predictor(estimates.thinned(1000))(rows).drop(columns="mess")
        return labelled(table, **labels, response=f"suitability ({self.spec.output})")

    def importance(
        self, estimates: Estimates, variables: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The drop in training AUC when one variable is permuted."""
        estimates, is_few = estimates.thinned(200), variables is None and len(self.inputs) <= 30
        names = self._variables(estimates, list(self.inputs) if is_few else variables)
        drops = presence_validation.auc_drops(
            self.rows, names, lambda sites: estimates.stack @ self.design.matrix(sites).T
        )
        table = labelled(estimates.summarize(drops), variable=names)
        return table.iloc[np.argsort(-drops.mean(axis=1))].reset_index(drop=True)

    def entropy(self, estimates: Estimates) -> pd.DataFrame:
        """Of the distribution over sites, in nats, and log Z."""
        estimates = estimates.thinned(1000)
        return labelled(
            estimates.summarize(np.array(self._sites.normalizers(estimates.stack)[::-1])),
            quantity=["entropy", "log Z"],
        )

    def validation(self, estimates: Estimates) -> pd.DataFrame:
        """AUC, Boyce index and omission rate in each fold, from a fit to the others at its mode."""
        spec = self.spec
        folds = presence_validation.assign_folds(self.rows, spec.validation, spec.sampler.seed)
        return presence_validation.cross_validate(self.rows, folds, self._refitted)

    def _refitted(self, train: pd.DataFrame) -> Callable[[pd.DataFrame], Array]:
        """Suitability by a fit to `train`; NaN at a site with a label that it lacks."""
        spec = self.spec.model_copy(update={"output": "cloglog"})
        prepared = self._prepare(spec, train, self.formula, self.classes)
        family, problem = prepared.family, prepared.problem
        mode = Sampled.around_mode(problem.likelihood, problem.prior, problem.start).mode
        lam = problem.prior.lam(mode.point)
        predict = family.predictor(Estimates(None, lam, np.empty((0, len(lam)))))

        def suitability(sites: pd.DataFrame) -> Array:
            rows, faults = family.read(Reader(Table(sites, "the fold")))
            usable, values = sift(faults, len(rows))[0], np.full(len(rows), np.nan)
            if usable.any():
                values[usable] = predict(rows[usable])["map"]
            return values

        return suitability
