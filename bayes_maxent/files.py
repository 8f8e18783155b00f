"""Reading text, and writing outputs so that nothing is ever lost."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from bayes_maxent.errors import InputError

type PathLike = str | os.PathLike[str]
# A raster for each variable; or their folder; or one file with a band for each.
type LayerFiles = Mapping[str, PathLike] | PathLike

_SUFFIXES = (
    *(".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".feather", ".dta", ".json", ".yaml", ".nc"),
    *(
        ".html",
        ".pdf",
        ".docx",
        ".md",
        ".tex",
        ".png",
        ".svg",
        ".jpg",
        ".tif",
        ".asc",
        ".gz",
        ".zip",
    ),
)
_FORMATS = {suffix: suffix for suffix in _SUFFIXES} | {".htm": ".html", ".tiff": ".tif"}
# Formats that hold their own cells. Others, such as VRT, can point at any file or host.
RASTER_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".asc": "AAIGrid", ".bil": "EHdr"}
RASTER_DRIVERS |= {".flt": "EHdr", ".grd": "RRASTER", ".rst": "RST", ".sdat": "SAGA"}


def existing(path: PathLike) -> Path:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Check the path.")
    return path


def decoded(contents: bytes) -> bytes | None:
    """Text in any of the usual encodings as UTF-8; None if it is not text."""
    matches = from_bytes(contents, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    match = min(matches, key=lambda own: own.encoding == "cp1252", default=None)  # it fits anything
    if match is None:
        return None
    return contents if match.encoding == "utf_8" else str(match).encode()


def check_output(path: PathLike, inputs: Iterable[PathLike] = (), suffix: str = "") -> Path:
    """`suffix` is that of the format to be written, which the name must not contradict."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"The output {str(path)!r} is a folder. Name a file.")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"The output {str(path)!r} is also an input. Choose another name.")
    if suffix and _FORMATS.get(path.suffix.lower(), suffix) != suffix:
        raise InputError(
            f"The output {str(path)!r} would not be what its name says. End it in {suffix}."
        )
    return path


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = (), suffix: str = "") -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only once it is complete."""
    target = check_output(path, inputs, suffix)
    if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
        yield target
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise OSError(error.errno, f"Could not write {str(path)!r}: {reason}") from error
    finally:
        if draft.exists():
            draft.unlink()


def write_text(path: PathLike, text: str, inputs: Iterable[PathLike] = ()) -> None:
    with replacing(path, inputs) as draft:
        draft.write_text(text, encoding="utf-8")


def band_of(path: Path) -> tuple[Path, str]:
    """`climate.tif#12` is a band of that file, by its number or its name."""
    name, _, band = path.name.rpartition("#")
    is_band = Path(name).suffix.lower() in RASTER_DRIVERS and not path.exists()
    return (path.with_name(name), band) if is_band else (path, "")


def rasters_in(folder: Path) -> list[Path]:
    found = (file for file in folder.iterdir() if not file.name.startswith("."))
    return sorted(file for file in found if file.suffix.lower() in RASTER_DRIVERS)


def files_at(path: Path) -> list[Path]:
    """Every file that is read when a model names this path."""
    files = rasters_in(path) if path.is_dir() else [band_of(path)[0]]
    rasters = (file for file in files if file.suffix.lower() in RASTER_DRIVERS)
    return [*files, *(own for file in rasters for own in _sidecars(file))]


def _sidecars(layer: Path) -> list[Path]:
    """The files beside a raster that hold its scale, mask, position or cells."""
    names = [f"{layer.name}{suffix}" for suffix in (".aux.xml", ".ovr", ".msk")]
    names += [
        f"{layer.stem}{suffix}" for suffix in (".prj", ".hdr", ".tfw", ".gri", ".rdc", ".sgrd")
    ]
    return [file for name in names if (file := layer.with_name(name)).is_file()]
