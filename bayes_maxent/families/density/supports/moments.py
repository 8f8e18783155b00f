"""Moments as a model file states them, matched to the features of a support."""

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.families.density.supports.matching import independent
from bayes_maxent.families.targets import Targets, completed
from bayes_maxent.terms.spread import Spread


def stated_means(targets: Targets, support: Support) -> tuple[Array, Array | None]:
    """Of the support's features; and with errors, the root of their precision."""
    design = support.design
    every = design.keeping([n for t in design.terms if t.is_estimated for n in t.names])
    every = every.without_intercept()
    spread = Spread.of(every.matrix(support.nodes), np.ones(len(support.nodes)))
    places = [every.names.index(name) for name in design.names]
    own = [places[j] for j in independent(support)]
    stated = targets.of_features(every, support.nodes)
    means, root = completed(stated, targets.covariance, every, spread, own)
    return means[places], root
