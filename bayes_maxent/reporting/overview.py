"""One page for the fits of `each`: their verdicts, plots across them, and any maps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from bayes_maxent.errors import counted
from bayes_maxent.reporting import answers, charts, maps
from bayes_maxent.reporting.blocks import Block, Section, best_estimate, readable, with_interval
from bayes_maxent.results.fits import Fits

_MOST_PLOTS = 12
_PROB = 0.9


def builders(fits: Fits) -> dict[str, Callable[[], list[Block]]]:
    """For each part that has figures, by name."""
    return {
        "richness": partial(maps.richness, fits),
        "across": partial(_across, fits),
        "ranges": partial(maps.ranges, fits),
    }


def overview_page(fits: Fits) -> dict[str, Any]:
    parts = {name: build() for name, build in builders(fits).items()}
    table, cards = fits.overview(), []

    if len(compared := fits.comparisons()):
        cards = answers.cards(compared, _PROB)
    is_comparison = table["kind"] == "comparison"
    unanswered = table[is_comparison & table["mean"].isna() & (table["remarks"] != "")]
    column = table.columns[0]
    listed = table[~is_comparison].drop_duplicates(column)[
        [column, "n", "verdict", "remarks", "folder"]
    ]
    is_troubled = listed["verdict"] != "passed"
    troubled = Block(
        "Fits that need a look",
        table=listed[is_troubled].drop(columns="folder").astype({"n": object}),
        wraps=True,
    )
    reading = (
        "For one fit's full report, run: bayes-maxent report FOLDER/fit.nc -o FOLDER/report.html"
    )
    figures = table.dropna(subset="quantity").drop(
        columns=["n", "verdict", "kind", "remarks", "folder"]
    )
    tables = [
        Block("Verdicts", reading=reading, table=listed.astype({"n": object}), wraps=True),
        Block("Figures", table=readable(figures.set_index(column), _PROB).reset_index()),
    ]
    first = next((block for own in parts.values() for block in own), None)
    if first:  # it stands on the first screen
        rest = replace(first, finding="", images=first.images[1:], reading="")
        parts = {
            name: [
                rest if block is first else block
                for block in own
                if rest.images or block is not first
            ]
            for name, own in parts.items()
        }
    sections = [
        Section("Problems", [troubled] * bool(is_troubled.any())),
        Section("Maps", parts["richness"] + parts["ranges"]),
        Section("Across the fits", parts["across"]),
        Section("Every fit", tables, "Verdicts, remarks, folders and figures"),
    ]
    findings = first.sentences if first else []
    credit = f" Data: {fits.spec.credit}" if fits.spec.credit else ""
    return {
        "title": fits.spec.title or f"A {fits.spec.model} model for each {fits.column}",
        "lead": fits.description() + credit,
        "status": "passed" if not is_troubled.any() else "caution",
        "verdict": fits.verdict,
        "answers": cards,
        "interval": f"{_PROB:.0%}",
        "headline": answers.headline(cards[0]) if cards else " ".join(findings[:1]),
        "findings": findings,
        "picture": first,
        "remarks": [
            *fits.remarks(),
            *(unanswered["quantity"] + ": " + unanswered["remarks"].str.rstrip(".")),
        ],
        "sections": [section for section in sections if section.blocks],
    }


def _across(fits: Fits) -> list[Block]:
    """The answers and results; or if there are none, the parameters that differ most."""
    table = fits.overview()
    table = table.rename(columns={table.columns[0]: "level"})
    table = table[
        table["verdict"].isin(["passed", "doubtful"]) & ~table["level"].isin(fits.other_classes)
    ]
    is_parameter = table["kind"] == "parameter"
    if is_parameter.all():
        table = table[~table["level"].isin(fits.other_baselines)]
    else:
        table = table[~is_parameter]
    groups = [
        own.dropna(subset=best_estimate(own))
        for _, own in table.groupby("quantity", sort=False)
        if own[["ml", "map", "mean"]].notna().any(axis=None)
    ]
    if is_parameter.all() and len(groups) > _MOST_PLOTS:
        groups.sort(
            key=lambda own: (
                -own[best_estimate(own)].std(ddof=0)
                / (own["upper"] - own["lower"]).fillna(1).mean()
            )
        )
    return [_of_quantity(own, fits) for own in groups[:_MOST_PLOTS]]


def _of_quantity(table: pd.DataFrame, fits: Fits) -> Block:
    name, best = table["quantity"].iloc[0], best_estimate(table)
    table = table.sort_values(best, ascending=False).assign(
        ml=lambda own: own["ml"].where([best == "ml"] * len(own))
    )
    ends = (
        f"{with_interval(row, _PROB)} for {row['level']}"
        for _, row in table.iloc[[-1, 0]].iterrows()
    )
    finding = f"Over {counted(len(table), 'fit')}, “{name}” runs from {' to '.join(ends)}."
    absent = len(fits.outcomes) - len(table)
    reading = f"Not shown: {counted(absent, 'fit')} without a comparable, trusted value." * bool(
        absent
    )
    image = charts.caterpillar(table, fits.column, name, answers.zero_if_within(table))
    return Block(name, finding * (len(table) > 1), reading, [image])
