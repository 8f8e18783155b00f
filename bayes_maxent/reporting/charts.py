"""Plots of summary tables, whose columns are those of `Estimates.summarize`."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.reporting.blocks import Image, best_estimate
from bayes_maxent.reporting.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALETTE,
    RED,
    legend,
    log_axis,
    panel,
    short,
)

MOST_INTERVALS = 30
_MOST_GROUPS, _MAP_PIXELS = 400, 300


def intervals(
    table: pd.DataFrame,
    labels: Sequence[str],
    axis: str,
    reference: float | None = 0,
    log: bool = False,
) -> Image:
    """A forest plot: the posterior's interval, with ML and MAP beside it."""
    table, labels = table.head(MOST_INTERVALS), list(labels)[:MOST_INTERVALS]
    labels = [textwrap.fill(short(label, 68), 36) for label in labels]
    line = 0.36 if any("\n" in label for label in labels) else 0.28
    axes, y = panel(axis, "", (5.4, 1.15 + line * len(table))), np.arange(len(table))
    if reference is not None:
        axes.axvline(reference, color=GREY, lw=0.8)
    if log:
        table = table.select_dtypes("number").clip(1e-12, 1e12)
    if table["lower"].notna().any():
        axes.hlines(y, table["lower"], table["upper"], color=BLUE, lw=2)
        axes.plot(table[best_estimate(table)], y, "o", color=BLUE, ms=5, gid="posterior")
    is_shared = table.filter(["ml", "map", "lower"]).notna().any().sum() > 1
    for name, marker, color, shift in (("ml", "x", ORANGE, -0.24), ("map", "+", GREEN, 0.24)):
        if name in table and table[name].notna().any():
            shift *= is_shared
            axes.plot(table[name], y + shift, marker, color=color, ms=5, gid=name.upper())
    axes.set_yticks(y, labels)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_ylim(len(table) - 0.4, -0.6)
    if log:
        log_axis(axes.xaxis)
    legend(axes)
    return Image(axes.figure, f"Intervals: {axis}", axis, is_wide=True)


def caterpillar(
    table: pd.DataFrame, grouping: str, effect: str, reference: float | None = 0
) -> Image:
    """Groups in the table's order. Few are named; of very many, an even sample is drawn."""
    if len(table) <= MOST_INTERVALS:
        shown = table.drop(columns="map") if table["mean"].notna().any() else table
        return intervals(shown, table["level"], short(f"{effect}, by {grouping}", 50), reference)
    ranks = np.unique(np.linspace(0, len(table) - 1, _MOST_GROUPS).astype(int))
    axes, table = (
        panel(short(f"{grouping}, in order", 40), short(effect, 30), (5.2, 2.8)),
        table.iloc[ranks],
    )
    is_clear = ((table["lower"] > 0) | (table["upper"] < 0)).to_numpy()
    if reference is not None:
        axes.axhline(reference, color=GREY, lw=0.8)
    width = np.clip(150 / len(table), 0.4, 2)
    axes.vlines(
        ranks + 1,
        table["lower"],
        table["upper"],
        np.where(is_clear, BLUE, GREY),
        lw=width,
        alpha=0.6,
    )
    axes.plot(ranks + 1, table[best_estimate(table)], "o", color=BLUE, ms=1 + width, mew=0)
    return Image(
        axes.figure,
        f"A caterpillar plot of {effect} by {grouping}",
        f"{effect}, by {grouping}",
        True,
    )


def curves(
    series: Mapping[str, pd.DataFrame],
    x: str,
    y: str,
    is_continuous: bool,
    top: float | None = None,
) -> Image:
    """Estimates along `value`, one colour a series, with the data where there is an `observed`."""
    axes, is_alone = panel(x, y), len(series) == 1
    for i, (name, table) in enumerate(list(series.items())[: len(PALETTE)]):
        draw = _curve if is_continuous else _points
        draw(
            axes,
            table,
            PALETTE[i],
            None if is_alone else name,
            (i - (len(series) - 1) / 2) * 0.6 / len(series),
        )
    axes.set_ylim(0, top)
    if "observed" in table:  # a wild draw must not flatten the picture
        tops = [t[[best_estimate(t), "observed"]].max(axis=None) for t in series.values()]
        axes.set_ylim(top=min(axes.get_ylim()[1], 2 * max(tops)))
    legend(axes)
    return Image(axes.figure, f"{y} against {x}", x)


