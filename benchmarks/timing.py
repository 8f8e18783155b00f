"""Wall time and peak memory of a whole process."""

import json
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
    """Through a small process of its own, since a child inherits its parent's peak memory."""
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    line = map(str, [sys.executable, __file__, log, limit, *command])
    return Run(**json.loads(subprocess.check_output(list(line), env=environment)))


def _run(log: Path, limit: float, command: list[str]) -> Run:
    with log.open("w") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
        timer = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        timer.cancel()
    failure = f"over {limit:.0f} s" if seconds >= limit else f"failed: see {log.name}"
    return Run(seconds, usage.ru_maxrss / 1024, failure if status else "ok")


if __name__ == "__main__":
    print(json.dumps(vars(_run(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))))
