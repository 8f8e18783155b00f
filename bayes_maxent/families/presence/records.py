"""What a table of species records says beside the variables: where, what, and whether found."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.labels import label
from bayes_maxent.data.numbers import is_number
from bayes_maxent.data.observations import Faults, left_out, without_faults
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, listing
from bayes_maxent.spec import PresenceSpec

if TYPE_CHECKING:
    from bayes_maxent.data.geography import Grid, Locations

# Names as `_squeezed` spells them, the surest first.
_SPECIES = (
    "species",
    "speciesname",
    "scientificname",
    "acceptedscientificname",
    "taxonname",
    "taxon",
    "binomial",
    "spid",
    "sp",
)
_STATUS = (
    "occurrencestatus",
    "presenceabsence",
    "presence",
    "present",
    "occurrence",
    "pres",
    "occ",
    "pa",
    "detected",
    "organismquantity",
    "individualcount",
)
_ABSENT = {
    "absent",
    "absence",
    "not detected",
    "notdetected",
    "0",
    "0.0",
    "no",
    "n",
    "false",
    "f",
    "a",
}
_PRESENT = {"present", "presence", "detected", "1", "1.0", "yes", "y", "true", "t", "p"}
_LONGITUDE = re.compile(r"(dd|decimal)?(lon|long|lng|longitude)(dd|wgs84)?")
_LATITUDE = re.compile(r"(dd|decimal)?(lat|latitude)(dd|wgs84)?")


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def _named(table: Table, known: tuple[str, ...]) -> list[str]:
    return [name for own in known for name in table.names if _squeezed(name) == own]


def _matching(table: Table, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in table.names if pattern.fullmatch(_squeezed(name))]


def header_names(spec: PresenceSpec) -> list[str]:
    """Names by which to tell the header of a table of points."""
    usual = ["x", "y", "lon", "long", "lat", "longitude", "latitude", "species"]
    return list(spec.coordinates or [*usual, "decimalLongitude", "decimalLatitude"])


def named_coordinates(spec: PresenceSpec, table: Table) -> tuple[str, str] | None:
    if spec.coordinates:
        return spec.coordinates
    if table.has("x") and table.has("y"):
        return "x", "y"
    return next(zip(_matching(table, _LONGITUDE), _matching(table, _LATITUDE), strict=False), None)


def _is_in_maxent_layout(table: Table) -> bool:
    """Maxent's files begin with the species, x and y, whatever those columns are called."""
    if len(table.names) < 3:
        return False
    first, *others = (table.column(name).astype(str) for name in table.names[:3])
    is_species = first.nunique() == 1 or _squeezed(table.names[0]) in _SPECIES
    are_numbers = [
        column.dropna().head(50).map(is_number).mean() > 0.5 for column in (first, *others)
    ]
    return is_species and are_numbers == [False, True, True]


def coordinates(spec: PresenceSpec, table: Table) -> tuple[str, str] | None:
    names = named_coordinates(spec, table)
    has_room = spec.layers or (spec.background and len(table.names) > 3)
    if names is None and has_room and _is_in_maxent_layout(table):
        return table.names[1], table.names[2]
    return names


def descriptive_columns(spec: PresenceSpec, table: Table) -> list[str]:
    """The columns that `.` skips."""
    names = [*_named(table, _SPECIES), *_named(table, _STATUS[:1]), "x", "y"]
    names += [*_matching(table, _LONGITUDE), *_matching(table, _LATITUDE)]
    if spec.background:
        names += [*absences(Reader(table)), *table.names[: _is_in_maxent_layout(table)]]
    return [*names, *(coordinates(spec, table) or ())]


def absences(reader: Reader, only_darwin_core: bool = False) -> dict[str, Array]:
    """For each column that says whether the species was found: the rows where it was not."""
    found = {}
    for name in _named(reader.table, _STATUS[:1] if only_darwin_core else _STATUS):
        words = pd.Series(reader.labels(name)).astype(str).str.casefold()
        is_certain = _squeezed(name) in (_STATUS[0], *_STATUS[-2:])
        # With `each`, a species that was never found has only absences, but the others tell.
        whole = reader.table.whole
        seen = (
            words
            if whole is None
            else whole.column(name).drop_duplicates().map(label).str.casefold()
        )
        is_answer = words.dropna().isin(_ABSENT | _PRESENT).all() and seen.isin(_PRESENT).any()
        if is_certain or is_answer:
            found[name] = words.isin(_ABSENT).to_numpy()
    return found


