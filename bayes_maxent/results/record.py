"""The facts about a fit that are not arrays."""

from bayes_maxent.frozen import Frozen
from bayes_maxent.inference.verdict import Diagnostics

CONDITIONAL_MAP = (
    "The MAP is the mode given the prior's learned scale, which is set to its marginal estimate"
)
CLASSIC_MAP = "The MAP is the classic solution, which minimizes χ²/2 + θ · KL,"
TOO_NARROW = "The data vary more than the model allows"
OWN_PRIOR = "your own, written in PyMC"
MADE_ROBUST = "Intervals are robust: they have the width that the data's spread shows"
# How notices begin that only say how the estimates were found.
_OF_METHOD = (
    *(CONDITIONAL_MAP, "ML and MAP integrate", "ML is penalized", "ML was found by"),
    *(CLASSIC_MAP, "This fit uses", "NUTS was run instead"),
)


def is_of_method(notice: str) -> bool:
    return notice.startswith(_OF_METHOD)


class MaximumLikelihood(Frozen):
    exists: bool
    log_likelihood: float | None = None
    diverging: list[str] = []
    integrated_by: str | None = None  # how it integrates out any group effects


class Record(Frozen):
    ml: MaximumLikelihood
    diagnostics: Diagnostics | None
    prior: str | None
    notices: list[str]
    too_narrow_by: float | None = None  # the robust errors over the model's, where that matters
    column_hashes: dict[str, str]
    data_hash: str
    versions: dict[str, str]
