"""Pairwise maxent on discrete variables: Ising, Potts and ordinal networks."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.columns import Reader, as_numbers
from bayes_maxent.data.observations import Faults, individuals, representative
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, weights_of
from bayes_maxent.errors import InputError
from bayes_maxent.families.base import (
    Addition,
    Family,
    Outcome,
    Response,
    Simulator,
    Statistics,
    Units,
    refuse_by,
    template_of,
    whole_data,
)
from bayes_maxent.families.distributions import Distributions, Simulated, Weighted, affordable
from bayes_maxent.families.estimates import POINTS, Estimates, interval, labelled
from bayes_maxent.families.groups import Whose
from bayes_maxent.families.network import summaries
from bayes_maxent.families.network.base import Networks
from bayes_maxent.families.network.evidence import Evidence
from bayes_maxent.families.network.filling import level_probabilities
from bayes_maxent.families.network.pseudo import USUAL_POWER
from bayes_maxent.families.predictors import Evaluation, Predictor, read_inputs
from bayes_maxent.likelihoods.blanks import Blanks
from bayes_maxent.likelihoods.elementwise import exponential, softmax
from bayes_maxent.likelihoods.networks import BLANK
from bayes_maxent.likelihoods.pairwise import pseudo_scores
from bayes_maxent.spec import PairwiseSpec

_MOST_LISTED = 2**16  # states
_DRAWS_OF_BLANKS = 400
SPARSE_DRAWS = 2000


class Pairwise(Networks):
    @property
    def samples(self) -> dict[str | None, pd.DataFrame]:
        return {None: self.rows}

    @classmethod
    def without_data(cls, spec: PairwiseSpec, sources: Sources, names: list[str]) -> Family:
        """The variables are named by the spec or by the parameters. Without `order`, binary."""
        found = [v.strip() for name in names for v in re.sub(r"^[hJ]\[|\]$", "", name).split(",")]
        items, rows = spec.variables or [v.split("=")[0] for v in found], pd.DataFrame({COUNT: []})
        if spec.couplings == "potts":
            labels = ["-1", "1"] if spec.coding == "plus-minus" else ["0", "1"]
            return cls._of(spec, rows, dict.fromkeys(items, labels), None)
        if not spec.order:
            raise InputError(
                "To simulate ordinal items without data, list their labels in `order`."
            )
        levels = spec.order if isinstance(spec.order, dict) else dict.fromkeys(items, spec.order)
        return cls._of(
            spec, rows, levels, {name: [*range(len(own))] for name, own in levels.items()}
        )

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import networks, observations

        if add or self.sampled_by == "pseudo" or self.blanks:
            super().observe(lam, add)
            return
        limits.require(
            (self.n or 0) * len(self.levels),
            limits.CELLS,
            "individuals × variables",
            "Use the native engine.",
        )
        rows = individuals(self.rows, limits.CELLS)
        networks.exact_network(as_numbers(rows[list(self.levels)]), self.network, lam)
        observations.weigh(weights_of(rows))

    @property
    def _has_z(self) -> bool:
        return self.network.states <= limits.EXACT_ESTIMATE_STATES

    def description(self) -> str:
        text = self._described("network")
        return f"{'A' if text.startswith('Potts') else 'An'} {text}"

    def quantities(self) -> list[str]:
        of_evidence = ["edge_evidence", "centrality", "evidence_sensitivity", "outranking"]
        return [
            *["item_edges"] * (self._numbered is not None),
            "edges",
            *of_evidence * bool(self.unshrunk),
            *["entropy"] * self._has_z,
            "replicated",
        ]

    def _affordable(self, estimates: Estimates) -> Estimates:
        """Each draw needs its own Z."""
        return estimates.thinned(max(200, 2**34 // self.network.states))

    def _log_probability(self, lams: Array) -> Callable[[Array], Array]:
        log_z = self._log_z(lams)
        return lambda states: self.network.energies(states, lams) - log_z

    def _log_z(self, lams: Array) -> Array:
        return np.array([value for value, _ in summaries.normalizers(self.network, lams)])

    def _blanks_predictor(self, estimates: Estimates) -> Predictor:
        estimates = estimates.thinned(_DRAWS_OF_BLANKS)
        names = [f"{name}={k}" for name, own in self.levels.items() for k in own]

        def evaluate(rows: pd.DataFrame, whose: Whose) -> Evaluation:
            states, lams = self.states_of(rows), estimates.stack
            return Evaluation.in_slices(
                len(rows),
                len(names) * len(lams),
                lambda part: level_probabilities(
                    self.network, states[part], estimates.centre, lams
                ),
            )

        def read(reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
            rows, faults = read_inputs(reader, dict(self.levels))
            gaps = [f"{name} is missing" for name in self.levels]
            return rows, {why: own for why, own in faults.items() if why not in gaps}, {}

        return Predictor(estimates, list(self.levels), read, evaluate, names)

    def predictor(self, estimates: Estimates, blanks: bool = False) -> Predictor:
        """Of each row's probability; or with `blanks`, of every level given the row's answers."""
        if blanks:
            return self._blanks_predictor(estimates)
        if not self._has_z:
            raise InputError(
                "The probability of a state needs Z, which is computed up to 2^30 states. Use "
                "`simulate`, or `blanks` to fill in blank answers."
            )
        estimates = self._affordable(estimates)
        log_probability = self._log_probability(estimates.stack)

        def evaluate(rows: pd.DataFrame, whose: Whose) -> Evaluation:
            states, width = self.states_of(rows), len(estimates.stack)
            return Evaluation.in_slices(
                len(rows), width, lambda part: exponential(log_probability(states[part]))[:, None]
            )

        def read(reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
            return *read_inputs(reader, dict(self.levels)), {}

        return Predictor(estimates, list(self.levels), read, evaluate)

    def as_rows(self, states: Array) -> pd.DataFrame:
        columns = zip(self.levels.items(), states.T, strict=True)
        return pd.DataFrame(
            {
                name: pd.Categorical.from_codes(codes, own, bool(self.scores))
                for (name, own), codes in columns
            }
        )

    def distributions(
        self, estimates: Estimates, cuts: Sequence[float], by: list[str]
    ) -> Distributions:
        refuse_by(by, "Use `where`.")
        if self.network.states > _MOST_LISTED:
            size = int(np.clip(2 * (self.n or 0), 4000, 20_000))
            return Simulated(
                estimates.thinned(200),
                lambda lam, rng: self.as_rows(self.network.draw(lam, size, rng)),
            )
        states = np.indices(self.network.levels).reshape(len(self.levels), -1).T
        estimates = affordable(estimates, 10 * len(states))

        def of(part: slice) -> Array:
            return softmax(self.network.energies(states, estimates.stack[part]), axis=0)[:, None]

        return Weighted(estimates, self.as_rows(states), of)

    def units(self) -> Units:
        is_pseudo = self.sampled_by == "pseudo"
        name = self._name(self.sampled_by) + f" at the power {self.likelihood_powers[0]}" * (
            self.likelihood_powers[0] != USUAL_POWER
        )
        return Units(
            Outcome(f"configurations by {name}", list(self.levels)),
            self.rows,
            self._log_likelihood,
            lambda: self.response(whole_data(self)),
            1000 if is_pseudo or self.blanks or self.network.states > 2**20 else 4000,
            self._linearized if is_pseudo else None,
        )

    def _like(self, template: pd.DataFrame) -> Callable[[pd.DataFrame], Array]:
        """A function from as many rows to their states, with the template's blanks."""
        is_blank = self.states_of(template) == BLANK
        return lambda rows: np.where(is_blank, BLANK, self.states_of(rows))

    def response(self, simulator: Simulator) -> Response:
        like, name = self._like(simulator.template), "total_score" if self.scores else "active"
        return simulator.response(name, lambda rows: summaries.totals(self.network, like(rows)))

    def _log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        states, power = self.fitted_states[0], self.likelihood_powers[0]
        if self.sampled_by == "pseudo":
            return lambda units: (
                power * summaries.log_pseudo_likelihood(self.network, states[units], lams)
            )
        if not self.blanks:
            log_probability = self._log_probability(lams)
            return lambda units: log_probability(states[units])
        rows = (states == BLANK).any(axis=1)
        blanks, places = Blanks.of(self.network, states[rows], np.ones(rows.sum()))
        sums, log_z, places = (
            blanks.log_sums(self.network, lams),
            self._log_z(lams),
            places[rows.cumsum() - 1],
        )
        return lambda units: (
            np.where(
                rows[units, None], sums[places[units]], self.network.energies(states[units], lams)
            )
            - log_z
        )

    def _linearized(self, lams: Array) -> Callable[[Array], Array]:
        states, centre = self.fitted_states[0], lams.mean(axis=0)
        steps = self.likelihood_powers[0] * (lams - centre).T
        return lambda units: pseudo_scores(self.network, states[units], centre) @ steps

    def simulator(self, n: int | None, most: int, rng: np.random.Generator) -> Simulator:
        template = template_of(self.rows, n, most, rng)

        return Simulator(
            template, lambda lam, rng: self.as_rows(self.network.draw(lam, len(template), rng))
        )

    @property
    def _replications(self) -> int:
        return 200 if self.network.states <= 2**24 else 40

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        like = self._like(template)
        total = "total score" if self.scores else "number of active units"

        def of(rows: pd.DataFrame) -> dict[str, float]:
            states = like(rows)
            active = pd.Series(summaries.totals(self.network, states))
            shape = {
                "mean": active.mean(),
                "SD": active.std(),
                "skewness": active.skew(),
                "kurtosis": active.kurt(),
            }
            found = {f"{name} of the {total}": value for name, value in shape.items()}
            return found | {"share of distinct rows": 1 - pd.DataFrame(states).duplicated().mean()}

        # With two variables, the pair is the whole table.
        return Statistics(
            of, list(of(template))[: 2 if len(self.levels) > 2 else None], self._replications
        )

    def edges(self, estimates: Estimates, threshold: float | None = None) -> pd.DataFrame:
        """Each coupling, with the probability of its sign and of exceeding the threshold."""
        threshold = self.spec.threshold if threshold is None else threshold
        return summaries.edge_table(self.network, self._entries, estimates, threshold)

    def evidence(self, inclusion: float | None = None, slab: float | None = None) -> Evidence:
        codes, is_edge = [own[:, 0] for own in self.network.codes], self.network.pairs[0] > 0
        means, squares = (np.array(self.means_of([own**k for own in codes])) for k in (1, 2))
        sds = np.sqrt((squares - means**2).clip(0.02))  # a constant item has no evidence
        # As in any logistic regression, estimates are too large by about parameters / n.
        excess = min((len(self.levels) + np.mean(self.network.levels) - 2) / (self.n or 1), 0.3)
        estimates, errors = (1 - excess) * np.array(self.unshrunk)[:, is_edge]
        return Evidence(estimates, errors, sds[self._ends].prod(axis=0), inclusion, slab)

    @cached_property
    def _ends(self) -> Array:
        """The two variables of each coupling."""
        return self.network.owners[self.network.pairs[:, self.network.pairs[0] > 0]]

    def edge_evidence(
        self, estimates: Estimates, inclusion: float | None = None, slab: float | None = None
    ) -> pd.DataFrame:
        """The probability that each coupling is not 0. The prior is learned, unless stated."""
        first, second = np.array(list(self.levels), object)[self._ends]
        return labelled(self.evidence(inclusion, slab).table(), first=first, second=second)

    def evidence_sensitivity(self, estimates: Estimates) -> pd.DataFrame:
        """How many edges other priors would call present and absent."""
        return self.evidence().sensitivity()

    def sparse_couplings(self, estimates: Estimates) -> Array:
        """For the rows of the stack. At a draw, an edge that is not real is 0."""
        couplings = estimates.stack[:, self.network.pairs[0] > 0]
        return np.vstack([couplings[:POINTS], self.evidence().sparse(couplings[POINTS:])])

    def _centralities(self, estimates: Estimates) -> dict[str, Array]:
        """As (variables, rows of the stack)."""
        touches = (self._ends[:, None] == np.arange(len(self.levels))[:, None]).sum(axis=0)
        return {
            "strength": touches @ np.abs(self.sparse_couplings(estimates)).T,
            "expected influence": touches @ estimates.stack[:, self.network.pairs[0] > 0].T,
        }

    def centrality(self, estimates: Estimates) -> pd.DataFrame:
        """Each variable's Σ |J| and Σ J, and the probability that its is the highest."""
        tables, estimates = [], estimates.thinned(SPARSE_DRAWS)
        for measure, values in self._centralities(estimates).items():
            is_top = values[:, POINTS:] == values[:, POINTS:].max(axis=0)
            table = estimates.summarize(values).assign(
                p_highest=(is_top / is_top.sum(axis=0)).mean(1)
            )
            tables.append(labelled(table, measure=measure, variable=list(self.levels)))
        return pd.concat(tables, ignore_index=True)

    def outranking(self, estimates: Estimates) -> pd.DataFrame:
        """The probability that the first variable is more central than the second."""
        first, second = np.array(list(self.levels), object)[self._ends]
        tables = []
        for measure, values in self._centralities(estimates.thinned(SPARSE_DRAWS)).items():
            signs = np.sign(np.subtract(*values[self._ends][..., POINTS:]))
            table = pd.DataFrame({"probability": (1 + signs.mean(axis=1)) / 2})
            tables.append(labelled(table, measure=measure, first=first, second=second))
        return pd.concat(tables, ignore_index=True)

    def item_edges(self, estimates: Estimates, threshold: float | None = None) -> pd.DataFrame:
        """As `edges`, for the linear trend in each pair of variables' couplings."""
        assert self._numbered is not None
        threshold = self.spec.threshold if threshold is None else threshold
        trends = estimates.mapped(self.network.conversion(self._numbered))
        names = np.array(["", *self.levels], dtype=object)
        return summaries.edge_table(self._numbered, names, trends, threshold)

    def entropy(self, estimates: Estimates) -> pd.DataFrame:
        """The entropy, and the multi-information: what the couplings take from it. In nats."""
        estimates = self._affordable(estimates.thinned(1000))
        is_shrunk = self.spec.learns_a_scale
        values = summaries.entropies(self.network, estimates.stack, debias=not is_shrunk)
        table = estimates.summarize(values).assign(
            corrected=not is_shrunk and len(estimates.draws) > 0
        )
        return labelled(table, quantity=["entropy", "multi-information"])

    def replicated(self, estimates: Estimates) -> pd.DataFrame:
        """Means, correlations and activity in the data, beside data sets simulated from the fit."""
        rows = representative(self.rows, 20_000)
        measure, labels = summaries.collective_statistics(self.network, self.levels)
        lams = estimates.thinned(self._replications).draws
        lams = lams if len(lams) else np.tile(estimates.centre, (self._replications, 1))

        is_blank = self.states_of(rows) == BLANK

        def replicate(i: int) -> Array:
            states = self.network.draw(lams[i], len(rows), np.random.default_rng(i))
            return measure(np.where(is_blank, BLANK, states))

        values = np.column_stack(list(threaded(replicate, range(len(lams)))))
        lower, upper = interval(values, estimates.prob).T
        return labels.assign(
            observed=measure(self.states_of(rows)),
            mean=values.mean(axis=1),
            lower=lower,
            upper=upper,
        )
