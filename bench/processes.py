"""Child processes, whose output goes to a file that can be waited on."""

import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

import psutil

from stream_recs.errors import Unavailable

ROOT = Path(__file__).parents[1]
PATIENCE = 300  # seconds to wait for any sign of progress


class Process:
    """Runs while in a `with`."""

    def __init__(self, command: Sequence[object], environment: Mapping[str, str] | None = None) -> None:
        self._command = list(map(str, command))
        self._output = TemporaryFile()  # noqa: SIM115
        self.started = time.perf_counter()
        self._child = subprocess.Popen(
            self._command, stdout=self._output, stderr=self._output, cwd=ROOT, env={**os.environ, **(environment or {})}
        )
        self.usage = psutil.Process(self._child.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(20)
        self._child.kill()
        self._child.wait()
        self._output.close()

    @property
    def said(self) -> str:
        return os.pread(self._output.fileno(), 1 << 24, 0).decode(errors="replace")

    def check(self) -> None:
        """Raise if it has ended."""
        if self._child.poll() is not None:
            raise self.failure(f"ended with status {self._child.returncode}")

    def wait_for(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + PATIENCE
        while True:
            ended = self._child.poll() is not None
            if found := re.search(pattern, self.said):
                return found
            if ended or time.monotonic() > deadline:
                raise self.failure(f"never said {pattern!r}")
            time.sleep(0.005)

    def finish(self) -> float:
        """Wait for it to succeed, and return the seconds that the whole process took."""
        self._child.wait()
        if self._child.returncode:
            self.check()
        return time.perf_counter() - self.started

    def failure(self, what: str) -> Unavailable:
        return Unavailable(f"`{' '.join(self._command[1:])}` {what}:\n{self.said[-2000:]}")


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system
