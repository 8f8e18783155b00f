"""Many fits from one model file: python -m benchmarks.many [100 1000 species]."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from scipy.special import expit, softmax

from benchmarks.timing import BAYES_MAXENT, OUTPUT, timed
from benchmarks.workloads import landscape

_POLLS = """model: logistic
data: rows.csv
formula: y ~ a + b + c
each: state
questions:
  effect of a: {contrast: {a: [a, a + 1]}}
"""
_SPECIES = """model: presence
data: rows.csv
layers: now
futures: {warmer: warmer}
formula: .
each: species
"""


def polls(count: int, models: Path, rng: np.random.Generator) -> str:
    """200 rows a state."""
    rows = pd.DataFrame(rng.normal(size=(200 * count, 3)), columns=list("abc"))
    states = np.arange(len(rows)) % count
    eta = rng.normal(0.5, 0.4, count)[states] * rows["a"] - 0.3 * rows["b"]
    rows = rows.assign(y=1 * (rng.random(len(rows)) < expit(eta)), state=states)
    rows.to_csv(models / "rows.csv", index=False)
    return _POLLS


def species(count: int, models: Path, rng: np.random.Generator, side: int = 300) -> str:
    land, grid = landscape(side, 6, rng), rasterio.Affine(12 / side, 0, 5, 0, -12 / side, 50)
    for climate, shift in (("now", 0), ("warmer", 0.7)):
        (models / climate).mkdir()
        for name, cells in land.assign(x0=land["x0"] + shift).items():
            layout = side, side, 1, "EPSG:4326", grid, "float32"
            with rasterio.open(models / climate / f"{name}.tif", "w", "GTiff", *layout) as file:
                file.write(cells.to_numpy().reshape(side, side), 1)
    records = []
    for number in range(count):
        optimum, narrowness = rng.normal(0, 1, 3), rng.uniform(0.2, 1.2, 3)
        truth = -((land.iloc[:, :3] - optimum) ** 2) @ narrowness
        cells = rng.choice(len(land), int(rng.lognormal(4, 1)) + 2, p=softmax(truth))
        lon, lat = grid @ (cells % side + 0.5, cells // side + 0.5)
        records.append(pd.DataFrame({"species": f"Species {number}", "lon": lon, "lat": lat}))
    pd.concat(records).to_csv(models / "rows.csv", index=False)
    return _SPECIES


def steps(case: str, folder: Path) -> Iterator[tuple[str, list[object]]]:
    shutil.rmtree(folder, ignore_errors=True)
    (models := folder / "models").mkdir(parents=True)
    rng, model = np.random.default_rng(7), models / "many.yaml"
    model.write_text(
        species(12, models, rng) if case == "species" else polls(int(case), models, rng)
    )
    yield "command line", [*BAYES_MAXENT, "fit", model, "-o", folder / "fits"]
    yield "pipeline", (run := [*BAYES_MAXENT, "run", "--directory", folder])
    yield "nothing to do", run
    rows = (models / "rows.csv").read_text()
    (models / "rows.csv").write_text(rows + rows.splitlines()[-1] + "\n")
    yield "one more row", run


if __name__ == "__main__":
    for case in sys.argv[1:] or ["100", "1000", "species"]:
        for step, command in steps(case, folder := OUTPUT / f"many-{case}"):
            run = timed(command, folder / f"{step}.log")
            figures = f"{run.seconds:6.1f} s {run.megabytes:5.0f} MB"
            print(f"{case:8} {step:14} {figures}  {run.outcome}", flush=True)
