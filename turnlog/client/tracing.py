"""OpenTelemetry spans for turns, model requests and tools, named by the GenAI semantic conventions.

Only the API package is used, so nothing is recorded until the host installs an SDK. A span holds no message, argument,
output or error text unless the host opts in. docs/guides/tracing.md lists the attributes.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

from opentelemetry import context, trace
from opentelemetry.trace import SpanKind, StatusCode

from turnlog.domain import jsonio
from turnlog.domain.results import Usage
from turnlog.formats import get_format
from turnlog.formats.conversion import Portable, Use
from turnlog.formats.json_values import as_text
from turnlog.formats.parts import Media, Text

logger = logging.getLogger("turnlog")
tracer = trace.get_tracer("turnlog")

CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CAPTURING = ("span_only", "span_and_event", "true")  # `true` is what older instrumentations take
_CURRENT_TURN = context.create_key("turnlog.turn")
_ROLES = {"model": "assistant", "output": "tool"}
_UNKNOWN = Usage()


class _Span:
    """Starts when it is made. In a `with` block it is the current span, and ends with the block.

    Where a start and an end come as two hooks, keep the object and call `end`.
    """

    def __init__(self, operation: str, subject: str | None, kind: SpanKind, attributes: Mapping[str, Any]) -> None:
        name = _text(f"{operation} {subject}" if subject else operation)
        attributes = _known({"gen_ai.operation.name": operation, **attributes})
        self._span = tracer.start_span(name, kind=kind, attributes=attributes)
        self._has_failed = False

    def __enter__(self) -> Self:
        self._outer = context.get_current()
        context.attach(self._context())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Not `context.detach`, which logs an error if a framework leaves the block in another task or thread.
        if trace.get_current_span() is self._span:
            context.attach(self._outer)
        self.end(error)

    def failed(self, error_type: str) -> None:
        """Mark the span as an error. `error_type` is a code or a class's name, never a message. The first counts."""
        if not self._has_failed:
            self._has_failed = True
            self._set({"error.type": error_type})
            self._span.set_status(StatusCode.ERROR)

    def end(self, error: BaseException | None = None) -> None:
        if isinstance(error, Exception):
            self.failed(type(error).__name__)
        elif error is not None:
            self._set({"turnlog.cancelled": True})
        self._span.end()

    def _context(self) -> context.Context:
        return trace.set_span_in_context(self._span)

    def _set(self, attributes: Mapping[str, Any]) -> None:
        if self._span.is_recording():
            self._span.set_attributes(_known(attributes))

    def _set_content(self, name: str, read: Callable[[], Any]) -> None:
        if self._span.is_recording() and os.environ.get(CAPTURE_CONTENT, "").strip().lower() in _CAPTURING:
            try:
                self._set({name: as_text(read())})
            except Exception as error:  # tracing must not fail a turn
                logger.warning("A span goes without %s: %s", name, type(error).__name__)


class TurnSpan(_Span):
    def __init__(self, conversation_id: str, turn_id: str) -> None:
        attributes = {"gen_ai.conversation.id": conversation_id, "turnlog.turn.id": turn_id}
        super().__init__("invoke_agent", None, SpanKind.INTERNAL, attributes)
        self.ids = (conversation_id, turn_id)

    def finished(self, reason: str, usage: Usage = _UNKNOWN) -> None:
        self._set({"gen_ai.response.finish_reasons": [reason], **_token_counts(usage)})

    def _context(self) -> context.Context:
        return context.set_value(_CURRENT_TURN, self, super()._context())


@contextmanager
def turn_span(conversation_id: str, turn_id: str) -> Iterator[TurnSpan]:
    """Get a turn's one span. If an outer block, such as `chat.turn()`, has begun it, that block also ends it."""
    current = context.get_value(_CURRENT_TURN)
    if isinstance(current, TurnSpan) and current.ids == (conversation_id, turn_id):
        yield current
    else:
        with TurnSpan(conversation_id, turn_id) as span:
            yield span


