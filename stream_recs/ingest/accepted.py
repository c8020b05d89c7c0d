"""The forms in which a batch keeps its good events. An event's place counts the bad and the skipped ones too."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self


@dataclass
class _Table:
    """Events in the order of arrival, with a list for each field."""

    places: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, part: slice) -> Self:
        return type(self)(*(column[part] for column in vars(self).values()))

    def append(self, *row: object) -> None:
        """Add one event, with a value for each column."""
        for column, value in zip(vars(self).values(), row, strict=True):
            column.append(value)

    def without(self, places: Iterable[int]) -> Self:
        if not (dropped := set(places)):
            return self
        kept = [k for k, place in enumerate(self.places) if place not in dropped]
        return type(self)(*([column[k] for k in kept] for column in vars(self).values()))


@dataclass
class Interactions(_Table):
    """What users did with items."""

    users: list[str] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    ratings: list[float | None] = field(default_factory=list)
    times: list[float] = field(default_factory=list)


@dataclass
class Impressions(_Table):
    """What users were shown. An item may be in a list twice."""

    users: list[str] = field(default_factory=list)
    items: list[list[str]] = field(default_factory=list)
    placements: list[str] = field(default_factory=list)
    times: list[float] = field(default_factory=list)


class Instruction(NamedTuple):
    """An event that is no interaction or impression, such as a merge or a change to the catalogue."""

    place: int
    event: Any  # of its kind's model
    ts: float


# Of an event that has an id: that id, a time in which a retry may differ a little, and all else that it says.
Identity = tuple[str, float | None, object]


def identity_of(
    event_id: str, ts: float | None, kind: str, user: str, item: str, rating: Any, *amounts: Any
) -> Identity:
    """An interaction's. Where the latest event stands, another time makes another event, however close it is."""
    if rating is not None or kind in ("dislike", "unrate"):
        return event_id, None, (kind, user, item, rating, amounts, ts)
    return event_id, ts, (kind, user, item, amounts)
