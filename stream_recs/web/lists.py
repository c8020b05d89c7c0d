"""The routes that read lists: by GET with a query string, or by POST with the same fields as JSON."""

from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Path, Query
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_recs.errors import BadInput, StreamRecsError
from stream_recs.recommender import Recommender
from stream_recs.serving.options import Id
from stream_recs.serving.pages import Page
from stream_recs.serving.results import PageReply
from stream_recs.serving.text_options import from_text
from stream_recs.store.pipeline import Pipeline
from stream_recs.web.openapi import query_model, returns
from stream_recs.web.replies import failure
from stream_recs.web.requests import Basket, ListRequest, Popular, Recommendations, Similar, Trending
from stream_recs.web.traffic import Traffic


class _IdConvertor(PathConvertor):
    regex = "(?s:.+)"  # an id may hold slashes and line breaks


register_url_convertor("id", _IdConvertor())

# Each list's path, its request, and the field that the path fills. A path that fills none also takes POST.
ROUTES: list[tuple[str, type[ListRequest], str | None]] = [
    ("/v1/trending", Trending, None),
    ("/v1/recommendations", Recommendations, None),
    ("/v1/users/{user:id}/recommendations", Recommendations, "user"),
    ("/v1/similar", Similar, None),
    ("/v1/items/{item:id}/similar", Similar, "item"),
    ("/v1/basket", Basket, None),
    ("/v1/popular", Popular, None),
]


class Lists:
    def __init__(self, recs: Recommender, pipeline: Pipeline, traffic: Traffic) -> None:
        self.recs, self.pipeline, self.traffic = recs, pipeline, traffic

    async def answer(self, request: ListRequest) -> Response:
        if lookup := request.lookup():
            reply = await self.pipeline.lookup(*lookup, user=request.user)
        else:
            reply = await run_in_threadpool(request.compute, self.recs)
        if type(request) is Recommendations:
            self.traffic.count_entries(reply)
        return Response(reply, media_type="application/json")

    def api_routes(self) -> APIRouter:
        """FastAPI serves the POST routes. It only documents the GET routes, which `in_front_of` serves."""
        router = APIRouter()
        for path, model, in_path in ROUTES:
            name, about = model.__name__.lower(), model.__doc__
            get_name = f"get_{name}_by_path" if in_path else f"get_{name}"
            router.get(path, name=get_name, description=about)(_get_signature(model, in_path))

            async def post(body: model) -> Response:  # type: ignore[valid-type]
                return await self.answer(body)

            if not in_path:
                router.post(path, name=name, description=about)(post)

        @router.post("/v1/page", description=Page.__doc__, responses=returns(PageReply))
        async def page(body: Page) -> Response:
            reply = await self.pipeline.lookup(*body.lookup(), user=body.first_user())
            return Response(reply, media_type="application/json")

        return router

    def in_front_of(self, api: ASGIApp) -> ASGIApp:
        """Serve GETs of lists from Starlette's bare router, and pass every other request to `api`.

        With 16 clients, that serves twice as many lists a second as FastAPI's middleware and query parameters do.
        """
        routes = [Route(path, _Get(self, model)) for path, model, _ in ROUTES]
        router = Router(routes, redirect_slashes=False, default=api).app
        return lambda scope, receive, send: (router if scope["method"] == "GET" else api)(scope, receive, send)


@dataclass
class _Get:
    """The ASGI endpoint of one list."""

    lists: Lists
    model: type[ListRequest]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self.lists.answer(from_text(self.model, parameters(scope)))
        except StreamRecsError as error:
            response = failure(error)
        await response(scope, receive, send)


def parameters(scope: Scope) -> list[tuple[str, str]]:
    """Those of the path and of the query. Bytes that are not UTF-8 are refused: replacing them would change an id.

    `parse_qsl` would do, but makes a whole request about 4% slower.
    """
    try:
        if scope["path_params"]:
            unquote(scope["raw_path"].decode(), errors="strict")
        pairs = [*scope["path_params"].items()]
        for pair in filter(None, scope["query_string"].decode().replace("+", " ").split("&")):
            name, _, text = pair.partition("=")
            if "%" in pair:
                name, text = unquote(name, errors="strict"), unquote(text, errors="strict")
            pairs.append((name, text))
    except UnicodeDecodeError:
        raise BadInput("the URL must be UTF-8, percent-encoded") from None
    return pairs


def _get_signature(model: type[ListRequest], in_path: str | None) -> Any:
    """A function that is never called, from whose signature FastAPI documents a GET route's parameters."""
    fields = query_model(model, without=in_path)

    def by_query(query: Annotated[fields, Query()]) -> None: ...  # type: ignore[valid-type]

    def by_path(subject: Annotated[Id, Path(alias=in_path)], query: Annotated[fields, Query()]) -> None: ...  # type: ignore[valid-type]

    return by_path if in_path else by_query
