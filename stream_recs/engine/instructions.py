"""Carries out the kinds of event that are no interaction or impression, within one commit. It does no I/O."""

import numpy as np

from stream_recs.engine.pending import CarryOut, PendingCommit
from stream_recs.ingest.events import ForgetEvent, ItemEvent, MergeEvent
from stream_recs.models.content.terms import shortened
from stream_recs.store.catalogue import Metadata
from stream_recs.store.dead_letters import Reject
from stream_recs.store.parcels import AccountForgotten

METADATA_FIELDS = set(Metadata.__struct_fields__) & set(ItemEvent.model_fields)
ATTRIBUTE_FIELDS = {"group", "attributes"}


def _merge(pending: PendingCommit, place: int, event: MergeEvent, ts: float) -> bool:
    guest, account = event.user, pending.guests.account_of(event.into)
    if guest == account:
        return True
    users, guests = pending.users, pending.guests
    if users.predates_forgetting(guest, ts):
        return False
    forgotten_at = max(users.forgotten_at.get(user, 0) for user in (event.into, account))
    if ts >= forgotten_at:
        pending.log_in(guest, account, ts, place)
    elif guest in guests.links:  # the forgotten user's visit must still leave the account that has it
        pending.log_in(guest, None, ts, place)
        if not guests.account_of(guest):
            guests.unlink(guest)
            users.forget(guest, forgotten_at, latest_erased=-1)
    return ts >= forgotten_at


def _forget(pending: PendingCommit, _place: int, event: ForgetEvent, ts: float) -> bool:
    erased, guests = pending.profiles.take(event.user), pending.guests
    pending.profiles.withdraw(erased)
    latest_erased = float(np.maximum(erased["ts"], erased["rated_at"]).max(initial=-1))
    guests.unlink(event.user)
    pending.users.forget(event.user, ts, latest_erased)
    pending.activity.erase(event.user)
    for guest in guests.of(event.user):
        pending.forget_account(AccountForgotten(guest, event.user, ts, guests.links[guest].logins, latest_erased))
    return True


def _catalogue(pending: PendingCommit, place: int, event: ItemEvent, ts: float) -> bool:
    if ts < pending.items.deletion_time(event.item):
        return False
    if event.deleted:
        is_repeated = ts == pending.items.deletion_time(event.item) < pending.latest  # it must spare what came since
        return not is_repeated and pending.items.delete(event.item, ts)
    fields = {name: getattr(event, name) for name in event.model_fields_set & METADATA_FIELDS}
    if of_attributes := {name: getattr(event, name) for name in event.model_fields_set & ATTRIBUTE_FIELDS}:
        try:
            pending.items.update_attributes(event.item, of_attributes, ts)
        except ValueError as error:
            payload = event.model_dump_json(include={"kind", *event.model_fields_set}).encode()
            pending.rejects.append(Reject(place, f"attributes: with those that it has, {error}", "catalogue", payload))
            return True
        if not fields and pending.items.is_catalogued(event.item):
            return True  # the models need not hear of it
    if "vector" in fields:
        fields["vector"] = shortened(event.vector) if event.vector else None
    pending.items.update(event.item, fields, ts, is_dated=event.ts is not None)
    return True


# What carries out each kind that is no interaction.
INSTRUCTIONS: dict[type, CarryOut] = {
    MergeEvent: _merge,
    ForgetEvent: _forget,
    ItemEvent: _catalogue,
}
