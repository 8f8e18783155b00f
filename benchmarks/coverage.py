"""Do 90% intervals cover? python -m benchmarks.coverage [STUDY ...]."""

import argparse
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import bayes_maxent as bm
from bayes_maxent.arrays import CORES_VARIABLE
from benchmarks import designs, questionnaires, reweighting
from benchmarks.workloads import species, surveyed_species

MODELS = Path(__file__).parents[1] / "models"
# Shorter chains than the default: a coverage needs many fits, not precise ones.
SAMPLER = {"chains": 2, "draws": 500, "retries": 0}


def ising_truth(kind: str, size: int, rng: np.random.Generator) -> pd.Series:
    """Plus-minus couplings with SD 0.05 (weak), or 0.35 at N = 10 and falling as 1/√N (strong).

    Few has one in ten of ±0.4 among weak ones. Sparse has weak couplings, and fields that make 5%
    of units active.
    """
    sd = 0.35 * (10 / size) ** 0.5 if kind == "strong" else 0.05
    upper = np.triu(rng.normal(0, sd, (size, size)), 1)
    if kind == "few":
        upper += np.triu(rng.choice([-0.4, 0, 0.4], upper.shape, p=[0.05, 0.9, 0.05]), 1)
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
    covered = truth.between(summary["lower"], summary["upper"])
    found = {
        "couplings": covered.filter(like="J[").mean(),
        "fields": covered.filter(like="h[").mean(),
    }
    if kind == "few":
        found["the strong couplings"] = covered[truth.abs() > 0.25].filter(like="J[").mean()
    if likelihood == "exact":
        log_z, means = fit.family.network.normalizer(truth.to_numpy())
        entropy = fit.quantity("entropy").iloc[0]
        found["entropy"] = entropy["lower"] <= log_z - truth @ means <= entropy["upper"]
    return found | {"active": (frame == "1").mean(axis=None)}


def items(design: str, rows: int, blanks: float, seed: int) -> dict[str, float]:
    frame, keys, truth = questionnaires.case(design, rows, blanks, np.random.default_rng(seed))
    fit = bm.Pairwise(**keys, sampler=SAMPLER).fit(frame)
    summary, truth = fit.robust.summary(), truth.filter(like="J[")
    found = summary.loc[truth.index]
    figures = {"couplings": truth.between(found["lower"], found["upper"]).mean()}
    figures |= {"flagged": bool(fit.caveat)}
    if design in questionnaires.REAL:
        return figures
    edges, centrality = fit.quantity("edge_evidence"), fit.quantity("centrality")
    is_real, is_near = truth.to_numpy() != 0, edges["probability"].between(0.8, 0.97)
    ends = edges[["first", "second"]].assign(J=truth.to_numpy()).melt("J")
    for measure, sizes in (("strength", ends["J"].abs()), ("expected influence", ends["J"])):
        own = centrality[centrality["measure"] == measure].set_index("variable")
        true = sizes.groupby(ends["value"]).sum()[own.index]
        figures[measure] = true.between(own["lower"], own["upper"]).mean()
        if measure == "strength":
            figures["strength over the truth"] = own["mean"].sum() / true.sum()
    # As shares of all pairs, so that they can be pooled over data sets.
    return figures | {"given about 90%": is_near.mean(), "and real": (is_near & is_real).mean()}


def compared(design: str, factor: float, seed: int) -> dict[str, float]:
    """Groups of 300 and of 1,500. The smaller one's couplings are the other's times `factor`."""
    frame, truth = questionnaires.two_groups(design, factor, np.random.default_rng(seed))
    fit = bm.Pairwise(couplings="ordinal", by="group", sampler=SAMPLER).fit(frame)
    edges, overall = fit.quantity("edge_differences"), fit.quantity("overall_strength").iloc[-1]
    gaps, gap = (factor - 1) * truth.to_numpy(), (factor - 1) * truth.abs().sum()
    return {
        "edges": ((edges["lower"] <= gaps) & (gaps <= edges["upper"])).mean(),
        "overall strength": overall["lower"] <= gap <= overall["upper"],
        "its bias in widths": (overall["mean"] - gap) / (overall["upper"] - overall["lower"]),
    }


def presence(presences: int, background: int, variables: int, seed: int) -> dict[str, float]:
    rng = np.random.default_rng([1, seed])  # other species than the prior was chosen on
    return _suitability(*species(presences, background, variables, rng))


def surveyed(surveys: int, records: int, spatial_blocks: int, seed: int) -> dict[str, float]:
    sites, land = surveyed_species(surveys, records, np.random.default_rng([1, seed]))
    return _suitability(sites, land, spatial_blocks=spatial_blocks)


