"""Writes a dump's state to a namespace with another number of shards, a page at a time."""

from collections import defaultdict
from itertools import batched

import msgspec

from stream_recs.store import experiments
from stream_recs.store.backup.claim import Claim
from stream_recs.store.backup.file import Reader
from stream_recs.store.backup.resharding import heads, links, ratings
from stream_recs.store.backup.resharding.source import Source
from stream_recs.store.backup.resharding.spool import Spool, temporary_spool
from stream_recs.store.backup.resharding.table import NAMES, RULES, Combined, Move, attribute_of
from stream_recs.store.backup.values import Page, Row, key_of
from stream_recs.store.connection import HUB
from stream_recs.store.experiment_sums import Visitor
from stream_recs.store.layout import shard_number
from stream_recs.store.raters import MAX_RATERS

FIELDS_AT_ONCE = 500
USERS_OF_SHARD = b"users of shard %d"  # in the spool


def fill(source: Source, dump: Reader, parts: list[Claim]) -> None:
    with temporary_spool() as spool:
        _Filling(source, parts, spool).run(dump)


class _Filling:
    def __init__(self, source: Source, parts: list[Claim], spool: Spool) -> None:
        self._source, self._spool = source, spool
        self._parts, self._shards = parts, parts[1:] or parts

    def run(self, dump: Reader) -> None:
        for page in dump.pages():
            self._move(page)
        for name in list(self._spool.types):
            if isinstance(rule := RULES.get(attribute_of(name) or ""), Combined):
                self._combine(name, rule)
        for part in self._parts:
            part.finish()  # what follows reads some of it back

        links.write(self._spool, self._shards, self._source.heads)
        self._write_experiments()
        for number, shard in enumerate(self._shards):
            raters = (user.decode() for user, _ in self._spool.fields(USERS_OF_SHARD % number))
            ratings.write_sums(shard, raters, self._source.models.exists)
        heads.write(self._source, self._parts)

    def _move(self, page: Page) -> None:
        attribute = attribute_of(page.key) or ""
        match RULES[attribute]:
            case Move.HUB_ONLY if page.part == HUB:
                self._parts[HUB].add(page)
            case Move.TO_EVERY_PART if page.part == HUB:
                for part in self._parts:
                    part.add(page)
            case Move.BY_USER:
                self._split_by_user(page, attribute)
            case Move.REWRITTEN | Combined():
                self._spool.add(page)

    def _split_by_user(self, page: Page, attribute: str) -> None:
        by_shard = defaultdict[int, list[Row]](list)
        has_page_numbers = page.key.endswith(b":pages")  # store/activity.py puts them before the users' ids
        for row in page.rows:
            user = row[0].partition(b" ")[2] if has_page_numbers else row[0]
            by_shard[shard_number(user.decode(), len(self._shards))].append(row)
        for number, rows in by_shard.items():
            shard = self._shards[number]
            shard.add(Page(page.key, page.type, is_first=False, rows=rows))
            if attribute == "raters":  # those of several shards may have come together
                shard.write("ZREMRANGEBYRANK", key_of(page.key, shard.keys), 0, -MAX_RATERS - 1)
            elif attribute == "profiles" and self._source.has_ratings:
                self._spool.add(Page(USERS_OF_SHARD % number, "set", False, [row[:1] for row in rows]))

    def _combine(self, name: bytes, rule: Combined) -> None:
        key_type = self._spool.types[name]
        for fields in batched(self._spool.fields(name), FIELDS_AT_ONCE, strict=False):
            by_shard = defaultdict[int, list[Row]](list)
            for field, stored in fields:
                for number, value in rule.shares(field, list(stored.values()), len(self._shards)).items():
                    by_shard[number].append((field,) if key_type == "set" else (field, value))
            for number, rows in by_shard.items():
                self._shards[number].add(Page(name, key_type, is_first=False, rows=rows))

    def _write_experiments(self) -> None:
        """Each visitor goes to their shard, and into its sums."""
        for experiment in experiments.read_all(self._parts[HUB].store):
            visitors = self._spool.fields(NAMES["experiment_visitors"] + experiment.salt.encode())
            for some in batched(visitors, FIELDS_AT_ONCE * len(self._shards), strict=False):
                by_shard = defaultdict[Claim, dict[str, Visitor]](dict)
                for field, stored in some:
                    (record,), user = stored.values(), field.decode()
                    shard = self._shards[shard_number(user, len(self._shards))]
                    by_shard[shard][user] = msgspec.json.decode(record, type=Visitor)
                for shard, own in by_shard.items():
                    experiments.replace_visitors(shard, experiment, {}, own)
                    shard.finish()
