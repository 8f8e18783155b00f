"""Presenters for a pairwise network."""

from dataclasses import replace

import pandas as pd

from bayes_maxent.errors import counted
from bayes_maxent.reporting import network_charts
from bayes_maxent.reporting.blocks import Block, best_estimate, readable, with_interval

_CLEAR = 0.975  # the probability at which a coupling's sign counts as clear


def edges(table: pd.DataFrame, prob: float) -> Block:
    best, names = best_estimate(table), list(dict.fromkeys([*table["first"], *table["second"]]))

    def square(values: pd.Series) -> pd.DataFrame:
        half = (
            table.assign(value=values)
            .pivot(index="first", columns="second", values="value")
            .reindex(index=names, columns=names)
        )
        return half.combine_first(half.T).loc[names, names]

    top = table.loc[table[best].abs().idxmax()]
    finding = (
        f"The strongest coupling joins {top['first']} and {top['second']}: "
        f"{with_interval(top, prob)}."
    )
    images = [network_charts.matrix(square(table[best]), "coupling J", is_signed=True)]
    if table["lower"].notna().any():
        positive, negative = table["p_positive"] > _CLEAR, table["p_positive"] < 1 - _CLEAR
        finding = (
            f"Of {counted(len(table), 'coupling')}, the sign is clearly positive for "
            f"{positive.sum():,} and clearly negative for {negative.sum():,}. {finding}"
        )
        images.append(
            network_charts.matrix(
                square(table["upper"] - table["lower"]),
                f"width of the {prob:.0%} interval",
                is_signed=False,
            )
        )
        images.insert(
            0, network_charts.network(square(table[best].where(positive | negative)).fillna(0))
        )
    ordered = table.loc[table[best].abs().nlargest(200).index].drop(columns="threshold")
    ordered = ordered.rename(
        columns={"p_positive": "P(J > 0)", "p_exceeds": f"P(|J| > {table['threshold'].iloc[0]:g})"}
    )
    reading = (
        "A positive coupling (blue) makes two variables agree, all others held fixed; a negative "
        f"one is red. The network draws those whose sign has probability above {_CLEAR:.1%}, "
        "thicker when stronger."
    )
    return Block("Couplings", finding, reading, images, readable(ordered, prob))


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
