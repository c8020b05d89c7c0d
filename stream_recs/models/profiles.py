"""Folds events into users' profiles, and tells the item models what is new in them.

Folding keeps the latest rating, the strongest click and every flag, so the order of events does not matter.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import (
    BOUGHT,
    CLICKED,
    DISLIKED,
    NO_RATING,
    PAIRED,
    STEP,
    TOUCH,
    TRAIL,
    Array,
    starts_of,
)
from stream_recs.models.co_ratings import PAGE
from stream_recs.models.kernel import kernel, part

MAX_TOUCHES = 5000
VOTE_AGAIN_AFTER = 86_400.0  # someone who comes back to an item after a day away makes it trend again
LIKED, DISLIKED_BELOW = 0.7, 0.5  # shares of the rating scale


class Scale(NamedTuple):
    """The lowest and the highest rating, in hundredths."""

    low: int
    high: int


class Folded(NamedTuple):
    touches: Array  # the new profiles, end to end
    starts: Array  # [user]
    trail: Array
    steps: Array  # in the order of the events
    joined: Array  # [event] 1 if the item gained this user, -1 if it lost them


def fold(touches: Array, starts: Array, events: Array, owners: Array, scale: Scale) -> Folded:
    """Fold `events` into the profiles `touches`. `owners` says whose each event is."""
    room = len(touches) + len(events)
    folded = Folded(
        np.empty(room, TOUCH),
        np.zeros(len(starts), np.int64),
        np.empty(room, TRAIL),
        np.zeros(len(events), STEP),
        np.zeros(len(events), np.int32),
    )
    by_owner = np.argsort(owners, kind="stable")
    event_starts = starts_of(np.bincount(owners, minlength=len(starts) - 1))
    trail_size = _fold_each(touches, starts, events, by_owner, event_starts, scale, folded)
    return folded._replace(
        touches=folded.touches[: folded.starts[-1]],
        trail=folded.trail[:trail_size],
        steps=folded.steps.compress(folded.steps["at"] >= 0),
    )


@kernel
def trail_of(touches: Array, scale: Scale) -> Array:
    trail = np.empty(len(touches), TRAIL)
    for k in range(len(touches)):
        _mark(trail[k], touches[k], scale)
    return trail


@kernel
def _fold_each(
    touches: Array, starts: Array, events: Array, by_owner: Array, event_starts: Array, scale: Scale, out: Folded
) -> int:
    at = 0
    for user in range(len(starts) - 1):
        profile, size, start = out.touches[out.starts[user] :], starts[user + 1] - starts[user], at
        for k in range(size):
            profile[k] = touches[starts[user] + k]
            _mark(out.trail[at], profile[k], scale)
            at += 1
        for index in by_owner[event_starts[user] : event_starts[user + 1]]:
            event, step = events[index], out.steps[index]
            _place_in_time(step, event["ts"], profile[:size], start, at)
            size, place = _find_or_add(profile, size, event)
            out.joined[index], news = _join(profile[:size], place, event, scale, step)
            step["at"] = at if news else -1
            if news or (_stands(profile[place]) and place != size - 1):
                _mark(out.trail[at], profile[place], scale)
                at += 1
            _keep_in_time_order(profile[:size], place)
        out.starts[user + 1] = out.starts[user] + size
    return at


@part
def _stands(touch: Any) -> bool:
    return bool(touch["rating"] != NO_RATING or touch["flags"] & (CLICKED | DISLIKED) != 0)


@part
def _strength(touch: Any, scale: Scale) -> float:
    """How much the user likes the item, on the scale of the kinds' weights. Negative if they do not."""
    if touch["flags"] & DISLIKED:
        return -1.0
    if touch["rating"] == NO_RATING:
        return float(touch["weight"])
    share = (touch["rating"] - scale.low) / (scale.high - scale.low) + 1e-9
    if share < DISLIKED_BELOW:
        return -1.0
    return float(max(touch["weight"], 0.25 if share < LIKED else 2 + (share - LIKED) / (1 - LIKED)))


@part
def _mark(entry: Any, touch: Any, scale: Scale) -> None:
    entry["item"], entry["strength"] = touch["item"], _strength(touch, scale)


