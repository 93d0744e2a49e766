"""What every integration does to the log: write calls ahead, claim them, record their outputs, and close them."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic

from turnlog.domain import jsonio
from turnlog.domain.errors import (
    AlreadyAborted,
    AlreadyAnswered,
    LimitExceeded,
    TurnEnded,
    Unavailable,
    UnknownCall,
    UnknownConversation,
    VersionConflict,
)
from turnlog.domain.events import Outcome, Reason
from turnlog.domain.tool_calls import OPEN
from turnlog.history_sync.codec import Words
from turnlog.formats.steps import Step
from turnlog.history_sync.codec import Codec, Fingerprint, HistoryItem, ItemGroup, M, could_have_been, fingerprint_of
from turnlog.history_sync.log_tail import LogTail, ViewedCall

logger = logging.getLogger("turnlog")

# Begins the id of a response whose tools cannot have run unclaimed. Only its calls are ever reported as not run.
_WATCHED = "watched_"
_BATCH = 200  # groups in one append


class HistoryRecorder(Generic[M]):
    """One run's writes to one conversation. Each leaves `tail` up to date."""

    def __init__(self, tail: LogTail, codec: Codec[M]) -> None:
        self.tail = tail
        self.codec = codec
        self.seen: int | None = None  # the version that the model's next response answers
        self._last_message: int | None = None
        self.claimed: set[str] = set()  # by this run
        # The calls that this run made, claimed or answered, with their messages' versions.
        self.in_play: dict[str, int] = {}

    def write_alone(self) -> None:
        """Raise `VersionConflict` in place of storing a message, if another writer stores one from now on."""
        self._last_message = self.tail.last_message

    def require_turn(self) -> None:
        """Stop a run whose turn was taken away, before its framework saves anything over its successor's work."""
        self.tail.catch_up()
        turn_id = self.tail.client.turn_id
        if turn_id is not None and self.tail.turn_id != turn_id:
            raise TurnEnded(f"Turn {turn_id} has ended, so this run stops. The outputs of its tools are kept.")

    def require_uncancelled(self) -> None:
        if (turn_id := self.tail.client.turn_id) in self.tail.cancelled:
            raise TurnEnded(f"Turn {turn_id} was cancelled, so this run stops. The outputs of its tools are kept.")

    def read(self, step: Step) -> list[HistoryItem]:
        return self.codec.read(self.in_order(step))

    def in_order(self, step: Step) -> Step:
        if len(step.outputs) < 2:
            return step
        return replace(step, outputs=self.codec.order(step, self.tail.outputs_as_sent(step)))

    def write_ahead(self, response: Sequence[HistoryItem], waiting: Collection[str], *, watched: bool) -> Step:
        """Store a response before any of its tools runs. `waiting` names the calls that may need a person."""
        response_id = (_WATCHED if watched else "resp_") + secrets.token_hex(8)
        self._append(self.codec.write(response), response_id=response_id, based_on=self.seen, waiting=[*waiting])
        step = next(step for step in self.tail.backwards() if step.role == "model")
        self.in_play |= {slot.key: step.version for slot in step.calls}
        return step

    def is_in_play(self, step: Step) -> bool:
        """Say whether a response is still being answered, so that the framework may yet change it."""
        return any(call.key in self.in_play or call.state in OPEN for call in self.tail.calls(step))

    @property
    def first_in_play(self) -> int:
        """No response before this version is in play."""
        versions = [*self.in_play.values(), *(call.issued.message_version for call in self.tail.open_calls)]
        return min(versions, default=self.tail.version)

    def merge_outputs(self, step: Step, outputs: Sequence[HistoryItem]) -> None:
        """Take the framework's outputs for a response. While that is in play, they replace those that differ."""
        in_play = self.is_in_play(step)
        differing = self.take_outputs(step, outputs)
        if in_play:
            self.revise({call.outputs[-1].version: output for call, output in differing}, erase=True)

    def merge_response(self, step: Step, response: HistoryItem) -> None:
        """Take the framework's form of a response in play. Changed arguments are an edit, and stay on record."""
        codec, current = self.codec, self.tail.current(step)
        if current is None or len(current.messages) > 1 or not self.is_in_play(current):
            return
        stored = codec.read(current)[0]
        before, after = codec.fingerprint([stored]), codec.fingerprint([response])
        if before != after and [*stored.calls] == [*response.calls]:
            self.revise({step.version: response}, erase=any(isinstance(atom, Words) for atom in {*before} - {*after}))

    def revise(self, changes: Mapping[int, HistoryItem | None], *, erase: bool = False) -> None:
        """Put items, or nothing, in the place of the messages with these versions. `erase` deletes the old text."""
        if changes:
            written = {version: item and self.codec.write([item])[0] for version, item in changes.items()}
            self.tail.client.replace(written, erase=erase)
            self.tail.catch_up()

    def store(self, groups: Sequence[ItemGroup], *, waiting: bool = True) -> None:
        """Store what no hook saw first. Calls that the last group leaves open wait for a person if `waiting`."""
        batch: list[ItemGroup] = []
        reason: Reason | None = None
        for group, following in zip(groups, [*groups[1:], None], strict=False):
            if group.role == "output":
                self._store_apart(group.heads[0])
                continue
            batch.append(group)
            answer = group is groups[0] and group.role == "model"
            if following and following.role != "output" and not (answer or group.unanswered or len(batch) >= _BATCH):
                continue
            self.close_calls(reason)
            self._store_batch(batch, self.seen if answer else None, waiting=waiting or following is not None)
            batch, reason = [], "hanging"

    def take_outputs(self, step: Step, outputs: Sequence[HistoryItem]) -> list[tuple[ViewedCall, HistoryItem]]:
        """Record the outputs that no tool hook saw. Gives those that differ from their call's stored one."""
        calls, strange = self.tail.calls(step), []
        for output in outputs:
            same = (call for call in calls if call.call_id == output.answers and self.has_output(call, output, step))
            if call := next(same, None):
                calls.remove(call)
            else:
                strange.append(output)
        differing = []
        for output in strange:
            if call := next((call for call in calls if call.call_id == output.answers), None):
                calls.remove(call)
                if not call.is_closed or not (call.has_result or output.failed):
                    self.record(call.key, output)
                elif call.state == "answered":
                    differing.append((call, output))
            else:
                self._store_apart(output)
        return differing

    def has_output(self, call: ViewedCall, output: HistoryItem, step: Step | None = None) -> bool:
        """Say whether the log has this output of a call: as it was stored, or as an edit shows it in its step."""
        fingerprint = self.codec.fingerprint([output])
        for stored in call.outputs:
            said = fingerprint_of(stored.format, jsonio.loads(stored.json))
            if said == fingerprint or (stored.version in self.tail.redacted and could_have_been(said, fingerprint)):
                return True
        return bool(call.outputs) and step is not None and fingerprint in self._shown_outputs(step, call)

    def claim(self, key: str) -> bool:
        """Say whether the tool may run. If not, the call is closed, and `tail` has its output."""
        if key in self.claimed and self.tail.call(key).state == "running":
            return True  # the framework is retrying a tool that raised
        try:
            self.tail.client.start(key)
        except (AlreadyAnswered, AlreadyAborted):
            self.require_turn()
            return False
        except Unavailable as error:
            raise Unavailable(f"Call {key} could not be claimed, so its tool does not run. {error.detail}") from error
        self.claimed.add(key)
        self.tail.catch_up()
        self.in_play[key] = self.tail.call(key).issued.message_version
        return True

    def record(self, key: str, output: HistoryItem) -> None:
        """Store a call's output. After an abort it is kept as late."""
        call = self.tail.call(key)
        if call.state in OPEN:
            self.in_play[key] = call.issued.message_version
        self.tail.client.append(self.codec.write([output]), self.codec.format, response_id=call.issued.response_id)
        self.require_turn()

    def finished(self, key: str, output: HistoryItem) -> None:
        """Record what a tool has just returned. If the store is away, the framework keeps it and offers it again."""
        try:
            self.record(key, output)
        except Unavailable as error:
            logger.warning("The output of call %s is not stored yet: %s", key, error.detail)

    def newest_call(self, call_id: str) -> tuple[Step, ViewedCall] | None:
        """Find the newest call with an id in the conversation as it now stands."""
        tail = self.tail
        for looked, step in enumerate(tail.backwards() if call_id else (), 1):
            if calls := [call for call in tail.calls(step) if call.call_id == call_id]:
                # Where one response repeats an id, its calls are taken in order.
                return step, next((c for c in calls if not c.is_closed and c.key not in self.claimed), calls[-1])
            if looked == _BATCH and not self._was_issued(call_id):
                break
        return None

    def verdict(self, call: ViewedCall) -> tuple[Reason, Outcome] | None:
        """How `close_calls` ends an open call. None for one that another worker is running."""
        watched = call.issued.response_id.startswith(_WATCHED)
        outcome: Outcome = "not_run" if watched and not call.claimed else "unknown"
        if call.state == "waiting":
            return "replaced", outcome
        turn_id = self.tail.client.turn_id
        return ("cancelled", outcome) if turn_id is not None and call.turn_id == turn_id else None

    def close_calls(self, reason: Reason | None = None) -> None:
        """Abort the open calls that the conversation is about to leave behind."""
        for call in self.tail.open_calls:
            if verdict := self.verdict(call):
                self.abort(call, reason or verdict[0], verdict[1])

    def abort(self, call: ViewedCall, reason: Reason, outcome: Outcome) -> None:
        self.tail.client.abort(call.key, reason, may_have_run=outcome == "unknown")
        self.tail.catch_up()

    def require_closed(self) -> None:
        if self.tail.open_calls:
            self.tail.client.transcript(self.codec.format)  # raises CallsOpen, with the calls

    def rewind(self, step: Step) -> None:
        """Take a step, and all that was stored after it, out of the conversation."""
        self.tail.client.rewind(step.version - 1, self.tail.version)
        self.tail.catch_up()

    def release(self, keys: Collection[str]) -> None:
        """Let calls that paused after they were claimed wait, so that the turn's end does not abort them."""
        for call in self.tail.open_calls:
            if call.key in keys and call.state == "running":
                self.tail.client.release(call.key)
        self.tail.catch_up()

    def stop(self, text: str) -> None:
        """If the turn was cancelled, keep the text that its model had written so far."""
        tail = self.tail
        tail.catch_up()
        if tail.turn_id != tail.client.turn_id or tail.turn_id not in tail.cancelled:
            return
        for call in tail.open_calls:
            if (verdict := self.verdict(call)) and verdict[1] == "unknown" and not call.claimed:
                self.abort(call, "stopped", "unknown")  # or the turn's end would say that it did not run
        if text.strip() and not tail.open_calls:
            self._append([{"role": "assistant", "content": text}], "openai-chat", based_on=self.seen, partial=True)

    def _store_batch(self, batch: list[ItemGroup], based_on: int | None, *, waiting: bool) -> None:
        """Store groups in one commit, or in several if the store's limits do not allow that."""
        awaited = [id for id, _ in batch[-1].unanswered] if waiting else []
        messages = self.codec.write([item for group in batch for item in group.items])
        try:
            self._append(messages, waiting=awaited, based_on=based_on)
        except LimitExceeded:
            if len(batch) > 1:
                self._store_batch(batch[: len(batch) // 2], based_on, waiting=waiting)
                self._store_batch(batch[len(batch) // 2 :], None, waiting=waiting)
            elif batch[0].outputs:
                self._store_batch([ItemGroup(batch[0].heads)], based_on, waiting=waiting)
                self.take_outputs(next(s for s in self.tail.backwards() if s.role == "model"), batch[0].outputs)
            else:
                raise

    def _store_apart(self, output: HistoryItem) -> None:
        if found := self.newest_call(output.answers):
            if not self.has_output(found[1], output, found[0]):
                self.record(found[1].key, output)
        elif (note := self.codec.note(output)) is not None:
            self._append([note], "openai-chat")

    def _append(self, messages: list[Any], format: str | None = None, **options: Any) -> None:
        tail = self.tail
        if self._last_message is not None:
            if self._last_message != tail.last_message:
                raise VersionConflict("Another writer has added a message.")
            options["expected_version"] = tail.version
        version = tail.client.append(messages, format or self.codec.format, **options)
        tail.catch_up()
        if self._last_message is not None and tail.version == version:
            self._last_message = tail.last_message

    def _shown_outputs(self, step: Step, call: ViewedCall) -> list[Fingerprint]:
        current = self.tail.current(step)
        items = self.codec.read(current) if current else []
        return [self.codec.fingerprint([p]) for p in items if p.role == "output" and p.answers == call.call_id]

    def _was_issued(self, call_id: str) -> bool:
        try:
            self.tail.client.call(call_id)
        except (UnknownCall, UnknownConversation):
            return False
        return True
