"""What the maxent and the exact generative model share: densities on a stated support."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader, as_numbers
from bayes_maxent.data.observations import complete, individuals, refuse_codes
from bayes_maxent.data.study import COUNT, masses, weights_of, with_bookkeeping
from bayes_maxent.families.base import Addition, Family, refuse_addition
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.families.density.supports.reading import AnySupport, rows_on
from bayes_maxent.families.density.supports.states import StateTable
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.spec import Spec
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.spread import spanned

LOG_Z_ERROR = 0.01  # the most that quadrature may move the log-likelihood
_JOINT_POINTS = 60


def observations(
    support: Support, reader: Reader, spec: Spec, more: dict[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """Complete rows, with `more` columns, that keep all of the support's labels, seen or not."""
    needed = {*support.design.kinds, *(support.base.kinds if support.base else ())}
    located = rows_on(support, reader)
    located = located[[name for name in located if name in needed or reader.table.has(name)]]
    located = with_bookkeeping(located, reader, spec)
    if support.is_continuous and spec.missing is None:
        refuse_codes(reader, located)
    rows, notices = complete(located.assign(**more))
    labels = {name: levels for name, levels in support.kinds.items() if levels and name in rows}
    return rows.assign(**{n: rows[n].cat.set_categories(v) for n, v in labels.items()}), notices


class OnSupport(Family):
    support: AnySupport

    @property
    def approximates_z(self) -> bool:
        return not self.support.is_listed

    def observe_states(self, lams: Any, classes: Any, add: Addition | None) -> None:
        """In the PyMC model: each row, from the density with its class's row of `lams`."""
        from bayes_maxent.backends import observations

        refuse_addition(self, add)
        support, design = self.support, self.support.design
        limits.require(
            (self.n or 0) * len(design.names),
            limits.CELLS,
            "individuals × features",
            "Give `moments`.",
        )
        rows = individuals(self.rows, limits.CELLS)
        names = [name for name in support.kinds if name in rows]
        observations.density(
            as_numbers(rows[names]),
            pd.DataFrame(design.matrix(rows), columns=design.names),
            support.log_base(rows),
            support.in_user_units(np.zeros(len(design.names))),
            lams,
            classes,
            lambda lam, n, rng: as_numbers(support.draw(lam, n, rng)[names]).to_numpy(),
        )
        observations.weigh(weights_of(rows))


