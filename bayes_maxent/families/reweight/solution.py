"""The weights nearest to the base weights, in relative entropy, that meet the targets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.study import COUNT, masses
from bayes_maxent.errors import InputError, listing
from bayes_maxent.families.targets import completed
from bayes_maxent.inference.newton import maximize
from bayes_maxent.likelihoods.base import Unsampled
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.spread import Spread, informative, inverse_root

_NOMINAL_N = 1e3  # sets the accuracy
_BALANCED = 1e-6  # SDs
_MOST_IN_A_PROGRAM = 4000


class Matching(NamedTuple):
    """The features that the others do not determine, orthonormal and measured from the targets."""

    design: Design
    means: Array  # of every feature, the determined ones too
    transform: Array
    points: Points
    root: Array | None  # of the targets' precision

    @classmethod
    def of(
        cls, every: Design, rows: pd.DataFrame, stated: dict[str, float], covariance: Array | None
    ) -> Matching:
        matrix, weights = every.finite_matrix(rows), masses(rows)
        spread = Spread.of(matrix, weights)
        own = informative(spread, every.blocks)
        if covariance is None:
            _require_within_range(every.names, matrix, stated)
        if not own:
            raise InputError(f"There is nothing to match: {listing(every.names)} never varies.")
        means, root = completed(stated, covariance, every, spread, own)
        transform, features = inverse_root(spread.root[:, own]), np.empty((len(rows), len(own)))
        columns = own if len(own) < len(means) else slice(None)

        def fill(part: slice) -> None:
            np.matmul(matrix[part, columns] - means[own], transform, out=features[part])

        list(threaded(fill, slices(len(rows), len(own), 200_000)))
        logs = np.log(weights / weights.sum())
        points = Points(np.array([_NOMINAL_N]), np.zeros((1, len(own))), features, logs)
        return cls(every.keeping([every.names[j] for j in own]), means, transform, points, root)


def _require_within_range(names: list[str], matrix: Array, stated: dict[str, float]) -> None:
    for name, low, high in zip(names, matrix.min(axis=0), matrix.max(axis=0), strict=True):
        rounding = 1e-9 * max(abs(low), abs(high))
        if not low - rounding <= stated.get(name, low) <= high + rounding:
            span = f"is always {low:g}" if low == high else f"runs only from {low:g} to {high:g}"
            raise InputError(
                f"The target of {name}, {stated[name]:g}, cannot be reached: in the rows to be "
                f"reweighted it {span}. Check the target, or the rows that give it; or merge or "
                "leave out that feature."
            )


@dataclass(frozen=True)
class _Capped(Unsampled):
    """The dual, in log scale and θ, when no share may exceed its cap."""

    points: Points
    caps: Array

    def energies(self, point: Array) -> Array:
        return point[0] + self.points.features @ point[1:] + self.points.log_weights

    def shares(self, point: Array) -> Array:
        return np.exp(np.minimum(self.energies(point), np.log(self.caps)))

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        shares, excess = self.shares(point), (self.energies(point) - np.log(self.caps)).clip(0)
        gradient = np.append(1 - shares.sum(), -shares @ self.points.features)
        return _NOMINAL_N * (point[0] - shares @ (1 + excess)), _NOMINAL_N * gradient

    def information(self, point: Array) -> Array:
        roots = np.sqrt(self.shares(point) * (self.energies(point) < np.log(self.caps)))

        def of(part: slice) -> Array:
            root = np.column_stack([roots[part], roots[part, None] * self.points.features[part]])
            return root.T @ root

        return _NOMINAL_N * sum(threaded(of, slices(len(roots), len(point), 200_000)), np.zeros(1))


class Solved(NamedTuple):
    theta: Array
    shares: Array
    vanishing: Array  # rows that only a weight of 0 suits, which no finite θ gives
    is_balanced: bool


def solve(points: Points, caps: Array | None = None) -> Solved:
    optimum = maximize(points, np.zeros(points.size), most_steps=25, slow=0.2)
    theta, shares = optimum.point, points.masses(optimum.point)
    moves = points.features @ optimum.step
    vanishing = (moves < shares @ moves - 0.3) & (shares < 1e-8 * np.exp(points.log_weights))
    if caps is not None and not vanishing.any() and (shares > caps).any():
        capped, log_z = _Capped(points, caps), points.normalizers(theta[None])[0]
        point = maximize(capped, np.append(-log_z, theta), most_steps=40, slow=0.2).point
        theta, shares = point[1:], capped.shares(point)
    gaps = np.append(shares.sum() - 1, shares @ points.features)
    return Solved(theta, shares, vanishing, bool(np.abs(gaps).max() < _BALANCED))


def classic(
    every: Design, rows: pd.DataFrame, stated: dict[str, float], cap: float | None
) -> tuple[Matching, Array, Array]:
    """With λ, and each row's share of the weight."""
    kept, counts = np.arange(len(rows)), rows[COUNT].to_numpy()
    while True:
        matching = Matching.of(
            every, rows if len(kept) == len(rows) else rows.iloc[kept], stated, None
        )
        caps = cap * counts[kept] / counts.sum() if cap else None
        solved = solve(matching.points, caps)
        if not solved.is_balanced:
            raise _unreachable(matching, every, solved.theta, caps, cap)
        if not solved.vanishing.any():
            shares = np.bincount(kept, solved.shares, len(rows))
            return matching, matching.transform @ solved.theta, shares
        kept = kept[~solved.vanishing]
        stated = dict(zip(every.names, matching.means, strict=True))
        del matching


