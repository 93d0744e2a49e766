"""Where the servers that copy OpenAI Chat are stricter than it."""

from __future__ import annotations

import re
from typing import NamedTuple

from turnlog.formats.ids import STORABLE, IdRule


class Profile(NamedTuple):
    ids: IdRule = IdRule(re.compile(f"{STORABLE}+"), unique=False)
    fields: dict[str, tuple[str, ...]] | None = None  # by role, where any other field is refused
    refuses_reasoning: bool = False
    needs_reasoning: bool = False  # on tool turns, if only as empty text
    strict_order: bool = False  # neither user nor system after an output, and no text beside calls


PROFILES = {
    # The strictest of Mistral's validators, which every later one accepts too.
    "mistral": Profile(
        IdRule(re.compile("[a-zA-Z0-9]{9}"), unique=False, shape="{digest:.9}"),
        fields={
            "system": ("role", "content"),
            "user": ("role", "content"),
            "assistant": ("role", "content", "tool_calls", "prefix"),
            "tool": ("role", "content", "tool_call_id", "name"),
        },
        strict_order=True,
    ),
    "deepseek": Profile(needs_reasoning=True),
    # Kimi K2 answers with empty turns when it meets ids of another shape.
    "kimi": Profile(IdRule(re.compile(rf"functions\.{STORABLE}+:\d+"), unique=True, shape="functions.{name}:{number}")),
    "groq": Profile(refuses_reasoning=True),
}