def true_presences(
    spec: PresenceSpec,
    reader: Reader,
    is_present: Array,
    has_outcome: bool = False,
    variables: Sequence[str] = (),
) -> tuple[Array, list[str]]:
    """The rows to keep, which are not records of an absence, and notices."""
    reasons = {
        f"{name} records an absence": is_absent & is_present
        for name, is_absent in absences(reader, has_outcome).items()
        if folded(name) not in map(folded, variables)
    }
    keep, notices = usable(reasons, len(is_present), "record")
    _require_one_species(spec, reader, is_present & keep)
    return keep, notices


def usable(reasons: Faults, length: int, noun: str) -> tuple[Array, list[str]]:
    keep, blamed = without_faults(reasons, length)
    notices = [left_out(int(own.sum()), noun, why) for why, own in blamed.items() if own.any()]
    if not keep.any():
        kind = "presence" if noun == "record" else noun
        raise InputError(f"No {kind}s are left to fit: {'; '.join(notices)}.")
    return keep, notices


def target_group(records: Table) -> Table:
    """All species' records, of which these are one's."""
    assert records.whole
    if len(records.frame) == len(records.whole.frame):
        raise InputError(f"A target group needs other species, and {records.source} has only one.")
    return records.whole


def with_design_of(spec: PresenceSpec, table: Table | None) -> PresenceSpec:
    """For the background, which has weights or clusters only if its own table has those columns."""
    keys = ("weights", "sampling_weights", "cluster", "strata")
    absent = [key for key in keys if not (table and table.has(getattr(spec, key) or ""))]
    return spec.replace(**dict.fromkeys(absent))


def is_longitude(name: str) -> bool:
    return bool(_LONGITUDE.fullmatch(_squeezed(name)))


def _require_one_species(spec: PresenceSpec, reader: Reader, is_present: Array) -> None:
    for name in _named(reader.table, _SPECIES)[:1]:
        if spec.pool_species or reader.is_listed(name):
            return
        labels = pd.Series(reader.labels(name)[is_present]).dropna().unique()
        species = {folded(label.replace("_", " ")): label for label in labels}
        if len(species) > 1:
            raise InputError(
                f"Column {name!r} of {reader.table.source} names several: "
                f"{listing(species.values(), 5)}. To fit them one by one, add `each: {name}`. If "
                "they are subspecies or synonyms, add `pool_species: true`."
            )


def _system_of_points(spec: PresenceSpec, table: Table, grid: Grid) -> Any:
    """None if it is the grid's own."""
    from bayes_maxent.data.geography import coordinate_system

    names = coordinates(spec, table)
    may_be_degrees = grid.crs.is_projected if grid.crs else grid.could_be_degrees
    is_degrees = may_be_degrees and names and is_longitude(names[0])
    name = spec.crs or ("EPSG:4326" if is_degrees else None)
    return coordinate_system(name) if name else None


def located_grid(spec: PresenceSpec, table: Table, grid: Grid) -> Grid:
    """Layers that name no coordinate system have that of the points."""
    return replace(grid, crs=grid.crs or _system_of_points(spec, table, grid))


def locate(spec: PresenceSpec, table: Table, grid: Grid) -> Locations:
    if (names := coordinates(spec, table)) is None:
        raise InputError(f"Name the x and y columns of {table.source} under `coordinates`.")
    if _LATITUDE.fullmatch(_squeezed(names[0])) and is_longitude(names[1]):
        raise InputError(f"`coordinates` takes x first: write [{names[1]}, {names[0]}].")
    x, y = map(Reader(table, missing=spec.missing_codes).numbers, names)
    crs, is_projected = _system_of_points(spec, table, grid), grid.crs and grid.crs.is_projected
    located = located_grid(spec, table, grid).locate(x, y, crs or grid.crs)
    if (located.cells < 0).all():
        raise InputError(
            f"No point of {table.source} lies on the layers. Check `coordinates` (x first) and "
            "`crs`."
        )
    is_small = not (np.abs(x) > 360).any() and not (np.abs(y) > 90).any()
    if (
        is_projected
        and not crs
        and is_small
        and len(np.unique(located.cells)) <= min(4, len(x) / 2)
    ):
        raise InputError(
            f"The layers are projected, but {names[0]} and {names[1]} look like degrees. Name "
            "their system, as in `crs: EPSG:4326`."
        )
    return located
