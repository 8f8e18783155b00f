"""Maxent's feature classes, written as a formula and scaled for one learned prior a class."""

import ast
import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.study import masses
from bayes_maxent.errors import InputError
from bayes_maxent.families.presence.columns import PRESENT
from bayes_maxent.priors.coordinates import Typical
from bayes_maxent.spec import Spec
from bayes_maxent.terms import expressions
from bayes_maxent.terms.base import Term
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.expressions import quoted
from bayes_maxent.terms.factors import Labels
from bayes_maxent.terms.products import Product
from bayes_maxent.terms.scaling import Scaling, discrete_columns, is_ordinary, spread_of_ordinary
from bayes_maxent.terms.selection import Selection, select
from bayes_maxent.terms.spread import Spread, unit_sizes

_PRESENCES_FOR_PRODUCTS = 80
# How much each class typically moves log suitability in all, as an SD; and how far responses bend
# down, since most niches have an optimum. docs/presence.md says how these were chosen.
_TYPICAL_SD = {
    "linear": 0.75,
    "quadratic": 0.55,
    "hinge": 0.65,
    "product": 0.25,
    "categorical": 0.7,
}
_TYPICAL_BEND = -0.2
_KNOT_QUANTILES = (0.2, 0.4, 0.6, 0.8)


def default_classes(presences: float) -> list[str]:
    return [
        "linear",
        "quadratic",
        "hinge",
        *["product"] * int(presences >= _PRESENCES_FOR_PRODUCTS),
    ]


def typical(classes: Array, blocks: Array) -> Typical:
    """For each coordinate. The variables share what their class typically explains."""
    means, scales = np.zeros(len(classes)), np.ones(len(classes))
    for name, sd in _TYPICAL_SD.items():
        if (own := classes == name).any():
            scales[own] = float(f"{sd / np.sqrt(len(set(blocks[own]))):.2g}")
    is_square = classes == "quadratic"
    # Without the linear feature, a square's optimum would lie at the variable's zero.
    if np.isin(blocks[is_square], blocks[classes == "linear"]).all() and is_square.any():
        means[is_square] = float(f"{_TYPICAL_BEND / np.sqrt(is_square.sum()):.2g}")
    return Typical(means, scales)


def expand(formula: str, rows: pd.DataFrame, classes: list[str], spec: Spec) -> Selection:
    """Add features of each class for the continuous variables, and drop redundant ones."""
    stated = Design.learn(f"{formula} + 1", rows).without_intercept()
    first = _selected(stated, rows, spec)
    kept, notices = first.design, first.notices
    if not kept.names:
        raise InputError(f"No features are left: {'; '.join(notices) or 'the formula has none'}.")
    discrete = discrete_columns(kept, rows)
    plain = [
        name
        for name, term in kept.term_of.items()
        if term.usage.bare == (name,) and name not in discrete
    ]
    limits.require(
        math.comb(len(plain), 2) * ("product" in classes),
        limits.PARAMETERS,
        "product features",
        "Leave `product` out of `features`.",
    )
    names, terms = list(map(quoted, plain)), []
    if "quadratic" in classes:
        terms += [f"I({name}**2)" for name in names]
    if "hinge" in classes:
        terms += [
            f"hinge({quoted(name)}, {knot!r})" for name in plain for knot in _knots(rows, name)
        ]
    if "product" in classes:
        terms += [f"{a}:{b}" for a, b in itertools.combinations(names, 2)]
    design = Design.learn(" + ".join([formula, *terms, "1"]), rows).without_intercept()
    unwanted = set(stated.names) - set(kept.names)
    if not {"linear", "hinge"} & set(classes):  # a hinge at the lowest value is the linear feature
        unwanted |= set(plain)
    wanted = design.keeping([name for name in design.names if name not in unwanted])
    return replace(_selected(wanted, rows, spec), notices=notices)


def _selected(design: Design, rows: pd.DataFrame, spec: Spec) -> Selection:
    spread = Spread.of(design.finite_matrix(rows), masses(rows))
    distinct = select(design, spread, None, room=0)  # hinges that repeat each other never stay
    chosen = select(distinct.design, spread.select(distinct.columns), spec, len(rows))
    return replace(
        chosen,
        notices=distinct.notices + chosen.notices * (chosen.design.names != distinct.design.names),
    )


def _even_mixture(rows: pd.DataFrame) -> Array:
    """Weights that make presences and background count alike: the fit learns where both are."""
    counts = pd.Series(masses(rows))
    return counts.to_numpy() / counts.groupby(rows[PRESENT].to_numpy()).transform("sum").to_numpy()


def _knots(rows: pd.DataFrame, name: str) -> list[float]:
    values, weights = rows[name].to_numpy(), _even_mixture(rows)
    # A quantile that falls exactly between two rows must not be left to rounding error.
    knots = np.quantile(
        values, np.add(_KNOT_QUANTILES, 1e-9), weights=weights, method="inverted_cdf"
    )
    inner = [knot for knot in np.unique(knots) if values.min() < knot < values.max()]
    # Layers are stored in single precision, whose noise would otherwise show in the names.
    return [
        float(str(np.float32(knot)) if float(np.float32(knot)) == knot else knot) for knot in inner
    ]


def class_of(term: Term) -> str:
    if not isinstance(term, Product):  # a curve, whose wiggles have their own scale
        return "linear"
    if term.usage.labels or any(isinstance(factor, Labels) for factor in term.factors):
        return "categorical"
    if len(term.usage.columns) > 1:
        return "product"
    match expressions.parse(term.factors[0].code):
        case ast.Call(func=ast.Name(id="hinge")):
            return "hinge"
        case ast.Call(args=[ast.BinOp(op=ast.Pow(), right=ast.Constant(value=2))]):
            return "quadratic"
    return "linear"


def scaling(design: Design, features: Array, rows: pd.DataFrame) -> Scaling:
    """As for any formula, except for hinges. Whitening those would make rough curves as likely as
    smooth ones, so a variable's hinges only lose what x and x² explain, and share a scale."""
    counts = _even_mixture(rows)
    ordinary = counts * is_ordinary(design, rows, counts)
    spread = spread_of_ordinary(design, features, ordinary, Spread.of(features, counts))
    is_hinge = np.array([class_of(term) == "hinge" for term in design.term_of.values()])
    smooth, hinges = np.flatnonzero(~is_hinge), np.flatnonzero(is_hinge)
    own = Scaling.measured(
        design.keeping([design.names[j] for j in smooth]),
        features[:, smooth],
        spread.select(list(smooth)),
        rows,
    )
    order = np.argsort(np.concatenate([smooth, hinges]))
    transform = block_diag(own.transform, np.eye(len(hinges)))[np.ix_(order, order)]
    for block in {design.blocks[j] for j in hinges}:
        columns = [j for j in hinges if design.blocks[j] == block]
        trend = [j for j in smooth if design.blocks[j] == block]
        explained = np.linalg.lstsq(spread.root @ transform[:, trend], spread.root[:, columns])[0]
        transform[:, columns] -= transform[:, trend] @ explained
        transform[:, columns] /= np.linalg.norm(spread.root @ transform[:, columns])
    return replace(
        own, centre=spread.centre, transform=transform, units=unit_sizes(features, spread)
    )
