"""One self-contained HTML page for a fit, many fits, any posterior, a calibration or a study."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from bayes_maxent.data.export import write_csv
from bayes_maxent.errors import InputError
from bayes_maxent.files import PathLike, check_output
from bayes_maxent.reporting.canvas import style
from bayes_maxent.reporting.fit_report import fit_page
from bayes_maxent.reporting.html import write_page
from bayes_maxent.reporting.overview import overview_page
from bayes_maxent.results.any_posterior import AnyPosterior, of_tree
from bayes_maxent.results.fit import Fit
from bayes_maxent.results.fits import Fits
from bayes_maxent.results.printing import summary_file

if TYPE_CHECKING:
    from bayes_maxent.checks.calibration import Calibration
    from bayes_maxent.checks.study import Study


def report(
    result: "Fit | Fits | xr.DataTree | AnyPosterior | Calibration | Study",
    path: PathLike,
    prob: float = 0.9,
    may_fork: bool = False,
) -> None:
    """Write a page that works offline.

    Args:
        result: A fit, the fits of `each`, the ArviZ tree of any model, a calibration, or the study.
        path: An .html file.
        prob: The probability of the intervals.
        may_fork: On Linux, draw in two processes. That is unsafe if your program has threads.
    """
    if isinstance(result, xr.DataTree):
        result = of_tree(result.copy())
    check_output(path, getattr(result, "inputs", ()), ".html")
    with style():
        if isinstance(result, Fit):
            contents = fit_page(result, result.estimates(prob).prob, may_fork)
        elif isinstance(result, Fits):
            if prob != 0.9:
                raise InputError("An overview has 90% intervals. For others, use `summary`.")
            contents = overview_page(result)
        else:
            contents = _other_page(result, prob)
    write_page(contents, path)


def _other_page(result: object, prob: float) -> dict[str, Any]:
    """These take most of a second to import."""
    from bayes_maxent.checks.calibration import Calibration
    from bayes_maxent.checks.study import Study
    from bayes_maxent.reporting.any_report import posterior_page
    from bayes_maxent.reporting.experiments import calibration_page, study_page

    match result:
        case AnyPosterior():
            return posterior_page(result, prob)
        case Calibration():
            return calibration_page(result)
        case Study():
            return study_page(result)
    raise InputError(f"A report needs a fit or an ArviZ tree, not {type(result).__name__}.")


def publish(result: Fit | Fits | AnyPosterior, folder: Path) -> None:
    """summary.csv and report.html, for the command line."""
    report(result, folder / "report.html", may_fork=True)
    table = result.overview() if isinstance(result, Fits) else summary_file(result, 0.9)
    write_csv(table, folder / "summary.csv", result.inputs)
