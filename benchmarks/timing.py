"""Wall time and peak memory of a whole process."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

OUTPUT = Path(__file__).parent / "output"
BAYES_MAXENT = [sys.executable, "-m", "bayes_maxent"]


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    outcome: str  # "ok", or why there is no result


def timed(command: list[object], log: Path, limit: float = 3600, **variables: str) -> Run:
    environment = {
        k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"
    } | variables
    with log.open("w") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        )
        timer = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        timer.cancel()
    outcome = (
        "ok"
        if status == 0
        else f"over {limit:.0f} s"
        if seconds >= limit
        else f"failed: see {log.name}"
    )
    return Run(seconds, usage.ru_maxrss / 1024, outcome)
