"""Finds a field that is not read, though it would change an event's meaning. Its name and its value both count.

A name is judged once, and gives suspects. Each of those then reads that field's value in every event.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from functools import lru_cache, partial
from typing import Any, NamedTuple

from stream_recs.errors import BadInput
from stream_recs.ingest.flags import ON_OFFER, STATES, WITHDRAWN, as_hidden, truth
from stream_recs.ingest.kind_names import BY_SYNONYM, implied_kind, plain
from stream_recs.ingest.spellings import PLACEHOLDERS, epoch_seconds, is_negative

UNKNOWN = "unknown"  # stands for a kind that is not ours
EARLIEST = 8e8  # in 1995. A smaller number is a duration or a count, rather than a time

# These match the whole of a plain name.
_USER = r"(user|customer|visitor|session|client|cookie|anonymous|anon|guest|device)(id|key|name|uuid|session|pseudoid)?"
_RATING = r".*(rating|stars|overall).*|star"
_NOT_THEIR_RATING = r".*(avg|average|mean|count|num|total|seller|shop|store|content|age|predicted|[a-z]erating|id$).*"
_MAYBE_RATING = (
    r"(product|item|movie)(rating|stars)|(user|my|review|item|movie|event|feedback)?(score|vote|grade|value|rate)"
    r"|review|preference|points|note|bewertung"
)
_KIND = (
    r"(user|customer|event)?(event|action|activity|interaction|behaviou?r|feedback|engagement|reaction|verb|signal)"
    r"(type|name|kind|code|typeid)?|(transaction|evt|record)type"
)
_MAYBE_KIND = r"type|op|operation|act|label|target|status|outcome"
_FLAG = r"(?:is|has|was|did|user)?(.+?)(?:flag)?"
_HIDING = f"(is|product|item|post|stock|listing)?({WITHDRAWN}|{ON_OFFER}|{STATES})(at|on|flag|status)?"
_TAKEN_BACK = r"(partially)?(refund|return|cancell?|void|charge[d]?back)(ed|ation)?"
_STATUS = r".*(status|state|type)"
_PRICE = r"(unit|item|lineitem|product)?price"
# These match any part of one.
_TIME = r"time|date|stamp|epoch|when|day|created|occurred|(ed|nt|en)(at|on)$|^(ts|dt|at|t)$|ts(ms)?$|millis"
_NOT_ITS_TIME = (
    r"birth|dob|release|publi|launch|expir|signup|regist|join|since|first|last|prev|deliver|ship|until|due|check|"
    r"arriv|depart|zone|^(item|product|user|customer|account|article|movie)|id$|title|name|query|url|path|version"
)
_PLACE_OR_TEXT = (
    r"page|source|place|screen|section|widget|shelf|list|slot|module|component|context|location|surface|origin|refer|"
    r"from|via|position|channel|medium|campaign|utm|button|element|tab|view|step|model|strateg|algo|variant|experiment|"
    r"title|name|categor|genre|tag|brand|query|search|term|keyword|text|comment|summary|url|path|prev|next|last|goal"
)

# Under a name that says nothing, these words are more likely to be a product or a place than a kind.
_EVERYDAY_WORDS = {"sale", "watch", "star", "play", "read", "tap", "basket", "rate", "bookmark", "detail", "wishlist"}
_KIND_OF_FLAG = BY_SYNONYM | dict.fromkeys(("converted", "conversion"), "purchase") | {"votedup": "like"}
_HAPPENED = {"label", "target", "y", "interacted", "positive"}
_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?(\D|$)|\d\d?([-/.])\d\d?\3\d{4}\b|\d\d?/\d\d?/\d\d\b|\d\d \d\d?, \d{4}$")


class Suspect(NamedTuple):
    """An unread name that may hold a field. `says` gives the kind that a value speaks of, or else whether it fits."""

    name: str
    field: str
    says: Callable[[Any], object]
    is_guess: bool = False  # the name says nothing, so only its values can
    overrules: bool = False  # it matters even if the kind is stated

    def matters(self, said: object, event: Mapping[str, Any]) -> bool:
        """Whether what a value said would make a difference to this event."""
        stated = event.get("kind")
        if self.field != "kind":
            return (stated == "item") == (self.field in ("hidden", "user"))
        kind = implied_kind(event if stated is None else {**event, "rating": None})
        if stated is not None and kind != "refund":
            kind = BY_SYNONYM.get(plain(str(stated)), stated)
        return kind == "purchase" if self.overrules and stated is not None else kind not in (said, "item")


class Doubt(BadInput):
    """It says what to do about a live event. `in_a_file` says so for a file."""

    def __init__(self, suspect: Suspect, value: object) -> None:
        self._field, self._name, self._value = suspect.field, suspect.name.strip()[:40], repr(value)[:40]
        remedy = (
            "state the kind" if suspect.field == "rating" and _fits(_MAYBE_RATING, plain(self._name)) else "drop it"
        )
        super().__init__(
            f"{self._name}: is {self._value} the {_IN_WORDS[self._field]}? If so, send it as {self._field!r}, or set a "
            f"`mapping`; if not, {remedy}"
        )

    def in_a_file(self, line: int) -> BadInput:
        return BadInput(
            f"is the column {self._name!r} the {_IN_WORDS[self._field]}? Line {line} has {self._value}. Say so with "
            f"--columns {self._field}=NAME, or pass --columns {self._field}= if there is none"
        )


_IN_WORDS = {"ts": "ts", "kind": "kind", "rating": "rating", "user": "user", "hidden": "sign of a hidden item"}


def suspects(name: str, fields: set[str], kind: str | None) -> Iterator[Suspect]:
    """What an unread name may be, beside these fields. `kind` is that of the events that state none."""
    word, is_stated = plain(name[:100]), "kind" in fields or kind is not None
    if "hidden" not in fields and (kind == "item" or "kind" in fields) and _fits(_HIDING, word):
        yield Suspect(name, "hidden", partial(_says_hidden, name))
    if kind == "item":
        return
    if "ts" not in fields and not re.search(_NOT_ITS_TIME, word):
        is_named = bool(re.search(_TIME, word))
        yield Suspect(name, "ts", _is_time if is_named else _is_date, is_guess=not is_named)
    if "rating" not in fields and not _fits(_NOT_THEIR_RATING, word):
        is_weak = _fits(_MAYBE_RATING, word)
        if (not is_stated and "quantity" not in fields) if is_weak else _fits(_RATING, word):
            yield Suspect(name, "rating", _is_number)
    if says := _taking_back(word):
        yield Suspect(name, "kind", says, overrules=True)
    if "kind" not in fields:
        yield from _kind_suspects(name, word, kind, "rating" in fields)


def user_suspects(name: str) -> Iterator[Suspect]:
    """A visitor's event whose user is not found must not be taken for a change to the catalogue."""
    if _fits(_USER, plain(name[:100])):
        yield Suspect(name, "user", lambda _value: True)


