"""What the Snakefile needs to know about a project's folder."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

from bayes_maxent import fingerprints
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.manifest import FIT, MANIFEST, Manifest, current_outcome
from bayes_maxent.workflow.models import ModelFile, models_in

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
    def _files(self) -> dict[str, ModelFile]:
        files: dict[str, ModelFile] = {}
        for own in models_in(Path(self.models)):
            twin = files.setdefault(own.path.stem.translate(_NO_BRACES), own)
            if twin is not own:
                raise InputError(f"{twin.path} and {own.path} would share one report. Rename one.")
        return files

    def model(self, name: str) -> ModelFile:
        return self._files.get(name) or ModelFile(Path(self.models, f"{name}.yaml"))

    @property
    def names(self) -> list[str]:
        return list(self._files)

    @property
    def calibrated(self) -> list[str]:
        for name in self.to_calibrate or ():
            if name not in self.names:
                hint = suggestion(name, self.names)
                raise InputError(f"There is no model {name!r} to calibrate. {hint}")
        plain = [name for name, own in self._files.items() if not (own.is_script or own.is_many)]
        return self.to_calibrate or plain

    def source(self, name: str) -> str:
        """What a model's report is made from."""
        return f"{self.reports}/{name}" + f"/{FIT}" * (not self.model(name).is_many)

    def fitted(self, name: str, plan: Any) -> list[str]:
        """The files that exist once a model is fitted. `plan` is the checkpoint."""
        if not self.model(name).is_many:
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
        for name in (name for name, own in self._files.items() if own.is_many):
            with suppress(OSError, InputError):
                root, manifest = Path(self.reports, name), self._manifest(name)
                if (root / "report.html").exists() and not all(
                    current_outcome(root, *own) for own in manifest.fingerprints.items()
                ):
                    found.add(name)
        return found

    def plan_trigger(self, name: str) -> str:
        fingerprint = "" if name in self._incomplete else self.model(name).fingerprint
        return self.trigger(f"{name}/{MANIFEST}", fingerprint)

    @property
    def index_marker(self) -> str:
        """Exists only while the index is of a complete run."""
        return f"{self.reports}/.complete"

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

    def _lacks_overview(self, name: str) -> bool:
        page, plan = (Path(self.reports, name, file) for file in ("report.html", MANIFEST))
        return not page.exists() or page.stat().st_mtime < plan.stat().st_mtime

    def index_after_failure(self) -> None:
        """List what did work and show the errors, here and in the index."""
        Path(self.index_marker).unlink(missing_ok=True)
        for name in self.names:
            folder, model = Path(self.reports, name), self.model(name)
            fitted = MANIFEST if model.is_many else FIT
            if not (folder / fitted).exists():  # these would describe a fit that is gone
                for stale in ("report.html", "summary.csv", FIT, MANIFEST):
                    (folder / stale).unlink(missing_ok=True)
            elif model.is_many and self._lacks_overview(name):
                # A job has died, and the other fits still get their overview.
                with (folder / "report.log").open("w") as log_file:
                    publish = [*command(None, 1), "publish", str(model.path), str(folder)]
                    subprocess.run(publish, check=False, stderr=log_file)
            for step, output in (("fit", fitted), ("report", "report.html")):
                if not (folder / output).exists() and (log := folder / f"{step}.log").exists():
                    said = log.read_text(encoding="utf-8", errors="replace").strip()
                    print(f"{name}: {said[-600:]}", file=sys.stderr)
                    break
        subprocess.run(
            [*command(None, 1), "index", "-o", f"{self.reports}/index.html", "--", *self.names],
            check=False,
        )


@cache
def _read_manifest(path: Path, changed: int) -> Manifest:
    return Manifest.read(path)
