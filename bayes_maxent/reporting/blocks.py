"""The pieces that pages are made of, and how numbers are written in them."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

MOST_ROWS = 2500


@dataclass(frozen=True)
class Image:
    figure: Any  # or once it is drawn, its source for a page
    alt: str
    subject: str  # tells it from the others of its part
    is_wide: bool = False
    is_small: bool = False


@dataclass(frozen=True)
class Block:
    title: str
    finding: str = ""  # computed from the fit
    reading: str = ""  # how to read what follows
    images: list[Image] = field(default_factory=list)
    table: pd.DataFrame | None = None
    code: str = ""
    is_problem: bool = False
    wraps: bool = False  # its table holds sentences

    @property
    def sentences(self) -> list[str]:
        return re.split(r"(?<=\.) (?=[A-Z])", self.finding) if self.finding else []

    def is_table_folded(self, is_secondary: bool) -> bool:
        """A table `is_secondary` among the results, where a figure or sentence says enough."""
        rows = 0 if self.table is None else len(self.table)
        return is_secondary or rows > (12 if self.images else 25)

    def is_wide(self, is_secondary: bool) -> bool:
        columns = 0 if self.table is None else self.table.shape[1]
        if self.table is not None and not self.is_table_folded(is_secondary):
            # Long labels would be squeezed into a word a line.
            columns += self.table.iloc[:, 0].astype(str).str.len().max() // 20
        return self.wraps or len(self.images) > 1 or (columns > 6 and not is_secondary)


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    gist: str = ""  # with one, the section is folded
    folds_tables: bool = False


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


def with_interval(row: pd.Series, prob: float, unit: str = "") -> str:
    value = row[best_estimate(row.to_frame().T)]
    if pd.isna(row["lower"]):
        return number(value) + unit
    digits = digits_for(value, row["upper"] - row["lower"])
    low, high = (number(row[end], digits) for end in ("lower", "upper"))
    return f"{number(value, digits)}{unit} ({prob:.0%} interval {low} to {high})"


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


def to_the_width(value: float, width: float) -> str:
    """With the decimals that an interval of that width makes worth reading."""
    if not (1e-5 < width < 1e6 and math.isfinite(value)):
        return number(value, digits_for(value, width))
    return f"{value:z,.{max(0, 1 - math.floor(math.log10(width / 2)))}f}".replace("-", "−")


def cells(table: pd.DataFrame, most: int = MOST_ROWS, aligned: bool = False) -> list[list[str]]:
    """Every cell as text. If `aligned`, a row's numbers all end at the digit that matters."""
    ends = [name for name in table.columns if name.endswith("%")][:2]
    rows, widths = [], table[ends[1]] - table[ends[0]] if len(ends) == 2 else pd.Series([math.nan])
    common = widths.min() if aligned and widths.max() < 10 * widths.min() else math.inf
    for row in table.head(most).to_dict("records"):
        width = row[ends[-1]] - row[ends[0]] if len(ends) == 2 else math.nan
        digits = digits_for(row[ends[-1]], width) if len(ends) == 2 else 3
        # What is this far below the interval's width is rounding error.
        values = [
            0.0 if isinstance(v, float) and abs(v) < 1e-7 * width else v for v in row.values()
        ]
        # A long tail says nothing of how well the rest is known.
        width = (
            min(width, common, 4 * abs(row[ends[0]]) + width / 30)
            if aligned and width > 0
            else math.nan
        )
        rows.append(
            [
                to_the_width(v, width) if width > 0 and isinstance(v, float) else number(v, digits)
                for v in values
            ]
        )
    return rows


def clarity(table: pd.DataFrame) -> pd.Series:
    """How far each estimate lies from 0, in widths of its interval."""
    return table[best_estimate(table)].abs() / (table["upper"] - table["lower"]).fillna(1)
