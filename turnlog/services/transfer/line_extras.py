"""What a transcript's line holds that no provider's format can: the input that waits, and a child's parent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.state import State
from turnlog.storage.event_log import EventLog

INBOX, PARENT = "turnlog_inbox", "turnlog_parent"


class Extras(NamedTuple):
    inbox: tuple[c.Send, ...] = ()
    parent: str | None = None


def write_extras(log: EventLog, stream: str, state: State, transcript_version: int) -> dict[str, Any]:
    """`state` was read before the transcript, so an input that was taken up between the two is left to that."""
    inbox = state.agenda.inbox if state.agenda else ()
    between = log.read(stream, state.version, transcript_version) if inbox else []
    taken = {version for event in between if isinstance(event, ev.TurnBegan) for version in event.takes}
    waiting = [entry for entry in inbox if entry.version not in taken]
    inputs = [_as_sent(log.read(stream, entry.version - 1, entry.version + entry.messages)) for entry in waiting]
    return {INBOX: [one for one in inputs if one], PARENT: state.descent.parent and state.descent.parent.id}


def read_extras(line: object, prefix: str) -> Extras:
    if not isinstance(line, Mapping):
        return Extras()
    inputs, parent = line.get(INBOX, []), line.get(PARENT)
    if not isinstance(inputs, list):
        raise InvalidRequest(f"{INBOX} must be a list of inputs.")
    if parent is not None and not (isinstance(parent, str) and parent):
        raise InvalidRequest(f"{PARENT} must be a conversation's id.")
    inbox = []
    for index, fields in enumerate(inputs):
        try:
            inbox.append(c.checked(c.Send, fields))
        except InvalidRequest as error:
            raise InvalidRequest(f"{INBOX}[{index}]: {error.detail}") from None
    return Extras(tuple(inbox), parent and prefix + parent)


def _as_sent(events: list[ev.DomainEvent]) -> dict[str, Any] | None:
    """The body of the request that would send it again. None if the conversation was erased meanwhile."""
    if not events or not isinstance(sent := events[0], ev.InputSent):
        return None
    queued = [event for event in events if isinstance(event, ev.MessageQueued)]
    options = {name: value for name in ("agent", "context") if (value := getattr(sent, name)) is not None}
    return {
        **options,
        **({"attended": True} if sent.attended else {}),
        "format": queued[0].format if queued else "openai-chat",  # with no message, any will do
        "messages": [jsonio.loads(event.message or b"null") for event in queued],
    }
