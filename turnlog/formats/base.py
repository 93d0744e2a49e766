"""What the store and the doctor ask of a provider's format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from turnlog.domain.entries import Entry, Role
from turnlog.domain.errors import InvalidMessage, InvalidRequest, quoted
from turnlog.formats.findings import Finding
from turnlog.formats.parts import Json, Media, Part, Text, Use

if TYPE_CHECKING:
    from turnlog.formats.rendering import Renderer

_ABOUT_A_MESSAGE = ("role", "type", "id", "status", "name")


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


class Format(ABC):
    name: ClassVar[str]
    profiles: ClassVar[tuple[str, ...]] = ()
    spans_messages: ClassVar[bool] = False  # neighbouring model messages are one response
    groups_outputs: ClassVar[bool] = False  # one message holds all the outputs for a response
    flags_errors: ClassVar[bool] = False  # an output can say that it is an error
    media_in_outputs: ClassVar[bool] = False

    @abstractmethod
    def read(self, message: Any, *, lenient: bool = False) -> list[Entry]:
        """Classify a message, splitting off each tool output. Raises `InvalidMessage`.

        A `lenient` reading takes what the doctor can mend, such as an output that names no call.
        """

    @abstractmethod
    def output_message(self, call: Answerable, output: Any, is_error: bool) -> Json:
        """Make the message that answers a call with text, the format's own parts, or any JSON."""

    @abstractmethod
    def parts(self, message: Json) -> list[Part]:
        """Say what a message holds, or the output in it, in terms that every format shares."""

    @abstractmethod
    def encode(self, part: Text | Media) -> Json | None:
        """Write one part of a user's message, or return None if the format has no place for it."""

    @abstractmethod
    def compose(self, role: Role, parts: Sequence[Text | Media | Use]) -> list[Json]:
        """Write parts, each of which the format has a place for, as messages."""

    @abstractmethod
    def new_renderer(self, profile: str | None, findings: list[Finding] | None) -> Renderer: ...

    def call_places(self, message: Json) -> Sequence[int | None]:
        """Say where in a model's message each call is, for a finding's `block`."""
        return range(len(self.read(message)[0].calls))

    def write_output(self, call: Answerable, output: Any, is_error: bool) -> Entry:
        # Reading it back makes a bare output equal to the same output sent as a message.
        (entry,) = self.read(self.output_message(call, output, is_error))
        return entry._replace(is_error=True) if is_error else entry

    def renderer(self, profile: str | None, findings: list[Finding] | None = None) -> Renderer:
        """Start a transcript. With a list for `findings`, it is the doctor's, and notes each change there."""
        if profile is not None and profile not in self.profiles:
            choice = f"Use one of: {', '.join(self.profiles)}." if self.profiles else "It has none."
            raise InvalidRequest(f"{self.name} has no profile {quoted(profile)}. {choice}")
        return self.new_renderer(profile, findings)


FORMATS: dict[str, Format] = {}  # the package fills it


def get_format(name: str) -> Format:
    try:
        return FORMATS[name]
    except (KeyError, TypeError):
        raise InvalidRequest(f"There is no format {quoted(name)}. Use one of: {', '.join(FORMATS)}.") from None


def format_with_profile(profile: str) -> Format:
    """Find the one format that has a profile."""
    owners = {name: format for format in FORMATS.values() for name in format.profiles}
    if profile not in owners:
        raise InvalidRequest(f"There is no profile {quoted(profile)}. Use one of: {', '.join(owners)}.")
    return owners[profile]


def read_role(message: Any, roles: dict[str | None, Role]) -> Role:
    if not isinstance(message, dict):
        raise InvalidMessage(f"a message is a JSON object, not {quoted(message)}")
    try:
        return roles[message.get("role")]
    except (KeyError, TypeError):
        listed = ", ".join(filter(None, roles))
        raise InvalidMessage(f"the role {quoted(message.get('role'))} is not one of {listed}") from None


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
