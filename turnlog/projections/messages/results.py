"""What a caller gets back of a conversation's messages."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from turnlog.formats.display.parts import ShownPart

ShownRole = Literal["user", "assistant", "system", "tool"]


@dataclass(frozen=True, slots=True)
class ShownMessage:
    """A message for people. The outputs of its calls are in its `tool_call` parts."""

    id: str
    role: ShownRole
    created_at: datetime
    parts: list[ShownPart]
    metadata: dict[str, Any]  # what `annotate` was given
    siblings: list[str]  # the ids of the other messages that have stood in its place, oldest first
    partial: bool  # the model was stopped in the middle of it, or reached its length limit
    version: int  # of the event that it begins with
    turn_id: str | None
    client_id: str | None = field(default=None, kw_only=True)  # as given to `send`, or else its input's id

    @property
    def text(self) -> str:
        """Its `text` parts, joined."""
        return _text_of(self.parts)


@dataclass(frozen=True, slots=True)
class WaitingInput:
    """What was sent, and has not been taken up."""

    id: str
    agent: str | None
    sent_at: datetime
    parts: list[ShownPart]  # of its user's messages
    client_id: str | None = None  # as given to `send`, or else its input's id

    @property
    def text(self) -> str:
        """Its `text` parts, joined."""
        return _text_of(self.parts)


@dataclass(frozen=True, slots=True)
class MessagePage:
    messages: list[ShownMessage]  # in reading order
    has_older: bool  # pass the first id as `before` to read on
    has_newer: bool  # pass the last id as `after`
    version: int
    epoch: int  # once it has risen, pages that were read earlier may be out of date
    waiting: list[WaitingInput] = field(default_factory=list, kw_only=True)  # the inbox, unless `has_newer`
    is_live: bool = field(default=True, kw_only=True)  # false on a branch that the conversation has left
    # The ids of the messages that have followed the branch's last one, before a rewind cut them off
    continuations: list[str] = field(default_factory=list, kw_only=True)


@dataclass(frozen=True, slots=True)
class AnnotationResult:
    message_id: str
    metadata: dict[str, Any]  # all that the message now has
    version: int


@dataclass(frozen=True, slots=True)
class FileContent:
    name: str | None
    media_type: str
    data: bytes


def _text_of(parts: list[ShownPart]) -> str:
    return "".join(part.text for part in parts if part.type == "text")
