"""Which likelihood a network can afford, and whether its blanks leave enough to fit."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from bayes_maxent import limits
from bayes_maxent.data.study import masses
from bayes_maxent.errors import InputError
from bayes_maxent.families.network.pseudo import least_answered
from bayes_maxent.likelihoods.blanks import cost_in_states
from bayes_maxent.likelihoods.networks import BLANK

if TYPE_CHECKING:
    from bayes_maxent.families.network.base import Networks

type Method = Literal["exact", "pseudo"]

_AFFORDABLE = 300 * limits.EXACT_POSTERIOR_STATES  # states × parameters: 24 binary variables'
_MOST_GROUPS = 12
_LEAST_ANSWERED, _MOST_CLUSTERED = 0.15, 0.1  # shares: of rows for a pair; of cells that are blank


def affordable_methods(family: Networks) -> tuple[Method, Method]:
    """For the posterior, and for ML and the MAP."""
    spec, levels, scores = family.spec, family.levels, family.scores
    count = len(family.samples)
    limits.require(count, _MOST_GROUPS, f"groups of {spec.by}", "Merge some.")
    fields = [len(own) - 1 for own in levels.values()]
    coupled = [1] * len(fields) if scores else fields
    free = count * (sum(fields) + (sum(coupled) ** 2 - sum(k**2 for k in coupled)) // 2)
    mend = "Name fewer `variables`" + ", or state `couplings: ordinal`" * (max(coupled) > 1)
    limits.require(free, limits.PARAMETERS, "parameters", f"{mend}.")
    states, is_binary = family.network.states, max(fields) == 1
    if spec.likelihood == "exact":
        most, mend = limits.EXACT_ESTIMATE_STATES, "Use `likelihood: pseudo`."
        limits.require(states, most, "states for the exact likelihood", mend)
    cost = float(min(count * states, 10**30))
    if spec.likelihood != "pseudo" and family.blanks and states <= limits.EXACT_ESTIMATE_STATES:
        cost += sum(cost_in_states(family.network, own) for own in family.sample_states)
        if spec.likelihood == "exact":
            limits.require(int(cost), most, "states to sum over for the blanks", mend)
    if spec.likelihood != "auto":
        return spec.likelihood, spec.likelihood
    if cost <= limits.EXACT_POSTERIOR_STATES and cost * free / count <= _AFFORDABLE:
        return "exact", "exact"
    has_exact_modes = is_binary and not (family.blanks or scores)
    has_exact_modes &= cost <= limits.EXACT_ESTIMATE_STATES
    return "pseudo", "exact" if has_exact_modes else "pseudo"


def checked_answers(family: Networks) -> list[str]:
    """Refuses blanks that imputation cannot carry. Returns notices."""
    names, notices = np.array(list(family.levels), object), []
    for (group, rows), states in zip(family.samples.items(), family.sample_states, strict=True):
        where, is_blank = (
            f" with {family.spec.by} = {group}" * bool(family.spec.by),
            states == BLANK,
        )
        for name in names[is_blank.all(axis=0)]:
            raise InputError(f"Nobody{where} has answered {name}.")
        is_constant = ((states == states.max(axis=0)) | is_blank).all(axis=0)
        notices += [f"Everyone{where} answers {name} alike" for name in names[is_constant]]
        if not is_blank.any():
            continue
        share, *pair = least_answered(is_blank, masses(rows))
        both = f"{share:.0%} of the rows{where} have answers to both {' and '.join(names[pair])}"
        if share < _LEAST_ANSWERED and family.sampled_by == "pseudo":
            raise InputError(
                f"Only {both}, too few to impute the rest. Leave one out, or name so few "
                "`variables` that the likelihood is exact."
            )
        notices += [f"Only {both}"] * bool(share < _LEAST_ANSWERED)
    if (
        family.spec.cluster
        and family.sampled_by == "pseudo"
        and family.blank_share > _MOST_CLUSTERED
    ):
        raise InputError(
            f"Imputation does not know the clusters, so with {family.blank_share:.0%} of the "
            "cells blank the intervals would be too narrow. Name so few `variables` that the "
            "likelihood is exact, or state `incomplete: drop`."
        )
    return notices
