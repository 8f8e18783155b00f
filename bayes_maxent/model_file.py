"""Model files: YAML in, a checked spec out."""

import os
from collections.abc import Mapping
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, TypeAdapter, ValidationError

from bayes_maxent import limits
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.files import PathLike, decoded, existing, files_at
from bayes_maxent.spec import SPECS, Question, Spec


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as typed, so that `no` and `007` reach the schema unchanged."""

    def construct_scalar(self, node: Any) -> Any:
        is_null = node.style is None and node.value in ("", "~", "null")
        return None if is_null else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key {repeated[0]!r} is given twice")
        return super().construct_mapping(node, deep)


def read_spec(path: PathLike) -> Spec:
    path = existing(path)
    limits.require(path.stat().st_size, 2**24, f"bytes in {path.name}", "Is it a model file?")
    if (text := decoded(path.read_bytes())) is None:
        raise InputError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252.")
    return parse_spec(read_keys(text.decode(), path.name), path.name)


def read_keys(text: str, source: str) -> dict[str, Any]:
    try:
        keys = yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {error}") from error
    if not isinstance(keys, dict):
        raise InputError(f"{source} must hold keys and values, each written as `key: value`.")
    return keys


def parse_spec(keys: dict[str, Any], source: str = "The model") -> Spec:
    name = next((str(value) for key, value in keys.items() if str(key).lower() == "model"), "")
    if name.lower() not in SPECS:
        problem = f"unknown model {name!r}" if name else "the key 'model' is missing"
        raise InputError(f"{source}: {problem}. {suggestion(name, SPECS)}")
    try:
        return SPECS[name.lower()].model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{source}: {explained(error)}") from None


def parse_question(keys: dict[str, Any], has_rows: bool) -> Question:
    """As Python takes it, where `rows` is a table and not a file's name."""
    try:
        return Question.model_validate(as_plain(keys) | ({"rows": "(given)"} if has_rows else {}))
    except ValidationError as error:
        raise InputError(f"The question: {explained(error)}") from None


def as_plain(value: Any) -> Any:
    """Paths, arrays and ranges as a model file would hold them."""
    if isinstance(value, Mapping):
        return {key: as_plain(item) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_dump()
    if hasattr(value, "tolist"):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def explained(invalid: ValidationError) -> str:
    error = invalid.errors()[0]
    place = ".".join(str(part) for part in error["loc"] if str(part).strip())
    if error["type"] == "missing":
        return f"{place!r} is missing."
    if error["type"] == "value_error":
        message = error["msg"].removeprefix("Value error, ")
    elif error["type"] == "too_long":
        message = f"at most {error['ctx']['max_length']} values go here, not {error['input']!r:.80}"
    else:
        message = f"{error['msg'][0].lower()}{error['msg'][1:]}, not {error['input']!r:.80}"
    return (f"in {place!r}, " if place else "") + message + ("" if message[-1] in ".?" else ".")


def to_yaml(spec: Spec) -> str:
    keys = spec.model_dump(mode="json", exclude_none=True)
    keys["questions"] = {
        name: own.model_dump(mode="json", exclude_defaults=True)
        for name, own in spec.questions.items()
    }
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, default_flow_style=None)


def json_schema() -> dict[str, Any]:
    any_spec: Any = reduce(or_, SPECS.values())
    return {"title": "bayes-maxent model file", **TypeAdapter(any_spec).json_schema()}


def input_files(path: Path) -> list[Path]:
    """The model file, and every file whose contents reach the fit."""
    return [path, *named_files(read_spec(path), path.parent)]


def named_files(spec: Spec, folder: Path) -> list[Path]:
    return list(dict.fromkeys(file for name in spec.files() for file in files_at(folder / name)))
