"""What all users' lookups share: each audience's hot list, the clock, and the blend's report of itself."""

import msgspec
import numpy as np

from stream_recs.engine.replica import Replica
from stream_recs.models import blend, signals
from stream_recs.models.audiences import AUDIENCES, STRANGER
from stream_recs.store import encoding, lists
from stream_recs.store.transaction import Transaction

# Every interaction moves every prior a little. A hot list that users' lists are mixed with is written again only once
# this share of its probability has moved. The strangers' list is shown as it is, as trending, and so is kept exact.
MAX_DRIFT = 0.01

_FAMILIES = msgspec.json.encode(signals.families())


class HotLists:
    def __init__(self, replica: Replica) -> None:
        self._commit, self._catalogue_changed_at = replica.registry.commit, replica.catalogue_changed_at
        self._models, self._hot = replica.models, replica.models.hot().lists
        self._values = {
            "clock": repr(replica.registry.clock.now).encode(),
            "blend": msgspec.json.encode(blend.summary(replica.models.blend)),
            "families": _FAMILIES,
            **{AUDIENCES[audience]: encoding.hot_list(*hot) for audience, hot in self._hot.items()},
        }

    def write(self, transaction: Transaction) -> None:
        """Write what has changed, unless another writer has written newer lists."""
        head = transaction.head
        if head.trending >= self._commit:
            return
        stored = lists.read_shared(transaction.store, list(self._values))
        changed = {name: value for name, value in self._values.items() if value != stored[name]}
        max_drift = 0 if self._catalogue_changed_at > head.trending else MAX_DRIFT
        for audience, hot in self._hot.items():
            name = AUDIENCES[audience]
            if audience == STRANGER or name not in changed:
                continue
            if _drift(stored[name], changed[name]) < max_drift:
                del changed[name]
            else:
                changed[f"{name} vectors"] = encoding.vector_digits(self._models.hot_vectors(hot)).tobytes()
        lists.write_shared(transaction, changed)
        head.trending = self._commit


def _drift(old: bytes, new: bytes) -> float:
    """The total variation distance between two packed hot lists, as a share of their probability."""
    codes, priors = encoding.read_hot_list(old + new)
    probabilities = np.exp(priors)
    total = probabilities.sum()
    probabilities[: len(codes) * len(old) // len(old + new)] *= -1
    differences = np.bincount(np.unique(codes, return_inverse=True)[1], probabilities)
    return float(np.abs(differences).sum() / total)
