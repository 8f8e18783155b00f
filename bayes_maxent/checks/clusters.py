"""A family's units, gathered into what the study sampled."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.study import COUNT, STRATUM, clusters_of, masses
from bayes_maxent.families.base import Units
from bayes_maxent.inference.sandwich import Clusters


def by_cluster(units: Units) -> Units:
    """Each unit is now a cluster, with the weighted log-likelihood of its members."""
    numbers, copies = clusters_of(units.rows)
    shares = masses(units.rows) / copies[numbers]
    members = sparse.csr_array((shares, (numbers, np.arange(len(numbers)))))
    strata = np.zeros(len(copies))
    strata[numbers] = units.rows.get(STRATUM, 0)

    def log_likelihood(lams: Array) -> Callable[[Array], Array]:
        of_units = units.log_likelihood(lams)

        def evaluate(clusters: Array) -> Array:
            own, totals = members[clusters].tocoo(), np.zeros((len(clusters), len(lams)))
            for part in slices(own.nnz, len(lams), 500_000):
                places, same = np.unique(own.row[part], return_inverse=True)
                adding = sparse.csr_array((own.data[part], (same, np.arange(len(same)))))
                totals[places] += adding @ of_units(own.col[part])
            return totals

        return evaluate

    rows = pd.DataFrame({COUNT: copies, STRATUM: strata})
    return units._replace(rows=rows, log_likelihood=log_likelihood)


def clusters_in(units: Units, most: float = np.inf) -> Clusters:
    """Of more than `most`, a fixed sample stands for all."""
    gathered = by_cluster(units._replace(log_likelihood=units.linearized or units.log_likelihood))
    entries, copies = np.arange(len(gathered.rows)), gathered.counts
    if len(entries) > most:
        entries = np.sort(np.random.default_rng(0).choice(entries, int(most), replace=False))
        copies = copies[entries] * copies.sum() / copies[entries].sum()

    def log_likelihood(lams: Array) -> Array:
        evaluate, parts = gathered.log_likelihood(lams), slices(len(entries), len(lams), 500_000)
        return np.vstack(list(threaded(lambda part: evaluate(entries[part]), parts)))

    strata = np.unique(gathered.rows[STRATUM].to_numpy()[entries], return_inverse=True)[1]
    return Clusters(log_likelihood, copies, strata, len(units.rows))
