"""One fit for each value of a column: what is due, fitting it, and the maps over all."""

import secrets
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bayes_maxent import fingerprints, limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.headers import folded
from bayes_maxent.data.observations import left_out, reader_of
from bayes_maxent.data.sources import Sources, rows_of
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.files import files_at
from bayes_maxent.manifest import (
    FAILURE,
    FIT,
    MANIFEST,
    OUTCOME,
    Manifest,
    Outcome,
    current_outcome,
    folder_of,
)
from bayes_maxent.progress import progress
from bayes_maxent.results.fit import Fit, FitWarning
from bayes_maxent.results.fits import Fits
from bayes_maxent.results.key_figures import outcome_of
from bayes_maxent.spec import FormulaSpec, PresenceSpec, Spec
from bayes_maxent.terms import formulas

# A batch should take about ten times a job's start-up. These are rough costs, in seconds.
_BATCH, _A_FIT, _A_CELL, _A_SPECIES = 20, 0.3, 1e-5, 5
_CODE = "[0-9a-f]" * 8  # that ends a name from `folder_of`


@dataclass(frozen=True)
class Each:
    spec: Spec
    sources: Sources
    root: Path
    fit_one: Callable[[str], Fit]
    inputs: list[Path]
    is_repeatable: bool  # a prior that is written in Python has no fingerprint

    def fit(self) -> Fits:
        """If no value can be fitted, the folder stays as it was."""
        path, before = self.root / MANIFEST, None
        with suppress(InputError):  # a damaged one is written anew
            before = Manifest.read(path)
        self.fit_values([value for batch in self.plan().batches for value in batch])
        try:
            fits = self._some_fits()
        except InputError:
            if before:
                before.write(path)
            raise
        return self._finished(fits)

    def plan(self) -> Manifest:
        """Say which fits are due."""
        table, parts = self._data()
        if not parts:
            raise InputError(f"The column {self.spec.each!r} of {table.source} is empty.")
        limits.require(len(parts), limits.FITS, f"values of {self.spec.each}", "Is it an ID?")
        for name, question in self.spec.questions.items():
            for value in (own for own in question.between or () if own not in parts):
                raise InputError(
                    f"In the question {name!r}: no {self.spec.each} is {value!r}. "
                    f"{suggestion(value, parts)}"
                )
        found = self._fingerprints(table, parts)
        due = [value for value in parts if not current_outcome(self.root, value, found[value])]
        extra = _A_SPECIES if isinstance(self.spec, PresenceSpec) else _A_FIT
        costs = [extra + _A_CELL * len(parts[value]) * table.frame.shape[1] for value in due]
        codes = np.full(len(table.frame), -1)
        for number, places in enumerate(parts.values()):
            codes[places] = number
        starts = np.flatnonzero(np.diff(codes, prepend=-2))
        runs = zip(codes[starts].tolist(), np.diff(starts, append=len(codes)).tolist(), strict=True)
        manifest = Manifest(
            model=self.spec.model_dump(),
            fingerprints=found,
            batches=_batches(due, costs),
            notices=self._notices(list(parts), int((codes < 0).sum())),
            runs=list(runs),
            base_weights=self._base_weights(table, parts),
        )
        manifest.write(self.root / MANIFEST)
        return manifest

    def _base_weights(self, table: Table, parts: dict[str, Array]) -> list[float]:
        weights = np.ones(len(table.frame))
        if self.spec.sampling_weights:
            with suppress(InputError):  # each fit will report that
                weights = reader_of(table, self.spec).numbers(self.spec.sampling_weights)
        means = pd.Series([pd.Series(weights[own]).mean() for own in parts.values()])
        return list((means / pd.Series(weights).mean()).fillna(1))

    def _data(self) -> tuple[Table, dict[str, Array]]:
        named: Iterable[str] = ()
        if isinstance(self.spec, FormulaSpec):
            named = formulas.named_columns(formulas.split_outcome(self.spec.formula)[1])
        table, parts = self.sources.parts("data", self.spec.data, [*named, *self.spec.roles])
        return table, parts or {}

    def _notices(self, values: list[str], unnamed: int) -> list[str]:
        notices = [left_out(unnamed, "row", f"{self.spec.each} is missing")] if unnamed else []
        is_alike = pd.Series(map(folded, values)).duplicated(keep=False)
        if alike := [repr(value) for value, own in zip(values, is_alike, strict=True) if own]:
            notices.append(
                f"Some values are spelled nearly alike, but fitted apart: {listing(alike)}"
            )
        return notices

    def _fingerprints(self, data: Table, parts: dict[str, Array]) -> dict[str, str]:
        """A table that has the column `each` counts by the value's own rows, and others whole."""
        spec, folder = self.spec, self.sources.folder
        paths = {key: getattr(spec, key) for key in spec.table_keys if key != "data"}
        paths |= {f"questions.{name}": own.rows for name, own in spec.questions.items()}
        tables: list[tuple[Table, dict[str, Array] | None]] = [(data, parts)]
        files = [name for name in spec.files() if name != spec.data]
        if isinstance(spec, PresenceSpec) and spec.has_target_group:
            tables.append((data, None))
        for key, path in paths.items():
            if path in files or key in self.sources.given:
                with suppress(InputError):  # each fit will report that
                    table, own = self.sources.parts(key, path, [spec.each or ""])
                    if own or key in self.sources.given:
                        tables.append((table, own))
                        files = [name for name in files if name != path]
        read = (file for name in files for file in files_at(folder / name) if file.is_file())
        common = fingerprints.digest(
            spec.of_one("").model_dump_json(),
            fingerprints.of_files(read),
            fingerprints.of_code(with_reporting=False),
            self.is_repeatable or secrets.token_hex(),
            [list(table.frame) for table, _ in tables],
            [_row_hashes(table).tobytes() for table, own in tables if own is None],
        )
        split = [
            (_row_hashes(table), rows_of(list(parts), own))
            for table, own in tables
            if own is not None
        ]
        return {
            value: fingerprints.digest(
                common, [hashes[own.get(value, [])].tobytes() for hashes, own in split]
            )
            for value in parts
        }

    def fit_values(self, values: list[str]) -> None:
        """Bad input for one value is its outcome, and stops no other."""
        known = Manifest.read(self.root / MANIFEST).fingerprints
        with progress("Fitting", len(values)) as report:
            for done, value in enumerate(values, 1):
                if not current_outcome(self.root, value, known[value]):
                    self._fit_value(value, known[value])
                report(done)

    def _fit_value(self, value: str, fingerprint: str) -> None:
        """The new files take the old ones' place only once they are all there."""
        folder = self.root / folder_of(value)
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
            try:
                outcome = self._outcome(value, Path(draft), fingerprint)
            except (InputError, ArithmeticError, np.linalg.LinAlgError) as error:
                failure = Outcome(
                    fingerprint=fingerprint, status="not fitted", remarks=[str(error)]
                )
                return failure.write(folder / FAILURE)
            _clear(folder)
            files = [path.replace(folder / path.name).name for path in list(Path(draft).iterdir())]
        outcome.replace(files=files).write(folder / OUTCOME)

    def _outcome(self, value: str, folder: Path, fingerprint: str) -> Outcome:
        with warnings.catch_warnings(record=True, action="always", category=FitWarning) as said:
            fit = self.fit_one(value)
            fit.save(folder / FIT)
            ranges = self._maps(fit, folder, "range", "change") if fit.diagnostics else []
        remarks = [str(own.message) for own in said if own.category is FitWarning]
        return outcome_of(fit, fingerprint, ranges, remarks)

    def finish(self) -> Fits:
        return self._finished(self._some_fits())

    def _some_fits(self) -> Fits:
        fits = Fits(self.root, self.inputs)
        if not fits:
            reason = Counter(fits.failures.values()).most_common(1)[0][0]
            value = next(value for value, own in fits.failures.items() if own == reason)
            raise InputError(
                f"No value of {self.spec.each} could be fitted. For {value!r}: {reason}"
            )
        return fits

    def _finished(self, fits: Fits) -> Fits:
        """Remove what is out of date, and make the maps over all."""
        failed = {self.root / folder_of(value) for value in fits.failures}
        current = {self.root / folder_of(value) for value in fits}
        for folder in set(self.root.glob(f"fits/*{_CODE}")) - current:
            _clear(folder, keep=FAILURE if folder in failed else None)
        for old in _maps_in(self.root):
            old.unlink()
        if self.spec.sampler.method != "none":
            with warnings.catch_warnings(action="ignore", category=FitWarning):  # each has said so
                self._maps(fits, self.root, "richness", "richness-change")
        return fits

    def _maps(self, fitted: Fit | Fits, folder: Path, now: str, later: str) -> list[pd.DataFrame]:
        """Returns the sizes of the ranges."""
        spec = self.spec
        if not (isinstance(spec, PresenceSpec) and spec.layers and spec.maps):
            return []
        from bayes_maxent.data.layer_files import relative_to

        layers = relative_to(self.sources.folder, spec.layers)
        area = self.sources.folder / spec.study_area if spec.study_area else None
        sizes = [fitted.map_range(layers, folder / f"{now}.tif", study_area=area)]
        for name, future in spec.futures.items():
            path = folder / f"{later}-{folder_of(name).name}.tif"
            own = fitted.map_range(layers, path, relative_to(self.sources.folder, future), area)
            own = own[own["quantity"].str.startswith("change")]
            sizes.append(own.assign(quantity=own["quantity"] + f", {name}"))
        return sizes


def _row_hashes(table: Table) -> Array:
    return pd.util.hash_pandas_object(table.frame.astype(str), index=False).to_numpy()


def _batches(values: list[str], costs: list[float]) -> list[list[str]]:
    batches: list[list[str]] = []
    load = np.inf
    for value, cost in zip(values, costs, strict=True):
        if (load := load + cost) > _BATCH:
            batches.append([])
            load = cost
        batches[-1].append(value)
    return batches


def _maps_in(folder: Path) -> Iterable[Path]:
    patterns = "range.tif", "richness.tif", f"change-*{_CODE}.tif", "richness-change-*.tif"
    return [path for pattern in patterns for path in folder.glob(pattern)]


def _clear(folder: Path, keep: str | None = None) -> None:
    """Of what was made from an earlier fit. Any other file stays."""
    names = {OUTCOME, FAILURE, FIT, "report.html"} - {keep}
    for path in (*(folder / name for name in filter(None, names)), *_maps_in(folder)):
        path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
