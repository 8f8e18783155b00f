"""Effective samples a second, side by side: python -m benchmarks [WORKLOAD ...]."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy.stats import norm

import bayes_maxent as bm
from bayes_maxent.families.presence import features as presence_features
from benchmarks.timing import BAYES_MAXENT, OUTPUT, Run, timed
from benchmarks.workloads import USUAL, workload

OURS = "bayes-maxent"
_RERUN_BELOW = 40  # seconds; in a longer run, compilation is a small share
# Otherwise XLA's aligned scratch buffers fragment glibc's heap, by up to 400 MB a second.
_COMPACT_HEAP = "GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
_MAXNET = (
    "d <- read.csv(commandArgs(TRUE)); m <- maxnet::maxnet(d$presence, d[names(d) != 'presence'])"
)


def command(tool: str, folder: Path) -> list[object] | None:
    """None if the tool is not installed."""
    if tool == OURS:
        return [*BAYES_MAXENT, "fit", folder / "model.yaml", "-o", folder / f"{tool}.nc"]
    if tool == "maxnet":
        return ["Rscript", "-e", _MAXNET, folder / "data.csv"] if shutil.which("Rscript") else None
    if (
        tool.startswith("stan")
        and "CMDSTAN" not in os.environ
        and not (Path.home() / ".cmdstan").exists()
    ):
        return None
    module = "mixed_peers" if tool.endswith("centred") else "peers"
    line: list[object] = [sys.executable, "-m", f"benchmarks.{module}", tool, folder]
    return ["env", _COMPACT_HEAP, *line] if tool.startswith("numpyro") else line


def hand_over_features(folder: Path) -> None:
    family = bm.load(folder / f"{OURS}.nc").family
    design = family.design.without_intercept()
    matrix = design.matrix(family.rows)
    scaling = presence_features.scaling(design, matrix, family.rows)
    classes = [presence_features.class_of(term) for term in design.term_of.values()]
    typical = presence_features.typical(np.array(classes), design.block_numbers)
    np.savez(
        folder / "features.npz",
        design=np.column_stack(
            [np.ones(len(matrix)), (matrix - scaling.centre) @ scaling.transform]
        ),
        y=family.rows[family.outcome].to_numpy(),
        groups=np.append(-1, pd.factorize(np.array(classes))[0]),
        means=np.append(0, typical.means),
        scales=np.append(10, typical.scales),
        to_user=scaling.with_intercept(scaling.transform),
    )


def posterior(path: Path) -> dict[str, np.ndarray]:
    """Every tool is judged by ArviZ, on the same quantities."""
    tree = xr.load_datatree(path, engine="h5netcdf")
    names = [name for name in ("lam", "variance_components") if name in tree["posterior"]]
    lam = np.moveaxis(np.concatenate([tree["posterior"][name] for name in names], -1), -1, 0)
    ess = np.minimum(array_stats.ess(lam), array_stats.ess(lam, method="tail", prob=(0.05, 0.95)))
    seconds = tree["posterior"].attrs.get("sampling_time", np.nan)
    return {
        "mean": lam.mean(axis=(1, 2)),
        "sd": lam.std(axis=(1, 2)),
        "ess": ess,
        "seconds": seconds,
    }


def disagreement(a: dict[str, np.ndarray], b: dict[str, np.ndarray]) -> float:
    """The largest gap in a mean or an SD, as a share of what Monte Carlo error allows."""
    error = np.sqrt(1 / a["ess"] + 1 / b["ess"])
    gaps = np.maximum(np.abs(a["mean"] - b["mean"]) / a["sd"], np.abs(np.log(a["sd"] / b["sd"])))
    return float((gaps / error).max() / norm.isf(0.001 / 4 / len(error)))


def warm(line: list[object], log: Path, limit: float) -> Run:
    """A run with full caches; if it is short, the median of three."""
    run = timed(line, log, limit)
    if run.outcome != "ok" or run.seconds >= _RERUN_BELOW:
        return run
    if (run := timed(line, log, limit)).seconds >= 6:
        return run
    runs = [run, timed(line, log, limit), timed(line, log, limit)]
    return sorted(runs, key=lambda run: run.seconds)[1]


def measure(name: str, options: argparse.Namespace) -> pd.DataFrame:
    folder, rows, ours = OUTPUT / name, [], {}
    workload(name).write(folder, options.seed)
    peers = [
        peer for peer in workload(name).peers if options.peers is None or peer in options.peers
    ]
    for tool in (OURS, *peers):
        if (line := command(tool, folder)) is None:
            continue
        log, limit = folder / f"{tool}.log", 3600 if tool == OURS else options.limit
        run = warm(line, log, limit)
        row = {
            "workload": name,
            "tool": tool,
            "seconds": run.seconds,
            "MB": run.megabytes,
            "outcome": run.outcome,
        }
        if run.outcome == "ok" and tool != "maxnet":
            found = posterior(folder / f"{tool}.nc")
            ours = ours or found
            ess = found["ess"].min()
            row |= {
                "ESS": ess,
                "ESS/s": ess / run.seconds,
                "ESS/s sampling": ess / found["seconds"],
            }
            row["outcome"] = "ok" if disagreement(ours, found) < 1 else "DISAGREES"
        if tool == OURS and name.startswith("presence"):
            hand_over_features(folder)
        if tool == OURS and name.startswith("ordinal"):
            np.savetxt(folder / "power.txt", bm.load(folder / f"{OURS}.nc").family.powers)
        if tool == OURS and options.first_run:
            with tempfile.TemporaryDirectory() as empty:
                row["first run"] = timed(
                    line, log, NUMBA_CACHE_DIR=empty, PYTENSOR_FLAGS=f"base_compiledir={empty}"
                ).seconds
        rows.append(row)
    table = pd.DataFrame(rows)
    return table.assign(lead=table["ESS/s"].iloc[0] / table["ESS/s"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", default=USUAL, help=f"sizes may differ from: {USUAL}"
    )
    parser.add_argument("--peers", nargs="*", help="only these peers")
    parser.add_argument("--limit", type=float, default=600, help="seconds before a peer is stopped")
    parser.add_argument("--seed", type=int, default=0, help="of the simulated data")
    parser.add_argument("--first-run", action="store_true", help="also time an empty compile cache")
    options, tables = parser.parse_args(), []
    for name in options.workloads:
        tables.append(measure(name, options))
        print(
            tables[-1].to_string(index=False, float_format="{:.1f}".format, na_rep=""),
            end="\n\n",
            flush=True,
        )
        pd.concat(tables).to_csv(OUTPUT / "results.csv", index=False)
    return int((pd.concat(tables)["outcome"] == "DISAGREES").any())


if __name__ == "__main__":
    sys.exit(main())
