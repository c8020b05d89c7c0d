"""Forwards a merged guest's events to their account's shard, where they are learned with the account's history."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from stream_recs.engine.guests import PendingGuests
from stream_recs.engine.parcels.post import Post
from stream_recs.engine.users import PendingUsers
from stream_recs.ingest.batch import Batch, Impressions, Interactions
from stream_recs.store.guests import GuestEvent
from stream_recs.store.parcels import LateEvent, LateImpression, LateInteraction


def forward[Events: (Interactions, Impressions)](
    events: Events, senders: Mapping[int, str], batch: Batch, guests: PendingGuests, post: Post
) -> tuple[Events, Events]:
    """Send the events whose users are accounts in other shards. Returns those that stay, and those that it has sent."""
    staying = [place for place, user in zip(events.places, events.users, strict=True) if post.is_local(user)]
    sent, times = events.without(staying), defaultdict[str, list[GuestEvent]](list)
    for message in _as_messages(sent, senders, batch, guests):
        post.hand_over(message)
        if isinstance(message, LateInteraction):
            times[message.guest].append(GuestEvent(message.ts, message.arrival, b""))
    for guest, own in times.items():
        guests.note_elsewhere(guest, own)
    return events.without(sent.places), sent


def without_misdirected[Events: (Interactions, Impressions)](
    events: Events, late: Mapping[int, LateEvent], guests: PendingGuests, users: PendingUsers, post: Post
) -> Events:
    """Of a delivery's events, those that this shard is to deal with.

    An event whose account was merged or forgotten while it was on its way goes home, and is there given an owner again.
    """
    left_out, without_copies = [], dict[str, None]()
    for place in events.places:
        event = late[place]
        is_linked = guests.names(event.guest, event.account)
        if not post.is_local(event.guest):
            if not is_linked:
                post.send_home(event)
                left_out.append(place)
        elif users.was_forgotten_by(event.guest, event.ts):
            left_out.append(place)
        elif is_linked:
            without_copies[event.guest] = None
    for guest in without_copies:
        guests.announce(guest)
    return events.without(left_out)


def _as_messages(
    events: Interactions | Impressions, senders: Mapping[int, str], batch: Batch, guests: PendingGuests
) -> Iterator[LateEvent]:
    for k, (place, account, ts) in enumerate(zip(events.places, events.users, events.times, strict=True)):
        common = senders[place], account, ts, guests.arrival(place), ts in batch.undated
        if isinstance(events, Impressions):
            yield LateImpression(*common, events.items[k], events.placements[k])
        else:
            value, is_before_deletion = batch.values.get(place), place in batch.before_deletion
            yield LateInteraction(
                *common, events.items[k], events.kinds[k], events.ratings[k], value, is_before_deletion
            )
