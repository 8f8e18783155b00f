"""The plain PyMC model, which defines the posterior: its prior on λ, and sampling it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import sparse

from bayes_maxent.arrays import Array, cores
from bayes_maxent.errors import InputError, listing
from bayes_maxent.inference.draws import (
    COMPONENTS,
    EFFECTS,
    SAMPLE,
    Draws,
    GroupDraws,
    as_columns,
    statistics_of,
    total_of,
)
from bayes_maxent.inference.estimation import Modes
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.inference.sampling import until_ok
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.native.nuts import Settings
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.priors.families import Distribution, Hierarchical
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import SamplerSpec

_MOST_TERMS = 20  # more variables would be slow to compile, and no easier to read
# The model's own variables and dimensions, which a column's name must not displace.
_RESERVED = {"lam", "u", "eta", "tau", "local", "features", "offset", "trials", "sets", "added"}
_RESERVED |= {*SAMPLE, "parameter", "row", "feature", "class", "set", "alternative", "variable"}
_RESERVED |= {"classes", "moments", "fitted_moments", "likelihood", "weighting", "sampling_weights"}
_RESERVED |= {COMPONENTS, EFFECTS, "component", "effect", "cell", "group_index", "group_z"}


def free_name(wanted: str) -> str:
    """A name that PyMC and netCDF accept, and that the model does not have yet."""
    model, name = pm.modelcontext(None), re.sub(r"__$|::", "_", wanted.replace("/", "∕"))
    while name in _RESERVED or name in model.named_vars or name in model.coords:
        name += "′"
    return name


def stated_prior(modes: Modes, likelihood: Likelihood, parameters: Sequence[Parameter]) -> Any:
    """A variable for each term, and `lam`, which they make up."""
    prior, model = modes.prior, pm.modelcontext(None)
    signs = LogPosterior(likelihood, prior).signs()
    start = None if likelihood.z_is_always_finite else prior.coordinates_of(modes.whitened.theta)
    to_user = sparse.csr_array(prior.to_user)
    is_square = to_user.shape[0] == to_user.shape[1]
    is_own = (abs(to_user - sparse.eye_array(*to_user.shape)).sum(axis=1) == 0) & is_square
    labels = np.array([parameter.label for parameter in parameters])
    pieces, places, scaled, is_mixed = [], [], {}, prior.variables != prior.terms
    for part in prior.parts:
        sds = _hyperparameters(part, prior) if isinstance(part, Hierarchical) else None
        for term, own in _variables(part, prior.variables[part.places]):
            piece = part.take(own)
            is_plain, is_joint = (
                sds is None and is_own[piece.places].all(),
                is_mixed[piece.places[0]],
            )
            name, dims = free_name(term if is_plain or is_joint else f"{term}_scaled"), None
            if len(own) > 1:
                is_labelled = is_square and not is_joint
                dims = _dims(term, labels[piece.places] if is_labelled else np.arange(len(own)))
            # A learned scale multiplies a standard normal, which spares the sampler a funnel.
            mean, scale = (
                (piece.mean, piece.scale) if sds is None else (0 * piece.mean, 0 * piece.mean + 1)
            )
            shape = (len(own),) if dims else ()
            distribution = piece.pymc(mean.reshape(shape), scale.reshape(shape))
            if start is not None:
                distribution = _where_z_is_finite(
                    distribution,
                    signs[piece.places].reshape(shape),
                    start[piece.places].reshape(shape),
                )
            variable = pt.atleast_1d(model.register_rv(distribution, name, dims=dims))
            pieces.append(variable if sds is None else piece.mean + sds[own] * variable)
            places.append(piece.places)
            if is_square and not (is_plain or is_joint):
                scaled[term] = piece.places if dims else piece.places[0], dims
    u = pm.Deterministic("u", pt.concatenate(pieces)[np.argsort(np.concatenate(places))])
    lam = pm.Deterministic("lam", _times(to_user, u), dims="parameter")
    for term in list(dict.fromkeys(prior.terms[is_mixed]))[:_MOST_TERMS]:
        own = np.flatnonzero(prior.terms == term)
        scaled[term] = (own, _dims(term, labels[own])) if len(own) > 1 else (own[0], None)
    for term, (own, dims) in scaled.items():
        pm.Deterministic(free_name(term), lam[own], dims=dims)
    return lam


def _dims(term: str, labels: Array) -> tuple[str]:
    name = free_name(re.sub(r"\W+", "_", f"{term} dim"))  # nutpie splits names at commas
    pm.modelcontext(None).add_coord(name, labels)
    return (name,)


def _hyperparameters(part: Hierarchical, prior: Prior) -> Any:
    """Registers them, and returns the SDs that they give."""
    model, is_first = pm.modelcontext(None), part is prior.hierarchical[0]
    return part.sds(
        [
            model.register_rv(distribution, name if is_first else f"{name}_{part.name}")
            for name, distribution in part.hyperpriors().items()
        ]
    )


def _variables(part: Distribution, terms: Array) -> Iterator[tuple[str, Array]]:
    """Each term with its coordinates. Terms whose prior is a joint one share a variable."""
    names = pd.Series(terms)
    if not isinstance(part, Hierarchical) and len(names):
        names = names.groupby(part.block).transform(lambda own: " + ".join(own.unique()))
    if names.nunique() > _MOST_TERMS:
        names = names.where(names == "Intercept", "slopes")
    for name in names.unique():
        yield name, np.flatnonzero(names == name)


def _where_z_is_finite(distribution: Any, signs: Array, start: Array) -> Any:
    """Truncated where a sign is all that Z needs; and starting inside, as 0 is not."""
    if signs.any():
        lower, upper = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
        return pm.Truncated.dist(distribution, lower, upper)
    return pm.CustomDist.dist(
        dist=lambda size: distribution, support_point=lambda rv, size: pt.as_tensor(start)
    )


def _times(matrix: Any, vector: Any) -> Any:
    """A sparse matrix, as indices: JAX and Numba both take those."""
    if matrix.nnz > matrix.shape[0] * matrix.shape[1] / 20:
        return pt.dot(matrix.toarray(), vector)
    entries = matrix.tocoo()
    return pt.zeros(matrix.shape[0])[entries.row].inc(entries.data * vector[entries.col])


def own_prior(lam: Any, size: int) -> Any:
    """The user's λ, under the name `lam`."""
    if lam is None:
        raise InputError("The prior must return λ, but it returns nothing.")
    model, lam = pm.modelcontext(None), pt.as_tensor(lam)
    if (shape := tuple(lam.shape.eval(mode="FAST_COMPILE"))) != (size,):
        raise InputError(
            f"The prior must return λ, a vector of {size}, but its shape is "
            f'{list(map(int, shape))}. Give the variable dims="parameter".'
        )
    if model.named_vars.get("lam", lam) is not lam:
        raise InputError("The prior has a variable named 'lam' that is not what it returns.")
    return lam if "lam" in model.named_vars else pm.Deterministic("lam", lam, dims="parameter")


