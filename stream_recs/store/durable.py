"""A child Redis that keeps its data in a folder, and syncs every write to disk before it answers."""

import fcntl
import os
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import redis

from stream_recs.errors import BadInput, Unavailable
from stream_recs.store.server import free_port, require_server, run_server

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction")
# Left to itself, Redis 7.0 keeps half of a torn transaction in its file, and applies it at the restart after next.
STRICT = ("--aof-load-truncated", "no")
TORN = "Unexpected end of file"
LOCK_PATIENCE = 5.0  # seconds for the server of a run that was just killed to finish stopping


def local_url(port: int) -> str:
    return f"redis://127.0.0.1:{port}/0"


@contextmanager
def durable_server(folder: Path, port: int) -> Iterator[str]:
    """Run the server on loopback, and yield its URL. A folder or a port that another server uses is refused."""
    folder = folder.resolve()
    url, options = local_url(port), ("--port", str(port), *DURABLE, *STRICT)
    with _locked(folder) as lock, ExitStack() as server:
        if not is_free(port):
            raise _taken(folder, port)
        try:
            server.enter_context(run_server(folder, url, *options, pass_fds=[lock]))
        except Unavailable as error:
            if TORN not in str(error):  # damage anywhere else is not repaired, since all after it would be lost
                raise
            repair_torn_write(folder)
            server.enter_context(run_server(folder, url, *options, pass_fds=[lock]))
        with redis.Redis.from_url(url, decode_responses=True) as client:
            if client.config_get("dir") != {"dir": str(folder)}:  # another server took the port meanwhile
                raise _taken(folder, port)
        yield url


def _taken(folder: Path, port: int) -> Unavailable:
    other = next(filter(is_free, range(port + 1, min(port + 100, 65536))), None) or free_port()
    return Unavailable(
        f"port {port} is in use, and `up` keeps data only in a Redis of its own: run `stream-recs up --redis-port "
        f"{other} --data {shlex.quote(str(folder))}`, and then `export STREAM_RECS_REDIS_URL={local_url(other)}` "
        f"before other commands and `redis-cli -p {other}`; or keep the data in the Redis that is there with "
        "`stream-recs serve`"
    )


def repair_torn_write(folder: Path) -> None:
    """Cut a stopped server's append-only file back to its last whole transaction. The rest was never acknowledged.

    Only the last file is given to the checker, since Valkey 9's rejects the base file that the manifest names.
    """
    files = folder / "appendonlydir"
    entries = map(str.split, (files / "appendonly.aof.manifest").read_text().splitlines())
    last = [entry[1] for entry in entries if entry[4:6] == ["type", "i"]][-1]
    # The checker is the server's own program under another name, so it is there even if no link to it is.
    program = require_server()
    link = Path(program.removesuffix("server") + "check-aof")
    checked = subprocess.run(
        ["redis-check-aof", "--fix", files / last],
        executable=link if link.exists() else program,
        input="y\n",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if checked.returncode:
        last_words = checked.stdout.strip().rpartition("\n")[2]
        raise Unavailable(f"{files / last} ends in a torn write, and could not be repaired: {last_words}")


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
