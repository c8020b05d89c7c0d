"""A dry run: events go into batches just as they do to be learned, and the batches are summed up instead."""

import re
from collections import Counter
from collections.abc import AsyncIterable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from stream_recs.errors import BadInput
from stream_recs.ingest.batch import Batch
from stream_recs.ingest.files import Columns, Source
from stream_recs.ingest.files.scratch import Scratch
from stream_recs.ingest.files.source import row_adder
from stream_recs.ingest.kinds import IMPRESSION
from stream_recs.ingest.outsized import in_words, outsized_ids
from stream_recs.ingest.records import Json
from stream_recs.settings import Settings
from stream_recs.store.dead_letters import Reject

SAMPLES_PER_KIND = 3
MAX_IDS = 100_000  # of users, and of items; past it the rarer half are dropped
MAX_NAMES = 100  # of ignored fields, and of reasons
MAX_TEXT = 300  # characters of a name or a rejected event
OTHER_REASONS = "other reasons"
LAST_SECOND = 253_402_300_799  # of the year 9999


@dataclass
class Rejected:
    """The events that are rejected for one reason, and the first of them."""

    reason: str
    origin: str
    payload: str
    count: int = 0


@dataclass
class Findings:
    """How one file or topic would be read."""

    name: str
    refusal: str | None = None
    messages: int | None = None  # of a topic
    columns: dict[str, str] = field(default_factory=dict)  # by field
    export: str | None = None  # the shop system that wrote it
    attributes: dict[str, dict[str, str | None]] = field(default_factory=dict)  # the type and the column of each
    ignored_fields: list[str] = field(default_factory=list)
    accepted: int = 0
    skipped: int = 0
    rejected: int = 0
    kinds: dict[str, int] = field(default_factory=dict)
    earliest: str | None = None
    latest: str | None = None
    samples: list[Json] = field(default_factory=list)
    rejects: list[Rejected] = field(default_factory=list)
    outsized: list[Json] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def inspect_file(path: str, settings: Settings, columns: Columns) -> Findings:
    """Of a file that is refused, it shows the rows that were read by then."""
    with closing(Scratch()) as scratch, ExitStack() as stack:
        source, run, refusal = Source(path, settings, columns, scratch), DryRun(settings), None
        try:
            stack.enter_context(source)
        except BadInput as error:
            refusal = str(error).removeprefix(f"{source.name}: ")
        for page in source.in_file_order():
            add_row = row_adder(run.batch(), page, [source])
            for row in range(len(page)):  # not in bulk, so that any row can be a sample
                add_row(row)
    run.note_ignored(source.ignored)
    run.skipped += source.columns.found.skipped
    notes = [note.removeprefix(f"{source.name}: ") for note in source.notes()]
    export, attributes = source.columns.found.export, source.attributes.described()
    return run.findings(
        source.name,
        refusal=refusal,
        columns=dict(source.read_as),
        export=export and export.name,
        attributes=attributes,
        notes=notes,
    )


async def inspect_topic(
    name: str, messages: AsyncIterable[tuple[bytes, str, float | None]], settings: Settings
) -> Findings:
    run, count, refusal = DryRun(settings), 0, None
    try:
        async for value, origin, sent in messages:
            run.batch().add_json(value, origin, sent)
            count += 1
    except BadInput as error:
        refusal = str(error)
    found = run.findings(name, messages=count, refusal=refusal)
    found.notes += [in_words(each["field"], each["id"], each["share"]) for each in found.outsized]
    return found


