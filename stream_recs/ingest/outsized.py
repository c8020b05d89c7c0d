"""Finds an id that owns so many of the events that it is probably a placeholder, a bot or a test account."""

from collections import Counter

MIN_EVENTS = 20  # of the id itself
MIN_SHARES = {"user": 0.1, "item": 0.25}  # a news site's top story can have a fifth of the clicks
TIMES_THE_OTHERS = 5  # their mean number of events


def outsized_ids(field: str, counts: Counter[str], total: int | None = None) -> dict[str, float]:
    """Those of the users or items that are outsized, with their shares. Give the `total` if rare ids were left out.

    >>> outsized_ids("user", Counter(undefined=60, ann=5, bob=15)), outsized_ids("user", Counter(ann=40, bob=40))
    ({'undefined': 0.75}, {})
    """
    total = total or counts.total()
    return {
        name: count / total
        for name, count in counts.most_common(3)
        if count >= max(MIN_EVENTS, MIN_SHARES[field] * total)
        and count * (len(counts) - 1) >= TIMES_THE_OTHERS * (counts.total() - count)
    }


def in_words(field: str, name: str, share: float) -> str:
    return f"the {field} {name!r} owns {share:.0%} of the events: is it a placeholder, a bot or a test?"
