"""s(x): a straight line, plus wiggles whose size is learned."""

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError
from bayes_maxent.terms import expressions, factors
from bayes_maxent.terms.algebra import Codes
from bayes_maxent.terms.base import Context, Term
from bayes_maxent.terms.expressions import Usage, setting
from bayes_maxent.terms.factors import Factor, Labels, Numbers

_KNOTS, _FEWEST_KNOTS, _MOST_KNOTS = 20, 3, 100
_MOST_TO_LEARN_FROM = 20_000


class _Call(NamedTuple):
    x: str
    by: str | None
    knots: int


def _read(codes: Codes) -> _Call:
    call = expressions.parse(codes[0])
    options = {option.arg: option.value for option in getattr(call, "keywords", ())}
    is_plain = isinstance(call, ast.Call) and len(call.args) == 1 and options.keys() <= {"by", "k"}
    if len(codes) > 1 or not (isinstance(call, ast.Call) and is_plain):
        raise InputError(
            f"In the formula, {':'.join(codes)} cannot be read. A curve is s(x), of one variable "
            "and in no interaction. s(x, by=g) has one for each level, and s(x, k=30) more knots."
        )
    knots = setting(options["k"]) if "k" in options else _KNOTS
    if not (isinstance(knots, int) and _FEWEST_KNOTS <= knots <= _MOST_KNOTS):
        raise InputError(f"In the formula, {codes[0]} needs a k from 3 to {_MOST_KNOTS}.")
    by = ast.unparse(options["by"]) if "by" in options else None
    return _Call(f"I({ast.unparse(call.args[0])})", by, knots)


class Smooth(Term):
    """A natural cubic spline. Its wiggles' coefficients have ∫f″² as their sum of squares."""

    kind: Literal["smooth"] = "smooth"
    code: str
    x: Numbers
    by: Factor | None = None
    knots: list[float]
    curvatures: list[list[float]]  # of each wiggle at each knot, with the knots scaled to [0, 1]
    lines: list[list[float]]  # the intercepts and slopes that are taken from them

    @classmethod
    def claims(cls, codes: Codes) -> bool:
        return any(code.startswith("s(") for code in codes)

    @classmethod
    def reads(cls, codes: Codes) -> Usage:
        call = _read(codes)
        own = [factors.usage(code) for code in (call.x, call.by) if code]
        return Usage.of([*own, Usage(learning=("s",), kinks=own[0].columns)])

    @classmethod
    def needs(cls, codes: Codes) -> list[Codes]:
        """Curves are centred, so their levels come from the `by` variable's own term."""
        return [(by,)] if (by := _read(codes).by) else []

    @classmethod
    def learn(cls, codes: Codes, context: Context) -> Self:
        call = _read(codes)
        x, by = context.factor(call.x), context.factor(call.by) if call.by else None
        if any(isinstance(own, Numbers) and own.labels for own in (x, by)):
            raise InputError(f"In the formula, {codes[0]} must be of one column of numbers.")
        assert isinstance(x, Numbers)
        values = np.sort(x.columns(context.individuals)(0))
        values = values[np.isfinite(values)]
        if len(distinct := np.unique(values)) < _FEWEST_KNOTS:
            raise InputError(f"In the formula, {codes[0]} needs three different values or more.")
        # Halfway between even spacing and quantiles, so that neither bulk nor tails lack knots.
        ranks = np.linspace(0, 1, len(distinct)) + (distinct - distinct[0]) / np.ptp(distinct)
        knots = np.interp(np.linspace(0, 2, min(call.knots, len(distinct))), ranks, distinct)

        steps = np.diff(knots) / np.ptp(knots)
        beside = np.diag(steps[1:-1] / 6, 1)
        integral = np.diag((steps[:-1] + steps[1:]) / 3) + beside + beside.T
        curvatures = np.pad(np.linalg.inv(np.linalg.cholesky(integral)).T, ((1, 1), (0, 0)))
        sample = values[:: -(-len(values) // _MOST_TO_LEARN_FROM)]
        straight, bent = _integrated(knots, curvatures, sample)
        lines = np.linalg.lstsq(straight, bent)[0]
        # Rotated so that the smoothest come first, and scaled to a total variance of 1.
        _, sizes, axes = np.linalg.svd(bent - straight @ lines, full_matrices=False)
        mix = axes.T * np.sign(curvatures[1] @ axes.T) * len(sample) ** 0.5 / np.linalg.norm(sizes)
        learned = {"knots": knots, "curvatures": curvatures @ mix, "lines": lines @ mix}
        plain: dict[str, Any] = {name: own.tolist() for name, own in learned.items()}
        return cls(code=codes[0], x=x, by=by, **plain)

    @property
    def name(self) -> str:
        return self.code

    @cached_property
    def _features(self) -> dict[str, tuple[str, int, int]]:
        """For each: its curve, the column of `by`, and the wiggle, or −1 for the line."""
        levels = [f"[{own}]" for own in self.by.levels] if isinstance(self.by, Labels) else [""]
        return {
            f"{self.code}{level}[{k + 1 or 'linear'}]": (self.code + level, column, k)
            for column, level in enumerate(levels)
            for k in range(-1, len(self.knots) - 2)
        }

    @property
    def names(self) -> list[str]:
        return list(self._features)

    def in_words(self, name: str, call: Callable[[str], str]) -> str:
        _, column, wiggle = self._features[name]
        by = f" × {self.by.in_words(column, call)}" if self.by else ""
        piece = f"curve term {wiggle + 1}" if wiggle >= 0 else "overall trend"
        return f"{self.x.in_words(0, call)}: {piece}{by}"

    def is_piece(self, name: str) -> bool:
        return True

    def curve_of(self, name: str) -> str:
        curve, _, wiggle = self._features[name]
        return curve * (wiggle >= 0)

    @cached_property
    def usage(self) -> Usage:
        return self.reads((self.code,))

    def values(self, rows: pd.DataFrame, names: Sequence[str]) -> Iterator[Array]:
        x, by = self.x.columns(rows)(0), self.by and self.by.columns(rows)
        with np.errstate(all="ignore"):
            straight, bent = _integrated(np.array(self.knots), np.array(self.curvatures), x)
            bent -= straight @ self.lines
        for _, column, wiggle in map(self._features.__getitem__, names):
            yield (bent[:, wiggle] if wiggle >= 0 else x) * (by(column) if by else 1)


def _integrated(knots: Array, curvatures: Array, x: Array) -> tuple[Array, Array]:
    """1 and x, scaled as the knots; and the curves with those curvatures, straight outside."""
    from scipy.interpolate import make_interp_spline

    x, knots = ((own - knots[0]) / np.ptp(knots) for own in (x, knots))
    curves, inside = make_interp_spline(knots, curvatures, 1).antiderivative(2), x.clip(0, 1)
    beyond = (x > 1) * (x - 1)  # at the first knot they are flat
    return np.column_stack([np.ones(len(x)), x]), curves(inside) + beyond[:, None] * curves(1, 1)
