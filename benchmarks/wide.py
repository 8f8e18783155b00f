"""Time and memory of everything around sampling: python -m benchmarks.wide [CASE ...]."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.timing import BAYES_MAXENT, OUTPUT, timed
from benchmarks.workloads import WORKLOADS, Workload, logistic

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
_ML_TOOLS = {
    "bayes-maxent": "import bayes_maxent as bm\n"
    "fit = lambda: bm.Logistic('y ~ .', sampler={'method': 'none'}).fit(frame)",
    "scikit-learn": "from sklearn.linear_model import LogisticRegression\n"
    "fit = lambda: LogisticRegression(C=float('inf'), solver='newton-cholesky').fit(x, y)",
    "statsmodels": "import statsmodels.api as sm\n"
    "fit = lambda: sm.Logit(y, sm.add_constant(x)).fit(disp=0)",
}


def after_fitting(workload: Workload, folder: Path, predicts: bool = True) -> Steps:
    model, fit = workload.write(folder, 0), folder / "fit.nc"
    yield "fit", [*BAYES_MAXENT, "fit", model, "-o", fit]
    yield "summary", [*BAYES_MAXENT, "summary", fit]
    if predicts:
        yield (
            "predict",
            [*BAYES_MAXENT, "predict", fit, folder / "data.csv", "-o", folder / "out.csv"],
        )
    yield "report", [*BAYES_MAXENT, "report", fit, "-o", folder / "report.html"]


def tall(rows: int, columns: int, folder: Path) -> Steps:
    workload = Workload(
        lambda rng: logistic(rows, columns, rng), extra={"sampler": {"method": "importance"}}
    )
    return after_fitting(workload, folder)


def ml_alone(folder: Path) -> Steps:
    WORKLOADS["logistic-100000x50"].write(folder, 0)
    for tool, code in _ML_TOOLS.items():
        yield tool, [sys.executable, "-c", _ML.format(code), folder / "data.csv"]


def big_map(folder: Path) -> Steps:
    """Ten million cells, 13 layers."""
    yield from after_fitting(WORKLOADS["presence"], folder)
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


CASES = {
    "rows-100000": lambda folder: tall(100_000, 50, folder),
    "rows-1000000": lambda folder: tall(1_000_000, 50, folder),
    "parameters-2000": lambda folder: after_fitting(
        Workload(lambda rng: logistic(5000, 1999, rng)), folder
    ),
    "density": lambda folder: after_fitting(WORKLOADS["density-1000000"], folder),
    "choice": lambda folder: after_fitting(WORKLOADS["choice-20000"], folder),
    "ising-57": lambda folder: after_fitting(WORKLOADS["ising-57"], folder, predicts=False),
    "presence": big_map,
    "ml-alone": ml_alone,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        folder = OUTPUT / f"wide-{name}"
        for step, command in CASES[name](folder):
            run = timed(command, log := folder / f"{step}.log")
            note = log.read_text().splitlines()[-1] if name == "ml-alone" else ""
            if step == "report" and run.outcome == "ok":
                note = f"{(folder / 'report.html').stat().st_size / 1e6:.1f} MB page"
            print(
                f"{name:16} {step:13} {run.seconds:6.1f} s {run.megabytes:5.0f} MB  {run.outcome} "
                f" {note}",
                flush=True,
            )
