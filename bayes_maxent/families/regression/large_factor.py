"""A factor of very many levels, whose features are looked up and kept sparse."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_maxent.arrays import Array, Matrix
from bayes_maxent.terms.design import Design

_FEWEST_FEATURES = 100


@dataclass(frozen=True)
class LargeFactor:
    name: str
    design: Design
    is_own: Array  # for each feature of the design
    levels: pd.Index
    by_level: sparse.csr_array  # a row of features for each level, zero where not its own

    @classmethod
    def among(cls, factors: Collection[str], design: Design, rows: pd.DataFrame) -> Self | None:
        """The largest of the `factors`, if any is large."""
        sizes = Counter(design.blocks)
        name = max(factors, key=lambda name: sizes[frozenset([name])], default="")
        is_own = np.array([block == {name} for block in design.blocks])
        if is_own.sum() < _FEWEST_FEATURES:
            return None
        examples = rows.drop_duplicates(name)
        by_level = sparse.csr_array(design.matrix(examples) * is_own)
        return cls(name, design, is_own, pd.Index(examples[name]), by_level)

    def matrix(self, rows: pd.DataFrame) -> Matrix:
        """The design's matrix: a sparse one, unless the other features are too many to gain."""
        codes = self.levels.get_indexer(rows[self.name])
        if (codes < 0).any() or self.is_own.mean() < 0.8:
            return self.design.matrix(rows)
        places = np.flatnonzero(~self.is_own)
        others = self.design.keeping([self.design.names[j] for j in places]).matrix(rows)
        placing = sparse.eye_array(len(self.is_own), format="csr")[places]
        return self.by_level[codes] + sparse.csr_array(others) @ placing
