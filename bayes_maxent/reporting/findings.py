"""One presenter for each quantity that a fit can have, chosen by the quantity's name."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayes_maxent.errors import counted
from bayes_maxent.reporting import charts, groups, networks, reweighting
from bayes_maxent.reporting.answers import answers
from bayes_maxent.reporting.blocks import (
    Block,
    best_estimate,
    clarity,
    number,
    readable,
    with_interval,
)

type Presenter = Callable[[pd.DataFrame, float], Block]

_BOTH_EFFECTS = (
    " A population-averaged effect is the mean over all groups, and a conditional one is that in a "
    "typical group."
)


def _strongest(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that are most clearly not zero, if there are too many to draw."""
    return table.loc[clarity(table).nlargest(charts.MOST_INTERVALS).index.sort_values()]


def distribution(table: pd.DataFrame, prob: float) -> Block:
    images, peaks, best = [], [], best_estimate(table)
    for variable, own in list(table.groupby("variable", sort=False))[:6]:
        series = dict(list(own.groupby("class", sort=False))) if "class" in own else {"": own}
        is_density = own["kind"].iloc[0] == "density"
        images.append(charts.curves(series, variable, own["kind"].iloc[0], is_density))
        for name, curve in list(series.items())[:3]:
            top, where = curve.loc[curve[best].idxmax()], f" in {name}" if name else ""
            if not is_density:
                peaks.append(
                    f"The likeliest {variable}{where} is {number(top['value'])}, with probability "
                    f"{with_interval(top, prob)}"
                )
                continue
            heights = np.pad(curve[best].to_numpy(), 1)
            is_peak = (
                (heights[1:-1] > heights[:-2])
                & (heights[1:-1] >= heights[2:])
                & (heights[1:-1] > 0.1 * heights.max())
            )
            peaks.append(
                f"The density of {variable}{where} peaks near "
                f"{' and '.join(map(number, curve['value'][is_peak]))}"
            )
    is_short = len(table) <= 40
    return Block(
        "The distribution",
        ". ".join(peaks[:3]) + ".",
        "The fitted density or probability of each variable"
        + (f"; bands and bars are {prob:.0%} intervals." if best == "mean" else "."),
        images,
        readable(table.drop(columns="kind"), prob) if is_short else None,
    )


def joint_distribution(table: pd.DataFrame, prob: float) -> Block:
    best, (first, second, kind) = best_estimate(table), table.iloc[0][["first", "second", "kind"]]
    heights = table.pivot(index="second_value", columns="first_value", values=best).fillna(0)
    top = table.loc[table[best].idxmax()]
    finding = (
        f"The joint {kind} is highest {'near' if kind == 'density' else 'at'} {first} = "
        f"{number(top['first_value'])} and {second} = {number(top['second_value'])}."
    )
    image = charts.surface(heights.rename_axis(index=second, columns=first), kind)
    return Block(
        "The joint distribution", finding, f"The fitted {kind}; darker is likelier.", [image]
    )


def entropy(table: pd.DataFrame, prob: float) -> Block:
    parts = [f"{row['quantity']} is {with_interval(row, prob)}" for _, row in table.iterrows()]
    reading = "Entropy measures how spread out the distribution is, relative to any base measure."
    if "multi-information" in set(table["quantity"]):
        reading += " Multi-information is how much lower it is than for independent variables."
    if "corrected" in table and table.pop("corrected").all():
        reading += (
            " The posterior figures are corrected for the bias of a finite sample; ML and MAP "
            "are not."
        )
    return Block(
        "Entropy", f"In nats, the {', and the '.join(parts)}.", reading, table=readable(table, prob)
    )


def moments(table: pd.DataFrame, prob: float) -> Block:
    finding = ""
    if table["lower"].notna().any():
        inside = table["target"].between(table["lower"], table["upper"]).sum()
        finding = (
            f"The {prob:.0%} interval of the fitted mean holds {inside} of "
            f"{counted(len(table), 'target')}."
        )
    return Block(
        "Target and fitted moments",
        finding,
        "Maximum likelihood matches each target exactly; the interval shows how firmly it "
        "is known.",
        table=readable(table, prob),
    )


