"""Moments as a model file states them, matched to the features of a support."""

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.families.density.supports.matching import independent
from bayes_maxent.spec import squeezed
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
    names, means = {squeezed(name): name for name in every.names}, {}
    for typed, mean in moments.items():
        if squeezed(typed) not in names:
            raise InputError(
                f"`moments` names {typed!r}, which is not a feature. "
                f"{suggestion(typed, every.names)}"
            )
        means[names[squeezed(typed)]] = mean
    own = independent(support)
    needed = [support.design.names[j] for j in own]
    if absent := [name for name in needed if name not in means]:
        raise InputError(f"`moments` gives no mean for {listing(absent)}.")
    target = np.array([1, *(means[name] for name in needed)])
    basis = np.column_stack([np.ones(len(support.nodes)), support.features[:, own]])
    # The mean of a redundant feature follows from the others'.
    for name in {*means, *support.design.names} - set(needed):
        values = every.keeping([name]).matrix(support.nodes)[:, 0]
        implied = target @ np.linalg.lstsq(basis, values)[0]
        if abs(implied - means.get(name, implied)) > 1e-6 * (abs(implied) + values.std()):
            raise InputError(
                f"E[{name}] = {means[name]:g} contradicts the other moments, which make it "
                f"{implied:g}."
            )
        means[name] = implied
    return np.array([means[name] for name in support.design.names])
