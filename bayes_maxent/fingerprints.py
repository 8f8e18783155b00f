"""Short digests of files and of the package's code, which tell when a result is out of date."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent


def digest(*things: object) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:16]


def of_files(files: Iterable[Path]) -> str:
    return digest(*(_of_file(file, file.stat().st_ctime_ns) for file in files))


@cache
def _of_file(file: Path, changed: int) -> bytes:
    with file.open("rb") as contents:
        return hashlib.file_digest(contents, "sha256").digest()


@cache
def of_code(with_reporting: bool) -> str:
    sources = sorted(p for p in _PACKAGE.rglob("*") if p.suffix in (".py", ".html"))
    return of_files(p for p in sources if with_reporting or p.parent.name != "reporting")
