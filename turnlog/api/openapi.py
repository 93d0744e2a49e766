"""The OpenAPI page. FastAPI does not parse our requests, so they are described here, from the same classes."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from turnlog.api.examples import CHAPTERS, EXAMPLES, PATH_VALUES
from turnlog.api.problems import REFUSALS
from turnlog.domain.limits import Limits
from turnlog.services.context import ACTOR_HEADER
from turnlog.services.operations.base import OPERATIONS, Operation

SCHEMAS = "#/components/schemas/"
_PRINTABLE = r"^[^\u0000-\u001f\u007f-\u009f\u2028\u2029]+$"
_PATH_TEXTS = {
    "owner": "The owner that was set on the conversations, percent-encoded.",
    "conversation_id": "Any printable text, percent-encoded.",
    "call": "The call's key, or its provider id.",
    "file": "The id of a `file` part.",
    "input": "The id that sending it gave.",
    "message": "The message's id.",
    "turn": "The turn's id.",
}
_ACTOR = {
    "name": ACTOR_HEADER,
    "in": "header",
    "description": "The person who asks, percent-encoded. It goes on record after the key's name.",
    "schema": {"type": "string", "minLength": 1},
}
_KEY_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": "From `turnlog keys create`. Needed once any key has existed; x-role is the least role for a route.",
}


def install(app: FastAPI, limits: Limits, *kinds: type[Any]) -> None:
    """`kinds` are the schemas that no route's JSON answer brings in."""

    @cache
    def openapi() -> dict[str, Any]:
        described = APIRouter()  # made only now, since it takes far longer than the rest of a server's start
        for operation in OPERATIONS:
            options = route_options(operation, limits)
            described.add_api_route(operation.path, lambda: None, response_model=operation.body_type, **options)
        about = {name: getattr(app, name) for name in ("title", "version", "summary", "description")}
        spec = get_openapi(**about, routes=[*described.routes, *app.routes])
        components = spec["components"]
        for kind in kinds:
            schema = TypeAdapter(kind).json_schema(ref_template=SCHEMAS + "{model}", mode="serialization")
            components["schemas"] = schema.pop("$defs", {}) | {kind.__name__: schema} | components["schemas"]
        components["securitySchemes"] = {"key": _KEY_SCHEME}
        _tell_the_story(spec)
        return spec

    app.openapi = openapi  # type: ignore[method-assign]


def _tell_the_story(spec: dict[str, Any]) -> None:
    """Put the paths in the order of their examples, and each under the heading of its chapter."""
    spec["tags"] = [{"name": chapter} for chapter in CHAPTERS]
    order = {name: number for number, name in enumerate(EXAMPLES)}

    def place(route: dict[str, Any]) -> int:
        return order.get(route["operationId"], len(order))

    paths = {
        path: dict(sorted(routes.items(), key=lambda item: place(item[1]))) for path, routes in spec["paths"].items()
    }
    spec["paths"] = dict(sorted(paths.items(), key=lambda item: min(map(place, item[1].values()))))
    for routes in paths.values():
        for route in routes.values():
            route["tags"] = [
                next((title for title, names in CHAPTERS.items() if route["operationId"] in names), "Other")
            ]
            for content in route["responses"]["200"]["content"].values():
                content.pop("itemSchema", None)  # FastAPI adds it to a feed, but it is not in OpenAPI 3.1


def route_options(operation: Operation[Any, Any], limits: Limits, *headers: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `add_api_route` that describe an operation."""
    described = _describe_request(operation, limits)
    described["parameters"] += [*headers, _ACTOR]
    _add_example(described, EXAMPLES.get(operation.name, {}))
    return {
        "methods": [operation.method],
        "name": operation.name,
        "operation_id": operation.name,
        "description": inspect.getdoc(operation.handler),
        "responses": REFUSALS,
        "openapi_extra": described | {"security": [{"key": []}, {}], "x-role": operation.role},
    }


def _describe_request(operation: Operation[Any, Any], limits: Limits) -> dict[str, Any]:
    an_id = {"type": "string", "minLength": 1, "maxLength": limits.max_id_length, "pattern": _PRINTABLE}
    parameters = [
        {"name": name, "in": "path", "required": True, "description": _PATH_TEXTS[name], "schema": an_id}
        for name in operation.path_names
    ]
    schema = operation.command.model_json_schema()
    schema = _inlined(schema, schema.pop("$defs", {}))
    if operation.method == "GET":
        for name, field in schema["properties"].items():
            plain = field.pop("anyOf", [{}])[0] | {k: v for k, v in field.items() if v is not None}  # never null
            required = name in schema.get("required", ())
            parameters.append({"name": name, "in": "query", "required": required, "schema": plain})
        return {"parameters": parameters}
    text = "The same request under this key gets the first answer again, for at least 24 hours."
    parameters.append({"name": "Idempotency-Key", "in": "header", "description": text, "schema": an_id})
    if operation.method == "DELETE":
        return {"parameters": parameters}
    return {
        "parameters": parameters,
        "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}},
    }


def _add_example(request: dict[str, Any], example: dict[str, Any]) -> None:
    fields = dict(example)
    for parameter in request["parameters"]:
        default = PATH_VALUES[parameter["name"]] if parameter["in"] == "path" else None
        if (value := fields.pop(parameter["name"], default)) is not None:
            parameter["example"] = value
    if "requestBody" in request:
        request["requestBody"]["content"]["application/json"]["example"] = fields


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    """Replace references to a schema's own `$defs`, which would point nowhere from inside the page."""
    if isinstance(node, list):
        return [_inlined(child, definitions) for child in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("$ref"), str):
        node = definitions[node["$ref"].rpartition("/")[2]] | {k: v for k, v in node.items() if k != "$ref"}
    return {name: _inlined(child, definitions) for name, child in node.items()}
