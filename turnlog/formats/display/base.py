"""How a message's pieces become parts for people. Each format's `display.py` adds its own cases."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from turnlog.domain.entries import Entry
from turnlog.domain.errors import InvalidMessage
from turnlog.formats.arguments import read_arguments
from turnlog.formats.display.files import UNKNOWN_TYPE, MessageFiles, type_by_name, web_address
from turnlog.formats.display.parts import (
    Citation,
    FilePart,
    NoticePart,
    OtherPart,
    ReasoningPart,
    ShownPart,
    TextPart,
    ToolCallPart,
)
from turnlog.formats.parts import Json, as_text, type_of
from turnlog.formats.pieces import FILES, Piece, get_at
from turnlog.formats.reading import MessageFormat

_OPAQUE_KEY = re.compile("signature|encrypted|redacted_?content", re.IGNORECASE)
_COMPACTED = "The provider compacted the conversation up to here."


class Display(ABC):
    """Reads one message. Nothing that a message may hold makes it fail: what it cannot place is an `other` part."""

    def __init__(self, format: MessageFormat, message: Json, version: int) -> None:
        self.format = format
        self.message = message
        self.files = MessageFiles(version)

    def parts(self) -> list[ShownPart]:
        groups: list[tuple[Piece, list[Piece]]] = []
        for piece in self.format.pieces(self.message):
            last = groups[-1][0] if groups else None
            if last is not None and last.kind == "output" and piece.path[: len(last.path)] == last.path:
                groups[-1][1].append(piece)
            else:
                groups.append((piece, []))
        return [part for piece, held in groups for part in self.show(piece, held)]

    def show(self, piece: Piece, held: Sequence[Piece] = ()) -> list[ShownPart]:
        try:
            match piece.kind:
                case "text":
                    return self.text(self.field(piece, "text"), self.citations(piece))
                case "reasoning":
                    return self.reasoning(piece)
                case "call":
                    return self.call(piece)
                case "output":
                    return [self.output(piece, held)]
                case "hosted":
                    return self.hosted(piece)
            return self.file(piece) if piece.kind in FILES else self.other(piece)
        except InvalidMessage:
            return self.unknown(piece.value)

    # What a format must say, or may say otherwise

    @abstractmethod
    def reasoning(self, piece: Piece) -> list[ShownPart]: ...

    @abstractmethod
    def read_output(self, piece: Piece) -> Entry: ...

    @abstractmethod
    def file(self, piece: Piece) -> list[ShownPart]: ...

    def citations(self, piece: Piece) -> Iterable[Citation]:
        return ()

    def call(self, piece: Piece) -> list[ShownPart]:
        return self.asked(self.field(piece, "id"), self.field(piece, "name"), self.field(piece, "arguments"))

    def hosted(self, piece: Piece) -> list[ShownPart]:
        return self.other(piece)

    def other(self, piece: Piece) -> list[ShownPart]:
        return self.unknown(piece.value)

    # What the formats build their parts with

    def field(self, piece: Piece, name: str) -> Any:
        return get_at(self.message, piece.fields[name]) if name in piece.fields else None

    def text(self, text: object, citations: Iterable[Citation] = ()) -> list[ShownPart]:
        words, files = self.files.take_from(read_arguments(text))
        return [TextPart(text=words, citations=list(citations)), *files] if words else []

    def thought(self, *texts: object) -> list[ShownPart]:
        words, files = self.files.take_from("\n\n".join(filter(None, map(string, texts))))
        return [ReasoningPart(text=words), *files]

    def compaction(self, summary: object) -> list[ShownPart]:
        return [NoticePart(text=self.files.take_from(f"{_COMPACTED}\n{string(summary) or ''}".strip())[0])]

    def attachment(self, piece: Piece, name: object = None, reference: object = None) -> list[ShownPart]:
        label = string(name)
        fallback = UNKNOWN_TYPE if piece.kind == "document" else f"{piece.kind}/*"
        media_type = piece.media_type or type_by_name(label) or type_by_name(web_address(piece.url)) or fallback
        if piece.data is not None:
            return [self.files.hold(piece.data, media_type, label)]
        if piece.url is not None:
            return [self.files.locate(piece.url, media_type, label)]
        return [FilePart(name=label, media_type=media_type, reference=string(reference))]

    def asked(self, call_id: object, name: object, arguments: Any, *, hosted: bool = False) -> list[ShownPart]:
        words, files = self.files.take_from(read_arguments(arguments))
        call = ToolCallPart(call_id=string(call_id) or "", name=string(name) or "", arguments=words, hosted=hosted)
        return [call, *files]

    def answered(
        self, call_id: object, name: object, output: Iterable[ShownPart], *, failed: bool = False, hosted: bool = True
    ) -> ToolCallPart:
        """Make the part for an output on its own, which `join_outputs` gives to its call."""
        shown = list(output)
        lines = [p.json if isinstance(p, OtherPart) else getattr(p, "text", None) for p in shown if p.type != "file"]
        return ToolCallPart(
            call_id=string(call_id) or "",
            name=string(name) or "",
            state="answered",
            output="\n".join(filter(None, lines)),
            files=[part for part in shown if isinstance(part, FilePart)],
            is_error=failed,
            hosted=hosted,
        )

    def output(self, piece: Piece, held: Sequence[Piece]) -> ToolCallPart:
        entry = self.read_output(piece)
        count = len(entry.content) if isinstance(entry.content, list) else None
        if count == len(held):  # it is a list of the format's own parts, unless none of them means anything
            shown = [part for inner in held for part in self.show(inner)]
            if any(part.type != "other" for part in shown):
                return self.answered(entry.call_id, entry.name, shown, failed=entry.is_error, hosted=False)
        files = [part for inner in held if inner.kind in FILES for part in self.show(inner)]
        is_one_file = bool(files) and held[0].value is entry.content
        shown = [*self.text(None if is_one_file else entry.content), *files]
        return self.answered(entry.call_id, entry.name, shown, failed=entry.is_error, hosted=False)

    def unknown(self, value: Any) -> list[ShownPart]:
        kind = (type_of(value) or next(iter(legible(value)), "")) if isinstance(value, dict) else ""
        words, files = self.files.take_from(as_text(legible(value)))
        return [OtherPart(kind=kind, json=words), *files]


def join_outputs(parts: Iterable[ShownPart]) -> list[ShownPart]:
    """Give each output to the call before it that it answers. One whose call is elsewhere stays a part of its own."""
    joined: list[ShownPart] = []
    waiting: dict[str, list[tuple[int, ToolCallPart]]] = {}
    for part in parts:
        if isinstance(part, ToolCallPart) and part.arguments is None and waiting.get(part.call_id or part.name):
            index, call = waiting[part.call_id or part.name].pop(0)
            joined[index] = replace(with_output(call, part), state="answered")
            continue
        if isinstance(part, ToolCallPart) and part.output is None:
            waiting.setdefault(part.call_id or part.name, []).append((len(joined), part))
        joined.append(part)
    return joined


def with_output(call: ToolCallPart, answer: ToolCallPart) -> ToolCallPart:
    return replace(call, output=answer.output, files=answer.files, is_error=answer.is_error)


def legible(value: Any) -> Any:
    """Leave out of a provider's own JSON what only that provider can read."""
    if isinstance(value, dict):
        return {key: legible(inner) for key, inner in value.items() if not _OPAQUE_KEY.search(key)}
    return [legible(inner) for inner in value] if isinstance(value, list) else value


def cited(title: object, url: object = None, text: object = None) -> Citation:
    """Make a citation. A source that is no web address serves as its title, if it has none."""
    return Citation(title=string(title) or string(url), url=web_address(url), text=string(text))


def dicts(values: object) -> list[Json]:
    return [value for value in values if isinstance(value, dict)] if isinstance(values, list) else []


def string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None