def of_size(lam: Any, size: int) -> Any:
    return pt.specify_shape(lam, (size,))


def settings(spec: SamplerSpec) -> Settings:
    """Nothing is whitened here, so the sampler needs its usual time to adapt."""
    return Settings(spec.draws, spec.chains, spec.seed, tune=500, target_accept=0.9)


def _run(model: pm.Model, settings: Settings, skipped: Sequence[str] = ()) -> xr.DataTree:
    """NUTS, through PyMC's public interface."""
    variables = (*model.free_RVs, *model.deterministics)
    tree = pm.sample(
        settings.draws,
        tune=settings.tune,
        chains=settings.chains,
        cores=min(cores(), settings.chains),
        random_seed=settings.seed,
        nuts_sampler="nutpie",
        nuts={"target_accept": settings.target_accept, "maxdepth": settings.maxdepth},
        var_names=[variable.name for variable in variables if variable.name not in skipped],
        model=model,
        quiet=True,
        compute_convergence_checks=False,
    )
    drawn = tree["posterior"][model.free_RVs[0].name]
    if drawn.sizes["draw"] < settings.draws or drawn.isnull().any():
        raise KeyboardInterrupt  # nutpie swallows it, and returns what it had
    return tree


def draw(model: pm.Model, prior: Prior | None, settings: Settings) -> Draws:
    """Of a model with `lam`. Give the `prior` if it is that of `stated_prior`."""
    tree = _run(model, settings, skipped=["eta"])
    if prior is None:
        pm.stats.compute_log_prior(tree, model=model, progressbar=False)
        return draws_of(tree, model)
    drawn, seconds = tree["posterior"], tree["posterior"].attrs["sampling_time"]
    names = [f"tau_{part.name}" if i else "tau" for i, part in enumerate(prior.hierarchical)]
    u = drawn["u"].to_numpy()
    tau = np.concatenate([u[..., :0], *(drawn[name] for name in names)], axis=-1)
    draws = Draws.of(prior, u, tau, statistics=statistics_of(tree), seconds=seconds)
    return replace(draws, groups=_group_draws(drawn, model))


