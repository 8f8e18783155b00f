"""The pieces that pages are made of, and how numbers are written in them."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

MOST_ROWS = 2500


@dataclass(frozen=True)
class Image:
    source: str
    alt: str
    is_wide: bool = False


@dataclass(frozen=True)
class Block:
    title: str
    finding: str = ""  # computed from the fit
    reading: str = ""  # how to read what follows
    images: list[Image] = field(default_factory=list)
    table: pd.DataFrame | None = None
    code: str = ""
    is_problem: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


def number(value: Any, digits: int = 3) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or pd.isna(value):
        return "–"
    if isinstance(value, str):
        return value
    is_plain = 10 ** (digits - 1) <= abs(value) < 1e9 or (
        isinstance(value, int) and abs(value) < 1e15
    )
    return (f"{value:,.0f}" if is_plain else f"{value:.{digits}g}").replace("-", "−")


def digits_for(value: float, width: float) -> int:
    """Enough digits to tell the ends of an interval apart."""
    if not (math.isfinite(value) and value and 0 < width < math.inf):
        return 3
    return int(min(max(3, math.log10(abs(value) / width) + 2.5), 12))


def best_estimate(table: pd.DataFrame) -> str:
    """The column to quote: the posterior's, or failing that a point estimate."""
    return next(
        name
        for name in ("median", "mean", "map", "ml")
        if name in table and table[name].notna().any()
    )


def with_interval(row: pd.Series, prob: float, factor: float = 1.0) -> str:
    value = factor * row[best_estimate(row.to_frame().T)]
    if pd.isna(row["lower"]):
        return number(value)
    digits = digits_for(value, factor * (row["upper"] - row["lower"]))
    low, high = (number(factor * row[end], digits) for end in ("lower", "upper"))
    return f"{number(value, digits)} ({prob:.0%} interval {low} to {high})"


def readable(table: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Without empty columns, and with the headings that readers expect."""
    headings = {
        "ml": "ML",
        "ml_se": "ML SE",
        "map": "MAP",
        "mean": "posterior mean",
        "median": "posterior median",
        "sd": "SD",
        "robust_sd": "robust SD",
    }
    ends = {"lower": f"{50 - 50 * prob:g}%", "upper": f"{50 + 50 * prob:g}%"}
    headings |= ends | {f"robust_{end}": f"robust {share}" for end, share in ends.items()}
    return table.dropna(axis=1, how="all").rename(
        columns=lambda name: headings.get(name, name.replace("_", " "))
    )


def cells(table: pd.DataFrame) -> list[list[str]]:
    """Every cell as text."""
    ends = [name for name in table.columns if name.endswith("%")][:2]
    rows = []
    for row in table.head(MOST_ROWS).to_dict("records"):
        digits = digits_for(row[ends[-1]], row[ends[-1]] - row[ends[0]]) if len(ends) == 2 else 3
        rows.append([number(value, digits) for value in row.values()])
    return rows
