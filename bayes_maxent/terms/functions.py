"""Every function that a formula may call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_maxent.arrays import Array

type State = dict[str, Any]  # what a basis has learned from the data, as plain values


class Basis(NamedTuple):
    """Values as (rows,), or as (columns, rows) with a label for each column."""

    values: Array
    labels: tuple[str, ...] = ()
    spans_constant: bool = False


def _choose(condition: Array, yes: Array, no: Array) -> Array:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, yes, no))


_NUMPY = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tan", "tanh")
_PLAIN: dict[str, tuple[int, Callable[..., Array]]] = {
    **{name: (1, getattr(np, name)) for name in _NUMPY},
    "minimum": (2, np.minimum),
    "maximum": (2, np.maximum),
}
# For each function of one row: its number of arguments, and the function.
ROWWISE: dict[str, tuple[int, Callable[..., Array]]] = {
    **_PLAIN,
    **{f"np.{name}": entry for name, entry in _PLAIN.items()},
    "pmin": _PLAIN["minimum"],
    "pmax": _PLAIN["maximum"],
    "I": (1, np.asarray),
    "as.numeric": (1, np.asarray),
    "factorial": (1, special.factorial),
    "lfactorial": (1, lambda x: special.gammaln(x + 1)),
    "lgamma": (1, special.gammaln),
    "comb": (2, special.comb),
    "choose": (2, special.comb),
    "hinge": (2, lambda x, knot: np.maximum(x - knot, 0)),
    "ifelse": (3, _choose),
    "_defined": (1, lambda x: 1.0 * ~np.isnan(x)),  # for the comparisons of format 1
}
KINKED = (
    "abs",
    "np.abs",
    "hinge",
    "minimum",
    "np.minimum",
    "pmin",
    "maximum",
    "np.maximum",
    "pmax",
)


def _formulaic(name: str, x: Array, state: State, *arguments: Any, **options: Any) -> Basis:
    from formulaic.transforms import TRANSFORMS

    own = _restored(state)
    found = TRANSFORMS[name](x, *arguments, _state=own, **options)
    if not state:
        state.update(_plain(own))
    metadata = getattr(found, "__formulaic_metadata__", None)
    if isinstance(found, dict):
        values = np.array(list(found.values()), float)
        return Basis(values, tuple(map(str, found)), bool(metadata and metadata.spans_intercept))
    return Basis(np.asarray(found).T, tuple(metadata.column_names or ()) if metadata else ())


def _is_piled(knots: Array, x: Array, degree: int) -> bool:
    """Whether tied values put so many inner knots in one place that the curve breaks there."""
    at_ends = np.isin(knots, [x.min(), x.max()])
    return bool(at_ends.any() or (knots[degree:] == knots[:-degree]).any())


def _b_spline(x: Array, state: State, *arguments: Any, **options: Any) -> Basis:
    options.setdefault("extrapolation", "extend")  # new rows may lie beyond the data
    if not state:
        _formulaic("bs", x, state, *arguments, **options)
        degree = options.get("degree", 3)
        if _is_piled(np.array(state["knots"][degree + 1 : -degree - 1]), x, degree):
            state.clear()
            _formulaic("bs", np.unique(x), state, *arguments, **options)
    return _formulaic("bs", x, state, *arguments, **options)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return np.asarray(value).tolist()


def _restored(value: Any) -> Any:
    """JSON turned `poly`'s integer keys into text, and arrays into lists."""
    if isinstance(value, dict):
        return {int(key) if key.isdigit() else key: _restored(item) for key, item in value.items()}
    return np.asarray(value) if isinstance(value, list) else value


def _natural_spline(x: Array, state: State, df: int = 1, knots: Any = None) -> Basis:
    """R's `ns`: cubic B-splines, combined so as to be straight at the ends and beyond them."""
    from scipy.interpolate import BSpline

    if not state:
        shares = np.arange(1, df) / df
        values = np.unique(x) if _is_piled(np.quantile(x, shares), x, 3) else x
        inner = np.quantile(values, shares) if knots is None else np.sort(knots, None)
        if ((inner <= x.min()) | (inner >= x.max())).any():
            raise ValueError("its knots must lie between the smallest and the largest value")
        state["knots"] = [float(x.min())] * 4 + inner.tolist() + [float(x.max())] * 4
    ends, size = state["knots"][:: len(state["knots"]) - 1], len(state["knots"]) - 4
    splines = BSpline(state["knots"], np.eye(size)[:, 1:], 3)
    straight = np.linalg.qr(splines(ends, nu=2).T, "complete")[0][:, 2:]
    inside = np.clip(x, *ends)
    values = (splines(inside) + (x - inside)[:, None] * splines(inside, nu=1)) @ straight
    return Basis(values.T, tuple(str(k + 1) for k in range(size - 3)))


# Functions that learn from the fitted rows. Each takes x and its state, which it fills if empty.
LEARNING: dict[str, Callable[..., Basis]] = {
    **{name: partial(_formulaic, name) for name in ("poly", "cr", "cc", "scale", "center")},
    "bs": _b_spline,
    "ns": _natural_spline,
}
LABELLING = ("C", "factor", "as.factor", "relevel")
# R's functions that are spelled otherwise here.
SPELLINGS = {
    "min": "pmin(a, b)",
    "max": "pmax(a, b)",
    "mean": "center(x) for x − mean(x)",
    "sd": "scale(x)",
    "cut": "I(x > 20) + I(x > 40)",
    "ln": "log(x)",
    "interaction": "a:b",
    "ordered": "C(x)",
    "as.integer": "as.numeric(x)",
    "splines::ns": "ns(x, df=4)",
    "splines::bs": "bs(x, df=4)",
    "rcs": "ns(x, df=4)",
    "te": "s(x, by=g), or bs(x, df=4) * bs(z, df=4)",
    "is.na": "the key `blank`",
}