def _group_draws(drawn: Any, model: pm.Model) -> GroupDraws | None:
    if "group_index" not in model.named_vars:
        return None
    if not {COMPONENTS, EFFECTS} <= set(drawn.data_vars):
        raise InputError(f"The posterior must hold `{COMPONENTS}` and `{EFFECTS}`.")
    return GroupDraws.of(drawn[COMPONENTS].to_numpy(), drawn[EFFECTS].to_numpy())


def draws_of(tree: xr.DataTree, model: pm.Model) -> Draws:
    drawn = tree["posterior"].to_dataset().transpose(*SAMPLE, ...)
    groups = _group_draws(drawn, model)
    own = ["lam", "eta", *[COMPONENTS, EFFECTS, "group_z"] * bool(groups)]
    others = drawn[[name for name in drawn if name not in own]].drop_attrs()
    log_prior = total_of(tree["log_prior"]) if "log_prior" in tree.children else None
    seconds = drawn.attrs.get("sampling_time", 0.0)
    return Draws(
        drawn["lam"].to_numpy(),
        others,
        log_prior,
        statistics_of(tree),
        groups=groups,
        seconds=seconds,
    )


def require_same_data(model: pm.Model, tree: xr.DataTree) -> None:
    """Refuse draws that are not of this model's λ, given this model's data."""
    groups, labels = getattr(tree, "children", {}), list(model.coords["parameter"] or ())
    lam = groups["posterior"].data_vars.get("lam") if "posterior" in groups else None
    if (
        lam is None
        or lam.ndim != 3
        or lam.size != len(labels) * lam.sizes["chain"] * lam.sizes["draw"]
    ):
        raise InputError(
            f"The posterior must hold `lam`, with a value for each of {listing(labels)}."
        )
    if "parameter" in lam.coords and list(lam["parameter"].to_numpy()) != labels:
        raise InputError(f"The posterior's parameters are not this model's: {listing(labels)}.")
    theirs = {
        name: values.to_numpy()
        for group in groups.keys() & {"constant_data", "observed_data"}
        for name, values in groups[group].data_vars.items()
    }
    if "added" in theirs:
        raise InputError(
            "Something was added to this model's linear predictor, so λ alone would predict "
            "wrongly. Use bm.report(tree, path), and PyMC's own predictions."
        )
    ours = {variable.name: variable.get_value() for variable in model.data_vars}
    ours |= {variable.name: model.rvs_to_values[variable].eval() for variable in model.observed_RVs}
    for name in {"offset", "sampling_weights"} & (ours.keys() ^ theirs.keys()):
        if "constant_data" in groups:
            raise InputError(f"The posterior is of another model: only one of them has {name!r}.")
    for name in ours.keys() & theirs.keys():
        own, other = np.ravel(ours[name]), np.ravel(theirs[name])
        if own.shape != other.shape or not np.allclose(own, other):
            raise InputError(f"The posterior is of other data: its {name!r} differs.")


def sample_whole(model: pm.Model, spec: SamplerSpec) -> xr.DataTree:
    """Any model's posterior, with its log densities and replicates."""
    trees: list[xr.DataTree] = []

    def run(settings: Settings) -> Draws:
        trees[:] = [tree := _run(model, settings)]
        free = tree["posterior"].to_dataset()[[variable.name for variable in model.free_RVs]]
        return Draws(np.concatenate(as_columns(free)[1], axis=-1), statistics=statistics_of(tree))

    until_ok(run, settings(spec), spec.retries)
    (tree,) = trees
    pm.stats.compute_log_prior(tree, model=model, progressbar=False)
    if model.observed_RVs:
        pm.compute_log_likelihood(tree, model=model, progressbar=False)
        options = {"random_seed": spec.seed, "progressbar": False, "extend_inferencedata": True}
        pm.sample_posterior_predictive(tree, model, **options)
    return tree
