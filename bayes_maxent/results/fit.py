"""A fit: plain data, and the tables that follow from it."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_maxent import limits
from bayes_maxent.arrays import Array, serial_blas
from bayes_maxent.checks.clusters import by_cluster
from bayes_maxent.checks.loo import Loo, loo
from bayes_maxent.checks.predictive import predictive_check
from bayes_maxent.checks.sensitivity import prior_sensitivity
from bayes_maxent.data.tables import TableLike
from bayes_maxent.errors import InputError, listing, require_options, suggestion
from bayes_maxent.families.base import Family, Units
from bayes_maxent.families.estimates import Estimates, interval, thinned
from bayes_maxent.families.predictors import Predictor
from bayes_maxent.files import PathLike
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.results import simulation, storage
from bayes_maxent.results.assembly import ROBUST, UNADJUSTED
from bayes_maxent.results.individuals import individual_groups, log_likelihood_group
from bayes_maxent.results.prediction import LayerFiles, features_of, predict_layers, predict_table
from bayes_maxent.results.record import MADE_ROBUST, TOO_NARROW, MaximumLikelihood, Record
from bayes_maxent.spec import Spec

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
            return ""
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
    def _sampled(self) -> str:
        """The group with the sampler's own draws, which importance sampling needs."""
        return UNADJUSTED if UNADJUSTED in self.tree.children else "posterior"

    def _left_out(self) -> Units:
        """What cross-validation leaves out in turn."""
        units = self.family.units()
        return by_cluster(units) if self.spec.cluster or self.spec.sampling_weights else units

    @cached_property
    def idata(self) -> xr.DataTree:
        """For ArviZ. `log_likelihood` and `posterior_predictive` are computed on first use."""
        tree = self.tree.copy()
        if self.diagnostics and len(self.family.rows):
            units, lam = self.family.units(), tree["posterior"].to_dataset()["lam"]
            if units.counts.sum() * len(self._draws()) <= limits.CELLS:
                groups = individual_groups(units, lam, self.spec.sampler.seed)
                name = str(next(iter(groups["observed_data"])))
                groups["log_likelihood"] = log_likelihood_group(
                    self._left_out(),
                    tree[self._sampled].to_dataset()["lam"],
                    name,
                    "cluster" if self.spec.cluster else "individual",
                )
                for group, dataset in groups.items():
                    tree[group] = dataset
        return tree

    @property
    def chains(self) -> Array:
        """The posterior draws of λ, as (chains, draws, parameters)."""
        return self.tree["posterior"]["lam"].to_numpy()

    def remarks(self) -> list[str]:
        """What every output repeats after the verdict."""
        if self.ml.exists:
            return self.notices
        missing = (
            "Maximum likelihood does not exist: the likelihood keeps rising along "
            f"{listing(self.ml.diverging)}"
        )
        return [f"{missing}. Only the prior keeps that finite", *self.notices]

    def _draws(self, group: str = "posterior") -> Array:
        size = len(self.family.parameters)
        return (
            self.tree[group]["lam"].to_numpy().reshape(-1, size)
            if group in self.tree
            else np.empty((0, size))
        )

    def estimates(self, prob: float = 0.9) -> Estimates:
        points = (self.tree["estimates"][name].to_numpy() for name in ("ml", "map"))
        ml, mode = (None if np.isnan(point).any() else point for point in points)
        return Estimates(ml, mode, self._draws(), prob)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """ML, MAP and posterior side by side, one row a parameter, in the user's units."""
        estimates, stored = self.estimates(prob), self.tree["estimates"].to_dataset().to_pandas()
        table = pd.concat(
            [
                pd.DataFrame(
                    [(p.name, p.of_class) for p in self.family.parameters],
                    columns=["name", "class"],
                ),
                estimates.summarize(estimates.stack.T),
            ],
            axis=1,
        )
        table["ml"] = stored["ml"].to_numpy()  # collinear parameters may have none
        table.insert(3, "ml_se", stored["ml_se"].to_numpy())
        table.insert(
            6, "sd", estimates.draws.std(axis=0, ddof=1) if len(estimates.draws) else np.nan
        )
        if len(robust := self._draws(ROBUST)):
            table["robust_sd"] = robust.std(axis=0, ddof=1)
            table[["robust_lower", "robust_upper"]] = interval(robust.T, prob)
        table = table.assign(
            **{name: stored[name].to_numpy() for name in ("r_hat", "ess_bulk", "ess_tail")}
        )
        return table.set_axis(list(stored.index))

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
        return self.family.quantities()

    def quantity(self, name: str, prob: float = 0.9, **options: Any) -> pd.DataFrame:
        """One of `quantities`, such as "odds_ratios" or "entropy", with intervals."""
        if name not in self.quantities:
            raise InputError(
                f"This fit has no quantity {name!r}. {suggestion(name, self.quantities)}"
            )
        compute = getattr(self.family, name)
        require_options(compute, options, f"The quantity {name!r}")
        with serial_blas():
            return compute(self.estimates(prob), **options)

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
            predictor = self._predictor(prob, draws, len(self._draws()), options)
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

    def _predictor(
        self, prob: float, draws: int | None, usual: int, options: dict[str, Any]
    ) -> Predictor:
        if draws is not None and not (
            isinstance(draws, int | np.integer) and draws >= _FEWEST_DRAWS
        ):
            raise InputError(
                f"`draws` is how many posterior draws to use, at least {_FEWEST_DRAWS}, "
                f"not {draws!r}."
            )
        require_options(self.family.predictor, options, f"A {self.spec.model} model")
        return self.family.predictor(self.estimates(prob).thinned(draws or usual), **options)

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
            lam = rng.choice(estimates.draws) if len(estimates.draws) else estimates.centre
            self._warn([])
        return simulation.simulate(
            self.family, simulation.as_vector(self.family, lam), n, rng, given
        )

    @cached_property
    def _loo(self) -> Loo:
        if self.diagnostics is None or self.family.rows.empty:
            raise InputError(
                "Cross-validation needs a posterior, fitted to data and not to moments."
            )
        units = self._left_out()
        draws = thinned(self._draws(self._sampled), units.most_draws)
        with serial_blas():
            return loo(units.counts, units.log_likelihood, draws)

    def loo(self) -> Loo:
        """Leave-one-out cross-validation over individuals, or over clusters if there are any."""
        return self._loo

    def predictive_check(self, group: str = "posterior", prob: float = 0.9) -> pd.DataFrame:
        """Statistics of the data beside those of data simulated from the "posterior" or "prior"."""
        with serial_blas():
            return predictive_check(self.family, self.estimates(prob), self._draws(group))

    def sensitivity(self) -> pd.DataFrame:
        """Each parameter's dependence on the prior, by power-scaling. Above 0.05 it matters."""
        if "log_prior" not in self.tree.children:
            raise InputError("Sensitivity to the prior needs a posterior, with its log prior.")
        draws = self.tree[self._sampled]["lam"]
        found = prior_sensitivity(draws.to_numpy(), self.tree["log_prior"]["lam"].to_numpy())
        return pd.DataFrame({"parameter": draws["parameter"].to_numpy(), "sensitivity": found})

    def with_log_likelihood(self) -> xr.DataTree:
        """`idata`, if it has the pointwise log-likelihood; otherwise an error says why not."""
        if self.diagnostics is None or self.family.rows.empty:
            raise InputError("A pointwise log-likelihood needs a posterior, fitted to data.")
        size = int(self.family.units().counts.sum()) * len(self._draws())
        limits.require(size, limits.CELLS, "draws × individuals", "Use `loo()`.")
        return self.idata.copy()

    def save(self, path: PathLike) -> None:
        storage.write(self.tree, path, self.inputs)

    def description(self) -> str:
        return self.family.description()

    def _heading(self) -> list[str]:
        prior = [f"Prior: {self.record.prior}."] if self.record.prior else []
        return [
            self.verdict,
            self.family.description(),
            f"Model: {self.family.equation()}",
            *prior,
            *(f"{remark}." for remark in self.remarks()),
        ]

    def _shown(self, prob: float = 0.9) -> pd.DataFrame:
        table = self.summary(prob).loc[:, "ml":"r_hat"].drop(columns="r_hat")
        ends = {"lower": f"{50 - 50 * prob:g}%", "upper": f"{50 + 50 * prob:g}%"}
        if "robust_sd" in table:
            table = table.drop(columns=list(ends))
            ends = {f"robust_{end}": f"robust {share}" for end, share in ends.items()}
        return table.dropna(axis=1, how="all").rename(columns=ends)

    def text(self, prob: float = 0.9, most_rows: int | None = None) -> str:
        table = self._shown(prob).to_string(float_format="{:.4g}".format, max_rows=most_rows)
        return "\n".join([*self._heading(), "", table])

    def __repr__(self) -> str:
        return self.text(most_rows=60)

    def _repr_html_(self) -> str:
        verdict, *rest = map(escape, self._heading())
        table = self._shown().to_html(float_format="{:.4g}".format, max_rows=60)
        ignore = "tex2jax_ignore mathjax_ignore"  # a notebook would typeset labels such as $5_$10
        heading = f"<p><strong>{verdict}</strong><br>{'<br>'.join(rest)}</p>"
        return f'<div class="{ignore}">{heading}{table}</div>'


def load(path: PathLike) -> Fit:
    tree = storage.read(path)
    return Fit(*storage.from_tree(tree, Path(path).name), tree)


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nulls(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
