"""Time and memory of everything around sampling: python -m benchmarks.wide [CASE ...]."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.timing import BAYES_MAXENT, OUTPUT, timed
from benchmarks.workloads import workload

type Steps = Iterator[tuple[str, list[object]]]

_ML = """
import sys, time, pandas as pd
frame = pd.read_csv(sys.argv[1], engine="pyarrow")
x, y = frame.drop(columns="y"), frame["y"]
{}
times = []
for _ in range(4):
    start = time.perf_counter(); fit(); times.append(time.perf_counter() - start)
print(f"{{min(times):.2f}} s in process")
"""
_STEPS = """
import sys, time, bayes_maxent as bm
from bayes_maxent import fitting
model, folder, times = bm.Model.from_file(sys.argv[1]), sys.argv[2], {}
def timed(name, work):
    start = time.perf_counter(); result = work(); times[name] = time.perf_counter() - start
    return result
for _ in range(2):  # the second round has everything loaded
    prepared = timed("reading and formula", lambda: model._prepare(None))
    timed("ML, existence and MAP", lambda: fitting.find_modes(prepared.problem))
    fit = timed("whole fit", model.fit)
    timed("LOO", fit.loo)
    timed("predict", lambda: fit.predict(f"{folder}/data.csv"))
    timed("report", lambda: bm.report(fit, f"{folder}/report.html"))
print(", ".join(f"{name} {seconds:.2f}" for name, seconds in times.items()))
"""
_ML_TOOLS = {
    "bayes-maxent": "import bayes_maxent as bm\n"
    "fit = lambda: bm.Logistic('y ~ .', sampler={'method': 'none'}).fit(frame)",
    "scikit-learn": "from sklearn.linear_model import LogisticRegression\n"
    "fit = lambda: LogisticRegression(C=float('inf'), solver='newton-cholesky').fit(x, y)",
    "statsmodels": "import statsmodels.api as sm\n"
    "fit = lambda: sm.Logit(y, sm.add_constant(x)).fit(disp=0)",
}


def after_fitting(name: str, folder: Path) -> Steps:
    model, fit = workload(name).write(folder, 0), folder / "fit.nc"
    yield "fit", [*BAYES_MAXENT, "fit", model, "-o", fit]
    yield "summary", [*BAYES_MAXENT, "summary", fit]
    if not name.startswith("ising"):
        yield (
            "predict",
            [*BAYES_MAXENT, "predict", fit, folder / "data.csv", "-o", folder / "out.csv"],
        )
    yield "report", [*BAYES_MAXENT, "report", fit, "-o", folder / "report.html"]


def pipeline(folder: Path) -> Steps:
    shutil.rmtree(folder)
    subprocess.run([*BAYES_MAXENT, "init", folder], check=True, capture_output=True)
    for step in ("run", "run again"):
        yield step, [*BAYES_MAXENT, "run", "--directory", folder]


def from_python(name: str, folder: Path) -> Steps:
    yield "python", [sys.executable, "-c", _STEPS, workload(name).write(folder, 0), folder]


def ml_alone(folder: Path) -> Steps:
    workload("logistic-100000x50").write(folder, 0)
    for tool, code in _ML_TOOLS.items():
        yield tool, [sys.executable, "-c", _ML.format(code), folder / "data.csv"]


def big_map(folder: Path) -> Steps:
    """Ten million cells, 13 layers."""
    yield from after_fitting("presence-300x10000x13", folder)
    (folder / "layers").mkdir(exist_ok=True)
    rng, grid = np.random.default_rng(0), rasterio.Affine(30, 0, 0, 0, -30, 0)
    for j in range(13):
        with rasterio.open(
            folder / "layers" / f"x{j}.tif",
            "w",
            "GTiff",
            4000,
            2500,
            1,
            "EPSG:32632",
            grid,
            "float32",
        ) as file:
            file.write(rng.normal(size=(2500, 4000)), 1)
    yield (
        "map",
        [*BAYES_MAXENT, "predict", folder / "fit.nc", folder / "layers", "-o", folder / "map.tif"],
    )


_SIZES = (
    "logistic-10000x50",
    "logistic-100000x50",
    "logistic-1000000x50",
    "density-100000",
    "density-1000000",
    "ising-57",
)
CASES = {
    **{name: partial(after_fitting, name) for name in _SIZES},
    **{f"python-{name}": partial(from_python, name) for name in _SIZES[:2]},
    "map": big_map,
    "ml-alone": ml_alone,
    "pipeline": pipeline,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        (folder := OUTPUT / f"wide-{name}").mkdir(parents=True, exist_ok=True)
        for step, command in CASES[name](folder):
            run = timed(command, log := folder / f"{step}.log")
            note = log.read_text().splitlines()[-1] if command[1] == "-c" else ""
            if step == "report" and run.outcome == "ok":
                note = f"{(folder / 'report.html').stat().st_size / 1e6:.1f} MB page"
            figures = f"{run.seconds:6.1f} s {run.megabytes:5.0f} MB"
            print(f"{name:26} {step:13} {figures}  {run.outcome}  {note}", flush=True)
