"""Looks over a whole file for what no single row shows: the wrong scale, or numbers that are not epoch times."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from operator import countOf
from time import time as now

from stream_recs.errors import BadInput
from stream_recs.ingest.files.rows import FIRST, LAST, WHOLE, Rows, Unreadable
from stream_recs.settings import RATING_LIMIT, Settings

# Dates written as numbers, and the range of epoch seconds, in the 1970s, that they would be read as.
DATES_AS_NUMBERS = {
    "a spreadsheet's day numbers: format the column as dates": (30_000, 60_000),
    "YYYYMMDD: pass --time-format %Y%m%d": (19_700_101, 20_991_231),
    "YYYYMMDDhhmm: pass --time-format %Y%m%d%H%M": (197_001_010, 209_912_313),
}
IDS_CHECKED = 250  # rows, at least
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

    def add(self, page: Rows) -> None:
        if self.rows < IDS_CHECKED and not self._mangled_id:
            ids = (str(each) for pair in zip(page.field("user"), page.field("item"), strict=True) for each in pair)
            self._mangled_id = next(filter(ID_AS_FLOAT.fullmatch, ids), None)
        self.rows += len(page)
        times = sorted(page.times)
        if real := times[bisect_right(times, FIRST) : bisect_left(times, LAST)]:
            self.earliest, self.latest = min(self.earliest, real[0]), max(self.latest, real[-1])

        kinds = page.field("kind")
        if WHOLE in page.columns or "item" in kinds:
            expiries = (at for kind, at in zip(kinds, page.field("expires"), strict=True) if kind == "item")
            self._expired += sum(isinstance(at, float | int) and at < now() for at in expiries)
            wholes = page.column(WHOLE)
            page = page.take(
                [k for k, kind in enumerate(kinds) if kind != "item" and type(wholes[k]) is not Unreadable]
            )
        if page:
            self.is_catalogue = False
            self._add_ratings(page)
        if times[-1] == LAST:
            fields = zip(page.field("ts"), page.field("user"), page.field("item"), strict=True)
            self._untimed += sum(ts is None and user is not None and item is not None for ts, user, item in fields)

    def _add_ratings(self, page: Rows) -> None:
        kinds, ratings = page.field("kind"), page.field("rating")
        if not all(kinds):
            self._unrated += countOf(zip(kinds, ratings, strict=True), (None, None))
        if ratings.count(None) == len(ratings):
            return
        for given, count in Counter([each for each in ratings if isinstance(each, (float, int))]).items():
            if abs(given) <= RATING_LIMIT:  # a larger one is an error on any scale
                if (rating := round(given, 2)) not in self.ratings:
                    self._first_lines[rating] = page.lines[ratings.index(given)]
                self.ratings[rating] += count

    def refuse_other_scale(self, settings: Settings) -> None:
        """One or two ratings off the scale, or 1%, are typing errors. More mean that the file has another scale."""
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

    def notes(self, settings: Settings) -> list[str]:
        """What the user should know, though it is no reason to stop."""
        notes = []
        if self._untimed:
            notes.append(f"{self._untimed:,} of its {self.rows:,} rows have no time, and count as happening now")
        if self._unrated and self.ratings:
            notes.append(f"{self._unrated:,} of its {self.rows:,} rows have no rating, and count as clicks")
        if self._expired:
            notes.append(f"{self._expired:,} of its {self.rows:,} rows expire in the past, which hides their items")
        if self._mangled_id:
            notes.append(f"the id {self._mangled_id} looks like a number that an export rewrote; it is kept as text")
        if self.ratings.total() >= 30 and max(self.ratings) <= (settings.rating_min + settings.rating_max) / 2:
            notes.append(
                f"no rating is above {max(self.ratings):g}, so all are low on a scale up to "
                f"{settings.rating_max:g}: see --rating-max"
            )
        return notes
