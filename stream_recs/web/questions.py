"""What may be asked of each list, and how it is answered: from the cache if that can be done, else in a thread."""

from typing import Any, Literal, Self

import msgspec
from pydantic import BaseModel, ConfigDict, Field, model_validator

from stream_recs.ingest.events import Id
from stream_recs.recommender import Recommender
from stream_recs.serving.lookups import MAX_RESULTS
from stream_recs.serving.results import Entry, Reply, read_reply
from stream_recs.settings import Metric, Model

Lookup = tuple[Any, ...]  # a Redis function and its arguments

MAX_CLICKS = 100
WHOSE_HISTORY = "The user whose history `repeats` applies to."


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    n: int = Field(10, ge=0, le=MAX_RESULTS, description="How many items.")
    offset: int = Field(0, ge=0, le=MAX_RESULTS, description=f"How many to skip. With `n`, at most {MAX_RESULTS}.")
    exclude: list[Id] = Field(default_factory=list, description="Items to leave out.")
    tags: list[Id] = Field(default_factory=list, description="Only items with any of these tags.")
    all_tags: list[Id] = Field(default_factory=list, description="Only items with all of these tags.")
    not_tags: list[Id] = Field(default_factory=list, description="Only items with none of these tags.")
    repeats: bool | Literal["unbought"] = Field(False, description="May items that the user has touched appear?")

    @model_validator(mode="after")
    def _within_the_list(self) -> Self:
        if self.offset + self.n > MAX_RESULTS:
            raise ValueError(f"offset + n may be at most {MAX_RESULTS}")
        return self

    def lookup(self) -> Lookup | None:
        """The one call to Redis that gives the answer, if there is one."""
        return None

    def work_out(self, recs: Recommender) -> bytes:
        """The answer when there is no such call."""
        raise NotImplementedError

    def _options(self, *without: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set.difference(without, ["n"])}

    def _tail(self, *without: str) -> tuple[int] | tuple[int, bytes]:
        options = self._options(*without)
        return (self.n, msgspec.json.encode(options)) if options else (self.n,)


class Recommendations(Question):
    """A user's list. An unknown user gets what is trending."""

    user: Id
    model: Model | None = Field(None, description="Make the list now with this model, which takes longer.")

    def lookup(self) -> Lookup | None:
        return None if self.model else ("recs_for_user", self.user, *self._tail("user", "model"))

    def work_out(self, recs: Recommender) -> bytes:
        return recs.recommend_json(self.user, self.n, self.model, **self._options("user", "model"))


class Similar(Question):
    """The items like one item."""

    item: Id
    metric: Metric | None = Field(None, description="Rank the neighbours now by this metric, which takes longer.")
    user: Id | None = Field(None, description=WHOSE_HISTORY)

    def lookup(self) -> Lookup | None:
        return None if self.metric else ("recs_similar", self.item, *self._tail("item", "metric"))

    def work_out(self, recs: Recommender) -> bytes:
        return _as_reply(recs, recs.similar(self.item, self.n, self.metric, **self._options("item", "metric")))


class Basket(Question):
    """What goes with these items."""

    items: list[Id]
    user: Id | None = Field(None, description=WHOSE_HISTORY)

    def lookup(self) -> Lookup:
        return "recs_for_items", msgspec.json.encode(self.items), *self._tail("items")


class Trending(Question):
    """What is popular now."""

    user: Id | None = Field(None, description=WHOSE_HISTORY)

    def lookup(self) -> Lookup:
        return "recs_trending", *self._tail()


class Popular(Question):
    """The items with the most distinct users of all time, who are their score."""

    user: Id | None = Field(None, description=WHOSE_HISTORY)

    def work_out(self, recs: Recommender) -> bytes:
        return _as_reply(recs, recs.popular(self.n, **self._options()))


class WhatIf(Question):
    """The list that a user would get after these clicks. Nothing is written."""

    user: Id
    clicks: list[Id] = Field(max_length=MAX_CLICKS)

    def work_out(self, recs: Recommender) -> bytes:
        return _as_reply(recs, recs.what_if(self.user, self.clicks, self.n, **self._options("user", "clicks")))


def _as_reply(recs: Recommender, entries: list[Entry]) -> bytes:
    return msgspec.json.encode(Reply(entries, read_reply(recs.lookups.trending(0, {})).as_of))
