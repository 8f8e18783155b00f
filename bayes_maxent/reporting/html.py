"""Filling the one page template. Everything is escaped."""

import re
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader
from pandas.api.types import is_numeric_dtype

from bayes_maxent.errors import counted
from bayes_maxent.files import PathLike, write_text
from bayes_maxent.reporting.blocks import cells
from bayes_maxent.reporting.canvas import source


def write_page(contents: dict[str, Any], path: PathLike, inputs: Any = ()) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "anchor": lambda title: re.sub(r"\W+", "-", title.lower()),
        "url": quote,
    }
    environment.globals |= {
        "cells": cells,
        "is_numeric": is_numeric_dtype,
        "source": source,
        "counted": counted,
    }
    write_text(path, environment.get_template("page.html").render(contents), inputs)