def _suitability(sites: pd.DataFrame, land: pd.DataFrame, **keys: Any) -> dict[str, float]:
    """The raw output is relative suitability over the number of background sites."""
    background = (sites["presence"] == 0).sum()
    truth = np.exp(land["truth"] - logsumexp(land["truth"])) * len(land) / background
    fit = bm.Presence("presence ~ .", sampler=SAMPLER, **keys).fit(sites)
    predicted = fit.predict(land.sample(2000, random_state=0), output="raw")
    covered = truth[predicted.index].between(predicted["lower"], predicted["upper"])
    return {"sites": covered.mean(), "range size": _holds_range_size(fit, land, truth)}


def _holds_range_size(fit: bm.Fit, land: pd.DataFrame, truth: pd.Series) -> float:
    """The share of the land that holds nine presences in ten."""
    ordered = np.sort(truth)
    size = (ordered.cumsum() > 0.1 * ordered.sum()).mean()
    niche = fit.family.niche(fit.estimates().thinned(200).draws)
    inside = niche.suitability.at(land.sample(20_000, random_state=1)) >= fit.family.thresholds(
        niche, 0.1
    )
    low, high = np.quantile(inside.mean(axis=0), [0.05, 0.95])
    return float(low <= size <= high)


def _scored(case: designs.Case, **keys: object) -> dict[str, float]:
    """A data set that is refused, such as one with a single class, has no interval to score."""
    try:
        fit = case.model(sampler=SAMPLER, **keys).fit(case.rows)
    except bm.InputError:
        return {"refused": 1}
    found, truth = fit.summary().loc[case.truth.index], case.truth
    reach = 1.645 * found["ml_se"]
    return {
        "covered": truth.between(found["lower"], found["upper"]).mean(),
        "width": (found["upper"] - found["lower"]).median(),
        "ML covered": ((truth - found["ml"]).abs() < reach).mean() if fit.ml.exists else np.nan,
        "ML width": 2 * reach.median() if fit.ml.exists else np.nan,
        "flagged": bool(fit.caveat),
        "refused": 0,
    }


def regression(kind: str, design: str, rows: int, seed: int, prior: str = "") -> dict[str, float]:
    case = getattr(designs, kind)(design, rows, np.random.default_rng(seed))
    return _scored(case, prior={"family": prior or None})


def clusters(kind: str, count: int, seed: int) -> dict[str, float]:
    return _scored(designs.clustered(kind, count, np.random.default_rng(seed)))


def groups(kind: str, count: int, size: float, sd: float, seed: int) -> dict[str, float]:
    case = designs.grouped(kind, count, size, sd, np.random.default_rng(seed))
    fit = case.model(sampler=SAMPLER).fit(case.rows)
    effects = fit.quantity("group_effects").set_axis(fit.family.groups.labels)
    found = pd.concat([fit.summary(), effects]).reindex(case.truth.index)
    covered = case.truth.between(found["lower"], found["upper"])[found["lower"].notna()]
    return {"within": covered["year"], "between": covered["treated"], "effects": covered[2:].mean()}


CURVES = {
    "line": lambda x: x - 0.5,
    "hump": lambda x: np.sin(np.pi * x),
    "waves": lambda x: np.sin(15 * x),
}
SHAPES = {
    "normal": stats.norm(0.5, 0.1),
    "skewed": stats.beta(2, 8),
    "heavy-tailed": stats.t(4, 0.5, 0.04),
}


def curves(shape: str, rows: int, seed: int) -> dict[str, float]:
    """Along s(x), at the data's own quantiles: of a probability, or of a density."""
    rng, shares = np.random.default_rng(seed), np.linspace(0.02, 0.98, 49)
    if shape in CURVES:
        x, along = rng.random(rows), shares
        frame = pd.DataFrame({"x": x, "y": rng.random(rows) < expit(CURVES[shape](x))})
        model, truth = bm.Logistic("y ~ s(x)", sampler=SAMPLER), expit(CURVES[shape](along))
    else:
        x, along = SHAPES[shape].rvs(rows, rng), SHAPES[shape].ppf(shares)
        frame, truth = pd.DataFrame({"x": x[(x > 0) & (x < 1)]}), SHAPES[shape].pdf(along)
        model = bm.Maxent("s(x)", support={"x": {"interval": [0, 1]}}, sampler=SAMPLER)
    found = model.fit(frame).predict(pd.DataFrame({"x": along}))
    return {"covered": ((found["lower"] < truth) & (truth < found["upper"])).mean()}


