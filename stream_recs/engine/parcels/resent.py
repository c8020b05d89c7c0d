"""Recognises what a shard sends again because it has lost its last commits, and has made them anew.

Parcels wait for their sender's replicas, so that takes a node that has none, or whose replicas lag. Only `doubtful`
messages are looked at, since at other times two equal events are two events.
"""

from collections.abc import Collection, Mapping

import numpy as np

from stream_recs.engine import visits
from stream_recs.engine.activity.reading import log_of
from stream_recs.engine.parcels.delivery import Delivery
from stream_recs.models.activity import checksums
from stream_recs.models.arrays import Array
from stream_recs.store.activity import LINES, SHOWINGS, TALLIES, Period, Records
from stream_recs.store.guests import Link
from stream_recs.store.parcels import LateEvent, LateInteraction, LinkCopy, MovedActivity, MovedEvents


def take_out(delivery: Delivery, links: Mapping[str, Link], records: Records) -> set[int]:
    """Take out of moved visits what the shard has already, and return the places of the messages that it has had whole.

    A rating, a dislike or a change to a link does no harm twice.
    """
    places = {
        place
        for place in delivery.doubtful
        if (event := delivery.late.get(place))
        and (_is_logged(event, delivery, records) or _may_have_moved_on(event, links.get(event.guest)))
    }
    known_logins = set[tuple[str, float]]()
    for place, message, _ in delivery.instructions:
        if place not in delivery.doubtful or not (link := links.get(message.guest)):
            continue
        if isinstance(message, LinkCopy) and message.has_new_login:
            new = visits.last_to_arrive(message.link)
            if any((login.ts, login.account) == (new.ts, new.account) for login in link.logins):
                known_logins.add((message.guest, new.ts))
                if new.ts != visits.last_to_arrive(link).ts:  # it would take later logins out of the copy
                    places.add(place)
        elif isinstance(message, MovedEvents | MovedActivity) and (message.guest, message.ts) in known_logins:
            places.add(place)
        elif isinstance(message, MovedEvents):
            known = {(event.ts, event.record) for event in visits.events_of(link)}
            message.events = [event for event in message.events if (event.ts, event.record) not in known]
        elif isinstance(message, MovedActivity):
            message.records = {
                name: _unlogged(packed, Period.named(name), link.accounts, records)
                for name, packed in message.records.items()
            }
    return places


def _is_logged(event: LateEvent, delivery: Delivery, records: Records) -> bool:
    """Whether its account's recent activity has it."""
    log = log_of(delivery.kinds[event.kind]) if isinstance(event, LateInteraction) else SHOWINGS
    if not (log and event.account):
        return False
    logged = _logged(Period(log, int(event.ts // log.period)), [event.account], records)
    is_same = (logged["ts"] == event.ts) & (logged["sender"] == checksums([event.guest]))
    if isinstance(event, LateInteraction):
        is_same &= logged["item"] == checksums([event.item])
        if log is LINES:
            is_same &= logged["is_refund"] == (delivery.kinds[event.kind].purchases < 0)
    return bool(is_same.any())


def _may_have_moved_on(event: LateEvent, link: Link | None) -> bool:
    """Whether the shard has had another account's login that followed the event, and so must have had the event."""
    others = [login for login in link.logins if login.account != event.account] if link else []
    return any(login.ts >= event.ts and login.arrival > event.arrival for login in others)


def _unlogged(packed: bytes, period: Period, accounts: Collection[str], records: Records) -> bytes:
    """Those of some records that none of these accounts has. A visit moves with all its records of one instant."""
    if period.log is TALLIES:
        return packed
    moved, known = np.frombuffer(packed, period.log.record), _logged(period, accounts, records)
    instants = set(known[["ts", "sender"]].tolist())
    return moved[[each not in instants for each in moved[["ts", "sender"]].tolist()]].tobytes()


def _logged(period: Period, users: Collection[str], records: Records) -> Array:
    return np.frombuffer(b"".join(records.get(period, {}).get(user, b"") for user in users), period.log.record)
