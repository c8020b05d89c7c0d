"""The request for each list: what it takes besides the lookup options, and how it is answered."""

from typing import Any, ClassVar, Self

import msgspec
from pydantic import ConfigDict, Field, model_validator

from stream_recs.recommender import Recommender
from stream_recs.serving.options import Id, Options, encode_options
from stream_recs.settings import Metric, Model
from stream_recs.store.limits import MAX_BASKET, MAX_RESULTS

Lookup = tuple[Any, ...]  # a Redis function and its arguments

MAX_CLICKS = 100


class ListRequest(Options):
    model_config = ConfigDict(defer_build=False)
    option_names: ClassVar[set[str]] = set(Options.model_fields)  # the fields that go in the lookup's `options`

    n: int = Field(10, ge=0, le=MAX_RESULTS, description="How many items.")

    @model_validator(mode="after")
    def _within_the_list(self) -> Self:
        if self.offset + self.n > MAX_RESULTS:
            raise ValueError(f"offset + n may be at most {MAX_RESULTS}")
        return self

    def lookup(self) -> Lookup | None:
        """The one call to Redis that answers the request, or None if it needs `compute`."""
        return None

    def compute(self, recs: Recommender) -> bytes:
        """Compute the reply on demand. This blocks, so it runs in a thread."""
        raise NotImplementedError

    def _options(self) -> dict[str, Any]:
        return self.given(self.option_names)

    def _call(self, function: str, *subjects: str | bytes) -> Lookup:
        call, options = (function, *subjects, self.n), self._options()
        return (*call, encode_options(options)) if options else call


class UserRequest(ListRequest):
    """A request in which `user` is whose list it is, rather than an option."""

    option_names = ListRequest.option_names - {"user"}

    user: Id = Field(description="Whose list it is.")


class Recommendations(UserRequest):
    """A user's list. An unknown user gets what is trending."""

    model: Model | None = Field(None, description="Compute the list now with this model, which takes longer.")

    def lookup(self) -> Lookup | None:
        return None if self.model else self._call("recs_for_user", self.user)

    def compute(self, recs: Recommender) -> bytes:
        return recs.recommend_json(self.user, self.n, self.model, **self._options())


class Similar(ListRequest):
    """The items like one item."""

    item: Id
    metric: Metric | None = Field(None, description="Rank the neighbours now by this metric, which takes longer.")

    def lookup(self) -> Lookup | None:
        return None if self.metric else self._call("recs_similar", self.item)

    def compute(self, recs: Recommender) -> bytes:
        return recs.lookups.as_reply(recs.similar(self.item, self.n, self.metric, **self._options()))


class Basket(ListRequest):
    """The items that go with a basket."""

    items: list[Id] = Field(max_length=MAX_BASKET)

    def lookup(self) -> Lookup:
        return self._call("recs_for_items", msgspec.json.encode(self.items))


class Trending(ListRequest):
    """What is popular now."""

    def lookup(self) -> Lookup:
        return self._call("recs_trending")


class Popular(ListRequest):
    """The items with the most distinct users of all time. The score is that number."""

    def compute(self, recs: Recommender) -> bytes:
        return recs.lookups.as_reply(recs.popular(self.n, **self._options()))


class WhatIf(UserRequest):
    """The list that a user would get after these clicks. Nothing is written."""

    clicks: list[Id] = Field(max_length=MAX_CLICKS)

    def compute(self, recs: Recommender) -> bytes:
        return recs.lookups.as_reply(recs.what_if(self.user, self.clicks, self.n, **self._options()))
