"""A fit as one ArviZ netCDF file: arrays in groups, and everything else in one JSON attribute."""

import io
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_maxent.data.columns import Kinds, frame_of, kinds_of
from bayes_maxent.errors import InputError
from bayes_maxent.families import family_of
from bayes_maxent.families.base import Family
from bayes_maxent.files import PathLike, existing, replacing
from bayes_maxent.model_file import parse_spec
from bayes_maxent.results.formats import format1
from bayes_maxent.results.formats.schema import VERSION, Learned, SavedFit
from bayes_maxent.results.record import Record

_VERSION, _STATE = "bayes_maxent_format", "bayes_maxent"
_ROWS, _STATES = "constant_data", "support"
# For each format: from its tree, its JSON and the fitted rows to the schema. It may mend the tree.
_READERS = {1: format1.read, 2: lambda tree, state, rows: SavedFit.model_validate(state)}


def to_tree(groups: dict[str, xr.Dataset], family: Family, record: Record) -> xr.DataTree:
    tables = {_ROWS: family.rows}
    if (states := getattr(getattr(family, "support", None), "states", None)) is not None:
        tables[_STATES] = states
    for number, name in enumerate(family.spec.questions):
        if name in family.question_tables:
            tables[f"question_{number}"] = family.question_tables[name]
    fields = family.model_dump()
    saved = SavedFit(
        model=fields.pop("spec"),
        learned=Learned.model_validate(fields),
        record=record,
        tables={name: kinds_of(table) for name, table in tables.items()},
    )
    datasets = {name: _to_dataset(table, name) for name, table in tables.items()}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=_attributes(saved)), **groups, **datasets})


def from_tree(tree: xr.DataTree, source: str) -> tuple[Family, Record]:
    """A tree in an earlier format is brought up to date, in place."""
    try:
        if (version := int(tree.attrs[_VERSION])) > VERSION:
            raise InputError(
                f"{source} has format version {version}, and this release reads up to {VERSION}. "
                "Upgrade bayes-maxent."
            )
        state = json.loads(tree.attrs[_STATE])
        tables = {name: _to_table(tree[name], kinds) for name, kinds in state["tables"].items()}
        saved = _READERS[version](tree, state, tables[_ROWS])
        tree.attrs.update(_attributes(saved))
        spec, fields = parse_spec(saved.model), saved.learned.model_dump(exclude_none=False)
        if _STATES in tables:
            fields["support"]["states"] = tables[_STATES]
        groups = {name: f"question_{number}" for number, name in enumerate(spec.questions)}
        fields["question_tables"] = {
            name: tables[own] for name, own in groups.items() if own in tables
        }
        return family_of(spec)(spec=spec, rows=tables[_ROWS], **fields), saved.record
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(source) from error


def is_fit(tree: xr.DataTree) -> bool:
    return _VERSION in tree.attrs


def _attributes(saved: SavedFit) -> dict[str, Any]:
    return {_VERSION: VERSION, _STATE: saved.model_dump_json()}


def _to_dataset(table: pd.DataFrame, group: str) -> xr.Dataset:
    """Columns × rows, with labels as codes: netCDF restricts names and has no labels."""
    values = np.empty(table.shape[::-1])
    for row, (_, column) in zip(values, table.items(), strict=True):
        row[:] = column.cat.codes if column.dtype == "category" else column
    return xr.Dataset({"values": ((f"{group}_column", f"{group}_row"), values)})


def _to_table(dataset: Any, kinds: Kinds) -> pd.DataFrame:
    columns = {
        name: values if levels is None else pd.Categorical.from_codes(values.astype(int), levels)
        for (name, levels), values in zip(kinds.items(), dataset["values"].to_numpy(), strict=True)
    }
    return frame_of(columns)


def write(tree: xr.DataTree, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    # HDF5 can crash the process on a full disk, so it writes to memory and Python writes the file.
    contents = io.BytesIO()
    tree.to_netcdf(contents, engine="h5netcdf")
    with replacing(path, inputs, ".nc") as draft:
        draft.write_bytes(contents.getbuffer())


def read(path: PathLike) -> xr.DataTree:
    path = existing(path)
    try:
        return xr.load_datatree(path, engine="h5netcdf", mask_and_scale=False)  # masking would copy
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise _damaged(path.name) from error


def _damaged(source: str) -> InputError:
    return InputError(
        f"{source} is damaged, cut short, or not a bayes-maxent fit. Fit the model again."
    )
