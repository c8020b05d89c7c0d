"""Writes a namespace to a file, as it stood at one commit.

A dump takes the writers' turn and keeps it while it reads. Every write to the state is a transaction that passes the
turn on. So if the turn is still the dump's at the end, nothing has changed since it began; if not, it starts again.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, NamedTuple

from stream_recs.errors import BadInput
from stream_recs.store.backup import file, values
from stream_recs.store.backup.file import Header
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Overtaken, Transaction
from stream_recs.store.writer import Writer

LEASE = 5  # seconds for which a dump that is killed goes on holding up the writers
RENEW_EVERY = 0.5


class Dumped(NamedTuple):
    header: Header
    held_seconds: float  # for how long writers had to wait


def dump(store: Store, path: Path) -> Dumped:
    with store.explained():
        _stored_format(store)  # before taking a turn, which would leave keys in a namespace that has none
    with file.creating(path) as output, closing(Writer(store)) as writer:
        return writer.persist(partial(_dump_in_turn, writer, output))


def _dump_in_turn(writer: Writer, output: IO[bytes]) -> Dumped:
    with writer.turn() as transaction:
        began = time.monotonic()
        header = Header(
            namespace=transaction.store.settings.namespace,
            format=_stored_format(transaction.store),
            release=version("stream-recs"),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            commit=transaction.head.commit,
            events=transaction.head.events,
        )
        file.write(output, header, _pages(transaction))
        return Dumped(header, time.monotonic() - began)


def _pages(transaction: Transaction) -> Iterator[values.Page]:
    renew_at = _renew(transaction)
    for keys in values.scan_keys(transaction.store):
        for page in values.read_pages(transaction.store, keys):
            yield page
            if time.monotonic() >= renew_at:
                renew_at = _renew(transaction)
        if time.monotonic() >= renew_at:  # a scan may pass over other namespaces' keys for a long time
            renew_at = _renew(transaction)
    _renew(transaction)


def _renew(transaction: Transaction) -> float:
    """Extend the lease on the turn, or raise if it has been lost. Returns when to do so next."""
    if transaction.store.redis.get(transaction.keys.turn_holder) != transaction.token.encode():
        raise Overtaken
    transaction.store.redis.expire(transaction.keys.turn_holder, LEASE)
    return time.monotonic() + RENEW_EVERY


def _stored_format(store: Store) -> int:
    if not store.adopt_settings():
        raise BadInput(f"namespace {store.settings.namespace!r} in Redis at {store.address} has no data to dump")
    return int(store.redis.hget(store.keys.now, "format"))
