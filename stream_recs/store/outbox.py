"""Carries parcels from one part of a namespace to another, exactly once.

A shard has an outbox for each other part, which is a stream. A commit adds to it along with its other writes. The
receiver applies parcels in a commit that also stores the number of the last one. If it loses that commit, it loses the
number with it, and the parcels are delivered again. Parts are given by their indexes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from stream_recs.store.connection import Store
from stream_recs.store.session import Session
from stream_recs.store.transaction import Transaction

PARCELS_AT_ONCE = 4  # from one outbox
DOUBT = 300 * 10**6  # microseconds for which a sender that has lost parcels is expected to send their contents again


class Parcel(NamedTuple):
    number: int  # the microsecond of its sending, so that a sender that loses its last commits uses no number again
    sender: int
    content: bytes
    previous: int  # the number of the one before it in its outbox, or 0
    is_doubtful: bool  # whether it may repeat what a shard had sent in commits that it has lost


class Trimming(msgspec.Struct):
    """How far a shard's outboxes had been delivered at some time, and how far they are trimmed. Both by receiver."""

    at: float = 0.0
    delivered: dict[int, int] = {}
    trimmed: dict[int, int] = {}


class Positions(NamedTuple):
    """The numbers of the last parcels that a part has sent to each other part, and has received from each."""

    sent: dict[int, int]
    received: dict[int, int]
    doubted_until: dict[int, int]  # for the senders that have lost parcels to it, a number
    trimming: Trimming
    now: float  # by its server's clock


def positions(part: Store) -> Positions:
    fields, (seconds, microseconds) = part.redis.pipeline(transaction=False).hgetall(part.keys.parcels).time().execute()
    trimming = msgspec.json.decode(fields.pop(b"trimming", b"{}"), type=Trimming)
    numbers: dict[bytes, dict[int, int]] = {b"to": {}, b"from": {}, b"doubt": {}}
    for field, number in fields.items():
        direction, index = field.split()
        numbers[direction][int(index)] = int(number)
    return Positions(numbers[b"to"], numbers[b"from"], numbers[b"doubt"], trimming, seconds + microseconds / 1e6)


def delivered(parts: list[Positions], sender: int) -> dict[int, int]:
    """How far each of a sender's outboxes has been delivered."""
    return {receiver: parts[receiver].received.get(sender, 0) for receiver in parts[sender].sent}


def undelivered(parts: list[Positions], sender: int) -> dict[int, int]:
    """The same, for only those that have more."""
    return {receiver: at for receiver, at in delivered(parts, sender).items() if at < parts[sender].sent[receiver]}


def send(transaction: Transaction, contents: Mapping[int, bytes], is_doubtful: bool) -> None:
    """`contents` is by receiver. What comes of a doubtful parcel is doubtful too."""
    if not contents:
        return
    own, keys = positions(transaction.store), transaction.keys
    number = max(int(own.now * 1e6), max(own.sent.values(), default=0) + 1)
    for receiver, content in contents.items():
        fields = "parcel", content, "previous", own.sent.get(receiver, 0), "doubtful", int(is_doubtful)
        transaction.write("XADD", f"{keys.outbox}{receiver}", f"{number}-0", *fields)
    transaction.write_pairs("HSET", keys.parcels, ((f"to {receiver}", number) for receiver in contents))


def read(sender: Session, after: Mapping[int, int]) -> dict[int, list[Parcel]]:
    """The next parcels for these receivers. It returns once a failover can no longer make the sender lose them."""
    pipeline = sender.redis.pipeline(transaction=False)
    for receiver, number in after.items():
        pipeline.xrange(f"{sender.keys.outbox}{receiver}", f"{number + 1}-0", "+", PARCELS_AT_ONCE)
    # Redis waits for its replicas only as far as the connection's own last write.
    *pages, _, _ = pipeline.set(mark := f"{sender.keys.outbox}read", "").delete(mark).execute()
    sender.wait_for_replicas()
    return {
        receiver: [_as_parcel(sender.index, *entry) for entry in page]
        for receiver, page in zip(after, pages, strict=True)
    }


def accept(transaction: Transaction, parcels: list[Parcel], after: Mapping[int, int]) -> list[Parcel]:
    """Mark the parcels as received, and return those that were not yet, oldest first.

    `after` has the number that each sender's follow. A receiver that has lost that one since takes none of them.
    """
    _, received, doubted_until, _, _ = positions(transaction.store)
    new, fields = [], {}
    for parcel in sorted(parcels):
        sender, last = parcel.sender, received.get(parcel.sender, 0)
        if after[sender] <= last < parcel.number:
            if parcel.previous < last:
                fields[f"doubt {sender}"] = doubted_until[sender] = parcel.number + DOUBT
            fields[f"from {sender}"] = received[sender] = parcel.number
            new.append(parcel._replace(is_doubtful=True) if parcel.number < doubted_until.get(sender, 0) else parcel)
    transaction.write_pairs("HSET", transaction.keys.parcels, fields.items())
    return new


def trim(transaction: Transaction, trimming: Trimming) -> None:
    keys = transaction.keys
    for receiver, number in trimming.trimmed.items():
        transaction.write("XTRIM", f"{keys.outbox}{receiver}", "MINID", f"{number + 1}-0")
    transaction.write("HSET", keys.parcels, "trimming", msgspec.json.encode(trimming))


def _as_parcel(sender: int, name: bytes, fields: Mapping[bytes, bytes]) -> Parcel:
    number = int(name.partition(b"-")[0])
    return Parcel(number, sender, fields[b"parcel"], int(fields[b"previous"]), fields[b"doubtful"] == b"1")
