"""Keeps each experiment's records of its visitors, and their sums for each arm, in step with a commit.

A record has all that its user did from their exposure on, but their logs reach back only some days. So a commit takes
out of the record what the logs held before it, applies its exposures, merges and erasures, and then adds what the logs
hold now. What is older stays in the record untouched, and recent events may arrive in any order.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

import numpy as np

from stream_recs.engine.activity.logs import Logs
from stream_recs.engine.activity.pending import Move, PendingActivity
from stream_recs.store import experiments
from stream_recs.store.activity import CLICKS, LINES, Period, Records
from stream_recs.store.experiment_sums import Visitor
from stream_recs.store.experiments import Experiment
from stream_recs.store.parcels import MovedActivity
from stream_recs.store.transaction import Transaction

# An impression that may expose its owner: the owner, its time, and the id that it named, which decides the arm.
Exposure = tuple[str, float, str]


def write(transaction: Transaction, activity: PendingActivity, changed_records: Records) -> None:
    if not transaction.head.experiments:
        return
    before = Logs({period: own for period, own in activity.stored.records.items() if period.log in (CLICKS, LINES)})
    acted = {period: own.keys() for period, own in changed_records.items() if period.log in (CLICKS, LINES)}
    moved = {user for move in activity.moves for user in move if isinstance(user, str)}
    for experiment in experiments.read_all(transaction.store):
        changed = moved.union(*(users for period, users in acted.items() if _overlaps(period, experiment)))
        exposures = _exposures(experiment, activity)
        shown = {owner for owner, _, _ in chain.from_iterable(exposures.values())}
        stored = experiments.read_visitors(transaction.store, experiment, list(changed | shown))
        changed.update(
            owner
            for owner, ts, _ in chain.from_iterable(exposures.values())
            if owner not in stored or ts <= stored[owner].exposed_at
        )
        if not changed:  # as when all that were shown something have been exposed already
            continue

        old = {user: stored[user] for user in changed & stored.keys()}
        visitors = _with_actions(old, before, experiment.end, sign=-1)
        for step, move in enumerate([*activity.moves, None]):
            for owner, ts, sender in exposures.get(step, ()):
                if owner in changed:
                    _join(visitors, owner, Visitor(ts, experiment.arm_of(sender)))
            if move:
                _move(visitors, move, experiment.salt)
        new = _with_actions(visitors, activity.logs, experiment.end, sign=1)
        if new != old:
            experiments.replace_visitors(transaction, experiment, old, new)


def _overlaps(period: Period, experiment: Experiment) -> bool:
    return experiment.started_at < period.end and period.end - period.log.period <= experiment.end


def _exposures(experiment: Experiment, activity: PendingActivity) -> dict[int, list[Exposure]]:
    """The impressions on its placement while it ran, by how many of the commit's moves came before them."""
    found = defaultdict[int, list[Exposure]](list)
    for events, senders, times, step in activity.impressions:
        indexes = np.flatnonzero((experiment.started_at <= times) & (times <= experiment.end))
        found[step] += [
            (events.users[k], ts, senders.get(events.places[k], events.users[k]))
            for k, ts in zip(indexes.tolist(), times[indexes].tolist(), strict=True)
            if events.placements[k] == experiment.placement
        ]
    return found


def _move(visitors: dict[str, Visitor], move: Move, salt: str) -> None:
    source, target = move
    record = visitors.pop(source, None) if isinstance(source, str) else source.visitors.get(salt)
    if record and isinstance(target, MovedActivity):
        target.visitors[salt] = record
    elif record and isinstance(target, str):
        _join(visitors, target, record)


def _join(visitors: dict[str, Visitor], user: str, record: Visitor) -> None:
    """The earlier exposure stands, with its arm."""
    if other := visitors.get(user):
        first, second = sorted([record, other], key=lambda each: (each.exposed_at, each.arm))
        record = first.plus(second.clicks, second.purchases, second.revenue)
    visitors[user] = record


def _with_actions(visitors: Mapping[str, Visitor], logs: Logs, end: float, sign: int) -> dict[str, Visitor]:
    """The records with what the logs hold from each one's exposure to the `end` added, or taken out."""
    users, records = list(visitors), list(visitors.values())
    exposed_at = np.array([record.exposed_at for record in records])

    clicks, owners = logs.get(CLICKS, users)
    counted = (exposed_at[owners] <= clicks["ts"]) & (clicks["ts"] <= end)
    for owner, count in zip(*map(np.ndarray.tolist, np.unique(owners[counted], return_counts=True)), strict=True):
        records[owner] = records[owner].plus(clicks=sign * count)

    lines, owners = logs.get(LINES, users)
    counted = (exposed_at[owners] <= lines["ts"]) & (lines["ts"] <= end) & ~lines["is_refund"]
    for owner, value in zip(
        owners[counted].tolist(), (lines["value"] - lines["refunded"])[counted].tolist(), strict=True
    ):
        records[owner] = records[owner].plus(purchases=sign, revenue=sign * value)
    return dict(zip(users, records, strict=True))
