"""The schema of a model, shared by model files and Python."""

from bayes_maxent.spec.models import (
    SPECS,
    ChoiceSpec,
    FormulaSpec,
    LogisticSpec,
    MaxentSpec,
    PairwiseSpec,
    PresenceSpec,
    ReweightSpec,
    Spec,
    TargetSpec,
)
from bayes_maxent.spec.sections import (
    Domain,
    FamilySpec,
    PriorSpec,
    Question,
    SamplerSpec,
    TermPriorSpec,
    ValidationSpec,
    Wording,
)
from bayes_maxent.spec.values import Keys, Positive, Share, Solver, is_of_sd, squeezed

__all__ = [
    "SPECS",
    "ChoiceSpec",
    "Domain",
    "FamilySpec",
    "FormulaSpec",
    "Keys",
    "LogisticSpec",
    "MaxentSpec",
    "PairwiseSpec",
    "Positive",
    "PresenceSpec",
    "PriorSpec",
    "Question",
    "ReweightSpec",
    "SamplerSpec",
    "Share",
    "Solver",
    "Spec",
    "TargetSpec",
    "TermPriorSpec",
    "ValidationSpec",
    "Wording",
    "is_of_sd",
    "squeezed",
]
