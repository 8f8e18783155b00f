"""Presenters for what a model with group effects adds."""

import numpy as np
import pandas as pd

from bayes_maxent.errors import counted
from bayes_maxent.reporting import charts
from bayes_maxent.reporting.blocks import Block, best_estimate, readable, with_interval

_MOST_PLOTS, _MOST_LISTED = 6, 200


def variance_components(table: pd.DataFrame, prob: float) -> Block:
    sds = table[table["component"].str.startswith("SD of ")].head(3)
    sentences = [
        f"The {row['component']}, is {with_interval(row, prob)}." for _, row in sds.iterrows()
    ]
    reading = (
        "About two groups in three lie within one SD of the population's coefficient. An SD cannot "
        "be negative, so its interval never includes zero: read its upper end."
    )
    return Block(
        "How much groups differ", " ".join(sentences), reading, table=readable(table, prob)
    )


def intraclass_correlation(table: pd.DataFrame, prob: float) -> Block:
    shares = [
        f"{with_interval(row, prob)} for {row['grouping']}"
        + f" ({row.get('class')})" * ("class" in row)
        for _, row in table.head(3).iterrows()
    ]
    reading = (
        "The share of the unexplained variation that lies between groups, on the scale of the "
        "log-odds. At 0 the members of a group are no more alike than any others."
    )
    finding = f"The intraclass correlation is {', and '.join(shares)}."
    return Block("Intraclass correlation", finding, reading, table=readable(table, prob))


def group_effects(table: pd.DataFrame, prob: float) -> Block:
    best, images, sentences = best_estimate(table), [], []
    for (grouping, effect), own in list(table.groupby(["grouping", "effect"], sort=False))[
        :_MOST_PLOTS
    ]:
        images.append(charts.caterpillar(own.sort_values(best), grouping, effect))
        if own["lower"].notna().any():
            above, below = (own["lower"] > 0).sum(), (own["upper"] < 0).sum()
            sentences.append(
                f"In {effect}, {above:,} of {counted(len(own), 'group')} of {grouping} "
                f"{'lies' if above == 1 else 'lie'} clearly above the population, "
                f"and {below:,} below."
            )
    reading = (
        f"Each group's distance from the population's coefficient, with its {prob:.0%} interval. A "
        "group with few rows is drawn toward zero. Neighbours in the order rarely differ for sure."
    )
    if len(table) > _MOST_LISTED:
        reading += f" The table has the {_MOST_LISTED} that are furthest from zero."
        table = table.iloc[np.sort(np.argsort(-table[best].abs().to_numpy())[:_MOST_LISTED])]
    return Block(
        "Each group's effect", " ".join(sentences[:3]), reading, images, readable(table, prob)
    )
