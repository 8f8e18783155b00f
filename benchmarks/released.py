"""Against release 0.2.0, side by side: python -m benchmarks.released [CASE ...].

It needs the project's git history. Both versions get that release's own examples.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.timing import BAYES_MAXENT, OUTPUT, Run, timed
from benchmarks.workloads import workload

ROOT, FOLDER = Path(__file__).parents[1], OUTPUT / "released"
CODE = {"0.2.0": FOLDER / "code", "now": ROOT}

type Command = Callable[[Path], list[object]]  # from a version's own folder
type Results = Iterator[tuple[str, list[Run]]]


def both(command: Command, is_cold: bool = False) -> list[Run]:
    runs = []
    for version, code in CODE.items():
        (folder := FOLDER / version).mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as empty:
            cache = empty if is_cold else str(folder / "cache")
            variables = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
            # A safe path keeps the working folder's code from being imported instead.
            variables |= {"PYTHONPATH": str(code), "PYTHONSAFEPATH": "1"}
            line = [*BAYES_MAXENT, *command(folder)]
            runs.append(timed(line, folder / "last.log", **variables))
    return runs


def first_fit() -> Results:
    model = CODE["0.2.0"] / "models" / "wells.yaml"
    yield "first fit", both(lambda folder: ["fit", model, "-o", folder / "fit.nc"], is_cold=True)


def pipeline() -> Results:
    """And then each report by itself, with the caches that the pipeline has filled."""
    for version in CODE:
        shutil.rmtree(FOLDER / version, ignore_errors=True)
        shutil.copytree(CODE["0.2.0"] / "models", FOLDER / version / "models")
    yield "pipeline", both(lambda folder: ["run", "--directory", folder])
    for model in sorted((CODE["0.2.0"] / "models").glob("*.yaml")):

        def report(folder: Path, name: str = model.stem) -> list[object]:
            return ["report", folder / "reports" / name / "fit.nc", "-o", folder / "report.html"]

        yield f"report {model.stem}", both(report)


def _predicted(name: str, rows: Path, output: str) -> list[Run]:
    model = workload(name).write(rows.parent, 7)
    both(lambda folder: ["fit", model, "-o", folder / "fit.nc"])
    few = rows.parent / "data.csv"  # fills the caches
    both(lambda folder: ["predict", folder / "fit.nc", few, "-o", folder / "few.csv"])
    return both(lambda folder: ["predict", folder / "fit.nc", rows, "-o", folder / output])


def million_rows() -> Results:
    (many := FOLDER / "rows" / "many").mkdir(parents=True, exist_ok=True)
    workload("logistic-1000000x50").write(many, 7)
    rows = (many / "data.csv").replace(many.parent / "many.csv")
    yield "predict", _predicted("logistic-5000x50", rows, "out.csv")


def big_map() -> Results:
    """Ten million cells, 13 layers."""
    (layers := FOLDER / "map" / "layers").mkdir(parents=True, exist_ok=True)
    rng, grid = np.random.default_rng(0), rasterio.Affine(30, 0, 0, 0, -30, 0)
    for j in range(13):
        layout = 4000, 2500, 1, "EPSG:32632", grid, "float32"
        with rasterio.open(layers / f"x{j}.tif", "w", "GTiff", *layout) as file:
            file.write(rng.normal(size=(2500, 4000)), 1)
    yield "map", _predicted("presence-300x10000x13", layers, "map.tif")


CASES = {"first-fit": first_fit, "pipeline": pipeline, "predict": million_rows, "map": big_map}

if __name__ == "__main__":
    if not CODE["0.2.0"].exists():
        CODE["0.2.0"].mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", "09e723d"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", CODE["0.2.0"]], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", CODE["0.2.0"]], check=True)
    for case in sys.argv[1:] or CASES:
        for name, (old, new) in CASES[case]():
            figures = (f"{r.seconds:6.1f} s {r.megabytes:5.0f} MB {r.outcome}" for r in (old, new))
            print(f"{name:28}", *figures, f"{old.seconds / new.seconds:.1f}×", flush=True)
