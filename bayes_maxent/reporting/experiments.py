"""The pages of simulation-based calibration and of the generative study."""

from typing import Any

import numpy as np
from scipy.stats import binom

from bayes_maxent.checks.calibration import RANKS, Calibration
from bayes_maxent.checks.study import FITS, Study
from bayes_maxent.reporting import charts
from bayes_maxent.reporting.blocks import Block, Image, Section, number
from bayes_maxent.reporting.canvas import BLUE, GREY, panel, short

_BINS = 10


def calibration_page(result: Calibration) -> dict[str, Any]:
    worst = result.summary.nsmallest(12, "p_value")["parameter"]
    ranks = Block(
        "Ranks",
        reading=(
            "Where the true value fell among the posterior draws, for up to 12 of the least "
            "uniform parameters. Bars should stay in the grey 99% band. A U shape means "
            "intervals that are too narrow, a hump too wide, and a slope bias."
        ),
        images=[
            _rank_histogram(result.ranks[name].to_numpy(), name)
            for name in result.ranks
            if name in set(worst)
        ],
    )
    error = (0.09 / len(result.ranks)) ** 0.5
    coverage = Block(
        "Interval coverage",
        reading=(
            "The share of replications whose central interval held the true value. The "
            f"simulation error of 90% coverage is {error:.3f}. The p-value tests both the ranks' "
            "shape and that coverage."
        ),
        table=result.summary.set_axis(
            ["parameter", "50% interval", "90% interval", "p-value"], axis=1
        ),
    )
    return {
        "title": "Simulation-based calibration",
        "lead": result.title,
        "status": "passed" if result.ok else "failed",
        "verdict": result.verdict(),
        "facts": {
            "Method": (
                "Draw λ from the prior, simulate data like the real ones, sample the posterior, "
                "and rank the true λ among the draws."
            ),
            "Prior, held fixed": result.prior,
        },
        "sections": [Section("Results", [ranks, coverage])],
    }


def _rank_histogram(ranks: Any, name: str) -> Image:
    axes = panel(f"rank of the true {short(name)}", "replications")
    axes.axhspan(*binom.interval(0.99, len(ranks), 1 / _BINS), color=GREY, alpha=0.25, lw=0)
    axes.hist(ranks, np.linspace(0, RANKS, _BINS + 1), color=BLUE, rwidth=0.85)
    return Image(axes.figure, f"Ranks of {name}", name)


def study_page(study: Study) -> dict[str, Any]:
    results, rates = study.results, study.rates()
    last = results[results["n"] == results["n"].max()].groupby(["model", "measure"])["mean"].mean()
    at = f"At n = {results['n'].max():,}, averaged over two and three classes,"

    def plot(model: str, measures: dict[str, str], y: str, **options: Any) -> Image:
        series = {}
        for (measure, label), classes in ((item, k) for item in measures.items() for k in (2, 3)):
            own = results[
                (results["model"] == model)
                & (results["measure"] == measure)
                & (results["classes"] == classes)
            ]
            series[f"{label}{classes} classes"] = (own["n"], own["mean"], own["error"])
        return charts.lines(series, f"n, under the {model} model", y, **options)

    def both(measure: str, y: str, **options: Any) -> list[Image]:
        measures = (
            {measure: ""}
            if measure == "slope gap"
            else {f"{measure}, {fit}": f"{fit}, " for fit in FITS}
        )
        return [plot(model, measures, y, **options) for model in ("true", "false")]

    def pair(model: str, measure: str, form: str) -> str:
        return " and ".join(
            f"{last[model, f'{measure}, {fit}']:{form}} for the {fit} fit" for fit in FITS
        )

    powers = {
        model: " and ".join(
            f"{p:z.3f} ± {e:.3f}" for p, e in own[["power of n", "error"]].to_numpy()
        )
        for model, own in rates.groupby("model")
    }
    bars = "Bars are two simulation errors either way."
    blocks = [
        Block(
            "The gap between the two slopes",
            f"Under the true model the gap falls as n to the power {powers['true']}, for two and "
            f"three classes. Under the false model the powers are {powers['false']}, and the gap "
            f"ends at {number(last['false', 'slope gap'])}, where the true slope is 2.",
            "The mean absolute difference between the two fits' slopes. A power of −0.5 is 1/√n; "
            f"a flat line never closes. {bars}",
            both("slope gap", "mean gap"),
            rates,
        ),
        Block(
            "Prediction",
            f"{at} the excess log-loss under the true model is "
            f"{pair('true', 'excess log-loss', '.2g')}. Under the false model it is "
            f"{pair('false', 'excess log-loss', '.2g')}.",
            "Expected log-loss on new data, beyond that of the true probabilities; lower is "
            f"better. {bars}",
            both("excess log-loss", "excess log-loss"),
        ),
        Block(
            "Coverage",
            f"{at} 90% intervals cover the true slope {pair('true', 'coverage', '.0%')} under the "
            f"true model, and {pair('false', 'coverage', '.0%')} under the false one.",
            "The share of intervals that hold the true slope; it should stay on the grey line. "
            f"{bars}",
            both("coverage", "coverage", log_y=False, level=0.9),
        ),
        Block("All figures", table=results[["model", "classes", "n", "measure", "mean", "error"]]),
    ]
    return {
        "title": "Monte Carlo or exact: two fits of the generative model",
        "lead": (
            f"A simulation with {study.replications} data sets for each model, number of classes "
            "and sample size."
        ),
        "findings": [block.finding for block in blocks if block.finding],
        "facts": {
            "True model": (
                "Equally common classes with densities exp(λx) on [−1, 1], λ evenly spaced from "
                "−1 to 1."
            ),
            "False model": (
                "Unit Gaussians with means evenly spaced from −1 to 1, fitted by their first "
                "moments on [−6, 6]. The log-odds are still linear."
            ),
            "Fits": (
                "Maximum likelihood, with intervals from the Laplace approximation. The slope is "
                "that of the last class against the first."
            ),
        },
        "sections": [Section("Results", blocks)],
    }
