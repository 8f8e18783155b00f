"""The composite Gauss–Legendre rule."""

import numpy as np
from numpy.typing import ArrayLike

from bayes_maxent.arrays import Array


def gauss_legendre(edges: ArrayLike, order: int) -> tuple[Array, Array]:
    """Points and weights, `order` of them in each panel between two edges."""
    points, weights = np.polynomial.legendre.leggauss(order)
    starts, widths = np.asarray(edges)[:-1, None], np.diff(edges)[:, None]
    return (starts + widths * (points + 1) / 2).ravel(), (widths * weights / 2).ravel()
