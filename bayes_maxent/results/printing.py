"""A fit as it prints: in a terminal, and in a notebook."""

from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from bayes_maxent.results.questions.answers import named

if TYPE_CHECKING:
    from bayes_maxent.results.any_posterior import AnyPosterior
    from bayes_maxent.results.fit import Fit
    from bayes_maxent.results.fits import Fits

_MOST_WITH_FIELDS = 60  # rows; a longer table of a network has only its couplings
_NUMBER = "{:.4g}".format


def _plain(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else _NUMBER(value)


def _heading(fit: Fit) -> list[str]:
    prior = [f"Prior: {fit.record.prior}."] if fit.record.prior else []
    remarks = [f"{remark}." for remark in fit.remarks()]
    return [fit.verdict, fit.description(), f"Model: {fit.family.equation()}", *prior, *remarks]


def _tables(fit: Fit, prob: float) -> list[pd.DataFrame]:
    """The parameters, and the answers to any questions."""
    table = fit.summary(prob).loc[:, "ml":"r_hat"].drop(columns="r_hat", index=fit.family.wiggles)
    if len(table) > _MOST_WITH_FIELDS and any(own.is_coupling for own in fit.family.listed):
        table = table.loc[[own.label for own in fit.family.listed if own.is_coupling]]
    ends = {"lower": f"{50 - 50 * prob:g}%", "upper": f"{50 + 50 * prob:g}%"}
    robust = {f"robust_{end}": f"robust {share}" for end, share in ends.items()}
    tables = [
        table.drop(columns=list(ends)).rename(columns=robust) if "robust_sd" in table else table
    ]
    for name in fit.family.printed:
        own = fit.quantity(name, prob)
        labels = own.select_dtypes(exclude="number")
        names = [" = ".join(filter(None, row)) for row in labels.to_numpy()]
        own = own.drop(columns=labels.columns).set_axis(names)
        tables.append(own.rename_axis(columns=name.replace("_", " ")))
    if fit.spec.questions:
        answers = fit.quantity("answers", prob)
        names = named(answers, answers["question"])["quantity"]
        answers = answers.loc[:, "ml":].set_axis(list(names)).drop(columns="mcse")
        hidden = ["median"] * bool(answers["mean"].notna().all()) + ["note"] * (
            not any(answers["note"])
        )
        tables.append(answers.drop(columns=hidden))
    return [own.dropna(axis=1, how="all").rename(columns=ends) for own in tables]


def as_text(fit: Fit, prob: float, most_rows: int | None) -> str:
    tables = (own.to_string(float_format=_NUMBER, max_rows=most_rows) for own in _tables(fit, prob))
    return "\n\n".join(["\n".join(_heading(fit)), *tables])


def as_html(fit: Fit) -> str:
    verdict, *rest = map(escape, _heading(fit))
    tables = "".join(own.to_html(float_format=_NUMBER, max_rows=60) for own in _tables(fit, 0.9))
    ignore = "tex2jax_ignore mathjax_ignore"  # a notebook would typeset labels such as $5_$10
    heading = f"<p><strong>{verdict}</strong><br>{'<br>'.join(rest)}</p>"
    return f'<div class="{ignore}">{heading}{tables}</div>'


def overview_as_text(fits: Fits, most_rows: int | None) -> str:
    table = fits.overview()
    table["n"] = table["n"].astype(float)
    remarks = table[table["remarks"] != ""].drop_duplicates(table.columns[0])
    said = [f"{row[0]}: {row[1]}" for row in remarks[[table.columns[0], "remarks"]].to_numpy()]
    if most_rows and len(said) > most_rows // 4:
        said = [*said[: most_rows // 4], f"{len(said) - most_rows // 4:,} more fits have remarks."]
    if (table["kind"] == "answer").any():
        table = table[table["kind"] != "parameter"]
    shown = table.drop(columns=["kind", "remarks", "folder"]).dropna(axis=1, how="all")
    heading = [fits.verdict, fits.description(), *(f"{remark}." for remark in fits.remarks())]
    body = shown.to_string(index=False, float_format=_plain, max_rows=most_rows, na_rep="")
    return "\n\n".join(filter(None, ["\n".join(heading), body, "\n".join(said)]))


def summary_file(fit: Fit | AnyPosterior, prob: float) -> pd.DataFrame:
    """With the verdict and the remarks, which a file must not lose."""
    table = fit.summary(prob).assign(sampling_ok=fit.diagnostics and fit.ok)
    return table.assign(notices=["; ".join(fit.remarks()), *[""] * (len(table) - 1)])