@part
def _place_in_time(step: Any, ts: float, profile: Array, start: int, at: int) -> None:
    earlier = len(profile)
    while earlier > 0 and profile[earlier - 1]["ts"] >= ts:
        earlier -= 1
    step["ts"], step["start"], step["earlier"] = ts, start, at - (len(profile) - earlier) if earlier else start
    step["pause"] = ts - profile[earlier - 1]["ts"] if earlier else 0.0


@part
def _find_or_add(profile: Array, size: int, event: Any) -> tuple[int, int]:
    """The profile's new size, and the place in it of the event's item."""
    for place in range(size - 1, -1, -1):
        if profile[place]["item"] == event["item"]:
            return size, place
    if size == MAX_TOUCHES:
        size -= 1
        for k in range(_least_worth_keeping(profile[:size]), size):
            profile[k] = profile[k + 1]
    blank = profile[size]
    blank["item"], blank["ts"], blank["rating"], blank["rated_at"] = event["item"], event["ts"], NO_RATING, -1.0
    blank["weight"], blank["page"], blank["flags"] = 0.0, 0, 0
    return size + 1, size


@part
def _least_worth_keeping(profile: Array) -> int:
    """The oldest mere click, or failing that the oldest touch."""
    for k in range(len(profile)):
        if profile[k]["rating"] == NO_RATING and not profile[k]["flags"] & (BOUGHT | DISLIKED):
            return k
    return 0


@part
def _join(profile: Array, place: int, event: Any, scale: Scale, step: Any) -> tuple[int, bool]:
    """Fold one event into its touch. Returns the change in the item's users, and whether the step teaches anything."""
    touch = profile[place]
    stood, before, away = _stands(touch), _strength(touch, scale), event["ts"] - touch["ts"]
    touch["weight"] = max(touch["weight"], event["weight"])
    touch["flags"] |= event["flags"]
    if event["rated_at"] >= max(touch["rated_at"], 0.0):
        touch["rating"], touch["rated_at"] = event["rating"], event["rated_at"]
        if touch["page"] == 0 and touch["rating"] != NO_RATING:
            touch["page"] = _open_page(profile)
    joined = int(_stands(touch)) - int(stood)
    if not _stands(event):
        return joined, False

    touch["ts"], step["joins"] = max(touch["ts"], event["ts"]), joined > 0
    after = _strength(touch, scale)
    if away >= VOTE_AGAIN_AFTER:
        step["vote"] = max(min(after, _strength(event, scale)), 0.0)
    else:
        step["vote"] = max(after - max(before, 0.0), 0.0)
    step["pairs"] = after > 0 and not touch["flags"] & PAIRED
    step["wanted"] = not stood and after > 0 and (touch["rating"] == NO_RATING or after >= 2)
    if step["pairs"]:
        touch["flags"] |= PAIRED
    return joined, step["joins"] or step["vote"] > 0 or after != before


@part
def _open_page(profile: Array) -> int:
    last, filled = 1, 0
    for k in range(len(profile)):
        if profile[k]["page"] > last:
            last, filled = profile[k]["page"], 0
        filled += profile[k]["page"] == last
    return last if filled < PAGE else min(last + 1, 0xFFFF)


@part
def _keep_in_time_order(profile: Array, place: int) -> None:
    while place + 1 < len(profile) and profile[place + 1]["ts"] <= profile[place]["ts"]:
        _swap(profile[place], profile[place + 1])
        place += 1
    while place > 0 and profile[place - 1]["ts"] > profile[place]["ts"]:
        _swap(profile[place], profile[place - 1])
        place -= 1


@part
def _swap(a: Any, b: Any) -> None:
    a["item"], b["item"] = b["item"], a["item"]
    a["weight"], b["weight"] = b["weight"], a["weight"]
    a["ts"], b["ts"] = b["ts"], a["ts"]
    a["rating"], b["rating"] = b["rating"], a["rating"]
    a["rated_at"], b["rated_at"] = b["rated_at"], a["rated_at"]
    a["page"], b["page"] = b["page"], a["page"]
    a["flags"], b["flags"] = b["flags"], a["flags"]
