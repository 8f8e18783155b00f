"""A fit as one ArviZ netCDF file: arrays in groups, and everything else in one JSON attribute."""

import io
import json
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
from bayes_maxent.results import format1
from bayes_maxent.results.record import Record

FORMAT_VERSION = 2
_VERSION, _STATE = "bayes_maxent_format", "bayes_maxent"


def to_tree(groups: dict[str, xr.Dataset], family: Family, record: Record) -> xr.DataTree:
    tables = family.tables()
    state = {
        "family": json.loads(family.model_dump_json()),
        "record": json.loads(record.model_dump_json()),
        "tables": {name: kinds_of(table) for name, table in tables.items()},
    }
    root = xr.Dataset(attrs={_VERSION: FORMAT_VERSION, _STATE: json.dumps(state)})
    return xr.DataTree.from_dict(
        {"/": root, **groups, **{n: _to_dataset(t, n) for n, t in tables.items()}}
    )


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


def write(tree: xr.DataTree, path: PathLike, inputs: Any = ()) -> None:
    # HDF5 can crash the process on a full disk, so it writes to memory and Python writes the file.
    contents = io.BytesIO()
    tree.to_netcdf(contents, engine="h5netcdf")
    with replacing(path, inputs, ".nc") as draft:
        draft.write_bytes(contents.getbuffer())


def read(path: PathLike) -> tuple[Family, Record, xr.DataTree]:
    path = existing(path)
    damaged = InputError(
        f"{path.name} is damaged, cut short, or not a bayes-maxent fit. Fit the model again."
    )
    try:
        tree = xr.load_datatree(path, engine="h5netcdf", mask_and_scale=False)  # would copy
        version = int(tree.attrs[_VERSION])
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path.name} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade bayes-maxent."
        )
    try:
        state = json.loads(tree.attrs[_STATE])
        tables = {name: _to_table(tree[name], kinds) for name, kinds in state["tables"].items()}
        if version == 1:
            state["family"] = format1.upgraded(state["family"], tables["constant_data"])
        family = family_of(parse_spec(state["family"]["spec"])).restore(state["family"], tables)
        return family, Record.model_validate(state["record"]), tree
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise damaged from error
