"""Other tools' weights, and their bootstrap: python reweighting_peers.py TOOL FOLDER [REPLICATES].

It imports nothing of this project's, so that it can run in an environment of its own.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def empirical_calibration(rows: pd.DataFrame, targets: dict, base: np.ndarray) -> np.ndarray:
    import empirical_calibration as ec

    means = pd.json_normalize(targets, sep="_")
    x = pd.get_dummies(rows[list(targets)]).astype(float)
    # One level of each factor is implied by the rest.
    own = [name for name in x if not name.endswith("_L0")]
    return ec.calibrate(
        x[own].to_numpy(),
        means[own].to_numpy(),
        baseline_weights=base / base.sum(),
        objective=ec.Objective.ENTROPY,
    )[0]


def balance(rows: pd.DataFrame, targets: dict, base: np.ndarray) -> np.ndarray:
    from balance.weighting_methods.rake import rake

    size = 1000  # the margins are in thousandths
    population = pd.DataFrame(
        {
            name: np.repeat(list(own), np.round(size * np.array(list(own.values()))).astype(int))
            for name, own in targets.items()
        }
    )
    ones = pd.Series(np.ones(size))
    return rake(rows[list(targets)], pd.Series(base), population, ones)["weight"].to_numpy()


if __name__ == "__main__":
    tool, folder, replicates = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    solve = {"empirical_calibration": empirical_calibration, "balance": balance}[tool]
    rows, targets = (
        pd.read_csv(folder / "data.csv"),
        json.loads((folder / "targets.json").read_text()),
    )
    weights = solve(rows, targets, np.ones(len(rows)))
    pd.DataFrame({"weight": weights}).to_csv(folder / f"{tool}.csv", index=False)
    bases = (np.random.default_rng(seed).exponential(size=len(rows)) for seed in range(replicates))
    print([np.average(rows["y"], weights=solve(rows, targets, base)) for base in bases])
