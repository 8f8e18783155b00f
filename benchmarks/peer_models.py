"""Each workload as a careful user would write it by hand, with the same prior as bayes-maxent.

A log-likelihood is written once, against `ops`: a thin layer over JAX or PyTensor.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class PeerModel:
    scales: np.ndarray  # of independent normal priors on θ
    log_likelihood: Callable[[Any, Any], Any]
    to_user: np.ndarray
    groups: np.ndarray | None = None  # θ = τ[group] · ε, with τ ~ HalfNormal(1); -1 stays fixed
    data: tuple[np.ndarray, np.ndarray] | None = None  # of a binary regression, for Stan
    means: np.ndarray | float = 0.0  # that are added to θ, if it has groups


def build(folder: Path, keys: dict[str, Any]) -> PeerModel:
    builders = {"logistic": _logistic, "choice": _choice, "maxent": _density, "pairwise": _ising}
    if keys["model"] == "presence":
        return _presence(folder)
    if keys.get("couplings") == "ordinal":
        return _ordinal(pd.read_csv(folder / "data.csv"), float(np.loadtxt(folder / "power.txt")))
    return builders[keys["model"]](pd.read_csv(folder / "data.csv", engine="pyarrow"))


def _bernoulli(ops: Any, eta: Any, y: np.ndarray) -> Any:
    return (y * eta - ops.softplus(eta)).sum()


def _logistic(frame: pd.DataFrame) -> PeerModel:
    y, x = frame.pop("y").to_numpy(), frame.to_numpy()
    design = np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0)])
    to_user = np.diag(np.append(1, 1 / x.std(axis=0)))
    to_user[0, 1:] = -x.mean(axis=0) / x.std(axis=0)
    scales, others = np.append(10, np.full(x.shape[1], 2.5)), y.max()
    if others == 1:
        return PeerModel(
            scales,
            lambda ops, theta: _bernoulli(ops, ops.dot(design, theta), y),
            to_user,
            data=(design, y),
        )
    columns = design.T.copy()  # sums over classes then run along long rows, which vectorize
    mixing = np.linalg.cholesky((np.eye(others) + 1) / 2)
    with_reference, sums = np.vstack([np.zeros(others), mixing]), np.eye(others + 1)[y].T @ design

    def log_likelihood(ops: Any, theta: Any) -> Any:
        weights = ops.dot(with_reference, theta.reshape((others, -1)))
        return (weights * sums).sum() - ops.logsumexp(ops.dot(weights, columns), axis=0).sum()

    return PeerModel(np.tile(scales, others), log_likelihood, np.kron(mixing, to_user))


def _choice(frame: pd.DataFrame) -> PeerModel:
    sets, y = frame.pop("set").nunique(), frame.pop("y").to_numpy()
    x = frame.to_numpy().reshape(sets, -1, frame.shape[1])
    within = (x - x.mean(axis=1, keepdims=True)).reshape(len(y), -1)
    design = within / within.std(axis=0)
    sums = y @ design
    design = design.reshape(x.shape).transpose(1, 0, 2).reshape(design.shape)  # as for classes

    def log_likelihood(ops: Any, theta: Any) -> Any:
        return (
            ops.dot(sums, theta)
            - ops.logsumexp(ops.dot(design, theta).reshape((-1, sets)), axis=0).sum()
        )

    return PeerModel(np.full(frame.shape[1], 2.5), log_likelihood, np.diag(1 / within.std(axis=0)))


def _density(frame: pd.DataFrame) -> PeerModel:
    """Sufficient statistics, and a fixed rule that is known to be fine enough."""
    x, (nodes, weights) = frame["x"].to_numpy(), np.polynomial.legendre.leggauss(128)
    powers = np.polynomial.legendre.legvander(2 * x - 1, 6)
    orthonormalizer = np.linalg.inv(np.linalg.cholesky(powers.T @ powers / len(x)).T)
    features = (np.polynomial.legendre.legvander(nodes, 6) @ orthonormalizer)[:, 1:]

    def log_likelihood(ops: Any, theta: Any) -> Any:
        return -len(x) * ops.logsumexp(ops.dot(features, theta) + np.log(weights / 2), axis=0)

    return PeerModel(np.full(6, 2.5), log_likelihood, np.eye(6) * len(x) ** 0.5)


def _ising(frame: pd.DataFrame) -> PeerModel:
    spins, size = frame.to_numpy(float), frame.shape[1]
    mean, (first, second) = spins.mean(axis=0), np.triu_indices(size, 1)
    codes, edges = (spins - mean) / 2, size + np.arange(len(first))
    to_user = np.diag(np.repeat([1 / 2, 1 / 4], [size, len(first)]))
    to_user[first, edges], to_user[second, edges] = -mean[second] / 4, -mean[first] / 4
    scales = np.repeat([10, 2.5], [size, len(first)])
    if size > 24:
        places = np.zeros((size, size), int)
        places[first, second] = places[second, first] = edges

        def pseudo(ops: Any, theta: Any) -> Any:
            eta = theta[:size] + ops.dot(codes, theta[places] * (places > 0))
            return _bernoulli(ops, eta, (spins > 0).astype(np.int8)) / 2

        return PeerModel(scales, pseudo, to_user)

    def features(s: np.ndarray) -> np.ndarray:
        return np.hstack([s, s[:, first] * s[:, second]])

    states = 2.0 * (np.arange(2**size)[:, None] >> np.arange(size) & 1) - 1
    table = features((states - mean) / 2) - features(codes).mean(axis=0)
    return PeerModel(
        scales,
        lambda ops, theta: -len(spins) * ops.logsumexp(ops.dot(table, theta), axis=0),
        to_user,
    )


def _ordinal(frame: pd.DataFrame, power: float) -> PeerModel:
    """The pseudo-likelihood of items with the same levels. The peers are handed its power."""
    x = (frame - frame.min()).to_numpy()
    size, levels, mean = x.shape[1], np.arange(x.max() + 1), x.mean(axis=0)
    (first, second), fields = np.triu_indices(size, 1), size * x.max()
    edges, places = fields + np.arange(len(first)), np.zeros((size, size), int)
    places[first, second] = places[second, first] = edges
    to_user = np.eye(fields + len(edges))
    for own, other in ((first, second), (second, first)):
        to_user[own[:, None] * x.max() + levels[:-1], edges[:, None]] = -np.outer(
            mean[other], levels[1:]
        )
    counts, centred = (x[..., None] == levels).sum(axis=0).T, x - mean
    padded = np.eye(len(levels))[:, 1:]

    def log_likelihood(ops: Any, theta: Any) -> Any:
        thresholds = ops.dot(padded, theta[:fields].reshape((size, -1)).T)
        rest = ops.dot(centred, theta[places] * (places > 0))
        logits = thresholds[:, None] + levels[:, None, None] * rest
        observed = (thresholds * counts).sum() + (x * rest).sum()
        return power * (observed - ops.logsumexp(logits, axis=0).sum())

    return PeerModel(np.repeat([10, 2.5], [fields, len(edges)]), log_likelihood, to_user)


def _presence(folder: Path) -> PeerModel:
    """The peers are handed the scaled features, ready made."""
    given = dict(np.load(folder / "features.npz"))

    def log_likelihood(ops: Any, theta: Any) -> Any:
        return _bernoulli(ops, ops.dot(given["design"], theta), given["y"])

    return PeerModel(
        given["scales"], log_likelihood, given["to_user"], given["groups"], means=given["means"]
    )
