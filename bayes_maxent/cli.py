"""The command line. Each command imports what it needs, so that start-up stays short."""

import gc
import io
import json
import os
import signal
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayes_maxent.errors import InputError, listing

if TYPE_CHECKING:
    import pandas as pd

    from bayes_maxent.results.any_posterior import AnyPosterior
    from bayes_maxent.results.fit import Fit
    from bayes_maxent.results.fits import Fits

app = typer.Typer(
    help="Maximum-entropy models: the NUTS posterior beside MAP and maximum likelihood.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL.yaml|MODEL.py")]
FitFile = Annotated[Path, typer.Argument(metavar="FIT.nc")]
FitOrFolder = Annotated[Path, typer.Argument(metavar="FIT.nc|FOLDER")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
OptionalOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help="Also write a CSV file.")
]
Probability = Annotated[float, typer.Option(help="The probability of each equal-tailed interval.")]


def _say(*messages: str) -> None:
    for message in messages:
        print(message, file=sys.stderr)


def _load_any(path: Path, output: Path | None, suffix: str = ".csv") -> "Fit | AnyPosterior":
    """For a command that writes `output`, which must not be one of its inputs."""
    from dataclasses import replace

    from bayes_maxent.files import check_output
    from bayes_maxent.results import storage
    from bayes_maxent.results.any_posterior import of_tree

    if (path / "fits.json").exists():
        raise InputError(f"This takes a single fit, such as {path / 'fits' / 'NAME' / 'fit.nc'}.")
    if output:
        check_output(output, [path], suffix)
    fitted = replace(of_tree(storage.read(path), path.name), inputs=[path])
    _spare_data(fitted, output)
    return fitted


def _spare_data(fitted: "Fit | Fits | AnyPosterior", output: Path | None) -> None:
    """A saved fit knows its files' names, though not where they now lie."""
    names = [Path(own).name for own in fitted.spec.files()] if hasattr(fitted, "spec") else []
    if output and output.name in names and output.exists():
        raise InputError(
            f"The output {str(output)!r} is named like the model's data. Choose another name."
        )


def _load(path: Path, output: Path | None, suffix: str = ".csv") -> "Fit":
    from bayes_maxent.results.fit import Fit

    if not isinstance(fitted := _load_any(path, output, suffix), Fit):
        raise InputError(
            f"{path.name} holds another model's draws, which have a summary and a report."
        )
    return fitted


def _load_some(path: Path, output: Path | None, suffix: str = ".csv") -> "Fit | Fits":
    """A fit, or a folder of them."""
    if not path.is_dir():
        return _load(path, output, suffix)
    from bayes_maxent.files import check_output
    from bayes_maxent.results.fits import Fits

    if output:
        check_output(output, [path / "fits.json"], suffix)
    _spare_data(fits := Fits(path), output)
    return fits


def _caveats(fit: "Fit | Fits | AnyPosterior") -> None:
    is_doubtful = not fit.ok or bool(getattr(fit, "caveat", ""))
    _say(*[fit.verdict] * is_doubtful, *(f"{remark}." for remark in fit.remarks()))
    warnings.filterwarnings("ignore", message="DO NOT TRUST")


def _show(table: "pd.DataFrame", as_json: bool, output: Path | None) -> None:
    from bayes_maxent.data.export import write_csv

    if output:
        write_csv(table, output)
    if as_json:
        print(table.to_json(orient="records", indent=1))
    else:
        print(table.to_string(index=False, float_format="{:.4g}".format))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("bayes-maxent"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    cores: Annotated[int | None, typer.Option(min=1, help="The most cores to use.")] = None,
) -> None:
    if cores:
        os.environ["BAYES_MAXENT_CORES"] = str(cores)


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
        return _say(f"Open {output / 'report.html'}")
    check_output(output, model.files() if isinstance(model, Model) else [model_file], ".nc")
    warnings.filterwarnings("ignore", message="DO NOT TRUST")  # the verdict is printed below
    fitted = model.fit() if isinstance(model, Model) else sample_pymc(model, model_file.stem)
    fitted.save(output)
    print(fitted.text(most_rows=60))


