"""The one reading of a message: a list of typed parts, each with its path in the provider's JSON.

Each format's `parts.py` makes them. Conversion, limits, rejections, display, comparison and token counts all start
from them. The JSON stays the stored form, and an edit changes it at a part's path.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from turnlog.domain.entries import CallSpec, Entry
from turnlog.domain.errors import quoted
from turnlog.formats.json_values import Json, JsonPath, child, get_at, set_at, string
from turnlog.formats.media_types import type_by_name

PDF = "application/pdf"
PDF_START = "JVBER"  # "%PDF" in base64
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # what every provider takes
DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")

# What findings and a rejection's result call a part.
PartKind = Literal[
    "message",
    "text",
    "image",
    "document",
    "audio",
    "video",
    "reasoning",
    "call",
    "output",
    "hosted",
    "compaction",
    "setting",
    "other",
]
FILES: tuple[PartKind, ...] = ("image", "document", "audio", "video")


class Lost(NamedTuple):
    """Why a part cannot go to another format."""

    kind: Literal["reasoning", "hosted_tool", "compaction", "setting", "media", "unknown"]
    what: str


class Media(NamedTuple):
    """An image or a document as any format can take it: inline in standard base64, or on the web."""

    media_type: str  # "image/*" for an image on the web whose type is not stated
    data: str | None = None
    url: str | None = None

    @property
    def is_image(self) -> bool:
        return self.media_type in IMAGE_TYPES or self.media_type == "image/*"

    @property
    def as_url(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.data}"


class Cited(NamedTuple):
    """What a text cites, as the provider gave it."""

    title: object
    url: object = None
    text: object = None


Name = tuple[object, ...]  # by which one part refers to another, such as ("call", its id)


class Reference(NamedTuple):
    """A citation or a caller, which the provider refuses unless the part that it names stands before it."""

    path: JsonPath
    name: Name


COMPACTION = Lost("compaction", "The provider's compaction")
REASONING = Lost("reasoning", "Reasoning")
SIGNATURE = Lost("reasoning", "A reasoning signature")
HELD_FILE = Lost("media", "A file that the provider holds")


@dataclass(slots=True, kw_only=True)
class BasePart:
    kind: PartKind
    path: JsonPath = ()
    value: Any = None  # the JSON at that path
    # Where it keeps what it has of these: "text", "id", "name", "arguments", "content", "label" and "signature".
    fields: Mapping[str, JsonPath] = field(default_factory=dict)
    derived: bool = False  # it was made from some field, and is no block that an edit could replace
    shown: Sequence[Part] | None = None  # what people see in its place, if that is something else
    references: Sequence[Reference] = ()

    @property
    def name(self) -> str:
        """What a note or a finding calls it."""
        return {"hosted": "step of a hosted tool", "other": "part"}.get(self.kind, self.kind)


@dataclass(slots=True)
class Text(BasePart):
    """Words. With the kind "other" they were read out of a structured block, such as a search result."""

    text: str
    sources: Sequence[Cited] = ()
    kind: PartKind = field(default="text", kw_only=True)


@dataclass(slots=True, kw_only=True)
class File(BasePart):
    """An attachment. One that the provider holds has neither data nor a URL."""

    portable: Text | Media | Lost = HELD_FILE  # what another format gets
    media_type: str = ""  # as it is stated
    data: str | None = None  # base64
    url: str | None = None
    text: str | None = None  # of a document that was given as plain text
    filename: object = None
    reference: object = None  # the provider's id for it

    @property
    def is_empty(self) -> bool:
        """Say whether it was given with no bytes, and with nothing in their place."""
        return "" in (self.data, self.url) and not (self.data or self.url or self.text or self.reference)


@dataclass(slots=True, kw_only=True)
class ToolUse(BasePart):
    """A call that the application runs."""

    kind: PartKind = "call"
    call: CallSpec | None  # None if it cannot be read
    position: int | None = None  # among the calls of its message; None if it does not go to another format
    lost: Lost | None = None


@dataclass(slots=True, kw_only=True)
class ToolResult(BasePart):
    """The output of such a call."""

    kind: PartKind = "output"
    entry: Entry | None  # None if it cannot be read
    said: Sequence[Part] = ()
    held: Sequence[Part] = ()  # the blocks within it. Mostly these are also what it says


@dataclass(slots=True, kw_only=True)
class Sealed(BasePart):
    """State that only its own provider takes back. Anywhere else its readable text stands for it: see `sealed.py`."""

    lost: Lost | None


@dataclass(slots=True, kw_only=True)
class Reasoning(Sealed):
    kind: PartKind = "reasoning"
    texts: Sequence[object] = ()  # those that are not encrypted
    lost: Lost | None = REASONING


class HostedCall(NamedTuple):
    call_id: object
    name: object
    arguments: Any


class HostedResult(NamedTuple):
    call_id: object
    name: object
    said: Sequence[Part]
    failed: bool = False
    is_agent: bool = False  # it is a sub-agent's message, and answers no call


@dataclass(slots=True, kw_only=True)
class Hosted(Sealed):
    """A step of a tool that the provider runs: its call, its result, or both."""

    kind: PartKind = "hosted"
    lost: Lost
    call: HostedCall | None = None
    result: HostedResult | None = None


@dataclass(slots=True, kw_only=True)
class Compaction(Sealed):
    """The provider's own stand-in for the turns before it."""

    kind: PartKind = "compaction"
    lost: Lost = COMPACTION
    summary: str | None = None  # where it can be read
    leads: bool = False  # its provider takes it only as the first block of a request
    is_empty: bool = False  # it stands for nothing, and its provider refuses it
    has_failed: bool = False  # it stands for nothing, and its provider passes over it


