"""From the answers to a network's likelihood, in codes that favour no label."""

from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.linalg import helmert

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.study import COUNT, masses
from bayes_maxent.families.network.pseudo import Pseudo
from bayes_maxent.inference.default_prior import choose_prior
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.base import Joint, Likelihood, Tempered
from bayes_maxent.likelihoods.blanks import IncompletePairwise
from bayes_maxent.likelihoods.networks import BLANK, Network
from bayes_maxent.likelihoods.pairwise import ExactPairwise, PseudoPairwise
from bayes_maxent.priors.coordinates import Coordinates
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import PairwiseSpec

if TYPE_CHECKING:
    from bayes_maxent.families.network.base import Networks


def problem_of(family: Networks) -> tuple[Networks, Problem]:
    """With what the pseudo-likelihood has learned."""
    if family.sampled_by == "pseudo":
        family = _with_individual_blanks(family)
    network, start, slopes = _working_network(family), None, None
    counts = [masses(rows) for rows in family.samples.values()]
    if family.sampled_by == "pseudo":
        prior_for = partial(_default_prior, _coordinates(family, network, 1))
        rng, pairs = (
            np.random.default_rng(0),
            list(zip(family.sample_states, counts, strict=True)),
        )
        found = [Pseudo.of(network, states, own, prior_for, rng) for states, own in pairs]
        filled = [own.states[s == BLANK].tolist() for own, (s, _) in zip(found, pairs, strict=True)]
        family = family.replace(powers=[own.power for own in found], imputed=filled)
        start = np.concatenate([own.start for own in found])
        if family.blanks:
            from_user = family.network.conversion(network)
            slopes = np.hstack([own.imputations @ from_user for own in found])

    def likelihood_by(method: str) -> Likelihood:
        parts: list[Likelihood] = []
        for states, own, power in zip(
            family.fitted_states, counts, family.likelihood_powers, strict=True
        ):
            if method == "pseudo":
                parts.append(Tempered(PseudoPairwise.of(network, states, own), power))
            elif (states == BLANK).any():
                parts.append(IncompletePairwise.of(network, states, own))
            else:
                parts.append(ExactPairwise.of(network, states, own))
        return reduce(Joint, parts)

    size = family.network.pairs.shape[1]
    empty = [_with_empty_cells(family, states) for states in family.fitted_states]
    return family, Problem(
        likelihood_by(family.sampled_by),
        _coordinates(family, network, len(counts)),
        np.zeros(len(counts) * network.pairs.shape[1]) if start is None else start,
        exact=None if family.sampled_by == family.estimated_by else likelihood_by("exact"),
        is_likelihood=family.estimated_by == "exact",
        has_common_scale=True,
        diverging=tuple(k * size + place for k, own in enumerate(empty) for place in own),
        has_posterior=family.sampled_by == "pseudo"
        or network.states <= limits.EXACT_POSTERIOR_STATES,
        imputations=slopes,
    )


def _with_individual_blanks(family: Networks) -> Networks:
    """Each individual's blanks are imputed by themselves."""
    counts = family.rows[COUNT].to_numpy()
    times = np.where((family.states_of(family.rows) == BLANK).any(axis=1), counts, 1).astype(int)
    cells = int(times.sum()) * len(family.network.owners)
    limits.require(cells, limits.CELLS, "cells to impute among", "Use `incomplete: drop`.")
    rows = family.rows.assign(**{COUNT: counts / times})
    return family.replace(rows=rows.iloc[np.arange(len(rows)).repeat(times)])


def _default_prior(coordinates: Coordinates, likelihood: Likelihood) -> Prior:
    """As a normal. So every prior is fitted to the same imputations, and can be compared."""
    problem = Problem(likelihood, coordinates, np.zeros(likelihood.size), has_common_scale=True)
    prior = choose_prior(problem, PairwiseSpec(), [])
    return prior.as_normal().with_scales(2**0.5 * prior.scales)


def _coordinates(family: Networks, network: Network, count: int) -> Coordinates:
    width = len(family.levels) + 1
    is_field = np.tile(network.pairs[0] == 0, count)
    blocks = np.ravel_multi_index(tuple(network.owners[network.pairs] + 1), (width, width))
    binary = "each coupling as a log odds ratio (for binary variables, J in zero-one coding)"
    return Coordinates(
        sparse.block_diag([network.conversion(family.network)] * count, "csr"),
        is_field,
        np.where(is_field, "h", "J").astype(object),
        blocks=(blocks + width**2 * np.arange(count)[:, None]).ravel(),
        subject="the couplings" if family.scores else binary,
        intercepts="the fields as log-odds at the variables' means",
    )


def _working_network(family: Networks) -> Network:
    """Codes that favour no label: any two levels are one unit apart, around the data's mean."""
    contrasts = [-helmert(levels).T for levels in family.network.levels]
    if not family.spec.prior.autoscale:
        pairs = zip(family.network.codes, contrasts, strict=True)
        free = tuple(own if len(own) == 2 else other for own, other in pairs)
        return family.network if family.scores else Network(free)
    codes = tuple(own / 2**0.5 for own in contrasts)
    if family.scores:
        codes = ordinal_network([code[:, :1] for code in family.network.codes], list(codes)).codes
    means = family.means_of(codes)
    return Network(tuple(map(np.subtract, codes, means, strict=True)), bool(family.scores))


def _with_empty_cells(family: Networks, states: Array) -> list[int]:
    """A pair of labels that never occurs proves that ML does not exist."""
    if family.scores or (states == BLANK).any():
        return []
    cells = Network(tuple(np.eye(len(own)) for own in family.levels.values()))
    indicators = cells.encode(np.unique(states, axis=0))
    entry = np.searchsorted(family.network.owners, cells.owners)
    is_potts = np.append([len(own) > 2 for own in family.levels.values()], False)[cells.owners]
    entry += is_potts * (np.arange(len(entry)) - np.searchsorted(cells.owners, cells.owners))
    first, second = entry[cells.pairs[:, (indicators.T @ indicators)[tuple(cells.pairs)] == 0]]
    return np.unique(family.network.places[first, second]).tolist()


def ordinal_network(scores: list[Array], fields: list[Array]) -> Network:
    """A binary item's score is its field too."""
    pairs = zip(scores, fields, strict=True)
    return Network(tuple(s if len(s) == 2 else np.hstack([s, own]) for s, own in pairs), True)
