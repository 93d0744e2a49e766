"""Which of an event's text can be found: what people wrote and read, and what tools were given and gave."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest
from turnlog.formats.display.parts import ShownPart
from turnlog.projections.messages.marks import is_notice
from turnlog.services.reads.message_contents import Contents

OUTPUTS = (ev.ToolOutputRecorded, ev.ToolCallDetached, ev.LateOutputRecorded, ev.CallSettled)


def is_searched(event: ev.DomainEvent | None) -> bool:
    """A system prompt would match in every conversation, and is not for a product's users to read."""
    if isinstance(event, ev.MessageAppended):
        return event.role != "system" and not is_notice(event)
    return isinstance(event, OUTPUTS)


def text_at(contents: Contents, version: int) -> str:
    shown = contents.displayed(version) if is_searched(contents.events.get(version)) else None
    return "\n".join(filter(None, (text for part in shown.parts for text in _texts(part)))) if shown else ""


def _texts(part: ShownPart) -> Iterator[str | None]:
    if part.type == "text":
        yield part.text
    elif part.type == "file":
        yield from (part.name, part.text)
    elif part.type == "tool_call":
        yield from (part.name, _unescaped(part.arguments), _unescaped(part.output))
        for file in part.files:
            yield from _texts(file)


def _unescaped(text: str | None) -> str | None:
    """In JSON, an escape hides a letter, or sticks to the next word."""
    try:
        return " ".join(_leaves(jsonio.parse(text))) if text and "\\" in text else text
    except (InvalidRequest, RecursionError):
        return text


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for inner in value.items() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    elif value is not None:
        yield str(value)
