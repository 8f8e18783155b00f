"""A project's model files: what each reads, and what its jobs need."""

import ast
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from symtable import symtable

from bayes_maxent import fingerprints
from bayes_maxent.errors import InputError
from bayes_maxent.files import RASTER_DRIVERS
from bayes_maxent.model_file import input_files, read_spec
from bayes_maxent.spec import Spec

_SUFFIXES = (".yaml", ".yml")
_PLAIN = (".csv", ".tsv", ".txt")  # other tables are packed


@dataclass(frozen=True)
class ModelFile:
    """It may be broken or absent. Its job will report that."""

    path: Path
    all_models: Collection[Path] = ()

    @property
    def is_script(self) -> bool:
        return self.path.suffix.lower() == ".py"

    @cached_property
    def _spec(self) -> Spec | None:
        try:
            return None if self.is_script else read_spec(self.path)
        except InputError:
            return None

    @cached_property
    def is_many(self) -> bool:
        """A script is not run to find out: it must spell `each=`, and not `only=`."""
        if not self.is_script:
            return bool(self._spec and self._spec.is_many)
        try:
            nodes = ast.walk(ast.parse(self.path.read_bytes()))
        except SyntaxError:
            return False
        keys = {node.arg for node in nodes if isinstance(node, ast.keyword)}
        return "each" in keys and "only" not in keys

    @cached_property
    def _inputs(self) -> list[Path]:
        if self.is_script:
            return self._script_inputs()
        try:
            return [file for file in input_files(self.path) if file.is_file()]
        except InputError:
            return [self.path] if self.path.is_file() else []

    def _script_inputs(self) -> list[Path]:
        """A script may read anything: so all that lies among the models, and any path it spells."""
        folder, source = self.path.parent, self.path.read_text("utf-8", "replace")
        beside = (
            path
            for path in sorted(folder.rglob("[!.]*"))
            if path not in self.all_models and "__pycache__" not in path.parts
        )
        named = (folder / text for text in re.findall(r"""["']([^"'\n]{1,200})["']""", source))
        return list(dict.fromkeys(filter(os.path.isfile, [self.path, *beside, *named])))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the file, the content of its data, or the code that fits it."""
        return fingerprints.of_files(self._inputs) + fingerprints.of_code(with_reporting=False)

    @property
    def _megabytes(self) -> float:
        """Of its tables, as text. Layers are read a strip at a time, and so do not count."""
        sizes = (
            file.stat().st_size * (1 if file.suffix.lower() in _PLAIN else 5)
            for file in self._inputs
            if file.suffix.lower() not in RASTER_DRIVERS
        )
        return sum(sizes) / 2**20

    @property
    def _has_groups(self) -> bool:
        return "|" in getattr(self._spec, "formula", "")

    @property
    def memory_mb(self) -> int:
        """A network has many parameters for its table's size, and groups have many draws."""
        base = 6000 if self._spec and self._spec.model == "pairwise" else 2000
        return base + int((18 if self._has_groups else 6) * self._megabytes)

    @property
    def threads(self) -> int:
        """A small fit is mostly start-up, so it leaves the other cores to other jobs."""
        is_quick = self._spec and self._spec.model not in ("pairwise", "presence")
        return 1 if is_quick and not self._has_groups and self._megabytes <= 1 else 4


def models_in(folder: Path) -> list[ModelFile]:
    paths = sorted(folder.glob("[!.]*"))
    paths = [path for path in paths if path.suffix.lower() in _SUFFIXES or _builds_model(path)]
    return [ModelFile(path, paths) for path in paths]


def _builds_model(path: Path) -> bool:
    """Other scripts may lie among the models. One that sets `model` at its top level is one."""
    if path.suffix.lower() != ".py" or not path.is_file():
        return False
    source = path.read_text("utf-8-sig", "replace")
    try:
        names = symtable(source, str(path), "exec").get_symbols()
    except SyntaxError:
        return "model" in source
    return any(name.get_name() == "model" and name.is_local() for name in names)
