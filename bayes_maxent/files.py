"""Reading text, and writing outputs so that nothing is ever lost."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from bayes_maxent import limits
from bayes_maxent.errors import InputError

type PathLike = str | os.PathLike[str]


def existing(path: PathLike) -> Path:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Check the path.")
    return path


def decoded(path: Path) -> CharsetMatch:
    """The text of a file: `str()` gives it, and `.encoding` its encoding."""
    limits.require(path.stat().st_size, limits.FILE_BYTES, f"bytes in {path.name}", "Use Parquet.")
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=10).best()
    if match is None:
        raise InputError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252.")
    return match


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    path = Path(path)
    if path.is_dir():
        raise InputError(f"The output {str(path)!r} is a folder. Name a file.")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"The output {str(path)!r} is also an input. Choose another name.")
    return path


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only once it is complete."""
    target = check_output(path, inputs)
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
