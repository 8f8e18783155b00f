"""Progress on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 2
_LOG_SECONDS = 15


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the amount done. A terminal gets a bar; a log gets lines."""
    interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    due = time.monotonic() + (_QUIET_SECONDS if interactive else _LOG_SECONDS)
    bar = None

    def report(done: int) -> None:
        nonlocal due, bar
        if time.monotonic() < due:
            return
        if not interactive:
            print(f"{label}: {done / total:.0%}", file=sys.stderr, flush=True)
            due = time.monotonic() + _LOG_SECONDS
            return
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True, force_jupyter=False, force_terminal=True)
            bar = stack.enter_context(Progress(console=console, transient=True))
            bar.add_task(label, total=total)
        bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield report
