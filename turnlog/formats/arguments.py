"""A call's arguments. Text that is not JSON is wrapped whole, and never completed by guessing."""

from __future__ import annotations

from typing import Any

import orjson

from turnlog.domain import jsonio, texts
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidRequest
from turnlog.formats.json_values import Json, as_text, encodable

_MAX_DEPTH = 120  # leaves room for the message around them
WRAPPED = "Made them a JSON object, with nothing guessed."


def read_arguments(arguments: Any) -> str:
    return "" if arguments is None else as_text(arguments)


def are_cut(call: CallSpec) -> bool:
    """Say whether a function's arguments are text that does not parse."""
    if call.kind != "function" or not call.arguments:
        return False
    try:
        orjson.loads(call.arguments)
    except ValueError:
        try:
            jsonio.parse(call.arguments)  # which takes the escape of a lone surrogate
        except InvalidRequest:
            return True
    return False


def as_object(call: CallSpec) -> Json:
    if call.kind == "custom":
        return {"input": call.arguments}
    try:
        parsed = jsonio.parse(call.arguments or "{}")
        if isinstance(parsed, dict):
            exact = jsonio.dumps_checked(parsed, _MAX_DEPTH)[:1] == jsonio.EXACT
            return encodable(parsed) if exact else parsed
    except InvalidRequest:
        pass
    return {"invalid_arguments": call.arguments}


def as_json_text(call: CallSpec) -> str:
    """Return the model's own text wherever it is JSON."""
    sound = call.arguments and call.kind != "custom" and not are_cut(call)
    return call.arguments if sound else as_text(as_object(call))


def shortened_arguments(arguments: str, limit: int) -> Json:
    """Keep the beginning of arguments that are too long, as an object whose JSON fits the limit."""
    return {"shortened_arguments": f"{arguments[: limit // 16]}\n{texts.SHORTENED}"}  # escapes take up to twelve
