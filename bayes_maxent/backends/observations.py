"""The plain PyMC model's likelihoods: the data, the linear predictor, and what is observed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters

from bayes_maxent.arrays import Array
from bayes_maxent.backends.plain import free_name
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.densities import Density, Exponential, Gaussian, Points
from bayes_maxent.likelihoods.inexact import Binned, Measured

type Draw = Callable[[Array, int, np.random.Generator], Array]  # from λ and n to n rows

IMPOSSIBLE = -1e30  # a logit; −∞ would make gradients NaN


def linear_predictor(
    features: pd.DataFrame, weights: Any, offset: Array, added: Any = None, varying: Any = None
) -> Any:
    """`weights` is λ as (features,), or as (features, classes). Group effects add `varying`."""
    model = pm.modelcontext(None)
    model.add_coords({"row": range(len(features)), "feature": list(features)})
    eta = pm.Data("features", features.to_numpy(), dims=("row", "feature")) @ weights
    if offset.any():
        eta = (eta.T + pm.Data("offset", offset, dims="row")).T
    if varying is not None:
        eta = eta + varying
    if added is not None:
        pm.Data("added", 1)  # tells a `Fit` that λ is no longer the whole model
        eta = (eta.T + pt.as_tensor(added).T).T
    return pm.Deterministic("eta", eta, dims=("row", "class")[: eta.ndim])


def weigh(weights: Array) -> None:
    """Raise each observation's likelihood to its sampling weight. It already counts once."""
    model = pm.modelcontext(None)
    if (weights != 1).any():
        logs = sum(pm.logp(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs)
        pm.Potential("weighting", (pm.Data("sampling_weights", weights) - 1) @ logs)


def binary(name: str, eta: Any, counts: Array) -> None:
    """`counts` is (rows, 2), the reference class first."""
    name, trials = free_name(name), counts.sum(axis=1)
    observed = pm.Data(free_name(f"{name}_observed"), counts[:, 1], dims="row")
    options = {"logit_p": eta, "observed": observed, "shape": eta.shape, "dims": "row"}
    if (trials == 1).all():
        pm.Bernoulli(name, **options)
    else:
        pm.Binomial(name, pm.Data("trials", trials, dims="row"), **options)


def by_class(lam: Any, classes: Sequence[str]) -> Any:
    """λ as (features, classes but the reference)."""
    pm.modelcontext(None).add_coords({"class": classes[1:], "classes": classes})
    return lam.reshape((len(classes) - 1, -1)).T


def multinomial(name: str, eta: Any, counts: Array) -> None:
    logits = pt.concatenate([pt.zeros_like(eta[:, :1]), eta], axis=1)
    _categorical(name, logits, counts, ("row", "classes"))


def _categorical(name: str, logits: Any, counts: Array, dims: tuple[str, str]) -> Any:
    """`logits` and `counts` have a row for each choice, and a column for each of its outcomes."""
    name, trials = free_name(name), counts.sum(axis=1)
    if (trials == 1).all():
        observed = pm.Data(free_name(f"{name}_observed"), counts.argmax(axis=1), dims=dims[0])
        return pm.Categorical(
            name, logit_p=logits, observed=observed, shape=logits.shape[0], dims=dims[0]
        )
    observed = pm.Data(free_name(f"{name}_observed"), counts, dims=dims)
    n, shares = pm.Data("trials", trials, dims=dims[0]), pt.special.softmax(logits, axis=1)
    return pm.Multinomial(name, n, shares, observed=observed, shape=logits.shape, dims=dims)


def choices(name: str, eta: Any, members: Array, counts: Array) -> None:
    """`members` holds the rows of each set's alternatives, padded with -1."""
    dims = "set", "alternative"
    pm.modelcontext(None).add_coords(dict(zip(dims, map(range, members.shape), strict=True)))
    sets = pm.Data("sets", members, dims=dims)
    logits = pt.where(sets >= 0, eta[sets], IMPOSSIBLE)
    _categorical(name, logits, np.where(members >= 0, counts[members], 0), dims)


def one_of(name: str, logits: Any, positions: Array) -> Any:
    """Independent draws from one list of outcomes."""
    observed = pm.Data(free_name(f"{name}_observed"), positions)
    return pm.Categorical(free_name(name), logit_p=logits, observed=observed, shape=observed.shape)


def log_normalizer(density: Density, lam: Any) -> Any:
    """log Z at one λ. Where Z is infinite, the model's log density is −∞."""
    if isinstance(density, Points):
        return pt.logsumexp(density.features @ lam + density.log_weights)
    if isinstance(density, Exponential):
        rates = -(lam @ density.slopes)
        log_z = lam @ density.levels - pt.log(rates).sum()
        is_finite = (rates > 0).all()
    else:
        assert isinstance(density, Gaussian)
        form = pt.tensordot(lam, density.forms, 1)
        precision, pull = -2 * form[1:, 1:], 2 * form[0, 1:]
        size = density.forms.shape[1] - 1
        minors = pt.stack([pt.linalg.det(precision[:k, :k]) for k in range(1, size + 1)])
        log_z = form[0, 0] + (pull * pt.linalg.solve(precision, pull, b_ndim=1)).sum() / 2
        log_z += (size * np.log(2 * np.pi) - pt.log(minors[-1])) / 2
        is_finite = (minors > 0).all()
    return -check_parameters(
        -log_z - density.log_volume[0], is_finite, msg="finite Z", can_be_replaced_by_ninf=True
    )


def observed_rows(values: pd.DataFrame, dtype: str) -> tuple[str, Any, tuple[str, ...]]:
    """The name, the data and the dimensions of rows of one variable or several."""
    is_single = values.shape[1] == 1
    name = free_name(str(values.columns[0]) if is_single else "x")
    coords = {"row": range(len(values))} | ({} if is_single else {"variable": list(values)})
    pm.modelcontext(None).add_coords(coords)
    cells = values.to_numpy(dtype)[:, 0 if is_single else slice(None)]
    return name, pm.Data(free_name(f"{name}_observed"), cells, dims=tuple(coords)), tuple(coords)


def density(
    values: pd.DataFrame,
    features: pd.DataFrame,
    log_base: Array,
    support: Density,
    lams: Any,
    classes: Any,
    draw: Draw,
) -> None:
    """Rows of `values`, each from the density with the row of `lams` that its class gives it."""
    name, observed, dims = observed_rows(values, "float64")
    core, count = "(v)" if observed.ndim == 2 else "()", lams.type.shape[0]
    classes = pt.zeros(observed.shape[0], "int64") if classes is None else classes
    weights = lams[0] if count == 1 else lams.T
    eta = linear_predictor(features, weights, log_base) if count else None
    if eta is None:  # cells, which are too many for a column each
        known = pm.Data("features", features.to_numpy())
        log_density = (known * lams[classes]).sum(axis=1) + pm.Data("offset", log_base)
    else:
        log_density = eta if count == 1 else eta[pt.arange(eta.shape[0]), classes]
    if isinstance(support, Points):
        log_z = pt.logsumexp(lams @ support.features.T + support.log_weights, axis=1)
    else:
        log_z = pt.stack([log_normalizer(support, lams[k]) for k in range(count)])
    log_density = log_density - log_z[classes]

    def logp(value: Any, known: Any, log_density: Any, *_: Any) -> Any:
        # The features are data, and so they are known at the observed values alone.
        is_known = pt.eq(value, known).all(axis=tuple(range(1, observed.ndim)))
        return pt.where(is_known, log_density, np.nan)

    def random(known: Array, _: Array, lams: Array, classes: Array, rng: Any, size: Any) -> Array:
        drawn, lams = np.empty((len(classes), values.shape[1])), lams.reshape(lams.shape[-2:])
        for k in np.unique(classes):
            drawn[classes == k] = draw(lams[k], int((classes == k).sum()), rng)
        return drawn.reshape(len(classes), *known.shape[1:])

    parameters = observed, log_density, lams, classes
    signature = f"{core},(),(k,d),()->{core}"
    pm.CustomDist(
        name,
        *parameters,
        logp=logp,
        random=random,
        signature=signature,
        observed=observed,
        dims=dims,
    )


def class_densities(name: str, lam: Any, classes: Sequence[str], codes: Array) -> tuple[Any, Any]:
    """λ as a row for each class's density; and each row's class, from the shares that follow."""
    pm.modelcontext(None).add_coord("class", classes)
    size = (lam.type.shape[0] + 1) // len(classes) - 1
    own, ratios = lam[: len(classes) * size], lam[len(classes) * size :]
    observed = one_of(name, pt.concatenate([pt.zeros(1), ratios]), codes)
    return own.reshape((len(classes), size)), observed


def summaries(density: Likelihood, lam: Any) -> None:
    """Of moments or of bins. Without errors, there is nothing to observe but a Potential."""
    if isinstance(density, Measured):
        points, root = density.points, density.root
        shares = pt.special.softmax(points.features @ lam + points.log_weights)
        fitted = pm.Deterministic("fitted_moments", shares @ points.features, dims="parameter")
        if density.with_volume:
            centred = points.features - fitted
            factor = pt.linalg.cholesky((centred.T * shares) @ centred)
            pm.Potential("volume", pt.log(pt.diag(factor)).sum())
        observed = pm.Data("moments", points.means[0], dims="parameter")
        spread = np.linalg.cholesky(np.linalg.inv(root.T @ root))
        pm.MvNormal("likelihood", fitted, chol=spread, observed=observed, dims="parameter")
        return
    if isinstance(density, Binned):
        logs = density.features @ lam + density.log_weights - log_normalizer(density.points, lam)
        bins = np.arange(len(density.counts)).repeat(np.diff(density.starts))
        shares = pt.zeros(len(density.counts))[bins].inc(pt.exp(logs))
        pm.Potential("likelihood", pm.Data("trials", density.counts) @ pt.log(shares))
        if density.penalty.any():
            pm.Potential("ripples", -lam @ density.penalty @ lam / 2)
        return
    assert isinstance(density, Density)
    means = pm.Data("moments", density.means[0], dims="parameter")
    n = pm.Data("trials", density.counts[0])
    pm.Potential("likelihood", n * (means @ lam - log_normalizer(density, lam)))
