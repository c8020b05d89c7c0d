"""Decides what the models are asked, and what counts as a right answer.

The start of a log is only learned. After it, what one user did at one instant is a request: name ten items, knowing
only what happened strictly earlier. The right answers are the items that the user then liked and had never seen.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from stream_recs.errors import BadInput
from stream_recs.ingest.batch import Batch
from stream_recs.ingest.events import ForgetEvent, MergeEvent
from stream_recs.ingest.files import Source, in_time_order
from stream_recs.ingest.kinds import Kind
from stream_recs.models.flags import DISLIKED
from stream_recs.settings import Settings

LIST_LENGTH = 10
LIKED_FROM = 0.7  # of the way up the rating scale
MIN_REQUESTS, MIN_USERS = 100, 10
DAY = 86_400


class Request(NamedTuple):
    user: str
    ts: float
    wanted: set[str]
    listed_at: float  # when the daily list that it would be served was made
    seen_since: set[str]  # the items that its user has interacted with since then


@dataclass
class Plan:
    requests: list[Request] = field(default_factory=list)  # in time order
    events: int = 0
    users: int = 0
    items: int = 0
    has_ratings: bool = False
    first: float = math.inf  # the times of the first and the last interaction,
    last: float = -math.inf
    judged_from: float = math.inf  # and of the first that is judged


class Interaction(NamedTuple):
    place: int  # among the rows
    user: str
    item: str
    ts: float
    rated: bool
    relevant: bool  # a right answer: the user liked the item, and had never interacted with it
    first_seen: dict[str, float]  # when the user first interacted with each item


class Sample:
    """Reservoir sampling: every request is equally likely to be kept, and no others are held."""

    def __init__(self, size: int, seed: int) -> None:
        self.requests: list[Request] = []
        self._size, self._random, self._offered = size, random.Random(seed), 0

    def offer(self, answers: list[Interaction], judged_from: float) -> None:
        slot = self._offered if self._offered < self._size else self._random.randrange(self._offered + 1)
        self._offered += 1
        if slot < self._size:
            first = answers[0]
            listed_at = max(first.ts - first.ts % DAY, judged_from)
            since = {item for item, at in first.first_seen.items() if listed_at <= at < first.ts}
            wanted = {answer.item for answer in answers}
            self.requests[slot : slot + 1] = [Request(first.user, first.ts, wanted, listed_at, since)]


def plan_requests(sources: Sequence[Source], settings: Settings, history: float, most: int) -> Plan:
    """A sample of `most` requests from all that follow the first `history` share of the rows."""
    logs = [source for source in sources if not source.survey.is_catalogue]
    if not any(log.survey.earliest <= log.survey.latest for log in logs):
        raise BadInput("a replay needs a log of what users did, with the time of each event (see --columns)")
    only_learned = history * sum(map(len, logs))
    plan, sample, users, items = Plan(), Sample(most, settings.seed), set[str](), set[str]()
    for ts, at_once in groupby(_interactions(logs, settings), attrgetter("ts")):
        answers = defaultdict[str, list[Interaction]](list)
        for each in at_once:
            if each.place >= only_learned and plan.first <= plan.last < ts < plan.judged_from:
                plan.judged_from = ts
            plan.first, plan.last = min(plan.first, ts), ts
            plan.events += 1
            plan.has_ratings |= each.rated
            users.add(each.user)
            items.add(each.item)
            if each.relevant and ts >= plan.judged_from:
                answers[each.user].append(each)
        for own in answers.values():
            sample.offer(own, plan.judged_from)
    plan.requests, plan.users, plan.items = sorted(sample.requests, key=attrgetter("ts")), len(users), len(items)
    _refuse_if_too_small(plan, settings)
    return plan


def _liked_from(settings: Settings) -> float:
    return round(settings.rating_min + LIKED_FROM * (settings.rating_max - settings.rating_min), 2)


def _interactions(logs: Sequence[Source], settings: Settings) -> Iterator[Interaction]:
    histories, accounts = defaultdict[str, dict[str, float]](dict), dict[str, str]()
    liked_from = _liked_from(settings)
    for place, kind, event, ts in _valid_events(logs, settings):
        if isinstance(event, MergeEvent):
            accounts[event.user] = account = accounts.get(event.into, event.into)
            histories[account] = histories.pop(event.user, {}) | histories[account]
        elif isinstance(event, ForgetEvent):
            histories.pop(accounts.get(event.user, event.user), None)
        elif kind.weight or kind.flags or getattr(event, "rating", None) is not None:
            user, item, rating = accounts.get(event.user, event.user), event.item, event.rating
            liked = not kind.flags & DISLIKED and (rating is None or rating >= liked_from)
            seen = histories[user]
            yield Interaction(place, user, item, ts, rating is not None, liked and item not in seen, seen)
            seen.setdefault(item, ts)


def _valid_events(logs: Sequence[Source], settings: Settings) -> Iterator[tuple[int, Kind, Any, float]]:
    """Each good row that has a time: its place among the rows, its kind, its model and its time."""
    batch = Batch(settings)
    for place, (_, _, raw) in enumerate(in_time_order(logs)):
        if isinstance(raw, dict) and raw.get("ts") is not None:
            with suppress(ValueError):
                if checked := batch.check(raw):
                    yield place, batch.kinds[checked.kind], checked.event, checked.ts


def _refuse_if_too_small(plan: Plan, settings: Settings) -> None:
    users = len({request.user for request in plan.requests})
    if len(plan.requests) < MIN_REQUESTS or users < MIN_USERS:
        liked = f"gave {_liked_from(settings):g} or more to" if plan.has_ratings else "took up"
        raise BadInput(
            f"this log is too small to judge: in the later part of its {plan.events:,} events, {users} users {liked} "
            f"something new to them, at {len(plan.requests)} moments. It takes {MIN_USERS} users and {MIN_REQUESTS} "
            "moments"
        )
