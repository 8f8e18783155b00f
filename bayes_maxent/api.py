"""The models that users build: a spec, where its tables are, and what can be done with both."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from bayes_maxent import fitting
from bayes_maxent.arrays import serial_blas
from bayes_maxent.data.tables import Sources, TableLike, is_frame
from bayes_maxent.families import family_of
from bayes_maxent.families.base import Prepared
from bayes_maxent.files import PathLike
from bayes_maxent.model_file import parse_spec, read_spec
from bayes_maxent.results import simulation
from bayes_maxent.results.fit import Fit, FitWarning
from bayes_maxent.spec import Spec

if TYPE_CHECKING:
    import pymc as pm

    from bayes_maxent.checks.calibration import Calibration


class Model:
    """Takes the keys of a model file. Wherever that names a table, a DataFrame will do."""

    _name: ClassVar[str | None] = None

    def __init__(self, formula: str | None = None, **keys: Any) -> None:
        tables = {key: value for key, value in keys.items() if is_frame(value)}
        keys = {
            "model": self._name,
            "formula": formula,
            **_plain(keys | dict.fromkeys(tables, "(DataFrame)")),
        }
        self.spec: Spec = parse_spec(
            {key: value for key, value in keys.items() if value is not None}
        )
        self._sources, self._file = Sources(given=dict(tables)), list[Path]()

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        model = cls.__new__(cls)
        model.spec = read_spec(path)
        model._sources = Sources(Path(path).parent)
        model._file = [Path(path)]
        model.spec = model.spec.model_copy(update={"title": model.spec.title or Path(path).stem})
        return model

    def __repr__(self) -> str:
        keys = self.spec.model_dump(exclude_defaults=True, exclude={"model"})
        arguments = ", ".join(f"{key}={value!r}" for key, value in keys.items())
        return f"{self.spec.model.capitalize()}({arguments})"

    def files(self) -> list[Path]:
        """The files that the model reads."""
        return [*self._file, *(self._sources.folder / name for name in self.spec.files())]

    def _with(self, data: TableLike | None) -> Sources:
        return (
            self._sources
            if data is None
            else replace(self._sources, given=self._sources.given | {"data": data})
        )

    def _prepare(self, data: TableLike | None) -> Prepared:
        spec = self.spec
        if data is not None:
            spec = spec.model_copy(update={"data": "(DataFrame)" if is_frame(data) else str(data)})
        return family_of(spec).prepare(spec, self._with(data))

    def fit(self, data: TableLike | None = None) -> Fit:
        """ML, MAP and the posterior. Warns with `FitWarning` if sampling fails its checks."""
        with serial_blas():
            fit = fitting.fit(self._prepare(data))
        if not fit.ok:
            warnings.warn(fit.verdict, FitWarning, stacklevel=2)
        given = [Path(data)] if isinstance(data, str | os.PathLike) else []
        return replace(fit, inputs=[path.resolve() for path in self.files() + given])

    def to_pymc(self, data: TableLike | None = None) -> "pm.Model":
        """The PyMC model that `fit` samples, with λ as `lam`."""
        from bayes_maxent.backends.fused import labelled_model

        with serial_blas():
            prepared = self._prepare(data)
            family, _, modes = fitting.settle(prepared.family, prepared.problem)
        return labelled_model(modes.target, [parameter.label for parameter in family.parameters])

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
        family = family_of(self.spec).for_simulation(self.spec, self._with(data), names)
        return simulation.simulate(
            family, simulation.as_vector(family, lam), n, np.random.default_rng(seed), given
        )

    def calibrate(
        self, data: TableLike | None = None, replications: int = 200, power: float = 1.0
    ) -> "Calibration":
        """Simulation-based calibration. A `power` other than 1 makes the likelihood wrong."""
        from bayes_maxent.checks.calibration import calibrate

        with serial_blas():
            prepared = self._prepare(data)
            family, problem, modes = fitting.settle(prepared.family, prepared.problem)
        problem = replace(problem, prior=modes.target.prior)
        return calibrate(family, problem, replications, power)


class Maxent(Model):
    """A density or distribution on a stated `support`, from data or from `moments`."""

    _name = "maxent"


class Logistic(Model):
    """Binary or multinomial logistic regression, or with `generative="exact"` a density a class."""

    _name = "logistic"


class Choice(Model):
    """A choice among the alternatives of each `group`."""

    _name = "choice"


class Presence(Model):
    """A species distribution from presences and background."""

    _name = "presence"


class Pairwise(Model):
    """An Ising or Potts network."""

    _name = "pairwise"


def _plain(value: Any) -> Any:
    """Paths, arrays and ranges as a model file would hold them."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, np.ndarray | pd.Index | pd.Series):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
