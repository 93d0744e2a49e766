"""The inputs that wait in a conversation's inbox."""

from __future__ import annotations

from dataclasses import replace

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.state import State
from turnlog.domain.times import to_datetime
from turnlog.formats.display import display
from turnlog.projections.messages.results import WaitingInput
from turnlog.storage.event_log import EventLog


def read_inbox(log: EventLog, stream: str, state: State) -> list[WaitingInput]:
    """A file stays where it is stored, and its part has the id by which to get it."""
    inbox = state.agenda.inbox if state.agenda else ()
    versions = [version for entry in inbox for version in range(entry.version, entry.version + entry.messages + 1)]
    events = log.events_at(stream, versions, attachments=False) if versions else []
    inputs: list[WaitingInput] = []
    for event in events:
        if isinstance(event, ev.InputSent):
            inputs.append(WaitingInput(event.input_id, event.agent, to_datetime(event.at), []))
        elif isinstance(event, ev.MessageQueued) and event.role == "user" and event.message is not None:
            inputs[-1] = replace(inputs[-1], client_id=inputs[-1].client_id or event.client_id)
            inputs[-1].parts.extend(display(event.format, jsonio.loads(event.message), event.originator_version).parts)
    return inputs
