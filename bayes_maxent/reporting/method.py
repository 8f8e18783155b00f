"""What a reviewer wants to see: the parameters, the model, and where it all came from."""

import numpy as np
import pandas as pd

from bayes_maxent.errors import listing
from bayes_maxent.model_file import to_yaml
from bayes_maxent.reporting import charts
from bayes_maxent.reporting.blocks import Block, number, readable
from bayes_maxent.reporting.wording import Words
from bayes_maxent.results.fit import Fit
from bayes_maxent.results.record import is_of_method

_APART = 0.5  # posterior SDs


def cautions(fit: Fit) -> list[str]:
    """With the parameters in words."""
    own = fit.cautions()
    return own if fit.ml.exists or own[:1] != fit.remarks()[:1] else [_without_ml(fit), *own[1:]]


def _without_ml(fit: Fit) -> str:
    return fit.family.without_ml(listing(Words(fit.family).briefly(fit.ml.diverging), 4))


def parameters(fit: Fit, prob: float) -> Block:
    words, summary = Words(fit.family), fit.summary(prob).drop(index=fit.family.wiggles)
    table = summary.loc[:, "ml":"r_hat"].drop(columns="r_hat")
    reading = (
        "ML uses the data alone, the MAP is the peak once the prior is added, and the posterior "
        "mean averages over all plausible values."
    )
    images, finding = [], ""
    if fit.diagnostics:
        gaps = table[["ml", "map"]].sub(table["mean"], axis=0).div(table["sd"], axis=0)
        widest = gaps.abs().max(axis=1).dropna()
        if (widest > _APART).any():
            apart = words.briefly(list(widest[widest > _APART].sort_values(ascending=False).index))
            finding = (
                f"A point estimate is more than {_APART} posterior SDs from the posterior mean for "
                f"{listing(apart, 4)}. There the prior or a skewed posterior matters, so quote the "
                "interval."
            )
        elif len(widest):
            finding = (
                f"The estimates agree: none is more than {number(widest.max(), 2)} posterior SDs "
                "from the posterior mean."
            )
        quoted = fit.robust.summary(prob).loc[summary.index]
        scaled = quoted[["ml", "map", "mean", "lower", "upper"]].div(quoted["sd"], axis=0)
        shown = scaled.iloc[
            np.sort(np.argsort(-scaled["mean"].abs().to_numpy())[: charts.MOST_INTERVALS])
        ]
        labels = [words.parameters[label] for label in shown.index]
        images = [charts.intervals(shown, labels, "λ, in posterior standard deviations")]
        reading += " The plot divides each by its posterior SD; the table is in your units."
        reading += f" The plot has the {len(shown)} furthest from zero." * (
            len(shown) < len(scaled)
        )
    table = words.table(table.rename_axis("parameter").reset_index())
    return Block("The parameters λ", finding, reading, images, readable(table, prob))


def method(fit: Fit) -> list[Block]:
    notes = [notice for notice in fit.notices if is_of_method(notice)]
    if not fit.ml.exists and _without_ml(fit) not in cautions(fit):
        notes.append("Maximum likelihood does not exist, as is usual with so many features")
    reason = "without a sample size there is only the maxent solution"
    prior = fit.record.prior or f"none; {'λ meets the targets' if fit.family.n else reason}"
    reading = " ".join(f"{own}." for own in [f"Prior: {prior}", *notes])
    facts = {"seed": str(fit.spec.sampler.seed)}
    if fit.ml.log_likelihood is not None:
        facts = {"maximum log-likelihood": f"{fit.ml.log_likelihood:.4f}"} | facts
    table = pd.DataFrame((facts | fit.record.versions).items(), columns=["item", "value"])
    return [
        Block("The model", fit.family.equation(), reading, code=to_yaml(fit.spec)),
        Block(
            "Inputs and versions",
            reading=f"SHA-256 of the data: {fit.record.data_hash}",
            table=table,
        ),
    ]
