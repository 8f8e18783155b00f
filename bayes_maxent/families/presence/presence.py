"""Species distributions from presences and background sites."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp

from bayes_maxent.arrays import Array, slices
from bayes_maxent.data.columns import Reader, as_numbers
from bayes_maxent.data.observations import Faults, representative
from bayes_maxent.data.study import COUNT, bootstrap_masses, masses, unpacked, weights_of
from bayes_maxent.data.tables import Sources, Table, TableLike, read_table
from bayes_maxent.errors import counted, listing
from bayes_maxent.families.base import (
    Addition,
    Outcome,
    Prepared,
    Response,
    Simulator,
    Statistics,
    Units,
    refuse_by,
    template_of,
    whole_data,
)
from bayes_maxent.families.density.base import fitted_statistics, shape_statistics
from bayes_maxent.families.distributions import Weighted, affordable
from bayes_maxent.families.estimates import POINTS, Estimates, labelled
from bayes_maxent.families.groups import Whose
from bayes_maxent.families.predictors import Evaluation, Predictor, read_inputs
from bayes_maxent.families.presence import features as presence_features
from bayes_maxent.families.presence import records as presence_records
from bayes_maxent.families.presence import validation as presence_validation
from bayes_maxent.families.presence.distribution import SiteDistribution
from bayes_maxent.families.presence.sites import EFFORT, FOLD, PRESENT, X, Y, read_sites
from bayes_maxent.families.presence.training_range import TrainingRange
from bayes_maxent.families.regression.base import Regression, bounded
from bayes_maxent.inference.default_prior import choose_prior
from bayes_maxent.inference.modes import empirical_bayes
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.likelihoods.softmax import Softmax
from bayes_maxent.model_file import parse_spec
from bayes_maxent.spec import PresenceSpec, PriorSpec
from bayes_maxent.terms.products import INTERCEPT

if TYPE_CHECKING:
    from bayes_maxent.data.geography import Locations
    from bayes_maxent.data.rasters import Layers


class Presence(Regression):
    spec: PresenceSpec
    formula: str  # the stated features, before the feature classes are added
    feature_classes: list[str]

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
        chosen = presence_features.expand(formula, rows, classes, spec)
        design, matrix = chosen.design, chosen.design.matrix(rows)
        counts, present = masses(rows), rows[PRESENT].to_numpy()
        scaling = presence_features.scaling(design, matrix, rows)
        features = (matrix - scaling.centre) @ scaling.transform
        coordinates = replace(
            scaling.coordinates(design, subject="the coefficients of scaled features"),
            terms=np.array(list(map(presence_features.class_of, design.term_of.values())), object),
            has_scale_by_term=True,
            intercepts_are_nuisance=True,
        )
        if spec.normalizer == "sampled":
            design = design.keeping([INTERCEPT, *design.names])
        family = cls(
            spec=spec,
            rows=rows,
            outcome=PRESENT,
            design=design,
            formula=formula,
            feature_classes=classes,
        )
        offset = design.offset(rows)
        known = offset + family._log_effort
        likelihood: Likelihood
        if spec.normalizer == "sampled":
            with_ones = np.column_stack([np.ones(len(rows)), features])
            likelihood = Softmax.of_classes(
                with_ones, family._tallies * weights_of(rows)[:, None], known
            )
            coordinates = scaling.after_intercept(coordinates, INTERCEPT)
            coordinates = replace(
                coordinates, intercept_mean=0 - float(np.average(offset, weights=counts))
            )
        else:
            found = counts * present
            means = (found @ features / found.sum())[None]
            likelihood = Points(found.sum(keepdims=True), means, features, np.log(counts) + known)
        problem = Problem(
            likelihood,
            coordinates,
            coordinates.intercept_mean * coordinates.is_intercept,
            is_collinear=chosen.is_collinear,
            default_prior=PriorSpec(family="learned"),
        )
        return Prepared(family, problem, chosen.notices)

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import observations

        eta = self.linear_predictor(self.rows, lam, add, self._log_effort)
        if self._is_sampled:
            observations.binary("presence", eta, self._tallies.astype(np.int64))
            observations.weigh(weights_of(self.rows))
        else:
            sites = np.arange(len(self.rows)).repeat(self._tallies[:, 1].astype(int))
            observations.one_of("site", eta + np.log(masses(self.rows)), sites)
            observations.weigh(weights_of(self.rows)[sites])

    @property
    def _tallies(self) -> Array:
        """(sites, 2): the counts of background and of presences."""
        return np.eye(2)[1 * self._is_present] * self.rows[[COUNT]].to_numpy()

    @cached_property
    def _log_effort(self) -> Array:
        """Relative to its mean, so that its units do not matter."""
        if EFFORT not in self.rows:
            return np.zeros(len(self.rows))
        return np.log(
            self.rows[EFFORT] / np.average(self.rows[EFFORT], weights=masses(self.rows))
        ).to_numpy()

    @cached_property
    def _is_present(self) -> Array:
        return (self.rows[PRESENT] == 1).to_numpy()

    @property
    def _is_sampled(self) -> bool:
        return self.spec.normalizer == "sampled"

    @property
    def n(self) -> int:
        return int(self.rows[COUNT][self._is_present].sum())

    def description(self) -> str:
        background = counted(self.rows[COUNT].sum() - self.n, "background site")
        return (
            f"A species distribution with {listing(self.feature_classes)} features, fitted to "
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
            f"P(site | presence) = {effort}exp({self.design.written()}) / Z,  Z {sites},  "
            f"f = features of ({listing(self.inputs)})"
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
        log_counts = np.log(masses(self.rows))
        return SiteDistribution(self.features, log_counts, self._log_effort, self._is_sampled)

    def layer_file(self, name: str) -> str:
        return (self.spec.layers or {}).get(name, name)

    def points(self, rows: TableLike, layers: "Layers") -> tuple[Table, "Locations"]:
        table = read_table(rows, presence_records.header_names(self.spec))
        return table, presence_records.locate(self.spec, table, layers)

    @cached_property
    def _range(self) -> TrainingRange:
        return TrainingRange(self.rows, (name for name, kind in self.inputs.items() if not kind))

    def predictor(
        self, estimates: Estimates, output: str | None = None, clamp: bool | None = None
    ) -> Predictor:
        options = {"output": output, "clamp": clamp}
        spec = parse_spec(
            self.spec.model_dump() | {k: v for k, v in options.items() if v is not None}
        )
        assert isinstance(spec, PresenceSpec)
        suitability = self._sites.suitability(self.design.weights(estimates.stack), spec.output)

        def read(reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
            rows, faults = read_inputs(reader, self.inputs)
            is_outside = (self._range.clamp(rows) != rows).any(axis=1).to_numpy()
            return rows, faults, {"the model extrapolates: MESS is negative": is_outside}

        def evaluate(rows: pd.DataFrame, whose: Whose) -> Evaluation:
            features = bounded(self.matrix(self._range.clamp(rows) if spec.clamp else rows))
            width = len(estimates.stack)
            return Evaluation.in_slices(
                len(rows), width, lambda p: suitability(features[p])[:, None]
            )

        return Predictor(
            estimates, list(self.inputs), read, evaluate, further={"mess": self._range.mess}
        )

    @property
    def response(self) -> str:
        return f"suitability ({self.spec.output})"

    def population(self) -> tuple[pd.DataFrame, Array]:
        return self.rows[~self._is_present], masses(self.rows)[~self._is_present]

    def distributions(self, estimates: Estimates, cuts: Sequence[float], by: list[str]) -> Weighted:
        """Of the sites of presences. A sample of sites is uncertain too, so it is bootstrapped."""
        refuse_by(by, "Use `where`.")
        estimates = affordable(estimates, 6 * len(self.rows))

        def of(part: slice) -> Array:
            shares = self._sites.shares(self.design.weights(estimates.stack[part]))
            if self._is_sampled:
                drawn = bootstrap_masses(
                    self.rows, shares.shape[1], np.random.default_rng(part.start)
                )
                first = max(POINTS - part.start, 0)
                shares[:, first:] *= drawn[:, first:] / masses(self.rows)[:, None]
            return shares[:, None]

        return Weighted(estimates, unpacked(self.rows), of)

    def units(self) -> Units:
        kind = "presence against background" if self._is_sampled else "sites of presences"
        outcome = Outcome(kind, [PRESENT, *[EFFORT] * (EFFORT in self.rows)])
        rows = self.rows if self._is_sampled else self.rows[self._is_present]
        return Units(outcome, rows, self._log_likelihood, self._response)

    def _response(self) -> Response:
        """Whether a site is a presence; or if only the presences count, their first variable."""
        if not self._is_sampled:
            name = next(iter(self.inputs))
            return whole_data(self).response(name, lambda rows: as_numbers(rows)[name])
        sites = np.arange(len(self.rows)).repeat(self.rows[COUNT].astype(int))

        def draw(lam: Array, rng: np.random.Generator) -> Array:
            eta = self.features @ self.design.weights(lam) + self._log_effort
            return (rng.logistic(size=len(sites)) < eta[sites]).astype(np.int8)

        return Response("presence", self._is_present[sites].astype(np.int8), draw)

    def _log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        lams = self.design.weights(lams)

        def eta(rows: Array) -> Array:
            return self.features[rows] @ lams.T + self._log_effort[rows, None]

        if self._is_sampled:
            return lambda units: log_expit(
                eta(units) * np.where(self._is_present[units, None], 1, -1)
            )
        log_counts, everywhere = np.log(masses(self.rows))[:, None], np.arange(len(self.rows))
        parts = slices(len(self.rows), len(lams))
        log_z = logsumexp(
            [logsumexp(eta(everywhere[p]) + log_counts[p], axis=0) for p in parts], axis=0
        )
        return lambda units: eta(np.flatnonzero(self._is_present)[units]) - log_z

    def simulator(self, n: int | None, most: int, rng: np.random.Generator) -> Simulator:
        """Of presences alone: the background is given."""
        template = template_of(self.rows[self._is_present], n, most, rng)
        names = dict(zip((X, Y), self.spec.coordinates or ("x", "y"), strict=True)) | {
            EFFORT: self.spec.bias
        }
        sites = self.rows.drop(columns=[PRESENT, FOLD], errors="ignore")
        sites = sites.drop(
            columns=[key for key, name in names.items() if name in sites and key in sites]
        ).rename(columns=names)

        def simulate(lam: Array, rng: np.random.Generator) -> pd.DataFrame:
            chosen = rng.choice(
                len(sites), len(template), p=self._sites.recorded(self.design.weights(lam))
            )
            return sites.iloc[chosen].reset_index(drop=True)

        return Simulator(template, simulate)

    def _variables(self, estimates: Estimates, variables: Sequence[str] | None) -> list[str]:
        return self.influential(self.design.weights(estimates.centre[None]), variables)

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        names = self._variables(estimates, None)[:2]
        return Statistics(
            lambda rows: shape_statistics(rows, names, "presences' "),
            [f"presences' {name}" for name in fitted_statistics(self.design, self.rows, names)],
        )

    def suitability(self, estimates: Estimates) -> pd.DataFrame:
        """The prediction at each training site that has coordinates."""
        sites = self.rows.dropna(subset=[X, Y])
        table = self.predictor(estimates.thinned(1000)).summarize(sites)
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
            self._variables(estimates, variables), representative(self.rows[self._is_present], 5000)
        )
        table = self.predictor(estimates.thinned(1000)).summarize(rows)
        return labelled(table, **labels, response=self.response)

    def importance(
        self, estimates: Estimates, variables: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The drop in training AUC when one variable is permuted."""
        estimates, is_few = estimates.thinned(200), variables is None and len(self.inputs) <= 30
        names = self._variables(estimates, list(self.inputs) if is_few else variables)
        drops = presence_validation.auc_drops(
            self.rows,
            names,
            lambda sites: self.design.weights(estimates.stack) @ self.matrix(sites).T,
        )
        table = labelled(estimates.summarize(drops), variable=names)
        return table.iloc[np.argsort(-drops.mean(axis=1))].reset_index(drop=True)

    def entropy(self, estimates: Estimates) -> pd.DataFrame:
        """Of the distribution over sites, in nats, and log Z."""
        estimates = estimates.thinned(1000)
        return labelled(
            estimates.summarize(
                np.array(self._sites.normalizers(self.design.weights(estimates.stack))[::-1])
            ),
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
        prepared = self._prepare(spec, train, self.formula, self.feature_classes)
        family, problem = prepared.family, prepared.problem
        assert problem
        prior = choose_prior(problem, spec, family.parameters)
        lam = prior.lam(empirical_bayes(problem.likelihood, prior, problem.start)[0].point)
        predict = family.predictor(Estimates(None, lam, np.empty((0, len(lam))))).predict
        return lambda sites: predict(Reader(Table(sites, "the fold"))).outputs["map"].to_numpy()
