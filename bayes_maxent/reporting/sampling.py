"""The sampler's diagnostics, drawn by ArviZ."""

from collections.abc import Callable
from typing import Any

import arviz_plots as azp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

from bayes_maxent.inference.draws import SAMPLE, statistics_of
from bayes_maxent.inference.importance import MAX_PARETO_K
from bayes_maxent.inference.verdict import MAX_R_HAT, MIN_ESS
from bayes_maxent.reporting import charts
from bayes_maxent.reporting.blocks import Block, Image, number
from bayes_maxent.reporting.canvas import BLUE, PANEL, RED, short
from bayes_maxent.reporting.wording import Words
from bayes_maxent.results.any_posterior import AnyPosterior
from bayes_maxent.results.fit import Fit

_MOST_TRACED = 4
_MOST_RANKED, _MOST_PAIRED = 2, 3
_BOOTSTRAP = (
    "Each draw gives the rows, or their clusters, random weights, draws any targets that were "
    "estimated, and follows the solution to first order. The draws are independent. They are "
    "widened for leverage and for few degrees of freedom, which is a frequentist correction."
)
_SUBJECTS = {azp.plot_trace: "trace", azp.plot_rank: "ranks", azp.plot_ess_evolution: "ESS"}


def sampling_blocks(fit: Fit | AnyPosterior) -> list[Block]:
    found, summary = fit.diagnostics, fit.summary()
    assert found is not None
    ess = summary[["ess_bulk", "ess_tail"]].min(axis=1).fillna(np.inf).to_numpy()
    worst = np.argsort(ess, kind="stable")[: min(_MOST_TRACED, np.isfinite(ess).sum())]
    which = (
        ""
        if len(summary) <= _MOST_TRACED
        else f" Shown are the {_MOST_TRACED} parameters with the lowest ESS."
    )
    if found.method == "importance":
        return [_importance(fit)]
    if found.method == "bootstrap":
        return [Block("The Bayesian bootstrap", reading=_BOOTSTRAP)]
    words = Words(fit.family).parameters if isinstance(fit, Fit) else {}
    names = {f"x{j}": short(words.get(summary.index[j], summary.index[j]), 48) for j in worst}
    tree, is_nuts = _tree(fit, worst), found.method == "nuts"
    facts = {
        "method": found.method,
        "chains × draws": f"{found.chains} × {found.draws:,}",
        f"largest R-hat (at most {MAX_R_HAT})": f"{found.max_r_hat:.4f}",
        f"smallest bulk ESS (at least {MIN_ESS})": found.min_ess_bulk,
        f"smallest tail ESS (at least {MIN_ESS})": found.min_ess_tail,
        "divergences (none allowed)": found.divergences if is_nuts else None,
        "draws at the depth limit (at most 1%)": found.max_depth_reached if is_nuts else None,
        "target acceptance": found.target_accept,
        "runs, retries included": found.attempts,
        "precision of the likelihood": found.precision,
    }

    def each(plot: Callable[..., Any], x: str, y: str, most: int) -> list[Image]:
        return [
            _arviz(plot, tree, name, x, y, var_names=[key])
            for key, name in list(names.items())[:most]
        ]

    blocks = [
        Block("Diagnostics", table=_facts(facts)),
        Block(
            "Trace",
            reading="One colour a chain. They should overlap as a band of noise, with no trend."
            + which,
            images=each(azp.plot_trace, "draw", "value", _MOST_TRACED),
        ),
        Block(
            "Ranks",
            reading=(
                "How far each chain's ranks are from uniform. Lines near zero mean that the "
                "chains agree; dark marks flag stretches where they may not. Shown are the "
                "parameters with the lowest ESS."
            ),
            images=each(azp.plot_rank, "fractional rank", "ECDF minus uniform", _MOST_RANKED)
            if found.chains > 1
            else [],
        ),
        Block(
            "Effective sample size",
            reading=(
                "What the draws are worth as independent ones. It should grow steadily, and end "
                f"above {MIN_ESS} for every parameter."
            ),
            images=[
                _arviz(
                    azp.plot_ess_evolution,
                    tree,
                    names[f"x{ess.argmin()}"],
                    "draws in all chains",
                    "ESS (blue bulk, orange tail)",
                    var_names=[f"x{ess.argmin()}"],
                    n_points=6,
                ),
                charts.scatter(
                    np.arange(len(ess)) + 1,
                    ess,
                    ("parameter number", "smaller of bulk and tail ESS"),
                    {"minimum": MIN_ESS},
                ),
            ],
        ),
    ]
    if "energy" in tree["sample_stats"]:
        reading = (
            "The two distributions should have similar widths, and each chain's BFMI should be "
            "above 0.3. If not, the sampler struggles to reach the tails."
        )
        blocks.append(Block("Energy", reading=reading, images=[_energy(tree)]))
    if len(names) > 1:
        reading = (
            "Each dot is a draw, and divergences are red. If they gather in one place, the "
            "sampler could not explore it."
        )
        blocks.append(
            Block(
                "Pairs",
                reading=reading,
                images=[_pairs(tree, dict(list(names.items())[:_MOST_PAIRED]))],
            )
        )
    return [block for block in blocks if block.images or block.table is not None]


