"""Group effects in the plain PyMC model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_maxent.arrays import Array
from bayes_maxent.inference.draws import COMPONENTS, EFFECTS
from bayes_maxent.priors.covariances import LKJ_SHAPE, Covariances


def group_effects(prior: Covariances, components: Sequence[str], effects: Sequence[str]) -> None:
    """Non-centred, and in the user's units. The arguments name the two results' values."""
    pm.modelcontext(None).add_coords({"component": components, "effect": effects})
    factor = pt.zeros(prior.to_user.shape)
    for part in np.unique(prior.parts):
        own = np.flatnonzero(prior.parts == part)
        sds = pm.HalfStudentT.dist(prior.dfs[own], prior.scales[own])
        if len(own) == 1:
            root = pm.modelcontext(None).register_rv(sds, f"group_sd_{part}")[:, None]
        else:
            options = {"n": len(own), "eta": LKJ_SHAPE, "sd_dist": sds, "store_in_trace": False}
            root = pm.LKJCholeskyCov(f"group_cholesky_{part}", **options)[0]
        factor = factor[own[0] : own[-1] + 1, own[0] : own[-1] + 1].set(root)
    factor, (rows, columns) = prior.to_user @ prior.mixing @ factor, prior.places
    sds = pt.sqrt((factor**2).sum(axis=1))
    correlations = (factor @ factor.T)[rows, columns] / (sds[rows] * sds[columns])
    pm.Deterministic(COMPONENTS, pt.where(prior.is_sd, sds[rows], correlations), dims="component")
    v = pm.Normal("group_z", dims="effect")
    shares = zip(prior.spans, prior.columns, prior.levels, strict=True)
    pieces = [v[span].reshape((levels, -1)) @ factor[own, own].T for span, own, levels in shares]
    pm.Deterministic(EFFECTS, pt.concatenate([own.ravel() for own in pieces]), dims="effect")


def local_effects(index: Array, dim: str) -> Any:
    """`index` has the places of each row's or cell's effects."""
    model = pm.modelcontext(None)
    model.add_coords({dim: range(len(index)), "own_effect": range(index.shape[1])})
    return model[EFFECTS][pm.Data("group_index", index, dims=(dim, "own_effect"))]


def shifts(index: Array, features: Array) -> Any:
    """What the effects add to each row's log-odds, with a column a class if there are several."""
    effects = local_effects(index, "row").reshape(
        (-1, features.shape[1], index.shape[1] // features.shape[1])
    )
    pm.modelcontext(None).add_coord("group_feature", range(features.shape[1]))
    data = pm.Data("group_features", features, dims=("row", "group_feature"))
    total = (effects * data[:, :, None]).sum(axis=1)
    return total[:, 0] if index.shape == features.shape else total
