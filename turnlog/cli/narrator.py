"""What each event of a log means, in words."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from turnlog.cli.terminal import count
from turnlog.cli.timeline import TerminalRow
from turnlog.formats import get_format
from turnlog.formats.display import as_plain_text, display, find_call
from turnlog.formats.display.parts import ShownPart, ToolCallPart

if TYPE_CHECKING:
    from turnlog.domain.results import Event

_ENDINGS = {
    "ended": "ended",
    "expired": "ended: its lease ran out",
    "interrupted": "was interrupted by a new turn",
    "cancelled": "was stopped on request",
    "resumed": "was taken over by the turn that resumes it",
    "forked": "stays with the conversation that this one was forked from",
    "redacted": "was ended by a redaction",
}
_WAIVERS = {
    "stopped": "was stopped by {actor}: no worker goes on until more is sent",
    "imported": "is not owed for what was imported: no worker goes on until more is sent",
    "answered": "had been given before its turn died, so that turn is not resumed",
    "passed_on": "is left to the parent, which has been told of the decision",
}
_OUTCOMES = {"unknown": "the tool may have run", "not_run": "the tool did not run"}


class Narrator:
    """Says what each event of one log means. It remembers the calls, so it must hear the events in order."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._inputs: dict[int, str] = {}  # their ids, by version
        self._with_children: set[str] = set()
        self._parts: list[ShownPart] = []  # of the newest message, which the events of its calls follow

    def tell(self, event: Event) -> TerminalRow:
        try:
            row = self._known(event)
        except (KeyError, TypeError, ValueError):  # a type that has changed since this was written
            row = None
        return row or TerminalRow("event", f"{event.type} {self._fields(event.data)}")

    def _known(self, event: Event) -> TerminalRow | None:
        data = event.data
        call = self._names.get(str(data.get("key")), data.get("key"))
        match event.type:
            case "MessageAppended":
                return self._message(event)
            case "InputSent":
                self._inputs[event.version] = data["input_id"]
                how = "steers" if data["steers"] else "is queued for"
                return TerminalRow("sent", f"{data['input_id']} by {data['actor']} {how} {_agent(data['agent'])}")
            case "MessageQueued":
                return TerminalRow("queued", _text(event))
            case "InputWithdrawn":
                return TerminalRow("inbox", f"{data['input_id']} was withdrawn by {data['actor']}")
            case "CallApproved":
                if data["key"] in self._with_children:
                    return TerminalRow("approved", f"{call} may go on, after a decision by {data['actor']}")
                return TerminalRow("approved", f"{call} by {data['actor']}")
            case "ChildCalled":
                self._with_children.add(data["key"])
                return TerminalRow("child", f"{call} has a sub-agent work in {data['child']}")
            case "WorksForCall":
                return TerminalRow("child", f"this is the sub-agent of its parent's call {data['call_key']}")
            case "AnswerWaived":
                return TerminalRow("answer", _WAIVERS[data["reason"]].format(actor=data["actor"]))
            case "AnswerGivenUp":
                text = f"{data['agent']} has no answer after {count(data['tries'], 'turn')}"
                return TerminalRow("given up", text + (f": {data['error']}" if data["error"] else ""))
            case "TurnLeft":
                how = f"has failed: {data['error']}" if data["error"] else f"was handed over by {data['actor']}"
                return TerminalRow("turn", f"{data['turn_id']} {how}")
            case "ToolCallIssued":
                name = self._names[data["key"]] = f"{data['name']} [{data['call_id'] or data['key']}]"
                index = find_call(self._parts, data["call_id"], data["position"])
                given = "" if index is None else getattr(self._parts[index], "arguments", "")
                return TerminalRow(
                    "call", f"{name} {given}" + ("" if data["state"] == "issued" else f" ({data['state']})")
                )
            case "ToolCallStarted":
                return TerminalRow("claim", f"{call} by {data['actor']}")
            case "ToolOutputRecorded" | "LateOutputRecorded" | "ToolCallDetached":
                label = {"LateOutputRecorded": "late", "ToolCallDetached": "detached"}.get(event.type)
                return TerminalRow(label or ("error" if data["is_error"] else "output"), f"{call} {_output(event)}")
            case "CallSettled":
                ran = "the tool ran" if data["ran"] else "the tool did not run"
                return TerminalRow(
                    "settled",
                    f"{call} {'anew ' if data['corrects'] else ''}by {data['actor']}: {ran}. {_output(event)}",
                )
            case "CallLeftBehind":
                return TerminalRow("notice", data["label"])
            case "ToolCallReleased":
                return TerminalRow("release", f"{call} by {data['actor']}")
            case "ToolCallAborted":
                by = f"scope {data['scope']}, by {data['actor']}"
                return TerminalRow("aborted", f"{call} as {data['reason']} ({by}): {_OUTCOMES[data['outcome']]}")
            case "RetryScheduled":
                return TerminalRow(
                    "retry", f"{call} failed on attempt {data['attempt']}; the next is due at {data['due_at']}"
                )
            case "TurnBegan":
                resumes = f", resuming {data['resumes']}" if data["resumes"] else ""
                lease = f"with a lease of {data['lease_seconds']:g} s"
                who = data["actor"] + (f" for {_agent(data['agent'])}" if data["agent"] else "")
                takes = "".join(f", taking up {self._inputs[version]}" for version in data["takes"])
                return TerminalRow("turn", f"{data['turn_id']} begun by {who} {lease}{resumes}{takes}")
            case "CancelRequested":
                return TerminalRow("turn", f"{data['turn_id']} was asked to stop by {data['actor']}")
            case "TurnEnded":
                return TerminalRow("turn", f"{data['turn_id']} {_ENDINGS[data['reason']]}")
            case "Compacted":
                return TerminalRow(
                    "edit", f"{data['actor']} compacted up to event {data['through']}: {data['summary']}"
                )
            case "OutputsShortened":
                length = count(data["max_characters"], "character")
                return TerminalRow("edit", f"{data['actor']} cut the outputs up to event {data['through']} to {length}")
            case "Rewound":
                return TerminalRow("edit", f"{data['actor']} rewound to event {data['to_version']}")
            case "MessagesReplaced":
                versions = _numbers(replacement["version"] for replacement in data["replacements"])
                return TerminalRow("edit", f"{data['actor']} replaced as {data['cause']}: {versions}. {data['detail']}")
            case "Redacted":
                return TerminalRow("edit", f"{data['actor']} redacted {_numbers(data['versions'])}")
            case "HoldPlaced":
                return TerminalRow("hold", f"placed by {data['actor']}: {data['reason']}")
            case "HoldLifted":
                return TerminalRow("hold", f"lifted by {data['actor']}")
            case "OverwriteDeferred":
                return TerminalRow("hold", f"put off overwriting {_numbers(data['versions'])} for {data['actor']}")
            case "OverwriteCompleted":
                return TerminalRow("hold", f"{data['actor']} overwrote what was put off")
            case "ExpirySet":
                return TerminalRow("details", f"{data['actor']} set the expiry to {data['expires_at'] or 'never'}")
            case "MessageAnnotated":
                return TerminalRow("note", f"{data['actor']} on {data['message_id']}: {_as_text(data['metadata'])}")
            case "ConversationUpdated":
                return TerminalRow("details", self._fields(data | {"parent_created_at": None}))
            case "Forked":
                return TerminalRow("fork", f"{data['actor']} copied the events above from {data['source']}")
            case "HistoryImported":
                found = ", ".join(dict.fromkeys(finding["code"] for finding in data["findings"]))
                return TerminalRow(
                    "import", f"{data['source']}, as {data['format']}" + (f"; found {found}" if found else "")
                )
            case "ModelRequestFinished":
                tokens = [f"{n:,} tokens {way}" for way in ("in", "out") if (n := data[f"{way}put_tokens"]) is not None]
                return TerminalRow("request", f"{data['provider']} {data['model']}: {_attempt(data, *tokens)}")
            case "ToolAttemptFinished":
                return TerminalRow("attempt", f"{call}: {_attempt(data, data['failure'])}")
            case "EffectPublished":
                return TerminalRow(
                    "effect", f"{call} {data['name']} {'' if data['data'] is None else _as_text(data['data'])}"
                )
            case "RecoveryDecided":
                return TerminalRow("recovery", f"{data['action']} on {data['scenario']}: {data['reason']}")
        return None

    def _message(self, event: Event) -> TerminalRow:
        """A call that turnlog issued has an event, and so a row, of its own."""
        data = event.data
        self._parts = display(data["format"], data["message"], event.version).parts
        issued = sum(len(entry.calls) for entry in get_format(data["format"]).read(data["message"]))
        rest = [part for part in self._parts if not (issued and isinstance(part, ToolCallPart) and part.output is None)]
        text = as_plain_text(rest) or (f"asks for {count(issued, 'tool')}" if issued else "")
        return TerminalRow(
            "notice" if data["notice"] else data["role"], text + (" [cut off]" if data["partial"] else "")
        )

    def _fields(self, data: dict[str, Any]) -> str:
        shown = {name: value for name, value in data.items() if value not in (None, [], {})}
        if isinstance(key := shown.get("key"), str):
            shown["key"] = self._names.get(key, key)
        return " ".join(f"{name}={_as_text(value)}" for name, value in shown.items())


def _attempt(data: dict[str, Any], *facts: str | None) -> str:
    took = "" if data["seconds"] is None else f" in {data['seconds']:.2f} s"
    again = f"attempt {data['attempt']}" if data["attempt"] > 1 else None
    return ", ".join(filter(None, [data["outcome"] + took, again, *facts, data["error"]]))


def _output(event: Event) -> str:
    return "was answered by the provider" if event.data["message"] is None else _text(event)


def _text(event: Event) -> str:
    return as_plain_text(display(event.data["format"], event.data["message"], event.version).parts)


def _agent(name: str | None) -> str:
    return "its own caller" if name is None else f"the agent {name}"


def _numbers(versions: Iterable[int]) -> str:
    return ", ".join(f"event {version}" for version in versions) or "no event"


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
