"""Maximum likelihood: whether it exists, and if not, which parameters run away."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayes_maxent.arrays import Array
from bayes_maxent.inference.newton import Optimum, maximize
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.priors.coordinates import Coordinates, Matrix

_MOST_FOR_LINEAR_PROGRAM = 80


@dataclass(frozen=True)
class Divergence:
    """ML does not exist: the likelihood keeps rising along these parameters."""

    parameters: tuple[int, ...]


def maximum_likelihood(
    likelihood: Likelihood, to_user: Matrix, is_intercept: Array, start: Array
) -> Optimum | Divergence:
    optimum = maximize(likelihood, start, most_steps=60)
    is_regular = (
        optimum.converged and not optimum.is_singular and np.diag(optimum.root).min() > 1e-9
    )
    # A short Newton step yields positive weights that meet the constraints: a proof of existence.
    if is_regular and likelihood.largest_move(optimum.point, optimum.step) < 0.5:
        return optimum
    to_user = sparse.csr_array(to_user)
    standardizer = sparse.diags_array(1 / np.sqrt((to_user**2).sum(axis=1))) @ to_user
    blameable = np.ones(to_user.shape[0], bool)
    if len(blameable) == len(is_intercept) and not is_intercept.all():
        # In `0 + g` the constant is spread over the levels, none of which is an intercept.
        blameable = ~is_intercept | (abs(to_user[~is_intercept][:, is_intercept]).sum() > 1e-9)
    if len(start) <= _MOST_FOR_LINEAR_PROGRAM and likelihood.violations(optimum.step) is not None:
        if found := _separating(likelihood, standardizer.toarray(), blameable):
            return Divergence(found)
        if is_regular:
            return optimum
    # The parameters that converge have done so, which leaves the others in the last step.
    moves = np.abs(standardizer @ (optimum.step if is_regular else optimum.point)) * blameable
    return Divergence(tuple(np.flatnonzero(moves >= 0.02 * moves.max()).tolist()))


def identified(
    likelihood: Likelihood, coordinates: Coordinates, start: Array
) -> tuple[Array, Array]:
    """The directions that collinear features do not leave flat; and the λ's that flat ones move."""
    values, axes = np.linalg.eigh(likelihood.information(start))
    is_flat = values < 1e-10 * values[-1]
    loadings = coordinates.to_user @ axes
    is_free = np.linalg.norm(loadings[:, is_flat], axis=1) > 1e-5 * np.linalg.norm(loadings, axis=1)
    return axes[:, ~is_flat], is_free


def _separating(likelihood: Likelihood, standardizer: Array, blameable: Array) -> tuple[int, ...]:
    """Sparse directions in which no observation loses, each without the features of the last."""
    from scipy.optimize import linprog

    size, rows = standardizer.shape[1], standardizer[blameable]
    gain = likelihood.value_and_gradient(np.zeros(size))[1]
    # The variables are the direction, then a bound on the size of each feature's share of it.
    sizes = np.block([[rows, -np.eye(len(rows))], [-rows, -np.eye(len(rows))]])
    cuts, blamed = np.empty((0, size)), np.zeros(len(rows), bool)
    for _ in range(500):
        solution = linprog(
            np.concatenate([np.zeros(size), np.ones(len(rows))]),
            A_ub=np.vstack([sizes, np.pad(-cuts, ((0, 0), (0, len(rows))))]),
            b_ub=np.zeros(len(sizes) + len(cuts)),
            A_eq=[np.pad(gain / (np.linalg.norm(gain) or 1), (0, len(rows)))],
            b_eq=[1.0],
            bounds=[(None, None)] * size + [(0, 0 if done else None) for done in blamed],
        )
        if not solution.success:
            break
        direction, shares = np.split(solution.x, [size])
        found = likelihood.violations(direction)
        assert found is not None
        found = found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-7)
        if (violated := found @ direction < -1e-6).any():
            cuts = np.vstack([cuts, found[violated]])
        elif (new := shares > 1e-6 * shares.max()).any():
            blamed |= new
        else:
            break
    return tuple(np.flatnonzero(blameable)[blamed].tolist())
