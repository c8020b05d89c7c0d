"""The routes that read lists: by GET with a query string, or by POST with the same fields as JSON."""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_recs.errors import BadInput, StreamRecsError, explain
from stream_recs.recommender import Recommender
from stream_recs.serving.lookups import ID_LISTS
from stream_recs.store.pipeline import Pipeline
from stream_recs.web.questions import Basket, Popular, Question, Recommendations, Similar, Trending
from stream_recs.web.replies import failure
from stream_recs.web.traffic import Traffic

REPEATABLE = {*ID_LISTS, "items"}


class ListRoute(NamedTuple):
    path: str
    question: type[Question]


ROUTES = {
    path: ListRoute(path, question)
    for path, question in (
        ("/v1/recommendations", Recommendations),
        ("/v1/similar", Similar),
        ("/v1/basket", Basket),
        ("/v1/trending", Trending),
        ("/v1/popular", Popular),
    )
}
# The same lists with the id in the path, by the field that it fills.
ROUTES_BY_ID = {
    "user": ListRoute("/v1/users/{user}/recommendations", Recommendations),
    "item": ListRoute("/v1/items/{item}/similar", Similar),
}
GET_AND_POST_PATHS = [
    (get.path, post.path)
    for get in (*ROUTES.values(), *ROUTES_BY_ID.values())
    for post in ROUTES.values()
    if get.question is post.question
]
_match_id = re.compile(
    "|".join(route.path.format_map({field: f"(?P<{field}>.+)"}) for field, route in ROUTES_BY_ID.items())
).fullmatch


class Lists:
    def __init__(self, recs: Recommender, pipeline: Pipeline, traffic: Traffic) -> None:
        self.recs, self.pipeline, self.traffic = recs, pipeline, traffic

    async def answer(self, question: Question) -> Response:
        if lookup := question.lookup():
            reply = await self.pipeline.lookup(*lookup)
        else:
            reply = await run_in_threadpool(question.work_out, self.recs)
        if type(question) is Recommendations:
            self.traffic.count_entries(reply)
        return Response(reply, media_type="application/json")

    def by_post(self) -> APIRouter:
        router = APIRouter()
        for path, question in ROUTES.values():

            async def read(body: question) -> Response:  # type: ignore[valid-type]
                return await self.answer(body)

            router.post(path, name=question.__name__.lower(), description=question.__doc__)(read)
        return router

    def by_get(self, others: ASGIApp) -> ASGIApp:
        """Goes in front of FastAPI, whose routing and parameters would cost more than the lookup does."""

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            path = scope["raw_path"].decode()  # still escaped, so that an id may hold anything
            named = _match_id(path)
            route = ROUTES_BY_ID[str(named.lastgroup)] if named else ROUTES.get(path)
            if route is None or scope["method"] != "GET":
                return await others(scope, receive, send)
            scope["route"] = route
            try:
                response = await self.answer(_read_question(route.question, scope["query_string"], named))
            except StreamRecsError as error:
                response = failure(error)
            return await response(scope, receive, send)

        return app


def _read_question(question: type[Question], query: bytes, named: re.Match[str] | None) -> Question:
    try:
        fields: dict[str, Any] = {}
        if named:
            fields[str(named.lastgroup)] = unquote(named[str(named.lastgroup)], errors="strict")
        for pair in filter(None, query.decode().replace("+", " ").split("&")):
            name, _, value = pair.partition("=")
            name, value = unquote(name, errors="strict"), unquote(value, errors="strict")
            if name in REPEATABLE:
                fields.setdefault(name, []).append(value)
            elif name in fields:
                raise BadInput(f"{name}: given twice")
            else:
                fields[name] = value
        return question.model_validate(fields)
    except UnicodeDecodeError:
        raise BadInput("the URL must be UTF-8, percent-encoded") from None
    except ValidationError as error:
        raise BadInput(explain(error)) from None
