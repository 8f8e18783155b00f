"""Presenters for a reweighted sample, and for targets that have errors."""

import textwrap

import numpy as np
import pandas as pd

from bayes_maxent.errors import counted
from bayes_maxent.reporting import charts
from bayes_maxent.reporting.blocks import Block, Image, number, readable, with_interval
from bayes_maxent.reporting.canvas import BLUE, GREY, ORANGE, legend, log_axis, panel, short


def _subject(row: pd.Series) -> str:
    if row.get("level"):
        return f"the share with {row['outcome']} = {row['level']}"
    return f"the mean of {row['outcome']}"


def outcomes(table: pd.DataFrame, prob: float) -> Block:
    sentences = [
        f"In the reweighted rows, {_subject(row)} is {with_interval(row, prob)}; it was "
        f"{number(row['before'])}."
        for _, row in table.head(3).iterrows()
    ]
    reading = "The interval has the error of the sample, and any error of the targets."
    return Block("Reweighted outcomes", " ".join(sentences), reading, table=readable(table, prob))


def effects(table: pd.DataFrame, prob: float) -> Block:
    sentences = [
        f"Among the treated, {_subject(row)} differs by {with_interval(row, prob)} from that of "
        f"balanced controls; before balancing, by {number(row['before'])}."
        for _, row in table.head(3).iterrows()
    ]
    reading = (
        "The treated less the reweighted controls. It is the treatment's effect on the treated "
        "only if the balanced features hold every confounder."
    )
    return Block("Treatment effects", " ".join(sentences), reading, table=readable(table, prob))


def effect_ratios(table: pd.DataFrame, prob: float) -> Block:
    reading = "The treated over the reweighted controls. A ratio of 1 means no difference."
    return Block("Treatment effects as ratios", reading=reading, table=readable(table, prob))


def target_balance(table: pd.DataFrame, prob: float) -> Block:
    worst = table.loc[table["gap_before"].abs().idxmax()]
    finding = (
        f"Before weighting, {worst['feature']} was furthest from its target, by "
        f"{number(abs(worst['gap_before']), 2)} SDs"
    )
    if "error" in table:
        misses = [
            ((table[own] - table["target"]).abs() > 2 * table["error"]).sum()
            for own in ("before", "after")
        ]
        finding = (
            f"Of {counted(len(table), 'target')}, {misses[0]} lay over two errors from the "
            f"sample's mean before weighting, and {misses[1]} after."
        )
    else:
        finding += "; now every target is met."
    shown = table.loc[table["gap_before"].abs().nlargest(charts.MOST_INTERVALS).index]
    labels = [textwrap.fill(short(name, 68), 36) for name in shown["feature"]]
    axes = panel(
        "mean less target, in SDs", "", (5.4, 1.2 + min(0.3, 4.5 / len(shown)) * len(shown))
    )
    y = np.arange(len(shown))
    axes.axvline(0, color=GREY, lw=0.8)
    axes.hlines(y, shown["gap_before"], shown["gap_after"], color=GREY, lw=0.6)
    axes.plot(shown["gap_before"], y, "o", color=ORANGE, mfc="white", ms=5, gid="before")
    axes.plot(shown["gap_after"], y, "o", color=BLUE, ms=5, gid="after")
    axes.set_yticks(y, labels)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    legend(axes)
    reading = "How far each feature's mean lies from its target, in the sample's SDs."
    reading += f" Shown are the {len(shown)} that lay furthest." * (len(shown) < len(table))
    image = Image(axes.figure, "Balance before and after weighting", "balance", is_wide=True)
    return Block("Balance", finding, reading, [image], readable(table, prob))


def effective_size(table: pd.DataFrame, prob: float) -> Block:
    row = table.iloc[0]
    finding = (
        f"The {row['rows']:,.0f} reweighted rows are worth {number(row['after'])} of equal weight. "
        f"Their weights run from {number(row['smallest'], 2)} to {number(row['largest'], 2)} times "
        "the mean."
    )
    reading = (
        "Kish's effective sample size shows what the weighting costs an outcome that the features "
        "do not explain. One that they do explain gains precision."
    )
    return Block("Effective sample size", finding, reading, table=readable(table, prob))


def weight_spread(table: pd.DataFrame, prob: float) -> Block:
    axes, edges = (
        panel("weight, where the mean is 1", "share"),
        [*table["from"], table["to"].iloc[-1]],
    )
    axes.stairs(table["share_of_rows"], edges, fill=True, color=BLUE, alpha=0.35, gid="of the rows")
    axes.stairs(table["share_of_weight"], edges, color=ORANGE, lw=1.5, gid="of the weight")
    log_axis(axes.xaxis)
    legend(axes)
    reading = (
        "If much of the weight lies far to the right of the rows, a few of them decide the result. "
        "The first band takes in all smaller weights."
    )
    return Block(
        "The weights", "", reading, [Image(axes.figure, "A histogram of the weights", "weights")]
    )


def trade_off(table: pd.DataFrame, prob: float) -> Block:
    fitted, images = table[table["is_fitted"]].iloc[0], []
    for column, name in (("chi2_per_target", "χ² a target"), ("effective_fraction", "exp(−KL)")):
        axes = panel("θ, the weight of the entropy", name)
        axes.plot(table["theta"], table[column], color=BLUE)
        axes.plot(fitted["theta"], fitted[column], "o", color=ORANGE, gid="this fit")
        axes.set_ylim(0)
        log_axis(axes.xaxis)
        legend(axes)
        images.append(Image(axes.figure, f"{name} against θ", column))
    finding = (
        f"At θ = {number(fitted['theta'], 2)}, χ² is {number(fitted['chi2_per_target'], 2)} a "
        f"target, down from {number(table['chi2_per_target'].iloc[-1], 2)} at θ = "
        f"{number(table['theta'].iloc[-1], 2)}."
    )
    reading = (
        "A smaller θ follows the targets more closely, and strays further from the base measure, "
        "of which exp(−KL) is the share that still counts. A χ² well below 1 is fitting noise."
    )
    return Block("The fit against θ", finding, reading, images, readable(table, prob))
