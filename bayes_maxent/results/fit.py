"""A fit: plain data, and the tables that follow from it."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_maxent import limits
from bayes_maxent.arrays import Array, serial_blas
from bayes_maxent.checks.clusters import by_cluster
from bayes_maxent.checks.loo import Loo, loo
from bayes_maxent.checks.predictive import predictive_check
from bayes_maxent.checks.sensitivity import prior_sensitivity
from bayes_maxent.checks.whole_groups import by_group
from bayes_maxent.data.tables import Table, TableLike, read_table
from bayes_maxent.errors import InputError, listing, require_options, suggestion
from bayes_maxent.families.base import Family, Resampled, Units
from bayes_maxent.families.estimates import Estimates, thinned
from bayes_maxent.families.predictors import Predictor
from bayes_maxent.files import LayerFiles, PathLike
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.model_file import parse_question
from bayes_maxent.results import printing, simulation, storage
from bayes_maxent.results.assembly import ROBUST, UNADJUSTED
from bayes_maxent.results.individuals import individual_groups, log_likelihood_group
from bayes_maxent.results.prediction import (
    features_of,
    predict_draws,
    predict_layers,
    predict_table,
)
from bayes_maxent.results.questions.answers import answers, own_tables
from bayes_maxent.results.record import (
    MADE_ROBUST,
    OWN_PRIOR,
    TOO_NARROW,
    MaximumLikelihood,
    Record,
    is_of_method,
)
from bayes_maxent.results.stored_draws import StoredDraws
from bayes_maxent.spec import Question, Spec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_DRAWS = 20
_DRAWS_OF_A_MAP = 400


class FitWarning(UserWarning):
    """The draws failed their checks, or some rows could not be predicted."""


@dataclass(frozen=True, eq=False)
class Fit:
    family: Family
    record: Record
    tree: xr.DataTree  # what is saved
    inputs: list[Path] = field(default_factory=list)  # files that no output may overwrite

    @property
    def spec(self) -> Spec:
        return self.family.spec

    @property
    def ml(self) -> MaximumLikelihood:
        return self.record.ml

    @property
    def diagnostics(self) -> Diagnostics | None:
        return self.record.diagnostics

    @property
    def notices(self) -> list[str]:
        return self.record.notices

    @property
    def has_stated_prior(self) -> bool:
        is_own = (self.record.prior or "").startswith(OWN_PRIOR)
        return is_own or self.spec.has_stated_prior

    @property
    def ok(self) -> bool:
        return self.diagnostics is None or self.diagnostics.ok

    @property
    def verdict(self) -> str:
        sampling = "There is no posterior, only point estimates."
        return (self.diagnostics.verdict() if self.diagnostics else sampling) + self.caveat

    @property
    def caveat(self) -> str:
        """What follows the verdict on the sampling, if anything does."""
        if (ratio := self.record.too_narrow_by) is None:
            return (
                self.family.caveat(self.estimates()) if isinstance(self.family, Resampled) else ""
            )
        return f" But the model's own intervals are too narrow, by a factor of up to {ratio:.1f}."

    @cached_property
    def robust(self) -> "Fit":
        """With the robust draws as its posterior, if the model's own are too narrow."""
        if ROBUST not in self.tree.children:
            return self
        groups = {name: group.to_dataset() for name, group in self.tree.children.items()}
        groups |= {UNADJUSTED: groups["posterior"], "posterior": groups.pop(ROBUST)}
        spec = self.spec.replace(robust=True)
        notices = [notice for notice in self.notices if not notice.startswith(TOO_NARROW)]
        record = self.record.replace(too_narrow_by=None, notices=[*notices, MADE_ROBUST])
        family = self.family.replace(spec=spec)
        return Fit(family, record, storage.to_tree(groups, family, record), self.inputs)

    @property
    def _stored(self) -> StoredDraws:
        return StoredDraws(self.family, self.tree)

    def _left_out(self, by: str | None) -> Units:
        """What cross-validation leaves out in turn."""
        names = [grouping.name for grouping in self.family.groups.groupings]
        if by in names:
            return by_group(self.family, names.index(by))
        if by not in (None, "row"):
            hint = suggestion(by, [*names, "row"])
            raise InputError(f"Cross-validation cannot leave out {by!r}. {hint}")
        units = self.family.units()
        return by_cluster(units) if self.spec.is_clustered else units

    @cached_property
    def idata(self) -> xr.DataTree:
        """For ArviZ. `log_likelihood` and `posterior_predictive` are computed on first use."""
        tree = self.tree.copy()
        if self.diagnostics and self.family.has_observations:
            units = self.family.units()
            if (
                units.counts.sum() * self.chains[..., 0].size <= limits.CELLS
                and self._stored.are_whole
            ):
                groups = individual_groups(units, self._stored.whole(), self.spec.sampler.seed)
                name = str(next(iter(groups["observed_data"])))
                groups["log_likelihood"] = log_likelihood_group(
                    self._left_out(None),
                    self._stored.whole(self._stored.sampled),
                    name,
                    "cluster" if self.spec.cluster else "individual",
                )
                for group, dataset in groups.items():
                    tree[group] = dataset
        return tree

    @property
    def chains(self) -> Array:
        """The posterior draws of the summary's parameters, as (chains, draws, parameters)."""
        return self._stored.listed()

    def remarks(self) -> list[str]:
        """What every output repeats after the verdict."""
        if self.ml.exists:
            return self.notices
        return [self.family.without_ml(listing(self.ml.diverging)), *self.notices]

    def cautions(self) -> list[str]:
        """The remarks that could change a decision.

        Nobody reads the coefficients of a species model, so it does not matter if ML has none.
        """
        remarks = self.notices if self.spec.model == "presence" else self.remarks()
        return [remark for remark in remarks if not is_of_method(remark)]

    def estimates(self, prob: float = 0.9) -> Estimates:
        return self._stored.estimates(prob)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """ML, MAP and posterior side by side, one row a parameter, in the user's units."""
        return self._stored.summary(prob)

    def to_dict(self, prob: float = 0.9) -> dict[str, Any]:
        """The summary and the facts around it, as `summary --json` prints them."""
        facts = {
            "verdict": self.verdict,
            "model": self.spec.model,
            "description": self.family.description(),
            "n": self.family.n,
            "prior": self.record.prior,
            "ml": self.ml.model_dump(),
            "diagnostics": self.diagnostics and self.diagnostics.to_dict(),
            "notices": self.notices,
            "too_narrow_by": self.record.too_narrow_by,
            "interval": prob,
            "parameters": self.summary(prob).to_dict("records"),
        }
        return _with_nulls(facts)

    @property
    def quantities(self) -> list[str]:
        return ["answers"] * bool(self.spec.questions) + self.family.quantities()

    def quantity(self, name: str, prob: float = 0.9, **options: Any) -> pd.DataFrame:
        """One of `quantities`, such as "odds_ratios" or "entropy", with intervals."""
        if name not in self.quantities:
            raise InputError(
                f"This fit has no quantity {name!r}. {suggestion(name, self.quantities)}"
            )
        compute = self._answers if name == "answers" else getattr(self.family, name)
        require_options(compute, options, f"The quantity {name!r}")
        with serial_blas():
            return compute(self.estimates(prob), **options)

    def _answers(self, estimates: Estimates) -> pd.DataFrame:
        if (prob := estimates.prob) not in self._known_answers:
            tables = own_tables(self.family)
            self._known_answers[prob] = self._answered(self.spec.questions, tables, prob)
        return self._known_answers[prob].copy()

    @cached_property
    def _known_answers(self) -> dict[float, pd.DataFrame]:
        return {}

    def _answered(
        self, questions: dict[str, Question], tables: dict[str, Table], prob: float
    ) -> pd.DataFrame:
        note = "the interval is robust" * (self.robust is not self)
        with serial_blas():
            return answers(self.family, self.robust.estimates(prob), questions, tables, note)

    def ask(
        self, prob: float = 0.9, rows: TableLike | None = None, **question: Any
    ) -> pd.DataFrame:
        """One question, with its answer at ML, at the MAP and under the posterior.

        Args:
            prob: The probability of the interval.
            rows: A table to average over, in place of the fitted rows.
            **question: One of `parameters`, `contrast`, `average`, `elasticity`, `expect` and
                `quantile`; and any of `scale`, `of`, `by`, `where`, `weights` and `effect`.
        """
        asked = parse_question(question, has_rows=rows is not None)
        if asked.between:
            raise InputError("`between` compares two fits, so ask it of the fits of `each`.")
        inputs = list(self.family.main_design.inputs)
        tables = {} if rows is None else {"": read_table(rows, inputs)}
        self._warn([])
        return self._answered({"": asked}, tables, prob).drop(columns="question")

    def predict_draws(
        self, rows: TableLike, draws: int | None = None, **options: Any
    ) -> xr.DataArray:
        """What `predict` summarizes, by `chain`, `draw` and `row`. `draws` counts all chains'."""
        if self.diagnostics is None:
            raise InputError("This fit has no posterior, and so no draws.")
        whole = self._stored.whole()
        kept = min(_stated_draws(draws, limits.DRAWN_VALUES) // len(whole) or 1, whole.shape[1])
        whole = whole[:, np.linspace(0, whole.shape[1] - 1, kept).astype(int)]
        estimates = Estimates(None, None, whole.reshape(-1, whole.shape[-1]))
        require_options(self.family.predictor, options, f"A {self.spec.model} model")
        with serial_blas():
            predictor = self.family.predictor(estimates, **options)
            chains = len(whole) if len(predictor.estimates.draws) == len(estimates.draws) else 1
            drawn, notices = predict_draws(self.family, predictor, rows, chains)
        self._warn(notices)
        return drawn

    @property
    def plots(self) -> list[str]:
        """The names of the report's figures."""
        from bayes_maxent.reporting import figures

        return figures.names(self)

    def plot(self, name: str, prob: float = 0.9) -> "Figure":
        """One of `plots`, as a matplotlib figure."""
        from bayes_maxent.reporting import figures

        self._warn([])
        return figures.figure(self, name, prob)

    def table(
        self, name: str = "parameters", path: PathLike | None = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """The parameters or a quantity, worded for a paper. `path` ends in .md, .tex or .xlsx."""
        from bayes_maxent.reporting.paper import Paper

        self._warn([])
        paper = Paper.of(self, name, prob)
        if path is not None:
            paper.write(path, self.inputs)
        return paper.text

    def predict(
        self,
        rows: TableLike,
        prob: float = 0.9,
        draws: int | None = None,
        layers: LayerFiles | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Every row, in order, followed by `ml`, `map`, `mean`, `lower` and `upper`.

        With `layers`, the variables are read from them at each row's coordinates.
        """
        with serial_blas():
            predictor = self._predictor(prob, draws, limits.DRAWN_VALUES, options)
            predictions, notices = predict_table(self.family, predictor, rows, layers)
        self._warn(notices)
        return predictions if isinstance(rows, pd.DataFrame) else predictions.reset_index(drop=True)

    def predict_map(
        self,
        layers: LayerFiles,
        path: PathLike,
        prob: float = 0.9,
        draws: int | None = None,
        **options: Any,
    ) -> list[str]:
        """Write a GeoTIFF from a file for each variable, or a folder of them; name its bands."""
        with serial_blas():
            predictor = self._predictor(prob, draws, _DRAWS_OF_A_MAP, options)
            bands, notices = predict_layers(
                self.family, predictor, self.diagnostics is not None, layers, path, self.inputs
            )
        self._warn(notices)
        return bands

    def map_range(
        self,
        layers: LayerFiles,
        path: PathLike,
        future: LayerFiles | None = None,
        study_area: PathLike | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Write a GeoTIFF of a species' range, or of its change in a `future`. Returns its size.

        Args:
            layers: A file for each variable, their folder, or a file of bands.
            path: A .tif file.
            future: Other layers on the same grid.
            study_area: A GeoJSON file, a raster mask, or "everywhere".
            **options: `omission`, the share of presences that the range may leave out (0.1), or a
                fixed `threshold` on suitability; `prob`; and `draws`.
        """
        from bayes_maxent.results.ranges import map_ranges

        sizes, notices = map_ranges(
            {"": self}, layers, path, future, study_area, self.inputs, options
        )
        self._warn(notices)
        return sizes.drop(columns="species")

    def _predictor(
        self, prob: float, draws: int | None, usual: int, options: dict[str, Any]
    ) -> Predictor:
        require_options(self.family.predictor, options, f"A {self.spec.model} model")
        return self.family.predictor(
            self.estimates(prob).thinned(_stated_draws(draws, usual)), **options
        )

    def weights(self) -> Array:
        """Of a reweighting: one for each row of the table, in order; NaN if it was left out."""
        return self._weights(0)[:, 0]

    def replicate_weights(self, count: int = 80) -> Array:
        """As (rows, count). An estimate's variance is 4 times that of its replicates."""
        if not (isinstance(count, int | np.integer) and count >= 2):
            raise InputError(f"There must be two replicates or more, not {count!r}.")
        return self._weights(count)[:, 1:]

    def _weights(self, replicates: int) -> Array:
        if not isinstance(self.family, Resampled):
            raise InputError(f"A {self.spec.model} model gives no weights. Use `model: reweight`.")
        self._warn([])
        with serial_blas():
            return self.family.weights(self.estimates(), replicates)

    def features(self, rows: TableLike) -> pd.DataFrame:
        """f(x) for new rows, as the PyMC model's `features` holds it for the fitted ones."""
        return features_of(self.family, rows)

    def _warn(self, notices: list[str]) -> None:
        for notice in [self.verdict] * (not self.ok) + notices:
            warnings.warn(notice, FitWarning, stacklevel=3)

    def simulate(
        self,
        n: int | None = None,
        lam: simulation.Lambda | None = None,
        seed: int = 1,
        given: str | None = None,
    ) -> pd.DataFrame:
        """One data set, at one draw from the posterior or at `lam`. `given` fixes the class."""
        rng, estimates = np.random.default_rng(seed), self.estimates()
        if lam is None:
            vector = rng.choice(estimates.draws) if len(estimates.draws) else estimates.centre
            self._warn([])
        else:
            vector = simulation.as_vector(self.family, lam, rng)
        return simulation.simulate(self.family, vector, n, rng, given)

    @cached_property
    def _loos(self) -> dict[str | None, Loo]:
        return {}

    def loo(self, by: str | None = None) -> Loo:
        """Leave-one-out cross-validation: of individuals, or of whole clusters or groups.

        Args:
            by: A grouping to leave out, or "row". By default the one with the most levels.
        """
        if self.diagnostics is None or not self.family.has_observations:
            raise InputError("Cross-validation needs a posterior, and a model of observed rows.")
        by = by or next((own.name for own in self.family.groups.groupings), "row")
        if by not in self._loos:
            units = self._left_out(by)
            draws = thinned(self._stored.flat(self._stored.sampled), units.most_draws)
            with serial_blas():
                self._loos[by] = loo(units.counts, units.log_likelihood, draws)
        return self._loos[by]

    def predictive_check(self, group: str = "posterior", prob: float = 0.9) -> pd.DataFrame:
        """Statistics of the data beside those of data simulated from the "posterior" or "prior"."""
        with serial_blas():
            return predictive_check(self.family, self.estimates(prob), self._stored.flat(group))

    def sensitivity(self) -> pd.DataFrame:
        """Each parameter's dependence on the prior, by power-scaling. Above 0.05 it matters."""
        if "log_prior" not in self.tree.children:
            raise InputError("Sensitivity to the prior needs a posterior, with its log prior.")
        log_prior, labels = self.tree["log_prior"]["lam"], [p.label for p in self.family.listed]
        found = prior_sensitivity(self._stored.listed(self._stored.sampled), log_prior.to_numpy())
        return pd.DataFrame({"parameter": labels, "sensitivity": found})

    def with_log_likelihood(self) -> xr.DataTree:
        """`idata`, if it has the pointwise log-likelihood; otherwise an error says why not."""
        if self.diagnostics is None or not self.family.has_observations:
            raise InputError("A pointwise log-likelihood needs a posterior, fitted to data.")
        size = int(self.family.units().counts.sum()) * self.chains[..., 0].size
        limits.require(size, limits.CELLS, "draws × individuals", "Use `loo()`.")
        if not self._stored.are_whole:
            raise InputError("So many group effects are not kept at every draw. Use `loo()`.")
        return self.idata.copy()

    def save(self, path: PathLike) -> None:
        storage.write(self.tree, path, self.inputs)

    def description(self) -> str:
        return self.family.description()

    def text(self, prob: float = 0.9, most_rows: int | None = None) -> str:
        return printing.as_text(self, prob, most_rows)

    def __repr__(self) -> str:
        return self.text(most_rows=60)

    def _repr_html_(self) -> str:
        return printing.as_html(self)


def _stated_draws(draws: int | None, usual: int) -> int:
    if draws is not None and not (isinstance(draws, int | np.integer) and draws >= _FEWEST_DRAWS):
        raise InputError(
            f"`draws` is how many posterior draws to use, at least {_FEWEST_DRAWS}, not {draws!r}."
        )
    return draws or usual


def load_fit(path: PathLike) -> Fit:
    tree = storage.read(path)
    return Fit(*storage.from_tree(tree, Path(path).name), tree)


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nulls(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
