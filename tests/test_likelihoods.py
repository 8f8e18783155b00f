"""One contract for every likelihood: derivatives, normalization, and agreement of fast twins."""

import itertools

import numpy as np
import pytest
from scipy.special import expit, log_softmax, logsumexp

from bayes_maxent.likelihoods import elementwise
from bayes_maxent.likelihoods.base import Joint, Tempered
from bayes_maxent.likelihoods.densities import Exponential, Gaussian, Points
from bayes_maxent.likelihoods.inexact import Binned
from bayes_maxent.likelihoods.networks import Network, NotMixingError
from bayes_maxent.likelihoods.pairwise import ExactPairwise, PseudoPairwise
from bayes_maxent.likelihoods.softmax import Softmax


def network_of(levels, rng):
    return Network(tuple(rng.normal(size=(q, q - 1)) for q in levels))


def all_states(network):
    return np.array(list(itertools.product(*map(range, network.levels))))


def classes(rng, k):
    x = rng.normal(size=(700, 6))
    counts = rng.poisson(1, (700, k)) * 1.0
    offsets = rng.normal(size=700)

    def direct(theta):
        eta = np.pad(x @ theta.reshape(k - 1, -1).T + offsets[:, None], ((0, 0), (1, 0)))
        return (counts * log_softmax(eta, axis=1)).sum()

    return Softmax.of_classes(x, counts, offsets), direct


def sets(rng):
    sizes = rng.integers(2, 7, 600)
    x, counts = rng.normal(size=(sizes.sum(), 5)), rng.poisson(1, sizes.sum()) * 1.0

    def direct(theta):
        return counts @ np.concatenate(
            [log_softmax(e) for e in np.split(x @ theta, np.cumsum(sizes)[:-1])]
        )

    return Softmax.of_sets(x, counts, sizes), direct


def points(rng):
    f = rng.normal(size=(8000, 3))
    w = rng.normal(size=8000)
    n = np.array([5.0, 9])
    means = rng.normal(size=(2, 3))

    def direct(theta):
        thetas = theta.reshape(2, 3)
        return n @ ((thetas * means).sum(axis=1) - logsumexp(thetas @ f.T + w, axis=1))

    return Points(n, means, f, w), direct


def binned(rng):
    f, w, counts = rng.normal(size=(24, 3)), rng.normal(size=24), rng.integers(1, 9, 6) * 1.0
    whole, penalty = Points(counts.sum(keepdims=True), np.zeros((1, 3)), f, w), np.diag([1.0, 2, 0])

    def direct(theta):
        shares = np.exp(log_softmax(f @ theta + w)).reshape(6, 4).sum(axis=1)
        return counts @ np.log(shares) - theta @ penalty @ theta / 2

    return Binned(whole, counts, np.arange(0, 25, 4), f, w, penalty), direct


def pairwise(rng, kind, levels):
    network = network_of(levels, rng)
    states, counts = rng.integers(levels, size=(300, len(levels))), rng.integers(1, 4, 300) * 1.0

    def direct(theta):
        energy = network.energies(all_states(network), theta[None]).reshape(levels)
        axes = [None] if kind is ExactPairwise else range(len(levels))
        return sum(counts @ log_softmax(energy, axis=axis)[tuple(states.T)] for axis in axes)

    return kind.of(network, states, counts), direct


def combined(rng):
    (first, f), (second, g) = classes(rng, 2), points(rng)
    return Joint(Tempered(first, 0.5), second), lambda theta: f(theta[:6]) / 2 + g(theta[6:])


CASES = {
    "binary": lambda rng: classes(rng, 2),
    "multinomial": lambda rng: classes(rng, 4),
    "choice": sets,
    "points": points,
    "binned": binned,
    "two spins": lambda rng: pairwise(rng, ExactPairwise, [2, 2]),
    "ising": lambda rng: pairwise(rng, ExactPairwise, [2] * 8),
    "potts": lambda rng: pairwise(rng, ExactPairwise, [3, 2, 4, 2, 3]),
    "pseudo": lambda rng: pairwise(rng, PseudoPairwise, [3, 2, 4, 2, 2]),
    "product": combined,
}


