"""Part of a page, made by a second process while this one makes the rest.

Drawing holds Python's lock, so a thread would not help. Only the command line asks for this, as a
program's own threads could make a fork unsafe.
"""

import multiprocessing
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bayes_maxent.arrays import cores
from bayes_maxent.reporting.blocks import Block
from bayes_maxent.reporting.canvas import source

type Parts = dict[str, list[Block]]


def built(builders: Mapping[str, Callable[[], list[Block]]]) -> Parts:
    return {name: [_drawn(block) for block in build()] for name, build in builders.items()}


def _drawn(block: Block) -> Block:
    return replace(block, images=[replace(own, figure=source(own)) for own in block.images])


def begin(builders: Mapping[str, Callable[[], list[Block]]], may_fork: bool) -> Callable[[], Parts]:
    """Returns a function that waits for the parts."""
    if not (may_fork and builders and cores() > 1 and sys.platform == "linux"):
        return lambda: built(builders)
    context: Any = multiprocessing.get_context("fork")
    receiving, sending = context.Pipe(duplex=False)

    def work() -> None:
        receiving.close()
        with suppress(BaseException):
            sending.send(built(builders))

    context.Process(target=work, daemon=True).start()
    sending.close()

    def wait() -> Parts:
        try:
            return receiving.recv()
        except EOFError:  # it failed, and doing it here shows why
            return built(builders)

    return wait
