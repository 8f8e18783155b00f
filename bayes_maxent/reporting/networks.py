"""Presenters for a pairwise network."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_maxent.errors import counted, listing
from bayes_maxent.families.network.evidence import DECIDED
from bayes_maxent.reporting import charts, network_charts
from bayes_maxent.reporting.blocks import (
    Block,
    Image,
    best_estimate,
    clarity,
    number,
    readable,
    with_interval,
)
from bayes_maxent.reporting.canvas import PALETTE, legend, panel

_CLEAR = 0.975  # the probability at which a coupling's sign counts as clear
_MOST_LISTED = 200


def _square(table: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    names = list(dict.fromkeys([*table["first"], *table["second"]]))
    half = table.assign(value=values).pivot(index="first", columns="second", values="value")
    half = half.reindex(index=names, columns=names)
    return half.combine_first(half.T).loc[names, names]


def _is_clear(table: pd.DataFrame) -> pd.Series:
    return (table["p_positive"] - 0.5).abs() > _CLEAR - 0.5


def _groups(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each one's rows, after the words that name it at the end of a label."""
    if "group" not in table:
        return [("", table)]
    return [(f" group {name}", own) for name, own in table.groupby("group", sort=False)]


def _opened(group: str, sentence: str) -> str:
    return f"In{group}: {sentence}" if group else sentence[0].upper() + sentence[1:]


def _largest(table: pd.DataFrame, prob: float, symbol: str) -> pd.DataFrame:
    ordered = table.loc[table[best_estimate(table)].abs().nlargest(_MOST_LISTED).index]
    exceeds = f"P(|{symbol}| > {table['threshold'].iloc[0]:g})"
    names = {"p_positive": f"P({symbol} > 0)", "p_exceeds": exceeds}
    return readable(ordered.drop(columns="threshold").rename(columns=names), prob)


def edges(table: pd.DataFrame, prob: float) -> Block:
    best, groups = best_estimate(table), _groups(table)
    has_draws, sentences, pictures, matrices = table["lower"].notna().any(), [], [], []
    # All groups share one layout and one order, so that their pictures can be compared.
    overall = sum(_square(own, own[best]).fillna(0) for _, own in groups)
    order = network_charts.by_cluster(overall)
    points = network_charts.layout(overall) if has_draws else np.empty(0)
    for group, own in groups:
        top = own.loc[own[best].abs().idxmax()]
        strongest = (
            f"the strongest coupling joins {top['first']} and {top['second']}: "
            f"{with_interval(top, prob)}."
        )
        couplings = _square(own, own[best]).loc[order, order]
        matrices.append(network_charts.matrix(couplings, f"coupling J{group}", is_signed=True))
        if has_draws:
            signs = np.sign(own["p_positive"] - 0.5)[_is_clear(own)]
            counts = (
                f"of {counted(len(own), 'coupling')}, the sign is clearly positive for "
                f"{(signs > 0).sum():,} and clearly negative for {(signs < 0).sum():,}."
            )
            sentences.append(_opened(group, counts))
            clear = _square(own, own[best].where(_is_clear(own))).fillna(0)
            thickest = table[best].abs().max()
            pictures.append(network_charts.network(clear, points, thickest, f"network{group}"))
            pictures[-1].figure.axes[0].set_title(f"In{group}" if group else "")
        sentences.append(_opened("" if has_draws else group, strongest))
    if has_draws and len(groups) == 1:
        widths = _square(table, table["upper"] - table["lower"]).loc[order, order]
        matrices.append(network_charts.matrix(widths, f"width of the {prob:.0%} interval", False))
    reading = (
        "A positive coupling (blue) makes two variables agree, all others held fixed; a negative "
        f"one is red. The network draws those whose sign has probability above {_CLEAR:.1%}, "
        f"thicker when stronger, and at most {network_charts.LINES_A_VARIABLE} lines a variable "
        "on average."
    )
    images = pictures + matrices
    return Block("Couplings", " ".join(sentences), reading, images, _largest(table, prob, "J"))


def edge_evidence(table: pd.DataFrame, prob: float) -> Block:
    sentences, images = [], []
    for group, own in _groups(table):
        counts = (
            own["edge"].value_counts().reindex(["present", "absent", "undecided"], fill_value=0)
        )
        sorting = listing((f"{count:,} {kind}" for kind, count in counts.items()), last=" and ")
        sentences.append(
            _opened(group, f"the evidence calls {sorting.replace(' ', ' edges ', 1)}.")
        )
        label = "probability of an edge" + group
        square = _square(own, own["probability"])
        order = network_charts.by_cluster(square.fillna(0))
        images.append(network_charts.matrix(square.loc[order, order], label, is_signed=False))
    reading = (
        f"An edge is present if its probability is at least {DECIDED:.0%}, and absent if it is at "
        f"most {1 - DECIDED:.0%}. Before the data, each coupling is either 0 or not; how many "
        "are real, and how large, is learned from all of them."
    )
    shown = readable(table.sort_values("probability", ascending=False, kind="stable"), prob)
    return Block("Which edges are real", " ".join(sentences), reading, images, shown)


