"""What the Snakefile needs to know about a project's folder."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from symtable import symtable
from typing import Any, Self

from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.model_file import input_files
from bayes_maxent.workflow import SNAKEFILE

_PACKAGE = Path(__file__).parents[1]
_SUFFIXES = (".yaml", ".yml")
_NO_BRACES = str.maketrans("{}", "()")  # Snakemake would take them for wildcards


def command(wildcards: Any, threads: int) -> list[str]:
    """Because it takes `threads`, Snakemake does not rerun a rule when this changes."""
    return [sys.executable, "-m", "bayes_maxent", "--cores", str(threads)]


@dataclass(frozen=True)
class Project:
    models: str
    reports: str
    replications: int
    to_calibrate: list[str] | None

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        chosen = config.get("calibrate")  # Snakemake makes a number of a name such as 2020
        names = chosen if isinstance(chosen, list) else str(chosen).split(",")
        return cls(
            str(config.get("models", "models")),
            str(config.get("reports", "reports")),
            int(config.get("replications", 200)),
            None if chosen is None else [str(name).strip().translate(_NO_BRACES) for name in names],
        )

    @cached_property
    def _files(self) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for path in sorted(Path(self.models).glob("[!.]*")):
            if path.suffix.lower() in _SUFFIXES or _builds_model(path):
                twin = files.setdefault(path.stem.translate(_NO_BRACES), path)
                if twin != path:
                    raise InputError(f"{twin} and {path} would share one report. Rename one.")
        return files

    @property
    def names(self) -> list[str]:
        return list(self._files)

    @property
    def calibrated(self) -> list[str]:
        for name in self.to_calibrate or ():
            if name not in self.names:
                hint = suggestion(name, self.names)
                raise InputError(f"There is no model {name!r} to calibrate. {hint}")
        return self.to_calibrate or [
            n for n, path in self._files.items() if path.suffix.lower() != ".py"
        ]

    @property
    def index_marker(self) -> str:
        """Exists only while the index is of a complete run."""
        return f"{self.reports}/.complete"

    def model_file(self, name: str) -> str:
        return str(self._files.get(name, Path(self.models) / f"{name}.yaml"))

    def _inputs(self, name: str) -> list[Path]:
        """A broken model file is its own only input; its job will report the error."""
        path = Path(self.model_file(name))
        if path.suffix.lower() == ".py":
            return self._script_inputs(path)
        try:
            return [file for file in input_files(path) if file.is_file()]
        except InputError:
            return [path] if path.is_file() else []

    def _script_inputs(self, script: Path) -> list[Path]:
        """A script may read anything: so all that lies among the models, and any path it spells."""
        beside = (
            path
            for path in sorted(script.parent.rglob("[!.]*"))
            if path not in self._files.values() and "__pycache__" not in path.parts
        )
        texts = re.findall(r"""["']([^"'\n]{1,200})["']""", script.read_text("utf-8", "replace"))
        named = (script.parent / text for text in texts)
        return list(dict.fromkeys(filter(os.path.isfile, [script, *beside, *named])))

    def fingerprint(self, name: str) -> str:
        """Changes with the model file, the content of its data, or the code that fits it."""
        return _digest(self._inputs(name)) + _code_version(with_reporting=False)

    def code_version(self) -> str:
        return _code_version(with_reporting=True)

    def settings_version(self, *settings: object) -> str:
        """A fingerprint of the code, and of whatever else a step depends on."""
        return hashlib.sha256(repr((self.code_version(), settings)).encode()).hexdigest()[:16]

    def trigger(self, output: str, fingerprint: str) -> str:
        """An input that is newer than `output` exactly if that has another fingerprint.

        Each step leaves its fingerprint beside its output, so it survives a copy of the project.
        Snakemake's own records would not.
        """
        from snakemake.io import ancient

        path = Path(".snakemake", "triggers", hashlib.sha256(output.encode()).hexdigest()[:16])
        stored = Path(self.reports, f"{output}.fingerprint")
        is_current = stored.is_file() and stored.read_text().strip() == fingerprint
        if not (is_current and path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(fingerprint + " is due" * (not is_current))
        return ancient(str(path)) if is_current else str(path)

    def memory_mb(self, name: str) -> int:
        return 2000 + 4 * sum(file.stat().st_size for file in self._inputs(name)) // 2**20

    def index_after_failure(self) -> None:
        """List what did work and show the errors, here and in the index."""
        Path(self.index_marker).unlink(missing_ok=True)
        for name in self.names:
            folder = Path(self.reports) / name
            if not (folder / "fit.nc").exists():  # these would describe a fit that is gone
                for stale in ("report.html", "summary.csv"):
                    (folder / stale).unlink(missing_ok=True)
            for step, output in (("fit", "fit.nc"), ("report", "report.html")):
                if not (folder / output).exists() and (log := folder / f"{step}.log").exists():
                    print(
                        f"{name}: "
                        f"{log.read_text(encoding='utf-8', errors='replace').strip()[-600:]}",
                        file=sys.stderr,
                    )
                    break
        subprocess.run(
            [*command(None, 1), "index", "-o", f"{self.reports}/index.html", "--", *self.names],
            check=False,
        )


def _builds_model(path: Path) -> bool:
    """Other scripts may lie among the models. One that sets `model` at its top level is one."""
    if path.suffix.lower() != ".py" or not path.is_file():
        return False
    source = path.read_text("utf-8-sig", "replace")
    try:
        names = symtable(source, str(path), "exec").get_symbols()
    except SyntaxError:  # its job will report the error
        return "model" in source
    return any(name.get_name() == "model" and name.is_local() for name in names)


def _code_version(with_reporting: bool) -> str:
    sources = sorted(p for p in _PACKAGE.rglob("*") if p.suffix in (".py", ".html"))
    return _digest([p for p in sources if with_reporting or p.parent.name != "reporting"])


def _digest(files: list[Path]) -> str:
    return hashlib.sha256(
        b"".join(_file_digest(file, file.stat().st_ctime_ns) for file in files)
    ).hexdigest()[:16]


@cache
def _file_digest(file: Path, changed: int) -> bytes:
    with file.open("rb") as contents:
        return hashlib.file_digest(contents, "sha256").digest()


def start_project(folder: Path) -> None:
    if (folder / "models").exists() or (folder / "Snakefile").exists() or folder.is_file():
        raise InputError(f"{folder} already holds a project or a file. Choose another folder.")
    packaged = Path(__file__).with_name("starter")
    starter = packaged if packaged.is_dir() else _PACKAGE.parent  # a checkout is its own starter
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
