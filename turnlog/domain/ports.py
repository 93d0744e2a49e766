"""What the rules cannot know from a conversation's state, and so ask of the store and of the formats."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from turnlog.domain import events as ev
from turnlog.domain.entries import Entry, Role
from turnlog.domain.state import State
from turnlog.domain.tool_calls import CallRecord


class BranchView(Protocol):
    """The versions of one branch."""

    def __contains__(self, version: object) -> bool: ...

    def forgets(self, version: int) -> bool:
        """Say whether a rewind on this branch has cut a version off without telling the model."""


class Notice(NamedTuple):
    """Where a `CallLeftBehind` stands, and what it told of."""

    version: int
    call_version: int
    output_version: int


class Past(Protocol):
    """Looks up closed calls, background calls and old events, which the cached state does not hold."""

    def call_at(self, stream: str, version: int) -> CallRecord | None: ...

    def calls_with_ids(self, stream: str, call_ids: Iterable[str]) -> Sequence[CallRecord]: ...

    def unclosed_calls(self, stream: str) -> Sequence[CallRecord]: ...

    def event_at(self, stream: str, version: int) -> ev.DomainEvent | None: ...

    def read(self, stream: str, after: int, until: int) -> Sequence[ev.DomainEvent]: ...

    def branch(self, stream: str, version: int) -> BranchView:
        """The branch that is live at a version."""

    def acts(self, stream: str, wanted: Callable[[int], bool]) -> Sequence[CallRecord]:
        """The calls that are acts or once were, of the messages whose versions are `wanted`."""

    def notices(self, stream: str) -> Sequence[Notice]:
        """Those of every branch."""

    def published_text(self, stream: str, turn_id: str, after: int) -> str:
        """The text that a turn has streamed since the message with this version was stored."""


class Projecting(Protocol):
    """Makes the rows that commit with a command's events."""

    def take(self, event: ev.DomainEvent, state: State) -> None:
        """Is shown each event with the state just after it."""


class Rules(NamedTuple):
    """What is the same for every command of a store."""

    stale_after: int
    past: Past
    write_output: Callable[[CallRecord, Any, bool], Entry]  # an output, or an error, in the call's own format
    write_text: Callable[[str, Role, str], Entry]  # a message of plain text, in a format and with a role
    new_projector: Callable[[], Projecting]
