"""How far a chain of resumed turns has come, folded from its events."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from turnlog.domain.budgets import add_usage
from turnlog.domain.decision import minted_version
from turnlog.domain.errors import UnknownTurn, quoted
from turnlog.domain.results import Event, Usage
from turnlog.services.async_store import AsyncConversation


class Failed(NamedTuple):
    """A call's last failed attempt."""

    attempt: int
    message: str
    seconds_left: float = 0  # of the sleep before the next


@dataclass
class Progress:
    rounds: int = 0
    tool_calls: int = 0
    usage: Usage = field(default_factory=Usage)
    unknown_requests: int = 0
    failures_in_a_row: int = 0  # of requests
    cut: bool = False  # a partial text was stored as the last response
    finish_reason: str | None = None  # of the last response
    turns: int = 1  # as an edit counts them: a note after a response begins another
    rounds_at_input: int = 0
    recoveries: Counter[str] = field(default_factory=Counter)
    escalated: set[str] = field(default_factory=set)
    failed: dict[str, Failed] = field(default_factory=dict)

    def count_request(self, usage: Usage, finish_reason: str | None, *, stored: bool) -> None:
        self.usage = add_usage(self.usage, usage)
        self.unknown_requests += usage.input_tokens is None or usage.output_tokens is None
        self.failures_in_a_row = 0 if stored else self.failures_in_a_row + 1
        if stored:
            self.rounds += 1
            self.finish_reason, self.cut = finish_reason, False

    def count_input(self) -> None:
        self.turns += self.rounds > self.rounds_at_input
        self.rounds_at_input, self.cut = self.rounds, False

    def count_decision(self, scenario: str, action: str) -> None:
        if action == "recover":
            self.recoveries[scenario] += 1
        else:
            self.escalated.add(scenario)


async def read_progress(chat: AsyncConversation, turn_id: str) -> Progress:
    events = await _events_from(chat, turn_id)
    if (origin := events[0].data["origin"]) is not None:
        events = await _events_from(chat, origin)
    return _fold(events, origin or turn_id)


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


def _fold(events: list[Event], origin: str) -> Progress:
    progress, chain = Progress(), {origin}
    now = events[-1].at  # the resumed turn has just begun, so this is the database's time
    for event in events:
        data = event.data
        if event.type == "TurnBegan" and data["origin"] == origin:
            chain.add(data["turn_id"])
        elif event.type == "RetryScheduled" and data["key"] in progress.failed:
            left = (datetime.fromisoformat(data["due_at"]) - now).total_seconds()
            progress.failed[data["key"]] = progress.failed[data["key"]]._replace(seconds_left=left)
        elif data.get("turn_id") in chain:
            _count(progress, event.type, data)
    return progress


def _count(progress: Progress, event_type: str, data: dict[str, Any]) -> None:
    match event_type:
        case "ModelRequestFinished":
            usage = Usage(*[data[name] for name in Usage.__slots__])
            progress.count_request(usage, data["finish_reason"], stored=data["response_id"] is not None)
        case "ToolCallIssued" if not data["hosted"]:
            progress.tool_calls += 1
        case "ToolAttemptFinished" if data["outcome"] == "error":
            progress.failed[data["key"]] = Failed(data["attempt"], data["error"] or "")
        case "MessageAppended" if data["role"] == "user":
            progress.count_input()
        case "MessageAppended" if data["role"] == "model":
            progress.cut = True  # unless the event of its request follows
        case "RecoveryDecided":
            progress.count_decision(data["scenario"], data["action"])
