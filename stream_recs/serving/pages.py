"""The request for a page: several lists at once, with no item on two of them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt, field_validator

from stream_recs.errors import BadInput
from stream_recs.serving.options import Fields, Id, Options, encode_options, without_none
from stream_recs.store.limits import MAX_DAYS, MAX_RANKED, MAX_SHELVES

# Each has an entry of the same name in the Lua library's `LISTS`, which checks what it takes.
ListName = Literal[
    "for_you",
    "similar",
    "trending",
    "bought_together",
    "buy_again",
    "recently_viewed",
    "best_sellers",
    "new_arrivals",
    "rank",
]
Items = Annotated[list[Id], Field(max_length=MAX_RANKED)]


class Shelf(Options):
    """One list of a page, with any of the lookup options."""

    list: ListName
    n: StrictInt | None = Field(None, ge=0, description="How many items. The default is 10, and for `rank` all.")
    items: Items | None = Field(None, description="For `similar`, `bought_together` and `rank`.")
    days: StrictInt | None = Field(
        None, ge=1, le=MAX_DAYS, description="How far back `best_sellers` (7) and `new_arrivals` (30) look."
    )


class Page(Fields):
    """Several lists, with no item on two of them. An earlier shelf has the first choice."""

    user: Id | None = Field(None, description="Whose page it is.")
    placement: Id | None = Field(None, description="Where the page is shown, so that an experiment there applies.")
    shelves: list[Shelf] = Field(max_length=MAX_SHELVES)

    @field_validator("shelves", mode="before")
    @classmethod
    def _check_each(cls, shelves: Any) -> Any:
        """One by one, so that an error names its shelf as Lua's errors do."""
        if not isinstance(shelves, list | tuple) or len(shelves) > MAX_SHELVES:
            return shelves
        checked = []
        for number, shelf in enumerate(shelves, 1):
            try:
                checked.append(Shelf.check(without_none(shelf)) if isinstance(shelf, Mapping) else shelf)
            except BadInput as error:
                raise ValueError(f"shelf {number}: {error}") from None
        return checked

    def first_user(self) -> str | None:
        """The user whose shard serves the page. A page is one call, so its users must all be in one shard."""
        return self.user or next((shelf.user for shelf in self.shelves if shelf.user), None)

    def lookup(self) -> tuple[Any, ...]:
        """The Redis function and its argument."""
        return "recs_page", encode_options(self)
