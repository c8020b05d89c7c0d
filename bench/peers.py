"""Runs rtrec, in an environment of its own."""

import sys
from functools import cache
from pathlib import Path

from bench.logs import Log
from bench.processes import ROOT, Process

RTREC = "rtrec==0.2.7"
ENVIRONMENT = ROOT / ".cache" / "peers"
BATCHES = 3
# It fits items in a process for each core, and threads on top of that only slow it.
OPTIONS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TQDM_DISABLE": "1"}


def bulk_fit_seconds(log: Log) -> float:
    with _slim("bulk", log.path) as process:
        return process.finish()


def streaming_rate(log: Log) -> float:
    with _slim("stream", log.path, BATCHES) as process:
        process.finish()
        return float(process.wait_for(r"events a second: (\S+)")[1])


def _slim(*arguments: object) -> Process:
    return Process([_python(), ROOT / "bench" / "yardsticks" / "slim.py", *arguments], OPTIONS)


@cache
def _python() -> Path:
    python = ENVIRONMENT / "bin" / "python"
    for command in ([sys.executable, "-m", "venv", ENVIRONMENT], [python, "-m", "pip", "install", RTREC]):
        with Process(command) as process:
            process.finish()
    return python
