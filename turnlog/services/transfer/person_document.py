"""The forms of a person's export: event lines alone, or a web page that people can read and that holds them."""

from __future__ import annotations

import base64
import html
import mimetypes
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.limits import printable
from turnlog.domain.times import to_datetime
from turnlog.formats.display import as_plain_text, display
from turnlog.projections.messages.marks import message_version
from turnlog.services.transfer.event_lines import PAGE_MARK
from turnlog.services.transfer.person_log import PersonLog

_HEAD = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="{PAGE_MARK}">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>Your conversations</title>
<style>body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 48rem; margin: 2rem auto; padding: 0 1rem }}
h2 {{ border-top: 2px solid; margin-top: 3rem; padding-top: 1rem }} h2, p {{ overflow-wrap: anywhere }}
h3 {{ font-size: .85rem; color: #555; margin: 1.25rem 0 0 }} p {{ white-space: pre-wrap; margin: .25rem 0 }}</style>
</head><body><h1>Your conversations</h1>
"""
_ROLES = {"user": "User", "model": "Assistant", "system": "System"}


class EventLines:
    def opening(self, person: str, line: bytes) -> bytes:
        return line

    def heading(self, id: str, log: PersonLog, title: str | None, parent: str | None) -> bytes:
        return b""

    def event(self, event: ev.DomainEvent, log: PersonLog, line: bytes) -> bytes:
        return line

    def closing(self, conversations: int, line: bytes) -> bytes:
        return line


class WebPage(EventLines):
    def opening(self, person: str, line: bytes) -> bytes:
        about = (
            f"This is what is stored for {person}, in the order in which it happened, with every branch. "
            "The file also holds the full records, for programs to read."
        )
        return (_HEAD + _tag("p", about)).encode() + _data(line)

    def heading(self, id: str, log: PersonLog, title: str | None, parent: str | None) -> bytes:
        if log.is_copy:
            title, about = "A copy of a deleted conversation", "Somebody else's conversation began with this copy."
        else:
            about = f"Conversation {id}." + (f" It comes from {parent}." if parent else "")
        about += " What it copied from other people is left out." if log.lost else ""
        return (_tag("h2", title or id) + _tag("p", about)).encode()

    def event(self, event: ev.DomainEvent, log: PersonLog, line: bytes) -> bytes:
        version = event.originator_version
        label, bodies = ("", []) if log.is_lost(version) else _describe(event)
        if not label:
            return _data(line)
        label += ", withheld" if version in log.withheld else ""
        heading = _tag("h3", f"{version}. {label}, {to_datetime(event.at):%Y-%m-%d %H:%M:%S} UTC")
        return (heading + "".join(bodies)).encode() + _data(line)

    def closing(self, conversations: int, line: bytes) -> bytes:
        end = _tag("h2", "End of the export") + _tag("p", f"Conversations: {conversations:,}.")
        return end.encode() + _data(line) + b"</body></html>\n"


def _describe(event: ev.DomainEvent) -> tuple[str, Iterable[str]]:
    """Give an event's label and its HTML. One that only keeps the books has no label."""
    match event:
        case ev.MessageAppended():
            return "Notice" if event.notice else _ROLES[event.role], _message(event)
        case ev.MessageQueued():
            return "Sent, to wait for the assistant", _message(event)
        case ev.WithOutput():
            return "Result of a tool", _message(event)
        case ev.InputWithdrawn():
            return "A waiting message was withdrawn", []
        case ev.MessageAnnotated() if event.metadata:
            return f"Feedback or notes on {message_version(event.message_id)}", _fields(event.metadata)
        case ev.ConversationUpdated() if event.title or event.metadata:
            return "Details", [*_fields({"title": event.title}), *_fields(event.metadata or {})]
        case ev.InputSent() | ev.TurnBegan() if event.context is not None:
            return "Context", _fields({"context": event.context})
        case ev.Compacted():
            return "Summary", [_tag("p", event.summary)]
        case ev.Rewound():
            return f"Another branch, which goes on from {event.to_version}", []
        case ev.Forked():
            return "The copied part ends here", []
        case ev.ChildCalled():
            return "Handed to another assistant", [_tag("p", f"See the conversation {event.child}.")]
    return "", []


def _message(event: ev.WithMessage) -> Iterable[str]:
    if event.message is None:
        return
    shown = display(event.format, jsonio.loads(event.message), event.originator_version)
    yield _tag("p", as_plain_text(shown.parts))
    for id, file in shown.files.items():
        with suppress(ValueError):  # it is no base64, and only the event's line has it
            name = file.part.name or id + (mimetypes.guess_extension(file.part.media_type) or "")
            name, data = html.escape(printable(name)), base64.b64encode(file.content()).decode()
            yield f'<p><a download="{name}" href="data:application/octet-stream;base64,{data}">Save {name}</a></p>\n'


def _fields(values: dict[str, Any]) -> list[str]:
    texts = {key: value if isinstance(value, str) else jsonio.dumps(value).decode() for key, value in values.items()}
    return [_tag("p", f"{key}: {text}") for key, text in texts.items() if values[key] is not None]


def _tag(name: str, text: str) -> str:
    lines = ("\t".join(map(printable, line.split("\t"))) for line in re.split(r"\r\n?|\n", text))
    return f'<{name} dir="auto">{"<br>".join(map(html.escape, lines))}</{name}>\n'


def _data(line: bytes) -> bytes:
    """JSON has a `<` only in its strings, where the escape means the same and cannot end the element."""
    return b'<script type="application/json">\n' + line.replace(b"<", b"\\u003c") + b"</script>\n"
