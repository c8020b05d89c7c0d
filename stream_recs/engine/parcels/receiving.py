"""What a shard does with each message but late events. It does no I/O.

A message may have crossed a merge or a `forget` on its way. Each function ends as if the two had come in some order.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from stream_recs.engine import visits
from stream_recs.engine.pending import CarryOut, PendingCommit
from stream_recs.store.guests import Link
from stream_recs.store.parcels import (
    AccountForgotten,
    AccountMerged,
    Handover,
    LinkCopy,
    MovedActivity,
    MovedEvents,
)


def _link_copy(pending: PendingCommit, message: LinkCopy) -> None:
    guest, guests = message.guest, pending.guests
    if not message.link.logins:
        guests.unlink(guest)
        return
    link = guests.links.get(guest) or Link([])
    earlier_accounts, earlier_logins = link.accounts, link.logins
    visits.set_logins(link, message.link.logins)
    link.contributions += message.link.contributions
    link.elsewhere = message.link.elsewhere
    guests.keep(guest, link)
    for account in sorted(filter(pending.post.is_local, link.accounts)):
        new = [login for login in link.logins if login.account == account and login not in earlier_logins]
        if too_old := [
            each for each in new if pending.users.was_forgotten_by(account, max(each.ts, message.renamed_at))
        ]:
            notice = AccountForgotten(guest, account, pending.users.forgotten_at[account], too_old, latest_erased=-1)
            guests.forget(notice, later=[login for login in link.logins if login not in too_old])
        if new:
            _follow_merge(pending, guest, account)
    if message.has_new_login and earlier_logins and visits.is_shared(link):
        _reassign(pending, guest, earlier_accounts, visits.last_to_arrive(link).ts)


def _reassign(pending: PendingCommit, guest: str, earlier_accounts: set[str], login_time: float) -> None:
    pending.guests.reassign(guest, login_time)
    pending.activity.reassign(guest, earlier_accounts, pending.guests.links[guest], login_time)


def _follow_merge(pending: PendingCommit, guest: str, account: str) -> None:
    """Rename one of a link's local accounts if it has been merged into another."""
    guests = pending.guests
    if pending.delivery is not None and account in pending.delivery.closing_cycles:
        guests.unlink(account)
    if guests.names(guest, account) and guests.account_of(account) != account:
        guests.rename(guest, account, guests.account_of(account), guests.links[account].logins[-1].ts)


def _account_merged(pending: PendingCommit, message: AccountMerged) -> None:
    guest, guests, into = message.guest, pending.guests, pending.guests.account_of(message.into)
    if not guests.names(guest, message.account):
        return
    link = guests.links[guest]
    if pending.post.is_local(into) and pending.users.was_forgotten_by(into, message.ts):
        pending.forget_account(AccountForgotten(guest, message.account, pending.users.forgotten_at[into], [], -1))
    elif into == guest:  # two users were merged into each other at once
        guests.unlink(guest)
    else:
        link.contributions += [replace(each, account=into) for each in message.contributions]
        guests.rename(guest, message.account, into, message.ts)
        if missed := [login for login in link.logins if not visits.is_among(login, message.logins)]:
            guests.announce(guest, has_new_login=True)
            _reassign(pending, guest, link.accounts, missed[-1].ts)


def _account_forgotten(pending: PendingCommit, message: AccountForgotten) -> None:
    if link := pending.guests.links.get(message.guest):
        pending.users.copy_tombstone(message.account, message.ts)
        later = [each for each in link.logins if each.ts > message.ts and not visits.is_among(each, message.logins)]
        pending.forget_account(message, later)


def _moved_events(pending: PendingCommit, message: MovedEvents) -> None:
    guest, guests = message.guest, pending.guests
    if not pending.post.is_local(guest):
        if _is_expected(pending, message):
            guests.give(message)
    elif not _is_welcome_home(pending, message):
        guests.give(replace(message, account=None))
    elif link := guests.links.get(guest):
        owners = visits.owners_of_more(link, message.events)
        for account in dict.fromkeys(owners):
            own = [event for event, owner in zip(message.events, owners, strict=True) if owner == account]
            guests.give(replace(message, account=account, events=own))
    else:
        guests.give(replace(message, account=guest))


def _moved_activity(pending: PendingCommit, message: MovedActivity) -> None:
    guest, activity = message.guest, pending.activity
    if not pending.post.is_local(guest):
        if message.account and _is_expected(pending, message):
            activity.receive(message)
            activity.merge(guest, message.account, message.ts)
    elif _is_welcome_home(pending, message):
        activity.receive(message)
        if link := pending.guests.links.get(guest):
            if visits.is_shared(link):
                activity.reassign(guest, [guest], link, message.ts)
            if first_account := min(link.logins, key=attrgetter("arrival")).account:  # it has all that is left
                activity.merge(guest, first_account, message.ts)
            else:
                activity.erase(guest)


def _is_expected(pending: PendingCommit, message: Handover) -> bool:
    """In its account's shard. If that account has been merged or forgotten meanwhile, the message goes home."""
    if not (is_expected := pending.guests.names(message.guest, message.account)):
        pending.post.send_home(message)
    return is_expected


def _is_welcome_home(pending: PendingCommit, message: Handover) -> bool:
    """It is unless its guest has been forgotten meanwhile. An account that has sent it back may lack its copy."""
    if pending.users.was_forgotten_by(message.guest, message.ts):
        return False
    if pending.guests.names(message.guest, message.account):
        pending.guests.announce(message.guest)
    return True


_FUNCTIONS: dict[type, Callable[[PendingCommit, Any], None]] = {
    LinkCopy: _link_copy,
    AccountMerged: _account_merged,
    AccountForgotten: _account_forgotten,
    MovedEvents: _moved_events,
    MovedActivity: _moved_activity,
}


def _receive(pending: PendingCommit, _place: int, message: Any, _ts: float) -> bool:
    _FUNCTIONS[type(message)](pending, message)
    return True


RECEIVERS: dict[type, CarryOut] = dict.fromkeys(_FUNCTIONS, _receive)
