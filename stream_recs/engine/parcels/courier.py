"""Takes parcels from the shards' outboxes to their receivers. Any writer does so, whoever has sent them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from stream_recs.engine.parcels.accounts import closing_cycles
from stream_recs.engine.parcels.delivery import Delivery
from stream_recs.engine.sync import Sync
from stream_recs.store import dead_letters, outbox, parcels
from stream_recs.store.connection import HUB
from stream_recs.store.outbox import Parcel, Positions, Trimming
from stream_recs.store.transaction import Transaction

# A message may be answered, and that answer again. Whatever waits after so many rounds is left for the next call.
MAX_ROUNDS = 16
KEPT = 30.0  # seconds after its delivery, and up to as long again, in which a receiver that loses a parcel can get it

# Commits to a shard the batch that a function makes in its turn, and says whether that has sent parcels in its turn.
CommitDelivery = Callable[[int, Callable[[Transaction], Delivery]], bool]


class Waiting(NamedTuple):
    """For one receiver."""

    parcels: list[Parcel]
    after: dict[int, int]  # for each sender, the number that its parcels follow


class DeliveredMeanwhile(Exception):
    """By another writer."""


class Courier:
    """Its methods need a session, so call them within `Writer.persist`."""

    def __init__(self, sync: Sync, commit: CommitDelivery) -> None:
        self._sync, self._commit = sync, commit

    def deliver_to_shards(self) -> list[Positions]:
        """Returns the positions as it last read them, which take in all that it has made the shards send."""
        for _ in range(MAX_ROUNDS):
            positions = self._positions()
            if not (waiting := self._read(positions, range(1, len(positions)))):
                break
            self._sync.catch_up()  # the parcels may have the numbers of new items
            has_more = [self._deliver(receiver, own) for receiver, own in waiting.items()]
            if not any(has_more):
                break
        return positions

    def deliver_all(self) -> None:
        """The hub's parcels too, which are to come after its own rejects. It also trims the outboxes."""
        positions, has_forgotten = self.deliver_to_shards(), False
        while waiting := self._read(positions, range(1)).get(HUB):
            has_forgotten |= self._sync.writer.commit(partial(_store_letters, waiting))
            positions = self._positions()
            if len(waiting.parcels) < outbox.PARCELS_AT_ONCE:
                break
        # On one server, no part can lose a commit unless all lose their later ones. So no parcel need outlive a forget.
        self._trim(positions, at_once=has_forgotten and not self._sync.session.on_cluster)

    def _positions(self) -> list[Positions]:
        return list(map(outbox.positions, self._sync.session.parts))

    def _read(self, positions: list[Positions], receivers: range) -> dict[int, Waiting]:
        waiting = defaultdict[int, Waiting](lambda: Waiting([], {}))
        for sender in range(1, len(positions)):
            if after := {to: at for to, at in outbox.undelivered(positions, sender).items() if to in receivers}:
                for receiver, own in outbox.read(self._sync.session.part(sender), after).items():
                    waiting[receiver].parcels.extend(own)
                    waiting[receiver].after[sender] = after[receiver]
        return {receiver: own for receiver, own in waiting.items() if own.parcels}

    def _deliver(self, receiver: int, waiting: Waiting) -> bool:
        """Says whether there may be more: answers, also to what another writer has delivered, or further parcels."""
        has_more = max(Counter(parcel.sender for parcel in waiting.parcels).values()) == outbox.PARCELS_AT_ONCE

        def open_parcels(transaction: Transaction) -> Delivery:
            nonlocal has_more
            if not (new := outbox.accept(transaction, *waiting)):
                raise DeliveredMeanwhile
            has_more |= len(new) < len(waiting.parcels)
            return _as_delivery(transaction, new)

        try:
            return self._commit(receiver, open_parcels) or has_more
        except DeliveredMeanwhile:
            return True

    def _trim(self, positions: list[Positions], at_once: bool) -> None:
        for sender, (*_, last, now) in enumerate(positions):
            delivered = outbox.delivered(positions, sender)
            if delivered != last.trimmed and (at_once or now > last.at + KEPT):
                long_ago = {receiver: min(at, last.delivered.get(receiver, 0)) for receiver, at in delivered.items()}
                trimming = Trimming(now, delivered, delivered if at_once else long_ago)
                self._sync.writer.commit(partial(outbox.trim, trimming=trimming), False, sender)


def _as_delivery(transaction: Transaction, new: list[Parcel]) -> Delivery:
    delivery = Delivery(transaction.store.settings, new)
    links = [message.link for _, message, _ in delivery.instructions if isinstance(message, parcels.LinkCopy)]
    delivery.closing_cycles = closing_cycles(
        transaction.store, {account for link in links for account in link.accounts}
    )
    return delivery


def _store_letters(waiting: Waiting, transaction: Transaction) -> bool:
    """Says whether any user was forgotten."""
    letters = [parcels.decode_letters(parcel.content) for parcel in outbox.accept(transaction, *waiting)]
    forgotten = {user for each in letters for user in each.forgotten}
    dead_letters.add_and_erase(transaction, [reject for each in letters for reject in each.rejects], forgotten)
    return bool(forgotten)
