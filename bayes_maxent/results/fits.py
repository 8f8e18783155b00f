"""The fits of `each`. They stay in their folder, and are opened one at a time."""

import shutil
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, serial_blas
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.labels import label
from bayes_maxent.data.sources import rows_of
from bayes_maxent.data.tables import TableLike, read_table
from bayes_maxent.errors import InputError, counted, listing, suggestion
from bayes_maxent.families.estimates import COLUMNS
from bayes_maxent.files import LayerFiles, PathLike
from bayes_maxent.manifest import FIT, MANIFEST, Manifest, Outcome, current_outcome, folder_of
from bayes_maxent.model_file import parse_question, parse_spec
from bayes_maxent.results import printing
from bayes_maxent.results.fit import Fit, FitWarning, load_fit
from bayes_maxent.results.key_figures import CLASSES, baselines, difference
from bayes_maxent.results.questions.answers import answer_to, joined, named, own_tables, summarized
from bayes_maxent.results.questions.between import against
from bayes_maxent.spec import Question, Spec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNFINISHED = Outcome(fingerprint="", status="not fitted", remarks=["Its job did not finish."])


class Fits(Mapping[str, Fit]):
    """For each value that could be fitted, its `Fit`."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, folder: PathLike, inputs: Sequence[Path] = ()) -> None:
        self.folder, self.inputs = Path(folder), list(inputs)
        self._manifest = Manifest.read(self.folder / MANIFEST)
        self.spec: Spec = parse_spec(self._manifest.model)
        self.column = self.spec.each or ""
        self._known_comparisons: dict[float, dict[str, pd.DataFrame | InputError]] = {}
        self.outcomes = {
            value: current_outcome(self.folder, value, fingerprint) or _UNFINISHED
            for value, fingerprint in self._manifest.fingerprints.items()
        }
        self.failures = {
            value: own.remarks[0]
            for value, own in self.outcomes.items()
            if own.status == "not fitted"
        }

    def __iter__(self) -> Iterator[str]:
        return (value for value in self.outcomes if value not in self.failures)

    def __len__(self) -> int:
        return len(self.outcomes) - len(self.failures)

    def __contains__(self, value: object) -> bool:
        return label(value) in self.outcomes and label(value) not in self.failures

    def __getitem__(self, value: object) -> Fit:
        if (name := label(value)) not in self:
            why = self.failures.get(name) or suggestion(name, self)
            raise UnknownValueError(f"There is no fit of {self.column} {name!r}. {why}")
        if not current_outcome(self.folder, name, self._manifest.fingerprints[name]):
            raise InputError(f"The fits in {str(self.folder)!r} have changed. Load them again.")
        path = self.folder / folder_of(name) / FIT
        return replace(load_fit(path), inputs=[path, *self.inputs])

    @property
    def ok(self) -> bool:
        return all(own.status in ("passed", "doubtful") for own in self.outcomes.values())

    @property
    def verdict(self) -> str:
        values: dict[str, list[str]] = {"passed": []}
        for value, own in self.outcomes.items():
            values.setdefault(own.status, []).append(value)
        passed = f"{len(values.pop('passed')):,} of {counted(len(self.outcomes), 'fit')} passed."
        others = (f"{status.capitalize()}: {listing(own, 5)}." for status, own in values.items())
        return " ".join([passed, *others])

    def remarks(self) -> list[str]:
        return self._manifest.notices

    def description(self) -> str:
        return f"One {self.spec.model} model for each {self.column}."

    @cached_property
    def other_baselines(self) -> dict[str, str]:
        """The fits whose parameters do not mean what the others' do, each with the reason."""
        seen = Counter(pair for own in self.outcomes.values() for pair in own.baselines.items())
        usual = {name: level for (name, level), _ in reversed(seen.most_common())}
        return {
            value: difference(name, level, usual[name])
            for value, own in self.outcomes.items()
            for name, level in own.baselines.items()
            if level != usual[name] and any(row["kind"] == "parameter" for row in own.figures)
        }

    @cached_property
    def other_classes(self) -> set[str]:
        """The fits whose probabilities are of other classes than most fits'."""
        classes = {value: self.outcomes[value].baselines.get(CLASSES) for value in self}
        usual = Counter(classes.values()).most_common(1)
        return {value for value, own in classes.items() if own != usual[0][0]}

    def overview(self) -> pd.DataFrame:
        """Every fit's verdict, answers and results, with 90% intervals: a row for each figure."""
        rows = []
        for value, own in self.outcomes.items():
            remarks = [*filter(None, [self.other_baselines.get(value)]), *own.remarks]
            facts = {
                "": value,
                "n": own.n,
                "verdict": own.status,
                "folder": folder_of(value).as_posix(),
            }
            facts["remarks"] = " ".join(
                remark + "." * (remark[-1] not in ".?") for remark in remarks
            )
            rows += [facts | figure for figure in own.figures or [{}]]
        rows += self._compared_rows()
        columns = ["n", "verdict", "kind", "quantity", *COLUMNS, "remarks", "folder"]
        table = pd.DataFrame(rows).reindex(columns=["", *columns])
        table = table.astype({"n": "Int64"} | dict.fromkeys(COLUMNS, float))
        return self._labelled(table.pop(""), table)

    def _compared_rows(self) -> list[dict[str, Any]]:
        rows = []
        for name, answer in self._compared(0.9).items():
            values = self.spec.questions[name].between or ()
            facts = {"": " against ".join(values[::-1]), "kind": "comparison", "quantity": name}
            if isinstance(answer, InputError):
                rows.append(facts | {"remarks": str(answer)})
                continue
            table = named(answer, answer["question"]).rename(columns={"note": "remarks"})
            figures = table[["quantity", *COLUMNS, "remarks"]].to_dict("records")
            rows += [facts | figure for figure in figures]
        return rows

    def _compared(self, prob: float) -> dict[str, pd.DataFrame | InputError]:
        """For each question `between` two fits: its answer, or why there is none."""
        if prob not in self._known_comparisons:
            found: dict[str, pd.DataFrame | InputError] = {}
            for name, question in self.spec.questions.items():
                try:
                    if question.between:
                        found[name] = self._between(name, question, prob)
                except InputError as error:
                    found[name] = error
            self._known_comparisons[prob] = found
        return self._known_comparisons[prob]

    def _labelled(self, values: object, table: pd.DataFrame) -> pd.DataFrame:
        table = table.reset_index(drop=True)
        table.insert(0, self.column + "_" * (self.column in table), values)
        return table

    def _stacked(self, compute: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
        """A fit that has no answer is left out with a warning, unless none has one."""
        for value, reason in self.other_baselines.items():
            warnings.warn(f"{value}: {reason}", FitWarning, stacklevel=3)
        tables, errors = [], {}
        for value in self:
            try:
                tables.append(self._labelled(value, self._speaking_of(value, compute)))
            except InputError as error:
                errors[value] = error
        if not tables:
            raise next(iter(errors.values()), InputError(self.verdict))
        for value, why in errors.items():
            warnings.warn(f"{value} is left out. {why}", FitWarning, stacklevel=3)
        return pd.concat(tables, ignore_index=True)

    def _speaking_of[T](self, value: str, compute: Callable[[Fit], T]) -> T:
        """Its warnings say whose they are."""
        with warnings.catch_warnings(record=True, action="always", category=FitWarning) as said:
            found = compute(self[value])
        for own in said:
            warnings.warn(f"{value}: {own.message}", own.category, stacklevel=4)
        return found

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Each fit's summary, one below the other."""
        return self._stacked(lambda fit: fit.summary(prob))

    def quantity(self, name: str, prob: float = 0.9, **options: Any) -> pd.DataFrame:
        """Each fit's quantity, one below the other. `answers` includes those `between` fits."""
        tables = [self.comparisons(prob)] if name == "answers" else []
        if not any(map(len, tables)) or not all(
            own.between for own in self.spec.questions.values()
        ):
            tables.insert(0, self._stacked(lambda fit: fit.quantity(name, prob, **options)))
        return pd.concat([own for own in tables if len(own)], ignore_index=True)

    def comparisons(self, prob: float = 0.9) -> pd.DataFrame:
        """The answers to the model's questions `between` two fits."""
        found = []
        for name, answer in self._compared(prob).items():
            if isinstance(answer, InputError):
                warnings.warn(f"{name} has no answer. {answer}", FitWarning, stacklevel=2)
            else:
                found.append(answer)
        return joined(found) if found else pd.DataFrame()

    def ask(
        self, prob: float = 0.9, rows: TableLike | None = None, **question: Any
    ) -> pd.DataFrame:
        """As `Fit.ask`, of every fit; or with `between=[A, B]`, B's answer against A's."""
        if question.get("between") is None:
            return self._stacked(lambda fit: fit.ask(prob, rows, **question))
        asked = parse_question(question, has_rows=rows is not None)
        return joined([self._between("", asked, prob, rows)]).drop(columns="question")

    def _between(
        self, name: str, question: Question, prob: float, rows: TableLike | None = None
    ) -> pd.DataFrame:
        assert question.between
        if len(set(question.between)) == 1:
            raise InputError("`between` takes two different values.")
        fits, answers = [self[value].robust for value in question.between], []
        first, second = map(baselines, fits)
        for column in first.keys() & second.keys():
            if first[column] != second[column] and (question.parameters or column == CLASSES):
                raise InputError(
                    f"The answers of {question.between[1]!r} and {question.between[0]!r} differ in "
                    f"meaning. {difference(column, second[column], first[column])}."
                )
        for fit in fits:
            table = own_tables(fit.family).get(name)
            if rows is not None:
                table = read_table(rows, list(fit.family.main_design.inputs))
            with serial_blas():
                answers.append(answer_to(name, question, fit.family, fit.estimates(prob), table))
        note = "sampling failed its checks" * (not all(fit.ok for fit in fits))
        return summarized(against(answers[0], answers[1], question.between), name, note)

    def predict(self, rows: TableLike, *arguments: Any, **options: Any) -> pd.DataFrame:
        """As `Fit.predict`. Each row goes to its own fit, or without that column, to all."""
        if odd := sorted(self.other_classes):
            raise InputError(
                f"The fit of {odd[0]!r} has other classes than the rest, so their predictions "
                "cannot share a table. Predict with each fit by itself."
            )
        table = read_table(rows, [self.column])
        if not table.has(self.column):
            return self._stacked(lambda fit: fit.predict(rows, *arguments, **options))
        table = replace(table, frame=table.frame.set_axis(range(len(table.frame))))
        labels, parts = pd.Series(Reader(table).labels(self.column)), []

        def predict(own: Any, fit: Fit) -> pd.DataFrame:
            return fit.predict(own, *arguments, **options).set_axis(own.places)

        for value, places in rows_of(list(self), labels.groupby(labels).indices).items():
            parts.append(self._speaking_of(value, partial(predict, table.part(places))))
        if not parts:
            raise InputError(f"No row of {table.source} has a {self.column} that was fitted.")
        if unknown := len(labels) - sum(map(len, parts)):
            reason = f"No prediction for {counted(unknown, 'row')}: its {self.column} has no fit"
            warnings.warn(reason, FitWarning, stacklevel=2)
        outputs = pd.concat(parts).iloc[:, table.frame.shape[1] :]
        found = pd.concat([table.frame, outputs], axis=1).sort_index()
        return found.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else found

    def weights(self) -> Array:
        """Of reweightings: one for each row of the whole table; NaN if it was left out.

        Each value keeps its share of the base weights.
        """
        return self._for_all_rows(lambda fit: fit.weights()[:, None])[:, 0]

    def replicate_weights(self, count: int = 80) -> Array:
        """As `Fit.replicate_weights`, for the whole table."""
        # The fits share a seed, so without a shuffle their replicates would move together.
        rng = np.random.default_rng(0)
        return self._for_all_rows(lambda fit: rng.permutation(fit.replicate_weights(count), axis=1))

    def _for_all_rows(self, compute: Callable[[Fit], Array]) -> Array:
        codes, found = np.repeat(*np.array(self._manifest.runs).T), np.empty((0, 1))
        for number, value in enumerate(self.outcomes):
            if value in self:
                own = self._speaking_of(value, compute) * self._manifest.base_weights[number]
                found = found if len(found) else np.full((len(codes), own.shape[1]), np.nan)
                found[codes == number] = own
        return found

    def map_range(
        self,
        layers: LayerFiles,
        path: PathLike,
        future: LayerFiles | None = None,
        study_area: PathLike | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """As `Fit.map_range`, but the map is of richness: how many ranges hold each cell."""
        from bayes_maxent.results.ranges import map_ranges

        sizes, notices = map_ranges(self, layers, path, future, study_area, self.inputs, options)
        for notice in notices:
            warnings.warn(notice, FitWarning, stacklevel=2)
        return self._labelled(sizes.pop("species"), sizes)

    @property
    def plots(self) -> list[str]:
        """The names of the overview's figures."""
        from bayes_maxent.reporting import figures

        return figures.names(self)

    def plot(self, name: str) -> "Figure":
        """One of `plots`, as a matplotlib figure."""
        from bayes_maxent.reporting import figures

        return figures.figure(self, name, 0.9)

    def save(self, folder: PathLike) -> None:
        """Copy the fits and their maps into a new folder."""
        if Path(folder).resolve() == self.folder.resolve():
            return
        if Path(folder).is_file() or any(Path(folder).glob("*")):
            raise InputError(f"{str(folder)!r} is not empty. To update it, pass it to `fit`.")
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)

    def text(self, most_rows: int | None = None) -> str:
        return printing.overview_as_text(self, most_rows)

    def __repr__(self) -> str:
        return self.text(most_rows=60)


class UnknownValueError(InputError, KeyError):
    __str__ = InputError.__str__


def load(path: PathLike) -> Fit | Fits:
    """A saved fit, or a folder of the fits of `each`."""
    return Fits(path) if Path(path).is_dir() else load_fit(path)
