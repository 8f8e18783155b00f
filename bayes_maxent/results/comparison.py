"""Ranking fits by leave-one-out cross-validation."""

from collections.abc import Mapping
from itertools import combinations

import pandas as pd

from bayes_maxent.checks.loo import standard_error
from bayes_maxent.data.study import BOOKKEEPING
from bayes_maxent.errors import InputError, listing
from bayes_maxent.results.fit import Fit


def obstacle(first: Fit, second: Fit) -> str | None:
    """Why two fits' predictive densities cannot be compared, if they cannot."""
    a, b = first.family.units().outcome, second.family.units().outcome
    if a.kind != b.kind:
        return f"their targets differ ({a.kind}; {b.kind})"
    if set(a.columns) != set(b.columns):
        return f"their targets differ ({listing(a.columns)}; {listing(b.columns)})"
    if first.family.n != second.family.n:
        return f"their data differ (n = {first.family.n} and {second.family.n})"
    for key in ("cluster", "strata", "sampling_weights"):
        if bool(getattr(first.spec, key)) != bool(getattr(second.spec, key)):
            return f"only one of them has `{key}`"
    hashes, others = first.record.column_hashes, second.record.column_hashes
    for name in hashes.keys() & others.keys():
        is_retyped = (first.family.rows[name].dtype == "category") != (
            second.family.rows[name].dtype == "category"
        )
        if hashes[name] != others[name] and (name in a.columns or not is_retyped):
            return (
                "their data differ in "
                f"{'the rows or their weights' if name in BOOKKEEPING else repr(name)}"
            )
    if a.measure != b.measure:
        return f"their supports or base measures differ ({a.measure}; {b.measure})"
    return None


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Best first. `elpd_diff` is each fit's shortfall, and `diff_se` its standard error.

    Whole groups are left out if every fit has their effects, and otherwise rows.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("A comparison needs at least two fits, as a mapping from name to fit.")
    for (name, fit), (other_name, other) in combinations(fits.items(), 2):
        if reason := obstacle(fit, other):
            raise InputError(f"{name} and {other_name} cannot be compared: {reason}.")
    groupings = [[own.name for own in fit.family.groups.groupings] for fit in fits.values()]
    by = next((name for name in groupings[0] if all(name in own for own in groupings)), "row")
    ranked = sorted(fits, key=lambda name: -fits[name].loo(by).elpd)
    best, rows = fits[ranked[0]].loo(by), []
    for name in ranked:
        loo = fits[name].loo(by)
        gaps = (loo.pointwise["elpd"] - best.pointwise["elpd"]).to_numpy()
        error = standard_error(gaps, loo.pointwise["count"].to_numpy())
        scores = {
            "elpd": loo.elpd,
            "se": loo.se,
            "elpd_diff": loo.elpd - best.elpd,
            "diff_se": error,
        }
        rows.append(
            {
                "model": name,
                **scores,
                "p_loo": loo.p,
                "unreliable": loo.unreliable,
                "ok": fits[name].ok,
            }
        )
    table = pd.DataFrame(rows, index=ranked)
    return table.assign(left_out=by) if any(groupings) else table


def conclusion(table: pd.DataFrame) -> str:
    """What a comparison shows, in words."""
    best, rest = table["model"].iloc[0], table.iloc[1:]
    close = rest["model"][(rest["elpd_diff"] > -2 * rest["diff_se"]) | (rest["elpd_diff"] > -4)]
    text = f"{best} predicts best, " + (
        f"but the data cannot tell it from {listing(close)}."
        if len(close)
        else "by more than two standard errors."
    )
    if table["unreliable"].any():
        text += (
            " The estimate is unreliable (Pareto k is too high) for some observations in "
            f"{listing(table['model'][table['unreliable'] > 0])}."
        )
    if not table["ok"].all():
        return (
            f"DO NOT TRUST THE FIGURES for {listing(table['model'][~table['ok']])}: sampling "
            f"failed its checks. {text}"
        )
    return text
