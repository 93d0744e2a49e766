"""How a framework's own messages are kept in the log.

Each is stored as an OpenAI Chat message, which every reader of the log understands. Its field `turnlog` holds
the framework's whole message, so that what is restored is what was lost: signatures, artifacts and metadata too.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

from turnlog.domain import jsonio
from turnlog.domain.entries import Role
from turnlog.formats.openai_chat.calls import KEPT_FIELD
from turnlog.formats.steps import Output, Step
from turnlog.integrations._shared.view import shown

M = TypeVar("M")
CHAT: Literal["openai-chat"] = "openai-chat"


@dataclass(eq=False)
class CodecExchange(Generic[M]):
    """A message, and the outputs that answer its calls."""

    head: M
    outputs: list[M] = field(default_factory=list)


class Codec(ABC, Generic[M]):
    framework: ClassVar[str]

    @abstractmethod
    def role(self, message: M) -> Role: ...

    @abstractmethod
    def id(self, message: M) -> str | None:
        """What tells this message from any other, even after the framework has saved and loaded it."""

    @abstractmethod
    def calls(self, message: M) -> list[tuple[str, str]]:
        """The id and the name of each call of a response."""

    @abstractmethod
    def answers(self, message: M) -> str:
        """The call id of an output."""

    @abstractmethod
    def failed(self, message: M) -> bool: ...

    @abstractmethod
    def is_stand_in(self, message: M) -> bool:
        """Say whether an output is the framework's own patch for one that it lost."""

    @abstractmethod
    def to_chat(self, message: M) -> dict[str, Any]: ...

    @abstractmethod
    def from_chat(self, chat: dict[str, Any], id: str, name: str, failed: bool) -> M:
        """Make a message of one that someone else stored. `name` and `failed` are of an output."""

    @abstractmethod
    def dump(self, message: M) -> Any: ...

    @abstractmethod
    def load(self, dumped: Any, chat: dict[str, Any]) -> M: ...

    def write(self, message: M) -> dict[str, Any]:
        kept = {"framework": self.framework, "id": self.id(message), "message": self.dump(message)}
        return self.to_chat(message) | {KEPT_FIELD: kept}

    def wrote(self, step: Step) -> dict[str, Any] | None:
        """What `write` kept of a step's message, if it is this framework's."""
        return self._kept(jsonio.loads(step.messages[0].json)) if step.messages else None

    def step_id(self, step: Step) -> str | None:
        kept = self.wrote(step)
        id: str | None = kept["id"] if kept else self.id(self.read(step).head)
        return id

    def read(self, step: Step) -> CodecExchange[M]:
        if step.messages and self.wrote(step):
            head = jsonio.loads(step.messages[0].json)
        else:
            head = next(iter(shown(step, CHAT)), {"role": "assistant", "content": ""})
        outputs = [self.read_output(step, output) for output in step.outputs if step.role == "model"]
        return CodecExchange(self._read(head, step.version), outputs)

    def read_output(self, step: Step, output: Output) -> M:
        if output.message.format == CHAT and output.max_characters is None:
            chat = jsonio.loads(output.message.json)
        else:
            tools = [message for message in shown(step, CHAT) if message["role"] == "tool"]
            chat = next((m for m in tools if m["tool_call_id"] == output.call.call_id), None)
            chat = (chat or tools[step.outputs.index(output)]) | {KEPT_FIELD: None}
        return self._read(chat, output.message.version, output.call.name, output.is_error)

    def alike(self, message: M, step: Step) -> bool:
        """Say whether a message reads the same as a step's. A client that resends its history has only that."""
        if self.role(message) != step.role:
            return False
        if self.calls(message) != [(slot.call_id, slot.name) for slot in step.calls if not slot.hosted]:
            return False
        other = self.read(step).head
        if self.calls(message):
            return _arguments(self.to_chat(message)) == _arguments(self.to_chat(other))
        return step.role == "system" or self.says(message) == self.says(other)

    def says(self, message: M) -> Any:
        return self.to_chat(message).get("content") or ""

    def _read(self, chat: dict[str, Any], version: int, name: str = "", failed: bool = False) -> M:
        kept = self._kept(chat)
        return self.load(kept["message"], chat) if kept else self.from_chat(chat, f"turnlog-{version}", name, failed)

    def _kept(self, chat: dict[str, Any]) -> dict[str, Any] | None:
        kept = chat.get(KEPT_FIELD)
        return kept if isinstance(kept, dict) and kept.get("framework") == self.framework else None


def chat_response(text: str, calls: list[tuple[str, str, str]]) -> dict[str, Any]:
    """An assistant message, from its text and each call's id, name and arguments."""
    if not calls:
        return {"role": "assistant", "content": text}
    listed = [{"id": id, "type": "function", "function": {"name": n, "arguments": a}} for id, n, a in calls]
    return {"role": "assistant", "content": text or None, "tool_calls": listed}


def _arguments(chat: dict[str, Any]) -> list[str]:
    return ["".join(call["function"]["arguments"].split()) for call in chat["tool_calls"]]
