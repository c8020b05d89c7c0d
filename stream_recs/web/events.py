"""The route that takes events."""

from typing import Annotated, Any, Protocol, Self, get_args

from fastapi import APIRouter, Body, HTTPException, Request, Response
from pydantic import Field
from pydantic_core import from_json

from stream_recs.errors import BadInput
from stream_recs.ingest.batch import MAX_MESSAGE_EVENTS
from stream_recs.ingest.kinds import AnyEvent
from stream_recs.web.openapi import returns
from stream_recs.web.replies import Receipt, Verdict, json_reply, receipt_of
from stream_recs.web.traffic import Traffic

# The union without its discriminator, which would be documented as `oneOf`: a rating fits `Event` too.
OneEvent: Any = get_args(AnyEvent)[0]
Events: Any = Annotated[
    OneEvent | Annotated[list[OneEvent], Field(max_length=MAX_MESSAGE_EVENTS)],
    Body(examples=[[{"user": "u1", "item": "a7", "kind": "click"}, {"user": "u1", "item": "a9", "rating": 4}]]),
]


class Destination(Protocol):
    """Where posted events go: the engine, or Kafka."""

    @property
    def trouble(self) -> str | None:
        """Why the server is not ready for traffic, or None if it is."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    async def submit(self, events: list[object]) -> list[Verdict]: ...


def event_routes(destination: Destination, traffic: Traffic) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/events", include_in_schema=False)
    async def receive_events(request: Request) -> Response:
        """The destination validates the events one by one, so that a bad one does not fail the others."""
        events = await _read_events(request)
        receipt = receipt_of(await destination.submit(events))
        traffic.count_events(receipt)
        return json_reply(receipt, 422 if 0 < receipt.rejected == len(receipt.verdicts) else 200)

    # Never called, since the route above matches first. FastAPI documents the body from its signature.
    @router.post("/v1/events", responses=returns(Receipt) | returns(Receipt, 422, "Every event was rejected."))
    def post_events(events: Events) -> None:
        """Post one event or an array of them. The reply comes once they are stored, with a verdict for each."""

    return router


async def _read_events(request: Request) -> list[object]:
    # Another site's form can post any other content type without a CORS preflight.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send the header `Content-Type: application/json`")
    try:
        body = from_json(await request.body())
    except ValueError as error:
        raise BadInput(f"the body is not JSON: {error}") from None
    events = body if isinstance(body, list) else [body]
    if len(events) > MAX_MESSAGE_EVENTS:
        raise HTTPException(413, f"a body may hold at most {MAX_MESSAGE_EVENTS} events")
    return events
