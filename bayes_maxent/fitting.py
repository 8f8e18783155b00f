"""From a prepared model to a fit: ML, MAP and the posterior, with Z refined until it is exact."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.backends import fused
from bayes_maxent.errors import InputError
from bayes_maxent.families.base import Addition, Family, Prepared, Refinable, Resampled
from bayes_maxent.families.estimates import Estimates
from bayes_maxent.inference.draws import Draws
from bayes_maxent.inference.estimation import Modes, find_modes
from bayes_maxent.inference.imputation import pooled_modes, pooled_posterior
from bayes_maxent.inference.mixed.estimation import find_mixed_modes
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.sampling import Posterior, prior_draws, sample, until_ok
from bayes_maxent.native.cache import give_pytensor_a_folder
from bayes_maxent.results import storage
from bayes_maxent.results.adjustment import adjustment_of
from bayes_maxent.results.assembly import (
    Solution,
    adjusted_groups,
    groups_of,
    provenance,
    record_of,
)
from bayes_maxent.results.fit import Fit
from bayes_maxent.results.questions.answers import answers, own_tables
from bayes_maxent.results.record import MaximumLikelihood, Record

if TYPE_CHECKING:
    import pymc as pm

type OwnPrior = Callable[[], Any]  # makes λ in the PyMC model that is being built

_PRIOR_DRAWS = 200


@dataclass(frozen=True)
class Estimated:
    """A model at its point estimates, ready to be sampled."""

    family: Family
    problem: Problem
    modes: Modes
    own_prior: OwnPrior | None = None

    @classmethod
    def of(
        cls, family: Family, problem: Problem | None, own_prior: OwnPrior | None = None
    ) -> Estimated:
        """With a Z that is exact at the modes, and where the sampler is likely to go."""
        if problem is None:
            raise InputError(
                "Targets without errors are met exactly, so λ has no prior, and there is no "
                "PyMC model and nothing to calibrate."
            )
        find = find_mixed_modes if problem.groups else find_modes
        estimated = cls(family, problem, find(problem, family.spec, family.parameters), own_prior)
        if not (isinstance(family, Refinable) and family.approximates_z):
            return estimated
        whitened = estimated.modes.whitened
        positions = np.array([whitened.origin, *map(whitened.plausible_position, range(30))])
        lams = whitened.lams(positions)
        lams = lams if problem.groups else np.vstack([estimated.modes.ml, lams])
        return estimated.refined(lams[np.isfinite(lams).all(axis=1)]) or estimated

    def refined(self, lams: Array) -> Estimated | None:
        """None if Z is already exact at these rows of λ."""
        finer = isinstance(self.family, Refinable) and self.family.refined(self.problem, lams)
        return Estimated.of(*finer, self.own_prior) if finer else None

    def to_pymc(self, add: Addition | None = None) -> pm.Model:
        give_pytensor_a_folder()
        import pymc as pm

        from bayes_maxent.backends import groups, plain

        if not self.problem.has_posterior:
            raise InputError("This model has no posterior, and so no PyMC model.")
        parameters = self.family.parameters
        with pm.Model(coords={"parameter": [p.label for p in parameters]}, model=None) as model:
            if self.own_prior:
                lam = plain.own_prior(self.own_prior(), len(parameters))
            else:
                lam = plain.stated_prior(self.modes, self.problem.likelihood, parameters)
            if self.problem.groups:
                own = self.family.groups
                names = [parameter.label for parameter in own.parameters]
                groups.group_effects(self.problem.groups.covariances, names, own.labels)
            self.family.observe(plain.of_size(lam, len(parameters)), add)
        return model

    def sample(self) -> Posterior:
        sampler = self.family.spec.sampler
        values = sampler.chains * sampler.draws * len(self.modes.ml)
        limits.require(values, limits.DRAWN_VALUES, "draws × parameters", "Ask for fewer draws.")
        effects = sampler.chains * sampler.draws * self.family.groups.count
        limits.require(
            effects, limits.DRAWN_EFFECTS, "draws × group effects", "Ask for fewer draws."
        )
        if sampler.engine == "native" and not self.own_prior:
            return sample(self.modes.whitened, sampler, fused.run)
        model = self.to_pymc()
        from bayes_maxent.backends import plain

        prior = None if self.own_prior else self.modes.prior
        return until_ok(partial(plain.draw, model, prior), plain.settings(sampler), sampler.retries)

    def adopt(self, tree: xr.DataTree) -> Posterior:
        """Draws that the user has made from this model's likelihood."""
        model = self.to_pymc()
        from bayes_maxent.backends import plain

        plain.require_same_data(model, tree)
        draws = plain.draws_of(tree, model)
        method = "nuts" if "diverging" in draws.statistics else "mcmc"
        return Posterior.judged(draws, method=method)

    def prior_draws(self, tree: xr.DataTree | None) -> Array:
        """Of λ and any variance components."""
        lams, rng = (
            self._prior_lams(tree),
            np.random.default_rng([self.family.spec.sampler.seed, 1]),
        )
        if not self.problem.groups:
            return lams
        own = self.problem.groups.covariances
        return np.hstack([lams, own.components(own.draw(len(lams), rng))])

    def _prior_lams(self, tree: xr.DataTree | None) -> Array:
        """As far as they can be had, and where Z is finite."""
        prior, likelihood = self.modes.prior, self.problem.likelihood
        rng, lams = (
            np.random.default_rng(self.family.spec.sampler.seed),
            np.empty((0, len(self.modes.ml))),
        )
        if tree is None and not self.own_prior:
            return prior.lam(prior_draws(likelihood, prior, _PRIOR_DRAWS, rng))
        if self.own_prior:
            import pymc as pm

            with suppress(NotImplementedError):  # a flat prior has none
                lams = pm.draw(self.to_pymc()["lam"], _PRIOR_DRAWS, rng)
        elif tree is not None and "prior" in tree.children and "lam" in tree["prior"]:
            lams = tree["prior"]["lam"].to_numpy().reshape(-1, lams.shape[1])
        if likelihood.z_is_always_finite or not len(lams):
            return lams
        thetas = np.linalg.solve(self.problem.coordinates.to_user, lams.T).T
        return lams[np.isfinite(likelihood.values(thetas))]


