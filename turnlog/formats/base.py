"""What the store asks of a provider's format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from turnlog.domain.entries import Entry
from turnlog.formats.steps import Step


class Answerable(Protocol):
    """What it takes to write a call's output."""

    @property
    def call_id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def echo(self) -> str | None: ...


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


class Renderer(Protocol):
    """Turns steps into one format's messages. Feeding it more only ever adds blocks at the end."""

    def feed(self, step: Step) -> None: ...

    def result(self) -> Rendered:
        """Return what has been fed so far. More may be fed afterwards."""


class Format(ABC):
    name: ClassVar[str]
    spans_messages: ClassVar[bool] = False  # neighbouring model messages are one response

    @abstractmethod
    def read(self, message: Any) -> list[Entry]:
        """Classify a message, splitting off each tool output. Raises `InvalidMessage`."""

    @abstractmethod
    def write_output(self, call: Answerable, output: Any, is_error: bool) -> Entry:
        """Make the message that answers a call with text, the format's own parts, or any JSON."""

    @abstractmethod
    def renderer(self, profile: str | None) -> Renderer:
        """Start a transcript. Raises `InvalidRequest` for a profile that the format does not have."""
