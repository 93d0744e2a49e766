"""What the loop asks of a provider."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from turnlog.domain import jsonio
from turnlog.domain.commands import FormatName
from turnlog.domain.results import Usage
from turnlog.formats.rejections.refusals import Refusal
from turnlog.projections.transcript.result import Transcript
from turnlog.runner.tools import Tool


class ProviderError(Exception):
    """A request failed. `scenario` names the recovery recipe, if one applies."""

    def __init__(
        self,
        detail: str,
        scenario: str | None = None,
        *,
        retry_after: float | None = None,
        context_window: int | None = None,
        refusal: Refusal | None = None,
        down: bool = False,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.scenario = scenario
        self.retry_after = retry_after  # seconds
        self.context_window = context_window  # tokens, if the error named the model's limit
        self.refusal = refusal  # the provider's own answer, if there was one
        self.down = down  # this provider would refuse any request, as with a spent quota, so a `Fallback` goes on


class PolicyRefusal(ProviderError):
    """The provider's policy stopped the request. It is not tried again, and its text stays out of the history."""


class Request:
    """One request, which a `before_request` hook may change. No change to it is stored."""

    def __init__(
        self,
        transcript: Transcript,
        instructions: str | None,
        tools: Sequence[Tool],
        stream: bool,
        provider: Provider | None = None,
    ) -> None:
        self.provider = provider  # the one that is asked. The messages are in its format
        self.instructions = instructions
        self.system: Any = transcript.system  # the stored system text, where the format keeps it apart
        self.tools = list(tools)
        self.stream = stream
        self.options: dict[str, Any] = {}  # more fields of the body, on top of the provider's
        self._transcript = transcript
        self._messages: list[Any] | None = None

    @property
    def messages(self) -> list[Any]:
        if self._messages is None:
            self._messages = self._transcript.messages
        return self._messages

    @messages.setter
    def messages(self, messages: list[Any]) -> None:
        self._messages = messages

    @property
    def messages_json(self) -> bytes:
        """The messages as a JSON array. Unless someone has read `messages`, they are never parsed."""
        return self._transcript.messages_json if self._messages is None else jsonio.dumps(self._messages).lstrip()

    @property
    def _is_as_stored(self) -> bool:
        return self._messages is None or self._messages == jsonio.parse(self._transcript.messages_json)


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """A whole response."""

    messages: list[Any]  # in the provider's format, as JSON or its SDK's objects; none if a filter stopped the response
    text: str = ""  # by default, that of the messages
    reasoning: str = ""
    finish_reason: str | None = None  # the provider's own word
    cut_off: tuple[str, ...] = ()  # ids of calls that must not run, or names where they have none
    usage: Usage = field(default_factory=Usage)
    raw_usage: Any = None
    id: str | None = None


class Listener(Protocol):
    async def __call__(self, event: Any, text: str = "", reasoning: str = "") -> None:
        """Hear one raw event of a stream, and what it adds."""


class Provider(ABC):
    name: str  # for health and usage
    model: str
    format: FormatName
    profile: str | None = None

    @abstractmethod
    async def respond(self, request: Request, listener: Listener) -> Reply:
        """Ask the model once, with no retry. Raises `ProviderError`, also for a stream without its final event."""

    def _in_terms_of_the_history(self, refusal: Refusal, request: Request) -> Refusal | None:
        """Count the places that a refusal names as the transcript does. None if they are not in the transcript."""
        return refusal


def text_of(content: Any) -> str:
    """The visible text of a message's content, in any of the formats."""
    content = content.get("parts") if isinstance(content, dict) else content
    if isinstance(content, list):
        return "".join(str(part.get("text") or part.get("refusal") or "") for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def tokens(usage: Any, *path: str) -> int | None:
    """Read one count from a provider's usage object. What is not a plausible count is unknown."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if type(usage) is int and 0 <= usage < 2**29 else None


def is_json(text: str) -> bool:
    try:
        jsonio.parse(text)
    except ValueError:
        return False
    return True
