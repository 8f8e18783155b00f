"""Species distributions from presences and background sites."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp, softmax

from bayes_maxent.arrays import Array, slices
from bayes_maxent.data.columns import Reader, as_numbers
from bayes_maxent.data.observations import Faults, representative
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, bootstrap_masses, masses, unpacked, weights_of
from bayes_maxent.data.tables import Table, TableLike, read_table
from bayes_maxent.errors import InputError, counted, listing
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
from bayes_maxent.families.presence.columns import EFFORT, FOLD, PRESENT, X, Y
from bayes_maxent.families.presence.distribution import SiteDistribution
from bayes_maxent.families.presence.niche import Niche
from bayes_maxent.families.presence.preparation import problem_of
from bayes_maxent.families.presence.sites import read_sites
from bayes_maxent.families.presence.training_range import TrainingRange
from bayes_maxent.families.regression.base import Regression
from bayes_maxent.inference.default_prior import choose_prior
from bayes_maxent.inference.modes import empirical_bayes
from bayes_maxent.model_file import parse_spec
from bayes_maxent.spec import PresenceSpec
from bayes_maxent.terms.products import INTERCEPT

if TYPE_CHECKING:
    from bayes_maxent.data.geography import Grid, Locations

_FEW = 10  # presences
_BANDWIDTH = 0.04  # of a variable's range


class Presence(Regression):
    spec: PresenceSpec
    formula: str  # the stated features, before the feature classes are added
    feature_classes: list[str]
    powers: list[float] | None = None  # of the likelihood, if the records are clustered
    bands: dict[str, str] | None = None  # where each variable was read

    @classmethod
    def prepare(cls, spec: PresenceSpec, sources: Sources) -> Prepared:
        rows, formula, notices = read_sites(spec, sources)
        if spec.validation.method == "blocks":
            presence_validation.assign_folds(rows, spec.validation, 0)
        classes = list(
            spec.features or presence_features.default_classes(rows[COUNT] @ rows[PRESENT])
        )
        prepared = cls._prepare(spec, rows, formula, classes, None)
        family = prepared.family
        if isinstance(spec.layers, dict):
            from bayes_maxent.data.layer_files import by_band_name

            files = {
                n: by_band_name(own, sources.folder) for n, own in spec.layers.items() if n in rows
            }
            family = family.replace(bands=files)
        return Prepared(family, prepared.problem, notices + prepared.notices)

    @classmethod
    def _prepare(
        cls,
        spec: PresenceSpec,
        rows: pd.DataFrame,
        formula: str,
        classes: list[str],
        power: float | None,
    ) -> Prepared:
        chosen = presence_features.expand(formula, rows, classes, spec)
        intercept = [INTERCEPT] * (spec.normalizer == "sampled")
        family = cls(
            spec=spec,
            rows=rows,
            outcome=PRESENT,
            design=chosen.design.keeping([*intercept, *chosen.design.names]),
            formula=formula,
            feature_classes=classes,
        )
        problem, power = problem_of(family, chosen, power)
        notices = list(chosen.notices)
        if power < 1:
            family = family.replace(powers=[power])
            notices.append(
                f"The presences are clustered in space, so {family.n:,} of them count as "
                f"{max(power * family.n, 1):,.0f} independent ones"
            )
        if family.n < _FEW:
            notices.append(f"With only {counted(family.n, 'presence')}, the prior decides much")
        return Prepared(family, problem, notices)

    @property
    def _power(self) -> float:
        return self.powers[0] if self.powers else 1.0

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import observations

        eta = self.linear_predictor(self.rows, lam, add, self.log_effort)
        if self.is_sampled:
            observations.binary("presence", eta, self.tallies.astype(np.int64))
            observations.weigh(self._power * weights_of(self.rows))
        else:
            sites = np.arange(len(self.rows)).repeat(self.tallies[:, 1].astype(int))
            observations.one_of("site", eta + np.log(masses(self.rows)), sites)
            observations.weigh(self._power * weights_of(self.rows)[sites])

    @property
    def tallies(self) -> Array:
        """(sites, 2): the counts of background and of presences."""
        return np.eye(2)[1 * self._is_present] * self.rows[[COUNT]].to_numpy()

    @cached_property
    def log_effort(self) -> Array:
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
    def is_sampled(self) -> bool:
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
            if self.is_sampled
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
        return SiteDistribution(self.features, log_counts, self.log_effort, self.is_sampled)

    @property
    def layer_files(self) -> dict[str, str]:
        return self.bands or (self.spec.layers if isinstance(self.spec.layers, dict) else {})

    def points(self, rows: TableLike, grid: Grid) -> tuple[Table, Locations]:
        table = read_table(rows, presence_records.header_names(self.spec))
        return table, presence_records.locate(self.spec, table, grid)

    @cached_property
    def _range(self) -> TrainingRange:
        return TrainingRange(self.rows, (name for name, kind in self.inputs.items() if not kind))

    def niche(self, lams: Array, spec: PresenceSpec | None = None) -> Niche:
        spec, weights = spec or self.spec, self.design.weights(lams)
        shifts = self._sites.shifts(weights, spec.output)
        return Niche(
            self.design.with_offsets, weights, shifts, spec.output, self._range.ends, spec.clamp
        )

    def thresholds(self, niche: Niche, omission: float) -> Array:
        """For each λ: the suitability below which that share of its own presences would lie."""
        return niche.suitability.linked(self._sites.lowest(niche.weights, omission) - niche.shifts)

    def predictor(
        self, estimates: Estimates, output: str | None = None, clamp: bool | None = None
    ) -> Predictor:
        options = {"output": output, "clamp": clamp}
        spec = parse_spec(
            self.spec.model_dump() | {k: v for k, v in options.items() if v is not None}
        )
        assert isinstance(spec, PresenceSpec)
        niche = self.niche(estimates.stack, spec)

        def read(reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
            rows, faults = read_inputs(reader, self.inputs)
            is_outside = niche.extrapolates(rows)
            return rows, faults, {"the model extrapolates: MESS is negative": is_outside}

        def evaluate(rows: pd.DataFrame, whose: Whose) -> Evaluation:
            linear = niche.suitability
            features = linear.features(rows)

            def values(part: slice) -> Array:
                return linear.of_features(features[part])[:, None]

            return Evaluation.in_slices(len(rows), len(estimates.stack), values)

        further: dict[str, Any] = {"mess": self._range.mess}
        return Predictor(
            estimates, list(self.inputs), read, evaluate, further=further, linear=niche.suitability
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
            if self.is_sampled:
                drawn = bootstrap_masses(
                    self.rows, shares.shape[1], np.random.default_rng(part.start)
                )
                first = max(POINTS - part.start, 0)
                shares[:, first:] *= drawn[:, first:] / masses(self.rows)[:, None]
            return shares[:, None]

        return Weighted(estimates, unpacked(self.rows), of)

    def units(self) -> Units:
        kind = "presence against background" if self.is_sampled else "sites of presences"
        outcome = Outcome(kind, [PRESENT, *[EFFORT] * (EFFORT in self.rows)])
        rows = self.rows if self.is_sampled else self.rows[self._is_present]
        return Units(outcome, rows, self._log_likelihood, self._response)

    def _response(self) -> Response:
        """Whether a site is a presence; or if only the presences count, their first variable."""
        if not self.is_sampled:
            name = next(iter(self.inputs))
            return whole_data(self).response(name, lambda rows: as_numbers(rows)[name])
        sites = np.arange(len(self.rows)).repeat(self.rows[COUNT].astype(int))

        def draw(lam: Array, rng: np.random.Generator) -> Array:
            eta = self.features @ self.design.weights(lam) + self.log_effort
            return (rng.logistic(size=len(sites)) < eta[sites]).astype(np.int8)

        return Response("presence", self._is_present[sites].astype(np.int8), draw)

    def _log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        lams = self.design.weights(lams)

        def eta(rows: Array) -> Array:
            return self.features[rows] @ lams.T + self.log_effort[rows, None]

        if self.is_sampled:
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
        self, estimates: Estimates, variables: Sequence[str] | None = None, alone: bool = False
    ) -> pd.DataFrame:
        """The mean suitability of the sites near each value of a variable.

        If it moves `alone`, the others stay at their typical values among presences.
        """
        estimates = estimates.thinned(1000)
        rows, labels = self.profiles(
            self._variables(estimates, variables), representative(self.rows[self._is_present], 5000)
        )
        niche, sites = self.niche(estimates.stack), representative(self.rows, 10_000)
        values = niche.suitability.at(rows if alone else sites)
        table = estimates.summarize(values if alone else _nearness(labels, sites) @ values)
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

    def key_figures(self, estimates: Estimates) -> pd.DataFrame:
        """Nobody reads the coefficients of a species model."""
        try:
            auc = self.validation(estimates)["auc"].mean()
        except InputError:
            auc = np.nan
        return pd.DataFrame({"quantity": ["held-out AUC"], "map": auc})

    def _refitted(self, train: pd.DataFrame) -> presence_validation.Refit:
        """Suitability is NaN at a site with a label that `train` lacks."""
        spec = self.spec.model_copy(update={"output": "cloglog"})
        prepared = self._prepare(spec, train, self.formula, self.feature_classes, self._power)
        family, problem = prepared.family, prepared.problem
        assert problem
        assert isinstance(family, Presence)
        prior = choose_prior(problem, spec, family.parameters)
        mode = empirical_bayes(problem.likelihood, prior, problem.start)[0]
        niche = family.niche(prior.lam(mode.point)[None])

        def suitability(sites: pd.DataFrame) -> Array:
            rows = read_inputs(Reader(Table(sites, "the fold")), family.inputs)[0]
            return niche.suitability.at(rows)[:, 0]

        return presence_validation.Refit(suitability, family.thresholds(niche, 0.1)[0])


def _nearness(labels: pd.DataFrame, sites: pd.DataFrame) -> Array:
    """For each variable and value in `labels`, weights on the sites that add up to 1."""
    logs = []
    for name, own in labels.groupby("variable", sort=False):
        if own["kind"].iloc[0] == "level":
            logs += [np.where(sites[name] == value, 0, -np.inf) for value in own["value"]]
        else:
            values = own["value"].to_numpy(float)
            gaps = (values[:, None] - sites[name].to_numpy()) / (_BANDWIDTH * np.ptp(values))
            logs += list(-(gaps**2) / 2)
    with np.errstate(invalid="ignore"):
        return softmax(logs, axis=1)