def evidence_sensitivity(table: pd.DataFrame, prob: float) -> Block:
    others = table.iloc[1:]
    finding = (
        f"Under {len(others)} other priors, {others['present'].min():,} to "
        f"{others['present'].max():,} edges are present, and {others['absent'].min():,} to "
        f"{others['absent'].max():,} absent."
    )
    axes = panel("share of real edges, before the data", "edges")
    for color, (slab, own) in zip(PALETTE, others.groupby("slab"), strict=False):
        axes.plot(own["inclusion"], own["present"], "o-", color=color, ms=4, gid=f"slab {slab:g}")
        axes.plot(own["inclusion"], own["absent"], "o:", color=color, ms=4, mfc="white")
    axes.set_ylim(0)
    legend(axes)
    reading = (
        "Solid lines count the present edges, and dotted ones the absent. The slab is the typical "
        "partial correlation of a real edge. Absence depends most on the prior, since a weak edge "
        "looks like none. The table's first row has the learned prior."
    )
    image = Image(
        axes.figure, "The number of present and absent edges under other priors", "priors"
    )
    return Block(
        "The evidence under other priors", finding, reading, [image], readable(table, prob)
    )


def centrality(table: pd.DataFrame, prob: float) -> Block:
    sentences, images = [], []
    for group, rows in _groups(table):
        for measure, own in rows.groupby("measure", sort=False):
            own = own.sort_values("mean", ascending=False).assign(ml=np.nan, map=np.nan)
            axis = measure + group
            images.append(charts.intervals(own, own["variable"], axis))
            top = own.loc[own["p_highest"].idxmax()]
            sentence = (
                f"the highest {measure} is likeliest to be that of {top['variable']}, with "
                f"probability {top['p_highest']:.0%}."
            )
            sentences.append(_opened(group, sentence))
    reading = (
        "Strength adds up the sizes of a variable's real couplings, and expected influence its "
        "couplings with their signs. In the table, noise inflates the strength at ML and the MAP."
    )
    shown = readable(table.rename(columns={"p_highest": "P(highest)"}), prob)
    return Block("Centrality", " ".join(sentences), reading, images, shown)


def outranking(table: pd.DataFrame, prob: float) -> Block:
    is_clear = (table["probability"] - 0.5).abs() > _CLEAR - 0.5
    counts = is_clear.groupby(table["measure"], sort=False).sum()
    reading = (
        f"The probability that the first is more central. Of {len(table) // len(counts):,} pairs, "
        f"the order is clear for {' and '.join(f'{n:,} by {m}' for m, n in counts.items())}."
    )
    return Block("Which variable outranks which", reading=reading, table=readable(table, prob))


def edge_differences(table: pd.DataFrame, prob: float) -> Block:
    sentences, images = [], []
    for (group, against), own in list(table.groupby(["group", "against"], sort=False))[:3]:
        shown = own.loc[clarity(own).nlargest(12).index]
        labels = shown["first"] + " with " + shown["second"]
        images.append(
            charts.intervals(shown, labels, f"coupling in {group} less that in {against}")
        )
        if own["lower"].notna().any():
            sentences.append(
                f"Between groups {group} and {against}, {_is_clear(own).sum():,} of "
                f"{counted(len(own), 'coupling')} clearly differ, where chance would give about "
                f"{number(2 * (1 - _CLEAR) * len(own), 2)}."
            )
    reading = (
        "The clearest differences. They were picked from many, so expect them to be too large."
    )
    shown = _largest(table, prob, "difference")
    return Block("How the groups' edges differ", " ".join(sentences), reading, images, shown)


def overall_strength(table: pd.DataFrame, prob: float) -> Block:
    sentences = [
        f"The overall strength in group {row['group']} differs from that in {row['against']} by "
        f"{with_interval(row, prob)}."
        for _, row in table[table["against"] != ""].head(3).iterrows()
    ]
    reading = (
        "The sum of the sizes of all real couplings. A difference judges both groups' edges "
        "together, so that the smaller group does not seem weaker. Noise inflates ML and the MAP."
    )
    return Block("Overall strength", " ".join(sentences), reading, table=readable(table, prob))


def item_edges(table: pd.DataFrame, prob: float) -> Block:
    block = edges(table, prob)
    reading = (
        "One coupling a pair of variables: the linear trend in the couplings of their labels, "
        "with each variable's numbers rescaled to the range of a binary one."
    )
    return replace(
        block,
        title="Couplings between variables",
        finding=(
            "Whole variables, rather than single labels: "
            f"{block.finding[0].lower()}{block.finding[1:]}"
        ),
        reading=f"{reading} {block.reading}",
    )
