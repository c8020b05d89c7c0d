"""Looks over a whole file for what no single row shows: the wrong scale, or numbers that are not epoch times."""

import re
from collections import Counter
from time import time as now

from stream_recs.errors import BadInput
from stream_recs.ingest.files.rows import FIRST, LAST, Row
from stream_recs.settings import RATING_LIMIT, Settings

# Dates written as numbers, and the stretch of the 1970s that they would be taken for.
DATES_AS_NUMBERS = {
    "a spreadsheet's day numbers: format the column as dates": (30_000, 60_000),
    "YYYYMMDD: pass --time-format %Y%m%d": (19_700_101, 20_991_231),
    "YYYYMMDDhhmm: pass --time-format %Y%m%d%H%M": (197_001_010, 209_912_313),
}
IDS_CHECKED = 250  # rows
ID_AS_FLOAT = re.compile(r"\d+\.0|\d\.\d+[eE]\+\d+")


class Survey:
    def __init__(self) -> None:
        self.rows = self._untimed = self._expired = 0
        self._unrated = 0  # rows with neither a kind nor a rating
        self._mangled_id: str | None = None
        self.is_catalogue = True
        self.earliest, self.latest = LAST, FIRST
        self.ratings = Counter[float]()  # how often each occurs
        self._first_lines: dict[float, int] = {}

    def add(self, page: list[Row]) -> None:
        if self.rows < IDS_CHECKED and not self._mangled_id:
            ids = (str(event.get(name)) for _, _, event in page if type(event) is dict for name in ("user", "item"))
            self._mangled_id = next(filter(ID_AS_FLOAT.fullmatch, ids), None)
        self.rows += len(page)
        if times := sorted([time for time, _, _ in page if FIRST < time < LAST]):
            self.earliest, self.latest = min(self.earliest, times[0]), max(self.latest, times[-1])
        for time, line, event in page:
            if type(event) is not dict:
                continue
            if (kind := event.get("kind")) == "item":
                self._expired += isinstance(expires := event.get("expires"), float | int) and expires < now()
                continue
            self.is_catalogue = False
            if time == LAST and event.get("ts") is None and "user" in event and "item" in event:
                self._untimed += 1
            if (rating := event.get("rating")) is not None:
                self._add_rating(rating, line)
            elif kind is None:
                self._unrated += 1

    def _add_rating(self, rating: object, line: int) -> None:
        if isinstance(rating, float | int) and abs(rating) <= RATING_LIMIT:  # beyond that it is on no scale
            if rating not in self.ratings:
                rating = round(rating, 2)
                self._first_lines.setdefault(rating, line)
            self.ratings[rating] += 1

    def refuse_other_scale(self, settings: Settings) -> None:
        """A rating or two off the scale, or one in a hundred, are slips. More mean that the rest are misread too."""
        total = self.ratings.total()
        above = [rating for rating in self.ratings if rating > settings.rating_max]
        below = [rating for rating in self.ratings if rating < settings.rating_min]
        counts = [sum(self.ratings[rating] for rating in side) for side in (above, below)]
        if total and (max(counts) > max(1, min(2, total / 4), total / 100) or sum(counts) == total):
            first = min(above + below, key=self._first_lines.__getitem__)
            flags = [f"--rating-min {min(below):g}"] if below else []
            flags.append(f"--rating-max {max(self.ratings) if above else settings.rating_max:g}")
            raise BadInput(
                f"{sum(counts):,} of its {total:,} ratings are outside {settings.rating_min:g} to "
                f"{settings.rating_max:g}, such as {first:g} on line {self._first_lines[first]}: give its scale, as in "
                f"{' '.join(flags)} (a namespace keeps the scale it was first given)"
            )

    def refuse_dates_as_numbers(self) -> None:
        for spelling, (low, high) in DATES_AS_NUMBERS.items():
            if low <= self.earliest <= self.latest <= high:
                raise BadInput(f"its times look less like epoch seconds than like {spelling}")

    def doubts(self, settings: Settings) -> list[str]:
        """What the user should know, though it is no reason to stop."""
        doubts = []
        if self._untimed:
            doubts.append(f"{self._untimed:,} of its {self.rows:,} rows have no time, and count as happening now")
        if self._unrated and self.ratings:
            doubts.append(f"{self._unrated:,} of its {self.rows:,} rows have no rating, and count as clicks")
        if self._expired:
            doubts.append(f"{self._expired:,} of its {self.rows:,} rows expire in the past, which hides their items")
        if self._mangled_id:
            doubts.append(f"the id {self._mangled_id} looks like a number that an export rewrote; it is kept as text")
        if self.ratings.total() >= 30 and max(self.ratings) <= (settings.rating_min + settings.rating_max) / 2:
            doubts.append(
                f"no rating is above {max(self.ratings):g}, so all are low on a scale up to "
                f"{settings.rating_max:g}: see --rating-max"
            )
        return doubts