class DryRun:
    """Its memory is bounded, however many events there are."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._batch = settings, _WatchedBatch(settings, self)
        self._kinds, self._ids = Counter[str](), {"user": Counter[str](), "item": Counter[str]()}
        self._interactions = self.skipped = 0
        self._time_range: list[float] = []
        self._rejects: dict[str, Rejected] = {}
        self._ignored: dict[str, None] = {}
        self.samples: dict[str, list[Json]] = {}  # by kind

    def batch(self) -> Batch:
        """The batch to add the next events to."""
        if self._batch.is_full:
            self._sum_up()
        return self._batch

    def note_ignored(self, names: Iterable[str]) -> None:
        new = (name for given in names if (name := given[:MAX_TEXT]) not in self._ignored)
        self._ignored.update(dict.fromkeys(islice(new, MAX_NAMES - len(self._ignored))))

    def findings(self, name: str, **known: Any) -> Findings:
        self._sum_up()
        earliest, latest = map(readable_time, self._time_range or (None, None))
        return Findings(
            name,
            ignored_fields=list(self._ignored),
            accepted=self._kinds.total(),
            skipped=self.skipped,
            rejected=sum(group.count for group in self._rejects.values()),
            kinds=dict(self._kinds.most_common()),
            earliest=earliest,
            latest=latest,
            samples=[sample for samples in self.samples.values() for sample in samples],
            rejects=sorted(self._rejects.values(), key=lambda group: -group.count),
            outsized=[
                {"field": field, "id": name, "share": round(share, 4)}
                for field, counts in self._ids.items()
                for name, share in outsized_ids(field, counts, self._interactions).items()
            ],
            **known,
        )

    def _sum_up(self) -> None:
        batch, self._batch = self._batch, _WatchedBatch(self._settings, self)
        interactions = batch.interactions
        self._interactions += len(interactions)
        self.skipped += len(batch.skipped)
        self._kinds.update(interactions.kinds + [each.event.kind for each in batch.instructions])
        self._kinds.update([IMPRESSION] * len(batch.impressions))
        if times := self._time_range + interactions.times + batch.impressions.times:
            self._time_range = [min(times), max(times)]
        for name, ids in (("user", interactions.users), ("item", interactions.items)):
            self._ids[name].update(ids)
            if len(self._ids[name]) > MAX_IDS:
                self._ids[name] = Counter(dict(self._ids[name].most_common(MAX_IDS // 2)))
        for reject in batch.rejects:
            self._group_of(reject).count += 1

    def _group_of(self, reject: Reject) -> Rejected:
        """Reasons that differ only in numbers, such as a rating or a place in a message, are one."""
        reason, key = reject.reason, re.sub(r"(?<![\w'])-?\d[\d.]*", "", reject.reason)
        if key not in self._rejects and len(self._rejects) >= MAX_NAMES:
            reason = key = OTHER_REASONS
        first = Rejected(reason, reject.origin, reject.payload[:MAX_TEXT].decode(errors="replace"))
        return self._rejects.setdefault(key, first)


class _WatchedBatch(Batch):
    """Shows the dry run what a batch does not keep: each record's ignored fields, and whole events."""

    def __init__(self, settings: Settings, run: DryRun) -> None:
        super().__init__(settings)
        self._run = run

    def add(self, record: object, origin: object, sent: float | None = None) -> list[Json]:
        self._run.note_ignored(self.reader.ignored(record))
        return super().add(record, origin, sent)

    def add_event(self, event: Json, origin: object, sent: float | None = None) -> list[Json]:
        good = super().add_event(event, origin, sent)
        for each in good:
            samples = self._run.samples.setdefault(each["kind"], [])
            if len(samples) < SAMPLES_PER_KIND and (checked := self.check(each, sent)):
                fields = checked.event.model_dump(exclude={"ts"}, exclude_unset=True) | {"ts": checked.ts}
                times = {name: readable_time(fields[name]) for name in ("ts", "expires") if name in fields}
                samples.append({"kind": checked.kind} | fields | times)
        return good


def readable_time(ts: float | None) -> str | None:
    """
    >>> readable_time(1601868660.5)
    '2020-10-05T03:31:00Z'
    """
    return None if ts is None else f"{datetime.fromtimestamp(min(ts, LAST_SECOND), UTC):%Y-%m-%dT%H:%M:%SZ}"