# The interval, the log density on it, and each target's function and error.
MEASURED = {
    "a rough mean": (200, lambda x: -x / 10, {"x": 2.5}),
    "a rough spread": (1500, stats.norm(600, 105).logpdf, {"x": 20, "sd(x)": 17}),
    "a precise spread": (1500, stats.norm(600, 105).logpdf, {"x": 5, "sd(x)": 4}),
    "three moments": (
        1,
        lambda x: 9 * x - 18 * x**2,
        {f"I(x**{k})": 0.05 / k**3 for k in (1, 2, 3)},
    ),
    "twelve cosines": (
        np.pi,
        lambda x: np.cos(2 * x) - 0.7 * np.cos(3 * x) + 0.4 * np.cos(7 * x),
        {f"cos({k} * x)": 0.04 for k in range(1, 13)},
    ),
}


def measured(design: str, seed: int) -> dict[str, float]:
    """One true distribution, whose moments are measured anew each time."""
    (end, log_density, errors), rng = MEASURED[design], np.random.default_rng(seed)
    x = (np.arange(20_000) + 0.5) * end / 20_000
    shares, moments = softmax(log_density(x)), {}
    for name, error in errors.items():
        if name == "sd(x)":
            true = np.sqrt(shares @ (x - shares @ x) ** 2)
        else:
            true = shares @ pd.eval(name.removeprefix("I"))
        moments[name] = rng.normal(true, error)
    formula = " + ".join(name for name in errors if name != "sd(x)")
    support = {"x": {"interval": [0, end]}}
    fit = bm.Maxent(formula, support=support, moments=moments, errors=errors).fit()
    places = np.searchsorted(shares.cumsum(), np.linspace(0.05, 0.95, 19))
    found, truth = fit.predict(pd.DataFrame({"x": x[places]})), shares[places] / (x[1] - x[0])
    tail = fit.ask(quantile=0.95).iloc[0]
    return {
        "density": ((found["lower"] < truth) & (truth < found["upper"])).mean(),
        "95th percentile": tail["lower"] < x[places[-1]] < tail["upper"],
        "failed its checks": not fit.ok,
    }


@cache
def _population(name: str) -> tuple[bm.Model, pd.DataFrame, pd.Series]:
    """An example's table, and the values that its model has there."""
    spec = bm.Model.from_file(MODELS / f"{name}.yaml").spec
    rows = pd.read_csv(MODELS / str(spec.data))
    model = bm.Model(**spec.model_dump(exclude={"data"}) | {"sampler": SAMPLER})
    return model, rows, model.fit(rows).summary()["ml"]


def resampled(example: str, size: int, seed: int, by: str = "") -> dict[str, float]:
    """Rows, or the groups `by` a column, drawn with replacement. The printed interval counts."""
    model, rows, truth = _population(example)
    members = list(rows.groupby(by or rows.index).indices.values())
    drawn = [members[i] for i in np.random.default_rng(seed).integers(len(members), size=size)]
    sample = rows.iloc[np.concatenate(drawn)]
    if by:
        sample = sample.assign(**{by: np.arange(size).repeat(list(map(len, drawn)))})
    fit = model.fit(sample)
    found = fit.robust.summary().reindex(truth.index)
    covered = truth.between(found["lower"], found["upper"]).mean()
    return {"covered": covered, "flagged": bool(fit.caveat)}


def reweighted(design: str, seed: int) -> dict[str, float]:
    case = reweighting.DESIGNS[design](np.random.default_rng(seed))
    try:
        fit = bm.Reweight(**case.keys, sampler=SAMPLER).fit(case.rows)
    except bm.InputError:
        return {"refused": 1}
    found = fit.quantity("effects" if "treatment" in case.keys else "outcomes").iloc[0]
    size = fit.quantity("effective_size").iloc[0]
    return {
        "covered": found["lower"] <= case.truth <= found["upper"],
        "width": found["upper"] - found["lower"],
        "effective": size["after"] / size["rows"],
        "flagged": bool(fit.caveat),
        "refused": 0,
    }


