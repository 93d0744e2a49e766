"""Redacting from inside a run."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from typing import overload

from turnlog.client.async_conversation import AsyncConversation
from turnlog.client.conversation import Conversation
from turnlog.integrations._shared.turns import run_on
from turnlog.services.operations.redaction import REPLACEMENT, RedactionReceipt


@overload
def redact(chat: Conversation, texts: Sequence[str], replacement: str = ...) -> RedactionReceipt: ...
@overload
def redact(chat: AsyncConversation, texts: Sequence[str], replacement: str = ...) -> Awaitable[RedactionReceipt]: ...
def redact(
    chat: Conversation | AsyncConversation, texts: Sequence[str], replacement: str = REPLACEMENT
) -> RedactionReceipt | Awaitable[RedactionReceipt]:
    """`chat.redact` for a tool or a callback, whose run goes on without the texts. Await it on an async store.

    `chat` must come from the store that the integration was given, or from a view of it.
    """
    if isinstance(chat, AsyncConversation):
        return chat._threads.run(lambda: _redact(chat._sync, texts, replacement))
    return _redact(chat, texts, replacement)


def _redact(chat: Conversation, texts: Sequence[str], replacement: str) -> RedactionReceipt:
    run = run_on(chat)
    return chat.redact(texts, replacement) if run is None else run.redact(chat, texts, replacement)
