"""From a model's `prior` and `priors` to a `Prior`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.priors.coordinates import Coordinates, Matrix, Parameter
from bayes_maxent.priors.families import (
    FAMILIES,
    Distribution,
    Fixed,
    Hierarchical,
    Learned,
    Normal,
)
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import FamilySpec, PriorSpec, Spec, TermPriorSpec, squeezed

_INTERCEPT_SCALE = 10.0
_WIGGLE_SCALE = 20.0  # at 1, a curve's wiggles have an SD of 1 over the data


@dataclass
class _Table:
    """A prior in the making, with an entry for each coordinate."""

    family: Array
    mean: Array
    scale: Array
    shape: Array
    block: Array  # its name
    term: Array

    def assign(
        self, where: Array, family: type[Distribution], mean: float, scale: float, spec: FamilySpec
    ) -> str:
        """Returns that prior in words."""
        shape = getattr(spec, family.shape_key)
        self.family[where], self.mean[where] = family.name, mean
        self.scale[where], self.shape[where] = scale, shape
        return family.describe(mean, scale, shape)

    def parts(self) -> tuple[Distribution, ...]:
        """One for each family in use."""
        parts = []
        for name in sorted(set(self.family)):
            own = np.flatnonzero(self.family == name)
            blocks = pd.factorize(self.block[own])[0]
            parts.append(
                FAMILIES[name].on(own, self.mean[own], self.scale[own], self.shape[own], blocks)
            )
        return tuple(parts)


def build_prior(
    spec: Spec,
    coordinates: Coordinates,
    parameters: Sequence[Parameter],
    default: PriorSpec | None = None,
    in_words: str = "",
) -> Prior:
    """What the model states; and for the rest the `default` family and scale, or a wide normal.

    `in_words` describes the rest, if the caller will give them another prior.
    """
    general, is_intercept = spec.prior, coordinates.is_intercept
    chosen = general if general.is_stated or default is None else default
    family = FAMILIES[chosen.family or Normal.name]
    scale, is_fixed = chosen.scale or family.default_scale, issubclass(family, Fixed)
    is_literal = not general.autoscale and is_fixed and not coordinates.intercepts_are_nuisance
    to_user, basis, subject = _placed(general, coordinates, is_literal)

    size = len(is_intercept)
    own_blocks = np.arange(size).astype(str).astype(object)
    means, scales, shapes = np.zeros((3, size))
    table = _Table(
        np.empty(size, object), means, scales, shapes, own_blocks, coordinates.terms.copy()
    )
    stated = stated_places(spec.priors, parameters, coordinates)
    is_rest = ~np.isin(np.arange(size), [place for own in stated.values() for place in own])
    intercepts, wiggles = is_rest & is_intercept, is_rest & coordinates.is_penalized
    slopes = is_rest & ~intercepts & ~wiggles

    words = table.assign(slopes, family, 0, scale, general)
    if not is_fixed:
        is_by_term = coordinates.has_scale_by_term and not family.is_sparse
        table.block[slopes] = table.term[slopes] if is_by_term else "all"
        if len(names := dict.fromkeys(table.block[slopes])) > 1:
            words += f", one for each of {', '.join(names)},"
    if coordinates.typical and not general.is_stated:
        table.mean[slopes], table.scale[slopes] = (own[slopes] for own in coordinates.typical)
        words = _by_term(table, slopes, family)
    words += f" on {subject}"
    if family.is_sparse and is_fixed and not general.is_stated:
        words += _joined_by_term(table, coordinates)
    wide = general.intercept_scale or (scale if is_literal else _INTERCEPT_SCALE)
    mean = 0 if is_literal else coordinates.intercept_mean
    theirs = table.assign(intercepts, family if is_fixed else Normal, mean, wide, general)
    has_own_words = intercepts.any() and bool(general.intercept_scale or not is_literal)
    sentences = [words] * bool(slopes.any() or (intercepts.any() and not has_own_words))
    place = "the intercepts" if is_literal else coordinates.intercepts
    sentences += [f"{theirs} on {place}"] * bool(has_own_words)

    if in_words:
        sentences = [in_words, *sentences[-1:] * bool(general.intercept_scale and has_own_words)]
    if wiggles.any():
        table.block[wiggles] = coordinates.curves[wiggles]
        words = table.assign(wiggles, Learned, 0, _WIGGLE_SCALE, general)
        sentences.append(f"{words} on the wiggles of each curve")
    if stated:
        sentences = [
            *(_assign_stated(table, key, own, spec.priors[key]) for key, own in stated.items()),
            *(f"otherwise {sentence}" for sentence in sentences[:1]),
            *sentences[1:],
        ]
        to_user, basis = _in_user_units(to_user, basis, ~is_rest)
    parts = table.parts()
    tau_names = [
        name
        for part in parts
        if isinstance(part, Hierarchical)
        for name in table.block[part.places[part.first]]
    ]
    return Prior(
        parts, basis, to_user, table.term, "; ".join(sentences), table.term, tuple(tau_names)
    )


def _placed(
    spec: PriorSpec, coordinates: Coordinates, is_literal: bool
) -> tuple[Matrix, Array | None, str]:
    """The maps to λ and θ from what the prior is on, and that in words."""
    to_user = coordinates.to_user
    subject = coordinates.subject if spec.autoscale else "λ in your own units"
    if coordinates.standardized is not None and not spec.is_on_mixtures:
        if spec.autoscale:
            to_user, subject = coordinates.standardized, "the coefficients of standardized features"
        elif is_literal:
            to_user = np.eye(len(coordinates.standardized))
        else:
            to_user = coordinates.standardized * coordinates.units
        return to_user, np.linalg.solve(coordinates.to_user, to_user), subject
    if coordinates.mixing is not None:
        return to_user @ coordinates.mixing, coordinates.mixing, subject
    return to_user, None, subject


def _by_term(table: _Table, where: Array, family: type[Distribution]) -> str:
    described = {
        table.term[j]: family.describe(table.mean[j], table.scale[j], table.shape[j])
        for j in np.flatnonzero(where)
    }
    return ", ".join(f"{words} for {term}" for term, words in described.items()) + ","


def _joined_by_term(table: _Table, coordinates: Coordinates) -> str:
    """Any one level of a factor may hold its whole effect, and must not be shrunk to the rest."""
    is_slope = ~coordinates.is_intercept
    _, same, sizes = np.unique(
        coordinates.blocks[is_slope], return_inverse=True, return_counts=True
    )
    table.block[is_slope] = [f"block {number}" for number in same]
    table.scale[is_slope] *= np.sqrt(sizes[same])
    return ", joint and √k times wider for the k coefficients of one term" * bool((sizes > 1).any())


def stated_places(
    priors: Mapping[str, TermPriorSpec], parameters: Sequence[Parameter], coordinates: Coordinates
) -> dict[str, list[int]]:
    """The parameters that each key of `priors` covers. A narrower key goes before a wider one."""
    if priors and len(parameters) != len(coordinates.terms):
        raise InputError(
            "`priors` needs parameters that are free, and those of a variable with three labels "
            "or more sum to zero. Use `prior`."
        )
    keys = {squeezed(key): key for key in priors}
    places: dict[str, list[int]] = {}
    known: dict[str, str] = {}
    for place, (parameter, group) in enumerate(zip(parameters, coordinates.terms, strict=False)):
        names = parameter.names(group) if priors else []
        known |= {squeezed(name): name for name in names}
        if key := next((keys[name] for name in map(squeezed, names) if name in keys), None):
            places.setdefault(key, []).append(place)
    if unknown := [key for typed, key in keys.items() if typed not in known]:
        raise InputError(
            f"`priors` names {listing(map(repr, unknown))}, which is no term or coefficient of the "
            f"model. {suggestion(unknown[0], known.values())}"
        )
    return places


def _assign_stated(table: _Table, key: str, places: list[int], spec: TermPriorSpec) -> str:
    family, where = FAMILIES[spec.family], np.array(places)
    table.term[where] = key
    table.block[where] = key if issubclass(family, Hierarchical) else where.astype(str)
    words = table.assign(where, family, spec.mean, spec.scale, spec)
    return f"{words} on {key}"


def _in_user_units(to_user: Matrix, basis: Array | None, is_stated: Array) -> tuple[Array, Array]:
    """The maps from coordinates in which the stated ones are λ's own, and the rest as before."""
    to_user = to_user.toarray() if sparse.issparse(to_user) else to_user
    identity = np.eye(len(to_user))
    change = np.linalg.inv(np.where(is_stated[:, None], to_user, identity))
    to_user = np.where(is_stated[:, None], identity, to_user @ change)
    return to_user, change if basis is None else basis @ change
