"""Running under the turn of a worker's handler, where an integration would otherwise begin its own.

The input is in the log already, and a resumed turn may hold the open calls of the last response. Those that may have
begun are closed here. For the others, the integration *replays* that response: it gives the stored one to its
framework, as if the model had just answered. The framework then runs the tools as usual, and each claim says whether
its tool is still to run.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from turnlog.client.async_conversation import AsyncTurn
from turnlog.client.conversation import Conversation, Turn
from turnlog.client.worker import handled_turn
from turnlog.domain.errors import ConfigurationError, TurnEnded, TurnInProgress, UnknownConversation
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.projections.transcript.step_page import LoggedCall, LoggedStep


class Adoption:
    """What the runs under one handler's turn share."""

    def __init__(self, turn: Turn) -> None:
        waiting = [call for call in turn.open_calls if call.state == "waiting"]
        self.approved = {call.key for call in waiting if call.approved}
        self._undecided = {call.key for call in waiting} - self.approved
        self._inherited = {call.key for call in turn.open_calls if call.turn_id == turn.id}  # from a turn cut short
        self._to_replay = self._inherited | self.approved
        self._one_run = threading.Lock()

    @contextmanager
    def one_run(self) -> Iterator[None]:
        if not self._one_run.acquire(blocking=False):
            raise TurnInProgress("Another run is using this worker's turn. Give an inner agent its own conversation.")
        try:
            yield
        finally:
            self._one_run.release()

    def begin(self, recorder: HistoryRecorder[Any]) -> None:
        """Close the inherited calls whose tools may have begun. The store asks their reconcilers first."""
        recorder.is_for_a_worker = True
        recorder.unasked |= self._undecided
        for call in self._open(recorder):
            if call.key in self._inherited and call.key not in recorder.claimed and self._may_have_begun(call):
                recorder.abort(call, "hanging", "unknown")

    def response(self, recorder: HistoryRecorder[Any]) -> LoggedStep | None:
        """The response to replay, unless that has been done."""
        return next((recorder.tail.step_of(call.key) for call in self._open(recorder)), None)

    def note_replay(self) -> None:
        self._to_replay = set()

    def require_replay(self, recorder: HistoryRecorder[Any]) -> None:
        """Refuse a request that would abort the calls that the turn was to run."""
        if calls := self._open(recorder):
            raise ConfigurationError(
                f"The call {calls[0].key} of {calls[0].name} is still to run, and this run would go on without it. "
                'See "Under a worker" in the framework\'s guide.'
            )

    def _open(self, recorder: HistoryRecorder[Any]) -> list[LoggedCall]:
        return [call for call in recorder.tail.open_calls if call.key in self._to_replay] if self._to_replay else []

    def _may_have_begun(self, call: LoggedCall) -> bool:
        if call.state == "waiting" and (call.claimed or call.key in self.approved):  # it has paused, or was asked about
            return False
        return not _cannot_have_begun(call)


_adoptions: WeakKeyDictionary[Turn, Adoption] = WeakKeyDictionary()


def adoption_of(turn: Turn) -> Adoption:
    return _adoptions.get(turn) or _adoptions.setdefault(turn, Adoption(turn))


def is_turn_of(turn: AsyncTurn, chat: Conversation) -> bool:
    """A task may outlive its handler. Another store object may be on the same database, or on another."""
    own = turn._sync
    if own.conversation_id != chat.id or (own._lease.has_ended and not own.leaving):
        return False
    try:
        return own._identity == chat._identity or chat.info().turn_id == own.id
    except UnknownConversation:
        return False


def refuse_a_workers_turn(chat: Conversation, framework: str) -> None:
    """For an integration that cannot replay a response. It would only hear that the conversation is busy."""
    if (turn := handled_turn.get()) is not None and turn._sync._identity == chat._identity and is_turn_of(turn, chat):
        raise ConfigurationError(f"The {framework} integration cannot run under a worker's turn. It begins its own.")


def hand_over_if_asked(turn: Turn, recorder: HistoryRecorder[Any], *, is_tool: bool) -> None:
    """Call this before a request or a tool. If the worker is stopping, it leaves the turn and raises.

    A tool may still start beside one that is running, since frameworks answer an error by cancelling its siblings.
    So may one of a response whose calls the next worker would have to report as unknown.
    """
    if not turn.leaving:
        return
    require_not_handed_over(turn)
    recorder.tail.refresh()
    for call in recorder.tail.open_calls:
        if call.state == "running" or (is_tool and not _cannot_have_begun(call)):
            return
    turn.leave()
    require_not_handed_over(turn)


def require_not_handed_over(turn: Turn) -> None:
    """A framework may take that error for a tool's, and offer it as the call's output."""
    if turn.leaving and turn._lease.has_ended:
        raise TurnEnded(f"Turn {turn.id} was handed over, because its worker is stopping. The next worker goes on.")


def _cannot_have_begun(call: LoggedCall) -> bool:
    return call.if_left_behind is not None and call.if_left_behind.outcome == "not_run"
