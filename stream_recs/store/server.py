"""Runs a Redis or Valkey server from PATH as a private child process."""

import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import redis

from stream_recs.errors import Unavailable

HOW_TO_GET_ONE = "install Redis 7+ or Valkey (`apt install redis-server`, `brew install valkey`)"
START_TIMEOUT = 600  # a large append-only file takes minutes to load

# The shell outlives us only long enough to stop the server: its input closes however we end, SIGKILL included.
_STOP_WITH_PARENT = 'exec 3<&0; "$@" & server=$!; (read -r _ <&3; kill $server) 2>/dev/null & wait $server'


def find_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def run_server(folder: Path, url: str, *options: str, pass_fds: Sequence[int] = ()) -> Iterator[str]:
    """Run a server in `folder` with `options`, and yield `url` once it answers there."""
    program = find_server()
    if program is None:
        raise Unavailable(f"no redis-server or valkey-server on PATH: {HOW_TO_GET_ONE}")
    log = folder.resolve() / "redis.log"
    command = [program, "--bind", "127.0.0.1", "--dir", str(folder), "--logfile", str(log), "--save", "", *options]
    with subprocess.Popen(
        ["sh", "-c", _STOP_WITH_PARENT, "sh", *command],
        stdin=subprocess.PIPE,
        start_new_session=True,
        pass_fds=pass_fds,
    ) as child:
        deadline = time.monotonic() + START_TIMEOUT
        while not _answers(url):
            if child.poll() is not None or time.monotonic() > deadline:
                last_words = log.read_text().strip().rpartition("\n")[2] if log.exists() else "it left no log"
                raise Unavailable(f"{program} did not start: {last_words}")
            time.sleep(0.01)
        yield url


@contextmanager
def throwaway_server(*options: str) -> Iterator[str]:
    """Run an empty server that saves nothing, on loopback and behind a password, and yield its URL."""
    port, password = free_port(), secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="stream-recs-") as folder:
        # In a file, since other users of the machine can read a command line.
        secret = Path(folder, "secret.conf")
        secret.write_text(f"requirepass {password}\n")
        url = f"redis://:{password}@127.0.0.1:{port}/0"
        with run_server(Path(folder), url, "--port", str(port), "--include", str(secret), *options):
            yield url


def _answers(url: str) -> bool:
    try:
        with redis.Redis.from_url(url, retry=None, socket_timeout=1) as client:
            return bool(client.ping())
    except redis.RedisError:
        return False