@app.command()
def summary(
    fit_file: FitOrFolder,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    quantity: Annotated[
        str | None, typer.Option(help="Print a derived table, such as odds_ratios.")
    ] = None,
    output: OptionalOutput = None,
    prob: Probability = 0.9,
) -> None:
    """Print ML, MAP and the posterior side by side."""
    from bayes_maxent.data.export import write_csv
    from bayes_maxent.results.printing import summary_file

    if quantity:
        _caveats(own := _load_some(fit_file, output))
        return _show(own.quantity(quantity.replace("-", "_"), prob), as_json, output)
    if fit_file.is_dir():
        _caveats(own := _load_some(fit_file, output))
        return _show(own.summary(prob), as_json, output)
    fitted = _load_any(fit_file, output)
    table = summary_file(fitted, prob)
    if output:
        write_csv(table, output)
    print(json.dumps(fitted.to_dict(prob), indent=1) if as_json else fitted.text(prob))


@app.command()
def predict(
    fit_file: FitOrFolder,
    rows: Annotated[Path, typer.Argument(metavar="ROWS", help="A table; or layers, for a map.")],
    output: Output,
    prob: Probability = 0.9,
    draws: Annotated[
        int | None, typer.Option(min=20, help="Use only this many posterior draws.")
    ] = None,
    layers: Annotated[
        Path | None, typer.Option(help="Presence: a folder of layers to read at ROWS' coordinates.")
    ] = None,
    scale: Annotated[str | None, typer.Option(help="Presence: cloglog, logistic or raw.")] = None,
    clamp: Annotated[
        bool | None, typer.Option(help="Presence: clip to the training range.")
    ] = None,
    blanks: Annotated[
        bool | None, typer.Option("--blanks", help="Networks: the probabilities of blank answers.")
    ] = None,
) -> None:
    """Predict new rows, with intervals."""
    from bayes_maxent.data.export import write_csv
    from bayes_maxent.files import RASTER_DRIVERS, check_output

    is_map = rows.is_dir() or rows.suffix.lower() in RASTER_DRIVERS
    if layers and is_map:
        raise InputError("With --layers, ROWS must be a table of coordinates, not a folder.")
    if not rows.is_dir():
        check_output(output, [rows])
    stated = {"output": scale, "clamp": clamp, "blanks": blanks}
    options = {key: value for key, value in stated.items() if value is not None}
    if is_map:
        _caveats(fitted := _load(fit_file, output, ".tif"))
        bands = fitted.predict_map(rows, output, prob, draws, **options)
        _say(f"Wrote {output}, with the bands {listing(bands)}.")
    else:
        _caveats(some := _load_some(fit_file, output))
        write_csv(some.predict(rows, prob, draws, layers, **options), output)


@app.command("map")
def map_range(
    fit_file: FitOrFolder,
    layers: Annotated[Path, typer.Argument(help="A folder of layers, or a file of bands.")],
    output: Output,
    future: Annotated[Path | None, typer.Option(help="Other layers: map the change.")] = None,
    study_area: Annotated[
        Path | None, typer.Option(help="GeoJSON, a raster mask, or everywhere.")
    ] = None,
    omission: Annotated[
        float, typer.Option(help="The share of presences that a range may leave out.")
    ] = 0.1,
    threshold: Annotated[float | None, typer.Option(help="Or a fixed suitability.")] = None,
    prob: Probability = 0.9,
    draws: Annotated[int, typer.Option(min=20)] = 200,
) -> None:
    """Map a species' range, or the richness of many, and print the ranges' sizes."""
    _caveats(fitted := _load_some(fit_file, output, ".tif"))
    options = {"omission": omission, "threshold": threshold, "prob": prob, "draws": draws}
    sizes = fitted.map_range(layers, output, future, study_area, **options)
    print(sizes.to_string(index=False, float_format="{:,.1f}".format))


@app.command()
def ask(
    fit_file: FitOrFolder,
    question: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY: VALUE]...", help='Such as "contrast: {urban: [no, yes]}".'),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    output: OptionalOutput = None,
    prob: Probability = 0.9,
) -> None:
    """Answer a question, written as in a model file; without one, the model's own questions."""
    from bayes_maxent.files import check_output
    from bayes_maxent.model_file import read_keys

    keys = read_keys("\n".join(question), "The question") if question else {}
    if output and isinstance(keys.get("rows"), str):
        check_output(output, [keys["rows"]])
    _caveats(fitted := _load_some(fit_file, output))
    if not (keys or fitted.spec.questions):
        raise InputError('This fit has no questions. Ask one, such as "parameters: a / b".')
    table = fitted.ask(**{"prob": prob} | keys) if keys else fitted.quantity("answers", prob)
    _show(table, as_json, output)


