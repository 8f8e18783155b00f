"""The commands that write a page, a figure or a table for people."""

from pathlib import Path
from typing import Annotated

import typer

from bayes_maxent.cli.common import (
    FitFile,
    FitOrFolder,
    Output,
    Probability,
    app,
    load,
    load_any,
    load_some,
    say_caveats,
)
from bayes_maxent.errors import InputError


@app.command()
def report(fit_file: FitOrFolder, output: Output, prob: Probability = 0.9) -> None:
    """Write a fit's report as one HTML page."""
    from bayes_maxent.reporting import pages

    fitted = (load_some if fit_file.is_dir() else load_any)(fit_file, output, ".html")
    say_caveats(fitted)
    pages.report(fitted, output, prob, may_fork=True)


@app.command()
def plot(
    fit_file: FitOrFolder,
    name: Annotated[str | None, typer.Argument(help="Without one, the names are listed.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=".pdf, .svg or .png")
    ] = None,
    prob: Probability = 0.9,
) -> None:
    """Write one of the report's figures."""
    from bayes_maxent.reporting import figures

    if bool(name) != bool(output):
        raise InputError(
            "Give a plot's name and a file, as in `odds_ratios -o odds.pdf`; or neither."
        )
    say_caveats(fitted := load_some(fit_file, output, ""))
    if name and output:
        figures.write(fitted, name, output, prob)
    else:
        print(*fitted.plots, sep="\n")


@app.command()
def table(
    fit_file: FitFile,
    name: Annotated[str, typer.Argument(help="Or a quantity, such as odds_ratios.")] = "parameters",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=".md, .tex or .xlsx")
    ] = None,
    prob: Probability = 0.9,
) -> None:
    """Write a table for a paper; without a file, print it as Markdown."""
    from bayes_maxent.reporting.paper import Paper

    paper = Paper.of(fitted := load(fit_file, output, ""), name, prob)
    say_caveats(fitted)
    if output:
        paper.write(output, fitted.inputs)
    else:
        print(paper.markdown(), end="")
