"""A history in the order in which a model is to meet it: what a renderer is fed, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Stored(NamedTuple):
    """A message as it was stored."""

    format: str
    json: bytes
    version: int
    joins: bool = False  # see `Entry.joins`
    verbatim: bool = False  # see `Entry.verbatim`
    # The doctor has no bytes. It gives the parsed message, with its index for a version.
    value: Any = None
    whole: Any = None  # the message that `value` was split from
    block: int | None = None  # where in that `value` begins
    replaced: bool = False  # an edit has put `json` in the place of what is stored at that version


@dataclass(slots=True)
class Slot:
    """A call, as the `position`-th of the message stored at `message_version`."""

    key: str
    call_id: str
    name: str
    kind: str
    echo: str | None
    format: str
    message_version: int
    position: int
    hosted: bool = False
    detached: bool = False  # it was detached from the start, so no output follows its response
    dropped: bool = False  # it is left out: a hosted call that was given up, or a copy of another call


class Output(NamedTuple):
    call: Slot
    message: Stored
    is_error: bool = False
    built: bool = False  # turnlog made the message, so its boundary means nothing
    max_characters: int | None = None  # a recorded edit shortened it


@dataclass(slots=True)
class Step:
    """One move in a conversation.

    - `system` and `user`: one message.
    - `model`: a response in one or more messages, with its calls, and their outputs in order of arrival.
      A detached call's output that came while those were awaited is among them.
    - `output`: one output that stands where it arrived: a detached call's, or with a `label` a late one.
      With `text` in place of the output, it is the notice of a call that a branch has left behind.
    - `summary`: `text` under `label`, in place of the steps that were compacted. With a message in place of the
      text, it is the provider's compaction in that message.
    """

    role: Literal["system", "user", "model", "output", "summary"]
    version: int
    messages: list[Stored] = field(default_factory=list)
    calls: list[Slot] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    label: str | None = None
    text: str | None = None
    unbound: bool = False  # an edit has changed what stood before it, which voids signed reasoning

    @property
    def stored(self) -> list[Stored]:
        """Its messages, and then its outputs."""
        return self.messages + [output.message for output in self.outputs]

    @property
    def is_left_call(self) -> bool:
        return self.role == "output" and self.text is not None


@dataclass(frozen=True, slots=True)
class Omission:
    """Something stored that the transcript's format cannot carry."""

    version: int
    kind: str
    detail: str


class Rendered(NamedTuple):
    messages: list[bytes]  # each as `jsonio.dumps` writes it
    system: bytes | None = None
    omitted: tuple[Omission, ...] = ()
    batches: int = 0  # how often it has left out its oldest images, and so changed what was sent before
