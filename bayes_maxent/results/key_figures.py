"""What an overview shows of one fit among many."""

import pandas as pd

from bayes_maxent.data.study import variables_of
from bayes_maxent.families.estimates import COLUMNS
from bayes_maxent.families.regression.classifier import Classifier
from bayes_maxent.manifest import Outcome
from bayes_maxent.results.fit import Fit
from bayes_maxent.results.questions.answers import named

CLASSES = "(outcome)"


def outcome_of(fit: Fit, fingerprint: str, more: list[pd.DataFrame], remarks: list[str]) -> Outcome:
    figures = pd.concat([*_figures(fit), *more]).reindex(columns=["kind", "quantity", *COLUMNS])
    figures["kind"] = figures["kind"].astype(object).fillna("result")
    is_doubtful = fit.caveat and fit.robust is fit  # or else these figures are the robust ones
    return Outcome(
        fingerprint=fingerprint,
        status="failed its checks" if not fit.ok else "doubtful" if is_doubtful else "passed",
        remarks=list(
            dict.fromkeys(
                [fit.verdict] * bool(is_doubtful or not fit.ok) + fit.robust.cautions() + remarks
            )
        ),
        n=fit.family.n,
        baselines=baselines(fit),
        figures=figures.to_dict("records"),
    )


def baselines(fit: Fit) -> dict[str, str]:
    """The first label of each factor; and under CLASSES, the classes that are told apart."""
    family = fit.family
    skipped = {*family.groups.columns, fit.spec.each, getattr(family, "outcome", None)}
    labelled = family.rows[[name for name in variables_of(family.rows) if name not in skipped]]
    found = {
        name: own.cat.categories[0] for name, own in labelled.select_dtypes("category").items()
    }
    found |= {name: own for name, own in family.main_design.baselines.items() if name in found}
    return found | ({CLASSES: ", ".join(family.classes)} if isinstance(family, Classifier) else {})


def difference(name: str, own: str, other: str) -> str:
    if name == CLASSES:
        return f"Its classes are {own}, and not {other}"
    return f"Its baseline of {name} is {own}, and not {other}"


def _figures(fit: Fit) -> list[pd.DataFrame]:
    """The answers, and then the model's own results or else its parameters."""
    found, fit = [], fit.robust
    if fit.spec.questions:
        answers = fit.quantity("answers")
        found.append(named(answers, answers["question"]).assign(kind="answer"))
    if (own := fit.family.key_figures(fit.estimates())) is not None:
        return [*found, own]
    for name in fit.family.printed:
        if "mean" in (table := fit.quantity(name)):
            found.append(named(table, pd.Series(name.removesuffix("s"), table.index)))
    if any("kind" not in own for own in found):
        return found
    summary = fit.summary().drop(index=fit.family.wiggles)
    return [*found, summary.assign(quantity=summary.index, kind="parameter")]
