"""One commit, from top to bottom: read, compute, write."""

from typing import NamedTuple

import numpy as np

from stream_recs.engine import filters, sampling
from stream_recs.engine.activity import experiments
from stream_recs.engine.activity.pending import PendingActivity
from stream_recs.engine.activity.reading import read_activity
from stream_recs.engine.clock import TICK
from stream_recs.engine.event_ids import find_repeats
from stream_recs.engine.instructions import ATTRIBUTE_FIELDS, INSTRUCTIONS
from stream_recs.engine.items import PendingItems, as_totals
from stream_recs.engine.parcels import resent
from stream_recs.engine.parcels.delivery import Delivery
from stream_recs.engine.parcels.post import Post
from stream_recs.engine.parcels.receiving import RECEIVERS
from stream_recs.engine.pending import MAX_EXPIRIES, PendingCommit
from stream_recs.engine.purchases import buyer_changes
from stream_recs.engine.registry import Registry
from stream_recs.engine.replica import Replica
from stream_recs.engine.users import Ragged
from stream_recs.ingest.batch import Batch, Interactions, Report
from stream_recs.ingest.events import ItemEvent
from stream_recs.models import co_ratings as sums
from stream_recs.models.arrays import Array
from stream_recs.models.records import NO_RATING
from stream_recs.store import (
    activity,
    attributes,
    busiest,
    catalogue,
    co_ratings,
    dead_letters,
    fatigue,
    guests,
    journal,
    lists,
    offsets,
    outbox,
    outcomes,
    parcels,
    purchases,
    raters,
    rating_totals,
    users,
)
from stream_recs.store.connection import HUB
from stream_recs.store.dead_letters import Reject
from stream_recs.store.journal import JournalEntry
from stream_recs.store.parcels import Message
from stream_recs.store.transaction import Transaction
from stream_recs.store.users import UserChanges


class Commit(NamedTuple):
    """What a writer needs to know of a commit once it has landed."""

    report: Report
    entry: JournalEntry
    users: UserChanges
    stale_note: str | None  # in Redis, of the users whose lists it has made stale
    cost: int  # roughly how much work it is for Redis, in bytes
    has_sent: bool  # any parcels


class UnknownItems(Exception):
    """A shard cannot commit these interactions until the hub has given numbers to all their items."""

    def __init__(self, interactions: Interactions) -> None:
        self.interactions = interactions


