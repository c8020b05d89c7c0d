"""How far each source has been learned."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from stream_recs.errors import OffsetsMoved
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction


class Span(NamedTuple):
    """The stretch of a source that a batch covers. `start` is None if the source has no stored offset."""

    start: int | None
    stop: int


def stored_offsets(store: Store, sources: Iterable[str] | None = None) -> dict[str, int]:
    """The next offset of each source that has one."""
    with store.explained():
        if sources is None:
            return {source.decode(): int(at) for source, at in store.redis.hgetall(store.keys.offsets).items()}
        names = list(sources)
        return {
            source: int(at) for source, at in zip(names, store.fields(store.keys.offsets, names), strict=True) if at
        }


def check(store: Store, spans: Mapping[str, Span]) -> None:
    """Raise unless each source stands at the start of its span."""
    stored = stored_offsets(store, spans)
    if any(stored.get(source) != span.start for source, span in spans.items()):
        raise OffsetsMoved(stored)


def advance(transaction: Transaction, spans: Mapping[str, Span]) -> None:
    transaction.write_pairs("HSET", transaction.keys.offsets, ((source, span.stop) for source, span in spans.items()))
