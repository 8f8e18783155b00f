"""Sizes past which a job is refused before it allocates. docs/model-files.md lists them."""

from bayes_maxent.errors import InputError

PARAMETERS = 10_000  # besides group effects
GROUP_EFFECTS = 250_000
EFFECTS_OF_A_ROW = 24
LEVELS = 2_500
CLASSES = 100
FITS = 20_000
STATES = 4_000_000
CELLS = 250_000_000
FILE_BYTES = 4 * 2**30
DRAWN_VALUES = 200_000_000
DRAWN_EFFECTS = 500_000_000
EXACT_POSTERIOR_STATES = 2**24
EXACT_ESTIMATE_STATES = 2**30


def require(size: int, limit: int, what: str, mend: str) -> None:
    if size > limit:
        shown = f"{size:,}" if size < 10**15 else f"over 10^{len(str(size)) - 1}"
        raise InputError(f"Too many {what}: {shown}, where the limit is {limit:,}. {mend}")
