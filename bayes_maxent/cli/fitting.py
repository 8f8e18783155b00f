"""The commands that start from a model."""

import json
import warnings
from pathlib import Path
from typing import Annotated

import typer

from bayes_maxent.cli.common import ModelFile, Output, app, load, say, say_caveats
from bayes_maxent.errors import InputError


@app.command()
def fit(model_file: ModelFile, output: Output) -> None:
    """Fit a model, save it, and print the verdict and the estimates.

    With `each`, the output is a folder, which also gets an overview and any maps.
    """
    from bayes_maxent.api import Model
    from bayes_maxent.files import check_output
    from bayes_maxent.scripts import read_model, sample_pymc

    model = read_model(model_file)
    if isinstance(model, Model) and model.spec.is_many:
        from bayes_maxent.reporting.pages import publish

        publish(fits := model.in_folder(output).fit(), output)
        print(fits.text(most_rows=60))
        return say(f"Open {output / 'report.html'}")
    check_output(output, model.files() if isinstance(model, Model) else [model_file], ".nc")
    warnings.filterwarnings("ignore", message="DO NOT TRUST")  # the verdict is printed below
    fitted = model.fit() if isinstance(model, Model) else sample_pymc(model, model_file.stem)
    fitted.save(output)
    print(fitted.text(most_rows=60))


@app.command()
def simulate(
    source: Annotated[Path, typer.Argument(metavar="FIT.nc|MODEL.yaml")],
    output: Output,
    n: Annotated[
        int | None, typer.Option("-n", "--n", help="Rows; by default as many as were fitted.")
    ] = None,
    lam: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set λ; the rest is 0.")
    ] = None,
    given: Annotated[
        str | None, typer.Option(help="The class, for an exact generative fit.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 1,
) -> None:
    """Draw a data set from a fit's posterior, or at a given λ."""
    from bayes_maxent.data.export import write_csv
    from bayes_maxent.scripts import read_own_model

    try:
        values = {
            name: float(value) for name, _, value in (item.rpartition("=") for item in lam or [])
        }
    except ValueError:
        raise InputError("Write each --lam as NAME=VALUE, such as face=0.4.") from None
    if source.suffix.lower() in (".yaml", ".yml", ".py"):
        if not values:
            raise InputError("A model file has no λ of its own. Give it with --lam, or name a fit.")
        model = read_own_model(source)
        write_csv(model.simulate(values, n, seed=seed, given=given), output, model.files())
    else:
        fitted = load(source, output)
        say_caveats(fitted)
        write_csv(fitted.simulate(n, values or None, seed, given), output)


@app.command()
def calibrate(
    model_file: ModelFile,
    output: Output,
    replications: int = 200,
    power: Annotated[
        float, typer.Option(help="Raise the likelihood to a power, to see it fail.")
    ] = 1.0,
) -> None:
    """Check by simulation that a model's intervals cover, and write an HTML page."""
    from bayes_maxent.files import check_output
    from bayes_maxent.reporting import pages
    from bayes_maxent.scripts import read_own_model

    model = read_own_model(model_file)
    check_output(output, model.files(), ".html")
    result = model.calibrate(replications=replications, power=power)
    pages.report(result, output)
    print(
        result.verdict(),
        result.summary.to_string(index=False, float_format="{:.3f}".format, max_rows=60),
        sep="\n\n",
    )


@app.command()
def study(output: Output, replications: Annotated[int, typer.Option(min=5)] = 200) -> None:
    """Compare the Monte Carlo and exact generative fits by simulation, and write an HTML page."""
    from bayes_maxent.checks.study import run_study
    from bayes_maxent.files import check_output
    from bayes_maxent.reporting import pages

    check_output(output, suffix=".html")
    pages.report(run_study(replications), output)


@app.command()
def schema() -> None:
    """Print the JSON Schema of model files."""
    from bayes_maxent.model_file import json_schema

    print(json.dumps(json_schema(), indent=1, ensure_ascii=False))
