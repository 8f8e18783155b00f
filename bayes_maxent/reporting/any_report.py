"""The report on the draws of any model, with the sections that its tree allows."""

from dataclasses import replace
from functools import partial
from typing import Any

from bayes_maxent.reporting import charts, checks
from bayes_maxent.reporting.blocks import Block, Section, readable
from bayes_maxent.reporting.fit_report import attempt, verdict_of
from bayes_maxent.reporting.sampling import sampling_blocks
from bayes_maxent.results.any_posterior import AnyPosterior

_NEEDS = {
    checks.posterior_predictive: ("observed_data", "posterior_predictive"),
    checks.prior_predictive: ("observed_data", "prior_predictive"),
    checks.cross_validation: ("posterior", "log_likelihood"),
    checks.sensitivity: ("posterior", "log_prior"),
}


def posterior_page(result: AnyPosterior, prob: float) -> dict[str, Any]:
    tests = [
        block
        for check, groups in _NEEDS.items()
        if all(map(result.has, groups))
        for block in attempt(check.__name__, partial(check, result, prob))
    ]
    sections = [
        Section("Estimates", [_estimates(result, prob)]),
        Section("Sampling", sampling_blocks(result) if result.diagnostics else []),
        Section("Checks", [replace(own, finding="") if own.is_problem else own for own in tests]),
    ]
    return {
        "title": result.title,
        "lead": result.description(),
        **verdict_of(result.diagnostics, result.verdict),
        "cautions": [block for block in tests if block.is_problem],
        "sections": [section for section in sections if section.blocks],
    }


def _estimates(result: AnyPosterior, prob: float) -> Block:
    summary = result.summary(prob)
    varying = summary[summary["sd"] > 0]
    scaled = varying[["mean", "lower", "upper"]].div(varying["sd"], axis=0)
    reading = (
        f"The plot has up to the first {charts.MOST_INTERVALS}, each divided by its SD so that all "
        "fit on one axis. The table is in the model's own units."
    )
    images = [charts.intervals(scaled, scaled.index, "standard deviations")] if len(scaled) else []
    table = readable(summary.loc[:, "name":"upper"].rename(columns={"name": "parameter"}), prob)
    return Block("The parameters", reading=reading, images=images, table=table)
