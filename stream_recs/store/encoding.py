"""Packs lists for Lua to read.

Numbers are big-endian 7-bit digits. An item is known by a 4-byte code, and only a code's first byte has its top bit
set, so Lua can find an item in any list with a plain search.
"""

import json
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stream_recs.models.arrays import BOUGHT, DISLIKED, Array, last_seen, ranges, starts_of

CODE = 4


def codes(items: Sequence[int] | Array) -> list[bytes]:
    return _code_digits(np.asarray(items, np.int64)).view(f"V{CODE}").ravel().tolist()  # type: ignore[no-any-return]


def item_of(code: bytes) -> int:
    """
    >>> item_of(codes([70_000])[0])
    70000
    """
    return code[0] & 127 | code[1] << 7 | code[2] << 14 | code[3] << 21


def card(item: str, title: str | None = None, goes: float | None = None, tags: Sequence[str] = ()) -> str:
    """What a reply says of an item, and what the rules ask of it. JSON text never holds a tab."""
    name = json.dumps(item, ensure_ascii=False)
    if title is None and goes is None and not tags:
        return name
    titled = "" if title is None else f',"title":{json.dumps(title, ensure_ascii=False)}'
    return f"{name}{titled}\t{'' if goes is None else goes}\t{json.dumps(list(tags), ensure_ascii=False)}"


def read_card(card: bytes) -> tuple[str, str | None]:
    """An item's id and title."""
    fields = json.loads(b'{"item":%b}' % card.partition(b"\t")[0])
    return fields["item"], fields.get("title")


def hot_list(items: Array, priors: Array) -> bytes:
    return _entries(items, (_log_score(priors), 2)).tobytes()


def vector_digits(vectors: Array) -> Array:
    digits: Array = (vectors * 24 + 64.5).clip(0, 127).astype(np.uint8)
    return digits


def blend_entries(picks: Array) -> Array:
    scores, bonuses = _log_score(picks["score"]), _log_score(picks["bonus"])
    return _entries(picks["item"], (scores, 2), (bonuses, 2), (picks["because"], 1))


def plain_entries(items: Array, scores: Array, extra: Array) -> Array:
    """`extra` is a pick's place in its user's history, counted from the latest, or a neighbour's support."""
    millionths = np.rint(scores.astype(float).clip(-2000, 30_000) * 1e6).astype(np.int64) + 2 * 10**9
    return _entries(items, (millionths, 5), (np.minimum(extra, 2**21 - 1), 3))


def user_lists(touches: Array, starts: Array, entries: Array, lengths: Array, vectors: Array) -> list[bytes]:
    """Each user's cached value: a header, their vector, what they have touched, latest first, and their entries.

    `lengths[user]` is how many entries are for a visit and how many, after those, for a return.
    """
    sizes = np.diff(starts)
    latest_first = np.repeat(starts[:-1] + starts[1:] - 1, sizes) - ranges(starts[:-1], sizes)
    seen = _entries(touches["item"][latest_first], (touches["flags"][latest_first] & (BOUGHT | DISLIKED), 1))
    times = last_seen(touches, starts).astype(np.int64)
    headers, factors = np.empty((len(sizes), 10 + vectors.shape[1]), np.uint8), np.array(vectors.shape[1])
    _digits(headers, 0, (times, 5), (sizes, 2), (lengths[:, 0], 2), (factors, 1))
    headers[:, 10:] = vector_digits(vectors)
    parts = split(headers, np.ones_like(sizes)), split(seen, sizes), split(entries, lengths.sum(axis=1))
    return list(map(b"".join, zip(*parts, strict=True)))


def split(rows: Array, lengths: Array) -> list[bytes]:
    """The bytes of each run of a ragged array."""
    whole, width = rows.tobytes(), rows.itemsize * int(np.prod(rows.shape[1:]))
    return [whole[start:stop] for start, stop in pairwise((starts_of(lengths) * width).tolist())]


def joined(runs: Sequence[bytes], dtype: np.dtype[np.void]) -> tuple[Array, Array]:
    """A ragged array, and where each run starts in it."""
    return np.frombuffer(b"".join(runs), dtype), starts_of(list(map(len, runs))) // dtype.itemsize


def _log_score(scores: Array) -> Array:
    return ((scores + 48) * 256 + 0.5).clip(0, 2**14 - 1).astype(np.int16)  # type: ignore[no-any-return]


def _code_digits(items: Array) -> Array:
    # The lowest digit goes first, since a search is fastest where the first byte varies most.
    packed = items & 127 | 128 | (items << 1) & 0x7F00 | (items << 2) & 0x7F0000 | (items << 3) & 0x7F000000
    return packed.astype("<u4").view(np.uint8).reshape(-1, CODE)


def _entries(items: Array, *fields: tuple[Array, int]) -> Array:
    rows = np.empty((len(items), CODE + sum(width for _, width in fields)), np.uint8)
    rows[:, :CODE].view("<u4")[:] = _code_digits(np.ascontiguousarray(items)).view("<u4")
    return _digits(rows, CODE, *fields)


def _digits(rows: Array, column: int, *fields: tuple[Array, int]) -> Array:
    for values, width in fields:
        for place in reversed(range(width)):
            rows[:, column] = values >> 7 * place & 127
            column += 1
    return rows