def _facts(facts: dict[str, Any]) -> pd.DataFrame:
    stated = [(name, number(value)) for name, value in facts.items() if value is not None]
    return pd.DataFrame(stated, columns=["check", "value"])


def _importance(fit: Fit | AnyPosterior) -> Block:
    found = fit.diagnostics
    assert found is not None
    facts = {
        "draws": found.chains * found.draws,
        f"Pareto k of the weights (below {MAX_PARETO_K})": found.pareto_k,
        f"smallest bulk ESS (at least {MIN_ESS})": found.min_ess_bulk,
        f"smallest tail ESS (at least {MIN_ESS})": found.min_ess_tail,
        "precision of the likelihood": found.precision,
    }
    reading = (
        "The draws come from a normal approximation, and are resampled by their weights under "
        "the exact posterior. They are not chains, so they have no trace and no R-hat."
    )
    return Block("Importance sampling", "", reading, table=_facts(facts))


def _tree(fit: Fit | AnyPosterior, columns: Any) -> xr.DataTree:
    """Under plain names: ArviZ would take users' labels for code."""
    coords = dict(zip(SAMPLE, map(np.arange, fit.chains.shape), strict=False))
    groups = {
        "posterior": {f"x{j}": fit.chains[..., j] for j in columns},
        "sample_stats": statistics_of(fit.tree),
    }
    return xr.DataTree.from_dict(
        {
            group: xr.Dataset({name: (SAMPLE, values) for name, values in arrays.items()}, coords)
            for group, arrays in groups.items()
        }
    )


def _figure(
    plot: Callable[..., Any], tree: xr.DataTree, size: tuple[float, float], **options: Any
) -> Any:
    collection = plot(
        tree,
        backend="matplotlib",
        figure_kwargs={"figsize": size, "layout": "constrained"},
        **options,
    )
    figure = collection.viz["figure"].item()
    plt.close(figure)
    return figure


def _arviz(
    plot: Callable[..., Any], tree: xr.DataTree, title: str, x: str, y: str, **options: Any
) -> Image:
    figure = _figure(plot, tree, (PANEL[0], 2.3), **options)
    figure.axes[0].set(title=title, xlabel=x, ylabel=y)
    for line in figure.axes[0].lines:
        line.set(linewidth=0.5 if len(line.get_xdata()) > 500 else 1.1, alpha=0.8)
    return Image(figure, f"{y} against {x}, for {title}", f"{_SUBJECTS[plot]} of {title}")


def _energy(tree: xr.DataTree) -> Image:
    figure = _figure(azp.plot_energy, tree, (6, 2.6))
    figure.axes[0].set(title="", xlabel="BFMI", ylabel="chain")
    figure.axes[0].minorticks_off()
    figure.axes[0].set_yticks(tree["posterior"]["chain"].to_numpy())
    figure.axes[-1].set(xlabel="energy, less its mean", ylabel="density")
    return Image(figure, "Marginal and transition energy", "energy", is_wide=True)


def _pairs(tree: xr.DataTree, names: dict[str, str]) -> Image:
    dots = {"size": 3, "color": BLUE, "alpha": 0.25, "width": 0}
    visuals = {
        "scatter": dots,
        "divergence": "diverging" in tree["sample_stats"] and {"color": RED, "size": 12},
        "label": False,
    }
    size, labels = len(names), [short(name, 22) for name in names.values()]
    side = 1.5 + 1.5 * (size - 1)
    figure = _figure(
        azp.plot_pair,
        tree,
        (side + 1, side),
        var_names=list(names),
        marginal=False,
        visuals=visuals,
    )
    grid = figure.add_gridspec(size - 1, size - 1)
    for axes in list(figure.axes):
        row, column = axes.get_subplotspec().rowspan[0], axes.get_subplotspec().colspan[0]
        if column >= row:
            axes.remove()
            continue
        axes.set_subplotspec(grid[row - 1, column])
        axes.set(xlabel=labels[column] * (row == size - 1), ylabel=labels[row] * (column == 0))
        axes.locator_params(nbins=2)
    return Image(figure, "Pairs of parameters, with divergences marked", "pairs", is_wide=True)