def _kind_suspects(name: str, word: str, kind: str | None, is_rated: bool) -> Iterator[Suspect]:
    flag = re.sub(_FLAG + "$", r"\1", word, count=1)
    if not is_rated and (flag in _KIND_OF_FLAG or flag in _HAPPENED or word == "isrecommended"):
        yield Suspect(name, "kind", partial(_flagged_kind, _KIND_OF_FLAG.get(flag), kind or "click"))
    if _fits(_KIND, word) and not kind and not is_rated:
        yield Suspect(name, "kind", _any_kind)
    elif _fits(_KIND, word) or _fits(_MAYBE_KIND, word):
        yield Suspect(name, "kind", _mentioned_kind if kind or is_rated or word != "type" else _kind_or_code)
    elif not re.search(_PLACE_OR_TEXT, word):
        yield Suspect(name, "kind", _plain_kind, is_guess=True)


def _taking_back(word: str) -> Callable[[Any], object] | None:
    if _fits(f"(is|was|has)?{_TAKEN_BACK}(flag|at)?", word):
        return lambda value: (truth(value) or _is_date(value)) and "refund"
    if _fits(_STATUS, word) and not re.search(_PLACE_OR_TEXT, word):
        return lambda value: isinstance(value, str) and _fits(_TAKEN_BACK, plain(value[:64])) and "refund"
    return (lambda value: is_negative(value) and "refund") if _fits(_PRICE, word) else None


def _fits(pattern: str, word: str) -> bool:
    return bool(re.fullmatch(pattern, word))


def _says_hidden(name: str, value: Any) -> bool:
    is_dated = name[-2:].lower() in ("at", "on") and bool(re.search(WITHDRAWN, plain(name))) and _is_time(value)
    return is_dated or as_hidden(name, value) is True


def _is_date(value: Any) -> bool:
    if type(value) is not str:
        return isinstance(value, date)
    return len(value) >= 6 and bool(_DATE.match(value))


def _is_time(value: Any) -> bool:
    try:
        return _is_date(value) or _fits(r"(19|20)\d\d[01]\d[0-3]\d", str(value)) or epoch_seconds(value) >= EARLIEST
    except ValueError:
        return False


def _is_number(value: Any) -> bool:
    """Or text that starts as one, such as "4 stars"."""
    return bool(re.match(r"\s*[-+]?\.?\d", value)) if isinstance(value, str) else type(value) in (int, float)


def _flagged_kind(flagged: str | None, assumed: str, value: Any) -> str | None:
    """A no matters where it denies the event itself, or a liking. A yes matters where it tells of more."""
    if (is_yes := truth(value)) is None:
        return None
    if flagged in (None, "view", "click", assumed):
        return None if is_yes else UNKNOWN
    return flagged if is_yes else UNKNOWN if flagged == "like" else None


@lru_cache(maxsize=4096)
def _kind_named(text: str) -> str | None:
    return None if (word := plain(text)) in _EVERYDAY_WORDS else BY_SYNONYM.get(word)


def _plain_kind(value: Any) -> str | None:
    return _kind_named(value) if type(value) is str and len(value) < 32 else None


def _mentioned_kind(value: Any) -> str | None:
    """
    >>> [_mentioned_kind(value) for value in ("Buy", "remove_from_cart", "book")]
    ['purchase', 'unknown', None]
    """
    if not isinstance(value, str) or len(value) > 64:
        return None
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", value)
    return BY_SYNONYM.get(plain(value)) or (UNKNOWN if any(map(_kind_named, words)) else None)


def _kind_or_code(value: Any) -> str | None:
    return UNKNOWN if _fits(r"\d", str(value)) else _mentioned_kind(value)


def _any_kind(value: Any) -> str | None:
    if not isinstance(value, str | int | float) or value in PLACEHOLDERS or value == "":
        return None
    return BY_SYNONYM.get(plain(str(value)[:64]), UNKNOWN)