class RequestSpan(_Span):
    """One request to a model. A retry is another request."""

    def __init__(self, conversation_id: str, provider: str, model: str | None, *, stream: bool = False) -> None:
        attributes = {
            "gen_ai.conversation.id": conversation_id,
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.request.stream": stream or None,
        }
        super().__init__("chat", model, SpanKind.CLIENT, attributes)

    def sent(self, messages: Callable[[], Iterable[Any]], format: str, instructions: str | None = None) -> None:
        """`messages` is called only if content is captured, since parsing a long history takes time."""
        self._set_content("gen_ai.input.messages", lambda: _messages(messages(), format))
        if instructions:
            self._set_content("gen_ai.system_instructions", lambda: [_part(Text(instructions))])

    def answered(
        self,
        *,
        usage: Usage = _UNKNOWN,
        finish_reason: str | None = None,
        response_id: str | None = None,
        messages: Iterable[Any] = (),
        format: str | None = None,
    ) -> None:
        reasons = None if finish_reason is None else [_text(str(finish_reason))]
        self._set({"gen_ai.response.finish_reasons": reasons, "gen_ai.response.id": response_id})
        self._set(_token_counts(usage))
        if format is not None:
            self._set_content("gen_ai.output.messages", lambda: [_response(messages, format, finish_reason)])


class ToolSpan(_Span):
    """One attempt at a tool call."""

    def __init__(
        self,
        conversation_id: str,
        name: str,
        *,
        call_id: str | None = None,
        key: str | None = None,
        arguments: Any = None,
        attempt: int = 1,
    ) -> None:
        attributes = {
            "gen_ai.conversation.id": conversation_id,
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call_id or None,
            "turnlog.call.key": key,
            "turnlog.call.attempt": attempt,
        }
        super().__init__("execute_tool", name, SpanKind.INTERNAL, attributes)
        if arguments is not None:
            self._set_content("gen_ai.tool.call.arguments", lambda: arguments)

    def returned(self, output: Any) -> None:
        self._set_content("gen_ai.tool.call.result", lambda: output)


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _text(value) for name, value in attributes.items() if value is not None}


def _text(value: Any) -> Any:
    """An exporter cannot encode a lone surrogate, and may drop a whole batch of spans for one."""
    return jsonio.without_surrogates(value) if isinstance(value, str) else value


def _token_counts(usage: Usage) -> dict[str, int | None]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }


def _messages(messages: Iterable[Any], format_name: str) -> list[dict[str, Any]]:
    """Put a format's messages into the conventions' own shape."""
    format, shaped = get_format(format_name), []
    for message in messages:
        for entry in format.read(message, lenient=True):
            if entry.role == "output":
                said = [part.text for part in format.portable(entry.message) if isinstance(part, Text)]
                parts = [{"type": "tool_call_response", "id": entry.call_id, "response": "\n".join(said)}]
            else:
                parts = [shape for part in format.portable(entry.message) if (shape := _part(part))]
            shaped.append({"role": _ROLES.get(entry.role, entry.role), "parts": parts})
    return shaped


def _response(messages: Iterable[Any], format: str, finish_reason: str | None) -> dict[str, Any]:
    parts = [part for message in _messages(messages, format) for part in message["parts"]]
    return {"role": "assistant", "parts": parts, "finish_reason": finish_reason or "stop"}


def _part(part: Portable) -> dict[str, Any]:
    """Reasoning and the provider's own tools are left out, and so are a file's bytes."""
    if isinstance(part, Text):
        return {"type": "text", "content": part.text}
    if isinstance(part, Media):
        return {"type": "attachment", "mime_type": part.media_type}
    if isinstance(part, Use):
        arguments: Any = part.call.arguments
        with suppress(ValueError):  # cut-off arguments stay text
            arguments = jsonio.parse(arguments)
        return {"type": "tool_call", "id": part.call.call_id, "name": part.call.name, "arguments": arguments}
    return {}
