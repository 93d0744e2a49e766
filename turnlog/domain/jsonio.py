"""Exact JSON: orjson where it is lossless, and the standard library where it is not.

orjson refuses to write lone surrogates and integers beyond 64 bits, reads such integers as floats, and
writes NaN as null. So what needed the standard library is written with one leading space, which is still
JSON, and which tells `loads` to take the same way back.
"""

from __future__ import annotations

import base64
import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date
from enum import Enum
from operator import countOf
from typing import Any, NoReturn
from uuid import UUID

import orjson

from turnlog.domain.errors import InvalidRequest, LimitExceeded, MalformedJson
from turnlog.domain.limits import MOST_DEPTH

EXACT = b" "
_FLAT = {str, type(None)}
_SURROGATE = re.compile("[\ud800-\udfff]")


def dumps(value: Any, convert: Callable[[Any], Any] | None = None) -> bytes:
    """Write compact JSON, keeping key order."""
    convert = convert or _convert
    try:
        # orjson leaves its result in a buffer of 4 KB or more. The copy lets a cache weigh it by its length.
        return b"%b" % orjson.dumps(value, default=convert)
    except TypeError:
        try:
            return EXACT + json.dumps(value, separators=(",", ":"), allow_nan=False, default=convert).encode()
        except RecursionError:
            raise LimitExceeded("The value is nested too deeply to store. Flatten it, or send it as text.") from None
        except (TypeError, ValueError) as error:
            raise InvalidRequest(f"The value cannot be written as JSON: {error}.") from None


def loads(data: bytes) -> Any:
    """Read what `dumps` wrote."""
    return json.loads(data) if data[:1] == EXACT else orjson.loads(data)


loads_inexact = orjson.loads  # for text that is known to have no leading space


def dumps_checked(value: Any, max_depth: int, convert: Callable[[Any], Any] | None = None) -> bytes:
    """Write a caller's value, refusing NaN, infinities and nesting beyond `max_depth`."""
    data = dumps(value, convert)
    if type(value) is dict and _FLAT.issuperset(map(type, value.values())):
        return data
    # For most other values the text rules out both faults, which spares them the walk too.
    own_nulls = countOf(value.values(), None) if type(value) is dict else 0
    if data.count(b"null") > own_nulls or data.count(b"{") + data.count(b"[") > max_depth:
        _check(value, max_depth, max_depth, convert or _convert)
    return data


def dumps_result(value: Any, max_depth: int) -> bytes:
    """Write what a tool returned. Unlike in an SDK's message, a pydantic model's defaults are part of it."""
    return dumps_checked(value, max_depth, _convert_result)


def parse(text: bytes | str) -> Any:
    """Read JSON from outside, exactly."""
    try:
        return _DECODER.decode(text.decode("utf-8-sig") if isinstance(text, bytes) else text)
    except RecursionError:
        raise LimitExceeded("The JSON is nested too deeply. Flatten it, or send it as text.") from None
    except ValueError as error:
        raise MalformedJson(f"The text is not valid JSON: {error}.") from None


def plain(value: Any) -> Any:
    """Turn an SDK's message object into the wire JSON that it stands for."""
    if type(value) is dict or not hasattr(value, "model_dump"):
        return value
    # Bytes stay bytes here, because pydantic would write URL-safe base64 where the provider sent the standard alphabet.
    return loads(dumps_checked(_as_sent(value), MOST_DEPTH, _convert_field))


def without_surrogates(text: str) -> str:
    """Replace each lone surrogate by U+FFFD, joining any pair that was split into two code points."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _as_sent(model: Any) -> Any:
    """Dump a model by the rule of its own SDK."""
    if _is_googles(model):  # which sends defaults, such as the role of a ModelContent
        return model.model_dump(by_alias=True, exclude_none=True, warnings=False)
    return model.model_dump(by_alias=True, exclude_unset=True, exclude=_unsent_fields(model), warnings=False)


def _is_googles(model: Any) -> bool:
    return hasattr(model, "to_json_dict")


def _unsent_fields(model: Any) -> Any:
    """OpenAI's and Anthropic's SDKs list the fields that their parsers add, and that the provider refuses."""
    return getattr(model, "__api_exclude__", None)


def _convert(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if hasattr(value, "model_dump"):
        return plain(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, UUID):
        return str(value)
    raise TypeError(f"{type(value).__name__} is not a JSON type")


def _convert_result(value: Any) -> Any:
    if not hasattr(value, "model_dump") or _is_googles(value):
        return _convert(value)
    whole = value.model_dump(by_alias=True, exclude=_unsent_fields(value), warnings=False)
    given = value.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    return loads(dumps_checked(_without_unset_nulls(whole, given), MOST_DEPTH, _convert_field))


def _without_unset_nulls(whole: Any, given: Any) -> Any:
    # A result may be made of an SDK's content parts, whose unset fields a provider would refuse.
    if isinstance(whole, dict) and isinstance(given, dict):
        kept = ((key, child) for key, child in whole.items() if child is not None or key in given)
        return {key: _without_unset_nulls(child, given.get(key)) for key, child in kept}
    if isinstance(whole, list) and isinstance(given, list) and len(whole) == len(given):
        return list(map(_without_unset_nulls, whole, given))
    return whole


def _convert_field(value: Any) -> Any:
    try:
        return _convert(value)
    except TypeError:  # such as a Decimal or a set, which a model writes in pydantic's way
        from pydantic_core import to_jsonable_python

        return to_jsonable_python(value, fallback=_convert)


def _check(value: Any, room: int, max_depth: int, convert: Callable[[Any], Any]) -> None:
    if isinstance(value, dict | list | tuple):
        if room == 0:
            raise LimitExceeded(f"The value is nested deeper than {max_depth} levels. Flatten it, or send it as text.")
        for child in value.values() if isinstance(value, dict) else value:
            if type(child) is not str:
                _check(child, room - 1, max_depth, convert)
    elif isinstance(value, float) and not math.isfinite(value):
        raise InvalidRequest(f"JSON has no number {value}. Send it as text.")
    elif isinstance(value, Mapping) or dataclasses.is_dataclass(value) or hasattr(value, "model_dump"):
        _check(convert(value), room, max_depth, convert)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
