"""Maximum-entropy models with priors on λ: the posterior beside MAP and maximum likelihood."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_maxent.api import Model
    from bayes_maxent.constructors import Choice, Logistic, Maxent, Pairwise, Presence, Reweight
    from bayes_maxent.distribution import MaxentDistribution
    from bayes_maxent.errors import InputError
    from bayes_maxent.reporting.pages import report
    from bayes_maxent.results.comparison import compare
    from bayes_maxent.results.fit import Fit, FitWarning
    from bayes_maxent.results.fits import Fits, load

    __version__: str

__all__ = [
    "Choice",
    "Fit",
    "FitWarning",
    "Fits",
    "InputError",
    "Logistic",
    "Maxent",
    "MaxentDistribution",
    "Model",
    "Pairwise",
    "Presence",
    "Reweight",
    "compare",
    "load",
    "report",
]

# Names load on first use, so that `--help` and `predict` never wait for PyMC.
_HOMES = {
    "compare": "results.comparison",
    "MaxentDistribution": "distribution",
    "InputError": "errors",
    "Model": "api",
    "report": "reporting.pages",
    **dict.fromkeys(["Fit", "FitWarning"], "results.fit"),
    **dict.fromkeys(["Fits", "load"], "results.fits"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("bayes-maxent")
    if name not in __all__:
        raise AttributeError(f"module 'bayes_maxent' has no attribute {name!r}")
    return getattr(import_module(f"bayes_maxent.{_HOMES.get(name, 'constructors')}"), name)


def __dir__() -> list[str]:
    return __all__
