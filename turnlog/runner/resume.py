"""Reading from the log where a chain of resumed turns stands."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from turnlog.client.async_conversation import AsyncConversation
from turnlog.domain.errors import UnknownTurn, quoted
from turnlog.domain.finish_reasons import ending
from turnlog.domain.ids import minted_version
from turnlog.domain.results import Event, Usage
from turnlog.formats import get_format
from turnlog.runner.messages import visible_text
from turnlog.runner.progress import FailedAttempt, PendingRecovery, Progress
from turnlog.runner.providers.base import Provider
from turnlog.runner.recovery_rules import OF_A_PROVIDER, RecoveryDecision, note_text


async def read_progress(chat: AsyncConversation, turn_id: str, provider: Provider) -> Progress:
    """The progress as it stands for the provider that is to go on."""
    events = await _events_from(chat, turn_id)
    if (origin := events[0].data["origin"]) is not None:
        events = await _events_from(chat, origin)
    return _ProgressReader(origin or turn_id).read(events, provider)


async def last_turn(chat: AsyncConversation) -> str:
    """Name the conversation's newest turn, reading its log from the end."""
    info, reach = await chat.info(), 32
    while info.turn_id is None:
        for event in reversed(await chat.events(after=max(0, info.version - reach))):
            if event.type in ("TurnBegan", "TurnEnded"):
                return str(event.data["turn_id"])
        if reach >= info.version:
            raise UnknownTurn(f"The conversation {quoted(chat.id)} has had no turn.")
        reach *= 8
    return info.turn_id


async def _events_from(chat: AsyncConversation, turn_id: str) -> list[Event]:
    version = minted_version(turn_id)
    events = await chat.events(after=version - 1) if version else []
    if not events or events[0].type != "TurnBegan" or events[0].data["turn_id"] != turn_id:
        raise UnknownTurn(f"This conversation has no turn {quoted(turn_id)}.")
    return events


def stored_output(data: dict[str, Any]) -> Any:
    """The output in an event's message."""
    return get_format(data["format"]).read(data["message"])[0].content


def _is_input_from_outside(event: Event) -> bool:
    data = event.data
    return event.type == "MessageAppended" and data["role"] == "user" and not (data["turn_id"] or data["notice"])


class _ProgressReader:
    def __init__(self, origin: str) -> None:
        self._origin, self._chain = origin, {origin}
        self._progress = Progress()
        self._arguments: dict[int, list[str]] = {}  # of the calls in the message at each version
        self._open: dict[str, dict[str, Any]] = {}  # the chain's open calls as they were issued, without its jobs
        self._asked: tuple[str, str] | None = None  # the provider and the model of the last request

    def read(self, events: list[Event], provider: Provider) -> Progress:
        now = events[-1].at  # the resumed turn has just begun, so this is the database's time
        failed = self._progress.failed
        for event in events:
            data = event.data
            if event.type == "TurnBegan" and data["origin"] == self._origin:
                self._chain.add(data["turn_id"])
            elif event.type == "TurnBegan" and data["turn_id"] != self._origin:
                self._progress.pending_recoveries, self._progress.looping = {}, None  # the conversation has moved on
            elif event.type == "RetryScheduled" and data["key"] in failed:
                left = (datetime.fromisoformat(data["due_at"]) - now).total_seconds()
                failed[data["key"]] = failed[data["key"]]._replace(seconds_left=left)
            elif _is_input_from_outside(event):  # it wants an answer, however the last response has ended
                self._progress.finish_reason, self._progress.cut = None, False
            elif event.type == "ToolCallDetached":
                self._open.pop(data["key"], None)
            elif data.get("turn_id") in self._chain:
                self._count(event)
            elif event.type in ("ToolOutputRecorded", "ToolCallAborted") and data["key"] in self._open:
                self._close(event)
        self._turn_to(provider.name, provider.model)
        return self._progress

    def _turn_to(self, provider: str, model: str) -> None:
        if self._asked not in (None, (provider, model)):
            self._progress.renew_attempts(OF_A_PROVIDER)
        self._asked = (provider, model)

    def _count(self, event: Event) -> None:
        progress, data = self._progress, event.data
        match event.type:
            case "ModelRequestFinished":
                self._turn_to(data["provider"], data["model"])
                usage = Usage(*[data[name] for name in Usage.__slots__])
                # A response that a filter stopped is a round too, although it left no message.
                was_refused = data["outcome"] == "ok" and ending(data["finish_reason"]) == "refusal"
                progress.count_request(usage, data["finish_reason"], stored=was_refused or bool(data["response_id"]))
            case "ToolCallIssued" if not data["hosted"]:
                progress.tool_calls += 1
                if data["state"] != "detached":
                    self._open[data["key"]] = data
            case "ToolAttemptFinished" if data["outcome"] == "error":
                progress.failed[data["key"]] = FailedAttempt(data["attempt"], data["error"] or "")
            case "MessageAppended" if data["role"] == "user":
                progress.count_input()
                text = visible_text(data["format"], data["message"])
                progress.pending_recoveries = {
                    s: pending
                    for s, pending in progress.pending_recoveries.items()
                    if not text.startswith(note_text(s, ()))
                }
            case "MessageAppended" if data["role"] == "model":
                progress.cut = True  # unless the event of its request follows
                entries = get_format(data["format"]).read(data["message"])
                self._arguments[event.version] = [call.arguments for entry in entries for call in entry.calls]
            case "RecoveryDecided":
                steps = tuple(data["steps"])
                progress.count_decision(
                    RecoveryDecision(data["scenario"], data["action"], data["attempts"], data["reason"], steps)
                )
            case "TurnEnded" if not self._open:  # with a call still open, no recovery step can have begun
                progress.pending_recoveries = {
                    scenario: PendingRecovery(pending.decision, notes_only=True)
                    for scenario, pending in progress.pending_recoveries.items()
                    if pending.decision.action == "recover"
                }

    def _close(self, event: Event) -> None:
        data, call = event.data, self._open.pop(event.data["key"])
        if event.type == "ToolOutputRecorded":
            output, failed = stored_output(data), data["is_error"]
        elif self._is_failure(call, data["reason"]):
            output, failed = data["text"], True
        else:
            return
        arguments = self._arguments[call["message_version"]][call["position"]]
        self._progress.count_result(call["key"], call["name"], arguments, output, failed=failed)

    def _is_failure(self, call: dict[str, Any], reason: str) -> bool:
        """Bad arguments, a policy's refusal and a timeout are failures. A person's refusal is none."""
        if reason == "cancelled":
            return call["key"] in self._progress.failed
        return reason == "invalid_arguments" or (reason == "denied" and call["state"] != "waiting")
