"""Do 90% intervals cover? python -m benchmarks.coverage [pairwise|presence|covariates]."""

import argparse
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

import bayes_maxent as bm
from bayes_maxent.arrays import CORES_VARIABLE
from benchmarks.workloads import predictors, species

# Shorter chains than the default: a coverage needs many fits, not precise ones.
SAMPLER = {"chains": 2, "draws": 500, "retries": 0}


def ising_truth(kind: str, size: int, rng: np.random.Generator) -> pd.Series:
    """Plus-minus couplings with SD 0.05 (weak), or 0.35 at N = 10 and falling as 1/√N (strong).

    Sparse has weak couplings, and fields that make 5% of units active.
    """
    sd = 0.35 * (10 / size) ** 0.5 if kind == "strong" else 0.05
    upper = np.triu(rng.normal(0, sd, (size, size)), 1)
    fields = rng.normal(0, 0.2, size)
    if kind == "sparse":
        fields = np.arctanh(-0.9) + 0.9 * (upper + upper.T).sum(axis=1)
    names = [f"h[s{i}]" for i in range(size)] + [
        f"J[s{i},s{j}]" for i, j in zip(*np.triu_indices(size, 1), strict=True)
    ]
    return pd.Series(np.append(fields, upper[np.triu_indices(size, 1)]), names)


def pairwise(likelihood: str, size: int, kind: str, rows: int, seed: int) -> dict[str, float]:
    truth = ising_truth(kind, size, np.random.default_rng(seed))
    model = bm.Pairwise(likelihood=likelihood, sampler=SAMPLER)
    fit = model.fit(frame := model.simulate(truth, rows, seed=seed))
    summary = fit.summary()
    found = {
        "couplings": truth.between(summary["lower"], summary["upper"]).filter(like="J[").mean()
    }
    if likelihood == "exact":
        log_z, means = fit.family.network.normalizer(truth.to_numpy())
        entropy = fit.quantity("entropy").iloc[0]
        found["entropy"] = entropy["lower"] <= log_z - truth @ means <= entropy["upper"]
    return found | {"active": (frame == "1").mean(axis=None)}


def presence(presences: int, background: int, variables: int, seed: int) -> dict[str, float]:
    """Relative suitability: the raw output, times the number of background sites."""
    sites, land = species(presences, background, variables, np.random.default_rng(seed))
    truth = np.exp(land["truth"] - logsumexp(land["truth"])) * len(land) / background
    predicted = (
        bm.Presence("presence ~ .", sampler=SAMPLER).fit(sites).predict(land[:2000], output="raw")
    )
    return {"sites": truth[:2000].between(predicted["lower"], predicted["upper"]).mean()}


def covariates(rows: int, columns: int, strong: int, prior: str, seed: int) -> dict[str, float]:
    """Slopes of total size 1.5, spread over all columns or over only the `strong` first ones."""
    rng = np.random.default_rng(seed)
    frame, truth = predictors(rows, columns, rng, r=0), rng.normal(0, 1.5 / columns**0.5, columns)
    if strong < columns:
        truth = (np.arange(columns) < strong) * 1.5 / strong**0.5
    model = bm.Logistic(
        "y ~ .", prior={"family": None if prior == "default" else prior}, sampler=SAMPLER
    )
    summary = model.fit(frame.assign(y=rng.random(rows) < expit(frame @ truth))).summary()[1:]
    return {
        "non-zero slopes": ((summary["lower"] <= truth) & (truth <= summary["upper"]))[
            :strong
        ].mean()
    }


def cells(study: str) -> Iterator[tuple[dict[str, object], int]]:
    """Settings, and how many data sets each gets."""
    if study == "pairwise":
        for (likelihood, size), kind in product(
            [("exact", 12), ("pseudo", 12), ("pseudo", 50)], ["weak", "strong", "sparse"]
        ):
            yield (
                {"likelihood": likelihood, "size": size, "kind": kind, "rows": 1000},
                100 if size == 12 else 3,
            )
    elif study == "presence":
        for presences, background, variables in ((50, 1000, 4), (200, 2000, 4), (300, 5000, 8)):
            yield {"presences": presences, "background": background, "variables": variables}, 12
    else:
        spread = [(200, 50, 50), (1100, 40, 40), (200, 14, 14), (900, 14, 14), (100, 8, 8)]
        few = [(200, 50, 3), (800, 50, 3), (2200, 40, 3), (200, 14, 3), (900, 14, 3), (100, 8, 3)]
        for (rows, columns, strong), prior in product(spread + few, ["default", "normal"]):
            yield {"rows": rows, "columns": columns, "strong": strong, "prior": prior}, 100


def _replicate(job: tuple[str, dict[str, object], int]) -> dict[str, float]:
    os.environ[CORES_VARIABLE] = "1"
    warnings.simplefilter("ignore", bm.FitWarning)
    return STUDIES[job[0]](**job[1], seed=job[2])


STUDIES = {study.__name__: study for study in (pairwise, presence, covariates)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    with ProcessPoolExecutor() as pool:
        for name in parser.parse_args().studies:
            for settings, count in cells(name):
                runs = pd.DataFrame(
                    pool.map(_replicate, [(name, settings, seed) for seed in range(count)]),
                    dtype=float,
                )
                figures = (f"{key} {runs[key].mean():.1%} ± {runs[key].sem():.1%}" for key in runs)
                print(name, settings, f"{count} data sets:", ", ".join(figures), flush=True)
