"""What the Snakefile needs to know about a project's folder."""

import ast
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from symtable import symtable
from typing import Any, Self

from bayes_maxent import fingerprints
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.files import RASTER_DRIVERS
from bayes_maxent.manifest import FIT, MANIFEST, Manifest, current_outcome
from bayes_maxent.model_file import input_files, read_spec
from bayes_maxent.workflow import SNAKEFILE

_PACKAGE = Path(__file__).parents[1]
_SUFFIXES = (".yaml", ".yml")
_PLAIN = (".csv", ".tsv", ".txt")  # other tables are packed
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
        plain = (name for name, path in self._files.items() if path.suffix.lower() != ".py")
        return self.to_calibrate or [name for name in plain if name not in self._many]

    @cached_property
    def _many(self) -> set[str]:
        """The models with `each`."""
        return {name for name, path in self._files.items() if _is_many(path)}

    def source(self, name: str) -> str:
        """What a model's report is made from."""
        return f"{self.reports}/{name}" + f"/{FIT}" * (name not in self._many)

    def fitted(self, name: str, plan: Any) -> list[str]:
        """The files that exist once a model is fitted. `plan` is the checkpoint."""
        if name not in self._many:
            return [self.source(name)]
        manifest = plan.get(name=name).output[0]
        batches = range(len(self._manifest(name).batches))
        return [manifest, *(f"{self.reports}/{name}/batches/{number}.done" for number in batches)]

    def _manifest(self, name: str) -> Manifest:
        path = Path(self.reports, name, MANIFEST)
        return _read_manifest(path, path.stat().st_mtime_ns)

    def batch_threads(self, name: str, number: str) -> int:
        """Small fits gain more from running side by side than from parallel chains."""
        with suppress(OSError, IndexError):
            return 4 if len(self._manifest(name).batches[int(number)]) == 1 else 1
        return 1

    @cached_property
    def _incomplete(self) -> set[str]:
        """Models that lack a fit which they have had, as the run begins."""
        found = set()
        for name in self._many:
            with suppress(OSError, InputError):
                root, manifest = Path(self.reports, name), self._manifest(name)
                if (root / "report.html").exists() and not all(
                    current_outcome(root, *own) for own in manifest.fingerprints.items()
                ):
                    found.add(name)
        return found

    def plan_trigger(self, name: str) -> str:
        return self.trigger(
            f"{name}/{MANIFEST}", self.fingerprint(name) * (name not in self._incomplete)
        )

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
        return fingerprints.of_files(self._inputs(name)) + fingerprints.of_code(
            with_reporting=False
        )

    def code_version(self) -> str:
        return fingerprints.of_code(with_reporting=True)

    def settings_version(self, *settings: object) -> str:
        """A fingerprint of the code, and of whatever else a step depends on."""
        return fingerprints.digest(self.code_version(), settings)

    @cached_property
    def _triggers(self) -> dict[str, str]:
        return {}

    def trigger(self, output: str, fingerprint: str) -> str:
        """After a checkpoint Snakemake asks again, and must get the same answer."""
        if output not in self._triggers:
            self._triggers[output] = self._trigger(output, fingerprint)
        return self._triggers[output]

    def _trigger(self, output: str, fingerprint: str) -> str:
        """An input that is newer than `output` exactly if that has another fingerprint.

        Each step leaves its fingerprint beside its output, so it survives a copy of the project.
        Snakemake's own records would not.
        """
        from snakemake.io import ancient

        path = Path(".snakemake", "triggers", fingerprints.digest(output))
        stored = Path(self.reports, f"{output}.fingerprint")
        is_current = stored.is_file() and stored.read_text().strip() == fingerprint
        if not (is_current and path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Snakemake skips a job whose input has the same content as last time.
            path.write_text(fingerprint + f" is due at {time.time()}" * (not is_current))
        return ancient(str(path)) if is_current else str(path)

    def _demands(self, name: str) -> tuple[str, bool, float]:
        """The kind of model, whether it has group effects, and its tables' megabytes as text.

        Layers are read a strip at a time, and so do not count.
        """
        sizes = (
            file.stat().st_size * (1 if file.suffix.lower() in _PLAIN else 5)
            for file in self._inputs(name)
            if file.suffix.lower() not in RASTER_DRIVERS
        )
        try:
            spec = read_spec(self.model_file(name))
        except InputError:
            return "unknown", False, sum(sizes) / 2**20
        return spec.model, "|" in getattr(spec, "formula", ""), sum(sizes) / 2**20

    def memory_mb(self, name: str) -> int:
        """A network has many parameters for its table's size, and groups have many draws."""
        kind, has_groups, megabytes = self._demands(name)
        return (6000 if kind == "pairwise" else 2000) + int((18 if has_groups else 6) * megabytes)

    def threads(self, name: str) -> int:
        """A small fit is mostly start-up, so it leaves the other cores to other jobs."""
        kind, has_groups, megabytes = self._demands(name)
        is_heavy = kind in ("pairwise", "presence", "unknown") or has_groups or megabytes > 1
        return 4 if is_heavy else 1

    def _lacks_overview(self, name: str) -> bool:
        page, plan = (Path(self.reports, name, file) for file in ("report.html", MANIFEST))
        return not page.exists() or page.stat().st_mtime < plan.stat().st_mtime

    def index_after_failure(self) -> None:
        """List what did work and show the errors, here and in the index."""
        Path(self.index_marker).unlink(missing_ok=True)
        for name in self.names:
            folder = Path(self.reports) / name
            fitted = MANIFEST if name in self._many else FIT
            if not (folder / fitted).exists():  # these would describe a fit that is gone
                for stale in ("report.html", "summary.csv", FIT, MANIFEST):
                    (folder / stale).unlink(missing_ok=True)
            elif name in self._many and self._lacks_overview(
                name
            ):  # a job has died, and the other fits still get their overview
                with (folder / "report.log").open("w") as log_file:
                    step_of = [*command(None, 1), "publish", self.model_file(name), str(folder)]
                    subprocess.run(step_of, check=False, stderr=log_file)
            for step, output in (("fit", fitted), ("report", "report.html")):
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


@cache
def _read_manifest(path: Path, changed: int) -> Manifest:
    return Manifest.read(path)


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


def _is_many(path: Path) -> bool:
    """A script is not run to find out: it must spell `each=`, and not `only=`."""
    try:
        if path.suffix.lower() != ".py":
            return read_spec(path).is_many
        nodes = ast.walk(ast.parse(path.read_bytes()))
    except (InputError, SyntaxError):  # its job will report the error
        return False
    keys = {node.arg for node in nodes if isinstance(node, ast.keyword)}
    return "each" in keys and "only" not in keys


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
