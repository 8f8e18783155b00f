"""Collective quantities of a pairwise model, and of data like its own."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.likelihoods.elementwise import exponential
from bayes_maxent.likelihoods.networks import BLANK, Network

_MOST_TRIPLETS = 400


def edge_table(
    network: Network, names: Array, estimates: Estimates, threshold: float
) -> pd.DataFrame:
    """`names` are those of the entries of the network's code vector."""
    is_edge = network.pairs[0] > 0
    table, draws = estimates.summarize(estimates.stack.T[is_edge]), estimates.draws[:, is_edge]
    table["p_positive"] = (draws > 0).mean(axis=0) if len(draws) else np.nan
    table["p_exceeds"] = (np.abs(draws) > threshold).mean(axis=0) if len(draws) else np.nan
    first, second = names[network.pairs[:, is_edge]]
    return labelled(table.assign(threshold=threshold), first=first, second=second)


def normalizers(network: Network, lams: Array) -> list[tuple[float, Array]]:
    compute = threaded if network.states > 2**18 else map
    return list(compute(network.normalizer, lams))


def entropies(network: Network, stack: Array, debias: bool) -> Array:
    """Entropy and multi-information, as (2, rows of the stack).

    Noise in λ lowers the entropy, by about parameters / 2n at the estimate and as much again
    at a draw around it. A weak prior does not undo that, so with `debias` the draws (every row
    after the second) are moved by twice the loss that their own spread implies.
    """
    cells = Network(tuple(np.eye(levels) for levels in network.levels))
    lams = np.asarray(network.conversion(cells) @ stack.T).T
    found = normalizers(cells, lams)
    log_z, means = np.array([value for value, _ in found]), np.array([mean for _, mean in found])
    shares = means[:, cells.pairs[0] == 0]
    logs = np.log(np.maximum(shares, 1e-300))
    joint, independent = log_z - (lams * means).sum(axis=1), -(shares * logs).sum(axis=1)
    if debias and len(stack) > 3:
        for entropy, natural, mean in (
            (joint, lams[2:], means[2:]),
            (independent, logs[2:], shares[2:]),
        ):
            entropy[2:] += (
                ((natural - natural.mean(axis=0)) * (mean - mean.mean(axis=0))).sum(axis=1).mean()
            )
    return np.array(
        [np.minimum(joint, math.log(network.states)), np.maximum(independent - joint, 0)]
    )


def log_pseudo_likelihood(network: Network, states: Array, lams: Array) -> Array:
    """Σ log P(variable | the others), as (states, rows of `lams`)."""
    codes, total = network.encode(states), np.zeros((len(states), len(lams)))
    padded = np.pad(lams, ((0, 0), (0, 1)))  # the last stands where W has no parameter
    for variable, code in enumerate(network.codes):
        own = network.owners == variable
        others = network.is_coupled & ~own
        places = network.places[np.ix_(own, others)]
        weights = np.tensordot(code[1:] - code[0], padded.T[places], 1)
        eta = codes[:, others] @ weights  # (further levels, states, draws)
        top, levels = eta.max(axis=0).clip(0), states[:, variable]
        eta -= top
        total += np.where(levels[:, None] > 0, eta[levels - 1, np.arange(len(states))], -top)
        total -= np.log(exponential(eta).sum(axis=0) + exponential(-top))
    return total


def totals(network: Network, states: Array) -> Array:
    """Each row's total score, or how many of its variables are off their first label."""
    if not network.is_ordinal:
        return (states > 0).sum(axis=1)
    return network.encode(states.clip(0))[:, network.is_coupled][:, 1:].sum(axis=1).astype(int)


def collective_statistics(
    model: Network, levels: dict[str, list[str]]
) -> tuple[Callable[[Array], Array], pd.DataFrame]:
    """A function of states, which may have blanks; and what each of its values is."""
    network = model.indicators()
    units = np.array(
        [name if len(own) == 2 else f"{name}={k}" for name, own in levels.items() for k in own[1:]]
    )
    if model.is_ordinal:
        network, units = Network(tuple(code[:, :1] for code in model.codes)), np.array([*levels])
    owners, pairs = network.owners[1:], network.pairs[:, network.pairs[0] > 0] - 1
    triplets = np.sort(np.random.default_rng(0).integers(len(units), size=(50 * _MOST_TRIPLETS, 3)))
    triplets = np.unique(triplets[(np.diff(owners[triplets]) > 0).all(axis=1)], axis=0)
    triplets = np.random.default_rng(0).permutation(triplets)[:_MOST_TRIPLETS].T
    count = 1 + totals(model, np.array([model.levels]) - 1).item()

    def measure(states: Array) -> Array:
        values, known = network.encode(states)[:, 1:].T.copy(), 1.0 * (states != BLANK).T[owners]
        sizes = known.sum(axis=1, keepdims=True).clip(1)
        means = (values * known).sum(axis=1, keepdims=True) / sizes
        z = (values - means) * known
        z /= np.sqrt((z**2).sum(axis=1, keepdims=True) / sizes) + 1e-9
        second = (z @ z.T / (known @ known.T).clip(1))[tuple(pairs)]
        third = np.array([(z[a] * z[b]) @ z[c] for a, b, c in triplets.T]) / len(states)
        activity = np.bincount(totals(model, states), minlength=count) / len(states)
        return np.concatenate([means[:, 0], second, third, activity])

    names: dict[str, Iterable[str]] = {
        "mean": units,
        "pair correlation": map(", ".join, units[pairs].T),
        "triplet correlation": map(", ".join, units[triplets].T),
        "total score" if model.is_ordinal else "number active": map(str, range(count)),
    }
    rows = [(statistic, str(label)) for statistic, labels in names.items() for label in labels]
    return measure, pd.DataFrame(rows, columns=["statistic", "of"])
