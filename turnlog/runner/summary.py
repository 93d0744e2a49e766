"""The summariser that needs no model."""

from __future__ import annotations

from typing import Any

from turnlog.domain.texts import SUMMARY_LABEL
from turnlog.runner.providers.base import text_of

_LINE, _WHOLE = 200, 4000  # characters


def excerpts(messages: list[Any]) -> str:
    """Quote the start of each message, keeping the first and the last ones where that is too much.

    A summary speaks with the user's voice, so it names the tools that were called and quotes no output.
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
    whole = "\n".join(lines) or "(no text)"
    return whole if len(whole) <= _WHOLE else f"{whole[: _WHOLE // 4]}\n[…]\n{whole[-_WHOLE * 3 // 4 :]}"
