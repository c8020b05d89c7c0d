"""Runs a Redis or Valkey server from PATH as a private child process."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import redis

from stream_recs.errors import Unavailable

HOW_TO_GET_ONE = "install Redis 7+ or Valkey (`apt install redis-server`, `brew install valkey`)"
OLDEST_VERSION = 7  # the first with functions
START_TIMEOUT = 600  # a large append-only file takes minutes to load

# The shell hands the first line of its input to the server as configuration. It then outlives us only long enough to
# stop the server: its input closes however we end, SIGKILL included.
_STOP_WITH_PARENT = (
    'read -r line; exec 3<&0; echo "$line" | "$@" & server=$!; (read -r _ <&3; kill $server) 2>/dev/null & wait $server'
)


def find_server() -> str | None:
    """The first redis-server on PATH that is new enough, or else the first valkey-server."""
    return next((program for program in _on_path() if _major_version(program) >= OLDEST_VERSION), None)


def require_server() -> str:
    if program := find_server():
        return program
    for program in _on_path():
        version = _major_version(program)
        flaw = f"is version {version}, which is too old" if version else "does not run"
        raise Unavailable(f"{program} {flaw}: {HOW_TO_GET_ONE}")
    raise Unavailable(f"no redis-server or valkey-server on PATH: {HOW_TO_GET_ONE}")


def _on_path() -> Iterator[str]:
    if os.name == "posix":  # the server is run by a shell
        for name in ("redis-server", "valkey-server"):
            yield from filter(None, (shutil.which(name, path=folder) for folder in os.get_exec_path()))


@cache
def _major_version(program: str) -> int:
    """0 if it does not say."""
    with suppress(OSError):
        said = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True).stdout
        if found := re.search(rb"\bv=(\d+)", said):
            return int(found[1])
    return 0


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def run_server(
    folder: Path | None, url: str, *options: str, password: str = "", pass_fds: Sequence[int] = ()
) -> Iterator[str]:
    """Run a server in `folder` with `options`, and yield `url` once it answers there. With no folder it has no log."""
    program = require_server()
    log = folder.resolve() / "redis.log" if folder else Path(os.devnull)
    files = ["--dir", str(folder or "/"), "--logfile", str(log), "--save", ""]
    with subprocess.Popen(
        ["sh", "-c", _STOP_WITH_PARENT, "sh", program, "-", "--bind", "127.0.0.1", *files, *options],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
        pass_fds=pass_fds,
    ) as child:
        assert child.stdin
        secret = f"requirepass {password}" if password else ""  # not an option, since other users can read those
        child.stdin.write(f"{secret}\n".encode())
        deadline = time.monotonic() + START_TIMEOUT
        while not _answers(url):
            if child.poll() is not None or time.monotonic() > deadline:
                last_words = log.read_text().strip().rpartition("\n")[2] if log.is_file() else "it left no log"
                raise Unavailable(f"{program} did not start: {last_words}")
            time.sleep(0.01)
        yield url


@contextmanager
def throwaway_server(*options: str) -> Iterator[str]:
    """Run an empty server that saves nothing, on loopback and behind a password, and yield its URL."""
    port, password, folder = free_port(), secrets.token_hex(16), None
    url = f"redis://:{password}@127.0.0.1:{port}/0"
    with ExitStack() as stack:
        with suppress(OSError):  # it can do without one
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stream-recs-")))
        yield stack.enter_context(run_server(folder, url, "--port", str(port), *options, password=password))


def _answers(url: str) -> bool:
    try:
        with redis.Redis.from_url(url, retry=None, socket_timeout=1) as client:
            return bool(client.ping())
    except redis.RedisError:
        return False
