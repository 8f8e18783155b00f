"""Pairwise maxent on discrete variables: Ising and Potts networks."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from bayes_maxent import limits
from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.columns import Reader, as_numbers, kinds_of
from bayes_maxent.data.observations import Faults, individuals, open_data, representative
from bayes_maxent.data.study import COUNT, masses, variables_of, weights_of
from bayes_maxent.data.tables import Sources
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import (
    Addition,
    Family,
    Outcome,
    Prepared,
    Simulator,
    Statistics,
    Units,
    refuse_addition,
    refuse_by,
    template_of,
    whole_data,
)
from bayes_maxent.families.distributions import Distributions, Simulated, Weighted, affordable
from bayes_maxent.families.estimates import Estimates, interval, labelled
from bayes_maxent.families.groups import Whose
from bayes_maxent.families.network import summaries as network_summaries
from bayes_maxent.families.network.variables import read_variables
from bayes_maxent.families.predictors import Evaluation, Predictor, read_inputs
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.base import Likelihood, Tempered
from bayes_maxent.likelihoods.elementwise import exponential, softmax
from bayes_maxent.likelihoods.networks import Network
from bayes_maxent.likelihoods.pairwise import ExactPairwise, PseudoPairwise
from bayes_maxent.priors.coordinates import Coordinates, Parameter
from bayes_maxent.spec import PairwiseSpec

type Method = Literal["exact", "pseudo"]

_MOST_LISTED = 2**16  # states
_NAMES = {"exact": "the exact likelihood", "pseudo": "the ½-tempered pseudo-likelihood"}


class Pairwise(Family):
    spec: PairwiseSpec
    levels: dict[str, list[str]]
    sampled_by: Method
    estimated_by: Method  # ML and MAP

    @classmethod
    def prepare(cls, spec: PairwiseSpec, sources: Sources) -> Prepared:
        rows, notices = read_variables(spec, open_data(spec, sources, spec.variables or []))
        levels = {name: kind for name, kind in kinds_of(rows[variables_of(rows)]).items() if kind}
        family = cls._of(spec, rows, levels)
        states, counts = family._states(rows), masses(rows)
        network = family._working_network(states, counts)
        coordinates = Coordinates(
            network.conversion(family.network),
            network.pairs[0] == 0,
            np.where(network.pairs[0] == 0, "h", "J").astype(object),
            blocks=np.ravel_multi_index(
                tuple(network.owners[network.pairs] + 1), (len(levels) + 1,) * 2
            ),
            subject=(
                "each coupling as a log odds ratio (for binary variables, J in zero-one coding)"
            ),
            intercepts="the fields as log-odds at the variables' means",
        )

        def likelihood_by(method: Method) -> Likelihood:
            if method == "exact":
                return ExactPairwise.of(network, states, counts)
            return Tempered(PseudoPairwise.of(network, states, counts), 0.5)

        problem = Problem(
            likelihood_by(family.sampled_by),
            coordinates,
            np.zeros(network.pairs.shape[1]),
            exact=None if family.sampled_by == family.estimated_by else likelihood_by("exact"),
            is_likelihood=family.estimated_by == "exact",
            has_common_scale=True,
            diverging=family._with_empty_cells(states),
            has_posterior=family.sampled_by == "pseudo"
            or network.states <= limits.EXACT_POSTERIOR_STATES,
        )
        if not problem.has_posterior:
            notices.append(
                "There is no posterior: with the exact likelihood, NUTS runs up to 2^24 states"
            )
        return Prepared(family, problem, [*notices, family._method()])

    @classmethod
    def _of(
        cls, spec: PairwiseSpec, rows: pd.DataFrame, levels: dict[str, list[str]]
    ) -> "Pairwise":
        sizes = [len(own) if len(own) > 2 else 1 for own in levels.values()]
        parameters = sum(sizes) + (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2
        limits.require(parameters, limits.PARAMETERS, "parameters", "Name fewer `variables`.")
        states = Network(tuple(np.empty((len(own), 0)) for own in levels.values())).states
        if spec.likelihood == "exact":
            limits.require(
                states,
                limits.EXACT_ESTIMATE_STATES,
                "states for the exact likelihood",
                "Use `likelihood: pseudo`.",
            )

        def method(most_states: int) -> Method:
            automatic: Method = "exact" if states <= most_states else "pseudo"
            return automatic if spec.likelihood == "auto" else spec.likelihood

        return cls(
            spec=spec,
            rows=rows,
            levels=levels,
            sampled_by=method(limits.EXACT_POSTERIOR_STATES),
            estimated_by=method(limits.EXACT_ESTIMATE_STATES),
        )

    @classmethod
    def without_data(cls, spec: PairwiseSpec, sources: Sources, names: list[str]) -> Family:
        """The variables are binary, and named by the spec or by the parameters."""
        found = [v.strip() for name in names for v in re.sub(r"^[hJ]\[|\]$", "", name).split(",")]
        labels = ["-1", "1"] if spec.coding == "plus-minus" else ["0", "1"]
        return cls._of(
            spec, pd.DataFrame({COUNT: []}), dict.fromkeys(spec.variables or found, labels)
        )

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import networks, observations

        refuse_addition(self, add)
        if self.sampled_by == "pseudo":
            states = as_numbers(self.rows[list(self.levels)])
            networks.pseudo_network(states, masses(self.rows), self.network, lam)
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
    def _low(self) -> float:
        return -1.0 if self.spec.coding == "plus-minus" else 0.0

    @cached_property
    def network(self) -> Network:
        """In the codes that are reported: the stated coding, and the zero-sum gauge for Potts."""
        binary = np.array([[self._low], [1.0]])
        return Network(
            tuple(binary if len(own) == 2 else np.eye(len(own)) for own in self.levels.values())
        )

    def _working_network(self, states: Array, counts: Array) -> Network:
        """Codes that favour no label: any two levels are one unit apart, around the data's mean."""
        codes = []
        for reported, column in zip(self.network.codes, states.T, strict=True):
            contrasts = -helmert(len(reported)).T
            if self.spec.prior.autoscale:
                codes.append(
                    (contrasts - np.average(contrasts[column], axis=0, weights=counts)) / 2**0.5
                )
            else:
                codes.append(reported if len(reported) == 2 else contrasts)
        return Network(tuple(codes))

    def _states(self, rows: pd.DataFrame) -> Array:
        return np.column_stack([rows[name].cat.codes for name in self.levels])

    def _with_empty_cells(self, states: Array) -> tuple[int, ...]:
        """A pair of labels that never occurs proves that ML does not exist."""
        cells = Network(tuple(np.eye(len(own)) for own in self.levels.values()))
        indicators = cells.encode(np.unique(states, axis=0))
        entry = np.searchsorted(self.network.owners, cells.owners)
        is_potts = np.append([len(own) > 2 for own in self.levels.values()], False)[cells.owners]
        entry += is_potts * (np.arange(len(entry)) - np.searchsorted(cells.owners, cells.owners))
        first, second = entry[cells.pairs[:, (indicators.T @ indicators)[tuple(cells.pairs)] == 0]]
        places = self.network.matrix(np.arange(self.network.pairs.shape[1], dtype=float))
        return tuple(np.unique(places[first, second]).astype(int).tolist())

    def _method(self) -> str:
        if self.sampled_by == self.estimated_by:
            return f"This fit uses {_NAMES[self.sampled_by]}"
        return f"The posterior uses {_NAMES['pseudo']}; ML and MAP use {_NAMES['exact']}"

    @cached_property
    def _entries(self) -> Array:
        """A name for each entry of the code vector."""
        names = (
            [name] if len(own) == 2 else [f"{name}={k}" for k in own]
            for name, own in self.levels.items()
        )
        return np.array(["", *itertools.chain(*names)], dtype=object)

    @property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(f"J[{a},{b}]", "J") if a else Parameter(f"h[{b}]", "h")
            for a, b in self._entries[self.network.pairs].T
        ]

    @property
    def _has_z(self) -> bool:
        return self.network.states <= limits.EXACT_ESTIMATE_STATES

    def description(self) -> str:
        kind = "An Ising" if set(self.network.levels) == {2} else "A Potts"
        size = (
            f"{counted(len(self.levels), 'variable')}, fitted to "
            f"{counted(self.n or 0, 'observation')}"
        )
        return f"{kind} network of {size} by {_NAMES[self.sampled_by]}."

    def equation(self) -> str:
        binary = [f"{name} = {own[1]}" for name, own in self.levels.items() if len(own) == 2]
        low = "−1" if self.spec.coding == "plus-minus" else "0"
        codings = [f"s = 1 for {listing(binary, 3)}, else {low}"] * bool(binary)
        codings += ["indicators in the zero-sum gauge for three labels or more"] * (
            len(binary) < len(self.levels)
        )
        return f"P(s) = exp(Σ hᵢ sᵢ + Σ Jᵢⱼ sᵢ sⱼ) / Z,  {'; '.join(codings)}"

    def quantities(self) -> list[str]:
        return [
            *["item_edges"] * (self._scored is not None),
            "edges",
            *["entropy"] * self._has_z,
            "replicated",
        ]

    def _affordable(self, estimates: Estimates) -> Estimates:
        """Each draw needs its own Z."""
        return estimates.thinned(max(200, 2**34 // self.network.states))

    def _log_probability(self, lams: Array) -> Callable[[Array], Array]:
        log_z = np.array([value for value, _ in network_summaries.normalizers(self.network, lams)])
        return lambda states: self.network.energies(states, lams) - log_z

    def predictor(self, estimates: Estimates) -> Predictor:
        if not self._has_z:
            raise InputError(
                "The probability of a state needs Z, which is computed up to 2^30 states. Use "
                "`simulate`."
            )
        estimates = self._affordable(estimates)
        log_probability = self._log_probability(estimates.stack)

        def evaluate(rows: pd.DataFrame, whose: Whose) -> Evaluation:
            states, width = self._states(rows), len(estimates.stack)
            return Evaluation.in_slices(
                len(rows), width, lambda part: exponential(log_probability(states[part]))[:, None]
            )

        def read(reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
            return *read_inputs(reader, dict(self.levels)), {}

        return Predictor(estimates, list(self.levels), read, evaluate)

    def _as_rows(self, states: Array) -> pd.DataFrame:
        columns = zip(self.levels.items(), states.T, strict=True)
        return pd.DataFrame(
            {name: pd.Categorical.from_codes(codes, own) for (name, own), codes in columns}
        )

    def distributions(
        self, estimates: Estimates, cuts: Sequence[float], by: list[str]
    ) -> Distributions:
        refuse_by(by, "Use `where`.")
        if self.network.states > _MOST_LISTED:
            size = int(np.clip(2 * (self.n or 0), 4000, 20_000))
            return Simulated(
                estimates.thinned(200),
                lambda lam, rng: self._as_rows(self.network.draw(lam, size, rng)),
            )
        states = np.indices(self.network.levels).reshape(len(self.levels), -1).T
        estimates = affordable(estimates, 10 * len(states))

        def of(part: slice) -> Array:
            return softmax(self.network.energies(states, estimates.stack[part]), axis=0)[:, None]

        return Weighted(estimates, self._as_rows(states), of)

    def units(self) -> Units:
        is_slow = self.sampled_by == "pseudo" or self.network.states > 2**20
        return Units(
            Outcome(f"configurations by {_NAMES[self.sampled_by]}", list(self.levels)),
            self.rows,
            self._log_likelihood,
            lambda: whole_data(self).response("active", self._active),
            1000 if is_slow else 4000,
        )

    def _active(self, rows: pd.DataFrame) -> Array:
        """How many of each row's variables are off their first label."""
        return (self._states(rows) > 0).sum(axis=1)

    def _log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        states = self._states(self.rows)
        if self.sampled_by == "exact":
            log_probability = self._log_probability(lams)
            return lambda units: log_probability(states[units])
        return lambda units: (
            0.5 * network_summaries.log_pseudo_likelihood(self.network, states[units], lams)
        )

    def simulator(self, n: int | None, most: int, rng: np.random.Generator) -> Simulator:
        template = template_of(self.rows, n, most, rng)

        return Simulator(
            template, lambda lam, rng: self._as_rows(self.network.draw(lam, len(template), rng))
        )

    @property
    def _replications(self) -> int:
        return 200 if self.network.states <= 2**24 else 40

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        def of(rows: pd.DataFrame) -> dict[str, float]:
            active = pd.Series(self._active(rows))
            shape = {
                "mean": active.mean(),
                "SD": active.std(),
                "skewness": active.skew(),
                "kurtosis": active.kurt(),
            }
            found = {
                f"{name} of the number of active units": value for name, value in shape.items()
            }
            return found | {"share of distinct rows": len(rows.drop_duplicates()) / len(rows)}

        # With two variables, the pair is the whole table.
        return Statistics(
            of, list(of(template))[: 2 if len(self.levels) > 2 else None], self._replications
        )

    def edges(self, estimates: Estimates, threshold: float | None = None) -> pd.DataFrame:
        """Each coupling, with the probability of its sign and of exceeding the threshold."""
        threshold = self.spec.threshold if threshold is None else threshold
        return network_summaries.edge_table(self.network, self._entries, estimates, threshold)

    @cached_property
    def _scored(self) -> Network | None:
        """Each variable as one score over the coding's range, if its labels have an order."""
        scores = []
        for own in self.levels.values():
            values = np.arange(2) if len(own) == 2 else pd.to_numeric(own, errors="coerce")
            if not (np.isfinite(values).all() and np.ptp(values)):
                return None
            scores.append(np.interp(values, [values.min(), values.max()], [self._low, 1])[:, None])
        return Network(tuple(scores)) if max(self.network.levels) > 2 else None

    def item_edges(self, estimates: Estimates, threshold: float | None = None) -> pd.DataFrame:
        """As `edges`, for the linear trend in each pair of variables' couplings."""
        assert self._scored is not None
        threshold = self.spec.threshold if threshold is None else threshold
        trends = estimates.mapped(self.network.conversion(self._scored))
        names = np.array(["", *self.levels], dtype=object)
        return network_summaries.edge_table(self._scored, names, trends, threshold)

    def entropy(self, estimates: Estimates) -> pd.DataFrame:
        """The entropy, and the multi-information: what the couplings take from it. In nats."""
        estimates = self._affordable(estimates.thinned(1000))
        is_shrunk = self.spec.learns_a_scale
        values = network_summaries.entropies(self.network, estimates.stack, debias=not is_shrunk)
        table = estimates.summarize(values).assign(
            corrected=not is_shrunk and len(estimates.draws) > 0
        )
        return labelled(table, quantity=["entropy", "multi-information"])

    def replicated(self, estimates: Estimates) -> pd.DataFrame:
        """Means, correlations and activity in the data, beside data sets simulated from the fit."""
        rows = representative(self.rows, 20_000)
        measure, labels = network_summaries.collective_statistics(self.levels)
        lams = estimates.thinned(self._replications).draws
        lams = lams if len(lams) else np.tile(estimates.centre, (self._replications, 1))

        def replicate(i: int) -> Array:
            return measure(self.network.draw(lams[i], len(rows), np.random.default_rng(i)))

        values = np.column_stack(list(threaded(replicate, range(len(lams)))))
        lower, upper = interval(values, estimates.prob).T
        return labels.assign(
            observed=measure(self._states(rows)), mean=values.mean(axis=1), lower=lower, upper=upper
        )