@dataclass(slots=True, kw_only=True)
class Setting(BasePart):
    """It configures the conversation, as a list of further tools does. Nobody said it."""

    kind: PartKind = "setting"
    lost: Lost
    topic: str | None = None  # if it has one, the next setting with that topic outdates it


@dataclass(slots=True, kw_only=True)
class Unknown(BasePart):
    """Any other block. If nothing is `lost` without it, it says nothing, as a cache mark does."""

    kind: PartKind = "other"
    lost: Lost | None


Part = Text | File | ToolUse | ToolResult | Reasoning | Hosted | Compaction | Setting | Unknown


def blocks_of(parts: Iterable[Part]) -> Iterator[Part]:
    """Yield the parts that an edit can change, in their order, an output before what it holds."""
    for part in parts:
        if not part.derived:
            yield part
            if isinstance(part, ToolResult):
                yield from blocks_of(part.held)


def find_compaction(parts: Iterable[Part]) -> Compaction | None:
    """Find the last compaction that stands for something."""
    found = [part for part in parts if isinstance(part, Compaction) and not (part.is_empty or part.has_failed)]
    return found[-1] if found else None


def files_in(parts: Iterable[Part]) -> Iterator[File]:
    """Yield every file, also those in an output and in a hosted tool's result."""
    for part in parts:
        if isinstance(part, File):
            yield part
        elif isinstance(part, ToolResult):
            yield from files_in(part.said)
        elif isinstance(part, Hosted) and part.result is not None:
            yield from files_in(part.result.said)


def relabelled(message: Json, file: File, media_type: str) -> Json:
    """State a file's type anew, in the way that it was stated: in a data URL, as a bare format, or as a media type."""
    path = file.fields["label"]
    if str(get_at(message, path)).startswith("data:"):
        media_type = f"data:{media_type};base64,{file.data}"
    elif path[-1] == "format":
        media_type = media_type.partition("/")[2]
    labelled: Json = set_at(message, path, media_type)
    return labelled


# What the formats make their parts with


def keys_at(path: JsonPath, **keys: str) -> dict[str, JsonPath]:
    """Give the `fields` of a part that keeps them as keys of the object at this path."""
    return {name: (*path, key) for name, key in keys.items()}


def text_at(path: JsonPath, value: str | Json, key: str = "text", sources: Sequence[Cited] = ()) -> Text | Unknown:
    """Read a bare text, or a block with a text under `key`."""
    if isinstance(value, str):
        return Text(value, sources, path=path, value=value, fields={"text": path})
    if not isinstance(value.get(key), str):
        return Unknown(path=path, value=value, lost=unknown("text"))
    return Text(value[key], sources, path=path, value=value, fields={"text": (*path, key)})


def file_at(
    kind: PartKind, path: JsonPath, block: Json, label: JsonPath, stated: object, data: object, url: object = None
) -> File:
    """Read a file. `label` leads from the block to where its type is stated, which may be a data URL."""
    if isinstance(data, bytes):
        data = base64.b64encode(data).decode()
    if isinstance(url, str) and (match := DATA_URL.match(url)):
        stated, data, url = match[1], url[match.end() :], None
    return File(
        kind=kind,
        path=path,
        value=block,
        fields={"label": (*path, *label)},
        media_type=stated if isinstance(stated, str) else "",
        data=data if isinstance(data, str) else None,
        url=url if isinstance(url, str) else None,
    )


def cited_source(kind: str, number: object, title: object = None) -> Name:
    """Name a document or a search result, as a citation does."""
    return kind, number if isinstance(number, int) else None, string(title)


def caller(path: JsonPath, block: Json, key: str) -> list[Reference]:
    """Read which of the provider's own calls made this one, if any did."""
    call_id = string(child(block, "caller").get(key))
    return [Reference((*path, "caller"), ("call", call_id))] if call_id else []


def unknown(name: object) -> Lost:
    return Lost("unknown", f"A part of type {quoted(name)}")


def hosted(name: object) -> Lost:
    return Lost("hosted_tool", f"The provider's own {quoted(name)}")


def setting(name: object) -> Lost:
    return Lost("setting", f"The setting {quoted(name)}")


def inline(media_type: object, data: object) -> Text | Media | Lost:
    if not isinstance(media_type, str) or not isinstance(data, str) or not data:
        return HELD_FILE
    standard = data.replace("-", "+").replace("_", "/")  # Google's SDK writes the URL-safe alphabet
    if media_type.lower().startswith("text/"):
        with suppress(ValueError):  # it is not UTF-8, and stays a file
            return Text(base64.b64decode(standard, validate=True).decode())
    return Media(media_type.lower().replace("image/jpg", "image/jpeg"), standard)


def linked(file: File, media_type: str) -> Text | Media | Lost:
    """Give the portable form of a file that was given by a URL. `media_type` is for one on the web."""
    if file.url is None:
        return inline(file.media_type or None, file.data)
    return Media(media_type, url=file.url) if file.url.startswith(("http://", "https://")) else HELD_FILE


def linked_document(file: File, filename: object) -> Text | Media | Lost:
    """A document on the web has no stated type. It is taken for a PDF unless its name says otherwise."""
    return linked(file, type_by_name(string(filename)) or type_by_name(file.url) or PDF)


def passages(holder: Json) -> str:
    """Read a search result, or a document that is a list of text blocks."""
    content = holder.get("content")
    blocks = content if isinstance(content, list) else [{"text": content}]
    lines = [holder.get("title"), holder.get("source"), *(b.get("text") for b in blocks if isinstance(b, dict))]
    return "\n".join(line for line in lines if isinstance(line, str))