def prepare_commit(transaction: Transaction, replica: Replica, batch: Batch, coming: Interactions) -> Commit:
    """Queue on the transaction all that the batch changes. The replica, which must be at its head, is left as it is.

    With several shards, the batch has only users' events or only items' events. A hub's commit then also gathers the
    shards' commits, and makes ready for the interactions that are `coming` to them.
    """
    store, head, registry, retention = transaction.store, transaction.head, replica.registry, replica.retention
    gathered = replica.gathering.waiting if store.keeps_items else []
    gathered_times = np.frombuffer(b"".join(entry.times for entry in gathered))
    duplicates, new_event_ids = find_repeats(batch.identities, registry.event_ids.keys)
    if batch.is_read_again:
        duplicates |= _up_to_deletions(batch, registry)
    shown_again, new_impression_ids = find_repeats(batch.impression_identities, registry.impression_ids.keys)
    impressions = batch.impressions.without(shown_again)
    interactions = batch.interactions.without(duplicates)
    instructions = [each for each in batch.instructions if each.place not in duplicates]

    # Read.
    offsets.check(store, batch.spans)
    leaving = {event.user: None for _, event, _ in instructions if hasattr(event, "user")}
    joined = {event.into: None for _, event, _ in instructions if hasattr(event, "into")}
    in_messages = {user: None for _, event, _ in instructions if isinstance(event, Message) for user in event.users}
    named = list(dict.fromkeys(interactions.users) | leaving | joined | in_messages)
    oldest_age = registry.clock.after(np.sort(interactions.times), head.history, retention).age
    idle_limit = min(2 * len(named) + 100, MAX_EXPIRIES)
    stored = users.read(store, named, leaving, set(impressions.users), oldest_age - retention, idle_limit)
    stored_activity = read_activity(store, batch, stored.links)
    item_events = [event for _, event, _ in instructions if isinstance(event, ItemEvent)]
    of_items = {event.item for event in item_events if event.model_fields_set & {"deleted", *ATTRIBUTE_FIELDS}}
    stored_attributes = attributes.read(
        store, [registry.numbers[item] for item in of_items if item in registry.numbers]
    )

    # Compute, with no I/O.
    if isinstance(batch, Delivery) and (repeats := resent.take_out(batch, stored.links, stored_activity.records)):
        interactions, impressions = interactions.without(repeats), impressions.without(repeats)
        instructions = [each for each in instructions if each.place not in repeats]
    post = Post(store.index, store.settings.shards)
    pending = PendingCommit(replica, stored, stored_attributes, stored_activity, batch, head, post)
    for account in joined.keys() & batch.tombstones.keys():
        pending.users.copy_tombstone(account, batch.tombstones[account])
    pending.apply(interactions, impressions, instructions, INSTRUCTIONS | RECEIVERS)
    if coming:
        pending.expect(coming)
    if pending.items.new_names and not store.keeps_items:
        raise UnknownItems(interactions)
    pending.advance_clock(gathered_times)
    pending.expire_users()
    if store.keeps_items:
        pending.learn_strays_as_of_the_clock()  # a shard's are moved when they are gathered
        pending.expire_items()
    if head.training_share < 1 and batch.undated.isdisjoint(interactions.times):  # undated events have no rate
        pending.training = [sampling.sampled(*run, head.training_share, head.events) for run in pending.training]
    before, after = pending.users.before_and_after()
    linked = set(filter(post.is_local, pending.guests.links))
    user_changes = pending.users.changes(before, after, linked, pending.clock.age, retention * TICK)
    rating_changes = _rating_changes(before, after)
    item_changes = pending.items.changes()
    item_totals = as_totals(item_changes, registry, [item.number for item in pending.items.removed])
    is_only_shard = store.keeps_users and store.keeps_items
    entry = _journal_entry(head.token, transaction.token, pending, item_totals if is_only_shard else item_changes)
    entry.event_ids, entry.impression_ids = (
        np.array(ids, np.int64).tobytes() for ids in (new_event_ids, new_impression_ids)
    )
    entry.buyers = buyer_changes(before[0], after[0], pending.items.exist).tobytes()
    ignored = sorted([*duplicates, *shown_again, *batch.skipped, *pending.ignored])
    rejects = sorted([*batch.rejects, *pending.rejects])
    valid = len(batch.interactions) + len(batch.impressions) + len(batch.instructions)
    report = Report(valid + len(batch.skipped) - len(pending.rejects) - len(ignored), rejects, ignored)

    # Write: the offsets, the users' state, the items' state.
    offsets.advance(transaction, batch.spans)
    busiest.count(transaction, pending.counted_users, np.concatenate(pending.counted_items))
    if pending.delivery is None:  # or else the shards that sent them have counted them
        head.events += len(pending.counted_users) + pending.counted_only

    users.write(transaction, user_changes)
    guests.write(transaction, pending.guests.changed, pending.guests.named_before)
    activity_bytes = _write_activity(transaction, pending.activity, pending.clock.settled, retention)
    has_sent = _write_letters_and_parcels(transaction, rejects, batch, pending)  # they now have experiments' visitors
    stale_note = lists.note_stale(transaction, list(user_changes.profiles)) if store.keeps_users else None

    if rating_changes:
        rated_items = np.searchsorted(item_totals["item"], rating_changes.interactions["item"])
        item_users = item_totals["users"].take(rated_items, mode="clip") if len(item_totals) else rated_items
        co_ratings.append_to_log(transaction, rating_changes.terms)
        raters.write(transaction, rating_changes, list(pending.users.profiles), item_users)
    if store.keeps_users:
        _write_rating_totals(transaction, pending.items, rating_changes, len(registry.names))
    _write_items(transaction, pending.items, len(registry.numbers))
    filters.write(transaction, pending.items, entry.arrivals, len(registry.names))
    if is_only_shard:  # or else the next refresh writes the numbers of users in all shards
        catalogue.set_users(transaction, item_totals["item"].tolist(), item_totals["users"].tolist())
    elif store.keeps_users:
        entry.times = np.concatenate(pending.counted_times).tobytes()
    else:
        _note_gathering(transaction, replica, pending, entry)
    journal.append(transaction, entry)

    commands = len(item_totals) * bool(leaving) + (len(rating_changes.owners) if rating_changes else 0)
    commands += sum(len(each.values) for each in pending.items.attributes.values())
    cost = (
        1 + 25 * len(after[0]) + 500 * (len(entry.metadata) + len(entry.removed)) + 400 * (commands + 10 * len(leaving))
    )
    return Commit(report, entry, user_changes, stale_note, cost + activity_bytes // 4, has_sent)


def _up_to_deletions(batch: Batch, registry: Registry) -> set[int]:
    """The places of the item events that are no later than their items' stored deletions.

    A hub that took such a deletion again would drop the interactions that some shards have counted since.
    """
    of_items = (each for each in batch.instructions if isinstance(each.event, ItemEvent))
    return {place for place, event, ts in of_items if ts <= registry.deleted_at.get(event.item, -1)}


def _rating_changes(before: Ragged, after: Ragged) -> sums.RatingChanges | None:
    has_ratings = any(interactions["rating"].max(initial=NO_RATING) != NO_RATING for interactions, _ in (after, before))
    return sums.changes(*before, *after) if has_ratings else None


def _journal_entry(parent: str, token: str, pending: PendingCommit, item_totals: Array) -> JournalEntry:
    items = pending.items
    return JournalEntry(
        parent,
        token,
        *pending.clock,
        names=items.new_names,
        items=item_totals.tobytes(),
        training=[(sequences.tobytes(), examples.tobytes()) for sequences, examples in pending.training],
        repeat_samples=[
            (samples.tobytes(), habits.tobytes()) for samples, habits in pending.repeat_samples if len(samples)
        ],
        returns=b"".join(map(np.ndarray.tobytes, pending.returns)),
        withdrawals=b"".join(map(np.ndarray.tobytes, pending.profiles.withdrawals)),
        order_lines=b"".join(map(np.ndarray.tobytes, pending.profiles.order_lines)),
        metadata={number: new for number, (_, new) in items.catalogued.items()},
        arrivals=pending.arrivals(),
        shown=pending.activity.fatigue.item_showings(pending.clock.settled),
        idle=items.idle,
        removed=[item.number for item in items.removed],
        deleted_at=items.deleted_at,
    )


def _note_gathering(transaction: Transaction, replica: Replica, pending: PendingCommit, entry: JournalEntry) -> None:
    """Note in a hub's entry what it gathers, and in its head what the shards need to know."""
    head, gathered = transaction.head, replica.gathering.waiting
    entry.gathers = [position.commit for position in replica.gathering.positions]
    head.gathered += sum(len(np.frombuffer(each.times)) for each in gathered)
    head.journal_bytes += sum(map(journal.rough_size, gathered))
    sampling.measure(head, pending.clock.settled, transaction.store.settings.training_rate)
    if entry.metadata or entry.idle or entry.deleted_at:
        head.catalogued_at = head.commit + 1
    transaction.deleted_items = pending.items.deleted


def _write_letters_and_parcels(
    transaction: Transaction, rejects: list[Reject], batch: Batch, pending: PendingCommit
) -> bool:
    """The hub keeps the dead letters. Says whether there are any parcels."""
    contents = {receiver: parcels.encode(messages) for receiver, messages in pending.post.messages.items()}
    if transaction.store.keeps_items:
        dead_letters.add_and_erase(transaction, rejects, {*pending.users.forgotten, *batch.forgotten})
    elif rejects or pending.users.forgotten:
        contents[HUB] = parcels.encode(parcels.Letters(rejects, pending.users.forgotten))
    outbox.send(transaction, contents, is_doubtful=pending.delivery is not None and bool(pending.delivery.doubtful))
    return bool(contents)


def _write_activity(transaction: Transaction, pending: PendingActivity, now: float, retention: float) -> int:
    """Returns how many bytes of users' records it writes."""
    stored = pending.stored
    if pending.outcomes.changes:
        outcomes.write(transaction, pending.outcomes.changes, pending.outcomes.names)
    if learned := pending.fatigue.learned():
        fatigue.write(transaction, learned)
    changed = pending.logs.changes_since(stored.records)
    experiments.write(transaction, pending, changed)
    kept = activity.expiries(stored.expiries, changed, now, retention)
    return activity.write(transaction, stored.records, changed, kept)


def _write_rating_totals(
    transaction: Transaction, items: PendingItems, changes: sums.RatingChanges | None, item_count: int
) -> None:
    totals = changes.totals[items.exist(changes.totals[:, 0])] if changes else np.zeros((0, 3), np.int64)
    if len(totals) or items.deleted:
        rating_totals.add(transaction, totals, items.deleted, item_count)


def _write_items(transaction: Transaction, items: PendingItems, item_count: int) -> None:
    if items.idle:  # first, since an item may be deleted and then come back under the same name
        lists.remove_neighbours(transaction, items.idle)
        catalogue.remove(transaction, items.removed)
        busiest.remove(transaction, "item", [item.number for item in items.removed])
        co_ratings.remove_rows(transaction, items.deleted, item_count)
        raters.remove(transaction, items.deleted)
        purchases.remove(transaction, items.deleted)
    if items.added:
        catalogue.add(transaction, items.added)
    if items.catalogued:
        catalogue.set_metadata(transaction, list(items.catalogued.values()))
    if items.catalogued or items.removed:
        catalogue.set_any_boosted(transaction, items.any_boosted())