def _check_questions(family: Family, lam: Array) -> None:
    """At one λ, before the wait for the draws."""
    estimates = Estimates(None, lam, np.empty((0, len(lam))))
    answers(family, estimates, family.spec.questions, own_tables(family))


def _by_resampling(family: Family, notices: list[str]) -> Fit:
    assert isinstance(family, Resampled)
    sampler, lam, posterior = family.spec.sampler, np.array(family.solution), None
    errors = absent = np.full(len(lam), np.nan)
    if family.spec.questions:
        _check_questions(family, lam)
    if sampler.method != "none":
        draws = sampler.chains * sampler.draws
        limits.require(draws, limits.CELLS // 2000, "draws", "Ask for fewer draws.")
        lams = family.resampled(draws)
        chains = Draws(lams.reshape(sampler.chains, sampler.draws, -1))
        posterior = Posterior.judged(chains, method="bootstrap")
        errors = lams.std(axis=0)
    record = Record(
        ml=MaximumLikelihood(exists=True),
        diagnostics=posterior.diagnostics if posterior else None,
        prior=None,
        notices=notices,
        **provenance(family),
    )
    groups = groups_of(family, Solution(lam, errors, absent), posterior, None)
    return Fit(family, record, storage.to_tree(groups, family, record))


def fit(
    prepared: Prepared, own_prior: OwnPrior | None = None, tree: xr.DataTree | None = None
) -> Fit:
    """With a `tree`, its draws are the posterior."""
    if prepared.problem is None and not own_prior and tree is None:
        return _by_resampling(prepared.family, prepared.notices)
    estimated, posterior = Estimated.of(prepared.family, prepared.problem, own_prior), None
    sampler, adjusted = prepared.family.spec.sampler, None
    slopes = estimated.problem.imputations
    if estimated.family.spec.questions:
        whitened = estimated.modes.whitened
        _check_questions(estimated.family, whitened.lams(whitened.origin[None])[0])
    adjustment = adjustment_of(estimated.family, estimated.modes)
    while tree is not None or (estimated.problem.has_posterior and sampler.method != "none"):
        posterior = estimated.sample() if tree is None else estimated.adopt(tree)
        sampled = posterior.draws.lam
        if slopes is not None:
            posterior = pooled_posterior(posterior, estimated.modes, slopes, sampler.seed)
        if adjustment:
            adjusted = adjustment.of_draws(posterior.draws.lam, estimated.problem, sampler.seed)
        if not isinstance(estimated.family, Refinable):
            break
        lams = posterior.draws.whole()
        lams = lams if adjusted is None else np.concatenate([lams, adjusted])
        if (finer := estimated.refined(lams.reshape(-1, lams.shape[-1]))) is None:
            break
        if tree is not None:
            raise InputError(
                "These draws reach a λ at which the model's quadrature is too coarse. Pass the "
                "prior as `prior=`, so that `fit` can refine it."
            )
        estimated = finer
    family, modes = estimated.family, estimated.modes
    notices = prepared.notices
    if adjustment:
        modes, notices = replace(modes, ml_se=adjustment.ml_se), [*notices, adjustment.notice]
    if slopes is not None:
        modes = pooled_modes(modes, slopes)
    if is_own := bool(own_prior) or tree is not None:
        modes = replace(modes, map=np.full(len(modes.ml), np.nan))
        if own := modes.groups:
            modes = replace(modes, groups=own._replace(map=own.map * np.nan))
        if posterior is None:
            raise InputError("A prior that is written in PyMC needs sampling: it has no MAP here.")
    elif posterior and estimated.problem.has_common_scale:
        quoted = posterior.draws.lam if adjusted is None else adjusted
        further = (quoted.var(axis=(0, 1)) - sampled.var(axis=(0, 1))).clip(0)
        if len(further) == len(modes.normal.prior_root):
            family = family.with_evidence(*modes.normal.unshrunk(modes.map, further))
    record = record_of(family, estimated.problem, modes, posterior, notices, is_own)
    record = record.replace(too_narrow_by=adjustment and adjustment.too_narrow_by)
    before = estimated.prior_draws(tree) if posterior else None
    groups = groups_of(family, modes, posterior, before)
    if adjusted is not None:
        groups |= adjusted_groups(groups["posterior"], adjusted, family.spec.is_adjusted)
    return Fit(family, record, storage.to_tree(groups, family, record))