def _unreachable(
    matching: Matching, every: Design, theta: Array, caps: Array | None, cap: float | None
) -> InputError:
    """Names the target that pulls hardest, with the range that the others leave it."""
    from scipy.optimize import linprog

    features, to_user = matching.points.features, np.linalg.inv(matching.transform)
    sds, picks = np.linalg.norm(to_user, axis=0), np.arange(len(features))
    if is_sampled := len(picks) > _MOST_IN_A_PROGRAM:  # the likeliest rows, and some of the rest
        order, half = np.argsort(-features @ theta), _MOST_IN_A_PROGRAM // 2
        rest = order[half :: len(picks) // half]
        picks = np.append(order[:half], rest)
        if caps is not None:
            caps = np.append(caps[order[:half]], caps[rest] * (len(features) // half))
    gaps, names = features[picks] @ to_user / sds, matching.design.names
    bounds = (0, None) if caps is None else np.column_stack([0 * caps, caps])
    pulls = np.abs(matching.transform @ theta) * sds
    capped = f" with no weight above {cap:g} times the mean" if cap else ""
    for j in np.argsort(-pulls)[:3]:
        others = np.vstack([np.ones(len(gaps)), np.delete(gaps, j, axis=1).T])
        given = {"A_eq": others, "b_eq": np.eye(len(others))[0], "bounds": bounds}
        ends = [linprog(sign * gaps[:, j], **given, options={"time_limit": 5}) for sign in (1, -1)]
        if all(end.success for end in ends):
            target = matching.means[every.names.index(names[j])]
            low, high = (target + sds[j] * gaps[:, j] @ end.x for end in ends)
            return InputError(
                f"The target of {names[j]}, {target:g}, cannot be reached{capped}. "
                f"{'Together with the other targets, w' if len(names) > 1 else 'W'}eights can give "
                f"it only {'about ' * is_sampled}{low:.4g} to {high:.4g}."
            )
    blamed = [names[j] for j in np.argsort(-pulls) if pulls[j] > pulls.max() / 10]
    return InputError(
        f"The targets of {listing(blamed)} cannot be reached together{capped}, nor can the rest "
        "without any one of them. Match fewer or coarser features."
    )
