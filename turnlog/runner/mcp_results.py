"""An MCP server's answer as a call's output or failure. A note stands in for whatever the output cannot hold."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, assert_never

from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from turnlog.client.async_conversation import AsyncConversation
from turnlog.client.conversation import Conversation
from turnlog.domain import jsonio
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidRequest, TurnlogError
from turnlog.domain.ids import minted_version
from turnlog.formats import get_format
from turnlog.formats.base import Format
from turnlog.formats.notes import left_out
from turnlog.formats.parts import PDF, Lost, Media, Text, inline
from turnlog.runner.callbacks import logger, one_line
from turnlog.runner.tools import ToolContext, ToolError

_LONGEST_ERROR = 20_000
_MAY_HAVE_RUN = "The tool may have had its effect."


async def output(result: types.CallToolResult, context: ToolContext | None) -> Any:
    """Give text, or the parts of the call's format if the result has files that this format can hold."""
    parts = list(_parts(result))
    if any(isinstance(part, Media) for part in parts) and (format := await _format_of_call(context)) is not None:
        encoded = [format.encode(part) for part in parts]
        message = format.output_message(CallSpec("id", "name", ""), encoded, False)
        if any(isinstance(part, Media) for part in format.portable(message)):  # or else it wrote them as text
            return encoded
    return _as_text(parts)


def error_text(result: types.CallToolResult) -> str:
    text = _as_text(list(_parts(result))) or "The tool failed, and gave no reason."
    if (over := len(text) - _LONGEST_ERROR) > 0:
        return f"{text[:_LONGEST_ERROR]}\n{left_out(f'{over} characters', 'The error is too long.')}"
    return text


def failure(error: Exception, *, may_repeat: bool) -> ToolError:
    """Say what became of a request that got no result. Only the user's policy can say that repeating it is safe."""
    if not isinstance(error, MCPError):  # such as a result that breaks the tool's own output schema
        return ToolError(f"The MCP server gave no usable result. {_MAY_HAVE_RUN}", kind="external")
    if isinstance(error, SessionNotFoundError):
        return ToolError("The MCP server has ended this session.", kind="unavailable")
    if isinstance(error, ConnectionClosedError):
        return ToolError(f"The MCP server's connection is lost. {_MAY_HAVE_RUN}", kind="unavailable", safe=may_repeat)
    said = f"The MCP server answered with the error {error.code}: {one_line(error.message).removesuffix('.')}."
    match error.code:
        case types.REQUEST_TIMEOUT:
            return ToolError(f"The MCP server gave no result in time. {_MAY_HAVE_RUN}", kind="timeout", safe=may_repeat)
        case types.INVALID_PARAMS | types.INVALID_REQUEST | types.METHOD_NOT_FOUND:
            return ToolError(said, kind="invalid_request")
        case code:
            safe = may_repeat and code == types.INTERNAL_ERROR
            return ToolError(f"{said} {_MAY_HAVE_RUN}", kind="external", safe=safe)


def _parts(result: types.CallToolResult) -> Iterator[Text | Media]:
    for block in result.content:
        match block:
            case types.TextContent():
                if block.text:  # providers refuse an empty part
                    yield Text(block.text)
            case types.ImageContent() | types.AudioContent():
                yield _file(block.mime_type, block.data)
            case types.ResourceLink():
                fields = block.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"meta", "icons"})
                yield Text(_json(fields))
            case types.EmbeddedResource(resource=resource):
                yield Text(f"Resource {resource.uri}:")
                if isinstance(resource, types.BlobResourceContents):
                    yield _file(resource.mime_type or "application/octet-stream", resource.blob)
                elif resource.text:
                    yield Text(resource.text)
            case _:
                assert_never(block)
    if result.structured_content is not None and not _is_repeated(result):
        yield Text(_json(result.structured_content))


def _file(media_type: str, data: str) -> Text | Media:
    part = inline(media_type, data)
    if isinstance(part, Lost):
        return _note(media_type, "It is empty.")
    if isinstance(part, Media) and not (part.is_image or part.media_type == PDF):
        return _note(media_type, "An output cannot hold a file of this type.")
    return part


def _note(media_type: str, why: str) -> Text:
    return Text(left_out(f"one file of the type {one_line(media_type)[:100]}", why))


def _as_text(parts: Sequence[Text | Media]) -> str:
    why = "This output may hold only text."
    return "\n".join((_note(part.media_type, why) if isinstance(part, Media) else part).text for part in parts)


def _is_repeated(result: types.CallToolResult) -> bool:
    """Say whether the text already gives the structured content, as the protocol advises servers to do."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    values = list(map(_value, texts))
    # The Python SDK wraps what is no object as {"result": …}, and writes a list as one text for each item.
    wrapped = [{"result": each} for each in (*texts, *values, texts, values)] if texts else []
    return _json(result.structured_content, sort_keys=True) in (_json(v, sort_keys=True) for v in values + wrapped)


def _value(text: str) -> Any:
    try:
        return jsonio.parse(text)
    except InvalidRequest:
        return text


def _json(value: Any, *, sort_keys: bool = False) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)


async def _format_of_call(context: ToolContext | None) -> Format | None:
    """An output is stored in its call's format, which after a fallback or a resume need not be the provider's."""
    if context is None or (turn := context._turn) is None or (version := minted_version(context.call_key)) is None:
        return None
    chat = AsyncConversation(Conversation(turn._sync._backend, context.conversation_id), turn._threads)
    try:
        events = await chat.events(after=version - 1, before=version + 1)
    except TurnlogError as error:  # the tool has run, so its text must still be stored
        logger.warning("The files in the output of call %s are left out: %s", context.call_key, error.detail)
        return None
    return next((get_format(event.data["format"]) for event in events if event.type == "ToolCallIssued"), None)