def _curve(axes: Any, table: pd.DataFrame, color: str, name: str | None, _: float) -> None:
    x = table["value"].astype(float)
    if "observed" in table and table["observed"].notna().any():
        axes.fill_between(
            x,
            table["observed"],
            step="mid",
            color=color if name else GREY,
            alpha=0.12 if name else 0.3,
            lw=0,
            gid=None if name else "data",
        )
    if table["lower"].notna().any():
        axes.fill_between(x, table["lower"], table["upper"], color=color, alpha=0.25, lw=0)
        axes.plot(x, table["mean"], color=color, gid=name or "posterior")
        name = name and ""
    for estimate, line, own in (("ml", "--", ORANGE), ("map", ":", GREEN)):
        if table[estimate].notna().any():
            axes.plot(
                x,
                table[estimate],
                line,
                lw=1.1,
                color=own if name is None else color,
                gid=estimate.upper() if name is None else name,
            )
            name = name and ""


def _points(axes: Any, table: pd.DataFrame, color: str, name: str | None, shift: float) -> None:
    is_numeric = not isinstance(table["value"].iloc[0], str) and len(table) > 12
    if not is_numeric and len(table) > 25:
        table = table.nlargest(25, best_estimate(table))
    x = table["value"].to_numpy(float) if is_numeric else np.arange(len(table)) + shift
    if "observed" in table and table["observed"].notna().any():
        axes.plot(
            x,
            table["observed"],
            "_",
            color="black",
            ms=7 if is_numeric else 14,
            gid=None if name else "data",
        )
    axes.vlines(x, table["lower"].astype(float), table["upper"].astype(float), color=color, lw=2)
    best = best_estimate(table)
    axes.plot(
        x,
        table[best],
        "o",
        color=color,
        ms=3 if is_numeric else 4.5,
        gid=name or {"mean": "posterior"}.get(best, best.upper()),
    )
    if name is None and best != "ml" and table["ml"].notna().any():
        axes.plot(x + 0.12, table["ml"], "x", color=ORANGE, ms=4, gid="ML")
    if not is_numeric:
        names = [short(v if isinstance(v, str) else f"{v:g}", 16) for v in table["value"]]
        is_crowded = max(map(len, names)) * len(names) > 45
        axes.set_xticks(
            np.arange(len(table)),
            names,
            rotation=50 * is_crowded,
            ha="right" if is_crowded else "center",
        )
        axes.set_xlim(-0.6, len(table) - 0.4)


