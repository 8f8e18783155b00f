"""Models that a Python file builds: `models/NAME.py` sets `model`."""

import runpy
import sys
from contextlib import chdir
from pathlib import Path
from typing import Any

from bayes_maxent.api import Model
from bayes_maxent.errors import InputError
from bayes_maxent.files import existing
from bayes_maxent.native.cache import give_pytensor_a_folder
from bayes_maxent.results.any_posterior import AnyPosterior
from bayes_maxent.spec import SamplerSpec


def read_model(path: Path) -> Any:
    """A `Model` from a model file. A script is run in its own folder, and may give a PyMC model."""
    if path.suffix.lower() != ".py":
        return Model.from_file(path)
    path = existing(path).resolve()
    give_pytensor_a_folder()
    sys.path.insert(0, str(path.parent))
    with chdir(path.parent):
        model = runpy.run_path(str(path)).get("model")
    if isinstance(model, Model):
        return model.of_file(path)
    if not hasattr(model, "free_RVs"):
        raise InputError(f"{path.name} must set `model` to a bayes-maxent model or a PyMC model.")
    return model


def read_own_model(path: Path) -> Model:
    if not isinstance(model := read_model(path), Model):
        raise InputError(f"This needs a bayes-maxent model, but {path.name} builds a PyMC one.")
    return model


def sample_pymc(model: Any, title: str) -> AnyPosterior:
    """With the default settings and retries, and with the groups that a report can use."""
    from bayes_maxent.backends import plain

    tree = plain.sample_whole(model, SamplerSpec())
    tree.attrs["title"] = title
    return AnyPosterior(tree)
