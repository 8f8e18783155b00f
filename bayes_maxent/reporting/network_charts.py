"""Pictures of a network."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke
from scipy.cluster import hierarchy

from bayes_maxent.arrays import Array
from bayes_maxent.reporting.blocks import Image
from bayes_maxent.reporting.canvas import BLUE, RED, panel, short

LINES_A_VARIABLE = 3


def by_cluster(weights: pd.DataFrame) -> list[str]:
    """The variables, ordered so that strongly linked ones are neighbours."""
    sizes = np.abs(weights.to_numpy())[np.triu_indices(len(weights), 1)]
    tree = hierarchy.linkage(sizes.max() - sizes, "average", optimal_ordering=len(weights) <= 200)
    return list(weights.index[hierarchy.leaves_list(tree)])


def matrix(values: pd.DataFrame, label: str, is_signed: bool) -> Image:
    side = 4.1 if len(values) <= 30 else 6.2
    axes = panel("variable", "variable", (side + 0.5, side))
    top = np.nanmax(np.abs(values.to_numpy()))
    colors = {"cmap": "RdBu", "vmin": -top} if is_signed else {"cmap": "Purples", "vmin": 0}
    axes.figure.colorbar(
        axes.imshow(values, vmax=top, interpolation="nearest", **colors), label=label, shrink=0.7
    )
    shown = np.arange(0, len(values), -(-len(values) // 60))
    names = [short(name, 28 if len(values) <= 30 else 14) for name in values.index[shown]]
    size = min(7, 45 * side / len(shown))
    axes.set_xticks(shown, names, rotation=90, fontsize=size)
    axes.set_yticks(shown, names, fontsize=size)
    return Image(axes.figure, f"A matrix of {label}", label, is_wide=len(values) > 30)


def layout(weights: pd.DataFrame) -> Array:
    """Strong couplings pull their variables together; then no two stay closer than their names."""
    sizes = np.abs(weights.to_numpy())
    # Each variable's strongest links count most. A faint pull keeps the rest from drifting off.
    sizes = (sizes / (sizes.max(axis=0) + 1e-12)) ** 3
    sizes = sizes + sizes.T + 0.05 / len(sizes)
    import networkx as nx

    places = nx.spring_layout(nx.from_numpy_array(sizes), iterations=300, method="force", seed=0)
    points, room = np.array(list(places.values())), 1.35 / np.sqrt(len(sizes))
    for _ in range(100):
        points = 2 * (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-9) - 1
        gaps = points[:, None] - points
        lengths = np.linalg.norm(gaps, axis=2, keepdims=True) + 1e-9
        points += (gaps / lengths * (room - lengths).clip(0)).sum(axis=1) / 4
    return points


def network(weights: pd.DataFrame, points: Array, top: float, subject: str = "network") -> Image:
    """A line is thickest at a coupling of `top`."""
    sizes = np.triu(np.abs(weights.to_numpy()))
    least = np.sort(sizes, axis=None)[-min(LINES_A_VARIABLE * len(sizes), sizes.size)]
    first, second = np.nonzero(sizes * (sizes >= least))
    values, count = weights.to_numpy()[first, second], len(weights)
    axes, shares = panel("", "", (5.6, 5.0)), np.abs(values) / top
    lines = LineCollection(
        list(np.stack([points[first], points[second]], axis=1)),
        linewidths=0.3 + 4 * shares,
        colors=np.where(values > 0, BLUE, RED),
    )
    if len(values):
        lines.set_alpha(0.25 + 0.65 * np.sqrt(shares.clip(0, 1)))
    axes.add_collection(lines)
    size, is_inside = np.clip(50 / np.sqrt(count), 4, 9), max(map(len, weights.index)) <= 3
    diameter = 2.5 * size if is_inside else 0.7 * size
    axes.plot(
        *points.T, "o", ms=diameter, mfc="white" if is_inside else "#333", mec="#333", mew=0.7
    )
    for name, point in zip(weights.index, points, strict=True):
        axes.annotate(
            textwrap.fill(short(name, 48), 16) if count <= 20 else short(name, 16),
            point,
            (0, 0 if is_inside else size / 2),
            textcoords="offset points",
            ha="center",
            va="center" if is_inside else "bottom",
            fontsize=size,
            path_effects=[withStroke(linewidth=2, foreground="white")],
        )
    axes.set(xlim=(-1.3, 1.3), ylim=(-1.15, 1.3))
    axes.axis("off")
    return Image(axes.figure, "The network of couplings whose sign is clear", subject)
