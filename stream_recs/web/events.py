"""The route that takes events."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Protocol, Self, get_args

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import Field, SkipValidation
from pydantic_core import from_json

from stream_recs.ingest.batch import MAX_MESSAGE_EVENTS
from stream_recs.ingest.kinds import AnyEvent
from stream_recs.web.openapi import returns
from stream_recs.web.replies import Receipt, Verdict, json_reply, receipt_of
from stream_recs.web.traffic import Traffic

# The union without its discriminator, which would be documented as `oneOf`: a rating fits `Event` too.
OneEvent: Any = get_args(AnyEvent)[0]
# FastAPI only documents this type. The destination validates each event, so that a bad one does not fail the others.
Events: Any = Annotated[
    OneEvent | Annotated[list[OneEvent], Field(max_length=MAX_MESSAGE_EVENTS)],
    SkipValidation,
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
    router = APIRouter(route_class=_EventsRoute)

    @router.post("/v1/events", responses=returns(Receipt) | returns(Receipt, 422, "Every event was rejected."))
    async def post_events(request: Request, events: Events) -> Response:
        """Post one event or an array of them. The reply comes once they are stored, with a verdict for each."""
        # Another site's form can post any other content type without a CORS preflight.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "send the header `Content-Type: application/json`")
        if len(events) > MAX_MESSAGE_EVENTS:
            raise HTTPException(413, f"a body may hold at most {MAX_MESSAGE_EVENTS} events")
        receipt = receipt_of(await destination.submit(events))
        traffic.count_events(receipt)
        return json_reply(receipt, 422 if 0 < receipt.rejected == len(events) else 200)

    return router


class _EventsRequest(Request):
    async def json(self) -> list[object]:
        """The body as a list, read by the parser that reads Kafka's messages, so that both accept the same JSON."""
        try:
            body = from_json(await self.body())
        except ValueError as error:
            raise HTTPException(400, f"the body is not JSON: {error}") from None
        return body if isinstance(body, list) else [body]


class _EventsRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_events(request: Request) -> Response:
            return await handle(_EventsRequest(request.scope, request.receive))

        return handle_events
