"""What the scripts that run a Java server share. It needs no package, so that they can install before there is any."""

import argparse
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

CACHE = Path(__file__).resolve().parents[1] / ".cache"
START_TIMEOUT = 120


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def can_run(home: Path) -> bool:
    return home.is_dir() and shutil.which("java") is not None


def install_once(home: Path, download: Callable[[Path], Path]) -> None:
    """`download` works in an empty folder, and returns the part of it that becomes `home`."""
    if not home.is_dir():
        home.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.parent) as folder:
            download(Path(folder)).rename(home)


def maven(folder: Path, *arguments: str) -> None:
    subprocess.run(["mvn", "-B", "-q", *arguments], cwd=folder, check=True)


class Server(ABC):
    """Runs while in a `with`. Its data outlives `stop` and `start`, and is deleted at the end."""

    name: str
    address: str
    process: subprocess.Popen[bytes]

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="stream-recs-java-"))
        self.log = self.folder / "server.log"
        try:
            self._first_start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "process"):
            self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    @abstractmethod
    def start(self) -> None:
        """Return once it is ready."""

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def last_words(self) -> str:
        return self.log.read_bytes()[-3000:].decode(errors="replace")

    def _first_start(self) -> None:
        self.start()

    def _run_java(self, *arguments: str | Path) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(["java", *arguments], cwd=self.folder, stdout=log, stderr=log)

    def _wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while not is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.name} did not start:\n{self.last_words()}")
            time.sleep(0.1)


def command_line(about: str, install: Callable[[], None], server_on: Callable[[int], Server], port: int) -> None:
    parser = argparse.ArgumentParser(description=about.partition("\n")[0])
    parser.add_argument("action", choices=["install", "run"])
    parser.add_argument("--port", type=int, default=port)
    arguments = parser.parse_args()
    install()
    if arguments.action == "run":
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), server_on(arguments.port) as server:
            print(f"{server.name} is at {server.address}. Its data is deleted when it stops.", flush=True)
            server.process.wait()
            sys.exit(f"{server.name} stopped:\n{server.last_words()}")
