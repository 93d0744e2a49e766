"""What turnlog tells a model. Each text states facts and gives no orders, lest it read as an injection."""

from __future__ import annotations

from turnlog.domain.events import Outcome, Reason

_CAUSES: dict[Reason, str] = {
    "hanging": "No result was recorded for this tool call, because the turn that made it stopped first.",
    "replaced": "This tool call was aborted, because a newer request replaced it.",
    "cancelled": "This tool call was cancelled before a result was recorded.",
    "denied": "This tool call was denied.",
    "expired": "This tool call expired while it waited for an approval or an answer.",
    "budget_exceeded": "This tool call was aborted, because the turn had used up its budget.",
    "invalid_arguments": "This tool call was aborted, because its arguments were cut off or not valid.",
}
_OUTCOMES: dict[Outcome, str] = {
    "not_run": "The tool was not run.",
    "unknown": "The outcome is unknown: the tool may have run.",
}

SUMMARY_LABEL = "[Summary of the earlier conversation]"


def abort_text(reason: Reason, outcome: Outcome, note: str | None = None) -> str:
    text = f"{_CAUSES[reason]} {_OUTCOMES[outcome]}"
    return f"{text} {note}" if note else text


def describe_call(name: str, call_id: str) -> str:
    return f"{name} (id {call_id})" if call_id else name


def late_label(name: str, call_id: str, *, is_error: bool) -> str:
    ending = "failed with this error" if is_error else "finished with this output"
    return f"[Late tool output] The call {describe_call(name, call_id)} was reported as aborted, but later {ending}:"
