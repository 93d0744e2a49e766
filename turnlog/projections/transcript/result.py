"""A conversation as one provider's messages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any

from turnlog.domain import jsonio
from turnlog.formats import get_format
from turnlog.formats.base import Omission, Rendered
from turnlog.formats.rendering import Renderer
from turnlog.formats.steps import Step
from turnlog.projections.transcript.provider_compactions import steps_for
from turnlog.projections.transcript.sequence import StepSequence

_first_byte = itemgetter(0)
_PART_BYTES = 200  # a rough weight of what a renderer keeps beside a message


class Transcript:
    """A history that the provider will accept. Each one has its own objects, free to be changed."""

    def __init__(self, version: int, epoch: int, rendered: Rendered) -> None:
        self.version = version
        self.epoch = epoch
        self.omitted: list[Omission] = list(rendered.omitted)
        self.system: Any = None if rendered.system is None else jsonio.loads(rendered.system)
        self._parts = tuple(rendered.messages)

    @cached_property
    def messages(self) -> list[Any]:
        """The messages as Python objects."""
        if jsonio.EXACT[0] in map(_first_byte, self._parts):
            return list(map(jsonio.loads, self._parts))
        return list(map(jsonio.loads_inexact, self._parts))

    @property
    def messages_json(self) -> bytes:
        """The messages as a JSON array in UTF-8, which is had without parsing them."""
        return self._join(b"[", b"]")

    def __repr__(self) -> str:
        return f"Transcript(version={self.version}, epoch={self.epoch}, messages=<{len(self._parts)}>)"

    def _drop_first(self, count: int) -> bool:
        """Says whether it had that many messages."""
        dropped, self._parts = self._parts[:count], self._parts[count:]
        return len(dropped) == count

    def _join(self, before: bytes, after: bytes) -> bytes:
        # One copy of the text: the brackets go onto the first and the last part, not around the whole.
        parts = list(self._parts) or [b""]
        parts[0] = before + parts[0]
        parts[-1] += after
        return b",".join(parts)


@dataclass(frozen=True)
class TranscriptBody:
    """A transcript over HTTP. `system` is there only where the format keeps it apart."""

    version: int
    epoch: int
    messages: list[Any]
    omitted: list[Omission] = field(default_factory=list)
    system: Any = None


def to_body(transcript: Transcript) -> bytes:
    head: dict[str, Any] = {"version": transcript.version, "epoch": transcript.epoch, "omitted": transcript.omitted}
    if transcript.system is not None:
        head["system"] = transcript.system
    return transcript._join(jsonio.dumps(head)[:-1] + b',"messages":[', b"]}")


def from_body(body: TranscriptBody) -> Transcript:
    system = None if body.system is None else jsonio.dumps(body.system)
    rendered = Rendered([jsonio.dumps(message) for message in body.messages], system, tuple(body.omitted))
    return Transcript(body.version, body.epoch, rendered)


class Rendering:
    """A transcript under way, which renders only the steps that it has not seen."""

    def __init__(self, format: str, profile: str | None) -> None:
        self._renderer: Renderer = get_format(format).renderer(profile)
        self._format = format
        self.fed: int | None = None  # how many of the sequence's kept steps it has seen
        self._weighed = 0
        self.size = 0  # in bytes, beyond what it shares with the steps

    def catch_up(self, sequence: StepSequence, start: int = 0) -> Rendered:
        """Render the history from `kept[start]` on. Since the last call, steps may only have been added to its end."""
        steps = self._take_new(sequence, start)
        for step in steps:
            self._renderer.feed(step)
        return self._result(steps)

    def _take_new(self, sequence: StepSequence, start: int) -> Sequence[Step]:
        fed, self.fed = self.fed, len(sequence.kept)
        return steps_for(sequence, self._format, start) if fed is None else sequence.kept[fed:]

    def _result(self, new: Sequence[Step]) -> Rendered:
        shared = {id(held.json) for step in new for held in step.stored}
        self._weigh([part for part in self._renderer.messages[self._weighed :] if id(part) not in shared])
        return self._renderer.result()

    def _weigh(self, own: list[bytes]) -> None:
        self.size += _PART_BYTES * len(own) + sum(map(len, own))
        self._weighed = len(self._renderer.messages)
