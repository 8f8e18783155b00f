"""What one network and several groups' share: their variables, their codes and their problem."""

import itertools
from abc import abstractmethod
from functools import cached_property, partial, reduce
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import helmert

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import open_data
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, masses
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import Addition, Family, Prepared, refuse_addition
from bayes_maxent.families.network.pseudo import IMPUTATIONS, USUAL_POWER, Pseudo, least_answered
from bayes_maxent.families.network.variables import in_order, read_variables
from bayes_maxent.inference.default_prior import choose_prior
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.base import Joint, Likelihood, Tempered
from bayes_maxent.likelihoods.blanks import IncompletePairwise, cost_in_states, sizes_of
from bayes_maxent.likelihoods.networks import BLANK, Network
from bayes_maxent.likelihoods.pairwise import ExactPairwise, PseudoPairwise
from bayes_maxent.priors.coordinates import Coordinates, Parameter
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import PairwiseSpec

type Method = Literal["exact", "pseudo"]

_AFFORDABLE = 300 * limits.EXACT_POSTERIOR_STATES  # states × parameters: 24 binary variables'
_MOST_GROUPS = 12
_LEAST_ANSWERED, _MOST_CLUSTERED = 0.15, 0.1  # shares: of rows for a pair; of cells that are blank


class Networks(Family):
    spec: PairwiseSpec
    levels: dict[str, list[str]]
    sampled_by: Method
    estimated_by: Method  # ML and MAP
    scores: dict[str, list[int]] | None = None  # of ordinal items' levels
    # For each sample, under a pseudo-likelihood: its power, and the levels put in its blanks.
    powers: list[float] | None = None
    imputed: list[list[int]] | None = None
    unshrunk: list[list[float]] | None = None  # each parameter's estimate, and its error

    @property
    @abstractmethod
    def samples(self) -> dict[str | None, pd.DataFrame]:
        """The rows of each network."""

    @classmethod
    def prepare(cls, spec: PairwiseSpec, sources: Sources) -> Prepared:
        rows, names, notices = read_variables(spec, open_data(spec, sources, spec.variables or []))
        rows, scores = in_order(spec, rows, names) if spec.couplings == "ordinal" else (rows, None)
        levels = {name: list(rows[name].cat.categories) for name in names}
        family = cls._of(spec, rows, levels, scores)
        notices += family._checked_answers()
        if family.sampled_by == "pseudo":
            family = family._with_individual_blanks()
        family, problem = family._problem()
        if not problem.has_posterior:
            notices.append(
                "There is no posterior: with the exact likelihood, NUTS runs up to 2^24 states"
            )
        return Prepared(family, problem, [*notices, *family._notices()])

    @classmethod
    def _of(
        cls,
        spec: PairwiseSpec,
        rows: pd.DataFrame,
        levels: dict[str, list[str]],
        scores: dict[str, list[int]] | None,
    ) -> Self:
        """With the likelihood that is stated, or that can be afforded."""
        methods: dict[str, Any] = {"sampled_by": "exact", "estimated_by": "exact"}
        family = cls(spec=spec, rows=rows, levels=levels, scores=scores, **methods)
        count = len(family.samples)
        limits.require(count, _MOST_GROUPS, f"groups of {spec.by}", "Merge some.")
        fields = [len(own) - 1 for own in levels.values()]
        coupled = [1] * len(fields) if scores else fields
        free = count * (sum(fields) + (sum(coupled) ** 2 - sum(k**2 for k in coupled)) // 2)
        mend = "Name fewer `variables`" + ", or state `couplings: ordinal`" * (max(coupled) > 1)
        limits.require(free, limits.PARAMETERS, "parameters", f"{mend}.")
        states, is_binary = family.network.states, max(fields) == 1
        if spec.likelihood == "exact":
            most, mend = limits.EXACT_ESTIMATE_STATES, "Use `likelihood: pseudo`."
            limits.require(states, most, "states for the exact likelihood", mend)
        cost = float(min(count * states, 10**30))
        if spec.likelihood != "pseudo" and family.blanks and states <= limits.EXACT_ESTIMATE_STATES:
            cost += sum(cost_in_states(family.network, own) for own in family._sample_states)
            if spec.likelihood == "exact":
                limits.require(int(cost), most, "states to sum over for the blanks", mend)
        if spec.likelihood != "auto":
            return family.replace(**dict.fromkeys(methods, spec.likelihood))
        if cost <= limits.EXACT_POSTERIOR_STATES and cost * free / count <= _AFFORDABLE:
            return family
        has_exact_modes = is_binary and not (family.blanks or scores)
        has_exact_modes &= cost <= limits.EXACT_ESTIMATE_STATES
        return family.replace(
            sampled_by="pseudo", estimated_by="exact" if has_exact_modes else "pseudo"
        )

    def _checked_answers(self) -> list[str]:
        """Refuses blanks that imputation cannot carry. Returns notices."""
        names, notices = np.array(list(self.levels), object), []
        for (group, rows), states in zip(self.samples.items(), self._sample_states, strict=True):
            where, is_blank = (
                f" with {self.spec.by} = {group}" * bool(self.spec.by),
                states == BLANK,
            )
            for name in names[is_blank.all(axis=0)]:
                raise InputError(f"Nobody{where} has answered {name}.")
            is_constant = ((states == states.max(axis=0)) | is_blank).all(axis=0)
            notices += [f"Everyone{where} answers {name} alike" for name in names[is_constant]]
            if not is_blank.any():
                continue
            share, *pair = least_answered(is_blank, masses(rows))
            both = (
                f"{share:.0%} of the rows{where} have answers to both {' and '.join(names[pair])}"
            )
            if share < _LEAST_ANSWERED and self.sampled_by == "pseudo":
                raise InputError(
                    f"Only {both}, too few to impute the rest. Leave one out, or name so few "
                    "`variables` that the likelihood is exact."
                )
            notices += [f"Only {both}"] * bool(share < _LEAST_ANSWERED)
        if (
            self.spec.cluster
            and self.sampled_by == "pseudo"
            and self._blank_share > _MOST_CLUSTERED
        ):
            raise InputError(
                f"Imputation does not know the clusters, so with {self._blank_share:.0%} of the "
                "cells blank the intervals would be too narrow. Name so few `variables` that the "
                "likelihood is exact, or state `incomplete: drop`."
            )
        return notices

    @property
    def _blank_share(self) -> float:
        return self.blanks / (self.n or 1) / len(self.levels)

    def _with_individual_blanks(self) -> Self:
        """Each individual's blanks are imputed by themselves."""
        counts = self.rows[COUNT].to_numpy()
        times = np.where((self._states(self.rows) == BLANK).any(axis=1), counts, 1).astype(int)
        cells = int(times.sum()) * len(self.network.owners)
        limits.require(cells, limits.CELLS, "cells to impute among", "Use `incomplete: drop`.")
        rows = self.rows.assign(**{COUNT: counts / times})
        return self.replace(rows=rows.iloc[np.arange(len(rows)).repeat(times)])

    def _problem(self) -> tuple[Self, Problem]:
        """With what the pseudo-likelihood has learned."""
        network, family, start, slopes = self._working_network(), self, None, None
        counts = [masses(rows) for rows in self.samples.values()]
        if self.sampled_by == "pseudo":
            prior_for = partial(self._default_prior, self._coordinates(network, 1))
            rng, pairs = (
                np.random.default_rng(0),
                list(zip(self._sample_states, counts, strict=True)),
            )
            found = [Pseudo.of(network, states, own, prior_for, rng) for states, own in pairs]
            filled = [
                own.states[s == BLANK].tolist() for own, (s, _) in zip(found, pairs, strict=True)
            ]
            family = self.replace(powers=[own.power for own in found], imputed=filled)
            start = np.concatenate([own.start for own in found])
            if self.blanks:
                from_user = self.network.conversion(network)
                slopes = np.hstack([own.imputations @ from_user for own in found])

        def likelihood_by(method: Method) -> Likelihood:
            parts: list[Likelihood] = []
            for states, own, power in zip(
                family._fitted_states, counts, family._powers, strict=True
            ):
                if method == "pseudo":
                    parts.append(Tempered(PseudoPairwise.of(network, states, own), power))
                elif (states == BLANK).any():
                    parts.append(IncompletePairwise.of(network, states, own))
                else:
                    parts.append(ExactPairwise.of(network, states, own))
            return reduce(Joint, parts)

        size = self.network.pairs.shape[1]
        empty = [self._with_empty_cells(states) for states in family._fitted_states]
        return family, Problem(
            likelihood_by(self.sampled_by),
            self._coordinates(network, len(counts)),
            np.zeros(len(counts) * network.pairs.shape[1]) if start is None else start,
            exact=None if self.sampled_by == self.estimated_by else likelihood_by("exact"),
            is_likelihood=self.estimated_by == "exact",
            has_common_scale=True,
            diverging=tuple(k * size + place for k, own in enumerate(empty) for place in own),
            has_posterior=self.sampled_by == "pseudo"
            or network.states <= limits.EXACT_POSTERIOR_STATES,
            imputations=slopes,
        )

    def _default_prior(self, coordinates: Coordinates, likelihood: Likelihood) -> Prior:
        """As a normal. So every prior is fitted to the same imputations, and can be compared."""
        problem = Problem(likelihood, coordinates, np.zeros(likelihood.size), has_common_scale=True)
        prior = choose_prior(problem, PairwiseSpec(), [])
        return prior.as_normal().with_scales(2**0.5 * prior.scales)

    def _coordinates(self, network: Network, count: int) -> Coordinates:
        width = len(self.levels) + 1
        is_field = np.tile(network.pairs[0] == 0, count)
        blocks = np.ravel_multi_index(tuple(network.owners[network.pairs] + 1), (width, width))
        binary = "each coupling as a log odds ratio (for binary variables, J in zero-one coding)"
        return Coordinates(
            sparse.block_diag([network.conversion(self.network)] * count, "csr"),
            is_field,
            np.where(is_field, "h", "J").astype(object),
            blocks=(blocks + width**2 * np.arange(count)[:, None]).ravel(),
            subject="the couplings" if self.scores else binary,
            intercepts="the fields as log-odds at the variables' means",
        )

    @property
    def _low(self) -> float:
        return -1.0 if self.spec.coding == "plus-minus" else 0.0

    @cached_property
    def network(self) -> Network:
        """In the codes that are reported.

        Those are the stated coding, and the zero-sum gauge for Potts; or scores and thresholds.
        """
        if self.scores:
            scores = [np.array(own, float)[:, None] for own in self.scores.values()]
            return _ordinal(scores, [np.eye(len(own))[:, 1:] for own in scores])
        binary = np.array([[self._low], [1.0]])
        return Network(
            tuple(binary if len(own) == 2 else np.eye(len(own)) for own in self.levels.values())
        )

    def _working_network(self) -> Network:
        """Codes that favour no label: any two levels are one unit apart, around the data's mean."""
        contrasts = [-helmert(levels).T for levels in self.network.levels]
        if not self.spec.prior.autoscale:
            pairs = zip(self.network.codes, contrasts, strict=True)
            free = tuple(own if len(own) == 2 else other for own, other in pairs)
            return self.network if self.scores else Network(free)
        codes = tuple(own / 2**0.5 for own in contrasts)
        if self.scores:
            codes = _ordinal([code[:, :1] for code in self.network.codes], list(codes)).codes
        means = self._means(codes)
        return Network(tuple(map(np.subtract, codes, means)), bool(self.scores))

    def _means(self, values: Any) -> list[Array]:
        """Over each variable's answers, of its array with a row a level."""
        counts = masses(self.rows)
        return [
            np.average(own[column], axis=0, weights=counts * (column != BLANK))
            for own, column in zip(values, self._states(self.rows).T, strict=True)
        ]

    def _states(self, rows: pd.DataFrame) -> Array:
        return np.column_stack([rows[name].cat.codes for name in self.levels])

    @cached_property
    def _sample_states(self) -> list[Array]:
        return [self._states(rows) for rows in self.samples.values()]

    @cached_property
    def _fitted_states(self) -> list[Array]:
        """With any imputed levels."""
        filled = [states.copy() for states in self._sample_states]
        for states, levels in zip(filled, self.imputed or (), strict=False):
            states[states == BLANK] = levels
        return filled

    @property
    def _powers(self) -> list[float]:
        return self.powers or [USUAL_POWER] * len(self.samples)

    @cached_property
    def blanks(self) -> int:
        if self.rows.empty:
            return 0
        return int(self.rows[COUNT].to_numpy() @ (self._states(self.rows) == BLANK).sum(axis=1))

    def _with_empty_cells(self, states: Array) -> list[int]:
        """A pair of labels that never occurs proves that ML does not exist."""
        if self.scores or (states == BLANK).any():
            return []
        cells = Network(tuple(np.eye(len(own)) for own in self.levels.values()))
        indicators = cells.encode(np.unique(states, axis=0))
        entry = np.searchsorted(self.network.owners, cells.owners)
        is_potts = np.append([len(own) > 2 for own in self.levels.values()], False)[cells.owners]
        entry += is_potts * (np.arange(len(entry)) - np.searchsorted(cells.owners, cells.owners))
        first, second = entry[cells.pairs[:, (indicators.T @ indicators)[tuple(cells.pairs)] == 0]]
        return np.unique(self.network.places[first, second]).tolist()

    def _name(self, method: Method) -> str:
        if method == "exact":
            return "the exact likelihood"
        return f"the {'calibrated' if self.scores else '½-tempered'} pseudo-likelihood"

    def _notices(self) -> list[str]:
        sampled, estimated = map(self._name, (self.sampled_by, self.estimated_by))
        notices = [f"This fit uses {sampled}"]
        if sampled != estimated:
            notices = [f"The posterior uses {sampled}; ML and MAP use {estimated}"]
        elif self.scores and self.powers:
            pairs = zip(self.powers, self.samples, strict=True)
            powers = (f"{own:.2f}" + f" for {group}" * bool(self.spec.by) for own, group in pairs)
            notices[0] += f", at the power {listing(powers)}"
        if self.blanks:
            how = f"imputed {IMPUTATIONS} times" if self.imputed else "summed over"
            notices.append(
                f"Blank answers ({self.blanks:,}, or "
                f"{self._blank_share:.1%} of the cells) are taken as "
                f"missing at random, and {how}"
            )
        if self._numbered is not None:
            notices.append(
                "These labels are numbers, whose order a Potts model ignores. If they are ordered, "
                "`couplings: ordinal` needs far fewer parameters"
            )
        return notices

    @cached_property
    def _numbered(self) -> Network | None:
        """A Potts model's variables as scores over the coding's range, if they are numbers."""
        if self.scores or max(self.network.levels) == 2:
            return None
        scores = []
        for own in self.levels.values():
            values = np.arange(2) if len(own) == 2 else pd.to_numeric(own, errors="coerce")
            if not (np.isfinite(values).all() and np.ptp(values)):
                return None
            scores.append(np.interp(values, [values.min(), values.max()], [self._low, 1])[:, None])
        return Network(tuple(scores))

    @cached_property
    def _entries(self) -> Array:
        """A name for each entry of the code vector."""
        names = []
        for name, own in self.levels.items():
            labels = [f"{name}={k}" for k in own]
            names.append(
                [name] if len(own) == 2 else [name, *labels[1:]] if self.scores else labels
            )
        return np.array(["", *itertools.chain(*names)], dtype=object)

    @property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(f"J[{a},{b}]", "J", group, is_coupling=True)
            if a
            else Parameter(f"h[{b}]", "h", group)
            for group in self.samples
            for a, b in self._entries[self.network.pairs].T
        ]

    def with_evidence(self, estimates: Array, errors: Array) -> Self:
        return self.replace(unshrunk=[estimates.tolist(), errors.tolist()])

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import networks, observations

        refuse_addition(self, add)
        every = pd.DataFrame(np.vstack(self._fitted_states), columns=list(self.levels))
        data = observations.observed_rows(every, "int64")[1]
        ends = np.cumsum([0, *map(len, self._fitted_states)])
        lams, logs = lam.reshape((len(self.samples), -1)), []
        for k, (states, power) in enumerate(zip(self._fitted_states, self._powers, strict=True)):
            if self.sampled_by == "pseudo":
                own = data[ends[k] : ends[k + 1]]
                logs.append(power * networks.pseudo_logs(own, self.network, lams[k]))
                continue
            cells = int(sizes_of(self.network, states).sum()) * len(self.network.owners)
            limits.require(cells, limits.CELLS // 10, "completed cells", "Use the native engine.")
            logs.append(networks.summed_logs(states, self.network, lams[k]))
        name = "pseudo_likelihood" if self.sampled_by == "pseudo" else "likelihood"
        networks.potential(name, np.concatenate(list(map(masses, self.samples.values()))), logs)

    def _described(self, networks: str) -> str:
        kind = "Ising" if set(self.network.levels) == {2} else "Potts"
        return (
            f"{'ordinal' if self.scores else kind} {networks} of "
            f"{counted(len(self.levels), 'variable')}, fitted to "
            f"{counted(self.n or 0, 'observation')} by {self._name(self.sampled_by)}."
        )

    def equation(self) -> str:
        if self.scores:
            return (
                "P(s) = exp(Σ hᵢ(sᵢ) + Σ Jᵢⱼ sᵢ sⱼ) / Z,  with scores s = 0, 1, 2, … and hᵢ(0) = 0"
            )
        binary = [f"{name} = {own[1]}" for name, own in self.levels.items() if len(own) == 2]
        low = "−1" if self.spec.coding == "plus-minus" else "0"
        codings = [f"s = 1 for {listing(binary, 3)}, else {low}"] * bool(binary)
        codings += ["indicators in the zero-sum gauge for three labels or more"] * (
            len(binary) < len(self.levels)
        )
        return f"P(s) = exp(Σ hᵢ sᵢ + Σ Jᵢⱼ sᵢ sⱼ) / Z,  {'; '.join(codings)}"


def _ordinal(scores: list[Array], fields: list[Array]) -> Network:
    """A binary item's score is its field too."""
    pairs = zip(scores, fields, strict=True)
    return Network(tuple(s if len(s) == 2 else np.hstack([s, own]) for s, own in pairs), True)
