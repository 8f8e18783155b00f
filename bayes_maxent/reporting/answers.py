"""The answers to a model's questions: for the first screen, and in full."""

from dataclasses import dataclass

import pandas as pd

from bayes_maxent.reporting import charts
from bayes_maxent.reporting.blocks import Block, best_estimate, readable, to_the_width

_MOST_SHOWN = 6


@dataclass(frozen=True)
class Card:
    question: str
    about: str
    rows: list[tuple[str, str, str]]  # what it is of, the estimate, and its interval
    note: str


def as_quoted(table: pd.DataFrame) -> pd.DataFrame:
    """With the median only where there is no mean."""
    return table.assign(mean=table["mean"].fillna(table["median"])).drop(columns="median")


def row_labels(table: pd.DataFrame) -> list[str]:
    """What tells one question's rows apart."""
    varying = table[[n for n in ("of", "level", "class") if n in table and table[n].nunique() > 1]]
    return [", ".join(own) for own in varying.to_numpy().tolist()]


def cards(table: pd.DataFrame, prob: float) -> list[Card]:
    found = []
    for question, own in as_quoted(table).groupby("question", sort=False):
        rows, best, width = [], best_estimate(own), (own["upper"] - own["lower"]).min()
        for label, (_, row) in zip(row_labels(own), own.iterrows(), strict=True):
            value, low, high = (to_the_width(row[name], width) for name in (best, "lower", "upper"))
            rows.append((label, value, f"{low} to {high}" * bool(pd.notna(row["lower"]))))
        first = own.iloc[0]
        about = [first["of"]] * (own["of"].nunique() == 1)
        about += [f"by {first.get('by')}"] * bool(first.get("by")) + [first.get("effect")]
        notes = [
            *own["note"].unique(),
            f"{len(rows) - _MOST_SHOWN} more are below" * (len(rows) > _MOST_SHOWN),
        ]
        found.append(
            Card(
                question,
                "; ".join(filter(None, about)),
                rows[:_MOST_SHOWN],
                "; ".join(filter(None, notes)),
            )
        )
    return found


def headline(card: Card) -> str:
    """In one line."""
    rows = (
        f"{label}: " * bool(label) + value + f" ({ends})" * bool(ends)
        for label, value, ends in card.rows[:3]
    )
    asked = card.question if card.question.endswith("?") else f"{card.question}:"
    return f"{asked} {'; '.join(rows)}" + "; …" * (len(card.rows) > 3)


def zero_if_within(table: pd.DataFrame) -> float | None:
    return 0 if table["lower"].min() < 0 < table["upper"].max() else None


def answers(table: pd.DataFrame, prob: float) -> Block:
    images = [
        charts.intervals(own, row_labels(own), question, zero_if_within(own))
        for question, own in as_quoted(table).groupby("question", sort=False)
        if len(own) > 1
    ]
    reading = (
        "With ML and the MAP. P(positive) is the probability of lying above 0, or a ratio above 1. "
        "The Monte Carlo error is what more draws could change."
    )
    shown = table.drop(columns=["of", "note"]).assign(of=table["of"])
    shown = shown.rename(columns={"p_positive": "P(positive)", "mcse": "Monte Carlo error"})
    return Block("The answers in full", reading=reading, images=images, table=readable(shown, prob))