GRID = {
    "binary": {
        "plain": [40, 5000],
        "skewed": [60, 1000],
        "very skewed": [50],
        "collinear": [60, 1000],
        "heavy-tailed": [40, 1000],
        "rare events": [200, 2000],
        "near separation": [40, 300],
        "3 of 8": [40, 100],
        "3 of 50": [120, 200, 800],
        "14 weak": [100],
        "50 weak": [200],
        "large factor": [600],
    },
    "multinomial": {"skewed": [60], "collinear": [60], "near separation": [60], "3 of 8": [100]},
    "choice": {"skewed": [60], "collinear": [60], "near separation": [60], "3 of 50": [200]},
}
GROUPED = [
    *(("plain", 5, 200), ("plain", 30, 20), ("plain", 200, 3), ("counts", 30, 1)),
    *(("slopes", 30, 30), ("crossed", 30, 20), ("nested", 40, 15)),
]


def cells(study: str) -> Iterator[tuple[dict[str, object], int]]:
    """Settings, and how many data sets each gets."""
    if study == "pairwise":
        networks = [("exact", 12), ("pseudo", 12), ("pseudo", 50)]
        for (likelihood, size), kind in product(networks, ["weak", "strong", "few", "sparse"]):
            settings = {"likelihood": likelihood, "size": size, "kind": kind, "rows": 1000}
            yield settings, 40 if size == 12 else 2
    elif study == "presence":
        sizes = (10, 1000, 4), (50, 1000, 4), (200, 2000, 4), (300, 5000, 8)
        for presences, background, variables in sizes:
            yield {"presences": presences, "background": background, "variables": variables}, 40
    elif study == "surveyed":
        for (surveys, records), blocks in product([(100, 1), (100, 3), (30, 10)], [64, 0]):
            yield {"surveys": surveys, "records": records, "spatial_blocks": blocks}, 40
    elif study == "regression":
        for kind, own in GRID.items():
            for design, rows in ((name, n) for name, sizes in own.items() for n in sizes):
                count = 40 if "weak" in design else 100 if "50" in design else 300
                yield {"kind": kind, "design": design, "rows": rows}, count
        for design, prior in (("50 weak", "learned"), ("3 of 50", "horseshoe")):
            yield {"kind": "binary", "design": design, "rows": 200, "prior": prior}, 40
    elif study == "groups":
        for (kind, count, size), sd in product(GROUPED, [0, 1, 4]):
            yield {"kind": kind, "count": count, "size": size, "sd": sd}, 100 if count > 50 else 200
    elif study == "curves":
        for shape, rows in product([*CURVES, *SHAPES], [200, 2000]):
            yield {"shape": shape, "rows": rows}, 60
    elif study == "measured":
        for design in MEASURED:
            yield {"design": design}, 40 if design == "three moments" else 100
    elif study == "items":
        for (design, rows), blanks in product(questionnaires.SIZES, [0, 0.1]):
            yield {"design": design, "rows": rows, "blanks": blanks}, 10 if "25" in design else 40
    elif study == "compared":
        for design, factor in (
            ("12 real", 1),
            ("12 ordinal", 1),
            ("12 ordinal", 0.6),
            ("12 ordinal", 0),
        ):
            yield {"design": design, "factor": factor}, 60
    elif study == "reweighted":
        for design in reweighting.DESIGNS:
            yield {"design": design}, 200 if "errors" in design else 1000
    elif study == "clusters":
        for kind, count in product(["equal", "unequal", "few treated", "survey"], [20, 60]):
            yield {"kind": kind, "count": count}, 200
    else:
        yield {"example": "wells", "size": 300}, 200
        yield {"example": "penguins", "size": 150}, 100
        yield {"example": "travel_mode", "size": 210, "by": "traveller"}, 200
        yield {"example": "faithful_degree4", "size": 272}, 200
        yield {"example": "verbal_aggression", "size": 316}, 20


def _replicate(job: tuple[str, dict[str, object], int]) -> dict[str, float]:
    os.environ[CORES_VARIABLE] = "1"
    warnings.simplefilter("ignore", bm.FitWarning)
    return STUDIES[job[0]](**job[1], seed=job[2])


STUDIES = {
    study.__name__: study
    for study in (
        regression,
        clusters,
        groups,
        curves,
        measured,
        resampled,
        reweighted,
        pairwise,
        items,
        compared,
        presence,
        surveyed,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    with ProcessPoolExecutor() as pool:
        for name in parser.parse_args().studies:
            for settings, count in cells(name):
                runs = pd.DataFrame(
                    pool.map(
                        _replicate, [(name, settings, seed) for seed in range(count)], chunksize=2
                    ),
                    dtype=float,
                )
                figures = (
                    f"{key} {own.median():.3g}"
                    if "width" in str(key)
                    else f"{key} {own.mean():.2%} ± {own.sem():.2%}"
                    for key, own in runs.items()
                )
                print(name, settings, f"{count} data sets:", ", ".join(figures), flush=True)
