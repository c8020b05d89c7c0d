"""A child Redis that keeps its data in a folder, and syncs every write to disk before it answers."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import redis

from stream_recs.errors import BadInput, Unavailable
from stream_recs.store.server import run_server

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction")
LOCK_PATIENCE = 5.0  # seconds for the server of a run that was just killed to finish stopping


@contextmanager
def durable_server(folder: Path, port: int) -> Iterator[str]:
    """Run the server on loopback, and yield its URL. A folder or a port that another server uses is refused."""
    folder = folder.resolve()
    taken = Unavailable(
        f"port {port} is in use: choose another with --redis-port, or keep the data in the Redis that is there "
        "with `stream-recs serve`"
    )
    with _locked(folder) as lock:
        if not is_free(port):
            raise taken
        with run_server(folder, f"redis://127.0.0.1:{port}/0", "--port", str(port), *DURABLE, pass_fds=[lock]) as url:
            with redis.Redis.from_url(url, decode_responses=True) as client:
                if client.config_get("dir") != {"dir": str(folder)}:  # another server took the port meanwhile
                    raise taken
            yield url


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
