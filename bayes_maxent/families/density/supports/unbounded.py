"""Unbounded supports, where Z has a closed form: the Gaussian and the exponential."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.errors import InputError, listing
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.likelihoods.densities import Density, Exponential, Gaussian


class Unbounded(Support):
    """x = origin + unit · y, with y on the whole line, or on the positive half-line."""

    is_half_line: bool
    origin: list[float]
    unit: list[float]

    @property
    def is_listed(self) -> bool:
        return False

    def is_density(self, name: str) -> bool:
        return True

    def ends(self, name: str) -> tuple[float, float]:
        axis = list(self.kinds).index(name)
        if not self.is_half_line:
            return -np.inf, np.inf
        return (self.origin[axis], np.inf) if self.unit[axis] > 0 else (-np.inf, self.origin[axis])

    def describe(self) -> str:
        if not self.is_half_line:
            return ", ".join(f"{name} on the real line" for name in self.kinds)
        sides = zip(self.kinds, self.origin, self.unit, strict=True)
        return ", ".join(f"{name} {'≥' if unit > 0 else '≤'} {end:g}" for name, end, unit in sides)

    def _rows(self, y: Array) -> pd.DataFrame:
        return pd.DataFrame(self.origin + y * self.unit, columns=list(self.kinds))

    @cached_property
    def _probes(self) -> Array:
        """Points that tell which polynomial each feature is: near ones, then far ones."""
        y = np.random.default_rng(0).normal(size=(40 * len(self.kinds) ** 2, len(self.kinds)))
        y = np.vstack([y, 100 * y, 10_000 * y])
        return np.abs(y) if self.is_half_line else y

    @property
    def nodes(self) -> pd.DataFrame:
        return self._rows(self._probes[: len(self._probes) // 3])

    def locate(self, reader: Reader) -> tuple[pd.DataFrame, dict[str, Array]]:
        rows, _ = reader.read_as(self.kinds)
        beyond = ((rows - self.origin) / self.unit < 0) & self.is_half_line
        return rows, {name: beyond[name].to_numpy() for name in self.kinds}

    def near(self, rows: pd.DataFrame) -> Self:
        values = rows[list(self.kinds)].to_numpy()
        origin = np.array(self.origin) if self.is_half_line else values.mean(axis=0)
        sizes = np.sqrt(((values - origin) ** 2).mean(axis=0))
        unit = np.sign(self.unit) * np.where(sizes > 0, sizes, 1)
        return self.replace(origin=origin.tolist(), unit=unit.tolist())

    @property
    def has_closed_form(self) -> bool:
        """A step or a kink may lie beyond every probe, so the formula must have none."""
        used = self.design.usage
        return not (self.design.offsets or used.steps or used.kinks) and len(self._forms) > 0

    @cached_property
    def _forms(self) -> Array:
        """Each feature as a symmetric form in (1, y), of first degree on a half-line; or none."""
        y = np.column_stack([np.ones(len(self._probes)), self._probes])
        rows, columns = np.triu_indices(y.shape[1])
        used = rows == 0 if self.is_half_line else rows >= 0
        monomials = y[:, rows[used]] * y[:, columns[used]]
        features, near = self.design.matrix(self._rows(self._probes)), slice(len(y) // 3)
        if not np.isfinite(features).all():
            return np.empty(0)
        coefficients = np.linalg.lstsq(monomials[near], features[near])[0]
        noise = (
            1e-9 * np.abs(monomials).max(axis=1, keepdims=True) * np.abs(coefficients).max(axis=0)
        )
        if (np.abs(monomials @ coefficients - features) > noise).any():
            return np.empty(0)
        coefficients[np.abs(coefficients) < 1e-14 * np.abs(coefficients).max(axis=0)] = 0
        forms = np.zeros((features.shape[1], y.shape[1], y.shape[1]))
        forms[:, rows[used], columns[used]] = coefficients.T
        return (forms + forms.transpose(0, 2, 1)) / 2

    def density(self, centre: Array, transform: Array, counts: Array, means: Array) -> Density:
        forms = self._forms.copy()
        forms[:, 0, 0] -= centre
        forms, means = np.tensordot(transform.T, forms, 1), (means - centre) @ transform
        log_volume = np.log(np.abs(self.unit)).sum(keepdims=True)
        if self.is_half_line:
            return Exponential(
                counts, means, forms[:, 0, 0].copy(), 2 * forms[:, 0, 1:], log_volume
            )
        return Gaussian(counts, means, np.ascontiguousarray(forms), log_volume)

    def solve(self, target: Array, impossible: InputError) -> Array:
        """A λ with finite Z, which matches the target if the features are all the monomials."""
        forms, size = self._forms.reshape(len(target), -1), len(self.kinds) + 1
        scales = np.linalg.norm(forms[:, 1:], axis=1)
        design = forms[:, 1:] / scales[:, None]

        def with_energy(form: Array) -> Array | None:
            lam = np.linalg.lstsq(design.T, ((form + form.T) / 2).ravel()[1:])[0] / scales
            fitted = (lam @ forms).reshape(size, size)
            falls = fitted[0, 1:] if self.is_half_line else np.linalg.eigvalsh(fitted[1:, 1:])
            return lam if (falls < -1e-9 * np.abs(form[1:]).max()).all() else None

        def exponential(rates: Array) -> Array:
            return np.column_stack([np.append(0, -rates), np.zeros((size, size - 1))])

        standard = (
            exponential(np.ones(size - 1))
            if self.is_half_line
            else block_diag(0, -np.eye(size - 1))
        )
        if (fallback := with_energy(standard)) is None:
            raise InputError(
                f"The features {listing(self.design.names)} cannot be normalized with "
                f"{self.describe()}: Z is infinite at every λ. Add I(x**2), or state finite bounds."
            )
        moments = np.append(1, np.linalg.lstsq(design, (target - forms[:, 0]) / scales)[0])
        mean, second = moments[1:size], moments.reshape(size, size)[1:, 1:]
        is_full = len(target) == (size - 1 if self.is_half_line else size * (size + 1) // 2 - 1)
        spreads = mean if self.is_half_line else np.linalg.eigvalsh(second - np.outer(mean, mean))
        if (spreads <= 1e-13 * np.abs(moments[1:]).max()).any():
            if is_full or size == 2:
                raise impossible
            return fallback
        if self.is_half_line:
            lam = with_energy(exponential(1 / mean))
        else:
            offsets = np.column_stack([-mean, np.eye(size - 1)])
            lam = with_energy(
                -offsets.T @ np.linalg.solve(second - np.outer(mean, mean), offsets) / 2
            )
        return fallback if lam is None else lam

    @cached_property
    def _density(self) -> Density:
        return self.in_user_units(np.zeros(len(self.design.names)))

    def _location_and_scale(self, lam: Array) -> tuple[Array, Array]:
        density = self._density
        if not np.isfinite(density.value_and_gradient(lam)[0]):
            raise InputError(f"Z is infinite at this λ with {self.describe()}.")
        if isinstance(density, Exponential):
            return np.zeros(len(self.kinds)), np.diag(density.scales(lam))
        assert isinstance(density, Gaussian)
        return density.location_and_scale(lam)

    def bounds(self, lams: Array) -> dict[str, Array]:
        """For each variable, an interval outside which none of these λ has any mass to speak of."""
        shapes = [self._location_and_scale(lam) for lam in lams]
        centres = np.array([location for location, _ in shapes])
        sizes = np.array([np.linalg.norm(scale, axis=1) for _, scale in shapes])
        low, high = (0, 35) if self.is_half_line else (-9, 9)
        ends = self._rows(
            np.array([(centres + low * sizes).min(0), (centres + high * sizes).max(0)])
        )
        return {name: np.sort(ends[name]) for name in self.kinds}

    def draw(self, lam: Array, n: int, rng: np.random.Generator) -> pd.DataFrame:
        location, scale = self._location_and_scale(lam)
        standard = rng.standard_exponential if self.is_half_line else rng.standard_normal
        return self._rows(location + standard(size=(n, len(location))) @ scale.T)

    def marginal(self, name: str, lams: Array) -> tuple[Array, Array]:
        axis, shapes = list(self.kinds).index(name), [self._location_and_scale(lam) for lam in lams]
        centres = np.array([location[axis] for location, _ in shapes])
        sizes = np.array([np.linalg.norm(scale[axis]) for _, scale in shapes])
        span = np.linspace(0, 7, 200) if self.is_half_line else np.linspace(-4, 4, 200)
        y = np.median(centres) + np.median(sizes) * span
        z = (y[:, None] - centres) / sizes
        standard = np.exp(-z) if self.is_half_line else np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        x = self.origin[axis] + self.unit[axis] * y
        return np.sort(x), (standard / (sizes * abs(self.unit[axis])))[np.argsort(x)]
