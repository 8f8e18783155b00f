"""A network for each group, and how they differ."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.observations import Faults
from bayes_maxent.errors import InputError
from bayes_maxent.families.base import Simulator, Statistics, Units, template_of, whole_data
from bayes_maxent.families.estimates import POINTS, Estimates, labelled
from bayes_maxent.families.groups import Whose
from bayes_maxent.families.network import summaries
from bayes_maxent.families.network.base import Networks
from bayes_maxent.families.network.evidence import strength_gap
from bayes_maxent.families.network.pairwise import SPARSE_DRAWS, Pairwise
from bayes_maxent.families.predictors import Evaluation, Predictor, read_inputs

type OfRows = Callable[[Array], Callable[[Array], Array]]


class Compared(Networks):
    @property
    def _by(self) -> str:
        return self.spec.by or ""

    @cached_property
    def samples(self) -> dict[str | None, pd.DataFrame]:
        if self.rows[self._by].nunique() < 2:
            raise InputError(f"`by: {self._by}` needs two groups or more.")
        return dict(list(self.rows.groupby(self._by)))

    @cached_property
    def _groups(self) -> dict[Any, Pairwise]:
        groups, fields = {}, {name: getattr(self, name) for name in Networks.model_fields}
        for k, (group, rows) in enumerate(self.samples.items()):
            own: dict[str, Any] = {
                "spec": self.spec.replace(by=None),
                "rows": rows.drop(columns=self._by),
                "powers": self.powers and self.powers[k : k + 1],
                "imputed": self.imputed and self.imputed[k : k + 1],
                "unshrunk": self.unshrunk and self._split(np.array(self.unshrunk))[k].tolist(),
            }
            groups[group] = Pairwise(**fields | own)
        return groups

    def _split(self, lams: Array) -> list[Array]:
        return np.split(lams, len(self.samples), axis=-1)

    def _each(self, estimates: Estimates) -> Iterator[tuple[Any, Pairwise, Estimates]]:
        for k, (group, family) in enumerate(self._groups.items()):
            ml, mode = (
                None if p is None else self._split(p)[k] for p in (estimates.ml, estimates.map)
            )
            yield (
                group,
                family,
                Estimates(ml, mode, self._split(estimates.draws)[k], estimates.prob),
            )

    def description(self) -> str:
        text = self._described("networks")
        groups = f"{len(self.samples)} groups of {self._by}"
        return f"{text[0].upper()}{text[1:]} Each of {groups} has its own."

    def quantities(self) -> list[str]:
        own = ["edge_evidence", "centrality"] * bool(self.unshrunk)
        return ["edge_differences", *["overall_strength"] * bool(own), "edges", *own]

    def _stacked(self, name: str, estimates: Estimates, **options: Any) -> pd.DataFrame:
        tables = [
            labelled(getattr(family, name)(own, **options), group=group)
            for group, family, own in self._each(estimates)
        ]
        return pd.concat(tables, ignore_index=True)

    def edges(self, estimates: Estimates, threshold: float | None = None) -> pd.DataFrame:
        return self._stacked("edges", estimates, threshold=threshold)

    def edge_evidence(
        self, estimates: Estimates, inclusion: float | None = None, slab: float | None = None
    ) -> pd.DataFrame:
        return self._stacked("edge_evidence", estimates, inclusion=inclusion, slab=slab)

    def centrality(self, estimates: Estimates) -> pd.DataFrame:
        return self._stacked("centrality", estimates)

    def edge_differences(
        self, estimates: Estimates, threshold: float | None = None
    ) -> pd.DataFrame:
        """As `edges`, for each two groups: the couplings of `group` less those of `against`."""
        threshold, tables = self.spec.threshold if threshold is None else threshold, []
        for (against, _, first), (group, _, second) in combinations(self._each(estimates), 2):
            gaps = second.stack - first.stack
            ml, mode = (None if p is None else gaps[k] for k, p in enumerate((first.ml, first.map)))
            own = Estimates(ml, mode, gaps[POINTS:], estimates.prob)
            table = summaries.edge_table(self.network, self._entries, own, threshold)
            tables.append(labelled(table, group=group, against=against))
        return pd.concat(tables, ignore_index=True)

    def overall_strength(self, estimates: Estimates) -> pd.DataFrame:
        """Each group's Σ |J| over the real edges; then the differences between groups."""
        each = list(self._each(estimates := estimates.thinned(SPARSE_DRAWS)))
        sums = {
            (group, ""): np.abs(family.sparse_couplings(own)).sum(axis=1)
            for group, family, own in each
        }
        for (against, first, a), (group, second, b) in combinations(each, 2):
            draws = [own.draws[:, self.network.pairs[0] > 0] for own in (a, b)]
            points = (sums[group, ""] - sums[against, ""])[:POINTS]
            gaps = strength_gap(first.evidence(), second.evidence(), draws)
            sums[group, against] = np.append(points, gaps)
        values, (groups, others) = np.array(list(sums.values())), zip(*sums, strict=True)
        table = estimates.summarize(values).assign(p_positive=(values[:, POINTS:] > 0).mean(axis=1))
        return labelled(table, group=groups, against=others)

    def predictor(self, estimates: Estimates, blanks: bool = False) -> Predictor:
        each = [family.predictor(own, blanks) for _, family, own in self._each(estimates)]

        def read(reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
            rows, faults, doubts = each[0].read(reader)
            groups, more = read_inputs(reader, {self._by: list(self._groups)})
            return rows.assign(**{self._by: groups[self._by].array}), faults | more, doubts

        def evaluate(rows: pd.DataFrame, whose: Whose) -> Evaluation:
            codes, parts = rows[self._by].cat.codes.to_numpy(), []
            for k in np.unique(codes):
                places = np.flatnonzero(codes == k)
                parts += [places[part] for part in each[k].evaluate(rows.iloc[places], whose).parts]

            def values(part: Array) -> Array:
                own = each[codes[part[0]]].evaluate(rows.iloc[part], whose)
                return np.concatenate(list(map(own.values, own.parts)))

            return Evaluation(parts, values)

        inputs = [*self.levels, self._by]
        return replace(each[0], inputs=inputs, read=read, evaluate=evaluate)

    def distributions(self, estimates: Estimates, cuts: Sequence[float], by: list[str]) -> NoReturn:
        raise InputError("Expectations and quantiles need a fit to one group, without `by`.")

    def units(self) -> Units:
        each, codes = [own.units() for own in self._groups.values()], self.rows[self._by].cat.codes
        within = codes.groupby(codes.to_numpy()).cumcount().to_numpy()

        def joined(functions: list[Any]) -> OfRows:
            def at(lams: Array) -> Callable[[Array], Array]:
                parts = [own(lam) for own, lam in zip(functions, self._split(lams), strict=True)]

                def evaluate(units: Array) -> Array:
                    groups = codes.to_numpy()[units]
                    found = np.empty((len(groups), len(lams)))
                    for k in np.unique(groups):
                        found[groups == k] = parts[k](within[units][groups == k])
                    return found

                return evaluate

            return at

        return Units(
            each[0].outcome,
            self.rows,
            joined([own.log_likelihood for own in each]),
            lambda: self._groups[self.rows[self._by].iloc[0]].response(whole_data(self)),
            each[0].most_draws,
            each[0].linearized and joined([own.linearized for own in each]),
        )

    def simulator(self, n: int | None, most: int, rng: np.random.Generator) -> Simulator:
        template = template_of(self.rows, n, most, rng)
        codes, first = template[self._by].cat.codes.to_numpy(), next(iter(self._groups.values()))

        def draw(lam: Array, rng: np.random.Generator) -> pd.DataFrame:
            states = np.empty((len(codes), len(self.levels)), int)
            for k, own in enumerate(self._split(lam)):
                states[codes == k] = self.network.draw(own, (codes == k).sum(), rng)
            return first.as_rows(states).assign(**{self._by: template[self._by].array})

        return Simulator(template, draw)

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        return next(iter(self._groups.values())).statistics(template, estimates)
