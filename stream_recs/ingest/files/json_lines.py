"""JSON Lines: an event, or an array of them, on each line."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec

from stream_recs.errors import BadInput
from stream_recs.ingest.files.columns import Columns, match
from stream_recs.ingest.files.memo import ENTRY_BYTES, Memo
from stream_recs.ingest.files.rows import LAST, LINE, TIME, WHOLE, Raw, Rows, Unreadable, pages, sort_time
from stream_recs.ingest.files.text import Text, lines_of
from stream_recs.ingest.files.values import readers

MAX_TEXT = 4096  # characters of an array's line, or of one element, that a dead letter keeps
MAX_KEY = 1024  # characters of a key that are kept to check --columns against

Plan = tuple[dict[str, Any], list[tuple[str, str]]]  # what every event starts from, and each field's key
Row = tuple[float, int, Raw, int]  # its values in the columns TIME, LINE and WHOLE, and its share of the line's length


def read_json_lines(text: Text, columns: Columns) -> Iterator[Rows]:
    lines = chain.from_iterable(map(lines_of, iter(text.block, "")))
    for page in pages(_rows(lines, columns), itemgetter(3)):
        times, numbers, events, _ = map(list, zip(*page, strict=True))
        yield Rows({TIME: times, LINE: numbers, WHOLE: events})


def _rows(lines: Iterable[str], columns: Columns) -> Iterator[Row]:
    read, keys_seen = readers(columns.time_format), dict[str, None]()

    def plan(keys: tuple[str, ...]) -> Plan:
        if len(keys_seen) < 1000:
            keys_seen.update(dict.fromkeys(key[:MAX_KEY] for key in keys))
        layout = match(keys, columns)
        return {"kind": layout.kind} if layout.kind else {}, [(name, keys[at]) for name, at in layout.places.items()]

    plans = Memo(plan, lambda keys: sum(map(len, keys)) + ENTRY_BYTES * len(keys))
    for line, text in enumerate(lines, 1):
        try:
            body = msgspec.json.decode(text)
        except (ValueError, RecursionError) as error:
            if text.strip() in ("[", "{") and not keys_seen:
                raise BadInput("JSON must have one event on each line; `jq -c '.[]'` makes that of an array") from None
            if text.strip():
                yield LAST, line, Unreadable(f"unreadable line: {error}", text.strip()), len(text)
            continue
        elements, quoted = body if isinstance(body, list) else (body,), False
        for given in elements:
            size = len(text) // len(elements)
            try:
                if not isinstance(given, dict):
                    raise BadInput("an event must be a JSON object")
                event = _event(given, plans[tuple(given)], read)
                yield sort_time(event.get("ts"), event.get("kind")), line, event, size
            except BadInput as error:
                # A line is quoted once, since it may have half a million bad elements. The others quote themselves.
                quote = msgspec.json.encode(given).decode() if quoted else text.strip()
                yield LAST, line, Unreadable(str(error), quote[:MAX_TEXT]), size
                quoted = True
    columns.refuse_absent(list(keys_seen))


def _event(given: dict[str, Any], plan: Plan, read: dict[str, Callable[[str], Any]]) -> dict[str, Any]:
    event = plan[0].copy()
    for name, key in plan[1]:
        value = given[key]
        if name in read and (isinstance(value, str) or (name == "ts" and type(value) in (int, float))):
            value = read[name](str(value))
        elif isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict | list) for v in value)):
            raise BadInput(f"{name}: must not be nested")
        event[name] = value
    return event
