"""The facts about a fit that are not arrays."""

from pydantic import BaseModel, ConfigDict

from bayes_maxent.inference.verdict import Diagnostics


class MaximumLikelihood(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    exists: bool
    log_likelihood: float | None = None
    diverging: list[str] = []


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    ml: MaximumLikelihood
    diagnostics: Diagnostics | None
    prior: str | None
    notices: list[str]
    column_hashes: dict[str, str]
    data_hash: str
    versions: dict[str, str]
