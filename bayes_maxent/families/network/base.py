"""What one network and several groups' share: their variables, codes and parameters."""

import itertools
from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import open_data
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, masses
from bayes_maxent.errors import counted, listing
from bayes_maxent.families.base import Addition, Family, Prepared, refuse_addition
from bayes_maxent.families.network.feasibility import Method, affordable_methods, checked_answers
from bayes_maxent.families.network.preparation import ordinal_network, problem_of
from bayes_maxent.families.network.pseudo import IMPUTATIONS, USUAL_POWER
from bayes_maxent.families.network.variables import in_order, read_variables
from bayes_maxent.likelihoods.blanks import sizes_of
from bayes_maxent.likelihoods.networks import BLANK, Network
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.spec import PairwiseSpec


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
        notices += checked_answers(family)
        fitted, problem = problem_of(family)
        if not problem.has_posterior:
            notices.append(
                "There is no posterior: with the exact likelihood, NUTS runs up to 2^24 states"
            )
        return Prepared(fitted, problem, [*notices, *fitted._notices()])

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
        sampled_by, estimated_by = affordable_methods(family)
        return family.replace(sampled_by=sampled_by, estimated_by=estimated_by)

    @property
    def blank_share(self) -> float:
        return self.blanks / (self.n or 1) / len(self.levels)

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
            return ordinal_network(scores, [np.eye(len(own))[:, 1:] for own in scores])
        binary = np.array([[self._low], [1.0]])
        return Network(
            tuple(binary if len(own) == 2 else np.eye(len(own)) for own in self.levels.values())
        )

    def means_of(self, values: Any) -> list[Array]:
        """Over each variable's answers, of its array with a row a level."""
        counts = masses(self.rows)
        return [
            np.average(own[column], axis=0, weights=counts * (column != BLANK))
            for own, column in zip(values, self.states_of(self.rows).T, strict=True)
        ]

    def states_of(self, rows: pd.DataFrame) -> Array:
        return np.column_stack([rows[name].cat.codes for name in self.levels])

    @cached_property
    def sample_states(self) -> list[Array]:
        return [self.states_of(rows) for rows in self.samples.values()]

    @cached_property
    def fitted_states(self) -> list[Array]:
        """With any imputed levels."""
        filled = [states.copy() for states in self.sample_states]
        for states, levels in zip(filled, self.imputed or (), strict=False):
            states[states == BLANK] = levels
        return filled

    @property
    def likelihood_powers(self) -> list[float]:
        return self.powers or [USUAL_POWER] * len(self.samples)

    @cached_property
    def blanks(self) -> int:
        if self.rows.empty:
            return 0
        return int(self.rows[COUNT].to_numpy() @ (self.states_of(self.rows) == BLANK).sum(axis=1))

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
                f"{self.blank_share:.1%} of the cells) are taken as "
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
        every = pd.DataFrame(np.vstack(self.fitted_states), columns=list(self.levels))
        data = observations.observed_rows(every, "int64")[1]
        ends = np.cumsum([0, *map(len, self.fitted_states)])
        lams, logs = lam.reshape((len(self.samples), -1)), []
        for k, (states, power) in enumerate(
            zip(self.fitted_states, self.likelihood_powers, strict=True)
        ):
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
