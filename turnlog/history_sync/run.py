"""One run's dealings with one conversation. An integration's hooks call it, and parallel tools may share it.

| The framework | It calls |
|---|---|
| holds a history of its own | `open` as a run starts, `before_model`, and `after_run` |
| asks a session for its history | `messages`, `add`, `pop` and `clear` |
| either, around its tools | `write_ahead`, `claim`, and then `record` or `pause` |
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from turnlog.domain.errors import UnknownCall, quoted
from turnlog.formats.steps import Step
from turnlog.history_sync.amendments import amend
from turnlog.history_sync.codec import Codec, HistoryItem, M
from turnlog.history_sync.history import Edits, HeldHistory
from turnlog.history_sync.log_edits import Exchange
from turnlog.history_sync.log_tail import LogTail
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.history_sync.session import Session
from turnlog.projections.transcript.step_page import LoggedCall, LoggedStep

P = ParamSpec("P")
R = TypeVar("R")


def locked(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    @functools.wraps(method)
    def holding(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with self.lock:
            return method(self, *args, **kwargs)

    return holding


class HistorySync(Generic[M]):
    def __init__(self, tail: LogTail, codec: Codec[M]) -> None:
        self.codec = codec
        self.lock = threading.RLock()
        self.recorder = HistoryRecorder(tail, codec)
        self._history = HeldHistory(self.recorder)
        self._session = Session(self.recorder)
        self._paused: set[str] = set()

    @property
    def tail(self) -> LogTail:
        return self.recorder.tail

    @property
    def edits(self) -> Edits:
        """What it means that a history lacks the log's last steps."""
        return self._history.edits

    @edits.setter
    def edits(self, edits: Edits) -> None:
        self._history.edits = edits

    @property
    def lacks_edits(self) -> bool:
        """Whether the log has been edited since the history was last mended."""
        return self._history.lacks_edits

    @property
    def repeated(self) -> Sequence[M]:
        """The input that `add` has taken for a retry, and not stored again."""
        return self._session.repeated

    @locked
    def open(self, history: Sequence[M], *, whole: bool = False) -> Sequence[M]:
        """Restore what a run's history lacks. Its new input is not stored yet, as the framework may redact it.

        Like `before_model`, it returns the very object that it was given if there is nothing to mend.
        """
        return self._history.open(history, whole=whole)

    @locked
    def before_model(self, history: Sequence[M], *, whole: bool = False) -> Sequence[M]:
        """Store what is new, and return the history with one output for each call.

        Only the history's end is looked at. Ask for the `whole` of one whose owner may not have kept earlier mends.
        """
        return self._history.before_model(history, whole=whole)

    @locked
    def up_to(self, history: Sequence[M], step: LoggedStep) -> list[M]:
        """Restore a history as far as a stored response, and end it there, without that response's outputs."""
        return self._history.up_to(history, step)

    @locked
    def after_run(self, history: Sequence[M]) -> None:
        """Store the end of a run."""
        self._history.store(history)

    @locked
    def with_edits(self, history: Sequence[M]) -> Sequence[M]:
        """Give the history with the log's edits, such as the one that a provider's refusal has just caused."""
        self.tail.refresh()
        return self._history.with_edits(history)

    @locked
    def forget_edits(self) -> None:
        """Note that the framework has not kept the last mended history, so the next one needs the log's edits again."""
        self._history.forget_edits()

    @locked
    def require_no_removal(self) -> None:
        """Raise if the conversation was erased under this run, or a redaction has ended its turn."""
        self.tail.look_again()
        self.recorder.check_removals()

    @locked
    def exchanges(self, history: Sequence[M]) -> list[Exchange]:
        """Give what the log's edits since the last look put in the place of a history's items."""
        self.require_no_removal()
        return self._history.exchanges(history)[1] if self._history.lacks_edits else []

    @locked
    def messages(self, limit: int | None = None, *, sendable: bool = False) -> list[M]:
        """Give the conversation, or its last `limit` messages.

        A `sendable` one is for a run whose input is still to be added. It has the aborts that this input will cause.
        """
        return self._session.messages(limit, sendable=sendable)

    @locked
    def add(self, messages: Sequence[M]) -> None:
        """Store the messages that follow the conversation's end. Of what was written ahead, theirs is the last word."""
        self._session.add(messages)

    @locked
    def withhold(self, *, held: bool = False, erase: bool = False) -> None:
        """Take out of the transcript what the last response wrote ahead and the framework chose not to `add`.

        `held` says that the framework added nothing of it before a pause either. With `erase` it leaves the log too.
        """
        self._session.withhold(held=held, erase=erase)

    @locked
    def keep(self, step: LoggedStep) -> None:
        """Note that an earlier run has added this response and its outputs so far, so that `withhold` spares them."""
        self._session.keep(step)

    @locked
    def settle(self) -> None:
        """Note that a model is about to read the responses so far, so that nothing may replace them any more."""
        self._session.settle()

    @locked
    def pop(self) -> M | None:
        """Rewind the conversation by one message, and return it."""
        return self._session.pop()

    @locked
    def replace_end(self, end: Sequence[M], messages: Sequence[M]) -> bool:
        """Put messages in the place of the conversation's `end`. Says False, and does nothing, if it ends otherwise."""
        return self._session.replace_end(end, messages)

    @locked
    def clear(self, *, tells: bool = False) -> int | None:
        """Start over, and give the version of that rewind unless there was nothing to clear.

        If it `tells`, this is a branch from the start, and the model is told of the acts that leave.
        """
        return self._session.clear(tells=tells)

    @locked
    def compact_cleared(self, cleared_at: int, messages: Sequence[M]) -> bool:
        """Take messages that directly follow `clear`, and end in a provider's compaction, as one of what was cleared.

        Says False, and does nothing, for any others.
        """
        return self._session.compact_cleared(cleared_at, messages)

    @locked
    def write_ahead(
        self,
        response: Sequence[M],
        waiting: Collection[str] = (),
        *,
        approvals: Collection[str] = (),
        started: Collection[str] = (),
        watched: bool = True,
    ) -> list[str]:
        """Store a response if it has calls, and give their keys. Text alone is left until the framework accepts it.

        `waiting` has the ids of the calls that may need a person, and `approvals` those among them that surely do.
        The others count as approved only if a run pauses before they are claimed. `started` has those to claim at
        once. `watched` promises that no tool can run unclaimed.
        """
        recorder, items = self.recorder, self.codec.items(response)
        has_calls = any(item.calls for item in items)
        # Under a turn nobody else can make calls, and the append is refused if the turn has ended.
        if not (has_calls and self.tail.client.turn_id) or self._history.has_unused_response or self.tail.open_calls:
            recorder.require_turn()
            self._history.drop_unused_response()
        if not has_calls:
            return []
        recorder.close_calls()
        ids = {call.key: call.call_id or call.name for call in recorder.write_ahead(items, waiting, watched=watched)}
        for key, call_id in ids.items():
            self._history.wrote_ahead(key)
            if call_id not in approvals:
                recorder.unasked.add(key)
            if call_id in started:
                recorder.claim(key)
        return [*ids]

    @locked
    def claim(
        self, call_id: str, history: Sequence[M] | None = None, was_asked: Callable[[], bool] = lambda: True
    ) -> tuple[str, M | None]:
        """Claim the newest call with an id. Gives its key, and its stored output if the tool must not run.

        With the run's `history`, the call is that of its last response with this id, which is stored if need be.
        For a call that has waited through a pause, `was_asked` says whether a person has decided this very call.
        """
        call = self._history.just_issued(call_id, history or ()) or self._look_up(call_id, history)
        key, unasked = call.key, self.recorder.unasked
        has_begun = isinstance(call, LoggedCall) and call.claimed
        if call.state == "waiting" and not (has_begun or key in unasked or was_asked()):
            unasked.add(key)
        return key, None if self.claim_key(key) else self._stored_output(self.tail.call(key))

    @locked
    def claim_key(self, key: str) -> bool:
        """Claim a call by its key, and say whether its tool may run."""
        claimed = self.recorder.claim(key)
        self._history.tool_starts(spared=not claimed)
        return claimed

    @locked
    def record(self, key: str, output: M | HistoryItem) -> None:
        """Store the output that a tool has just given."""
        self.recorder.finished(key, output if isinstance(output, HistoryItem) else self.codec.split(output)[0])

    @locked
    def amend(self, replaced: Sequence[M], removed: Sequence[M] = (), history: Sequence[M] = ()) -> None:
        """Put messages in the place of the stored ones with their ids, and take others out. The old text is erased.

        The `history` before the change shows which response an output belongs to. Without it, that is the newest.
        """
        self.tail.look_again()
        amend(self.recorder, *map(self.codec.items, (replaced, removed, history)))

    def pause(self, key: str) -> None:
        """Let a claimed call wait, if the run ends without its output and without an error."""
        self._paused.add(key)

    @locked
    def finish(self) -> None:
        """End a run that raised nothing."""
        if self._paused:
            self.tail.refresh()
            self.recorder.release(self._paused)
            self._paused.clear()

    @locked
    def resume(self) -> None:
        """Note that the framework has paused and goes on, while the lease was held throughout."""
        self.finish()
        self.recorder.unasked.clear()

    def _look_up(self, call_id: str, history: Sequence[M] | None) -> LoggedCall:
        self.require_no_removal()
        step = self._step_with(call_id, history)
        calls = [call for call in self.tail.calls(step) if call.call_id == call_id] if step else []
        if not calls:
            raise UnknownCall(f"No stored response holds the call {quoted(call_id)}, so its tool does not run.")
        return next((call for call in calls if call.key not in self.recorder.claimed), calls[-1])

    def _step_with(self, call_id: str, history: Sequence[M] | None) -> Step | None:
        if history is not None:
            return self._history.response_with(call_id, history)
        found = self.recorder.newest_call(call_id)
        return found[0] if found else None

    def _stored_output(self, call: LoggedCall) -> M:
        step = self.tail.step_of(call.key)
        outputs = self.codec.read(step) if step else []
        found = next((item for item in outputs if item.role == "output" and item.answers == call.call_id), None)
        if found is None:
            raise UnknownCall(f"The call {quoted(call.call_id)} has left the conversation, so its tool does not run.")
        return self.codec.join([found])[0]
