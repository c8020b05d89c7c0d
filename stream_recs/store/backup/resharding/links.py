"""Puts each merged guest's link together from its copies, and shares it out again. store/guests.py describes those."""

import heapq
from collections import defaultdict
from itertools import batched

from stream_recs.store import guests
from stream_recs.store.backup.claim import Claim
from stream_recs.store.backup.resharding.spool import Spool
from stream_recs.store.backup.resharding.table import NAMES
from stream_recs.store.connection import HUB
from stream_recs.store.guests import PLACES, GuestEvent, Link
from stream_recs.store.head import Head
from stream_recs.store.layout import shard_number

GUESTS_AT_ONCE = 100


def write(spool: Spool, shards: list[Claim], old_heads: list[Head]) -> None:
    commits, old_shards = max(head.commit for head in old_heads) + 1, range(1, len(old_heads)) or [HUB]
    for some in batched(spool.fields(NAMES["accounts"]), GUESTS_AT_ONCE * len(shards), strict=False):
        by_shard = defaultdict[int, dict[str, Link | None]](dict)
        for field, accounts in some:
            guest, stored = field.decode(), spool.values(NAMES["links"], field)
            copies = {part: guests.unpacked(account, stored.get(part)) for part, account in accounts.items()}
            if home := copies.get(old_shards[shard_number(guest, len(old_shards))]):
                _backdate(whole := _whole(home, list(copies.values())), commits)
                for number, link in _shared_out(guest, whole, len(shards)).items():
                    by_shard[number][guest] = link
        for number, links in by_shard.items():
            guests.write(shards[number], links, named_before={})
            shards[number].finish()


def _whole(home: Link, copies: list[Link]) -> Link:
    """As one shard would have it. Each account's contributions stay in their order."""
    contributions = heapq.merge(*(copy.contributions for copy in copies), key=lambda each: each.events[-1].arrival)
    return Link(home.logins, list(contributions))


def _backdate(link: Link, commits: int) -> None:
    """New shards number their commits from the start, and all that the link has must have arrived before those."""
    for login in link.logins:
        login.arrival -= commits * PLACES
    for contribution in link.contributions:
        for event in contribution.events:
            event.arrival -= commits * PLACES


def _shared_out(guest: str, whole: Link, shards: int) -> dict[int, Link]:
    home = shard_number(guest, shards)
    links = {shard_number(user, shards): Link(whole.logins) for user in (guest, *whole.accounts)}
    for contribution in whole.contributions:
        links[number := shard_number(contribution.account, shards)].contributions.append(contribution)
        if number != home:
            links[home].elsewhere += [GuestEvent(event.ts, event.arrival, b"") for event in contribution.events]
    return links
