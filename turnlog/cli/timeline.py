"""Events and messages as lines for a person to read. Users' text is never markup, and never a control code."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from turnlog.cli.terminal import count, forgive_encoding, safe

if TYPE_CHECKING:
    from rich.console import Console

    from turnlog.domain.results import Event

_LABEL_WIDTH = 9
_MOST_CHARACTERS, _MOST_LINES = 400, 6
_STYLES = {
    "user": "bold cyan", "model": "bold magenta", "system": "bold", "call": "blue", "output": "green",
    "error": "red", "aborted": "bold red", "late": "yellow", "retry": "yellow", "open": "bold yellow",
    "edit": "yellow",
}  # fmt: skip
_TEXT_KEYS = ("text", "content", "parts", "output", "refusal", "response", "json")
_WRAPPERS = ("toolResult", "functionResponse", "function_response")
_CALL_KINDS = {"tool_use", "server_tool_use", "mcp_tool_use", "toolUse", "functionCall", "function_call"}
_ENDINGS = {
    "ended": "ended",
    "expired": "ended: its lease ran out",
    "interrupted": "was interrupted by a new turn",
    "resumed": "was taken over by the turn that resumes it",
    "forked": "stays with the conversation that this one was forked from",
}
_OUTCOMES = {"unknown": "the tool may have run", "not_run": "the tool did not run"}


class TerminalRow(NamedTuple):
    label: str
    text: str


class Narrator:
    """Says what each event of one log means. It remembers the calls, so it must hear the events in order."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._arguments: dict[int, list[str]] = {}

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
                arguments = self._arguments[event.version] = _arguments(data["format"], data["message"])
                text = "" if arguments and "role" not in data["message"] else message_text(data["message"])
                return TerminalRow(
                    data["role"], text or (f"asks for {count(len(arguments), 'tool')}" if arguments else "")
                )
            case "ToolCallIssued":
                name = self._names[data["key"]] = f"{data['name']} [{data['call_id'] or data['key']}]"
                given = "".join(self._arguments.get(data["message_version"], [])[data["position"] :][:1])
                return TerminalRow(
                    "call", f"{name} {given}" + ("" if data["state"] == "issued" else f" ({data['state']})")
                )
            case "ToolCallStarted":
                return TerminalRow("claim", f"{call} by {data['actor']}")
            case "ToolOutputRecorded" | "LateOutputRecorded" | "ToolCallDetached":
                label = {"LateOutputRecorded": "late", "ToolCallDetached": "detached"}.get(event.type)
                text = "was answered by the provider" if data["message"] is None else message_text(data["message"])
                return TerminalRow(label or ("error" if data["is_error"] else "output"), f"{call} {text}")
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
                return TerminalRow("turn", f"{data['turn_id']} begun by {data['actor']} {lease}{resumes}")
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

    def _fields(self, data: dict[str, Any]) -> str:
        shown = {name: value for name, value in data.items() if value not in (None, [], {})}
        if isinstance(key := shown.get("key"), str):
            shown["key"] = self._names.get(key, key)
        return " ".join(f"{name}={_as_text(value)}" for name, value in shown.items())


def message_text(value: Any) -> str:
    """Find the words in a message of any format. A part without words is named, and a call is left to its event."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(message_text, value)))
    if not isinstance(value, dict):
        return "" if value is None else _as_text(value)
    for key in (*_WRAPPERS, *_TEXT_KEYS):
        if (inner := value.get(key)) is not None and value.get("type") != "reasoning":
            bare = key in ("response", "json") or (key == "output" and isinstance(inner, dict))
            return _as_text(inner) if bare else message_text(inner)
    kind = value.get("type") or next((key for key in value if key != "thoughtSignature"), "")
    return "" if "role" in value or str(kind) in _CALL_KINDS or _CALL_KINDS & value.keys() else f"[{kind}]"


def open_console() -> Console:
    from rich.console import Console

    forgive_encoding()
    return Console(markup=False, emoji=False, highlight=False)


def print_row(console: Console, margin: str, row: TerminalRow, *, full: bool = False, wrap: bool = False) -> None:
    """Print a row with its text in a column of its own, where no line of it can pass for another row."""
    from rich.text import Text

    indent = len(margin) + _LABEL_WIDTH
    lines: Iterable[str] = _lines(row.text, full)
    if wrap or console.is_terminal:
        width = max(20, console.width - indent)
        lines = [part.plain for line in lines for part in Text(line).wrap(console, width)]
    text = ("\n" + " " * indent).join(line.rstrip() for line in lines)
    label = row.label.ljust(_LABEL_WIDTH) if text else row.label
    console.print(Text.assemble((margin, "dim"), (label, _STYLES.get(row.label, "dim")), text), soft_wrap=True)


def _lines(text: str, full: bool) -> Iterator[str]:
    kept = text if full else "\n".join(text[:_MOST_CHARACTERS].split("\n")[:_MOST_LINES])
    for line in kept.split("\n"):
        yield safe(line.removesuffix("\r").expandtabs(4))
    if len(kept) < len(text.rstrip()):
        yield f"... and {count(len(text) - len(kept), 'more character')} (--full shows them)"


def _attempt(data: dict[str, Any], *facts: str | None) -> str:
    took = "" if data["seconds"] is None else f" in {data['seconds']:.2f} s"
    again = f"attempt {data['attempt']}" if data["attempt"] > 1 else None
    return ", ".join(filter(None, [data["outcome"] + took, again, *facts, data["error"]]))


def _arguments(format: str, message: Any) -> list[str]:
    from turnlog.formats import get_format

    return [call.arguments for entry in get_format(format).read(message) for call in entry.calls]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
