"""What each kind of event is, and what it does."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Annotated, Any, NamedTuple

from pydantic import Discriminator, Tag

from stream_recs.errors import BadInput
from stream_recs.ingest.events import (
    BaseEvent,
    Event,
    ForgetEvent,
    ImpressionEvent,
    ItemEvent,
    MergeEvent,
    PurchaseEvent,
    RatingEvent,
    RefundEvent,
    UnrateEvent,
)
from stream_recs.ingest.kind_names import implied_kind
from stream_recs.models.flags import BOUGHT, CLICKED, DISLIKED
from stream_recs.settings import Settings, Topic

IMPRESSION = "impression"


class Kind(NamedTuple):
    """A kind whose model is an `Event` is an interaction, and changes its user's profile as the last fields say.

    An impression changes no profile. Any other is an instruction, which `engine/pending.py` carries out.
    """

    model: type[BaseEvent]
    topic: Topic  # where `publish` and the HTTP API send it
    weight: float = 0  # how much interest it shows. Only a kind that has a weight can be given another
    flags: int = 0
    is_opinion: bool = False  # a dislike, or what overrules an earlier one. A good rating does too
    purchases: int = 0
    withdraws_rating: bool = False

    @property
    def is_interaction(self) -> bool:
        return issubclass(self.model, Event)


KINDS = {
    "view": Kind(Event, "clicks", weight=0.5, flags=CLICKED),
    "click": Kind(Event, "clicks", weight=1, flags=CLICKED),
    "like": Kind(Event, "clicks", weight=2, flags=CLICKED, is_opinion=True),
    "cart": Kind(Event, "clicks", weight=3, flags=CLICKED),
    "purchase": Kind(PurchaseEvent, "clicks", weight=5, flags=CLICKED | BOUGHT, is_opinion=True, purchases=1),
    "refund": Kind(RefundEvent, "clicks", purchases=-1),
    "dislike": Kind(Event, "clicks", flags=DISLIKED, is_opinion=True),
    "rating": Kind(RatingEvent, "ratings"),
    "unrate": Kind(UnrateEvent, "ratings", is_opinion=True, withdraws_rating=True),
    IMPRESSION: Kind(ImpressionEvent, "clicks"),
    "merge": Kind(MergeEvent, "clicks"),
    "forget": Kind(ForgetEvent, "clicks"),
    "item": Kind(ItemEvent, "items"),
}
CUSTOM_KIND = KINDS["click"]  # what a kind that the setting `kind_weights` adds is like, but for its weight


def kinds_under(settings: Settings) -> dict[str, Kind]:
    """The table as the setting `kind_weights` changes and extends it."""
    if weightless := [name for name in settings.kind_weights if not KINDS.get(name, CUSTOM_KIND).weight]:
        raise BadInput(f"bad setting: kind_weights: {', '.join(sorted(weightless))} cannot be given a weight")
    weights = settings.kind_weights.items()
    return KINDS | {name: KINDS.get(name, CUSTOM_KIND)._replace(weight=weight) for name, weight in weights}


def usual_kind(event: Mapping[str, Any]) -> Kind:
    """The kind of an event that uses our own names, under the default settings."""
    stated = event.get("kind")
    return KINDS.get(implied_kind(event) if stated is None else str(stated), CUSTOM_KIND)


def _model_name(fields: Mapping[str, Any]) -> str:
    return usual_kind(fields).model.__name__


_MODELS = dict.fromkeys(kind.model for kind in KINDS.values())

# The union of the events' models, in which an event's kind chooses the model that validates it.
# `Checker` makes the same choice from the table, which saves a call from pydantic into Python.
AnyEvent: Any = Annotated[
    reduce(or_, (Annotated[model, Tag(model.__name__)] for model in _MODELS)), Discriminator(_model_name)
]