def surface(heights: pd.DataFrame, label: str) -> Image:
    """The columns run along x, and the rows along y."""
    axes = panel(heights.columns.name, heights.index.name, (4.9, 3.7))
    places = []
    for axis, values in ((axes.xaxis, heights.columns), (axes.yaxis, heights.index)):
        places.append(
            values.to_numpy(float) if values.dtype.kind in "iuf" else np.arange(len(values))
        )
        if values.dtype.kind not in "iuf":
            axis.set_ticks(
                places[-1][:: -(-len(values) // 15)],
                [short(v, 14) for v in values[:: -(-len(values) // 15)]],
            )
    is_smooth = min(heights.shape) > 30
    draw = axes.contourf if is_smooth else partial(axes.pcolormesh, shading="nearest")
    options = {"levels": 10} if is_smooth else {}
    axes.figure.colorbar(
        draw(*places, heights.to_numpy(), cmap="Blues", vmin=0, **options), label=label
    )
    return Image(
        axes.figure, f"The joint {label} of {heights.columns.name} and {heights.index.name}", label
    )


def agreement(
    x: pd.Series, y: pd.Series, bounds: pd.DataFrame, labels: tuple[str, str], title: str
) -> Image:
    """Points that should lie on the diagonal, and bars from `lower` to `upper`."""
    axes = panel(*labels)
    axes.axline((x.iloc[0], x.iloc[0]), slope=1, color=GREY, lw=0.8)
    axes.vlines(
        x,
        bounds["lower"],
        bounds["upper"],
        color=BLUE,
        alpha=0.35,
        lw=3 if len(x) < 30 else 0.8,
        rasterized=len(x) > 100,
    )
    axes.plot(x, y, "o", color=BLUE, ms=4 if len(x) < 30 else 2)
    axes.set_title(short(title, 50))
    return Image(axes.figure, f"{title}: {labels[1]} against {labels[0]}", title)


def lines(
    series: Mapping[str, tuple[Any, Any, Any]],
    x: str,
    y: str,
    log_y: bool = True,
    level: float | None = None,
) -> Image:
    """Each series is x, y and y's standard error or None, on a logarithmic x axis."""
    axes = panel(x, y)
    for (name, (xs, ys, errors)), color in zip(series.items(), PALETTE, strict=False):
        axes.plot(xs, ys, color=color, gid=name, marker="" if errors is None else ".")
        if errors is not None:
            axes.vlines(xs, ys - 2 * errors, ys + 2 * errors, color=color)
    if level is not None:
        axes.axhline(level, color=GREY, lw=0.8)
    for axis in (axes.xaxis, axes.yaxis)[: 1 + log_y]:
        log_axis(axis)
    legend(axes)
    return Image(axes.figure, f"{y} against {x}", x)


def scatter(x: Any, y: Any, labels: tuple[str, str], levels: Mapping[str, float]) -> Image:
    axes = panel(*labels)
    axes.plot(x, y, "o", color=BLUE, ms=5 if len(x) < 50 else 3, alpha=0.7, mew=0)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    for name, level in levels.items():
        axes.axhline(level, color=RED, lw=0.9, ls="--", gid=name)
    legend(axes)
    return Image(axes.figure, f"{labels[1]} against {labels[0]}", labels[1])


def predictive(table: pd.DataFrame, source: str) -> Image:
    """Where each observed statistic falls among its replicates."""
    table = table.head(MOST_INTERVALS)
    axes, y = panel("", "", (5.2, 0.9 + 0.22 * len(table))), np.arange(len(table))
    axes.axvspan(0.01, 0.99, color=BLUE, alpha=0.08, lw=0)
    axes.scatter(
        table["p"], y, c=np.where(table["p"].between(0.01, 0.99), BLUE, RED), s=20, clip_on=False
    )
    axes.set_yticks(y, [short(label, 56) for label in table["statistic"]], fontsize=7.5)
    axes.set(
        xlim=(-0.02, 1.02),
        ylim=(len(table) - 0.4, -0.6),
        xlabel=f"share of {source} replicates\nabove the observed value",
    )
    return Image(axes.figure, f"The {source} predictive check", source, is_wide=True)


def _nearest_sites(points: Array) -> tuple[Array, tuple[float, ...]]:
    """Each pixel's nearest site, or one past the last where none is near; and the map's bounds."""
    from scipy.spatial import KDTree

    tree, distinct = KDTree(points), np.unique(points, axis=0)
    spacing = np.median(KDTree(distinct).query(distinct, [min(6, len(distinct))])[0])
    pixel = np.ptp(points, axis=0).max() / _MAP_PIXELS
    reach = max(spacing, 2 * pixel)
    x, y = (np.arange(own.min() - reach, own.max() + reach, pixel) for own in points.T)
    nearest = tree.query(np.stack(np.meshgrid(x, y), axis=-1), distance_upper_bound=reach)[1]
    return nearest, (x[0], x[-1], y[0], y[-1])


def site_map(
    sites: pd.DataFrame, values: pd.Series, label: str, colors: str, with_presences: bool
) -> Image:
    axes = panel("x", "y", (4.6, 3.9))
    nearest, extent = _nearest_sites(sites[["x", "y"]].to_numpy())
    cells = np.append(values, np.nan)[nearest]
    picture = axes.imshow(
        cells, colors, vmin=0, origin="lower", extent=extent, interpolation="none"
    )
    axes.figure.colorbar(picture, label=label, shrink=0.7)
    if with_presences:
        found = sites[sites["presence"]]
        axes.plot(
            found["x"],
            found["y"],
            "o",
            ms=2.6 if len(found) < 1000 else 1.5,
            mfc="white",
            mec="black",
            mew=0.3,
            gid="presence",
        )
        legend(axes)
    axes.set_aspect("equal")
    axes.locator_params(nbins=4)
    return Image(axes.figure, f"A map of {label}", label)
