"""Counts a file's rows by kind, and finds the kinds of which every row would be rejected."""

import json
from collections import Counter
from typing import Any

from stream_recs.errors import BadInput
from stream_recs.ingest.checker import Checker, reason_for
from stream_recs.ingest.files.columns import Found
from stream_recs.ingest.files.rows import Rows

MAX_KINDS = 1000  # that are told apart
SHOWN_KINDS = 10
REPEATED = 3  # rows. The same mistake in this many is no typing error
STRAY_SHARES = {1: 0.1, 2: 0.01}  # of a file's rows, up to which that few of an unknown kind are taken for one


class KindsSurvey:
    def __init__(self) -> None:
        self._rows, self._counts = 0, Counter[str]()
        self._good = set[str]()
        self._meanings: dict[str, str | None] = {}  # our kind for each known name, or None if it is skipped
        self._unknown: dict[str, int] = {}  # the first line of each
        self._failures: dict[str, str] = {}  # why the first row of each other kind was rejected

    @property
    def skipped(self) -> dict[str, int]:
        """The rows of each kind that `kind_aliases` skips."""
        return self.counts_of(None)

    def counts_of(self, kind: str | None) -> dict[str, int]:
        """The rows of one of our kinds, by the file's names for it."""
        return {name: self._counts[name] for name, meaning in self._meanings.items() if meaning == kind}

    def add(self, page: Rows, checker: Checker) -> None:
        self._rows += len(page)
        kinds = page.field("kind")
        try:
            counts = {kinds[0]: len(kinds)} if kinds.count(kinds[0]) == len(kinds) else Counter(kinds)
        except TypeError:  # JSON may have a list there
            counts = Counter(kinds := [kind and str(kind) for kind in kinds])
        for kind, count in counts.items():
            if kind is None:
                continue
            name = str(kind)[:200]
            if name not in self._counts and len(self._counts) >= MAX_KINDS:
                name = next(reversed(self._counts))
            self._counts[name] += count
            if name not in self._good and name not in self._unknown:
                self._judge(name, page.take([k for k, each in enumerate(kinds) if each == kind]), checker)

    def _judge(self, name: str, rows: Rows, checker: Checker) -> None:
        try:
            self._meanings[name] = checker.kind_names.of({"kind": name})
        except ValueError:
            self._unknown[name] = rows.lines[0]
            return
        events: list[Any] = rows.events()
        for line, event in zip(rows.lines, events, strict=True):
            try:
                checker.check(event)
            except ValueError as error:
                self._failures.setdefault(name, f"Line {line}: {reason_for(error)}")
            else:
                self._good.add(name)
                return

    def refuse_unknown(self) -> None:
        counts = Counter({name: self._counts[name] for name in self._unknown})
        is_stray = all(count <= STRAY_SHARES.get(count, 0) * self._rows for count in counts.values())
        if is_stray and counts.total() <= STRAY_SHARES[1] * self._rows:
            return
        names = [name for name, _ in counts.most_common(SHOWN_KINDS)]
        found = ", ".join(f"{name[:40]!r} ({counts[name]:,}, from line {self._unknown[name]})" for name in names)
        example = json.dumps({name[:40]: None for name in names})
        raise BadInput(
            f"{counts.total():,} of its {self._rows:,} rows have a kind that is not known: {found}. Give each one of "
            f"ours in kind_aliases, or null to skip it, as in --kind-aliases '{example}'. A kind of your own needs "
            "STREAM_RECS_KIND_WEIGHTS, which `publish` and `evaluate` cannot read from the namespace"
        )

    def refuse_rejected(self, found: Found) -> None:
        """`found` tells of the events that a mapping could not finish, whose rows have no kind."""
        counts = self._counts + found.incomplete
        for name, failure in (self._failures | found.first_incomplete).items():
            if name not in self._good and counts[name] >= REPEATED:
                raise BadInput(
                    f"none of its {counts[name]:,} rows of the kind {name[:40]!r} could be read. {failure}. "
                    f"See {'the mapping' if name in found.incomplete else '--columns'}, or skip the kind with "
                    f"--kind-aliases '{json.dumps({name[:40]: None})}'"
                )
