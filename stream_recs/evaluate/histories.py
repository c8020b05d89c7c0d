"""Reads a log as interactions, each with what its user had done before, through merges and forgetting."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stream_recs.evaluate.baselines import Like
from stream_recs.ingest.checker import Checker
from stream_recs.ingest.events import ForgetEvent, MergeEvent
from stream_recs.ingest.files import Source, in_time_order
from stream_recs.ingest.kinds import Kind
from stream_recs.models.flags import DISLIKED
from stream_recs.settings import Settings

LIKED_FROM = 0.7  # of the way up the rating scale


@dataclass(slots=True)
class History:
    first_seen: dict[str, float] = field(default_factory=dict)  # when the user first interacted with each item
    likes: list[Like] = field(default_factory=list)

    def joined(self, guest: History) -> History:
        return History(guest.first_seen | self.first_seen, guest.likes + self.likes)


class Interaction(NamedTuple):
    place: int  # among the rows that are no impressions
    user: str
    item: str
    ts: float
    rating: float | None
    is_liked: bool
    history: History  # its user's, which takes in this interaction when the next is read


def liked_from(settings: Settings) -> float:
    return round(settings.rating_min + LIKED_FROM * (settings.rating_max - settings.rating_min), 2)


def interactions(logs: Sequence[Source], settings: Settings, keep_likes: bool) -> Iterator[Interaction]:
    histories, accounts = defaultdict[str, History](History), dict[str, str]()
    lowest_liked = liked_from(settings)
    for place, kind, event, ts in _valid_events(logs, settings):
        if isinstance(event, MergeEvent):
            accounts[event.user] = account = accounts.get(event.into, event.into)
            guest = histories.pop(event.user, History())
            histories[account] = histories[account].joined(guest)
        elif isinstance(event, ForgetEvent):
            histories.pop(accounts.get(event.user, event.user), None)
        elif kind.weight or kind.flags or getattr(event, "rating", None) is not None:
            user, item, rating = accounts.get(event.user, event.user), event.item, event.rating
            is_liked = not kind.flags & DISLIKED and (rating is None or rating >= lowest_liked)
            history = histories[user]
            yield Interaction(place, user, item, ts, rating, is_liked, history)
            history.first_seen.setdefault(item, ts)
            if is_liked and keep_likes:
                history.likes.append((ts, item))


def _valid_events(logs: Sequence[Source], settings: Settings) -> Iterator[tuple[int, Kind, Any, float]]:
    """Each good row that has a time: its place among the rows, its kind, its model and its time."""
    checker = Checker(settings)
    impressions = {name for log in logs for name in log.impression_kinds}
    rows = (
        raw for _, _, raw in in_time_order(logs) if not (isinstance(raw, dict) and str(raw.get("kind")) in impressions)
    )
    for place, raw in enumerate(rows):
        if isinstance(raw, dict) and raw.get("ts") is not None:
            with suppress(ValueError):
                if checked := checker.check(raw):
                    yield place, checker.kinds[checked.kind], checked.event, checked.ts
