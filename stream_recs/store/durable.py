"""A child Redis that keeps its data in a folder, and syncs every write to disk before it answers."""

import fcntl
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import redis

from stream_recs.errors import BadInput, Unavailable
from stream_recs.store.server import run_server

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction")
# Left to itself, Redis 7.0 keeps half of a torn transaction in its file, and applies it at the restart after next.
STRICT = ("--aof-load-truncated", "no")
TORN = "Unexpected end of file"
LOCK_PATIENCE = 5.0  # seconds for the server of a run that was just killed to finish stopping


@contextmanager
def durable_server(folder: Path, port: int) -> Iterator[str]:
    """Run the server on loopback, and yield its URL. A folder or a port that another server uses is refused."""
    folder = folder.resolve()
    taken = Unavailable(
        f"port {port} is in use: choose another with --redis-port, or keep the data in the Redis that is there "
        "with `stream-recs serve`"
    )
    url, options = f"redis://127.0.0.1:{port}/0", ("--port", str(port), *DURABLE, *STRICT)
    with _locked(folder) as lock, ExitStack() as server:
        if not is_free(port):
            raise taken
        try:
            server.enter_context(run_server(folder, url, *options, pass_fds=[lock]))
        except Unavailable as error:
            if TORN not in str(error):
                raise
            _cut_off_the_torn_end(folder)
            server.enter_context(run_server(folder, url, *options, pass_fds=[lock]))
        with redis.Redis.from_url(url, decode_responses=True) as client:
            if client.config_get("dir") != {"dir": str(folder)}:  # another server took the port meanwhile
                raise taken
        yield url


def _cut_off_the_torn_end(folder: Path) -> None:
    """That write was never acknowledged. Damage anywhere else is not repaired, since all after it would be lost."""
    checker = shutil.which("redis-check-aof") or shutil.which("valkey-check-aof")
    if checker:
        manifest = folder / "appendonlydir" / "appendonly.aof.manifest"
        subprocess.run([checker, "--fix", manifest], input=b"y\n", capture_output=True, check=False)


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """Yield a descriptor that holds the folder for as long as any process has it open."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (folder / "lock").open("w") as file:
            lock = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 10)  # a shell takes the lower numbers for its own
    except OSError as error:
        raise BadInput(f"cannot keep data in {folder}: {error.strerror}") from None
    try:
        deadline = time.monotonic() + LOCK_PATIENCE
        while not _try_to_lock(lock):
            if time.monotonic() > deadline:
                raise Unavailable(f"{folder} is in use by another `stream-recs up` or its Redis: stop that first")
            time.sleep(0.05)
        yield lock
    finally:
        os.close(lock)


def _try_to_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
