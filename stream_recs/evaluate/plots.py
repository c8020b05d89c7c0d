"""The geometry of the page's plots: scales, ticks and SVG paths."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from stream_recs.models.activity import DAY


class Scale(NamedTuple):
    """Maps values from `low` to `high` onto coordinates from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + min(max(share, 0), 1) * (self.end - self.start), 1)


def ticks(highest: float) -> list[float]:
    """Round values from 0 up to one that covers `highest`.

    >>> ticks(0.083)
    [0.0, 0.02, 0.04, 0.06, 0.08, 0.1]
    """
    highest = highest or 1
    power = 10 ** math.floor(math.log10(highest / 7))
    step = next(power * factor for factor in (1, 2, 5, 10) if 7 * power * factor >= highest)
    return [round(step * k, 9) for k in range(math.ceil(highest / step) + 1)]


def date(ts: float, span: float) -> str:
    """A time in UTC, to the precision that suits an axis `span` seconds long."""
    pattern = "%b %Y" if span > 400 * DAY else "%d %b %Y" if span > 10 * DAY else "%d %b, %H:%M"
    return datetime.fromtimestamp(ts, UTC).strftime(pattern).lstrip("0")


def line(xs: Iterable[float], ys: Iterable[float]) -> str:
    return "M" + "L".join(f"{x:g} {y:g}" for x, y in zip(xs, ys, strict=True))


def band(xs: Sequence[float], tops: Sequence[float], bottoms: Sequence[float]) -> str:
    return line([*xs, *reversed(xs)], [*tops, *reversed(bottoms)]) + "Z"


def spread(ys: dict[str, float], gap: float, bottom: float) -> dict[str, float]:
    """Move labels up until none is within `gap` of the one below it."""
    placed, limit = {}, bottom
    for name in sorted(ys, key=ys.__getitem__, reverse=True):
        placed[name] = min(ys[name], limit)
        limit = placed[name] - gap
    return placed
