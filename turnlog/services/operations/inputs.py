"""Reading the messages and values that a caller sends, within the limits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.entries import Entry
from turnlog.domain.errors import InvalidMessage, InvalidRequest, LimitExceeded
from turnlog.domain.limits import Limits
from turnlog.formats import get_format
from turnlog.formats.evidence import refusal, require_evidence
from turnlog.formats.reading import IMAGE_MARK
from turnlog.services.engine import Engine


def read_append(engine: Engine, format: str | None, messages: list[Any]) -> list[tuple[Entry, bytes]]:
    """Read one request's messages, within its limits."""
    limits = engine.limits
    if len(messages) > limits.max_messages:
        raise LimitExceeded(f"The append has {len(messages)} messages. The limit is {limits.max_messages}: split it.")
    entries = read_entries(format, messages, limits) if format else []
    size = 0
    for _, message in entries:
        size += len(message)
    limits.check_size(size)
    return entries


def as_json(engine: Engine, value: Any) -> Any:
    """Return a caller's value as plain JSON, within the limits."""
    if type(value) is str:
        engine.limits.check_size(len(value) if value.isascii() else len(value.encode(errors="surrogatepass")))
        return value
    data = jsonio.dumps_result(value, engine.limits.max_depth)
    engine.limits.check_size(len(data))
    return jsonio.loads(data)


def read_entries(
    format: str, messages: list[Any], limits: Limits, is_stored: Callable[[Any], bool] | None = None
) -> list[tuple[Entry, bytes]]:
    """`is_stored` spares a message that the conversation already holds from proving its format."""
    rules = get_format(format)
    read, entries, plain = rules.read_new, [], []
    for index, message in enumerate(messages):
        try:
            message = jsonio.plain(message)
            whole = jsonio.dumps_checked(message, limits.max_depth)
            try:
                found = read(message)
            except InvalidMessage:
                found = read(message := jsonio.loads(whole))  # SDK objects inside it are plain JSON now
            plain.append(message)
            if IMAGE_MARK in whole:
                found = list(map(get_format(format).with_images, found))
            for entry in found:
                for named in entry.calls or (entry,):
                    if named.call_id:
                        limits.check_id("call id", named.call_id)
                entries.append((entry, whole if entry.message is message else jsonio.dumps(entry.message)))
        except InvalidMessage as error:
            raise refusal(rules, index, message, error.detail) from None
        except InvalidRequest as error:
            raise type(error)(f"messages[{index}], read as {format}: {error.detail.rstrip('.')}.") from None
    require_evidence(rules, plain, is_whole=False, is_stored=is_stored)
    return entries