def convergence(table: pd.DataFrame, prob: float) -> Block:
    paths = dict(list(table.groupby("solver", sort=False)))
    ends = [
        f"{name} {'took' if path['gap'].iloc[-1] <= 1e-8 else 'had not finished after'} "
        f"{counted(len(path) - 1, 'iteration')}"
        for name, path in paths.items()
    ]
    series = {
        name: (path["iteration"], path["gap"].clip(lower=1e-12), None)
        for name, path in paths.items()
    }
    reading = (
        "The largest gap between a target and its fitted moment, in standard deviations. A line "
        "that falls sooner is a faster solver."
    )
    return Block(
        "Solvers",
        f"To match the moments, {', '.join(ends)}.",
        reading,
        [charts.lines(series, "iteration", "gap")],
    )


def step_effects(table: pd.DataFrame, prob: float) -> Block:
    has_groups = "effect" in table
    points = (table[table["effect"] == table["effect"].iloc[0]] if has_groups else table).copy()
    points.loc[:, "ml":"upper"] *= 100
    largest = points[best_estimate(table)].abs().sort_values(ascending=False).index
    leading = points.loc[largest].drop_duplicates("variable").head(3)
    shown = _strongest(points)
    labels = [f"{v}: {c}" for v, c in zip(shown["variable"], shown["change"], strict=True)]
    if table["response"].nunique() > 1:
        labels = [
            f"{r.split(' = ', 1)[1][:-1]}: {label}"
            for r, label in zip(shown["response"], labels, strict=True)
        ]
    reading = (
        "How the predicted probability differs when every row takes the stated step, on average"
        f"{' over the population of groups' * has_groups}. These are associations, not causes."
    )
    return Block(
        "Effects of a step",
        " ".join(_step_sentence(row, prob) for _, row in leading.iterrows()),
        reading,
        [charts.intervals(shown, labels, "change in probability (percentage points)")],
        readable(table, prob),
    )


def _step_sentence(row: pd.Series, prob: float) -> str:
    variable, response, change = row["variable"], row["response"], row["change"]
    size = with_interval(row, prob, " percentage points")
    turns = row[["peak", "trough"]].dropna().sort_values()
    if turns.empty:
        return f"For {variable}: {change}, {response} differs by {size}."
    course = ", then ".join(
        f"{'rises' if kind == 'peak' else 'falls'} until about {number(place)}"
        for kind, place in turns.items()
    )
    return (
        f"Along {variable}, {response} {course} and then "
        f"{'falls' if turns.index[-1] == 'peak' else 'rises'}; on average, {change[1:]} more "
        f"changes it by {size}."
    )


def marginal_effects(table: pd.DataFrame, prob: float) -> Block:
    reading = (
        "The slope of the probability per unit, or its difference between levels, averaged over "
        "the rows. Where a curve bends, a whole step differs from its slope."
    ) + _BOTH_EFFECTS * ("effect" in table)
    shown = readable(table.drop(columns="typical_change"), prob)
    return Block("Average marginal effects", reading=reading, table=shown)


def odds_ratios(table: pd.DataFrame, prob: float) -> Block:
    reading = (
        "The factor on the odds for one unit of a feature, the others held fixed. A ratio of 1 "
        "means no association."
    )
    if has_groups := "effect" in table:
        reading += (
            " These are conditional: they compare rows of the same group, and lie further from 1 "
            "than the population-averaged ratios would."
        )
    alone = table[table["stands_alone"]]
    if len(alone) == len(table):
        table = table.drop(columns="stands_alone")
    else:
        reading += (
            " A term of a curve or an interaction does not stand alone: it is only in the table, "
            "and its ratio holds where the other terms are zero."
        )
    if alone.empty:
        return Block("Odds ratios", reading=reading, table=readable(table, prob))
    logs = np.log(alone.loc[:, "ml":"upper"].clip(1e-300, 1e300))
    shown, top = alone.loc[_strongest(logs).index], alone.loc[clarity(logs).idxmax()]
    finding = (
        f"The clearest {'conditional ' * has_groups}odds ratio is {with_interval(top, prob)}, for "
        f"{top['feature']}."
    )
    if alone["lower"].notna().any():
        clear = ((alone["lower"] > 1) | (alone["upper"] < 1)).sum()
        finding = (
            f"For {clear} of {counted(len(alone), 'odds ratio')}, the interval excludes 1. "
            f"{finding}"
        )
    plot = charts.intervals(shown, shown["feature"], "odds ratio (logarithmic axis)", 1, log=True)
    return Block("Odds ratios", finding, reading, [plot], readable(table, prob))


