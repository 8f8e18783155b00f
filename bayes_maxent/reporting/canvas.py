"""Small figures, one a panel, so that a page can lay them out for any width."""

import base64
import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from bayes_maxent.reporting.blocks import Image

BLUE, ORANGE, GREEN, RED, GREY = "#1f5fa8", "#d97a1a", "#2e8b6e", "#c0392b", "#8a8f98"
PALETTE = [BLUE, ORANGE, GREEN, "#8e5ea2", RED, "#6b4f3a", "#d66ba0", "#17a2b8"]
PANEL = (4.3, 2.9)

_STYLE: Any = {
    "text.parse_math": False,  # a label such as $5_$10 is text
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "text.hinting": "no_hinting",  # hinted, it would measure narrower than it is set, and be cut
    "pdf.fonttype": 42,  # as journals ask
    "svg.hashsalt": "bayes-maxent",
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={PALETTE})",
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 1.4,
    "legend.columnspacing": 1.0,
}


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield


def short(text: object, width: int = 28) -> str:
    text = re.sub(r"[\x00-\x1f]", " ", str(text))  # XML forbids control characters
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def panel(x: str, y: str, size: tuple[float, float] = PANEL) -> Any:
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set(xlabel=textwrap.fill(short(x, 110), 55), ylabel=textwrap.fill(short(y, 70), 36))
    return axes


def legend(axes: Any) -> None:
    """Above the plot, where it hides nothing. Matplotlib would skip a label that begins with _."""
    named = [(artist, artist.get_gid()) for artist in axes.get_children() if artist.get_gid()]
    for artist, _ in named:
        artist.set_gid(None)
    if named:
        artists, names = zip(*named, strict=True)
        columns = 4 if sum(map(len, names[:4])) < 36 else 3 if sum(map(len, names[:3])) < 40 else 2
        axes.figure.legend(
            artists, [short(name, 24) for name in names], loc="outside upper center", ncols=columns
        )


def log_axis(axis: Any) -> None:
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = sorted(axis.get_view_interval())
    plain = FuncFormatter(lambda value, _: f"{value:g}")
    if high / low < 3:
        axis.set_major_locator(mpl.ticker.MaxNLocator(5))
    elif high / low < 200:
        axis.set_major_locator(mpl.ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(plain)
    axis.set_minor_formatter(NullFormatter())


def source(image: Image) -> str:
    """For a page."""
    if isinstance(figure := image.figure, str):
        return figure
    for axes in figure.axes:
        for artist in (*axes.lines, *axes.collections):
            points = artist.get_xdata() if artist in axes.lines else artist.get_offsets()
            artist.set_rasterized(artist.get_rasterized() or len(points) > 500)
    contents = io.BytesIO()
    with style():
        # Saving would first draw everything once more, only to lay it out.
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(contents, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(contents.getvalue()).decode()}"
