"""One module a model: from a spec and tables to a likelihood, and from draws to predictions."""

from importlib import import_module
from typing import TYPE_CHECKING

from bayes_maxent.spec import Spec

if TYPE_CHECKING:
    from bayes_maxent.families.base import Family

_FOLDERS = {
    "logistic": "regression",
    "choice": "regression",
    "maxent": "density",
    "generative": "density",
    "pairwise": "network",
    "compared": "network",
    "presence": "presence",
    "reweight": "reweight",
}


def family_of(spec: Spec) -> type[Family]:
    name = "generative" if getattr(spec, "generative", None) == "exact" else spec.model
    name = "compared" if getattr(spec, "by", None) else name
    return getattr(import_module(f"{__name__}.{_FOLDERS[name]}.{name}"), name.capitalize())