def assert_derivatives(likelihood, theta):
    steps = 1e-5 * np.eye(len(theta))
    ahead, behind = (
        zip(*map(likelihood.value_and_gradient, theta + s), strict=True) for s in (steps, -steps)
    )
    slope, curvature = (
        (np.array(a) - np.array(b)) / 2e-5 for a, b in zip(ahead, behind, strict=True)
    )
    np.testing.assert_allclose(likelihood.value_and_gradient(theta)[1], slope, atol=1e-4)
    np.testing.assert_allclose(likelihood.information(theta), -curvature, atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_value_and_derivatives_match_brute_force(name, rng):
    likelihood, direct = CASES[name](rng)
    thetas = rng.normal(0, 0.4, (3, likelihood.size))
    assert likelihood.value_and_gradient(thetas[0])[0] == pytest.approx(
        direct(thetas[0]), rel=1e-11
    )
    np.testing.assert_allclose(likelihood.values(thetas), list(map(direct, thetas)), rtol=1e-11)
    assert_derivatives(likelihood, thetas[0])


@pytest.mark.parametrize("name", ["binary", "multinomial", "choice", "points", "pseudo"])
@pytest.mark.parametrize("size", [0.3, 300])
def test_single_precision_matches_double(name, size, rng):
    likelihood = CASES[name](rng)[0]
    theta, fast = rng.normal(0, size, likelihood.size), likelihood.single_precision()
    (value, gradient), (exact, exact_gradient) = (
        x.value_and_gradient(theta) for x in (fast, likelihood)
    )
    assert fast is not likelihood
    assert value == pytest.approx(exact, rel=2e-6)
    np.testing.assert_allclose(gradient, exact_gradient, atol=1e-4 * np.abs(exact_gradient).max())


@pytest.mark.parametrize("name", ["binary", "multinomial", "choice", "points", "potts", "pseudo"])
def test_simulated_data_have_a_score_of_mean_zero(name, rng):
    likelihood = CASES[name](rng)[0]
    theta = rng.normal(0, 0.2, likelihood.size)
    scores = np.array(
        [likelihood.simulate(theta, rng).value_and_gradient(theta)[1] for _ in range(200)]
    )
    assert (np.abs(scores.mean(axis=0)) < 4.5 * scores.std(axis=0) / 200**0.5).all()


def test_closed_forms_have_the_right_derivatives(rng):
    forms = rng.normal(0, 0.2, (4, 3, 3))
    forms[0] = -np.eye(3)
    one = (np.array([7.0]), rng.normal(size=(1, 4)))
    assert_derivatives(
        Gaussian(*one, forms + forms.transpose(0, 2, 1), np.zeros(1)), np.array([1, 0.2, -0.3, 0.1])
    )
    assert_derivatives(
        Exponential(*one, rng.normal(size=4), rng.random((4, 2)), np.zeros(1)), -rng.random(4) - 0.5
    )


@pytest.mark.parametrize("strength", [3, 40, 2000])
def test_z_stays_right_with_strong_frustrated_couplings(strength, rng):
    network = Network((np.array([[-1.0], [1.0]]),) * 9)
    theta = rng.normal(0, strength, 45)
    features = network.energies(all_states(network), np.eye(45))
    log_z, means = network.normalizer(theta)
    assert log_z == pytest.approx(logsumexp(features @ theta), rel=1e-12)
    np.testing.assert_allclose(means, np.exp(log_softmax(features @ theta)) @ features, atol=1e-8)


def test_a_change_of_codes_keeps_the_distribution(rng):
    first, second = (network_of([2, 3, 4], rng) for _ in range(2))
    theta, states = rng.normal(size=first.pairs.shape[1]), all_states(first)
    converted = first.conversion(second) @ theta
    assert (
        np.ptp(first.energies(states, theta[None]) - second.energies(states, converted[None]))
        < 1e-9
    )


@pytest.mark.parametrize("sampler", ["draw", "_gibbs"])
def test_draws_have_the_exact_moments(sampler, rng):
    network = network_of([2, 3, 2, 2, 4], rng).indicators()
    theta = rng.normal(0, 0.6, network.pairs.shape[1])
    features = network.energies(getattr(network, sampler)(theta, 20_000, rng), np.eye(len(theta)))
    np.testing.assert_allclose(features.mean(axis=0), network.normalizer(theta)[1], atol=0.015)


def test_gibbs_refuses_when_chains_cannot_mix(rng):
    network = Network((np.array([[-1.0], [1.0]]),) * 32)
    with pytest.raises(NotMixingError):
        network.draw(0.5 * (network.pairs[0] > 0), 10, rng)


def test_elementwise_functions_match_scipy_to_rounding(rng):
    x = np.concatenate([rng.uniform(-700, 700, 5000), rng.normal(0, 4, 5000)])
    x = np.append(x, [0, -np.inf, np.inf, np.nan, -1e300, 1e300]).reshape(2, -1).T
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(elementwise.exponential(x), np.exp(x), rtol=2e-15)
    np.testing.assert_allclose(elementwise.logistic(x), expit(x), rtol=2e-15)
