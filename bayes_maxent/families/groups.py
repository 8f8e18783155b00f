"""A model's group effects. A row of λ is followed by their variance components, then by them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import ndtri

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Kinds, Reader
from bayes_maxent.data.labels import as_labels
from bayes_maxent.data.observations import Faults
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.frozen import Frozen
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.priors.covariances import LKJ_SHAPE, SD_DF, SD_SCALE, Covariances
from bayes_maxent.spec import Spec, is_of_sd, squeezed
from bayes_maxent.terms.groups import Grouping, GroupTerm, Within

# Each row's own groups, fitted or new; a typical one, whose effects are 0; or a fresh one for each.
type Whose = Literal["own", "typical", "population"]
KINDS_OF_EFFECT: dict[Whose, str] = {
    "population": "population-averaged",
    "typical": "conditional",
    "own": "group-specific",
}
FRESH_GROUP = "(fresh group)"  # a column that numbers them
_NORMAL_DF = 1e6


class Groups(Frozen):
    groupings: list[Grouping] = []  # those with more levels first
    classes: list[str] = []  # with three or more, each but the reference has its own effects

    @classmethod
    def learn(
        cls,
        terms: list[GroupTerm],
        rows: pd.DataFrame,
        spec: Spec,
        weights: Array,
        within: Within | None = None,
        classes: list[str] | None = None,
    ) -> Self:
        """Scaled under `weights`. With `within`, an intercept cancels from the model."""
        if terms and spec.is_adjusted:
            raise InputError(
                f"{terms[0]} models the dependence between rows, and cannot be combined with "
                "`cluster`, `strata`, `sampling_weights` or `robust`, which adjust for it. Use one "
                "or the other."
            )
        alike: dict[frozenset[str], list[GroupTerm]] = {}
        for term in dict.fromkeys(terms):
            alike.setdefault(frozenset(term.columns), []).append(term)
        stated = [squeezed(key).split("sd(", 1)[-1][:-1] for key in spec.priors if is_of_sd(key)]
        groupings = [Grouping.learn(own, rows, weights, within, stated) for own in alike.values()]
        groupings.sort(key=lambda grouping: -len(grouping.levels))
        groups = cls(groupings=groupings, classes=classes or [])
        mend = "Let fewer terms vary."
        limits.require(len(groups.effects), limits.EFFECTS_OF_A_ROW, "group effects a row", mend)
        limits.require(groups.count, limits.GROUP_EFFECTS, "group effects", mend)
        groups.prior(spec)
        return groups

    def __bool__(self) -> bool:
        return bool(self.groupings)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.groupings for name in own.labels))

    @property
    def inputs(self) -> Kinds:
        """The columns that the varying features read."""
        designs = (part.design for own in self.groupings for part in own.parts)
        return {name: kind for design in designs for name, kind in design.inputs.items()}

    @property
    def _copies(self) -> int:
        return len(self.classes) or 1

    @cached_property
    def effects(self) -> list[tuple[Grouping, Parameter]]:
        """Those that a row has."""
        return [
            (grouping, Parameter(name, grouping.name, k or None))
            for grouping in self.groupings
            for name in grouping.names
            for k in self.classes or [""]
        ]

    @cached_property
    def covariances(self) -> Covariances:
        """Under the default prior."""
        sizes = [len(part.design.names) * self._copies for g in self.groupings for part in g.parts]
        transform = block_diag(np.eye(0), *(own.transform for own in self.groupings))
        return Covariances(
            tuple(len(own.levels) for own in self.groupings),
            tuple(len(own.names) * self._copies for own in self.groupings),
            np.repeat(np.arange(len(sizes)), sizes),
            np.kron(transform, np.eye(self._copies)),
            np.kron(np.eye(len(transform)), np.linalg.cholesky((np.eye(self._copies) + 1) / 2)),
            np.full(sum(sizes), SD_SCALE),
            np.full(sum(sizes), SD_DF),
        )

    @property
    def count(self) -> int:
        return self.covariances.count

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The variance components."""
        found = []
        for i, j in zip(*self.covariances.places, strict=True):
            a, b = self.effects[j][1], self.effects[i][1]
            name = f"sd({a.name} | {a.term})" if i == j else f"cor({a.label}, {b.label} | {a.term})"
            found.append(Parameter(name, name, a.of_class if i == j else None))
        return found

    def prior(self, spec: Spec) -> tuple[Covariances, str]:
        """With the stated priors; and that in words."""
        own, words = self.covariances, []
        sds = [p for p, is_sd in zip(self.parameters, own.is_sd, strict=True) if is_sd]
        scales, dfs, is_default = own.scales.copy(), own.dfs.copy(), np.ones(len(sds), bool)
        for key in sorted(filter(is_of_sd, spec.priors), key=len):  # a class's own comes last
            stated = spec.priors[key]
            where = np.array([squeezed(key) in map(squeezed, p.names()) for p in sds], bool)
            if not where.any():
                hint = suggestion(key, [p.label for p in sds]) if sds else "It has no groups."
                raise InputError(f"`priors` names {key!r}, which is no SD of the model. {hint}")
            if stated.mean or stated.family not in ("normal", "student-t"):
                raise InputError(f"The prior of {key} must be `normal` or `student-t`, around 0.")
            scales[where], is_default[where] = stated.scale / np.diag(own.to_user)[where], False
            dfs[where] = stated.df if stated.family == "student-t" else _NORMAL_DF
            half = f"StudentT({stated.df:g}, " if stated.family == "student-t" else "Normal("
            words.append(f"Half{half}{stated.scale:g}) on {key}")
        words += [f"HalfStudentT({SD_DF:g}, {SD_SCALE:g}) on each scaled group SD"] * bool(
            is_default.any()
        )
        words += [f"LKJ({LKJ_SHAPE:g}) on the correlations"] * (not own.is_sd.all())
        is_mixed = ~np.isin(own.parts, own.parts[~is_default])  # a stated prior is on the SD itself
        mixing = np.where(is_mixed, own.mixing, np.eye(len(sds)))
        return replace(own, mixing=mixing, scales=scales, dfs=dfs), "; ".join(words)

    def written(self) -> str:
        """For an equation."""
        return "".join(f" + b[{own.name}] · ({', '.join(own.names)})" for own in self.groupings)

    def described(self) -> str:
        sizes = " and ".join(f"{len(own.levels):,} groups of {own.name}" for own in self.groupings)
        return f" in {sizes}" * bool(self)

    @property
    def labels(self) -> list[str]:
        """Of all effects."""
        return [
            f"{effect.label} | {grouping.name}[{level}]"
            for grouping, own in zip(self.groupings, self.covariances.columns, strict=True)
            for level in grouping.levels
            for _, effect in self.effects[own]
        ]

    def levels_of(self, rows: pd.DataFrame) -> Array:
        """(rows, groupings), with −1 for a new level."""
        return np.column_stack([own.levels_of(rows) for own in self.groupings])

    def cells_of(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        """Each fitted row's cell, and the places of each cell's effects."""
        levels = self.levels_of(rows)
        cells = pd.DataFrame(levels).groupby(list(range(levels.shape[1]))).ngroup().to_numpy()
        return cells, self.covariances.index(levels[np.unique(cells, return_index=True)[1]])

    def matrix(self, rows: pd.DataFrame) -> Array:
        """The features that vary."""
        return np.hstack([own.matrix(rows) for own in self.groupings])

    @property
    def transform(self) -> Array:
        """Those features @ this are scaled."""
        return self.covariances.to_user[:: self._copies, :: self._copies]

    def read(self, reader: Reader, rows: pd.DataFrame) -> tuple[pd.DataFrame, Faults]:
        """New rows with their groups' labels, which the table need not have; and the new ones."""
        for name in (name for name in self.columns if name not in rows):
            unknown = pd.Categorical.from_codes(np.full(len(rows), -1), pd.Index([], dtype=str))
            rows = rows.assign(**{name: reader.labels(name) if reader.table.has(name) else unknown})
        return rows, {
            f"{own.name} is new or not given, so the interval is for a new group": own.levels_of(
                rows
            )
            < 0
            for own in self.groupings
        }

    def components_of(self, lams: Array) -> Array:
        return lams[
            ..., lams.shape[-1] - self.count - len(self.parameters) : lams.shape[-1] - self.count
        ]

    def with_new_effects(self, lams: Array, rng: np.random.Generator) -> Array:
        """Rows of λ that end in their variance components, followed by effects drawn from those."""
        if not self:
            return lams
        roots = self.covariances.root(lams[:, -len(self.parameters) :])
        v = rng.normal(size=(len(lams), self.count))
        return np.hstack([lams, self.covariances.effects(roots, v)])

    def local_effects(
        self, rows: pd.DataFrame, lams: Array, whose: Whose = "own", points: int = 0
    ) -> Callable[[Any], Array]:
        """A function from positions of rows to their effects, as (rows, effects, rows of λ).

        The first `points` rows of λ are point estimates, for which a new group is a typical one.
        """
        own, fitted = self.covariances, lams[:, lams.shape[1] - self.count :]
        roots = own.root(self.components_of(lams))
        if whose == "population":
            numbers = rows[FRESH_GROUP].to_numpy()
            return lambda part: (roots @ _even_normals(numbers[part], len(own.parts)).T).T
        levels = self.levels_of(rows)
        index, is_new = own.index(levels.clip(0)), (levels < 0).repeat(own.sizes, axis=1)
        # A new group's draws depend on its label alone, and not on the other rows.
        rng, draws = np.random.default_rng(0), np.arange(len(lams))
        noise = rng.permutation(_even_normals(draws, len(own.parts)))
        shifts = np.zeros(levels.shape, int)
        for j in np.flatnonzero((levels < 0).any(axis=0)):
            labels = rows[list(self.groupings[j].labels)].apply(as_labels)
            shifts[:, j] = pd.util.hash_pandas_object(labels, index=False) % len(lams)

        def of(part: Any) -> Array:
            effects = np.moveaxis(fitted.take(index[part], axis=1), 0, -1)
            for j, columns in enumerate(own.columns):
                if (new := is_new[part, columns.start]).any():
                    v = noise[(shifts[part, j][new, None] + draws) % len(lams), columns]
                    v[:, :points] = 0
                    effects[new, columns] = np.einsum("dab,rdb->rad", roots[:, columns, columns], v)
            return effects

        return of

    def shifts(
        self, rows: pd.DataFrame, lams: Array, whose: Whose = "own", points: int = 0
    ) -> Callable[[Any], Any]:
        """As `local_effects`, for what they add to the log-odds: (rows, classes, rows of λ)."""
        if not self or whose == "typical":
            return lambda part: 0.0
        features, local = self.matrix(rows), self.local_effects(rows, lams, whose, points)

        def of(part: Any) -> Array:
            effects = local(part).reshape(-1, features.shape[1], self._copies, len(lams))
            return np.einsum("rj,rjkd->rkd", features[part], effects)

        return of

    def effects_table(self, estimates: Estimates) -> pd.DataFrame:
        first = estimates.stack.shape[1] - self.count
        table = estimates.summarize_rows(
            lambda part: estimates.stack[:, first:][:, part].T, self.count
        )
        shares = list(zip(self.groupings, self.covariances.columns, strict=True))
        labels = {
            "grouping": np.repeat(
                [g.name for g in self.groupings],
                np.diff([0, *(s.stop for s in self.covariances.spans)]),
            ),
            "level": np.concatenate(
                [np.repeat(g.levels, own.stop - own.start) for g, own in shares]
            ),
            "effect": np.concatenate(
                [
                    np.tile([e.label for _, e in self.effects[own]], len(g.levels))
                    for g, own in shares
                ]
            ),
        }
        return labelled(table, **labels)

    def variances(self, features: Array, weights: Array, lams: Array) -> Array:
        """What each grouping adds to the log-odds' variance: (groupings, classes, rows of λ)."""
        roots = self.covariances.root(self.components_of(lams))
        roots = roots.reshape(len(lams), features.shape[1], self._copies, -1)
        second = features.T * weights @ features / weights.sum()
        by_axis = np.einsum("ij,dika,djka->akd", second, roots, roots, optimize=True)
        return np.array([by_axis[own].sum(axis=0) for own in self.covariances.columns])


def _even_normals(numbers: Array, size: int) -> Array:
    """Standard normal vectors, of which any run fills the space evenly (Roberts' sequence)."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (size + 1))
    return ndtri((0.5 + np.outer(numbers + 1, ratio ** -np.arange(1.0, size + 1))) % 1)
