"""The route that predicts ratings: by GET with a query string, or by POST with the same fields as JSON."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from stream_recs.recommender import Recommender
from stream_recs.serving.options import Fields, Id
from stream_recs.serving.results import Predictions
from stream_recs.serving.text_options import from_text
from stream_recs.web.lists import parameters
from stream_recs.web.openapi import returns
from stream_recs.web.replies import json_reply

MAX_ITEMS = 500


class PredictionRequest(Fields):
    user: Id = Field(description="Whose ratings to predict.")
    items: list[Id] = Field(max_length=MAX_ITEMS, description="The items, known or not.")


def prediction_routes(recs: Recommender) -> APIRouter:
    router = APIRouter(responses=returns(Predictions))

    @router.post("/v1/predictions")
    def predictions(asked: PredictionRequest) -> Response:
        """The rating that a user would give each item. For an item that they have rated, it is their own."""
        return json_reply(Predictions.of(asked.items, recs.predict(asked.user, asked.items)))

    @router.get("/v1/predictions", description=predictions.__doc__)
    def get_predictions(request: Request, _documented: Annotated[PredictionRequest, Query()]) -> Response:
        """FastAPI would take the last of two users, and replace bytes that are not UTF-8."""
        return predictions(from_text(PredictionRequest, parameters(request.scope)))

    return router
