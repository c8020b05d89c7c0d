"""Starts, stops and reports on experiments. Lookups assign the arms, and commits keep the results."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing

import msgspec

from stream_recs.errors import BadInput
from stream_recs.serving.experiments.definitions import GivenArm, check_arms, check_shelf
from stream_recs.serving.experiments.measures import MEASURES
from stream_recs.serving.experiments.report import ExperimentReport, report_on
from stream_recs.serving.lookups import as_id
from stream_recs.store import experiments
from stream_recs.store.connection import Store
from stream_recs.store.experiments import Experiment, Goal
from stream_recs.store.transaction import Transaction
from stream_recs.store.writer import Writer

MAX_EXPERIMENTS = 50  # running or stopped


class Experiments:
    """Where a method takes a `name`, a placement will do, and stands for its latest experiment."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def start(
        self,
        placement: str,
        arms: Sequence[GivenArm],
        *,
        goal: Goal = "revenue",
        shelf: int | str | None = None,
        at: float | None = None,
    ) -> Experiment:
        """Split a placement's users evenly among the arms. The others are compared with the first.

        `shelf` is the number or the list of the shelf that they change. `at` stands in for now, in a simulation.
        """
        if goal not in list(MEASURES):
            raise BadInput(f"goal must be one of {', '.join(MEASURES)}")
        placement, checked = as_id(placement), check_arms(self._store, arms)
        target = check_shelf(shelf, checked)
        started_at = _time(at, math.floor)  # so that an impression whose time is in whole seconds is not too early

        def start(transaction: Transaction) -> Experiment:
            stored = experiments.read_all(transaction.store)
            if running := [each.name for each in stored if each.placement == placement and each.stopped_at is None]:
                raise BadInput(f"experiment {running[0]!r} is running on that placement: stop it first")
            if len(stored) >= MAX_EXPERIMENTS:
                raise BadInput(f"a namespace keeps at most {MAX_EXPERIMENTS} experiments: delete a stopped one")
            name = f"{placement}-{transaction.head.experiments_started + 1}"
            salt = hashlib.blake2b(f"{name} {started_at}".encode(), digest_size=8).hexdigest()
            experiment = Experiment(name, placement, checked, target, goal, salt, started_at)
            experiments.start(transaction, experiment)
            return experiment

        return self._commit(start)

    def stop(self, name: str, *, at: float | None = None) -> ExperimentReport:
        """Serve every user what the lookup asks for again. The report is kept, and late events still reach it."""

        def stop(transaction: Transaction) -> str:
            experiment = _find(transaction.store, name)
            if experiment.stopped_at is None:
                stopped_at = max(_time(at, float), experiment.started_at)
                experiments.stop(transaction, msgspec.structs.replace(experiment, stopped_at=stopped_at))
            return experiment.name

        return self.report(self._commit(stop))

    def delete(self, name: str) -> str:
        """Erase a stopped experiment, with its report and its visitors' records. Returns its name."""

        def delete(transaction: Transaction) -> str:
            experiment = _find(transaction.store, name)
            if experiment.stopped_at is None:
                raise BadInput(f"experiment {experiment.name!r} is running: stop it first")
            experiments.delete(transaction, experiment)
            return experiment.name

        return self._commit(delete)

    def report(self, name: str) -> ExperimentReport:
        with self._store.explained():
            return self._report(_find(self._store, name))

    def reports(self) -> list[ExperimentReport]:
        """Those of all experiments: the running ones first, and then the latest."""
        with self._store.explained():
            return list(map(self._report, _latest_first(self._store)))

    def _report(self, experiment: Experiment) -> ExperimentReport:
        return report_on(experiment, experiments.sums_of_all_shards(self._store, experiment))

    def _commit[Result](self, prepare: Callable[[Transaction], Result]) -> Result:
        """Take a turn like any writer, so that each commit is counted wholly before the change or wholly after it."""
        with closing(Writer(self._store)) as writer:
            result = writer.commit(prepare)
            writer.copy_to_shards()
        return result


def _latest_first(store: Store) -> list[Experiment]:
    return sorted(experiments.read_all(store), key=lambda each: (each.end, each.started_at, each.name), reverse=True)


def _find(store: Store, name: str) -> Experiment:
    name, stored = as_id(name), _latest_first(store)
    found = [each for each in stored if each.name == name] or [each for each in stored if each.placement == name]
    if not found:
        raise BadInput(f"no experiment has the name or the placement {name!r}")
    return found[0]


def _time(given: float | None, rounded: Callable[[float], float]) -> float:
    if given is not None and not (isinstance(given, int | float) and 0 <= given <= time.time()):
        raise BadInput("at must be a time in epoch seconds, and not in the future")
    return float(rounded(time.time() if given is None else given))
