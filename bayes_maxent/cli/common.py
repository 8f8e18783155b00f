"""What the commands share: their arguments, loading a fit, and printing."""

import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayes_maxent.errors import InputError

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


def say(*messages: str) -> None:
    for message in messages:
        print(message, file=sys.stderr)


def load_any(path: Path, output: Path | None, suffix: str = ".csv") -> Fit | AnyPosterior:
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


def _spare_data(fitted: Fit | Fits | AnyPosterior, output: Path | None) -> None:
    """A saved fit knows its files' names, though not where they now lie."""
    names = [Path(own).name for own in fitted.spec.files()] if hasattr(fitted, "spec") else []
    if output and output.name in names and output.exists():
        raise InputError(
            f"The output {str(output)!r} is named like the model's data. Choose another name."
        )


def load(path: Path, output: Path | None, suffix: str = ".csv") -> Fit:
    from bayes_maxent.results.fit import Fit

    if not isinstance(fitted := load_any(path, output, suffix), Fit):
        raise InputError(
            f"{path.name} holds another model's draws, so only `summary` and `report` take it. "
            "For a table, use `summary -o FILE.csv`."
        )
    return fitted


def load_some(path: Path, output: Path | None, suffix: str = ".csv") -> Fit | Fits:
    """A fit, or a folder of them."""
    if not path.is_dir():
        return load(path, output, suffix)
    from bayes_maxent.files import check_output
    from bayes_maxent.results.fits import Fits

    if output:
        check_output(output, [path / "fits.json"], suffix)
    _spare_data(fits := Fits(path), output)
    return fits


def say_caveats(fit: Fit | Fits | AnyPosterior) -> None:
    is_doubtful = not fit.ok or bool(getattr(fit, "caveat", ""))
    say(*[fit.verdict] * is_doubtful, *(f"{remark}." for remark in fit.remarks()))
    warnings.filterwarnings("ignore", message="DO NOT TRUST")


def show(table: pd.DataFrame, as_json: bool, output: Path | None) -> None:
    from bayes_maxent.data.export import write_csv

    if output:
        write_csv(table, output)
    if as_json:
        print(table.to_json(orient="records", indent=1))
    else:
        print(table.to_string(index=False, float_format="{:.4g}".format))