@app.command()
def weights(
    fit_file: FitOrFolder,
    output: Output,
    replicates: Annotated[int, typer.Option(min=0, help="Add so many replicate weights.")] = 0,
) -> None:
    """Write a reweighting's weights, one for each row of its table, in order."""
    import pandas as pd

    from bayes_maxent.data.export import write_csv

    _caveats(fitted := _load_some(fit_file, output))
    own = fitted.weights()
    table = pd.DataFrame({"row": range(1, len(own) + 1), "weight": own})
    if replicates:
        names = [f"replicate_{number}" for number in range(1, replicates + 1)]
        table = table.join(pd.DataFrame(fitted.replicate_weights(replicates), columns=names))
        _say("An estimate's variance is 4 times that of its replicates: Fay's method, rho = 0.5.")
    write_csv(table, output)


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
    _caveats(fitted := _load_some(fit_file, output, ""))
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

    paper = Paper.of(fitted := _load(fit_file, output, ""), name, prob)
    _caveats(fitted)
    if output:
        paper.write(output, fitted.inputs)
    else:
        print(paper.markdown(), end="")


@app.command()
def report(fit_file: FitOrFolder, output: Output, prob: Probability = 0.9) -> None:
    """Write a fit's report as one HTML page."""
    from bayes_maxent.reporting import pages

    fitted = (_load_some if fit_file.is_dir() else _load_any)(fit_file, output, ".html")
    _caveats(fitted)
    pages.report(fitted, output, prob, may_fork=True)


@app.command()
def compare(
    fit_files: Annotated[list[Path], typer.Argument(metavar="FIT.nc...")],
    output: OptionalOutput = None,
) -> None:
    """Rank fits to the same data by leave-one-out cross-validation."""
    from bayes_maxent.data.export import write_csv
    from bayes_maxent.results import comparison

    namings = (
        [p.stem for p in fit_files],
        [p.parent.name for p in fit_files],
        list(map(str, fit_files)),
    )
    names = next((names for names in namings if len(set(names)) == len(names)), namings[-1])
    fits = {name: _load(path, output) for name, path in zip(names, fit_files, strict=True)}
    table = comparison.compare(fits)
    _say(*(f"{name}: {remark}." for name, fitted in fits.items() for remark in fitted.remarks()))
    if output:
        write_csv(table, output)
    print(
        comparison.conclusion(table),
        table.to_string(index=False, float_format="{:.1f}".format),
        sep="\n\n",
    )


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
        fitted = _load(source, output)
        _caveats(fitted)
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


@app.command()
def init(folder: Path) -> None:
    """Start a project with example models."""
    from bayes_maxent.workflow.project import start_project

    start_project(folder)
    print(f"Started a project in {folder}. Inside it, run: bayes-maxent run --cores 2")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context) -> None:
    """Turn ./models into ./reports. Further options go to Snakemake."""
    from bayes_maxent.workflow.project import run_pipeline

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
        pages.publish(_load_any(source, None), source.parent)


@app.command(hidden=True)
def index(names: list[str], output: Output) -> None:
    """The pipeline's last step: list the models whose results lie beside the output."""
    from bayes_maxent.reporting.index import write_index

    write_index(names, output)


def main() -> None:
    # Importing allocates many objects that never die; collecting often only wastes time.
    gc.set_threshold(200_000, 20, 20)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    warnings.showwarning = lambda message, *_, **__: _say(f"{str(message).rstrip('.')}.")
    for stream in (sys.stdout, sys.stderr):  # λ and users' labels fit no older code page
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    status: object = 0
    try:
        app(prog_name="bayes-maxent")
    except SystemExit as stop:
        status = stop.code
    except InputError as error:
        _say(f"Error: {error}")
        status = 2
    except (OSError, MemoryError) as error:
        _say(f"Error: {error or 'There is not enough memory.'}")
        status = 1
    sys.stdout.flush()
    os._exit(status if isinstance(status, int) else 0)  # skips half a second of teardown
