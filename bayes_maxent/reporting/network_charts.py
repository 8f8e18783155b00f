"""Pictures of a network."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection

from bayes_maxent.reporting.blocks import Image
from bayes_maxent.reporting.canvas import BLUE, RED, panel, short


def matrix(values: pd.DataFrame, label: str, is_signed: bool) -> Image:
    axes = panel("variable", "variable", (4.6, 4.1))
    top = np.nanmax(np.abs(values.to_numpy()))
    colors = {"cmap": "RdBu", "vmin": -top} if is_signed else {"cmap": "Purples", "vmin": 0}
    axes.figure.colorbar(
        axes.imshow(values, vmax=top, interpolation="nearest", **colors), label=label, shrink=0.7
    )
    shown = np.arange(0, len(values), -(-len(values) // 24))
    names = [short(name, 14) for name in values.index[shown]]
    axes.set_xticks(shown, names, rotation=90, fontsize=7)
    axes.set_yticks(shown, names, fontsize=7)
    return Image(axes.figure, f"A matrix of {label}", label)


def network(weights: pd.DataFrame) -> Image:
    """Nodes on a circle, ordered so that strongly linked ones are neighbours."""
    strength = np.abs(weights.to_numpy()) + 1e-3
    leading = np.linalg.eigh(np.diag(strength.sum(axis=1)) - strength)[1][:, 1:3]
    order = np.argsort(np.arctan2(leading[:, -1], leading[:, 0]))
    angles = 2 * np.pi * np.argsort(order) / len(order)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    first, second = np.nonzero(np.triu(weights.to_numpy()))
    values = weights.to_numpy()[first, second]
    axes = panel("", "", (4.6, 4.6))
    widths = 0.3 + 3 * np.abs(values) / np.abs(values).max(initial=1e-12)
    segments = list(np.stack([points[first], points[second]], axis=1))
    axes.add_collection(
        LineCollection(
            segments, linewidths=widths, colors=np.where(values > 0, BLUE, RED), alpha=0.6
        )
    )
    axes.plot(*points.T, "o", color="#333", ms=6 if len(points) < 40 else 3)
    for name, angle, point in zip(weights.index, np.degrees(angles), 1.06 * points, strict=True):
        is_left = 90 < angle < 270
        turned = {
            "rotation": angle - 180 * is_left,
            "rotation_mode": "anchor",
            "ha": "right" if is_left else "left",
        }
        axes.text(
            *point, short(name, 13), va="center", fontsize=8 if len(points) < 40 else 5.5, **turned
        )
    axes.set(xlim=(-1.65, 1.65), ylim=(-1.65, 1.65), aspect="equal")
    axes.axis("off")
    return Image(axes.figure, "The network of couplings whose sign is clear", "network")
