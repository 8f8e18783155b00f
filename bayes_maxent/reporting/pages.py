"""One self-contained HTML page for a fit, any posterior, a calibration or a study."""

from pathlib import Path

import xarray as xr

from bayes_maxent.checks.calibration import Calibration
from bayes_maxent.checks.study import Study
from bayes_maxent.data.export import write_csv
from bayes_maxent.errors import InputError
from bayes_maxent.files import PathLike, check_output
from bayes_maxent.reporting.any_report import posterior_page
from bayes_maxent.reporting.canvas import style
from bayes_maxent.reporting.experiments import calibration_page, study_page
from bayes_maxent.reporting.fit_report import fit_page
from bayes_maxent.reporting.html import write_page
from bayes_maxent.reporting.overview import overview_page
from bayes_maxent.results.any_posterior import AnyPosterior, of_tree
from bayes_maxent.results.fit import Fit
from bayes_maxent.results.fits import Fits
from bayes_maxent.results.printing import summary_file


def report(
    result: Fit | Fits | xr.DataTree | AnyPosterior | Calibration | Study,
    path: PathLike,
    prob: float = 0.9,
) -> None:
    """Write a page that works offline.

    Args:
        result: A fit, the fits of `each`, the ArviZ tree of any model, a calibration, or the study.
        path: An .html file.
        prob: The probability of the intervals.
    """
    if isinstance(result, xr.DataTree):
        result = of_tree(result.copy())
    check_output(path, getattr(result, "inputs", ()), ".html")
    with style():
        match result:
            case Fit():
                contents = fit_page(result, result.estimates(prob).prob)
            case Fits() if prob != 0.9:
                raise InputError("An overview has 90% intervals. For others, use `summary`.")
            case Fits():
                contents = overview_page(result)
            case AnyPosterior():
                contents = posterior_page(result, prob)
            case Calibration():
                contents = calibration_page(result)
            case Study():
                contents = study_page(result)
            case _:
                raise InputError(
                    f"A report needs a fit or an ArviZ tree, not {type(result).__name__}."
                )
    write_page(contents, path)


def publish(result: Fit | Fits | AnyPosterior, folder: Path) -> None:
    """summary.csv and report.html."""
    table = result.overview() if isinstance(result, Fits) else summary_file(result, 0.9)
    write_csv(table, folder / "summary.csv", result.inputs)
    report(result, folder / "report.html")
