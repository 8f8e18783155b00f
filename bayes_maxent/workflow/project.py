"""What the Snakefile needs to know about a project's folder."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

from bayes_maxent.errors import InputError
from bayes_maxent.model_file import input_files
from bayes_maxent.workflow import SNAKEFILE

_PROGRAM = [sys.executable, "-m", "bayes_maxent"]
_PACKAGE = Path(__file__).parents[1]


def command(wildcards: Any, threads: int) -> str:
    """Because it takes `threads`, Snakemake does not rerun a rule when this changes."""
    return f"BAYES_MAXENT_CORES={threads} {shlex.join(_PROGRAM)}"


@dataclass(frozen=True)
class Project:
    models: str
    reports: str
    replications: int
    to_calibrate: list[str] | None

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        chosen = config.get("calibrate")
        return cls(
            str(config.get("models", "models")),
            str(config.get("reports", "reports")),
            int(config.get("replications", 200)),
            chosen.split(",") if isinstance(chosen, str) else chosen,
        )

    @cached_property
    def _files(self) -> dict[str, Path]:
        found = sorted(
            p for p in Path(self.models).glob("[!.]*") if p.suffix.lower() in (".yaml", ".yml")
        )
        files = {path.stem: path for path in found}
        if len(files) < len(found):
            twin = next(path for path in found if files[path.stem] != path)
            raise InputError(f"{twin} and {files[twin.stem]} would share one report. Rename one.")
        return files

    @property
    def names(self) -> list[str]:
        return list(self._files)

    @property
    def calibrated(self) -> list[str]:
        return self.to_calibrate or self.names

    @property
    def index_marker(self) -> str:
        """Exists only while the index is of a complete run."""
        return f"{self.reports}/.complete"

    def model_file(self, name: str) -> str:
        return str(self._files.get(name, Path(self.models) / f"{name}.yaml"))

    def _inputs(self, name: str) -> list[Path]:
        """A broken model file is its own only input; its job will report the error."""
        path = Path(self.model_file(name))
        try:
            return [file for file in input_files(path) if file.is_file()]
        except InputError:
            return [path] if path.is_file() else []

    def fingerprint(self, name: str) -> str:
        """Changes with the model file, the content of its data, or the code that fits it."""
        return _digest(self._inputs(name)) + self.code_version(with_reporting=False)

    def code_version(self, with_reporting: bool = True) -> str:
        sources = sorted(p for p in _PACKAGE.rglob("*") if p.suffix in (".py", ".html"))
        return _digest([p for p in sources if with_reporting or p.parent.name != "reporting"])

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
            [*_PROGRAM, "index", "-o", f"{self.reports}/index.html", "--", *self.names], check=False
        )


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


def run_pipeline(options: list[str]) -> NoReturn:
    """Run the packaged workflow, on all cores unless the options say otherwise."""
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
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *defaults, *options])
