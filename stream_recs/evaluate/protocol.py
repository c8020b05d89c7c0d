"""Decides what the models are asked, and what counts as a right answer.

The start of a log is only learned. After it, what one user did at one instant is a request: name ten items, knowing
only what happened strictly earlier. The right answers are the items that the user then liked and had never seen, or
with repeats all that they liked. Ratings are predicted in the same way, from what happened strictly earlier.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from stream_recs.errors import BadInput
from stream_recs.evaluate.baselines import ItemMeans, Like
from stream_recs.evaluate.histories import Interaction, interactions, liked_from
from stream_recs.ingest.files import Source
from stream_recs.models.activity import DAY
from stream_recs.settings import Settings

LIST_LENGTH = 10
MIN_REQUESTS, MIN_USERS = 100, 10


class Request(NamedTuple):
    user: str
    ts: float
    wanted: set[str]
    listed_at: float  # when the daily list that it would be served was made
    seen_since: set[str]  # the items that its user has interacted with since then, unless repeats count
    likes: list[Like]  # its user's, later ones too, if repeats count


class Rating(NamedTuple):
    """A rating to be predicted."""

    user: str
    ts: float
    item: str
    given: float
    item_mean: float  # the baseline's prediction


@dataclass
class Plan:
    repeats: bool  # whether items that the user has had are right answers too
    requests: list[Request] = field(default_factory=list)  # in time order
    ratings: list[Rating] = field(default_factory=list)  # the same
    events: int = 0
    users: int = 0
    items: int = 0
    has_ratings: bool = False
    likes: int = 0  # in the judged part of the log,
    repeated_likes: int = 0  # and those of them whose item the user had had
    first: float = math.inf  # the times of the first and the last interaction,
    last: float = -math.inf
    judged_from: float = math.inf  # and of the first that is judged


class Sample[Asked: (Request, Rating)]:
    """Reservoir sampling: everything offered is equally likely to be kept, and nothing else is made."""

    def __init__(self, size: int, seed: int) -> None:
        self._kept: list[Asked] = []
        self._size, self._random, self._offered = size, random.Random(seed), 0

    def offer(self, make: Callable[..., Asked], *arguments: object) -> None:
        slot = self._offered if self._offered < self._size else self._random.randrange(self._offered + 1)
        self._offered += 1
        if slot < self._size:
            self._kept[slot : slot + 1] = [make(*arguments)]

    def in_time_order(self) -> list[Asked]:
        return sorted(self._kept, key=attrgetter("ts"))


def plan_requests(
    sources: Sequence[Source], settings: Settings, history: float, most: int, repeats: bool = False
) -> Plan:
    """A sample of `most` requests, and as many ratings, from all that follow the first `history` share of the rows."""
    logs = [source for source in sources if not source.survey.is_catalogue]
    if not any(log.survey.earliest <= log.survey.latest for log in logs):
        raise BadInput("a replay needs a log of what users did, with the time of each event (see --columns)")
    only_learned = history * sum(len(log) - sum(log.impression_kinds.values()) for log in logs)
    plan, users, items, means = Plan(repeats), set[str](), set[str](), ItemMeans(sum(settings.scale) / 2)
    requests, ratings = Sample[Request](most, settings.seed), Sample[Rating](most, settings.seed)
    for ts, at_once in groupby(interactions(logs, settings, keep_likes=repeats), attrgetter("ts")):
        answers, rated = defaultdict[str, list[Interaction]](list), list[tuple[str, str, float]]()
        for each in at_once:
            if each.place >= only_learned and plan.first <= plan.last < ts < plan.judged_from:
                plan.judged_from = ts
            plan.first, plan.last = min(plan.first, ts), ts
            plan.events += 1
            users.add(each.user)
            items.add(each.item)
            if each.rating is not None:
                rated.append((each.user, each.item, each.rating))
            if each.is_liked and ts >= plan.judged_from:
                plan.likes += 1
                plan.repeated_likes += each.history.first_seen.get(each.item, ts) < ts
                if repeats or each.item not in each.history.first_seen:
                    answers[each.user].append(each)
        for own in answers.values():
            requests.offer(_request, own, plan)
        for user, item, rating in rated if ts >= plan.judged_from else ():
            ratings.offer(Rating, user, ts, item, rating, means.predict(item))
        for _, item, rating in rated:
            plan.has_ratings = True
            means.learn(item, rating)
    plan.requests, plan.users, plan.items = requests.in_time_order(), len(users), len(items)
    if _are_enough(sampled := ratings.in_time_order()):
        plan.ratings = sampled
    _refuse_if_too_small(plan, settings)
    return plan


def _request(answers: list[Interaction], plan: Plan) -> Request:
    user, ts, history = answers[0].user, answers[0].ts, answers[0].history
    listed_at = max(ts - ts % DAY, plan.judged_from)
    since = set() if plan.repeats else {item for item, at in history.first_seen.items() if listed_at <= at < ts}
    return Request(user, ts, {answer.item for answer in answers}, listed_at, since, history.likes)


def _are_enough(asked: Sequence[Request | Rating]) -> bool:
    return len(asked) >= MIN_REQUESTS and len({each.user for each in asked}) >= MIN_USERS


def _refuse_if_too_small(plan: Plan, settings: Settings) -> None:
    if not _are_enough(plan.requests):
        users = len({request.user for request in plan.requests})
        liked = f"gave {liked_from(settings):g} or more to" if plan.has_ratings else "took up"
        raise BadInput(
            f"this log is too small to judge: in the later part of its {plan.events:,} events, {users} users {liked} "
            f"something{'' if plan.repeats else ' new to them'}, at {len(plan.requests)} moments. It takes "
            f"{MIN_USERS} users and {MIN_REQUESTS} moments"
        )
