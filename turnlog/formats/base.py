"""What the store and the doctor ask of a provider's format."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from turnlog.domain.entries import Entry, Role
from turnlog.domain.errors import InvalidMessage, InvalidRequest, quoted
from turnlog.formats.findings import Finding
from turnlog.formats.foreign import refuse_foreign
from turnlog.formats.json_values import Json
from turnlog.formats.reading import Answerable as Answerable
from turnlog.formats.reading import MessageFormat
from turnlog.formats.rendering import Renderer
from turnlog.formats.steps import Omission as Omission
from turnlog.formats.steps import Rendered as Rendered

T = TypeVar("T")
_ABOUT_A_MESSAGE = ("role", "type", "id", "status", "name")
_RESPONSES = {
    "choices": "its choices[0].message",
    "candidates": "its candidates[0].content",
    "output": "the items of its output (OpenAI Responses), or its output.message (Bedrock)",
}


class Format(MessageFormat):
    profiles: ClassVar[tuple[str, ...]] = ()
    history_field: ClassVar[str] = "messages"  # where a request keeps its history
    keeps_system_apart: ClassVar[bool] = False  # a request has a field of its own for system text

    @abstractmethod
    def new_renderer(self, profile: str | None, findings: list[Finding] | None) -> Renderer: ...

    def renderer(self, profile: str | None, findings: list[Finding] | None = None) -> Renderer:
        """Start a transcript. With a list for `findings`, it is the doctor's, and notes each change there."""
        if profile is not None and profile not in self.profiles:
            choice = f"Use one of: {', '.join(self.profiles)}." if self.profiles else "It has none."
            raise InvalidRequest(f"{self.name} has no profile {quoted(profile)}. {choice}")
        return self.new_renderer(profile, findings)

    def read_new(self, message: Any) -> list[Entry]:
        """Read a message that is about to be stored, which unlike a stored one may not be in a framework's shape."""
        refuse_foreign(message)
        return self.read(message)

    def other(self, name: str) -> Format:
        return get_format(name)

    def system_message(self, system: Any) -> Json:
        """Make a request's system text the message that stores it."""
        return {"role": "system", "content": system}

    def mend_system(self, system: Any) -> tuple[Any, list[Finding]]:
        """Mend a request's system text, where that stands apart. The findings' `index` means nothing."""
        return system, []


FORMATS: dict[str, Format] = {}  # the package fills it


def get_format(name: str) -> Format:
    try:
        return FORMATS[name]
    except (KeyError, TypeError):
        raise InvalidRequest(f"There is no format {quoted(name)}. Use one of: {', '.join(FORMATS)}.") from None


def formats_with_profile(profile: str) -> list[Format]:
    if not (owners := [format for format in FORMATS.values() if profile in format.profiles]):
        known = dict.fromkeys(name for format in FORMATS.values() for name in format.profiles)
        raise InvalidRequest(f"There is no profile {quoted(profile)}. Use one of: {', '.join(known)}.")
    return owners


def format_with_profile(profile: str) -> Format:
    """Find the first format that has a profile."""
    return formats_with_profile(profile)[0]


def read_role(message: Any, roles: dict[str | None, Role]) -> Role:
    if not isinstance(message, dict):
        raise InvalidMessage(f"a message is a JSON object, not {quoted(message)}")
    if "role" not in message:
        refuse_whole_response(message)
    try:
        return roles[message.get("role")]
    except (KeyError, TypeError):
        listed = ", ".join(filter(None, roles))
        raise InvalidMessage(f"the role {quoted(message.get('role'))} is not one of {listed}") from None


def refuse_whole_response(message: Json) -> None:
    for field, held in _RESPONSES.items():
        if isinstance(message.get(field), list | dict):
            raise InvalidMessage(f"it is a whole response, not a message. Give {held}")


def is_hollow(message: Json) -> bool:
    """Say whether a message lacks its content, and does not hold it in some other field either."""
    return "role" in message and not any(value for key, value in message.items() if key not in _ABOUT_A_MESSAGE)


def read_id(holder: Json, key: str, *, required: bool = False) -> str:
    call_id = holder.get(key)
    if isinstance(call_id, str):
        return call_id
    if call_id is None and not required:
        return ""
    raise InvalidMessage(f"a tool output needs a {key}" if call_id is None else f"{key} must be text")


def read_name(holder: Json) -> str:
    if not isinstance(name := holder.get("name"), str):
        raise InvalidMessage("each tool call needs a name")
    return name


def require_objects(parts: list[Any], field: str) -> None:
    for part in parts:
        if not isinstance(part, dict):
            raise InvalidMessage(f"each item of {field} must be a JSON object, not {quoted(part)}")


def require_openai_parts(parts: list[Any]) -> None:
    """Refuse another format's blocks, whose calls and outputs would else pass as parts of an unknown type."""
    require_objects(parts, "content")
    for part in parts:
        if "type" not in part:
            raise InvalidMessage("each part of content needs a type")
        if part["type"] in ("tool_use", "tool_result"):
            raise InvalidMessage(f"a {part['type']} block belongs to the anthropic format")


def readable(read: Callable[..., T], *arguments: Any) -> T | None:
    """Give what a reader finds, or None if it refuses. Even a message that no append would take has parts."""
    try:
        return read(*arguments)
    except InvalidMessage:
        return None
