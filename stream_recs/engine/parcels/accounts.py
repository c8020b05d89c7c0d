"""Looks in other shards for what a merge needs to know of its account. Whatever changes afterwards, messages mend."""

from collections.abc import Iterable
from copy import copy

from stream_recs.ingest.batch import Batch, Instruction
from stream_recs.ingest.events import ForgetEvent, MergeEvent
from stream_recs.store import guests, tombstones
from stream_recs.store.connection import Store
from stream_recs.store.guests import PLACES, Link


def with_accounts(batch: Batch, store: Store) -> Batch:
    """The batch with the tombstones of its merges' accounts. A merge into a merged guest is into that guest's account.

    Call it before any shard commits the batch, so that no merge sees a `forget` that follows it there.
    """
    if not (named := {event.into for _, event, _ in batch.instructions if isinstance(event, MergeEvent)}):
        return batch
    leaving = {event.user for _, event, _ in batch.instructions if isinstance(event, ForgetEvent)}
    links = guests.read_all_shards(store, named - leaving)
    accounts = {guest: link.account for guest, link in links.items() if link.account not in leaving}
    completed = copy(batch)
    completed.tombstones = forgotten_at = tombstones.of_users(store, {*named, *accounts.values()})

    def resolved(place: int, event: object, ts: float) -> Instruction:
        if isinstance(event, MergeEvent) and event.into in accounts and ts >= forgotten_at.get(event.into, 0):
            event = event.model_copy(update={"into": accounts[event.into]})
        return Instruction(place, event, ts)

    if accounts:
        completed.instructions = [resolved(*each) for each in batch.instructions]
    return completed


def closing_cycles(shard: Store, users: Iterable[str]) -> set[str]:
    """Those of these users whose links lead back to them, and are the latest on that way round.

    Shards that merge two users into each other at once make such a cycle. One shard would have ignored the later merge.
    """
    own = shard.by_shard(users).get(shard, [])
    return {user for user, link in guests.read(shard, own).items() if _closes_a_cycle(shard, user, link)}


def _closes_a_cycle(store: Store, user: str, link: Link | None) -> bool:
    lateness: dict[str, tuple[float, int, str]] = {}
    guest = user
    while link and guest not in lateness:
        lateness[guest] = link.logins[-1].ts, link.logins[-1].arrival % PLACES, guest
        guest = link.account
        link = guests.read_all_shards(store, [guest]).get(guest)
    return guest == user and lateness[user] == max(lateness.values())