def log_density(support: Support, centre: Array, lams: Array) -> Callable[[Array], Array]:
    """A function from rows of `terms` to (rows, rows of `lams`)."""
    log_z = support.in_user_units(centre).normalizers(lams)[0]

    def evaluate(terms: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return (terms[:, 1:] - centre) @ lams.T - log_z + terms[:, :1]

    return evaluate


def terms(support: Support, rows: pd.DataFrame) -> Array:
    """For each state: the log of the base measure, then the features."""
    design = support.design
    offsets = design.keeping(design.offsets).matrix(rows).sum(axis=1)
    return np.column_stack([support.log_of_base(rows) + offsets, design.matrix(rows)])


def marginals(
    support: Support,
    estimates: Estimates,
    lams: Array,
    rows: pd.DataFrame,
    shares: Array | None = None,
) -> pd.DataFrame:
    """Each variable's distribution beside the data's. `lams` follow the rows of the stack.

    With `shares`, each of those is that mixture of so many rows of `lams`.
    """
    names = [name for name in support.kinds if name in support.design.kinds or support.kinds[name]]
    tables = []
    for name in names if isinstance(support, StateTable) else support.kinds:
        if shares is None:
            values, heights = support.marginal(name, lams)
        else:  # the last λ sets the range, and 0 gives the whole support
            values, heights = support.marginal(name, np.pad(lams, ((0, 1), (0, 0))))
            heights = heights[:, :-1].reshape(len(values), -1, len(shares)) @ shares
        is_density = support.is_density(name)
        table = estimates.summarize(heights)
        table["observed"] = (
            _observed(rows, name, values, is_density) if name in rows and len(rows) else np.nan
        )
        kind = "density" if is_density else "probability"
        tables.append(labelled(table, variable=name, value=values.astype(object), kind=kind))
    return pd.concat(tables, ignore_index=True)


def joint(support: Support, estimates: Estimates, centre: Array) -> pd.DataFrame:
    """Of the first two variables, summed over any others."""
    pair, states, volume = list(support.design.inputs)[:2], support.nodes, 1.0
    if not support.is_listed:
        axes = {}
        for name in support.kinds:
            values = support.marginal(name, estimates.centre[None])[0]
            if support.is_density(name):
                count = (
                    _JOINT_POINTS if name in pair else int(400 ** (1 / (len(support.kinds) - 1)))
                )
                values = np.linspace(values[0], values[-1], count)
                volume *= 1 if name in pair else values[1] - values[0]
            axes[name] = (
                pd.Categorical(values, support.kinds[name]) if support.kinds[name] else values
            )
        states = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    heights = np.exp(log_density(support, centre, estimates.stack)(terms(support, states)))
    by = [states[name].reset_index(drop=True) for name in pair]
    totals = volume * pd.DataFrame(heights).groupby(by).sum()
    places = {
        key: totals.index.get_level_values(k)
        for k, key in enumerate(("first_value", "second_value"))
    }
    kind = "density" if support.is_continuous else "probability"
    return labelled(
        estimates.summarize(totals.to_numpy()), first=pair[0], second=pair[1], **places, kind=kind
    )


def _observed(rows: pd.DataFrame, name: str, values: Array, is_density: bool) -> Array:
    shares = pd.Series(masses(rows) / masses(rows).sum())
    if not is_density:
        return shares.groupby(rows[name].to_numpy()).sum().reindex(values, fill_value=0).to_numpy()
    bins = int(np.clip(3 * rows[COUNT].sum() ** (1 / 3), 5, 50))
    half_step = (values[1] - values[0]) / 2
    per_bin = -(-len(values) // bins)
    edges = np.append(values[::per_bin] - half_step, values[-1] + half_step)
    heights = np.histogram(rows[name], edges, weights=shares)[0] / np.diff(edges)
    return np.repeat(heights, per_bin)[: len(values)]


def shape_statistics(rows: pd.DataFrame, names: list[str], prefix: str = "") -> dict[str, float]:
    """Of individuals: quantiles and shape for numbers, and shares for labels."""
    found: dict[str, float] = {}
    for name in names[:4]:
        column = rows[name]
        if column.dtype == "category":
            shares = column.value_counts(normalize=True, sort=False).head(6)
            found |= {
                f"{prefix}share of {name} = {level}": share for level, share in shares.items()
            }
            continue
        values = column.to_numpy()
        low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
        measures = {"mean": values.mean(), "SD": column.std(), "skewness": column.skew()}
        measures |= {"5th percentile": low, "median": middle, "95th percentile": high}
        measures |= {"minimum": values.min(), "maximum": values.max()}
        found |= {f"{prefix}{measure} of {name}": value for measure, value in measures.items()}
    return found


def fitted_statistics(design: Design, states: pd.DataFrame, names: list[str]) -> list[str]:
    """Those of `shape_statistics` that a density with these features is bound to match."""
    states, fitted = states.sample(min(len(states), 5000), random_state=0), list[str]()
    features = np.column_stack([np.ones(len(states)), design.matrix(states)])
    for name in names[:4]:
        column = states[name]
        if (
            column.nunique() <= features.shape[1]
            and spanned(features, pd.get_dummies(column).to_numpy(float)).all()
        ):
            fitted += shape_statistics(states, [name])
        elif column.dtype != "category":
            deviations = (column - column.mean()).to_numpy()[:, None]
            degree = np.logical_and.accumulate(spanned(features, deviations ** [1, 2, 3])).sum()
            fitted += [f"{measure} of {name}" for measure in ("mean", "SD", "skewness")[:degree]]
    return fitted
