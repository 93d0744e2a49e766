"""A caller's messages and system text, made plain JSON that encodes as UTF-8."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidMessage, InvalidRequest
from turnlog.domain.limits import MOST_DEPTH
from turnlog.formats import get_format
from turnlog.formats.findings import Finding
from turnlog.formats.json_values import encodable

_BLOCK_FIELDS = ("content", "parts", "tool_calls")


def as_list(messages: object) -> list[Any]:
    if isinstance(messages, list):
        return messages
    if (
        not isinstance(messages, Iterable)
        or isinstance(messages, Mapping | str | bytes)
        or hasattr(messages, "model_dump")
    ):
        raise InvalidRequest(f"messages must be a list of messages, not {type(messages).__name__}.")
    return list(messages)


def unreadable(index: int, cause: str, format: str | None = None) -> InvalidMessage:
    read_as = f", read as {format}" if format else ""
    return InvalidMessage(f"messages[{index}]{read_as}: {cause.rstrip('.')}.", index=index)


def as_plain(message: Any, index: int) -> Any:
    """Turn an SDK's object, or a dict that holds a list of them, into wire JSON."""
    try:
        message = jsonio.plain(message)
        if isinstance(message, dict):
            for field in _BLOCK_FIELDS:
                if type(blocks := message.get(field)) is list and not all(type(block) is dict for block in blocks):
                    message = message | {field: [jsonio.plain(block) for block in blocks]}
    except InvalidRequest as error:
        raise unreadable(index, error.detail) from None
    return message


def cleaned(messages: list[Any], findings: list[Finding]) -> list[Any]:
    plain = []
    for index, given in enumerate(messages):
        message = as_plain(given, index)
        try:
            # Writing it is the fastest way to meet a lone surrogate, and the text is thrown away at once.
            exact = jsonio.dumps_checked(message, MOST_DEPTH)[:1] == jsonio.EXACT
        except InvalidRequest as error:
            raise unreadable(index, error.detail) from None
        plain.append(without_surrogates(message, index, findings) if exact else message)
    return plain


def without_surrogates(message: Any, index: int, findings: list[Finding]) -> Any:
    try:
        mended = encodable(message)
    except RecursionError:
        raise unreadable(index, "it is nested too deeply") from None
    if mended is not message:
        detail = "A lone surrogate cannot be encoded as UTF-8."
        findings.append(Finding("lone_surrogate", "error", index, _block(message), detail, "Replaced it by U+FFFD."))
    return mended


def _block(message: Any) -> int | None:
    lists = (message.get(field) for field in _BLOCK_FIELDS) if isinstance(message, dict) else ()
    blocks = (pair for blocks in lists if isinstance(blocks, list) for pair in enumerate(blocks))
    return next((index for index, block in blocks if encodable(block) is not block), None)


def repair_system(system: Any, format: str) -> tuple[Any, list[Finding]]:
    """Mend what would make the provider refuse the request. The findings' `index` means nothing."""
    findings = []
    if (mended := encodable(system)) is not system:
        detail = "A lone surrogate in the system text cannot be encoded as UTF-8."
        findings.append(Finding("lone_surrogate", "error", 0, None, detail, "Replaced it by U+FFFD."))
    mended, faults = get_format(format).mend_system(mended)
    return mended, findings + faults
