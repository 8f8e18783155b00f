"""The command line. Each command imports what it needs, so that start-up stays short."""

import gc
import io
import os
import signal
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from bayes_maxent.cli import fitting, pipeline, results, showing  # noqa: F401  (they add their commands)
from bayes_maxent.cli.common import app, say
from bayes_maxent.errors import InputError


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


def main() -> None:
    # Importing allocates many objects that never die; collecting often only wastes time.
    gc.set_threshold(200_000, 20, 20)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    warnings.showwarning = lambda message, *_, **__: say(f"{str(message).rstrip('.')}.")
    for stream in (sys.stdout, sys.stderr):  # λ and users' labels fit no older code page
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    status: object = 0
    try:
        app(prog_name="bayes-maxent")
    except SystemExit as stop:
        status = stop.code
    except InputError as error:
        say(f"Error: {error}")
        status = 2
    except (OSError, MemoryError) as error:
        say(f"Error: {error or 'There is not enough memory.'}")
        status = 1
    sys.stdout.flush()
    os._exit(status if isinstance(status, int) else 0)  # skips half a second of teardown
