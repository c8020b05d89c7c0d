"""The parts of the OpenAPI document that FastAPI cannot work out from the routes."""

from collections.abc import Iterable
from typing import Any

import msgspec
from pydantic.json_schema import models_json_schema

from stream_recs.ingest.batch import MAX_MESSAGE_EVENTS
from stream_recs.ingest.events import Event, ItemEvent
from stream_recs.serving.results import Reply, Touch
from stream_recs.web.replies import Letter, Overview, Problem, Receipt

Json = dict[str, Any]

SCHEMAS = "#/components/schemas/"
REPLY_TYPES = (Reply, Touch, Letter, Overview, Problem, Receipt)

_EVENT = {"anyOf": [{"$ref": f"{SCHEMAS}Event"}, {"$ref": f"{SCHEMAS}ItemEvent"}]}
EVENTS_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {"anyOf": [_EVENT, {"type": "array", "items": _EVENT, "maxItems": MAX_MESSAGE_EVENTS}]},
                "example": [{"user": "u1", "item": "a7", "kind": "click"}, {"user": "u1", "item": "a9", "rating": 4}],
            }
        },
    }
}


def returns(body: object, status: int | str = 200, description: str = "Success.") -> dict[int | str, Json]:
    """A route's `responses`, for a body that msgspec encodes."""
    (schema,), _ = msgspec.json.schema_components([body], ref_template=SCHEMAS + "{name}")
    return {status: {"description": description, "content": {"application/json": {"schema": schema}}}}


def complete(document: Json, lists: Iterable[tuple[str, str]]) -> None:
    """Add the schemas that `returns` refers to, and for each list's GET path what its POST path takes."""
    schemas, paths = document["components"]["schemas"], document["paths"]
    schemas |= msgspec.json.schema_components(REPLY_TYPES, ref_template=SCHEMAS + "{name}")[1]
    _, events = models_json_schema([(Event, "validation"), (ItemEvent, "validation")], ref_template=SCHEMAS + "{model}")
    schemas |= events["$defs"]
    for get_path, post_path in lists:
        operation = dict(paths[post_path]["post"])
        body = operation.pop("requestBody")["content"]["application/json"]["schema"]["$ref"].removeprefix(SCHEMAS)
        operation["parameters"] = sorted(_parameters(schemas[body], get_path), key=lambda one: not one["required"])
        operation["operationId"] = f"get_{body.lower()}" + ("" if get_path == post_path else "_by_path")
        paths[get_path] = {"get": operation} | paths.get(get_path, {})


def _parameters(body: Json, path: str) -> Iterable[Json]:
    for name, schema in body["properties"].items():
        yield {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": name in body.get("required", ()),
            "description": schema.get("description", ""),
            "schema": _as_in_a_url(schema),
        }


def _as_in_a_url(schema: Json) -> Json:
    """There an id is always text. Swagger UI would also refuse every value for a parameter of several types."""
    if "items" in schema:
        return schema | {"items": _as_in_a_url(schema["items"])}
    if "anyOf" in schema:
        return schema | {"anyOf": list(map(_as_in_a_url, schema["anyOf"]))}
    return schema | {"type": "string"} if isinstance(schema.get("type"), list) else schema
