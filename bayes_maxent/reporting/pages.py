"""One self-contained HTML page for a fit, a calibration or a study."""

from bayes_maxent.checks.calibration import Calibration
from bayes_maxent.checks.study import Study
from bayes_maxent.files import PathLike, check_output
from bayes_maxent.reporting.canvas import style
from bayes_maxent.reporting.experiments import calibration_page, study_page
from bayes_maxent.reporting.fit_report import fit_page
from bayes_maxent.reporting.html import write_page
from bayes_maxent.results.fit import Fit


def report(result: Fit | Calibration | Study, path: PathLike, prob: float = 0.9) -> None:
    """Write a page that works offline. `prob` is the probability of a fit's intervals."""
    check_output(path, result.inputs if isinstance(result, Fit) else (), ".html")
    with style():
        if isinstance(result, Fit):
            contents = fit_page(result, result.estimates(prob).prob)
        else:
            contents = (
                calibration_page(result) if isinstance(result, Calibration) else study_page(result)
            )
    write_page(contents, path)
