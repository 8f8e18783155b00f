"""A maxent distribution on the rows of a sample: raking, entropy balancing and refinement."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_maxent import limits
from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, PLACE, SHARE, TREATED, masses, unpacked
from bayes_maxent.data.tables import release_text
from bayes_maxent.errors import InputError, counted
from bayes_maxent.families.base import Addition, Family, Prepared, refuse_addition
from bayes_maxent.families.distributions import affordable
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.families.measured import UNMET, entropy_weight, measured_problem, trade_off
from bayes_maxent.families.reweight.influence import REPLICATE_STEP, Influence, effective_size
from bayes_maxent.families.reweight.means import FEWEST_UNITS, Reweighted
from bayes_maxent.families.reweight.reading import Reading, outcome_values, outcomes_of
from bayes_maxent.families.reweight.solution import Matching, classic, solve
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.likelihoods.inexact import Measured
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.spec import ReweightSpec
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.scaling import Scaling

_FEWEST_DF = 9
_POOR_OVERLAP, _HEAVY = 0.15, 0.1  # the effective size's share; one individual's of the weight
_MOST_DOMAINS = 200


class Reweight(Family):
    spec: ReweightSpec
    design: Design
    matched: list[str]  # every feature, also those that the design's determine
    means: list[float]  # their targets
    table_length: int
    solution: list[float] | None = None  # λ, if the targets are to be met exactly
    precision_root: list[list[float]] | None = None  # of the design's targets, if they have errors

    @classmethod
    def prepare(cls, spec: ReweightSpec, sources: Sources) -> Prepared:
        read = Reading.of(spec, sources)
        release_text()
        rows, notices = read.rows, read.notices
        facts: dict[str, Any] = {"matched": read.design.names, "table_length": read.length}
        if read.covariance is not None:
            return cls._measured(spec, read, facts)
        if spec.has_stated_prior:
            raise InputError("Targets without errors are met exactly, so λ takes no prior.")
        is_own = rows[TREATED].to_numpy() == 0 if spec.treatment else np.ones(len(rows), bool)
        own = rows if is_own.all() else rows[is_own]
        matching, lam, shares = classic(read.design, own, read.means, spec.cap)
        if weightless := int((shares == 0).sum()):
            notices.append(
                f"The targets leave no room for {counted(weightless, 'row')}, whose weight is 0"
            )
        rows = rows.assign(**{SHARE: np.bincount(np.flatnonzero(is_own), shares, len(rows))})
        facts |= {"means": matching.means.tolist(), "solution": lam.tolist()}
        return Prepared(cls(spec=spec, rows=rows, design=matching.design, **facts), None, notices)

    @classmethod
    def _measured(cls, spec: ReweightSpec, read: Reading, facts: dict[str, Any]) -> Prepared:
        if spec.cap:
            raise InputError("With errors, `theta` keeps the weights even. Remove `cap`.")
        design, means, transform, points, root = Matching.of(
            read.design, read.rows, read.means, read.covariance
        )
        assert root is not None
        facts |= {"means": means.tolist(), "precision_root": root.tolist()}
        family = cls(spec=spec, rows=read.rows, design=design, **facts)
        scaling = Scaling(
            family._targets, transform, np.linalg.norm(np.linalg.inv(transform), axis=0)
        )
        subject = "the coefficients of features orthonormalized under the base weights"
        exact = solve(points)
        problem = measured_problem(
            spec,
            Measured(points, np.linalg.solve(transform, root.T).T),
            scaling.coordinates(design, subject=subject),
            exact.theta if exact.is_balanced and not exact.vanishing.any() else None,
            np.zeros(points.size),
        )
        return Prepared(family, problem, read.notices)

    @cached_property
    def _targets(self) -> Array:
        return np.array([self.means[self.matched.index(name)] for name in self.design.names])

    @cached_property
    def _treated(self) -> Array:
        if TREATED not in self.rows:
            return np.zeros(len(self.rows))
        return (own := masses(self.rows) * self.rows[TREATED].to_numpy()) / own.sum()

    @cached_property
    def _base(self) -> Array:
        return (own := masses(self.rows) * (self._treated == 0)) / own.sum()

    @cached_property
    def _scaled(self) -> tuple[Array, Array]:
        """The features less their targets, over their sizes; and those sizes."""
        matrix = self.design.matrix(self.rows)
        matrix -= self._targets
        sizes = np.sqrt(np.einsum("ij,ij,i->j", matrix, matrix, self._base))
        matrix /= sizes
        # Where memory counts, single precision is ample for the width of an interval.
        return matrix.astype(np.float32) if matrix.size > 20_000_000 else matrix, sizes

    def _likelihood(self) -> Measured:
        """Of λ · the features' sizes."""
        features, sizes = self._scaled
        zero, logs = np.zeros((1, len(sizes))), np.log(self._base)
        points = Points(np.ones(1), zero, features.astype(float), logs)
        return Measured(points, np.array(self.precision_root) * sizes)

    def _shares_at(self, lams: Array) -> Array:
        features, sizes = self._scaled
        energies = features @ (lams * sizes).T.astype(features.dtype)
        return softmax(energies + np.log(self._base)[:, None], axis=0)

    def _shares(self, estimates: Estimates) -> Array:
        """The classic solution's."""
        if self.solution:
            return self.rows[SHARE].to_numpy()
        return self._shares_at(estimates.stack[1:2])[:, 0]

    def _influence(self, estimates: Estimates) -> Influence:
        return self._exact_influence if self.solution else self._new_influence(estimates)

    @cached_property
    def _exact_influence(self) -> Influence:
        return self._new_influence(Estimates(np.array(self.solution), None, np.empty((0, 0))))

    def _new_influence(self, estimates: Estimates) -> Influence:
        (features, sizes), shares, ridge = self._scaled, self._shares(estimates), np.zeros(1)
        if not self.solution:
            likelihood = self._likelihood()
            weight = entropy_weight(likelihood, estimates.stack[1] * sizes)
            ridge = weight * np.linalg.inv(likelihood.root.T @ likelihood.root)
        is_free = self._relative(shares) < (self.spec.cap or np.inf) * (1 - 1e-9)
        found = Influence(self.rows, features, shares, is_free, self._treated, self.spec.n, ridge)
        if found.design_df < _FEWEST_DF:
            sampled = f"The clusters of {self.spec.cluster}" if self.spec.cluster else "The rows"
            raise InputError(
                f"{sampled} leave {found.design_df:.0f} degrees of freedom, and intervals need "
                f"{_FEWEST_DF}. For the weights alone, add `sampler: {{method: none}}`."
            )
        arms = found.counts(np.column_stack([shares > 0, self._treated > 0]))
        if self.spec.treatment and arms.min() < FEWEST_UNITS:
            raise InputError(
                f"One arm has only {counted(arms.min(), 'cluster' if self.spec.cluster else 'row')}"
                f", and intervals need {FEWEST_UNITS}. For the weights alone, add "
                "`sampler: {method: none}`."
            )
        return found

    def _relative(self, shares: Array) -> Array:
        """Each individual's weight, with a mean of 1 over the reweighted ones."""
        counts = self.rows[COUNT].to_numpy()
        return shares / counts * (counts @ (self._treated == 0))

    def resampled(self, draws: int) -> Array:
        rng = np.random.default_rng(self.spec.sampler.seed)
        moves = self._exact_influence.of_coefficients(draws, rng) / self._scaled[1]
        return np.array(self.solution) + moves

    def weights(self, estimates: Estimates, replicates: int) -> Array:
        """As (rows of the table, 1 + replicates)."""
        size = self.table_length * replicates
        limits.require(size, limits.CELLS // 5, "rows × replicates", "Ask for fewer replicates.")
        shares = (self._shares(estimates) + self._treated)[:, None]
        if replicates:
            rng = np.random.default_rng(self.spec.sampler.seed)
            others = self._influence(estimates).replicates(replicates, rng)
            if not self.solution:
                if not len(estimates.draws):
                    raise InputError("With errors, replicate weights need a posterior.")
                drawn = self._shares_at(rng.choice(estimates.draws, replicates))
                centre = drawn.mean(axis=1, keepdims=True)
                others *= (centre + REPLICATE_STEP * (drawn - centre)) / (shares + 1e-300)
                others /= others.sum(axis=0)
            shares = np.hstack([shares, others])
        counts, is_treated = self.rows[COUNT].to_numpy(), self._treated > 0
        totals = np.where(is_treated, counts @ is_treated, counts @ ~is_treated)
        found = np.full((self.table_length, 1 + replicates), np.nan)
        found[self.rows[PLACE].to_numpy().astype(int)] = shares * (totals / counts)[:, None]
        return found

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import observations

        refuse_addition(self, add)
        features, means = self.design.matrix(self.rows), self._targets[None]
        points = Points(np.ones(1), means, features, np.log(self._base))
        observations.summaries(Measured(points, np.array(self.precision_root)), lam)

    @property
    def parameters(self) -> list[Parameter]:
        return self.design.parameters()

    @property
    def main_design(self) -> Design:
        return self.design

    @property
    def has_observations(self) -> bool:
        return False

    def description(self) -> str:
        spec, counts = self.spec, self.rows[COUNT].to_numpy()
        source = f"{counted(len(self.matched), 'target')} with errors"
        if spec.treatment:
            treated = self.rows[spec.treatment][self._treated > 0].iloc[0]
            return (
                f"{counted(counts @ (self._treated == 0), 'control')}, reweighted to match the "
                f"{counts @ (self._treated > 0):,.0f} with {spec.treatment} = {treated} in "
                f"{counted(len(self.matched), 'feature')}{self._design_in_words()}."
            )
        if self.solution:
            source = counted(len(self.matched), "target") + " from a population" * bool(
                spec.population
            )
            source += f", estimated from {spec.n:,} others" if spec.n else ", taken as exact"
        return f"{counted(counts.sum(), 'row')}, reweighted to {source}{self._design_in_words()}."

    def _design_in_words(self) -> str:
        spec = self.spec
        parts = {
            f"base weights in {spec.sampling_weights}": spec.sampling_weights,
            f"clustered by {spec.cluster}": spec.cluster,
            f"stratified by {spec.strata}": spec.strata,
            f"no weight above {spec.cap or 0:g} times the mean": spec.cap,
        }
        stated = [words for words, key in parts.items() if key]
        return f" ({'; '.join(stated)})" * bool(stated)

    def without_ml(self, diverging: str) -> str:
        return UNMET if self.precision_root else super().without_ml(diverging)

    def equation(self) -> str:
        capped = ", up to the cap" * bool(self.spec.cap)
        return f"weight = base weight · exp(λ · f) / Z(λ){capped},  f = ({self.design.listed()})"

    def caveat(self, estimates: Estimates) -> str:
        row = self.effective_size(estimates).iloc[0]
        heaviest = row["largest"] / row["rows"]
        if row["after"] < _POOR_OVERLAP * row["before"] or (
            heaviest > _HEAVY and row["largest"] > 3
        ):
            return (
                f" But the overlap is poor: {row['rows']:,.0f} rows are worth {row['after']:,.0f} "
                f"once weighted, and one has {heaviest:.1%} of the weight."
            )
        return ""

    @property
    def printed(self) -> list[str]:
        wanted = ("effects", "outcomes", "effective_size")
        return [name for name in wanted if name in self.quantities()]

    def quantities(self) -> list[str]:
        has_outcomes = bool(outcomes_of(self.spec))
        return [
            *["effects", "effect_ratios"] * bool(has_outcomes and self.spec.treatment),
            *["outcomes"] * has_outcomes,
            *("target_balance", "effective_size", "weight_spread"),
            *["trade_off"] * (not self.solution),
        ]

    def _reweighted(self, estimates: Estimates) -> Reweighted:
        if not self.solution:
            estimates = affordable(estimates, len(self.rows))
        influence = cache(partial(self._influence, estimates))
        shares, shares_at = self._shares(estimates), None if self.solution else self._shares_at
        states, seed = unpacked(self.rows), self.spec.sampler.seed
        return Reweighted(estimates, states, shares, self._treated, influence, seed, shares_at)

    def distributions(
        self, estimates: Estimates, cuts: Sequence[float], by: list[str]
    ) -> Reweighted:
        found, treatment = self._reweighted(estimates), self.spec.treatment
        levels, names = [""], [name for name in by if name != treatment]
        if names:
            for name in (name for name in names if name not in found.states):
                raise InputError(
                    f"The fit has not kept a column {name!r}. Put this question in the model's "
                    "`questions`, and fit it again."
                )
            grouped = found.states[names].groupby(names, observed=True, dropna=False)
            codes, cells = (
                grouped.ngroup().to_numpy(),
                grouped.size().index.to_frame().to_numpy(object),
            )
            limits.require(len(cells), _MOST_DOMAINS, "levels to split by", "Use coarser columns.")
            levels = [
                ", ".join(f"{own:g}" if isinstance(own, float) else own for own in cell)
                for cell in cells
            ]
            found = replace(found, domains=codes[:, None] == np.arange(len(cells)))
        if treatment:
            arms = [self.rows[treatment][own > 0].iloc[0] for own in (self._base, self._treated)]
            levels = [", ".join(filter(None, [arm, level])) for arm in arms for level in levels]
            names = [treatment, *names]
        labels = {"by": [", ".join(names)] * len(levels), "level": levels} if names else {}
        return replace(found, labels=labels)

    def _outcome_table(self, estimates: Estimates, contrast: Any) -> pd.DataFrame:
        """`contrast` takes the reweighted means and the treated rows'."""
        values, found = outcome_values(self.spec, self.rows), self._reweighted(estimates)
        plain = replace(found, estimates=estimates.thinned(0), shares=self._base, shares_at=None)
        with np.errstate(invalid="ignore", divide="ignore"):
            before = contrast(*plain.means(values.to_numpy()))[:, 0]
            table = found.estimates.summarize(contrast(*found.means(values.to_numpy())))
        names, levels = zip(*values.columns, strict=True)
        labels = {"outcome": names} | ({"level": levels} if any(levels) else {})
        return labelled(table, **labels, before=before)

    def outcomes(self, estimates: Estimates) -> pd.DataFrame:
        """The mean of each outcome, or the share of each of its levels, before and after."""
        return self._outcome_table(estimates, lambda own, treated: own)

    def effects(self, estimates: Estimates) -> pd.DataFrame:
        """The treated rows' mean less that of the reweighted controls: the ATT."""
        return self._outcome_table(estimates, lambda own, treated: treated - own)

    def effect_ratios(self, estimates: Estimates) -> pd.DataFrame:
        """The same as a ratio, for outcomes that are never negative; and as one of odds."""
        values = outcome_values(self.spec, self.rows)
        kinds = {
            "ratio": (lambda own, treated: treated / own, values.min() >= 0),
            "odds ratio": (
                lambda own, treated: treated / (1 - treated) * (1 - own) / own,
                (values.isin([0, 1]) | values.isna()).all(),
            ),
        }
        tables = [
            labelled(self._outcome_table(estimates, contrast)[applies.to_numpy()], scale=scale)
            for scale, (contrast, applies) in kinds.items()
        ]
        table = pd.concat(tables, ignore_index=True)
        return table.assign(mean=table["mean"].where(np.isfinite(table["mean"])))

    def target_balance(self, estimates: Estimates) -> pd.DataFrame:
        """Each feature's mean before and after; and their gaps from its target, in its SDs."""
        design, weights = self.design.keeping(self.matched), [self._base, self._shares(estimates)]

        def sums(part: slice) -> Array:
            gaps, (base, shares) = design.matrix(self.rows.iloc[part]) - self.means, weights
            return np.array([base[part] @ gaps, shares[part] @ gaps, base[part] @ gaps**2])

        parts = slices(len(self.rows), len(self.means), 10_000_000)
        before, after, squares = np.split(sum(threaded(sums, parts), np.zeros(1)).ravel(), 3)
        sds = np.sqrt((squares - before**2).clip(0))
        after[np.abs(after) < 1e-7 * sds] = 0
        columns = {"target": self.means, "before": before + self.means, "after": after + self.means}
        sds[sds == 0] = 1
        table = pd.DataFrame(columns | {"gap_before": before / sds, "gap_after": after / sds})
        if self.precision_root:
            errors = np.linalg.norm(np.linalg.inv(self.precision_root), axis=1)
            errors = pd.Series(errors, self.design.names).reindex(self.matched)
            table.insert(1, "error", errors.to_numpy())
        return labelled(table, feature=self.matched)

    def effective_size(self, estimates: Estimates) -> pd.DataFrame:
        """How many equal weights the rows are worth; and the extremes, where the mean is 1."""
        shares, is_own = self._shares(estimates), self._treated == 0
        weights = self._relative(shares)[is_own]
        row = {
            "rows": int(self.rows[COUNT].to_numpy() @ is_own),
            "before": effective_size(self.rows, self._base),
            "after": effective_size(self.rows, shares),
            "smallest": weights.min(),
            "largest": weights.max(),
        }
        return pd.DataFrame([row])

    def weight_spread(self, estimates: Estimates) -> pd.DataFrame:
        """The share of the rows, and of the weight, in bands of the weight."""
        shares, is_own = self._shares(estimates), self._treated == 0
        weights, counts = self._relative(shares)[is_own], self.rows[COUNT].to_numpy()[is_own]
        low, high = max(weights.min(), 0.01) / 1.02, weights.max() * 1.02
        edges, weights = np.geomspace(low, high, 25), weights.clip(low)
        rows, weight = (
            np.histogram(weights, edges, weights=w)[0] for w in (counts, shares[is_own])
        )
        columns = {"from": edges[:-1], "to": edges[1:], "share_of_rows": rows / counts.sum()}
        return pd.DataFrame(columns | {"share_of_weight": weight})

    def trade_off(self, estimates: Estimates) -> pd.DataFrame:
        """How closely the classic solution follows the targets, at each θ."""
        return trade_off(self._likelihood(), estimates.stack[1] * self._scaled[1])

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "A reweighting does not model its rows, so it cannot predict, simulate or "
            "cross-validate them. Its results are `weights`, and the quantity `outcomes`."
        )

    predictor = units = simulator = statistics = _refuse
