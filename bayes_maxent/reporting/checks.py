"""Does the model describe the data, and does the prior matter?"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_maxent.checks.sensitivity import SENSITIVE
from bayes_maxent.errors import counted, listing
from bayes_maxent.reporting import charts
from bayes_maxent.reporting.blocks import Block, number, readable, with_interval
from bayes_maxent.reporting.findings import Presenter
from bayes_maxent.reporting.wording import Words
from bayes_maxent.results.any_posterior import AnyPosterior
from bayes_maxent.results.fit import Fit

_SURPRISING = 0.01
_DECISIVE = 3 * SENSITIVE  # for the first screen


def posterior_predictive(fit: Fit | AnyPosterior, prob: float) -> Block:
    table = fit.predictive_check("posterior", prob)
    table = table[~table.pop("fitted")]
    if table.empty:
        finding = (
            "There is nothing to check: the model is bound to match every statistic that could be "
            "compared, whether or not it is right."
        )
        return Block("Posterior predictive check", finding)
    if isinstance(fit, Fit):
        table = table.assign(statistic=table["statistic"].map(Words(fit.family).sentence))
    odd = table["statistic"][~table["p"].between(_SURPRISING, 1 - _SURPRISING)]
    finding = "Data simulated from the fit resemble the real data in every statistic below."
    if len(odd):
        finding = (
            f"The model fails to reproduce the {listing(odd, 2)}, so add features if that matters."
        )
    reading = (
        "The model was not made to match these statistics. A dot at either "
        "edge is one that it fails to reproduce."
    )
    return Block(
        "Posterior predictive check",
        finding,
        reading,
        [charts.predictive(table, "posterior")],
        _replicates(table, prob),
        is_problem=len(odd) > 0,
    )


def prior_predictive(fit: Fit | AnyPosterior, prob: float) -> Block:
    table = fit.predictive_check("prior", prob).drop(columns="fitted")
    inside = int(table["p"].between(_SURPRISING, 1 - _SURPRISING).sum())
    finding = (
        f"Before seeing the data, the prior allowed for {inside} of "
        f"{counted(len(table), 'statistic')}."
    )
    reading = (
        "Data simulated from the prior alone, in the data's own units. Is their range what you "
        "would have thought plausible?"
    )
    return Block("Prior predictive check", finding, reading, table=_replicates(table, prob))


def _replicates(table: pd.DataFrame, prob: float) -> pd.DataFrame:
    return readable(table.rename(columns={"median": "replicated", "p": "share above"}), prob)


def cross_validation(fit: Fit | AnyPosterior, prob: float) -> Block:
    loo = fit.loo()
    k = loo.pointwise["pareto_k"].dropna().clip(upper=3)
    finding = (
        f"The expected log predictive density is {number(loo.elpd, 5)} (standard error "
        f"{number(loo.se)}), with {number(loo.p)} effective parameters. "
    )
    unit = "observation"
    if isinstance(fit, Fit) and (fit.spec.cluster or fit.family.groups):
        unit = "cluster" if fit.spec.cluster else "group"
        finding += "".join(
            f"Whole groups of {g.name} were left out. " for g in fit.family.groups.groupings[:1]
        )
    finding += (
        f"It is unreliable for {counted(loo.unreliable, unit)}, for swaying the fit strongly."
        if loo.unreliable
        else f"No {unit} sways the fit enough to make that unreliable."
    )
    reading = (
        f"Each {unit} is left out in turn (PSIS-LOO); use the figure to compare models. The "
        f"plot has Pareto k for the most influential: above {loo.good_k:.2g}, check their "
        "rows for errors."
    )
    images = (
        [
            charts.scatter(
                k.index + 1, k, (f"{unit}, among those fitted", "Pareto k"), {"limit": loo.good_k}
            )
        ]
        if len(k)
        else []
    )
    if loo.unreliable:
        warning = f"The fit is swayed strongly by {counted(loo.unreliable, unit)}."
        return Block("Cross-validation", warning, f"{finding} {reading}", images, is_problem=True)
    return Block("Cross-validation", finding, reading, images)


def sensitivity(fit: Fit | AnyPosterior, prob: float) -> Block:
    table = fit.sensitivity()
    if isinstance(fit, Fit):
        table = table[~table["parameter"].isin(fit.family.wiggles)]
    swayed = table.sort_values("sensitivity", ascending=False).query(f"sensitivity > {SENSITIVE}")[
        "parameter"
    ]
    swayed = Words(fit.family).briefly(list(swayed)) if isinstance(fit, Fit) else swayed
    finding = "No parameter is sensitive to the prior."
    if len(swayed):
        finding = (
            f"The prior affects {listing(swayed, 3)}, so see whether your conclusions hold "
            "under another."
        )
    reading = (
        "How far each posterior moves when the prior is made slightly stronger or weaker "
        f"(power-scaling). Above {SENSITIVE}, the prior matters."
    )
    plot = charts.scatter(
        np.arange(len(table)) + 1,
        table["sensitivity"],
        ("parameter number", "sensitivity"),
        {"threshold": SENSITIVE},
    )
    # A species model's prior is its regularization, which is meant to matter.
    is_meant = isinstance(fit, Fit) and fit.spec.model == "presence"
    is_problem = bool(table["sensitivity"].max() > _DECISIVE) and not is_meant
    return Block("Sensitivity to the prior", finding, reading, [plot], is_problem=is_problem)


def calibration(table: pd.DataFrame, prob: float) -> Block:
    groups = list(table.groupby("response", sort=False))[:6]
    images = [
        charts.agreement(
            own["predicted"],
            own["observed"],
            own,
            ("predicted probability", "observed share"),
            name,
        )
        for name, own in groups
    ]
    outside = int((~table["observed"].between(table["lower"] - 1e-9, table["upper"] + 1e-9)).sum())
    finding = (
        f"The predicted probability misses the observed share in {outside} of "
        f"{counted(len(table), 'bin')}, where chance would give about "
        f"{number(0.1 * len(table), 2)}."
    )
    reading = (
        "Rows are binned by predicted probability. Dots should follow the diagonal, within the "
        "bars that hold 90% of chance variation."
    )
    return Block(
        "Calibration", finding, reading, images, is_problem=outside > max(3, 0.3 * len(table))
    )


def balance(table: pd.DataFrame, prob: float) -> Block:
    point = "map" if table["map"].notna().any() else "ml"
    largest = table[point].abs().max()
    finding = f"The largest residual at the {point.upper()} fit is {number(round(largest, 9), 2)}."
    reading = (
        "Observed minus fitted feature sums, divided by n. Maximum likelihood makes every "
        "residual zero; the prior moves the MAP's a little."
    )
    return Block(
        "Balance equations",
        finding * bool(pd.notna(largest)),
        reading,
        table=readable(table.round(12), prob),
    )


def expectations(table: pd.DataFrame, prob: float) -> Block:
    spread = (table["difference_upper"] - table["difference_lower"]) / (2 * ndtri(0.5 + prob / 2))
    apart = table[table["difference"].abs() > 3 * spread + 1e-12]
    finding = "The two estimates agree for every feature and class."
    if len(apart):
        finding = (
            f"The model misses the mean of {listing(apart['feature'].unique(), 3)} within a class, "
            "so the formula may lack a feature."
        )
    shown = table[["feature", "class"]].copy()
    for claim, heading in (("claim_1", "own rows (Claim 1)"), ("claim_2", "model (Claim 2)")):
        rows = table[[claim, f"{claim}_lower", f"{claim}_upper"]].set_axis(
            ["mean", "lower", "upper"], axis=1
        )
        shown[heading] = [
            with_interval(row, prob).replace(f"{prob:.0%} interval ", "")
            for _, row in rows.iterrows()
        ]
    reading = (
        f"The mean of a feature within a class, with {prob:.0%} intervals: from that class's own "
        "rows, and from all rows weighted by the model. Quote the first; if the second "
        "disagrees, the model is missing something."
    )
    return Block(
        "Class-conditional expectations", finding, reading, table=shown, is_problem=len(apart) > 0
    )


def replicated(table: pd.DataFrame, prob: float) -> Block:
    images, shares = [], {}
    for name, own in table.groupby("statistic", sort=False):
        if name in ("number active", "total score"):
            counts = own.assign(value=own["of"].astype(float), ml=np.nan, map=np.nan)
            images.append(
                charts.curves(
                    {"": counts},
                    name.replace("active", "of active units"),
                    "share of rows",
                    len(own) > 40,
                )
            )
        else:
            images.append(
                charts.agreement(
                    own["observed"],
                    own["mean"],
                    own,
                    ("in the data", "in replicated data"),
                    f"{name}s",
                )
            )
        shares[name.replace("number active", "activity count")] = (
            own["observed"].between(own["lower"] - 1e-9, own["upper"] + 1e-9).mean()
        )
    held = listing(f"{share:.0%} of {name}s" for name, share in shares.items())
    finding = f"The {prob:.0%} range of replicated data holds {held}."
    reading = (
        "Means and pair correlations are fitted, so they should match; under a pseudo-likelihood, "
        "only as far as the model is right. Triplets and the rows' "
        "totals are not: if they match too, pairs are enough to describe the data."
    )
    return Block(
        "Data against replicated data",
        finding,
        reading,
        images,
        is_problem=min(shares.values()) < prob - 0.3,
    )


PRESENTERS: dict[str, Presenter] = {
    presenter.__name__: presenter for presenter in (calibration, expectations, replicated, balance)
}
