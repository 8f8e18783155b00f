"""A table for a paper, with labels for people: as Markdown, LaTeX or a workbook."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from bayes_maxent.errors import InputError, listing
from bayes_maxent.files import PathLike, replacing, write_text
from bayes_maxent.reporting.answers import as_quoted
from bayes_maxent.reporting.blocks import best_estimate, cells, readable
from bayes_maxent.reporting.method import cautions
from bayes_maxent.reporting.wording import Words
from bayes_maxent.results.fit import Fit

_DETAIL = ["map", "p_positive", "mcse", "stands_alone", "typical_change", "peak", "trough", "kind"]
_IN_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "–": "--",
        "−": "$-$",
        "×": r"$\times$",
        "λ": r"$\lambda$",
    },
    **{"²": "$^2$", "³": "$^3$", "⁴": "$^4$", "≥": r"$\geq$", "≤": r"$\leq$", "½": "1/2"},
}
_LONG = 30  # letters, from which a column wraps
_NOTES = {
    "centrality": "Strength counts an edge only as far as the evidence says it is real. Expected "
    "influence counts every edge, and so may be the larger.",
    "overall_strength": "A difference takes each edge's sign from both groups together, so it is "
    "not the difference of the rows above it.",
    "edge_evidence": "Bayes factors are cut off at about 1e10 and 1e-10.",
    **dict.fromkeys(
        ["edges", "edge_differences"], "P exceeds is the probability of a size above the threshold."
    ),
}


def _without_subjects(answers: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """What a question is of goes into the note, unless its rows differ in that."""
    is_alike = answers.groupby("question")["of"].transform("nunique") == 1
    asked = answers[is_alike].drop_duplicates("question").groupby("of", sort=False)["question"]
    subjects = [f"{listing(names, last=' and ')}: {of}." for of, names in asked]
    return answers.assign(of=answers["of"].mask(is_alike, "")), subjects


def _without_constants(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """What labels all rows of a long table alike goes into the note."""
    labels = table.filter(["group", "against", "threshold", "response", "effect"])
    same = [name for name in labels if len(table) > 3 and labels[name].nunique(dropna=False) == 1]
    return table.drop(columns=same), [
        f"{name.capitalize()}: {table[name].iloc[0]}." for name in same
    ]


@dataclass(frozen=True)
class Paper:
    title: str
    values: pd.DataFrame
    note: str

    @classmethod
    def of(cls, fit: Fit, name: str, prob: float) -> Self:
        """Where the model's own intervals are too narrow, it has the robust ones."""
        words, quoted, name = Words(fit.family), fit.robust, name.replace("-", "_")
        has_medians = False
        if name == "parameters":
            summary = quoted.summary(prob).drop(index=fit.family.wiggles)
            table = summary[["mean", "sd", "lower", "upper", "ml", "ml_se", "map"]].rename_axis(
                "parameter"
            )
            table = table.reset_index()
        else:
            table = quoted.quantity(name, prob)
            if name == "answers":
                has_medians = (table["mean"].isna() & table["median"].notna()).any()
                table = as_quoted(table)
        table, subjects = words.table(table), list[str]()
        if name == "answers":
            table, subjects = _without_subjects(table)
        if table.empty:
            raise InputError(f"{name} has only the pieces of curves, which mean nothing alone.")
        best = best_estimate(table) if "ml" in table else ""
        table = table.drop(columns=[own for own in _DETAIL if own != best], errors="ignore")
        if "lower" in table and best in ("mean", "median"):  # the result first, then ML
            last = [own for own in ("ml", "ml_se", "note") if own in table]
            table = table.drop(columns=last).join(table[last])
        table = table.rename(columns={"mean": "estimate"} if has_medians else {})
        table, constants = _without_constants(readable(table.replace("", np.nan), prob))
        table = table.fillna(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), ""))
        table.columns = [heading[0].upper() + heading[1:] for heading in table]
        has_ends = any(heading.endswith("%") for heading in table)
        remarks = [f"{remark}." for remark in cautions(quoted)]
        interval = [f"The ends are those of the equal-tailed {prob:.0%} posterior interval."]
        note = [fit.verdict] * (not fit.ok) + [
            fit.description(),
            *subjects,
            *constants,
            *interval * has_ends,
        ]
        note += ["The estimate is the posterior mean, or where noted the median."] * bool(
            has_medians
        )
        note += filter(None, [_NOTES.get(name)])
        title = ": ".join(filter(None, [name.replace("_", " ").capitalize(), fit.spec.title]))
        return cls(title, table, " ".join(note + remarks))

    @property
    def text(self) -> pd.DataFrame:
        """Rows have the same decimals, as long as their intervals are of like width."""
        asked = self.values.get("Question", pd.Series("", self.values.index))
        groups = (own for _, own in self.values.groupby(asked, sort=False))
        rows = [row for own in groups for row in cells(own, len(own), aligned=True)]
        return pd.DataFrame(rows, columns=self.values.columns)

    @property
    def _is_numeric(self) -> list[bool]:
        return [column.dtype.kind in "iuf" for _, column in self.values.items()]

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", " ".join(text.split()))

        rule = ["--:" if is_numeric else ":--" for is_numeric in self._is_numeric]
        head, *body = (map(escaped, row) for row in [list(self.values), *self.text.to_numpy()])
        rows = "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body])
        return f"**{escaped(self.title)}**\n\n{rows}\n\n{escaped(self.note)}\n"

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return "".join(_IN_LATEX.get(sign, sign) for sign in " ".join(text.split()))

        head, *body = (
            " & ".join(map(escaped, row)) + r" \\"
            for row in [list(self.values), *self.text.to_numpy()]
        )
        lengths = [column.str.len().max() for _, column in self.text.items()]
        wrapped = rf"p{{{0.4 / max(1, sum(own > _LONG for own in lengths)):.2f}\linewidth}}"
        pairs = zip(self._is_numeric, lengths, strict=True)
        columns = "".join(
            "r" if is_numeric else wrapped if own > _LONG else "l" for is_numeric, own in pairs
        )
        lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table}", r"\centering"]
        lines += [rf"\caption{{{escaped(self.title)}}}", rf"\begin{{tabular}}{{{columns}}}"]
        lines += [r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        lines += [rf"\par\smallskip\footnotesize {escaped(self.note)}", r"\end{table}", ""]
        return "\n".join(lines)

    def _workbook(self, path: Path) -> None:
        """Numbers keep all their digits. Text stays text, even if it looks like a formula."""
        from openpyxl import Workbook
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
        from openpyxl.styles import Font

        sheet = (book := Workbook()).worksheets[0]
        rows = [[self.title], list(self.values), *self.values.to_numpy(object), [], [self.note]]
        for i, row in enumerate(rows, 1):
            for j, value in enumerate(row, 1):
                cell = sheet.cell(i, j)
                if isinstance(value, str) or np.isinf(value):
                    cell.value, cell.data_type = ILLEGAL_CHARACTERS_RE.sub(" ", str(value)), "s"
                elif not pd.isna(value):
                    cell.value = value
                    cell.number_format = (
                        "0.000" if 0.01 <= abs(value) < 1e4 and value % 1 else "General"
                    )
                cell.font = Font(bold=i <= 2)
        for cell, (heading, column) in zip(sheet[2], self.text.items(), strict=False):
            width = max(len(str(heading)), column.str.len().max(), 9)
            sheet.column_dimensions[cell.column_letter].width = min(width + 2, 60)
        book.save(path)

    def write(self, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        match Path(path).suffix.lower():
            case ".md":
                write_text(path, self.markdown(), inputs)
            case ".tex":
                write_text(path, self.latex(), inputs)
            case ".xlsx":
                with replacing(path, inputs) as draft:
                    self._workbook(draft)
            case _:
                raise InputError(
                    f"A table is written as .md, .tex or .xlsx, not {Path(path).name!r}."
                )
