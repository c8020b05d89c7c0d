"""What a file is read into."""

from typing import Any, NamedTuple

import msgspec

from stream_recs.ingest.batch import Batch


class Unreadable(NamedTuple):
    """A row that could not even be split into fields."""

    reason: str
    text: str


Raw = dict[str, Any] | Unreadable
Row = tuple[float, int, Raw]  # its place in time, its line, and the event
decode_rows = msgspec.json.Decoder(list[Row]).decode

# The places of rows with no time, outside every real one. The catalogue goes first, so that a hidden item is never
# shown. Other events are stamped as they are learned, which is later than any time in the file.
FIRST, LAST = -1.0, 1e18


def placed(line: int, event: dict[str, Any]) -> Row:
    time = event.get("ts")
    if type(time) is not float:
        time = FIRST if event.get("kind") == "item" else LAST
    return time, line, event


def add_row(batch: Batch, raw: Raw, origin: object) -> None:
    if isinstance(raw, dict):
        batch.add(raw, origin)
    else:
        batch.reject(raw.reason, origin, raw.text.encode())
