"""Assembles the application. A request passes the metrics, the guard, the lists' GET routes, and then FastAPI."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from stream_recs.engine.outcome_metrics import OutcomeGauges
from stream_recs.errors import StreamRecsError
from stream_recs.ingest.batch import MAX_MESSAGE_BYTES
from stream_recs.recommender import Recommender
from stream_recs.serving.results import Reply, Stats
from stream_recs.store.pipeline import Pipeline
from stream_recs.web.admin import admin_routes
from stream_recs.web.browser import add_browser_routes
from stream_recs.web.events import Destination, event_routes
from stream_recs.web.experiments import experiment_routes
from stream_recs.web.guard import Guard, api_key_required, bearer
from stream_recs.web.lists import Lists
from stream_recs.web.openapi import returns
from stream_recs.web.outcomes import outcome_routes
from stream_recs.web.predictions import prediction_routes
from stream_recs.web.reference import complete_the_reference
from stream_recs.web.replies import Problem, failure, json_reply, problem
from stream_recs.web.to_engine import ToEngine
from stream_recs.web.to_kafka import ToKafka
from stream_recs.web.traffic import Traffic

UNAVAILABLE = returns(Problem, 503, "Redis or Kafka is down or full. Try again.")


@asynccontextmanager
async def open_app(recs: Recommender) -> AsyncIterator[ASGIApp]:
    """The ASGI application, with its connections open and its writer running."""
    registry = CollectorRegistry()
    traffic = Traffic(registry)
    destination: Destination = ToKafka(recs.store) if recs.settings.kafka else ToEngine(recs, registry)
    async with destination, aclosing(Pipeline(recs.store)) as pipeline:
        lists = Lists(recs, pipeline, traffic)
        api = _new_api()
        errors = returns(Problem, "4XX", "Refused.") | UNAVAILABLE
        readers, operators = [Security(bearer)], [Depends(api_key_required)]
        api.include_router(_health_routes(pipeline, destination), tags=["health"])
        api.include_router(
            event_routes(destination, traffic), tags=["events"], dependencies=operators, responses=errors
        )
        api.include_router(lists.api_routes(), tags=["lists"], dependencies=readers, responses=returns(Reply) | errors)
        api.include_router(prediction_routes(recs), tags=["ratings"], dependencies=readers, responses=errors)
        api.include_router(_figure_routes(recs, registry), tags=["figures"], dependencies=readers, responses=errors)
        api.include_router(outcome_routes(recs), tags=["figures"], dependencies=operators, responses=errors)
        api.include_router(experiment_routes(recs), tags=["figures"], dependencies=operators, responses=errors)
        api.include_router(admin_routes(recs, destination), tags=["admin"], dependencies=operators, responses=errors)
        yield traffic.timing(Guard(lists.in_front_of(api), recs.settings))


def _new_api() -> FastAPI:
    api = FastAPI(
        title="stream-recs",
        summary="Post events, and read recommendations.",
        version=version("stream-recs"),
        servers=[{"url": "."}],  # relative to the OpenAPI document, so it works under a proxy's sub-path
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=MAX_MESSAGE_BYTES,
        generate_unique_id_function=lambda route: route.name,
    )
    add_browser_routes(api)
    complete_the_reference(api)

    @api.exception_handler(StreamRecsError)
    async def explain_failure(_: Request, error: StreamRecsError) -> Response:
        return failure(error)

    @api.exception_handler(RequestValidationError)
    async def explain_refusal(_: Request, error: RequestValidationError) -> Response:
        found = error.errors()[0]
        place = found["loc"][1] if found["loc"][1:] and found["type"] != "json_invalid" else "body"
        return problem(400, f"{place}: {found['msg'].removeprefix('Value error, ')}")

    @api.exception_handler(ClientDisconnect)
    async def explain_disconnect(_: Request, __: ClientDisconnect) -> Response:
        """Without a handler, each client that hangs up would log a traceback."""
        return problem(400, "the body was cut short")

    return api


def _health_routes(pipeline: Pipeline, destination: Destination) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz")
    async def health() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @router.get("/readyz", responses=returns(dict[str, str]) | UNAVAILABLE)
    async def readiness() -> Response:
        """Redis answers lookups, and the engine, if this server runs one, is learning."""
        try:
            await pipeline.lookup("recs_trending", 0)
        except StreamRecsError:  # its message names the server, and this route needs no key
            return problem(503, "Redis does not answer lookups")
        if destination.trouble:
            return problem(503, "events are not getting into Redis: see the server's log")
        return json_reply({"status": "ready"})

    return router


def _figure_routes(recs: Recommender, registry: CollectorRegistry) -> APIRouter:
    router, outcomes = APIRouter(), OutcomeGauges(recs.store)

    @router.get("/v1/stats", responses=returns(Stats))
    def stats() -> Response:
        """How many interactions were accepted and events rejected, and how many users and items there are."""
        return json_reply(recs.stats())

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        """For Prometheus. Outcomes show revenue, so only the `api_key` gets those."""
        private = await asyncio.to_thread(generate_latest, outcomes) if request.scope["operator"] else b""
        return Response(generate_latest(registry) + private, media_type=CONTENT_TYPE_LATEST)

    return router
