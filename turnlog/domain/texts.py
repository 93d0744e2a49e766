"""What turnlog tells a model. Each text states facts and gives no orders, lest it read as an injection."""

from __future__ import annotations

from turnlog.domain.events import Outcome, Reason

_CAUSES: dict[Reason, str] = {
    "hanging": "No result was recorded for this tool call, because the turn that made it stopped first.",
    "replaced": "This tool call was aborted, because a newer request replaced it.",
    "cancelled": "This tool call was cancelled before a result was recorded.",
    "stopped": "This tool call was aborted, because the turn was stopped on request.",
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
PROVIDER_SUMMARY_LABEL = "[The provider's summary of the earlier conversation]"
SYSTEM_LABEL = "[System message]"
SHORTENED = "[The rest was shortened away.]"
LEFT_OUT = "[An attachment was left out here.]"
ATTACHED = "[The output is attached to the next message.]"
NO_REPLY = "[No reply was recorded here.]"
IN_BACKGROUND = "This runs in the background."
TURN_STOPPED = "[The turn was stopped on request before it had finished.]"
ANSWER_CUT_OFF = "[The answer above was cut off before it had finished.]"
RECOVERY_NOTE = "[Recovery note: "
NO_OUTPUT = "No output is on record."
LEFT_BEHIND = "[Earlier action]"
CALL_WITHHELD = "Its arguments and its result are withheld."
RESULT_WITHHELD = "Its result is withheld."
EMPTY_ERROR = "The tool failed, and gave no message."


def abort_text(reason: Reason, outcome: Outcome, note: str | None = None) -> str:
    text = f"{_CAUSES[reason]} {_OUTCOMES[outcome]}"
    return f"{text} {note}" if note else text


def describe_call(name: str, call_id: str) -> str:
    return f"{name} (id {call_id})" if call_id else name


def late_label(name: str, call_id: str, *, is_error: bool) -> str:
    ending = "failed with this error" if is_error else "finished with this output"
    return f"[Late tool output] The call {describe_call(name, call_id)} was reported as aborted, but later {ending}:"


def left_behind_label(name: str, call_id: str, *, ran: bool | None) -> str:
    found = "may have run" if ran is None else "did run" if ran else "is now known not to have run"
    call = describe_call(name, call_id)
    return f"{LEFT_BEHIND} The call {call} was made in another version of this conversation, and {found}."


def quoted_arguments(arguments: str) -> str:
    return f"Arguments: {arguments}"


def quoted_result(result: str, *, is_error: bool) -> str:
    return f"{'Error' if is_error else 'Result'}: {result}"


def settled_label(name: str, call_id: str, *, ran: bool, corrects: bool = False) -> str:
    found = "did run" if ran else "did not run"
    call = describe_call(name, call_id)
    if corrects:
        return f"[Corrected tool call] This replaces the last report on {call}. It is now known that it {found}:"
    return f"[Settled tool call] The call {call} was reported with an unknown outcome. It is now known that it {found}:"


def background_label(name: str, call_id: str) -> str:
    return f"[Output of the background call {describe_call(name, call_id)}]"


def hosted_call_label(name: str, call_id: str) -> str:
    return f"[Provider's tool] {describe_call(name or 'A tool', call_id)} was called with:"


def hosted_result_label(name: str, call_id: str, *, is_error: bool = False) -> str:
    return f"[Provider's tool] {describe_call(name or 'The call', call_id)} {'failed' if is_error else 'returned'}:"


def agent_label(name: str) -> str:
    return f"[Message from the agent {name}]"


def attachment_label(name: str, call_id: str) -> str:
    return f"[Attached to the output of the call {describe_call(name, call_id)}]"


def note_label(name: str, call_id: str) -> str:
    return f"[The output of the call {describe_call(name, call_id)} is a stand-in for this text]"


def orphan_label(name: str, call_id: str, *, is_error: bool = False) -> str:
    what = "error" if is_error else "output"
    return f"[Earlier tool output] This {what} answers {describe_call(name or 'a call', call_id)}, which is not shown:"


def further_label(name: str, call_id: str, *, is_error: bool) -> str:
    what = "error" if is_error else "output"
    return f"[Further tool output] The call {describe_call(name, call_id)} also has this {what} on record:"
