"""The sections of a fit's report."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.errors import InputError, listing
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.model_file import to_yaml
from bayes_maxent.reporting import charts, checks, findings
from bayes_maxent.reporting.blocks import Block, Section, number, readable
from bayes_maxent.reporting.sampling import sampling_blocks
from bayes_maxent.results.fit import Fit
from bayes_maxent.results.record import CONDITIONAL_MAP

_APART = 0.5  # posterior SDs


def fit_page(fit: Fit, prob: float) -> dict[str, Any]:
    if unshown := set(fit.quantities) - {*findings.PRESENTERS, *checks.PRESENTERS}:
        raise NotImplementedError(f"No presenter shows {listing(unshown)}.")

    def present(presenters: dict[str, findings.Presenter]) -> list[Block]:
        def block(name: str) -> Block:
            return presenters[name](fit.robust.quantity(name, prob), prob)

        return [
            attempt(name, partial(block, name)) for name in fit.quantities if name in presenters
        ]

    results, tests = present(findings.PRESENTERS), present(checks.PRESENTERS)
    sections = [
        Section("Results", results),
        Section("ML, MAP and posterior", [_estimates(fit, prob)]),
    ]
    if fit.diagnostics:
        sections.append(Section("Sampling", sampling_blocks(fit)))
        with_data = (checks.posterior_predictive, checks.prior_predictive, checks.cross_validation)
        general = [*(with_data if len(fit.family.rows) else ()), checks.sensitivity]
        tests = [attempt(check.__name__, partial(check, fit, prob)) for check in general] + tests
    sections += [Section("Checks", tests), Section("Provenance", _provenance(fit))]
    return {
        "title": fit.spec.title or f"A {fit.spec.model} model",
        "lead": fit.family.description(),
        **_verdict(fit),
        "findings": [block.finding for block in results if block.finding][:2],
        "cautions": [block for block in tests if block.is_problem],
        "facts": {
            "Model": fit.family.equation(),
            "Prior": fit.record.prior
            or "None: without a sample size there is only the maxent solution.",
            "Data": fit.spec.credit,
        },
        "remarks": fit.remarks(),
        "sections": [section for section in sections if section.blocks],
    }


def attempt(name: str, build: Callable[[], Block]) -> Block:
    """A part that cannot be computed says why, and the rest of the report stands."""
    try:
        return build()
    except InputError as error:
        return Block(name.replace("_", " ").capitalize(), reading=f"Not available. {error}")


def verdict_of(diagnostics: Diagnostics | None, otherwise: str) -> dict[str, Any]:
    """For the box at the top of a page."""
    if diagnostics is None:
        return {"status": "neutral", "verdict": otherwise}
    if diagnostics.ok:
        verdict = "The computation can be trusted: sampling passed every check."
        return {"status": "passed", "verdict": verdict}
    verdict = "Do not trust the posterior: sampling failed its checks."
    return {"status": "failed", "verdict": verdict, "problems": diagnostics.problems()}


def _verdict(fit: Fit) -> dict[str, Any]:
    otherwise = "Point estimates only: this fit has no posterior, and so no intervals."
    box = verdict_of(fit.diagnostics, otherwise)
    box["verdict"] += fit.caveat
    if fit.robust is not fit:
        box["verdict"] += " The findings and results below have robust intervals."
        box["status"] = "neutral" if fit.ok else "failed"
    return box


def _estimates(fit: Fit, prob: float) -> Block:
    summary = fit.summary(prob).drop(index=fit.family.wiggles)
    table = summary.loc[:, "ml":"r_hat"].drop(columns="r_hat")
    reading = (
        "ML uses the data alone, the MAP is the peak once the prior is added, and the posterior "
        "mean averages over all plausible values."
    )
    reading += f" {CONDITIONAL_MAP}." * (CONDITIONAL_MAP in fit.notices)
    reading += " A curve's wiggles are not listed." * bool(fit.family.wiggles)
    images, finding = [], ""
    if fit.diagnostics:
        gaps = table[["ml", "map"]].sub(table["mean"], axis=0).div(table["sd"], axis=0)
        table = table.assign(
            **{"ML gap (SD)": gaps["ml"].round(2), "MAP gap (SD)": gaps["map"].round(2)}
        )
        widest = gaps.abs().max(axis=1).dropna().sort_values(ascending=False)
        if len(widest) and widest.iloc[0] > _APART:
            apart = [f"{name} ({number(gap, 2)})" for name, gap in widest[widest > _APART].items()]
            finding = (
                f"A point estimate is more than {_APART} posterior SDs from the posterior mean "
                f"for {listing(apart, 4)}. There the prior or a skewed posterior matters, so "
                "quote the interval."
            )
        elif len(widest):
            finding = (
                f"The estimates agree: none is more than {number(widest.iloc[0], 2)} posterior "
                "SDs from the posterior mean."
            )
        quoted = fit.robust.summary(prob).loc[summary.index]
        scaled = quoted[["ml", "map", "mean", "lower", "upper"]].div(quoted["sd"], axis=0)
        shown = scaled.iloc[
            np.sort(np.argsort(-scaled["mean"].abs().to_numpy())[: charts.MOST_INTERVALS])
        ]
        images = [charts.intervals(shown, shown.index, "λ, in posterior standard deviations")]
        reading += (
            " The plot divides each parameter by its posterior SD, so that all fit on one axis; "
            "the table is in your units."
        )
        reading += f" It shows the {len(shown)} furthest from zero." * (len(shown) < len(scaled))
    if not fit.ml.exists:
        finding = f"{fit.remarks()[0]}. {finding}"
    return Block(
        "The parameters λ",
        finding,
        reading,
        images,
        readable(table.rename_axis("parameter").reset_index(), prob),
    )


def _provenance(fit: Fit) -> list[Block]:
    facts = {
        "data used (SHA-256)": fit.record.data_hash,
        "seed": str(fit.spec.sampler.seed),
        **fit.record.versions,
    }
    if fit.ml.log_likelihood is not None:
        facts = {"maximum log-likelihood": f"{fit.ml.log_likelihood:.4f}"} | facts
    prior = f"# The prior that this gave: {fit.record.prior}" if fit.record.prior else ""
    table = pd.DataFrame(facts.items(), columns=["item", "value"])
    return [
        Block("Inputs and versions", table=table),
        Block("The resolved model file", code=to_yaml(fit.spec) + prior),
    ]
