"""The page that lists every model of a project, and compares those that can be compared."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import unescape
from pathlib import Path

from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.manifest import FIT, MANIFEST
from bayes_maxent.reporting.blocks import Block, Section
from bayes_maxent.reporting.html import write_page
from bayes_maxent.reporting.method import cautions
from bayes_maxent.results import storage
from bayes_maxent.results.any_posterior import AnyPosterior, of_tree
from bayes_maxent.results.comparison import compare, conclusion, obstacle
from bayes_maxent.results.fit import Fit
from bayes_maxent.results.fits import Fits


@dataclass(frozen=True)
class Entry:
    name: str
    status: str
    label: str
    finding: str
    title: str = ""
    remarks: Sequence[str] = ()
    links: Sequence[str] = ()
    picture: str = ""


def write_index(names: list[str], path: Path) -> None:
    """Each name is a folder beside `path`, as the pipeline leaves it."""
    entries, fits = [], {}
    for name in names:
        folder = path.parent / name
        try:
            fit = _result_in(folder)
        except InputError:
            entries.append(Entry(name, "failed", "Could not be fitted", _error(folder / "fit.log")))
            continue
        entries.append(_entry(fit, folder))
        if isinstance(fit, Fit) and fit.diagnostics and fit.family.has_observations:
            fits[name] = fit
    failed = [entry.name for entry in entries if entry.status == "failed"]
    comparisons = [_comparison(group) for group in _comparable(fits) if len(group) > 1]
    contents = {
        "title": "Models",
        "status": "failed" if failed else "passed",
        "verdict": (
            f"Problems in {len(failed)} of {counted(len(names), 'model')}: {listing(failed)}."
        )
        if failed
        else f"{counted(len(names), 'model')}, and none has failed.",
        "entries": entries,
        "sections": [Section("Comparisons", comparisons)] if comparisons else [],
    }
    write_page(contents, path)


def _result_in(folder: Path) -> Fit | Fits | AnyPosterior:
    """The newer, if the model has gained or lost its `each`."""
    found = [path for path in (folder / FIT, folder / MANIFEST) if path.exists()]
    if found and max(found, key=os.path.getmtime).name == MANIFEST:
        return Fits(folder)
    return of_tree(storage.read(folder / FIT))


def _verdict(fit: Fit | Fits | AnyPosterior) -> tuple[str, str, list[str]]:
    """Its status, label and remarks."""
    if isinstance(fit, Fits):
        passed = sum(own.status == "passed" for own in fit.outcomes.values())
        label = f"{passed:,} of {len(fit.outcomes):,} passed"
        return ("passed", label, []) if fit.ok else ("caution", label, [fit.verdict])
    remarks = [f"{remark}." for remark in cautions(fit)] if isinstance(fit, Fit) else []
    if not fit.ok:
        return "failed", "Failed its checks", [fit.verdict, *remarks]
    if isinstance(fit, Fit) and fit.caveat:
        label = "Poor overlap" if fit.robust is fit else "Quote the robust intervals"
        return "neutral", label, remarks
    return (
        ("passed", "Passed", remarks) if fit.diagnostics else ("neutral", "No posterior", remarks)
    )


def _entry(fit: Fit | Fits | AnyPosterior, folder: Path) -> Entry:
    files = "report.html", "summary.csv", "calibration.html"
    links = [file for file in files if (folder / file).exists()]
    finding, picture = _first_screen(folder / "report.html")
    title = fit.title if isinstance(fit, AnyPosterior) else fit.spec.title or ""
    status, label, remarks = _verdict(fit)
    if "report.html" not in links:
        status, label, remarks = "failed", "No report", [*remarks, _error(folder / "report.log")]
    title *= title != folder.name
    return Entry(
        folder.name, status, label, finding or fit.description(), title, remarks, links, picture
    )


def _first_screen(report: Path) -> tuple[str, str]:
    """The finding and the picture that a report leads with, which are slow to compute again."""
    page = report.read_text(encoding="utf-8") if report.exists() else ""
    marks = 'name="description" content', 'id="picture" src'
    finding, picture = (re.search(f'{mark}="(.*?)"', page, re.DOTALL) for mark in marks)
    return unescape(finding[1]) if finding else "", picture[1] if picture else ""


def _error(log: Path) -> str:
    lines = (
        log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        if log.exists()
        else []
    )
    starts = [i for i, line in enumerate(lines) if line.startswith("Error: ")]
    return (
        " ".join(lines[starts[-1] if starts else -1 :])
        or "The step did not finish, and left no message."
    )


def _comparable(fits: dict[str, Fit]) -> list[dict[str, Fit]]:
    groups: list[dict[str, Fit]] = []
    for name, fit in fits.items():
        home = next(
            (g for g in groups if not any(obstacle(fit, other) for other in g.values())), None
        )
        if home is None:
            groups.append(home := {})
        home[name] = fit
    return groups


def _comparison(fits: dict[str, Fit]) -> Block:
    table = compare(fits)
    headings = {
        "elpd_diff": "difference",
        "diff_se": "SE of difference",
        "se": "SE",
        "p_loo": "effective parameters",
        "ok": "sampling passed",
    }
    reading = (
        "Expected log predictive density (elpd) by leave-one-out cross-validation; higher is "
        "better. A difference below 4, or below two standard errors, is not evidence."
    )
    shown = table.map(lambda v: f"{v:.1f}".replace("-", "−") if isinstance(v, float) else v).rename(
        columns=headings | {"unreliable": "unreliable observations"}
    )
    return Block(listing(fits, 4), conclusion(table), reading, table=shown)
