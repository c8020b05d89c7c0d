"""Whose each of a merged guest's events is, and how much of that a link remembers."""

from collections.abc import Sequence
from operator import attrgetter

from stream_recs.models.audiences import VISIT_GAP
from stream_recs.store.guests import Contribution, GuestEvent, Link, Login

MAX_LOGINS = 16
# The events that a link keeps: this many, or more while they may all be of one visit.
USUAL_EVENTS, MAX_EVENTS, LONGEST_VISIT = 100, 1000, 6 * 3600

_in_order = attrgetter("ts", "arrival")


def owners(link: Link, events: Sequence[GuestEvent]) -> list[str | None]:
    """The account of each event: that of the next login in its visit, else of the last before it, else of the first.

    >>> link = Link([Login(100, 0, "ann"), Login(90_100, 0, "bob")])
    >>> owners(link, [GuestEvent(ts, 0, b"") for ts in (0, 50_000, 90_000, 200_000)])
    ['ann', 'ann', 'bob', 'bob']
    """
    if len({login.account for login in link.logins}) == 1:
        return [link.account] * len(events)
    moments: list[Login | GuestEvent] = [*events, *link.logins]
    found: list[str | None] = [None] * len(events)
    account, since_login, previous = link.logins[0].account, list[int](), 0.0
    for k, moment in sorted(enumerate(moments), key=lambda pair: _in_order(pair[1])):
        if moment.ts - previous >= VISIT_GAP:
            since_login = []
        previous = moment.ts
        if isinstance(moment, Login):
            account = moment.account
            while since_login:
                found[since_login.pop()] = account
        else:
            found[k] = account
            since_login.append(k)
    return found


def events_of(link: Link) -> list[GuestEvent]:
    return [event for contribution in link.contributions for event in contribution.events]


def add_login(link: Link, login: Login) -> None:
    """Past the limit, drop a login between two of the same account, or else the oldest with its events."""
    logins = link.logins = sorted([*link.logins, login], key=_in_order)
    if len(logins) > MAX_LOGINS:
        accounts = [each.account for each in logins]
        between = (k for k in range(1, len(logins) - 1) if accounts[k - 1] == accounts[k] == accounts[k + 1])
        if not (dropped := next(between, 0)):
            link.contributions = [each for each in link.contributions if each.account != accounts[0]]
        del logins[dropped]


def trimmed(contributions: list[Contribution]) -> list[Contribution]:
    """Without the oldest, which then stay with their accounts for good."""
    count, recent_from = 0, max((each.events[-1].ts for each in contributions), default=0) - LONGEST_VISIT
    for k in reversed(range(len(contributions))):
        count += len(contributions[k].events)
        if count > (MAX_EVENTS if contributions[k].events[-1].ts > recent_from else USUAL_EVENTS):
            return contributions[k + 1 :]
    return contributions
