"""A model as users hold it: a spec, where its tables are, and what can be done with both."""

import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayes_maxent import fitting
from bayes_maxent.arrays import serial_blas
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.tables import TableLike, is_frame
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families import family_of
from bayes_maxent.families.base import Addition, Prepared, Standalone
from bayes_maxent.files import PathLike
from bayes_maxent.model_file import as_plain, named_files, parse_spec, read_spec
from bayes_maxent.results import simulation
from bayes_maxent.results.fit import Fit, FitWarning
from bayes_maxent.results.questions.answers import with_question_tables
from bayes_maxent.spec import PriorSpec, Spec

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from bayes_maxent.checks.calibration import Calibration
    from bayes_maxent.each import Each
    from bayes_maxent.results.fits import Fits


class Model:
    """Takes the keys of a model file. Wherever that names a table, a DataFrame will do."""

    def __new__(cls, *arguments: Any, **keys: Any) -> Self:
        """A misspelled key is bad input like any other."""
        known = list(signature(cls.__init__).parameters)[1:]
        if cls is not Model and (unknown := [key for key in keys if key not in known]):
            raise InputError(
                f"The model: unknown key {unknown[0]!r}. {suggestion(unknown[0], known)}"
            )
        return super().__new__(cls)

    def __init__(self, formula: str | None = None, **keys: Any) -> None:
        self._own_prior = keys.pop("prior") if callable(keys.get("prior")) else None
        if self._own_prior and keys.get("priors"):
            raise InputError("A `prior` that is written in PyMC covers all of λ. Remove `priors`.")
        tables = {key: value for key, value in keys.items() if is_frame(value)}
        framed = dict(tables)
        if isinstance(questions := keys.get("questions"), Mapping):
            keys["questions"] = questions = dict(questions)
            for name, own in questions.items():
                if isinstance(own, Mapping) and is_frame(own.get("rows")):
                    framed[f"questions.{name}"] = own["rows"]
                    questions[name] = {**own, "rows": "(DataFrame)"}
        keys = as_plain({"formula": formula, **keys, **dict.fromkeys(tables, "(DataFrame)")})
        self.spec: Spec = parse_spec({k: v for k, v in keys.items() if v is not None})
        self._sources, self._file = Sources(given=framed), list[Path]()

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        model = cls.__new__(cls)
        model.spec, model._sources, model._own_prior = read_spec(path), Sources(), None
        return model.of_file(Path(path))

    def of_file(self, path: Path) -> Self:
        """The same model, with its paths relative to that file and its name as the title."""
        model = copy(self)
        model.spec = self.spec.model_copy(update={"title": self.spec.title or path.stem})
        model._sources, model._file = replace(self._sources, folder=path.parent), [path]
        return model

    def __repr__(self) -> str:
        keys = self.spec.model_dump(exclude_defaults=True, exclude={"model"})
        arguments = ", ".join(f"{key}={value!r}" for key, value in keys.items())
        return f"{self.spec.model.capitalize()}({arguments})"

    def files(self) -> list[Path]:
        """The files that the model reads."""
        return [*self._file, *named_files(self.spec, self._sources.folder)]

    def _with(self, data: TableLike | None) -> tuple[Spec, Sources]:
        spec, given = self.spec, self._sources.given
        if data is not None:
            spec = spec.model_copy(update={"data": "(DataFrame)" if is_frame(data) else str(data)})
            given = given | {"data": data}
        return spec, Sources(self._sources.folder, given, spec.each, spec.only, spec.missing or [])

    def _prepare(self, data: TableLike | None) -> Prepared:
        return self._prepared_from(*self._with(data))

    def _prepared_from(self, spec: Spec, sources: Sources) -> Prepared:
        if spec.is_many:
            raise InputError(f"This needs a single model. Name one {spec.each} under `only`.")
        if not self._own_prior:
            return family_of(spec).prepare(spec, sources)
        # As under any prior on λ itself, collinear terms stay in.
        stated = spec.model_copy(update={"prior": PriorSpec(family="normal", autoscale=False)})
        prepared = family_of(spec).prepare(stated, sources)
        return replace(prepared, family=prepared.family.replace(spec=spec))

    def _estimated(self, data: TableLike | None) -> fitting.Estimated:
        with serial_blas():
            prepared = self._prepare(data)
            return fitting.Estimated.of(prepared.family, prepared.problem, self._own_prior)

    def _read(self, data: TableLike | None) -> list[Path]:
        given = [Path(data)] if isinstance(data, str | os.PathLike) else []
        return [path.resolve() for path in self.files() + given]

    def _fitted(self, spec: Spec, sources: Sources, posterior: "xr.DataTree | None" = None) -> Fit:
        with serial_blas():
            prepared = self._prepared_from(spec, sources)
            family = with_question_tables(prepared.family, sources)
            return fitting.fit(replace(prepared, family=family), self._own_prior, posterior)

    def in_folder(self, folder: PathLike, data: TableLike | None = None) -> "Each":
        """The steps of a fit with `each`, which the pipeline runs as jobs of their own."""
        from bayes_maxent.each import Each

        if Path(folder).is_file() or Path(folder).suffix.lower() == ".nc":
            raise InputError(f"With `each`, the fits go into a folder, and not {str(folder)!r}.")
        spec, sources = self._with(data)

        def fit_one(value: str) -> Fit:
            return self._fitted(spec.of_one(value), replace(sources, only=value))

        return Each(spec, sources, Path(folder), fit_one, self._read(data), not self._own_prior)

    def fit(
        self,
        data: TableLike | None = None,
        posterior: "xr.DataTree | None" = None,
        folder: PathLike | None = None,
    ) -> "Fit | Fits":
        """ML, MAP and the posterior. Warns with `FitWarning` if sampling fails its checks.

        Args:
            data: A table or its path, unless the model names its own.
            posterior: Your own draws from `to_pymc(data)`, in place of sampling.
            folder: With `each`, where to keep the fits. Those that are up to date there are not
                fitted again. By default they last as long as the result does.
        """
        fitted: Fit | Fits
        if self.spec.is_many and posterior is None:
            place = folder or tempfile.mkdtemp(prefix="bayes-maxent-")
            with ExitStack() as temporary:
                if not folder:
                    temporary.callback(shutil.rmtree, place, ignore_errors=True)
                fitted = self.in_folder(place, data).fit()
                weakref.finalize(fitted, temporary.pop_all().close)
        elif folder:
            raise InputError("`folder` goes with `each`. Use `save` for a single fit.")
        else:
            fitted = replace(self._fitted(*self._with(data), posterior), inputs=self._read(data))
        if not fitted.ok:
            warnings.warn(fitted.verdict, FitWarning, stacklevel=2)
        return fitted

    def to_pymc(self, data: TableLike | None = None, add: Addition | None = None) -> "pm.Model":
        """The model as plain PyMC, with λ as `lam` and the linear predictor as `eta`.

        Args:
            data: A table or its path, unless the model names its own.
            add: A function from the fitted rows to a tensor that is added to `eta`. The rows
                keep their index, and the function may make variables of its own.
        """
        return self._estimated(data).to_pymc(add)

    def simulate(
        self,
        lam: simulation.Lambda,
        n: int | None = None,
        data: TableLike | None = None,
        seed: int = 1,
        given: str | None = None,
    ) -> pd.DataFrame:
        """Data drawn at `lam`, without fitting. A model of an outcome needs rows of `data`."""
        names = list(lam.keys()) if hasattr(lam, "keys") else []
        kind: Any = family_of(self.spec)
        if data is None and not self.spec.data and issubclass(kind, Standalone):
            family = kind.without_data(self.spec, self._sources, names)
        else:
            family = self._prepare(data).family
        rng = np.random.default_rng(seed)
        return simulation.simulate(family, simulation.as_vector(family, lam, rng), n, rng, given)

    def calibrate(
        self, data: TableLike | None = None, replications: int = 200, power: float = 1.0
    ) -> "Calibration":
        """Simulation-based calibration. A `power` other than 1 makes the likelihood wrong."""
        from bayes_maxent.checks.calibration import calibrate

        if self._own_prior:
            raise InputError("Calibration cannot use a prior that is written in PyMC.")
        found = self._estimated(data)
        return calibrate(found.family, found.problem, found.modes.prior, replications, power)
