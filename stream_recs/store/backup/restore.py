"""Fills an empty namespace from a dump.

The hub is closed to others first and opened last, so the namespace refuses to be used until all of it is there.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple

import redis

from stream_recs.errors import Incompatible, Unavailable
from stream_recs.settings import Settings
from stream_recs.store.backup import values
from stream_recs.store.backup.claim import UNFINISHED, Claim
from stream_recs.store.backup.file import Header, Reader
from stream_recs.store.connection import HUB, Shard, Store
from stream_recs.store.offsets import stored_offsets
from stream_recs.store.session import Session

Fill = Callable[[Reader, list[Claim]], None]  # writes a dump's state to the parts of a namespace


class Restored(NamedTuple):
    header: Header
    shards: int  # that the namespace has now
    sources: list[str]  # that have an offset


class _Target(Store):
    """Opens a namespace whatever it holds."""

    def adopt_settings(self) -> bool:
        return False


def copy_pages(dump: Reader, parts: list[Claim]) -> None:
    """For a namespace with as many shards as the dump."""
    for page in dump.pages():
        parts[page.part].add(page)


def fill_namespace(settings: Settings, dump: Reader, fill: Fill) -> Restored:
    # A session never reconnects, so a failover cannot leave a part's data split between two servers.
    with closing(_Target(settings)) as store, store.explained(), closing(Session(store)) as session:
        session.has_saved_settings = True  # its shards are those in `settings`
        session.refuse_eviction()
        job = _Restore(store, session)
        try:
            job.claim()
            fill(dump, job.parts)
            dump.verify()  # in case the file was written to meanwhile
            job.finish(dump.header.namespace)
        except redis.WatchError:
            raise Unavailable(
                f"the restore of namespace {settings.namespace!r} stopped, because the connection to Redis at "
                f"{store.address} broke or another process wrote to the namespace: run it again"
            ) from None
        except redis.exceptions.OutOfMemoryError:
            with suppress(redis.RedisError):
                job.free_memory()
            raise
        return Restored(dump.header, settings.shards, list(stored_offsets(session)))


class _Restore:
    def __init__(self, store: Store, session: Session) -> None:
        self._store, self._token = store, secrets.token_hex(8)
        self.parts = [Claim(session.part(part.index), self._token) for part in session.parts]

    def claim(self) -> None:
        """Close the namespace to others, unless it has data. What an unfinished restore left is cleared."""
        hub, *shards = self.parts
        before = hub.stored_format()
        if before != UNFINISHED and (before or any(_contents(self.parts))):
            raise Incompatible(
                f"namespace {self._store.settings.namespace!r} in Redis at {self._store.address} already has data: "
                "restore into another with --namespace, or delete its keys first"
            )
        count = max(hub.claimed_shards(), len(shards))

        def is_unchanged(client: Any) -> bool:
            return bool(client.hget(hub.keys.now, "format") == before)

        hub.close_to_others(count, is_unchanged)
        with ExitStack() as stack:
            unneeded = [  # the shards of an unfinished restore that had more
                Claim(stack.enter_context(closing(Session(Shard(self._store, number), hub.store))), self._token)
                for number in range(len(shards), count)
            ]
            for shard in (*shards, *unneeded):
                shard.close_to_others(count, lambda _: hub.is_held())
            for contents in _contents([*self.parts, *unneeded]):
                for part, keys in contents.items():
                    part.write("UNLINK", *keys)
                    part.finish()
            for shard in unneeded:
                shard.drop()

    def finish(self, dumped_as: str) -> None:
        for part in self.parts:
            part.finish()
            if dumped_as != self._store.settings.namespace and part.store.redis.hlen(part.keys.forgotten):
                part.write("SADD", part.keys.ancestors, dumped_as)  # tombstones are hashed with that name
                part.finish()
        for part in reversed(self.parts):
            part.open()

    def free_memory(self) -> None:
        """Do not leave a server full that others may share. It then refuses transactions, so this uses none."""
        for contents in _contents(self.parts):
            for part, keys in contents.items():
                if self.parts[HUB].is_held() and part.is_held():
                    part.store.redis.unlink(*keys)


def _contents(parts: Sequence[Claim]) -> Iterator[dict[Claim, list[bytes]]]:
    """Their keys, a few at a time. `head` and `read:now` do not count: an idle writer makes them with no data."""
    claims: dict[Store, Claim] = {part.store: part for part in parts}
    for found in values.scan_keys([part.store for part in parts]):
        contents = defaultdict[Claim, list[bytes]](list)
        for key, _, part in found:
            if key not in claims[part].guards:
                contents[claims[part]].append(key)
        yield contents
