"""Every kind of model through every interface: python -m benchmarks.wide [WORKLOAD ...]."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from bayes_maxent.workflow.models import ModelFile
from benchmarks.timing import BAYES_MAXENT, OUTPUT, timed
from benchmarks.workloads import workload

# Each at a usual size, and with ten times the rows.
SIZES = (
    *("logistic-12000x25", "logistic-120000x25", "multinomial-4000x8x6", "multinomial-40000x8x6"),
    *("choice-4000", "choice-40000", "density-50000", "density-500000"),
    *("groups-4000x200x4", "groups-40000x2000x4", "presence-90x3000x6", "presence-900x30000x6"),
    *("reweight-8000x12", "reweight-80000x12", "ising-12", "ising-40"),
)
_PYTHON = """
import sys, bayes_maxent as bm
fit = bm.Model.from_file(sys.argv[1]).fit()
fit.save(sys.argv[2] + "/fit.nc")
bm.report(fit, sys.argv[2] + "/report.html")
"""


def steps(name: str, folder: Path) -> Iterator[tuple[str, list[object]]]:
    model, fit, rows = (
        folder / "models" / "model.yaml",
        folder / "fit.nc",
        folder / "models" / "data.csv",
    )
    yield "fit", [*BAYES_MAXENT, "fit", model, "-o", fit]
    if name.startswith("reweight"):
        yield "weights", [*BAYES_MAXENT, "weights", fit, "-o", folder / "out.csv"]
    elif not name.startswith(("ising", "ordinal")):
        yield "predict", [*BAYES_MAXENT, "predict", fit, rows, "-o", folder / "out.csv"]
    yield "report", [*BAYES_MAXENT, "report", fit, "-o", folder / "report.html"]
    yield "Python", [sys.executable, "-c", _PYTHON, model, folder]
    yield "pipeline", [*BAYES_MAXENT, "run", "--directory", folder]


if __name__ == "__main__":
    for name in sys.argv[1:] or SIZES:
        shutil.rmtree(folder := OUTPUT / f"wide-{name}", ignore_errors=True)
        (folder / "models").mkdir(parents=True)
        workload(name).write(folder / "models", 13)
        runs = {step: timed(line, folder / f"{step}.log") for step, line in steps(name, folder)}
        declared = ModelFile(folder / "models" / "model.yaml").memory_mb
        times = (
            f"{step} {f'{run.seconds:.1f}' if run.outcome == 'ok' else run.outcome}"
            for step, run in runs.items()
        )
        peak = max(run.megabytes for run in runs.values())
        print(f"{name:24} {', '.join(times)}; {peak:,.0f} of {declared:,} MB", flush=True)
