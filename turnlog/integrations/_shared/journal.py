"""What every integration does to the log: write calls ahead, claim them, record their outputs, and close them."""

from __future__ import annotations

import functools
import logging
import secrets
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from turnlog.client.store import Conversation, Participant, Turn
from turnlog.domain.commands import FormatName
from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, TurnEnded, Unavailable
from turnlog.domain.events import Outcome, Reason
from turnlog.domain.limits import Limits
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats import get_format
from turnlog.formats.steps import Step
from turnlog.integrations._shared.view import View, stored
from turnlog.services.operations.writes import read_entries

logger = logging.getLogger("turnlog")

P = ParamSpec("P")
R = TypeVar("R")

# Begins the id of a response whose tools cannot have run unclaimed. Only its calls are ever reported as not run.
_WATCHED = "watched_"
_BATCH = 200


def locked(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    @functools.wraps(method)
    def holding(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with self.lock:
            return method(self, *args, **kwargs)

    return holding


class Journal:
    """One run's dealings with one conversation. Parallel tools share it. Each write leaves `view` up to date."""

    def __init__(self, chat: Conversation, turn: Turn | None, format: FormatName, view: View) -> None:
        self.chat = chat
        self.turn = turn
        self.format = format
        self.view = view
        self.lock = threading.RLock()
        self.seen: int | None = None  # the version that the model's next response answers
        self.claimed: set[str] = set()
        self.paused: set[str] = set()  # calls that are to wait if the run ends without their outputs

    @property
    def writer(self) -> Participant:
        return self.turn or self.chat

    @locked
    def refresh(self) -> None:
        self.view.catch_up(self.chat)

    @locked
    def require_turn(self) -> None:
        """Stop a run whose turn was taken away, before its framework saves anything over its successor's work."""
        self.refresh()
        holder = self.view.state.turn
        if self.turn is not None and (holder is None or holder.id != self.turn.id):
            raise TurnEnded(f"Turn {self.turn.id} has ended, so this run stops. The outputs of its tools are kept.")

    @locked
    def write_ahead(self, response: Sequence[Any], waiting: Collection[str], *, watched: bool) -> Step:
        """Store a response before any of its tools runs. `waiting` names the calls that may need a person."""
        self.close_calls()
        response_id = (_WATCHED if watched else "resp_") + secrets.token_hex(8)
        self.writer.append(response, self.format, response_id=response_id, based_on=self.seen, waiting=[*waiting])
        self.refresh()
        return next(step for step in reversed(self.view.steps) if step.role == "model")

    @locked
    def add(self, messages: Sequence[Any]) -> None:
        """Store messages that no hook saw first. Calls that they leave open at the end wait for a person."""
        entries = [read_entries(self.format, [message], Limits())[0][0] for message in messages]
        spans = get_format(self.format).spans_messages
        batch: list[Any] = []
        awaited: list[str] = []
        previous, answers = None, False

        def flush() -> None:
            if batch:
                self.writer.append(batch, self.format, waiting=awaited, based_on=self.seen if answers else None)
                self.refresh()
                batch.clear()
                awaited.clear()

        for message, entry in zip(messages, entries, strict=True):
            if entry.role == "output" and entry.call_id in awaited:
                awaited.remove(entry.call_id)
            elif entry.role == "output":
                flush()
                call = self.newest_call(entry.call_id)
                self.writer.append([message], self.format, response_id=call.response_id if call else None)
                self.refresh()
                continue
            elif not (spans and entry.role == previous == "model"):
                if awaited or len(batch) >= _BATCH or (answers and entry.role != "model"):
                    flush()
                if not batch:
                    self.close_calls(None if previous is None else "hanging")
                    answers = entry.role == "model" and previous is None
            batch.append(message)
            awaited += [c.call_id for c in entry.calls if c.call_id and not c.hosted and not c.background]
            previous = entry.role
        flush()

    @locked
    def claim(self, key: str) -> bool:
        """Say whether the tool may run. If not, the call is closed, and `view` has its output."""
        if key in self.claimed and self.call(key).closed_at is None:
            return True  # the framework is retrying a tool that raised
        try:
            self.writer.start(key)
        except (AlreadyAnswered, AlreadyAborted):
            self.require_turn()
            return False
        except Unavailable as error:
            if "does not run" in error.detail:
                raise
            raise Unavailable(f"{error.detail} The call is not claimed, so its tool does not run.") from error
        self.claimed.add(key)
        self.refresh()
        return True

    @locked
    def record(self, key: str, output: Any) -> None:
        """Store a call's output message. After an abort it is kept as late."""
        self.writer.append([output], self.format, response_id=self.call(key).response_id)
        self.require_turn()

    def finished(self, key: str, output: Any) -> None:
        """Record what a tool has just returned. If the store is away, the framework keeps it and offers it again."""
        try:
            self.record(key, output)
        except Unavailable as error:
            logger.warning("The output of call %s is not stored yet: %s", key, error.detail)

    @locked
    def call(self, key: str) -> CallRecord:
        if key not in self.view.state.changed:
            self.refresh()
        return self.view.state.changed[key]

    @locked
    def newest_call(self, call_id: str) -> CallRecord | None:
        calls = (call for step in reversed(self.view.steps) for call in self.view.calls(step))
        return next((call for call in calls if call.call_id == call_id), None)

    def verdict(self, call: CallRecord) -> tuple[Reason, Outcome] | None:
        """How `close_calls` ends an open call. None for one that another worker is running."""
        outcome: Outcome = "not_run" if call.response_id.startswith(_WATCHED) and not call.claimed else "unknown"
        if call.state == "waiting":
            return "replaced", outcome
        return ("cancelled", outcome) if self.turn is not None and call.turn_id == self.turn.id else None

    @locked
    def close_calls(self, reason: Reason | None = None) -> None:
        """Abort the open calls that the conversation is about to leave behind."""
        calls = self.view.state.open_calls
        for call in calls:
            if verdict := self.verdict(call):
                if verdict[1] == "unknown" and call.claims and not call.claimed:
                    self.writer.start(call.key)  # or the store would tell the model that the tool did not run
                self.writer.abort(call.key, reason or verdict[0])
        if calls:
            self.refresh()

    @locked
    def require_closed(self) -> None:
        if self.view.state.open_calls:
            self.chat.transcript(self.format)  # raises CallsOpen, with the calls

    @locked
    def rewind(self, step: Step) -> None:
        """Take a step, and all that was stored after it, out of the conversation."""
        self.writer.rewind(step.version - 1, expected_version=self.view.state.version)
        self.refresh()

    @locked
    def finish(self) -> None:
        """End a run that raised nothing."""
        self._keep_paused()
        self.view = View()  # the old one is lent again, and a tool may outlive its run

    def _keep_paused(self) -> None:
        """Let the calls that paused after they were claimed wait, so that the turn's end does not abort them.

        A claim cannot be given back. So their response is rewound and stored again, with the outputs that it has.
        """
        if not self.paused:
            return
        self.refresh()
        keys = [call.key for call in self.view.state.open_calls if call.key in self.paused and call.state != "waiting"]
        step = self.view.step_of(keys[0]) if keys else None
        if step is not None and not any(s.version > step.version and s.messages for s in self.view.steps):
            messages = stored(step)
            self.rewind(step)
            self.add(messages)
