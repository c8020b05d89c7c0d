"""The route that takes events."""

from collections import Counter
from typing import Protocol, Self

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic_core import from_json

from stream_recs.errors import BadInput
from stream_recs.ingest.batch import MAX_MESSAGE_EVENTS
from stream_recs.web.openapi import EVENTS_BODY, returns
from stream_recs.web.replies import Receipt, Verdict, json_reply
from stream_recs.web.traffic import Traffic


class Destination(Protocol):
    @property
    def trouble(self) -> str | None:
        """Why the server should be sent no traffic just now."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    async def submit(self, events: list[object]) -> list[Verdict]: ...


def event_routes(destination: Destination, traffic: Traffic) -> APIRouter:
    router = APIRouter()
    replies = returns(Receipt) | returns(Receipt, 422, "Every event was rejected.")

    @router.post("/v1/events", responses=replies, openapi_extra=EVENTS_BODY)
    async def post_events(request: Request) -> Response:
        """Post one event or an array of them. The reply comes once they are stored, with a verdict for each."""
        verdicts = await destination.submit(await _read_events(request))
        counts = Counter(verdict.status for verdict in verdicts)
        receipt = Receipt(counts["accepted"], counts["rejected"], counts["ignored"], verdicts)
        traffic.count_events(receipt)
        return json_reply(receipt, 422 if 0 < receipt.rejected == len(verdicts) else 200)

    return router


async def _read_events(request: Request) -> list[object]:
    # Another site's form can post any other type without the browser asking us first.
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
