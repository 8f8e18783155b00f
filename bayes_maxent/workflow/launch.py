"""Starting a project, and running its pipeline."""

import shutil
from pathlib import Path

from bayes_maxent.errors import InputError
from bayes_maxent.workflow import SNAKEFILE
from bayes_maxent.workflow.project import Project

_CHECKOUT = Path(__file__).parents[2]


def start_project(folder: Path) -> None:
    if (folder / "models").exists() or (folder / "Snakefile").exists() or folder.is_file():
        raise InputError(f"{folder} already holds a project or a file. Choose another folder.")
    packaged = Path(__file__).with_name("starter")
    starter = packaged if packaged.is_dir() else _CHECKOUT  # a checkout is its own starter
    shutil.copytree(starter / "models", folder / "models")
    shutil.copy(starter / "Snakefile", folder)
    shutil.copytree(starter / "profiles", folder / "profiles", dirs_exist_ok=True)


def run_pipeline(options: list[str]) -> None:
    """Run the packaged workflow, on all cores unless the options say otherwise."""
    from snakemake.cli import main

    is_plain = not any(
        o.startswith(("-d", "--directory", "--config", "-C", "-h", "--help")) for o in options
    )
    if is_plain and not Project.from_config({}).names:
        raise InputError("There is no models/NAME.yaml here. `bayes-maxent init .` adds examples.")
    sets_cores = any(
        o.startswith(("-c", "--cores", "-j", "--jobs", "--profile", "--executor")) for o in options
    )
    defaults = [
        "--snakefile",
        SNAKEFILE,
        *([] if sets_cores else ["--cores", "all"]),
        "--keep-going",
        "--rerun-incomplete",
    ]
    main([*defaults, *options])
