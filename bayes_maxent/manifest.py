"""A folder of many fits: what `fits.json` says of it, and where each fit lies."""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError

from bayes_maxent.errors import InputError
from bayes_maxent.files import write_text
from bayes_maxent.fingerprints import digest
from bayes_maxent.frozen import Frozen

MANIFEST, OUTCOME, FAILURE, FIT = "fits.json", "outcome.json", "failure.json", "fit.nc"


def folder_of(value: str) -> Path:
    """Safe on every system, and distinct even for values that differ only in case."""
    plain = unicodedata.normalize("NFKD", value).encode("ascii", "ignore").decode().lower()
    words = "-".join(re.findall(r"[a-z0-9]+", plain))[:40]
    return Path("fits", f"{words}-{digest(value.encode())[:8]}".strip("-"))


class _Saved(Frozen):
    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError, ValidationError:
            raise InputError(
                f"{str(path.parent)!r} is not a folder of fits, or its {path.name} is damaged. "
                "Fit the model again."
            ) from None

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json())


class Manifest(_Saved):
    format: Literal[1] = 1
    model: dict[str, Any]  # the keys of its model file
    fingerprints: dict[str, str]  # for each value, of all that its fit depends on
    batches: list[list[str]]  # the values that were due, in jobs of a useful size
    notices: list[str]
    runs: list[tuple[int, int]]  # the table's rows, as runs of one value's number; -1 for none
    base_weights: list[float]  # for each value, the mean of its sampling weights over that of all


class Outcome(_Saved):
    """What the overview needs of one fit, so that it need not open any."""

    fingerprint: str
    status: Literal["passed", "doubtful", "failed its checks", "not fitted"]
    remarks: list[str]
    n: int | None = None
    baselines: dict[str, str] = {}  # the first label of each column, which others are set against
    figures: list[dict[str, Any]] = []
    files: list[str] = []  # those that were written for it


def current_outcome(root: Path, value: str, fingerprint: str) -> Outcome | None:
    """A failure has a file of its own, so that a typo in the model costs no earlier fit."""
    folder = root / folder_of(value)
    for name in (OUTCOME, FAILURE):
        with suppress(InputError):
            outcome = Outcome.read(folder / name)
            if outcome.fingerprint == fingerprint and all(
                (folder / own).exists() for own in outcome.files
            ):
                return outcome
    return None
