"""Weights and intervals, side by side: python -m benchmarks.reweighting_speed [CASE ...]."""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import OUTPUT, timed

USUAL = ("margins-2000x4", "margins-200000x6", "means-2000x10", "means-200000x30")
REPLICATES = 1000
_TIMED_REPLICATES = 20  # a peer's time for the rest is in proportion
_OURS = """
import json, sys, pandas as pd, bayes_maxent as bm
folder, method = sys.argv[1], "nuts" if int(sys.argv[2]) else "none"
targets = json.load(open(f"{folder}/targets.json"))
fit = bm.Reweight("y ~ .", moments=targets, sampler={"method": method}).fit(f"{folder}/data.csv")
pd.DataFrame({"weight": fit.weights()}).to_csv(f"{folder}/bayes-maxent.csv", index=False)
print(fit.quantity("outcomes"))
"""
_SURVEY = """
a <- commandArgs(TRUE); suppressMessages(library(survey))
d <- data.table::fread(file.path(a[1], "data.csv"), stringsAsFactors = TRUE, data.table = FALSE)
f <- reformulate(setdiff(names(d), "y")); totals <- nrow(d) * scan(file.path(a[1], "means.txt"))
raked <- function(w)
  weights(calibrate(svydesign(~1, weights = w, data = d), f, totals, calfun = "raking"))
data.table::fwrite(list(weight = raked(rep(1, nrow(d)))), file.path(a[1], "survey.csv"))
for (r in seq_len(as.integer(a[2]))) print(weighted.mean(d$y, raked(rexp(nrow(d)))))
"""


def write(case: str, folder: Path, rng: np.random.Generator) -> None:
    """Factors of four levels, or correlated numbers."""
    kind, sizes = case.split("-")
    rows, columns = map(int, sizes.split("x"))
    z = 0.5 * rng.normal(size=(rows, 1)) + rng.normal(0.2, size=(rows, columns))
    frame, y = pd.DataFrame(z.round(4)).add_prefix("x"), z.mean(axis=1) + rng.normal(size=rows)
    targets, means = dict.fromkeys(frame, 0.0), [0.0] * columns
    if kind == "margins":
        margin = {"L0": 0.3, "L1": 0.25, "L2": 0.25, "L3": 0.2}
        frame = frame.apply(pd.cut, bins=[-99, -0.7, 0, 0.7, 99], labels=list(margin))
        targets, means = dict.fromkeys(frame, margin), list(margin.values())[1:] * columns
    folder.mkdir(parents=True, exist_ok=True)
    frame.assign(y=y.round(4)).to_csv(folder / "data.csv", index=False)
    (folder / "targets.json").write_text(json.dumps(targets))
    np.savetxt(folder / "means.txt", [1, *means])


def tools(case: str) -> dict[str, list[object]]:
    """`PEER_PYTHON` names an interpreter that has the Python peers. balance takes only margins."""
    found: dict[str, list[object]] = {"bayes-maxent": [sys.executable, "-c", _OURS]}
    if python := os.environ.get("PEER_PYTHON"):
        script = Path(__file__).with_name("reweighting_peers.py")
        names = ["empirical_calibration", *["balance"] * case.startswith("margins")]
        found |= {name: [python, "-P", script, name] for name in names}
    return found | ({"survey": ["Rscript", "-e", _SURVEY]} if shutil.which("Rscript") else {})


def measure(case: str, options: argparse.Namespace) -> pd.DataFrame:
    folder, found = OUTPUT / case, {}
    write(case, folder, np.random.default_rng(options.seed))
    for tool, line in tools(case).items():
        log = folder / f"{tool}.log"
        run = timed([*line, folder, 0], log, options.limit)
        if run.outcome != "ok":
            found[tool] = {"outcome": run.outcome}
            continue
        run = timed([*line, folder, 0], log, options.limit) if run.seconds < 20 else run
        ours, own = (pd.read_csv(folder / f"{n}.csv")["weight"] for n in ("bayes-maxent", tool))
        count = _TIMED_REPLICATES if run.seconds < 20 else 2
        more = timed([*line, folder, count], log, 3 * options.limit)
        seconds = more.seconds
        if tool != "bayes-maxent":
            seconds = run.seconds + (more.seconds - run.seconds) * REPLICATES / count
        found[tool] = {
            "weights, s": run.seconds,
            "with intervals, s": seconds,
            "MB": more.megabytes,
            "largest gap": np.abs(own / own.mean() / ours - 1).max(),
            "outcome": more.outcome,
        }
    return pd.DataFrame(found).T.infer_objects()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=USUAL, help=f"sizes may differ from: {USUAL}")
    parser.add_argument("--limit", type=float, default=120, help="seconds before a tool is stopped")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for case in options.cases:
        print(
            case,
            measure(case, options).to_string(float_format="{:.3g}".format),
            sep="\n",
            flush=True,
        )
