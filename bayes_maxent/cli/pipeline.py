"""The commands that start and run a project, and its hidden steps."""

from pathlib import Path

import typer

from bayes_maxent.cli.common import FitOrFolder, ModelFile, Output, app, load_any


@app.command()
def init(folder: Path) -> None:
    """Start a project with example models."""
    from bayes_maxent.workflow.launch import start_project

    start_project(folder)
    print(f"Started a project in {folder}. Inside it, run: bayes-maxent run --cores 2")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context) -> None:
    """Turn ./models into ./reports. Further options go to Snakemake."""
    from bayes_maxent.workflow.launch import run_pipeline

    run_pipeline(context.args)


@app.command(hidden=True)
def plan(model_file: ModelFile, folder: Path) -> None:
    """The pipeline's first step for a model with `each`: which fits are due, in which batches."""
    from bayes_maxent.scripts import read_own_model

    read_own_model(model_file).in_folder(folder).plan()


@app.command(hidden=True)
def batch(model_file: ModelFile, folder: Path, number: int) -> None:
    from bayes_maxent.manifest import MANIFEST, Manifest
    from bayes_maxent.scripts import read_own_model

    values = Manifest.read(folder / MANIFEST).batches[number]
    read_own_model(model_file).in_folder(folder).fit_values(values)


@app.command(hidden=True)
def publish(model_file: ModelFile, source: FitOrFolder) -> None:
    """Write summary.csv and report.html beside a fit, or into a folder of fits."""
    from bayes_maxent.reporting import pages

    if source.is_dir():
        from bayes_maxent.scripts import read_own_model

        pages.publish(read_own_model(model_file).in_folder(source).finish(), source)
    else:
        pages.publish(load_any(source, None), source.parent)


@app.command(hidden=True)
def index(names: list[str], output: Output) -> None:
    """The pipeline's last step: list the models whose results lie beside the output."""
    from bayes_maxent.reporting.index import write_index

    write_index(names, output)
