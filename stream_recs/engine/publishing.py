"""Makes the lists that lookups read. They are derived data: written after the commit, and again if that was lost."""

import msgspec
import numpy as np

from stream_recs.engine import named_models, neighbourhood
from stream_recs.engine.replica import Replica
from stream_recs.families import families
from stream_recs.models import blend
from stream_recs.models.arrays import TOUCH, Array, starts_of, touched
from stream_recs.models.ranking import NEIGHBOURS
from stream_recs.store import catalogue, encoding
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction

HOT_ITEMS = 220


def user_lists(store: Store, replica: Replica, profiles: dict[str, bytes]) -> list[bytes]:
    touches, starts = encoding.joined(list(profiles.values()), TOUCH)
    if not (standing := touched(touches)).all():
        touches, starts = touches[standing], starts_of(standing)[starts]
    model = replica.settings.model
    if model == "blend":
        return replica.blend_lists(touches, starts)
    each = zip(profiles, np.split(touches, starts[1:-1]), strict=True)
    if model in named_models.LEARNED_MODELS:
        return [named_models.learned_list(replica, own, model) for _, own in each]
    return [named_models.rated_list(store, user, own, model) for user, own in each]


def what_is_hot(replica: Replica) -> dict[str, bytes | float]:
    """For each audience the items that popularity alone ranks highest; the clock; and the blend's own report."""
    fields: dict[str, bytes | float] = {
        "clock": replica.registry.clock,
        "blend": msgspec.json.encode(blend.summary(replica.models.blend)),
        "families": msgspec.json.encode(families(blend.SIGNALS)),
    }
    for audience, items, priors, vectors in replica.models.hot_lists(HOT_ITEMS, replica.registry.boosts):
        fields[audience] = encoding.hot_list(items, priors)
        fields[f"{audience} vectors"] = encoding.vector_digits(vectors).tobytes()
    return fields


class NeighbourLists:
    """Some items' cached neighbours, and their places on the shelves."""

    def __init__(self, store: Store, replica: Replica, items: Array) -> None:
        self.registry, self.items, metric = replica.registry, items, replica.settings.similarity
        self.ranks = replica.models.shelf_ranks(items, replica.registry.age)
        if metric in ("blend", "co-occurrence"):
            found, lengths = replica.models.neighbour_lists(items, NEIGHBOURS, metric == "blend")
            self.lists = encoding.split(
                encoding.plain_entries(found["item"], found["score"], found["support"]), lengths
            )
        else:
            nearest = (neighbourhood.of_item(store, item, metric).best(NEIGHBOURS) for item in items.tolist())
            self.lists = [encoding.plain_entries(*neighbours).tobytes() for neighbours in nearest]

    def write(self, turn: Transaction) -> None:
        names, listings = self.registry.names, self.registry.listings
        rows = zip(self.items.tolist(), encoding.codes(self.items), self.lists, self.ranks.tolist(), strict=True)
        alive = [row for row in rows if names[row[0]] is not None]
        turn.write_pairs("HSET", turn.keys.similar, ((code, packed) for _, code, packed, _ in alive if packed))
        turn.write_all("HDEL", turn.keys.similar, (code for _, code, packed, _ in alive if not packed))
        catalogue.shelve(turn, ((code, rank, listings.get(item)) for item, code, _, rank in alive if rank))
        catalogue.unshelve(turn, {item: None for item, _, _, rank in alive if not rank and item not in listings})
