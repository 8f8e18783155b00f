"""What a family needs of a support. Here λ is always in the user's units."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_maxent import limits
from bayes_maxent.arrays import Array, slices
from bayes_maxent.data.columns import Kinds, Reader
from bayes_maxent.errors import InputError
from bayes_maxent.frozen import Frozen
from bayes_maxent.likelihoods.densities import Density, Points
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.evaluation import Evaluator
from bayes_maxent.terms.expressions import parse


class Support(Frozen, ABC):
    kinds: Kinds
    base: Design | None = None
    design: Design = Design()

    @property
    @abstractmethod
    def nodes(self) -> pd.DataFrame:
        """The states, or quadrature nodes."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def locate(self, reader: Reader) -> tuple[pd.DataFrame, dict[str, Array]]:
        """A table's rows as states, and for each column the rows that lie outside the support."""

    @property
    def is_continuous(self) -> bool:
        return any(map(self.is_density, self.kinds))

    @property
    def is_listed(self) -> bool:
        """Whether the nodes are all of the states."""
        return True

    def is_density(self, name: str) -> bool:
        return False

    def ends(self, name: str) -> tuple[float, float]:
        """Of a continuous variable."""
        raise NotImplementedError

    @property
    def outer(self) -> Array:
        """The last nodes toward any open end."""
        return np.empty(0, int)

    @property
    def log_volumes(self) -> Array:
        return np.zeros(len(self.nodes))

    @cached_property
    def features(self) -> Array:
        size = len(self.nodes) * len(self.design.names)
        limits.require(size, limits.CELLS, "states × features", "Use a smaller support.")
        return self.design.finite_matrix(self.nodes, "support")

    @cached_property
    def log_weights(self) -> Array:
        return self.log_volumes + self.log_base(self.nodes)

    def log_of_base(self, rows: pd.DataFrame) -> Array:
        if self.base is None:
            return np.zeros(len(rows))
        with np.errstate(all="ignore"):
            logs = np.log(self.base.matrix(rows)[:, 0])
        if (np.abs(logs) < 690).all() or self.base.usage.learning:
            return logs
        return Evaluator(rows, {}).basis(parse(f"log({self.base.names[0]})")).values

    def log_base(self, rows: pd.DataFrame) -> Array:
        """The base measure, times any offsets' exponentials."""
        logs = self.log_of_base(rows)
        if (bad := ~np.isfinite(logs)).any() and self.base:
            state = ", ".join(f"{name} = {rows[name].to_numpy()[bad][0]}" for name in self.kinds)
            raise InputError(
                "The base measure must be positive and finite, but is "
                f"{self.base.matrix(rows[bad])[0, 0]} at {state}. Leave that state out of the "
                "support."
            )
        return logs + self.design.offset(rows)

    def near(self, rows: pd.DataFrame) -> Self:
        """The same support, told where the data lie."""
        return self

    def refined(self, lams: Array, tolerance: float) -> Self | None:
        """A finer quadrature, if the error in log Z at any row of `lams` exceeds the tolerance."""
        return None

    def resolving(self, lams: Array, tolerance: float) -> Self:
        support = self
        for _ in range(120):
            if (finer := support.refined(lams, tolerance)) is None:
                return support
            support = finer
        raise InputError(
            f"Z cannot be computed for {', '.join(self.kinds)}: the density is infinite or too "
            "sharp somewhere. A feature may be infinite only at an end of the support."
        )

    def density(self, centre: Array, transform: Array, counts: Array, means: Array) -> Density:
        """The likelihood of features (f − centre) @ transform. `means` are of f itself."""
        return self.points(centre, transform, counts, means)

    def points(self, centre: Array, transform: Array, counts: Array, means: Array) -> Points:
        features = (self.features - centre) @ transform
        return Points(counts, (means - centre) @ transform, features, self.log_weights, self.outer)

    def in_user_units(self, centre: Array) -> Density:
        return self.density(centre, np.eye(len(centre)), np.ones(1), centre[None])

    def masses(self, lams: Array) -> Array:
        """(nodes, rows of `lams`)."""
        return softmax(self.features @ lams.T + self.log_weights[:, None], axis=0)

    def draw(self, lam: Array, n: int, rng: np.random.Generator) -> pd.DataFrame:
        return self.draw_each(lam[None], np.zeros(n, int), rng)

    def draw_each(self, lams: Array, which: Array, rng: np.random.Generator) -> pd.DataFrame:
        """A state for each entry of `which`, from that row of `lams`."""
        return self.nodes.iloc[self._drawn_nodes(lams, which, rng)].reset_index(drop=True)

    def _drawn_nodes(self, lams: Array, which: Array, rng: np.random.Generator) -> Array:
        ends = np.cumsum(self.masses(lams).T)  # each λ's masses add 1
        places = np.searchsorted(ends, which + rng.random(len(which)), side="right")
        return (places - which * len(self.nodes)).clip(0, len(self.nodes) - 1)

    def marginal(self, name: str, lams: Array) -> tuple[Array, Array]:
        """Values of one variable, and their probability or density as (values, rows of `lams`)."""
        codes, values = pd.factorize(self.nodes[name], sort=True)
        totals = [
            pd.DataFrame(self.masses(lams[part])).groupby(codes).sum().to_numpy()
            for part in slices(len(lams), len(codes))
        ]
        return np.asarray(values), np.hstack(totals)
