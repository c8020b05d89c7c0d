"""Writes a namespace to a file, as it stood at one moment.

A dump takes the writers' turn in every part, and keeps them all while it reads. Every write to the state is a
transaction that passes the turn on. So if the turns are still the dump's at the end, nothing has changed since it
began; if not, it starts again.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, NamedTuple

from stream_recs.errors import BadInput
from stream_recs.store import offsets, outbox
from stream_recs.store.backup import file, values
from stream_recs.store.backup.file import Header
from stream_recs.store.connection import HUB, Store
from stream_recs.store.transaction import Overtaken, Transaction
from stream_recs.store.writer import Writer

LEASE = 5  # seconds for which a dump that is killed goes on holding up the writers
RENEW_EVERY = 0.5


class Dumped(NamedTuple):
    header: Header
    held_seconds: float  # for how long writers had to wait


class _Turns(ExitStack[bool | None]):
    """The turns that a dump holds. It gives them up on exit."""

    def __init__(self) -> None:
        super().__init__()
        self.held: list[Transaction] = []
        self._renew_at = 0.0

    def take(self, writer: Writer, index: int) -> Transaction:
        turn = self.enter_context(writer.turn(index))
        _extend_lease(turn)
        self.renew_if_due()
        self.held.append(turn)
        return turn

    def renew_if_due(self) -> None:
        if time.monotonic() >= self._renew_at:
            self.renew()

    def renew(self) -> None:
        for turn in self.held:
            _extend_lease(turn)
        self._renew_at = time.monotonic() + RENEW_EVERY


def dump(store: Store, path: Path) -> Dumped:
    with store.explained():
        _stored_format(store)  # before taking a turn, which would leave keys in a namespace that has none
    with file.creating(path) as output, closing(Writer(store)) as writer:
        return writer.persist(partial(_dump_in_turn, writer, output))


def _dump_in_turn(writer: Writer, output: IO[bytes]) -> Dumped:
    with _Turns() as turns:
        first, began = turns.take(writer, HUB), time.monotonic()
        hub = first.store
        writer.copy_to_shards()
        for shard in hub.parts[1:]:
            turns.take(writer, shard.index)
        header = Header(
            namespace=hub.settings.namespace,
            format=_stored_format(hub),
            release=version("stream-recs"),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            commit=first.head.commit,
            events=sum(turn.head.events for turn in turns.held),
            shards=len(hub.shards),
            unfinished=_unfinished(hub),
        )
        file.write(output, header, _pages(turns))
        return Dumped(header, time.monotonic() - began)


def _unfinished(hub: Store) -> str:
    if uneven := offsets.further_offsets(hub):
        reader = "a worker" if any(source.startswith("kafka:") for source in uneven) else "`load`"
        return f"{reader} had committed a batch to only some of the shards"
    positions = list(map(outbox.positions, hub.parts))
    if any(outbox.undelivered(positions, sender) for sender in range(len(positions))):
        return "a `merge` or a `forget` was on its way from one shard to another"
    return ""


def _pages(turns: _Turns) -> Iterator[values.Page]:
    """The stream of copies is left out. Every shard has applied it, and its keys have this namespace's name."""
    for keys in values.scan_keys([turn.store for turn in turns.held]):
        for page in values.read_pages([each for each in keys if each.key != each.part.keys.copies.encode()]):
            yield page
            turns.renew_if_due()
        turns.renew_if_due()  # a scan may pass over other namespaces' keys for a long time
    turns.renew()


def _extend_lease(turn: Transaction) -> None:
    """It raises if the turn has been lost, and also while a cluster moves the part's slot.

    A scan would miss the keys that have moved. A read of a key that does not exist is what a node refuses meanwhile.
    """
    client, keys = turn.store.redis, turn.keys
    holder, _ = client.pipeline(transaction=False).get(keys.turn_holder).get(keys.never_set).execute()
    if holder != turn.token.encode():
        raise Overtaken
    client.expire(keys.turn_holder, LEASE)


def _stored_format(store: Store) -> int:
    if not store.adopt_settings():
        raise BadInput(f"namespace {store.settings.namespace!r} in Redis at {store.address} has no data to dump")
    return int(store.redis.hget(store.keys.now, "format"))
