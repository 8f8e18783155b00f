"""The draws of any model, as ArviZ holds them, with as much of a fit's interface as applies."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_maxent.arrays import Array
from bayes_maxent.checks.loo import Loo, loo
from bayes_maxent.checks.predictive import against_replicates
from bayes_maxent.checks.sensitivity import prior_sensitivity
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.density.base import shape_statistics
from bayes_maxent.families.estimates import Estimates, thinned
from bayes_maxent.files import PathLike
from bayes_maxent.inference.draws import as_columns, judge, statistics_of, total_of
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.results import storage
from bayes_maxent.results.fit import Fit

_REPLICATES = 200
_MOST_LISTED = 30


@dataclass(frozen=True, eq=False)
class AnyPosterior:
    tree: xr.DataTree
    inputs: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not (self.has("posterior") or self.has("prior")) or not self._columns[0]:
            raise InputError(
                "The tree has no draws by `chain` and `draw` in `posterior` or `prior`."
            )

    def has(self, group: str) -> bool:
        return group in self.tree.children and bool(self.tree[group].data_vars)

    @property
    def title(self) -> str:
        return self.tree.attrs.get("title", "A posterior" if self.has("posterior") else "A prior")

    @cached_property
    def _drawn(self) -> xr.Dataset:
        return self.tree["posterior" if self.has("posterior") else "prior"].to_dataset()

    @cached_property
    def _finite(self) -> xr.Dataset:
        """What the verdict covers. A derived quantity may overflow in some draws."""
        numbers = self._drawn[[n for n, own in self._drawn.items() if own.dtype.kind in "biuf"]]
        finite = [name for name, values in numbers.items() if np.isfinite(values).all()]
        return numbers[finite] if finite else numbers

    @cached_property
    def _variables(self) -> xr.Dataset:
        """What is listed: not those with a value for each of many observations."""
        sizes = self.tree["observed_data"].sizes if self.has("observed_data") else {}
        rows = {dim for dim, size in sizes.items() if size > _MOST_LISTED}
        rest = self._finite.drop_dims(rows & set(self._finite.dims))
        if "lam" in rest and "parameter" in rest["lam"].dims:  # it was opened with `to_pymc`
            labels = set(map(str, rest["parameter"].to_numpy()))
            inner = [
                n
                for n in rest
                if n in ("u", "size", "direction", *labels) or str(n).endswith("_scaled")
            ]
            rest = rest.drop_vars(inner)
            rest = rest[sorted(rest, key=lambda name: name == "lam")]  # what was added comes first
        return rest if rest.data_vars else self._finite

    @cached_property
    def _columns(self) -> tuple[list[str], list[Array]]:
        return as_columns(self._variables)

    @cached_property
    def chains(self) -> Array:
        return np.concatenate(self._columns[1], axis=-1)

    @cached_property
    def _judged(self) -> tuple[Array, Diagnostics]:
        statistics = statistics_of(self.tree)
        unlisted = as_columns(self._finite.drop_vars(list(self._variables)))[1]
        found, diagnostics = judge(
            np.concatenate([self.chains, *unlisted], axis=-1),
            statistics,
            method="nuts" if "diverging" in statistics else "mcmc",
        )
        return found[:, : self.chains.shape[-1]], diagnostics

    @property
    def diagnostics(self) -> Diagnostics | None:
        return self._judged[1] if self.has("posterior") else None

    @property
    def ok(self) -> bool:
        return self.diagnostics is None or self.diagnostics.ok

    @property
    def verdict(self) -> str:
        return self.diagnostics.verdict() if self.diagnostics else "These are draws from a prior."

    def description(self) -> str:
        chains, draws, _ = self.chains.shape
        sentences = [
            f"{counted(chains, 'chain')} of {counted(draws, 'draw')} of {listing(self._variables)}."
        ]
        if unlisted := [name for name in self._finite if name not in self._variables]:
            sentences.append(f"Checked, but not listed: {listing(unlisted)}.")
        if unchecked := [name for name in self._drawn if name not in self._finite]:
            sentences.append(f"Left out, as not all finite numbers: {listing(unchecked)}.")
        return " ".join(sentences)

    def remarks(self) -> list[str]:
        return []

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        labels, draws = self._columns[0], self.chains.reshape(-1, self.chains.shape[-1])
        estimates = Estimates(None, None, draws, prob)
        table = estimates.summarize(estimates.stack.T).drop(columns=["ml", "map"])
        table.insert(0, "name", labels)
        table.insert(2, "sd", draws.std(axis=0, ddof=1))
        if self.diagnostics:
            table[["r_hat", "ess_bulk", "ess_tail"]] = self._judged[0].T
        return table.set_axis(labels)

    def to_dict(self, prob: float = 0.9) -> dict[str, Any]:
        parameters = self.summary(prob).replace([np.nan, np.inf], None).to_dict("records")
        diagnostics = self.diagnostics and self.diagnostics.to_dict()
        return {
            "verdict": self.verdict,
            "diagnostics": diagnostics,
            "interval": prob,
            "parameters": parameters,
        }

    def text(self, prob: float = 0.9, most_rows: int | None = None) -> str:
        table = self.summary(prob).loc[:, "mean":"upper"]
        shown = table.to_string(float_format="{:.4g}".format, max_rows=most_rows)
        return "\n".join([self.verdict, self.description(), "", shown])

    def loo(self) -> Loo:
        """Every value of every variable in `log_likelihood` is one observation."""
        values = np.concatenate(as_columns(self.tree["log_likelihood"].to_dataset())[1], axis=-1)
        values = values.reshape(-1, values.shape[-1]).T
        return loo(
            np.ones(len(values)),
            lambda draws: lambda units: values[np.ix_(units, draws)],
            np.arange(values.shape[1]),
        )

    def predictive_check(self, group: str = "posterior", prob: float = 0.9) -> pd.DataFrame:
        observed, drawn = self.tree["observed_data"], self.tree[f"{group}_predictive"]
        names = [name for name in observed.data_vars if name in drawn.data_vars][:4]
        if not names:
            raise InputError(f"No variable is in both `observed_data` and `{group}_predictive`.")

        def statistics(name: str, values: Array) -> dict[str, float]:
            return shape_statistics(pd.DataFrame({name: 1.0 * values.ravel()}), [name])

        tables = []
        for name in map(str, names):
            (values,) = as_columns(drawn.to_dataset()[[name]])[1]
            replicates = thinned(values.reshape(-1, values.shape[-1]), _REPLICATES)
            found = statistics(name, observed[name].to_numpy())
            table = against_replicates(found, [statistics(name, own) for own in replicates], prob)
            # An intercept matches the mean, and for 0/1 data that settles all the rest.
            is_binary = len(np.unique(replicates)) <= 2
            tables.append(
                table.assign(fitted=is_binary | (table["statistic"] == f"mean of {name}"))
            )
        return pd.concat(tables, ignore_index=True)

    def sensitivity(self) -> pd.DataFrame:
        found = prior_sensitivity(self.chains, total_of(self.tree["log_prior"]))
        return pd.DataFrame({"parameter": self._columns[0], "sensitivity": found})

    def save(self, path: PathLike) -> None:
        storage.write(self.tree, path, self.inputs)


def of_tree(tree: xr.DataTree, source: str = "The tree") -> Fit | AnyPosterior:
    if storage.is_fit(tree):
        return Fit(*storage.from_tree(tree, source), tree)
    return AnyPosterior(tree)
