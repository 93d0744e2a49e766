"""The summariser that needs no model."""

from __future__ import annotations

from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.texts import SUMMARY_LABEL
from turnlog.runner.providers.base import text_of

_LINE = 200  # characters
_WHOLE = 4000  # bytes


def excerpts(messages: list[Any]) -> str:
    """Quote the start of each message, keeping the first and the last ones where that is too much.

    The model reads a summary as a user's message. So it names the tools that were called, and quotes no output.
    """
    lines = []
    for message in messages:
        text = text_of(message.get("content"))
        if message["role"] == "user" and text.startswith(SUMMARY_LABEL):
            lines += text.removeprefix(SUMMARY_LABEL).strip().splitlines()
        elif message["role"] in ("user", "assistant"):
            names = [(call.get("function") or call["custom"])["name"] for call in message.get("tool_calls") or ()]
            said = " ".join(text[: _LINE * 2].split())[:_LINE] + (f" (called {', '.join(names)})" if names else "")
            lines.append(f"{message['role']}: {said.strip()}")
    return abridged("\n".join(lines) or "(no text)", _WHOLE)


def abridged(text: str, max_bytes: int) -> str:
    """Cut the middle out of a text that is too long. Bytes follow tokens more closely than characters do."""
    data = jsonio.without_surrogates(text).encode()
    if len(data) <= max_bytes:
        return data.decode()
    return (data[: max_bytes // 4] + "\n[…]\n".encode() + data[-max_bytes * 3 // 4 :]).decode(errors="ignore")
