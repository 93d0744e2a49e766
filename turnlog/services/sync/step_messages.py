"""A step as messages of one format."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from turnlog.domain import jsonio
from turnlog.formats import get_format
from turnlog.formats.parts import KEPT_FIELD
from turnlog.formats.steps import Step


def shown(step: Step, format: str) -> list[Any]:
    """A step exactly as it was stored where that says it all, and else as a transcript renders it."""
    messages = (*step.messages, *(output.message for output in step.outputs))
    edited = any(output.max_characters is not None for output in step.outputs) or any(s.dropped for s in step.calls)
    # Some kinds of output have no place for an abort's text, which then renders as a message of its own.
    edited = edited or any(output.built and output.call.kind != "function" for output in step.outputs)
    if step.label is None and not edited and all(message.format == format for message in messages):
        return [jsonio.loads(message.json) for message in messages]
    return rendered([step], format)


def rendered(steps: Iterable[Step], format: str, profile: str | None = None) -> list[Any]:
    renderer = get_format(format).renderer(profile)
    for step in steps:
        renderer.feed(step)
    return [jsonio.loads(message) for message in renderer.result().messages]


def keeping(chat: dict[str, Any], framework: str, id: str | None, original: Any) -> dict[str, Any]:
    """An OpenAI Chat message that carries a framework's own, in a field that no provider is sent."""
    return chat | {KEPT_FIELD: {"framework": framework, "id": id, "message": original}}


def kept_in(chat: dict[str, Any], framework: str) -> dict[str, Any] | None:
    kept = chat.get(KEPT_FIELD)
    return kept if isinstance(kept, dict) and kept.get("framework") == framework else None
