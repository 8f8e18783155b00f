"""The commands that ask something of a fit."""

import json
from pathlib import Path
from typing import Annotated

import typer

from bayes_maxent.cli.common import (
    FitOrFolder,
    OptionalOutput,
    Output,
    Probability,
    app,
    load,
    load_any,
    load_some,
    say,
    say_caveats,
    show,
)
from bayes_maxent.errors import InputError, listing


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
        say_caveats(own := load_some(fit_file, output))
        return show(own.quantity(quantity.replace("-", "_"), prob), as_json, output)
    if fit_file.is_dir():
        say_caveats(own := load_some(fit_file, output))
        return show(own.summary(prob), as_json, output)
    fitted = load_any(fit_file, output)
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
        say_caveats(fitted := load(fit_file, output, ".tif"))
        bands = fitted.predict_map(rows, output, prob, draws, **options)
        say(f"Wrote {output}, with the bands {listing(bands)}.")
    else:
        say_caveats(some := load_some(fit_file, output))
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
    say_caveats(fitted := load_some(fit_file, output, ".tif"))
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
    say_caveats(fitted := load_some(fit_file, output))
    if not (keys or fitted.spec.questions):
        raise InputError('This fit has no questions. Ask one, such as "parameters: a / b".')
    table = fitted.ask(**{"prob": prob} | keys) if keys else fitted.quantity("answers", prob)
    show(table, as_json, output)


@app.command()
def weights(
    fit_file: FitOrFolder,
    output: Output,
    replicates: Annotated[int, typer.Option(min=0, help="Add so many replicate weights.")] = 0,
) -> None:
    """Write a reweighting's weights, one for each row of its table, in order."""
    import pandas as pd

    from bayes_maxent.data.export import write_csv

    say_caveats(fitted := load_some(fit_file, output))
    own = fitted.weights()
    table = pd.DataFrame({"row": range(1, len(own) + 1), "weight": own})
    if replicates:
        names = [f"replicate_{number}" for number in range(1, replicates + 1)]
        table = table.join(pd.DataFrame(fitted.replicate_weights(replicates), columns=names))
        say("An estimate's variance is 4 times that of its replicates: Fay's method, rho = 0.5.")
    write_csv(table, output)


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
    fits = {name: load(path, output) for name, path in zip(names, fit_files, strict=True)}
    table = comparison.compare(fits)
    say(*(f"{name}: {remark}." for name, fitted in fits.items() for remark in fitted.remarks()))
    if output:
        write_csv(table, output)
    print(
        comparison.conclusion(table),
        table.to_string(index=False, float_format="{:.1f}".format),
        sep="\n\n",
    )
