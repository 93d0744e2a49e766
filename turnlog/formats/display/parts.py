"""The parts of a message as people are shown it. They are the same for every format, and are HTTP answers too."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from turnlog.domain.events import Outcome, Reason
from turnlog.domain.tool_calls import CallState


@dataclass(frozen=True, slots=True, kw_only=True)
class Citation:
    title: str | None = None
    url: str | None = None  # only ever http or https
    text: str | None = None  # the passage that is cited


@dataclass(frozen=True, slots=True, kw_only=True)
class TextPart:
    type: Literal["text"] = "text"
    text: str
    citations: list[Citation] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class ReasoningPart:
    """The model's reasoning, or a summary of it. The text is empty where the provider encrypted it."""

    type: Literal["reasoning"] = "reasoning"
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FilePart:
    """An attachment, without its bytes. It has an `id` if turnlog holds it, and else a `url` or a `reference`."""

    type: Literal["file"] = "file"
    name: str | None = None
    media_type: str  # as stated. Where nothing tells, such as "image/*" or "application/octet-stream"
    size: int | None = None  # in bytes, if turnlog holds it
    id: str | None = None  # fetches the bytes
    url: str | None = None  # only ever http or https
    reference: str | None = None  # a provider's file id, or an address such as s3://…
    text: str | None = None  # of a document that was given as plain text


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCallPart:
    """A call, with its output once it has one."""

    type: Literal["tool_call"] = "tool_call"
    key: str | None = None  # None where turnlog had nothing to wait for, as when the provider answered at once
    call_id: str = ""
    name: str = ""
    arguments: str | None = None  # None where this part is only the output of a call in an earlier message
    state: CallState = "issued"
    output: str | None = None
    files: list[FilePart] = field(default_factory=list)  # those in the output
    is_error: bool = False
    reason: Reason | None = None
    outcome: Outcome | None = None
    settled: Literal["ran", "not_run"] | None = None
    hosted: bool = False  # the provider runs it
    approved: bool = False  # for a waiting call: it needs no decision any more


@dataclass(frozen=True, slots=True, kw_only=True)
class NoticePart:
    """Word of something that happened to the conversation. Neither the user nor the model said it."""

    type: Literal["notice"] = "notice"
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class OtherPart:
    """Something that is none of the other parts, such as a list of tools or a block of a new kind."""

    type: Literal["other"] = "other"
    kind: str  # the format's own word for it
    json: str  # all of it but signatures, encrypted fields and base64


ShownPart = TextPart | ReasoningPart | FilePart | ToolCallPart | NoticePart | OtherPart
