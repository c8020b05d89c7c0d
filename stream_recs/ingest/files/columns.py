"""Decides which column holds which field of an event. Where it would have to guess, it asks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stream_recs.errors import BadInput
from stream_recs.ingest.kind_names import plain

CATALOGUE_FIELDS = ("title", "tags", "hidden", "expires", "boost", "deleted")

# Names are compared without case, spaces or punctuation. The events' own names win over the other usual ones.
OWN_NAMES = {
    "user": ("user", "userid"),
    "item": ("item", "itemid"),
    "ts": ("ts", "timestamp"),
    **{name: (name,) for name in ("kind", "rating", "id", "into", *CATALOGUE_FIELDS)},
}
USUAL_NAMES = {
    "user": ("uid", "customer", "customerid", "visitorid", "memberid"),
    "item": ("movie", "movieid", "product", "productid", "articleid", "bookid", "trackid", "videoid", "sku"),
    "ts": ("time", "date", "datetime", "eventtime", "createdat"),
    "kind": ("event", "eventtype", "action"),
    "rating": ("ratings", "stars"),
    "id": ("eventid",),
    "title": ("name", "productname", "itemname"),
    "tags": ("genres", "genre", "categories", "category"),
}
# A column with one of these words in its name may well hold the field, so it is never ignored in silence.
SUGGESTIVE_WORDS = {"ts": {"time", "timestamp", "date", "datetime", "ts", "at"}, "rating": {"rating", "stars", "score"}}


@dataclass(frozen=True)
class Columns:
    """What the user says of a file.

    `names` gives a field its column: a name, a number from 1 if there is no header, or "" for none.
    `kind` is that of the rows that state none, and `time_format` a pattern for `strptime`.
    """

    names: Mapping[str, str] = field(default_factory=dict)
    kind: str | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        if unknown := self.names.keys() - OWN_NAMES.keys():
            raise BadInput(f"--columns: {min(unknown)!r} is not one of {', '.join(OWN_NAMES)}")

    def numbered(self) -> dict[str, int]:
        """Each field's place, if the columns were given by number."""
        given = {name: column for name, column in self.names.items() if column}
        by_number = all(re.fullmatch(r"[1-9]\d{0,3}", column) for column in given.values())
        return {name: int(column) - 1 for name, column in given.items()} if by_number else {}

    def refuse_absent(self, header: Sequence[str]) -> None:
        for column in self.names.values():
            if column and plain(column) not in map(plain, header):
                raise BadInput(f"--columns names {column!r}, but the columns are {listed(header)}")


@dataclass(frozen=True)
class Layout:
    places: dict[str, int]  # of each field in a row
    kind: str | None  # of a row that states none


def listed(header: Sequence[str]) -> str:
    return ", ".join(repr(name.strip()[:40]) for name in header[:30])


def candidates(header: Sequence[str], columns: Columns) -> dict[str, list[int]]:
    """For each field that has any, the columns whose names match it best."""
    names, claimed = list(map(plain, header)), set(map(plain, columns.names.values()))
    found = {}
    for name, own in OWN_NAMES.items():
        if name in columns.names:
            choices = [{plain(columns.names[name])} - {""}]
        else:
            choices = [*({each} - claimed for each in own), set(USUAL_NAMES.get(name, ())) - claimed]
        for choice in choices:
            if places := [place for place, each in enumerate(names) if each in choice]:
                found[name] = places
                break
    if "user" not in found and "item" not in found and "id" in found and found.keys() & CATALOGUE_FIELDS:
        found["item"] = found.pop("id")
    return found


def is_header(cells: Sequence[str], columns: Columns) -> bool:
    found = candidates(cells, columns)
    return "item" in found and len(found) > 1


def match(header: Sequence[str], columns: Columns) -> Layout:
    """The layout of whatever fields these names hold."""
    found = candidates(header, columns)
    kind = columns.kind or implied_kind(set(found))
    if kind == "item":  # a product's own rating, id or date is not the event's
        found = {name: found[name] for name in found if name in {"item", *CATALOGUE_FIELDS, *columns.names}}
    elif "kind" not in found:
        found = {name: found[name] for name in found if name not in CATALOGUE_FIELDS}
    for name, places in found.items():
        if len(places) > 1:
            names = listed([header[place] for place in places])
            raise BadInput(f"any of {names} could be the {name}: choose with --columns {name}=NAME")
    return Layout({name: places[0] for name, places in found.items()}, kind)


def implied_kind(fields: set[str]) -> str | None:
    return "item" if fields.intersection(CATALOGUE_FIELDS) and not fields & {"user", "kind", "rating", "ts"} else None


def match_table(header: Sequence[str], columns: Columns) -> Layout:
    """The layout of a table, which must be a whole log or a catalogue."""
    columns.refuse_absent(header)
    layout = match(header, columns)
    places = layout.places
    is_log = layout.kind != "item" and ("user" in places or not ("kind" in places and places.keys() & CATALOGUE_FIELDS))
    if missing := [name for name in (("user", "item") if is_log else ("item",)) if name not in places]:
        raise BadInput(
            f"found no {' or '.join(missing)} among the columns {listed(header)}: name them as in --columns "
            "user=NAME,item=NAME,ts=NAME (by number, if there is no header), or pass --kind item for a catalogue"
        )
    for name, words in SUGGESTIVE_WORDS.items():
        if is_log and name not in places and name not in columns.names:
            for place, column in enumerate(header):
                if place not in places.values() and words & _words(column):
                    raise BadInput(
                        f"is the column {column.strip()!r} the {name}? "
                        f"Say so with --columns {name}=NAME, or pass --columns {name}= if there is none"
                    )
    return layout


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