def response_curves(table: pd.DataFrame, prob: float) -> Block:
    images, top = [], 1.03 * table.loc[:, "ml":"upper"].max(axis=None)
    for variable, own in table.groupby("variable", sort=False):
        series = {
            r.split(" = ", 1)[-1].removesuffix(")"): curve
            for r, curve in own.groupby("response", sort=False)
        }
        y = own["response"].iloc[0] if len(series) == 1 else "probability"
        images.append(charts.curves(series, variable, y, own["kind"].iloc[0] == "curve", top))
    course = (
        "The prediction along one variable, with the others at their median or commonest value."
    )
    if table["response"].iloc[0].startswith("suitability"):
        course = (
            "The mean suitability of the sites near each value, as the other variables are there."
        )
    reading = (
        f"{course} Bands are {prob:.0%} intervals; a wide one means few data there."
    ) + " The curves are conditional: those of a typical group." * ("effect" in table)
    return Block("Response curves", reading=reading, images=images)


def class_shares(table: pd.DataFrame, prob: float) -> Block:
    return Block(
        "Class shares",
        reading="The probability of each class before its features are seen.",
        table=readable(table, prob),
    )


def implied_coefficients(table: pd.DataFrame, prob: float) -> Block:
    reading = (
        "The logistic regression that Bayes' rule makes of the class densities, against the "
        "reference class. It is right only if those densities are."
    )
    return Block("Implied logistic coefficients", reading=reading, table=readable(table, prob))


def suitability(table: pd.DataFrame, prob: float) -> Block:
    best = best_estimate(table)
    images = [charts.site_map(table, table[best], "suitability", "viridis", with_presences=True)]
    found, rest = (table[best][table["presence"] == value].median() for value in (True, False))
    finding = (
        f"The median suitability is {number(found)} at presences and {number(rest)} in the "
        "background."
    )
    if table["lower"].notna().any():
        width = table["upper"] - table["lower"]
        images.append(
            charts.site_map(
                table, width, f"width of the {prob:.0%} interval", "magma_r", with_presences=False
            )
        )
        finding += (
            f" At presences, the {prob:.0%} interval is typically "
            f"{number(width[table['presence']].median())} wide."
        )
    return Block(
        "Maps",
        finding,
        "Suitability at the nearest training site. Trust it least where the map of the interval's "
        "width is dark.",
        images,
    )


def importance(table: pd.DataFrame, prob: float) -> Block:
    top = table.iloc[0]
    finding = (
        f"The model leans most on {top['variable']}: shuffling it lowers AUC by "
        f"{with_interval(top, prob)}."
    )
    reading = (
        "How much worse presences are ranked when one variable is shuffled. Correlated variables "
        "share their importance."
    )
    return Block(
        "Variable importance",
        finding,
        reading,
        [charts.intervals(table, table["variable"], "drop in AUC")],
    )


def validation(table: pd.DataFrame, prob: float) -> Block:
    means = table[["auc", "boyce", "omission"]].mean()
    finding = (
        f"Over {counted(len(table), 'held-out fold')}, AUC averages {means['auc']:.3f}, the Boyce "
        f"index {number(means['boyce'], 2)} and omission {means['omission']:.0%}."
    )
    reading = (
        "AUC is 0.5 by chance, and the Boyce index 0. Omission is the share of held-out "
        "presences outside the range that should hold nine in ten, so about 10% is ideal. A site "
        "with a label that its training fold lacks is unpredictable, and not scored."
    )
    return Block(
        "Validation",
        finding,
        reading,
        table=readable(table.rename(columns={"auc": "AUC", "boyce": "Boyce index"}), prob),
    )


PRESENTERS: dict[str, Presenter] = {
    presenter.__name__: presenter
    for presenter in (
        answers,
        joint_distribution,
        distribution,
        entropy,
        moments,
        convergence,
        step_effects,
        marginal_effects,
        odds_ratios,
        response_curves,
        class_shares,
        implied_coefficients,
        networks.item_edges,
        networks.edges,
        networks.edge_evidence,
        networks.evidence_sensitivity,
        networks.centrality,
        networks.outranking,
        networks.edge_differences,
        networks.overall_strength,
        suitability,
        importance,
        validation,
        groups.variance_components,
        groups.intraclass_correlation,
        groups.group_effects,
        reweighting.effects,
        reweighting.effect_ratios,
        reweighting.outcomes,
        reweighting.target_balance,
        reweighting.effective_size,
        reweighting.weight_spread,
        reweighting.trade_off,
    )
}
