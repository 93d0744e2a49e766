"""The labelled notes that stand where a format's rule, or a provider's refusal, has taken something out."""

from __future__ import annotations

NO_USER_TURN = "[No user message was recorded before this.]"
NO_OUTPUT = "[The tool gave no output.]"
MOVED = "[A file that was here is attached to the next message.]"
DOCUMENT_ONLY = "[The document came without any text.]"
_LEFT_OUT = "[Left out here: "


def left_out(what: str, why: str) -> str:
    return f"{_LEFT_OUT}{what}. {why}]"


def is_note(text: str) -> bool:
    return text.startswith(_LEFT_OUT)
