"""Experiments as they are stored: their definitions, what lookups need of the running ones, and their results.

The head counts the definitions, so a commit that has no experiment to update reads none of this.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from stream_recs.store.connection import Store
from stream_recs.store.experiment_sums import ArmSums, Visitor
from stream_recs.store.transaction import Transaction

Goal = Literal["clicks", "conversion", "revenue"]


class Arm(msgspec.Struct, frozen=True):
    name: str
    changes: dict[str, Any]  # to the shelf's fields and options


class Experiment(msgspec.Struct, frozen=True):
    name: str
    placement: str
    arms: list[Arm]
    shelf: int | list[str]  # the number of the shelf that the arms change, or the lists to look for, in order
    goal: Goal
    salt: str
    started_at: float
    stopped_at: float | None = None

    @property
    def end(self) -> float:
        return math.inf if self.stopped_at is None else self.stopped_at

    def arm_of(self, user: str) -> int:
        """The same as `arm_of` in the Lua library."""
        digest = hashlib.sha1((self.salt + user).encode(), usedforsecurity=False).digest()
        return int.from_bytes(digest[:4]) % len(self.arms)


_decode_experiment = msgspec.json.Decoder(Experiment).decode
_decode_sums = msgspec.json.Decoder(list[ArmSums]).decode
_decode_visitor = msgspec.json.Decoder(Visitor).decode


def read_all(store: Store) -> list[Experiment]:
    return list(map(_decode_experiment, store.redis.hvals(store.keys.experiments)))


def read_sums(store: Store, experiment: Experiment) -> list[ArmSums]:
    stored = store.redis.hget(store.keys.experiment_sums, experiment.name)
    return _decode_sums(stored) if stored else [ArmSums() for _ in experiment.arms]


def sums_of_all_shards(store: Store, experiment: Experiment) -> list[ArmSums]:
    totals = [ArmSums() for _ in experiment.arms]
    for shard in store.shards:
        for total, share in zip(totals, read_sums(shard, experiment), strict=True):
            total.include(share)
    return totals


def read_visitors(store: Store, experiment: Experiment, users: Sequence[str]) -> dict[str, Visitor]:
    """The records of those of the users who have been exposed."""
    stored = store.fields(store.keys.experiment_visitors + experiment.salt, users)
    return {user: _decode_visitor(record) for user, record in zip(users, stored, strict=True) if record}


def replace_visitors(
    transaction: Transaction, experiment: Experiment, old: Mapping[str, Visitor], new: Mapping[str, Visitor]
) -> None:
    """Put new records in the place of some stored ones, in the arms' sums too."""
    sums, encode = read_sums(transaction.store, experiment), msgspec.json.encode
    for sign, records in ((-1, old), (1, new)):
        for record in records.values():
            sums[record.arm].add(record, sign)
    key = transaction.keys.experiment_visitors + experiment.salt
    transaction.write_pairs("HSET", key, ((user, encode(own)) for user, own in new.items() if own != old.get(user)))
    transaction.write_all("HDEL", key, old.keys() - new.keys())
    transaction.write("HSET", transaction.keys.experiment_sums, experiment.name, encode(sums))


def start(transaction: Transaction, experiment: Experiment) -> None:
    # Each arm's changes stay JSON text, so that a lookup decodes only those of its user's arm.
    arms = [(arm.name, msgspec.json.encode(arm.changes).decode()) for arm in experiment.arms]
    for_lookups = {"name": experiment.name, "salt": experiment.salt, "shelf": experiment.shelf, "arms": arms}
    transaction.write("HSET", transaction.keys.running, experiment.placement, msgspec.json.encode(for_lookups))
    _write_definition(transaction, experiment)
    transaction.head.experiments += 1
    transaction.head.experiments_started += 1


def stop(transaction: Transaction, stopped: Experiment) -> None:
    transaction.write("HDEL", transaction.keys.running, stopped.placement)
    _write_definition(transaction, stopped)


def delete(transaction: Transaction, stopped: Experiment) -> None:
    transaction.write("HDEL", transaction.keys.experiments, stopped.name)
    transaction.write("HDEL", transaction.keys.experiment_sums, stopped.name)
    transaction.write("UNLINK", transaction.keys.experiment_visitors + stopped.salt)
    transaction.head.experiments -= 1


def _write_definition(transaction: Transaction, experiment: Experiment) -> None:
    transaction.write("HSET", transaction.keys.experiments, experiment.name, msgspec.json.encode(experiment))
