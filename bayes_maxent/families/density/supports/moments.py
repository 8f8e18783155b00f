"""Moments as a model file states them, matched to the features of a support."""

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.terms import formulas
from bayes_maxent.terms.design import Design


def refuse_learning(features: str) -> None:
    if learning := formulas.usage(features).learning:
        raise InputError(
            f"Without data, the formula cannot use {listing(learning)}, which is "
            "learned from it. Write the features out, such as x + I(x**2)."
        )


def stated_means(moments: dict[str, float], features: str, support: Support) -> Array:
    refuse_learning(features)
    every = Design.learn(f"{features} + 1", support.nodes).without_intercept()
    names, means = {formulas.squeezed(name): name for name in every.names}, {}
    for typed, mean in moments.items():
        if formulas.squeezed(typed) not in names:
            raise InputError(
                f"`moments` names {typed!r}, which is not a feature. "
                f"{suggestion(typed, every.names)}"
            )
        means[names[formulas.squeezed(typed)]] = mean
    if absent := [name for name in support.design.names if name not in means]:
        raise InputError(f"`moments` gives no mean for {listing(absent)}.")
    target = np.array([means[name] for name in support.design.names])
    # A redundant feature is left out, but its stated mean must follow from the others'.
    for name in means.keys() - set(support.design.names):
        values = every.keeping([name]).matrix(support.nodes)[:, 0]
        implied = (
            np.append(1, target)
            @ np.linalg.lstsq(np.column_stack([np.ones(len(values)), support.features]), values)[0]
        )
        if abs(implied - means[name]) > 1e-6 * (abs(implied) + values.std()):
            raise InputError(
                f"E[{name}] = {means[name]:g} contradicts the other moments, which make it "
                f"{implied:g}."
            )
    return target
