"""How far each source has been learned. Each part has its own offsets, which a crash may leave uneven."""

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
    """The next offset of each source that has one in every part. It is the lowest of theirs."""
    names = None if sources is None else list(sources)
    first, *others = (of_part(part, names) for part in store.parts)
    for other in others:
        first = {source: min(offset, other[source]) for source, offset in first.items() if source in other}
    return first


def further_offsets(store: Store) -> dict[str, list[int]]:
    """For each source that some parts have read further than others, how far those have, in order.

    Until it has passed them, a reader puts only that source in a batch, and ends a batch at each of these offsets.
    Every part then has all of a batch or none of it.
    """
    stored = [of_part(part) for part in store.parts]
    distinct = {source: sorted({each.get(source, -1) for each in stored}) for source in set[str]().union(*stored)}
    return {source: further for source, (_, *further) in distinct.items() if further}


def are_past(stored: Mapping[str, int], spans: Mapping[str, Span]) -> bool:
    """Whether a part with these offsets has all of a batch."""
    return bool(spans) and all(stored.get(source, -1) >= span.stop for source, span in spans.items())


def of_part(store: Store, sources: Iterable[str] | None = None) -> dict[str, int]:
    with store.explained():
        if sources is None:
            return {source.decode(): int(at) for source, at in store.redis.hgetall(store.keys.offsets).items()}
        names = list(sources)
        return {
            source: int(at) for source, at in zip(names, store.fields(store.keys.offsets, names), strict=True) if at
        }


def check(store: Store, spans: Mapping[str, Span]) -> None:
    """Raise unless each source stands at the start of its span."""
    stored = of_part(store, spans)
    if any(stored.get(source) != span.start for source, span in spans.items()):
        raise OffsetsMoved(stored)


def advance(transaction: Transaction, spans: Mapping[str, Span]) -> None:
    transaction.write_pairs("HSET", transaction.keys.offsets, ((source, span.stop) for source, span in spans.items()))
