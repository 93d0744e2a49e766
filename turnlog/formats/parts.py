"""What messages hold, in terms that every format shares. A conversion goes through these."""

from __future__ import annotations

import base64
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeGuard

from turnlog.domain import jsonio
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import quoted

Json = dict[str, Any]
# Where an integration keeps its framework's own form of a message. A strict server would refuse it.
KEPT_FIELD = "turnlog"
PDF = "application/pdf"
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # what every provider takes
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")
_OUTPUT_FIELDS = ("content", "output", "response", "result", "text")


class Text(NamedTuple):
    text: str


class Media(NamedTuple):
    """An image or a document: inline in standard base64, or on the web."""

    media_type: str  # "image/*" for an image on the web whose type is not stated
    data: str | None = None
    url: str | None = None

    @property
    def is_image(self) -> bool:
        return self.media_type in IMAGE_TYPES or self.media_type == "image/*"

    @property
    def as_url(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.data}"


class Use(NamedTuple):
    """The `position`-th call of its message."""

    position: int
    call: CallSpec


class Lost(NamedTuple):
    """Something that means nothing outside its own format."""

    kind: Literal["reasoning", "hosted_tool", "media", "unknown"]
    what: str


Part = Text | Media | Use | Lost
REASONING = Lost("reasoning", "Reasoning")
SIGNATURE = Lost("reasoning", "A reasoning signature")
HELD_FILE = Lost("media", "A file that the provider holds")


def unknown(name: object) -> Lost:
    return Lost("unknown", f"A part of type {quoted(name)}")


def hosted(name: object) -> Lost:
    return Lost("hosted_tool", f"The provider's own {quoted(name)}")


def text_part(text: object) -> Text | Lost:
    return Text(text) if isinstance(text, str) else unknown("text")


def inline(media_type: object, data: object) -> Text | Media | Lost:
    if isinstance(data, bytes):
        data = base64.b64encode(data).decode()
    if not isinstance(media_type, str) or not isinstance(data, str) or not data:
        return HELD_FILE
    standard = data.replace("-", "+").replace("_", "/")  # Google's SDK writes the URL-safe alphabet
    if media_type.lower().startswith("text/"):
        with suppress(ValueError):  # it is not UTF-8, and stays a file
            return Text(base64.b64decode(standard, validate=True).decode())
    return Media(media_type.lower().replace("image/jpg", "image/jpeg"), standard)


def passages(holder: Json) -> Text:
    """Read a search result, or a document that is a list of text blocks."""
    content = holder.get("content")
    blocks = content if isinstance(content, list) else [{"text": content}]
    lines = [holder.get("title"), holder.get("source"), *(b.get("text") for b in blocks if isinstance(b, dict))]
    return Text("\n".join(line for line in lines if isinstance(line, str)))


def linked(media_type: str, url: object) -> Text | Media | Lost:
    if not isinstance(url, str):
        return HELD_FILE
    if match := _DATA_URL.match(url):
        return inline(match[1], url[match.end() :])
    return Media(media_type, url=url) if url.startswith(("http://", "https://")) else HELD_FILE


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else jsonio.dumps(value).decode().lstrip()


def joined_text(parts: Iterable[Part]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))


def child(holder: Json, key: str) -> Json:
    """Return the object under a key, or an empty one if something else is there."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def without(holder: Json, keys: Collection[str]) -> Json:
    return {key: value for key, value in holder.items() if key not in keys}


def filled(output: Json, field: str) -> Json:
    """Move what an output says into its format's `field`, if it stands under another usual name instead."""
    if output.get(field) is None:
        for other in _OUTPUT_FIELDS:
            if output.get(other) is not None:
                return without(output, (other,)) | {field: output[other]}
    return output


def type_of(part: Json) -> str:
    kind = part.get("type")
    return kind if isinstance(kind, str) else ""


def are_typed(content: Any) -> TypeGuard[list[Json]]:
    return isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)


def are_parts(output: Any, fields: dict[str, tuple[str, ...]]) -> bool:
    """Tell a format's own parts from other JSON: each has one of these types, and one of that type's fields."""
    if not isinstance(output, list) or not output:
        return False
    return all(
        isinstance(part, dict)
        and any(field in part for field in fields.get(type_of(part), ()))
        and isinstance(part.get("text", ""), str)
        for part in output
    )


def comparable(content: Any) -> Any:
    """Reduce one plain text part to its text, so that both spellings of an output compare as the same."""
    part = content[0] if type(content) is list and len(content) == 1 else None
    if isinstance(part, dict) and "text" in part and len(part) == 1 + ("type" in part):
        return part["text"]
    return "" if content is None else content


def encodable(value: Any) -> Any:
    """Replace every lone surrogate. A value that has none is returned itself."""
    if isinstance(value, str):
        return jsonio.without_surrogates(value)
    if isinstance(value, dict):
        made: Any = {encodable(key): encodable(inner) for key, inner in value.items()}
    elif isinstance(value, list):
        made = [encodable(inner) for inner in value]
    else:
        return value
    return value if made == value else made
