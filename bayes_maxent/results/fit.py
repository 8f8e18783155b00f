"""A fit: plain data, and the tables that follow from it."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_maxent import limits
from bayes_maxent.arrays import Array, serial_blas
from bayes_maxent.checks.loo import Loo, loo
from bayes_maxent.checks.predictive import predictive_check
from bayes_maxent.checks.sensitivity import prior_sensitivity
from bayes_maxent.data.tables import TableLike
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.families.base import Family
from bayes_maxent.families.estimates import Estimates
from bayes_maxent.files import PathLike
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.results import simulation, storage
from bayes_maxent.results.prediction import LayerFiles, predict_layers, predict_table
from bayes_maxent.results.record import MaximumLikelihood, Record
from bayes_maxent.spec import Spec

_FEWEST_DRAWS = 20


class FitWarning(UserWarning):
    """The draws failed their checks, or some rows could not be predicted."""


@dataclass(frozen=True, eq=False)
class Fit:
    family: Family
    record: Record
    idata: xr.DataTree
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
        if (found := self.diagnostics) is None:
            return "There is no posterior, only point estimates."
        if not found.ok:
            return " ".join(
                ["DO NOT TRUST THE POSTERIOR: sampling failed its checks.", *found.problems()]
            )
        ess = min(found.min_ess_bulk, found.min_ess_tail)
        if found.method == "importance":
            return (
                f"Importance sampling passed its checks: Pareto k {found.pareto_k:.2f}, ESS at "
                f"least {ess:,.0f}."
            )
        return (
            f"Sampling passed its checks: R-hat at most {found.max_r_hat:.3f}, ESS at least "
            f"{ess:,.0f}, no divergences."
        )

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
            self.idata[group]["lam"].to_numpy().reshape(-1, size)
            if group in self.idata
            else np.empty((0, size))
        )

    def estimates(self, prob: float = 0.9) -> Estimates:
        points = (self.idata["estimates"][name].to_numpy() for name in ("ml", "map"))
        ml, mode = (None if np.isnan(point).any() else point for point in points)
        return Estimates(ml, mode, self._draws(), prob)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """ML, MAP and posterior side by side, one row a parameter, in the user's units."""
        estimates, stored = self.estimates(prob), self.idata["estimates"].to_dataset().to_pandas()
        table = pd.concat(
            [
                pd.DataFrame(self.family.parameters, columns=["name", "class"]),
                estimates.summarize(estimates.stack.T),
            ],
            axis=1,
        )
        table.insert(3, "ml_se", stored["ml_se"].to_numpy())
        table.insert(
            6, "sd", estimates.draws.std(axis=0, ddof=1) if len(estimates.draws) else np.nan
        )
        table = table.assign(
            **{name: stored[name].to_numpy() for name in ("r_hat", "ess_bulk", "ess_tail")}
        )
        return table.set_axis(list(stored.index))

    def to_dict(self, prob: float = 0.9) -> dict[str, Any]:
        """The summary and the facts around it, as `summary --json` prints them."""
        diagnostics = self.diagnostics and {
            "ok": self.ok,
            "problems": self.diagnostics.problems(),
            **self.diagnostics.model_dump(),
        }
        facts = {
            "verdict": self.verdict,
            "model": self.spec.model,
            "description": self.family.description(),
            "n": self.family.n,
            "prior": self.record.prior,
            "ml": self.ml.model_dump(),
            "diagnostics": diagnostics,
            "notices": self.notices,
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
        if unknown := options.keys() - list(signature(compute).parameters)[1:]:
            raise InputError(f"The quantity {name!r} has no option {min(unknown)!r}.")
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
        family, estimates = self.family.predicting(**options), self.estimates(prob)
        with serial_blas():
            predictions, notices = predict_table(
                family, estimates.thinned(_enough(draws) or len(estimates.draws)), rows, layers
            )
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
        estimates = self.estimates(prob).thinned(_enough(draws) or 400)
        with serial_blas():
            bands, notices = predict_layers(
                self.family.predicting(**options), estimates, layers, path, self.inputs
            )
        self._warn(notices)
        return bands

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
        with serial_blas():
            return loo(self.family, self.estimates())

    def loo(self) -> Loo:
        """Leave-one-out cross-validation over individuals."""
        return self._loo

    def predictive_check(self, group: str = "posterior", prob: float = 0.9) -> pd.DataFrame:
        """Statistics of the data beside those of data simulated from the "posterior" or "prior"."""
        with serial_blas():
            return predictive_check(self.family, self.estimates(prob), self._draws(group))

    def sensitivity(self) -> pd.DataFrame:
        """Each parameter's dependence on the prior, by power-scaling. Above 0.05 it matters."""
        if self.diagnostics is None:
            raise InputError("Sensitivity to the prior needs a posterior.")
        draws = self.idata["posterior"]["lam"]
        found = prior_sensitivity(draws.to_numpy(), self.idata["log_prior"]["lam"].to_numpy())
        return pd.DataFrame({"parameter": draws["parameter"].to_numpy(), "sensitivity": found})

    def with_log_likelihood(self) -> xr.DataTree:
        """`idata` with each individual's log-likelihood, for ArviZ's own `loo`."""
        if self.diagnostics is None or self.family.rows.empty:
            raise InputError("A pointwise log-likelihood needs a posterior, fitted to data.")
        counts, draws = self.family.unit_counts().astype(np.int64), self._draws()
        limits.require(
            int(counts.sum()) * len(draws), limits.CELLS, "draws × individuals", "Use `loo()`."
        )
        values = np.repeat(
            self.family.log_likelihood(draws)(np.arange(len(counts))), counts, axis=0
        )
        posterior, tree = self.idata["posterior"], self.idata.copy()
        shaped = values.T.reshape(*posterior["lam"].shape[:2], -1)
        coords = {name: posterior[name].to_numpy() for name in ("chain", "draw")}
        tree["log_likelihood"] = xr.Dataset(
            {"observed": (("chain", "draw", "individual"), shaped)}, coords
        )
        return tree

    def save(self, path: PathLike) -> None:
        storage.write(self.idata, path, self.inputs)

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
        table = self.summary(prob).loc[:, "ml":"upper"].dropna(axis=1, how="all")
        return table.rename(
            columns={"lower": f"{50 - 50 * prob:g}%", "upper": f"{50 + 50 * prob:g}%"}
        )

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
    return Fit(*storage.read(path))


def _enough(draws: int | None) -> int | None:
    if draws is not None and not (isinstance(draws, int | np.integer) and draws >= _FEWEST_DRAWS):
        raise InputError(
            f"`draws` is how many posterior draws to use, at least {_FEWEST_DRAWS}, not {draws!r}."
        )
    return draws


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nulls(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
