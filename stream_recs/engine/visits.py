"""Whose each of a merged guest's events is, and how much of that a link remembers."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import compress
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
    if not is_shared(link):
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


def owners_of_more(link: Link, events: Sequence[GuestEvent]) -> list[str | None]:
    """As `owners`, for events that the link does not have. Those that it has may join a visit up."""
    return owners(link, [*events, *events_of(link)] if is_shared(link) else events)[: len(events)]


def is_shared(link: Link) -> bool:
    return len({login.account for login in link.logins}) > 1


def events_of(link: Link) -> list[GuestEvent]:
    """Those of its contributions, in order, and then those that went to other shards."""
    return [event for contribution in link.contributions for event in contribution.events] + link.elsewhere


def times_of(events: Iterable[GuestEvent]) -> list[GuestEvent]:
    return [GuestEvent(event.ts, event.arrival, b"") for event in events]


def note_elsewhere(link: Link, events: Iterable[GuestEvent]) -> None:
    """Remember when some events that go to another shard happened, since they may join a visit up."""
    link.elsewhere += times_of(events)
    if len(link.elsewhere) > USUAL_EVENTS:
        latest = sorted(link.elsewhere, key=_in_order)[-MAX_EVENTS:]
        first_recent = bisect_right(latest, latest[-1].ts - LONGEST_VISIT, key=attrgetter("ts"))
        link.elsewhere = latest[min(first_recent, len(latest) - USUAL_EVENTS) :]


def last_to_arrive(link: Link) -> Login:
    return max(link.logins, key=attrgetter("arrival"))


def is_among(login: Login, logins: Iterable[Login]) -> bool:
    """Its account may have another name there."""
    return _in_order(login) in map(_in_order, logins)


def add_login(link: Link, login: Login) -> None:
    """Past the limit, drop a login between two of the same account, or else the oldest with its events."""
    logins = link.logins = sorted([*link.logins, login], key=_in_order)
    if len(logins) > MAX_LOGINS:
        accounts = [each.account for each in logins]
        between = (k for k in range(1, len(logins) - 1) if accounts[k - 1] == accounts[k] == accounts[k + 1])
        if not (dropped := next(between, 0)):
            link.contributions = [each for each in link.contributions if each.account != accounts[0]]
        del logins[dropped]


def set_logins(link: Link, logins: list[Login]) -> None:
    """Keep only the events of accounts that these name. As in `add_login`, the oldest login takes its events along."""
    has_dropped_oldest = len(link.logins) == MAX_LOGINS and not is_among(link.logins[0], logins)
    kept = {login.account for login in logins} - ({link.logins[0].account} if has_dropped_oldest else set())
    link.logins, link.contributions = logins, [each for each in link.contributions if each.account in kept]
    link.elsewhere = list(compress(link.elsewhere, owners(link, link.elsewhere)))


def trimmed(contributions: list[Contribution]) -> list[Contribution]:
    """Without the oldest, which then stay with their accounts for good."""
    count, recent_from = 0, max((each.events[-1].ts for each in contributions), default=0) - LONGEST_VISIT
    for k in reversed(range(len(contributions))):
        count += len(contributions[k].events)
        if count > (MAX_EVENTS if contributions[k].events[-1].ts > recent_from else USUAL_EVENTS):
            return contributions[k + 1 :]
    return contributions
