"""The report's figures, one at a time and by name."""

from copy import deepcopy
from pathlib import Path
from weakref import WeakKeyDictionary

from matplotlib.figure import Figure

from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.files import PathLike, replacing
from bayes_maxent.reporting import fit_report, overview
from bayes_maxent.reporting.canvas import style
from bayes_maxent.reporting.wording import Words
from bayes_maxent.results.fit import Fit
from bayes_maxent.results.fits import Fits

_FORMATS = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}, ".png": {}}
_drawn: WeakKeyDictionary[Fit | Fits, dict[tuple[str, float], dict[str, Figure]]] = (
    WeakKeyDictionary()
)


def _builders(fit: Fit | Fits, prob: float) -> dict[str, fit_report.Builder]:
    return overview.builders(fit) if isinstance(fit, Fits) else fit_report.builders(fit, prob)


def _of_part(fit: Fit | Fits, part: str, prob: float) -> dict[str, Figure]:
    """A part with several figures adds each one's subject to its name: response_curves:age."""
    if (part, prob) not in (known := _drawn.setdefault(fit, {})):
        with style():
            images = [image for block in _builders(fit, prob)[part]() for image in block.images]
        known[part, prob] = {}
        for number, image in enumerate(images, 1):
            name = f"{part}:{image.subject}" if len(images) > 1 else part
            known[part, prob][name + f" {number}" * (name in known[part, prob])] = image.figure
    return known[part, prob]


def names(fit: Fit | Fits) -> list[str]:
    return [name for part in _builders(fit, 0.9) for name in _of_part(fit, part, 0.9)]


def figure(fit: Fit | Fits, name: str, prob: float) -> Figure:
    """A part's own name stands for its first figure."""
    part = name.partition(":")[0].replace("-", "_")
    figures = _of_part(fit, part, prob) if part in _builders(fit, prob) else {}
    if figures and ":" in name and isinstance(fit, Fit):  # a column's own name finds it too
        labelled = f"{part}:{Words(fit.family).variable(name.partition(':')[2])}"
        name = labelled if labelled in figures else name
    name = next(iter(figures), name) if ":" not in name else part + name[len(part) :]
    if name not in figures:
        raise InputError(
            f"This fit has no plot {name!r}. {suggestion(name, figures or names(fit))}"
        )
    with style():  # ticks that are made later would not be in the style
        copy = deepcopy(figures[name])
        copy.draw_without_rendering()
    return copy


def write(fit: Fit | Fits, name: str, path: PathLike, prob: float) -> None:
    if (suffix := Path(path).suffix.lower()) not in _FORMATS:
        raise InputError(f"A plot is written as .pdf, .svg or .png, not as {Path(path).name!r}.")
    drawn = figure(fit, name, prob)
    with style(), replacing(path, fit.inputs) as draft:
        drawn.savefig(draft, format=suffix[1:], dpi=300, metadata=_FORMATS[suffix])
