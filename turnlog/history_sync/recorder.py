"""What every integration does to the log: write calls ahead, claim them, record their outputs, and close them."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from typing import Any, Generic

from turnlog.domain import results as r
from turnlog.domain.errors import (
    AlreadyAborted,
    AlreadyAnswered,
    NotFound,
    TurnEnded,
    Unavailable,
    UnknownCall,
    UnknownConversation,
    VersionConflict,
)
from turnlog.domain.events import Outcome, Reason
from turnlog.domain.ids import minted_version
from turnlog.domain.repair_scopes import WATCHED
from turnlog.domain.tool_calls import OPEN
from turnlog.formats.steps import Step
from turnlog.history_sync.codec import Codec, HistoryItem, M
from turnlog.history_sync.log_tail import LogTail
from turnlog.history_sync.output_forms import OutputForms
from turnlog.history_sync.removals import require_no_removal
from turnlog.projections.transcript.step_page import LoggedCall, LoggedStep

logger = logging.getLogger("turnlog")

_NEAR = 200  # steps that are looked through for a call, before the store is asked whether it exists


class HistoryRecorder(Generic[M]):
    """One run's writes to one conversation. Each tells `tail` what it has changed."""

    def __init__(self, tail: LogTail, codec: Codec[M]) -> None:
        self.tail = tail
        self.codec = codec
        self.outputs = OutputForms(tail, codec)
        self.seen: int | None = None  # the version that the model's next response answers
        self.unread_after: int | None = None  # no response that is caught up with has seen the notices after this
        self.covers: list[tuple[int, int]] = []  # see `Append.covers`, for a compaction that `store_groups` is given
        self.unasked: set[str] = set()  # the calls that this run made, which wait only in case a person is asked
        self.is_for_a_worker = False  # the run brings no input, and answers the log as it stands
        self._alone_since: int | None = None
        self.own_redaction = 0  # the version after this run last overwrote text itself
        self.claimed: dict[str, r.Call] = {}  # by this run
        self.in_play: dict[str, None] = {}  # the keys of the calls that this run made, claimed or answered, in order
        # The calls of the response that was last written ahead, and what its items said then.
        self._issued: list[r.Call] = []
        self._issued_by: list[object] = []

    def write_alone(self, version: int) -> None:
        """Raise `VersionConflict` in place of storing a message, if another writer has stored one after a version."""
        self._alone_since = version

    def require_turn(self) -> None:
        """Stop a run whose turn was taken away, before its framework saves anything over its successor's work."""
        self.tail.look_again()
        self.check_turn()

    def check_turn(self) -> None:
        if (turn_id := self.tail.client.turn_id) is None:
            return
        self.check_removals()
        if self.tail.last_read.turn_id != turn_id:
            raise TurnEnded(f"Turn {turn_id} has ended, so this run stops. The outputs of its tools are kept.")

    def check_removals(self) -> None:
        if not self.tail.is_behind:
            require_no_removal(self.tail)

    def require_uncancelled(self) -> None:
        if (turn_id := self.tail.client.turn_id) in self.tail.last_read.cancelled:
            raise TurnEnded(f"Turn {turn_id} was cancelled, so this run stops. The outputs of its tools are kept.")

    def read(self, step: LoggedStep) -> list[HistoryItem]:
        return self.codec.read(self.in_order(step))

    def in_order(self, step: LoggedStep) -> LoggedStep:
        """Put a step's outputs in the order in which the framework sends them."""
        if len(step.outputs) < 2:
            return step
        return replace(step, outputs=self.codec.order(step, [step.outputs[place] for place in step.facts.order]))

    def write_ahead(self, response: Sequence[HistoryItem], waiting: Collection[str], *, watched: bool) -> list[r.Call]:
        """Store a response before any of its tools runs, and give its calls. `waiting` may need a person."""
        response_id = (WATCHED if watched else "resp_") + secrets.token_hex(8)
        messages = self.codec.write(response)
        with self._naming_removals():
            result = self.append(messages, response_id=response_id, based_on=self.seen, waiting=[*waiting])
        ids = {id for item in response for id in (*dict(item.calls), *item.background)}  # not those of hosted tools
        self._issued = [call for call in _issued_in(result) if (call.call_id or call.name) in ids]
        self._issued_by = [self._identity(item) for item in response if item.calls]
        self.in_play |= dict.fromkeys(call.key for call in self._issued)
        return self._issued

    def just_issued(self, call_id: str, response: HistoryItem) -> r.Call | None:
        """Find an unclaimed call with no read: this run wrote this very response ahead, and nobody else has written."""
        calls = [call for call in self._issued if (call.call_id or call.name) == call_id]
        if len(calls) != 1 or (call := calls[0]).key in self.claimed or not self.tail.is_behind:
            return None
        is_unread = self.tail.last_read.version < _version_of(call.key)
        return call if is_unread and self._identity(response) in self._issued_by else None

    def is_in_play(self, step: Step) -> bool:
        """Say whether a response is still being answered, so that the framework may yet change it."""
        return any(call.key in self.in_play or call.state in OPEN for call in self.tail.calls(step))

    @property
    def first_in_play(self) -> int:
        """No response before this version is in play."""
        versions = [*map(_version_of, self.in_play), *(call.message_version for call in self.tail.open_calls)]
        return min(versions, default=self.tail.version)

    def revise(self, changes: Mapping[int, HistoryItem], *, erase: bool) -> None:
        """Store the framework's later form of messages. What a guardrail or a redaction has changed stays so."""
        protected = self.tail.page.protected if changes else {}
        written = {
            version: self.codec.write([item])[0] for version, item in changes.items() if version not in protected
        }
        self.replace(written, erase=erase, revision=True)

    def withhold(self, changes: Mapping[int, HistoryItem | None], *, erase: bool) -> None:
        """Put items, or nothing, in the place of the messages with these versions, as a guardrail does."""
        self.replace({version: item and self.codec.write([item])[0] for version, item in changes.items()}, erase=erase)

    def replace(self, messages: Mapping[int, Any], *, erase: bool = False, revision: bool = False) -> None:
        if messages:
            version = self.tail.client.replace(messages, erase=erase, revision=revision)
            self.own_redaction = version if erase else self.own_redaction
            self.tail.refresh()

    def claim(self, key: str) -> bool:
        """Say whether the tool may run. If not, the call is closed, and `tail` has its output."""
        if key in self.claimed and self.tail.call(key).state == "running":
            return True  # the framework is retrying a tool that raised
        try:
            with self._naming_removals():
                call = self.tail.client.start(key, unasked=key in self.unasked)
        except (AlreadyAnswered, AlreadyAborted):
            self.tail.refresh()
            self.check_turn()
            return False
        except Unavailable as error:
            raise Unavailable(f"Call {key} could not be claimed, so its tool does not run. {error.detail}") from error
        self.claimed[key], self.in_play[key] = call, None
        self.tail.wrote(_version_of(call.claim_id or ""), 1)
        return True

    def record(self, key: str, output: HistoryItem) -> None:
        """Store a call's output. After an abort it is kept as late."""
        call = self.claimed.get(key) or self.tail.call(key)
        if call.state in OPEN:
            self.in_play[key] = None
        is_renamed = output.answers != (call.call_id or call.name)  # by a transcript
        step = self.tail.home_of(key) if is_renamed else None
        format = self.codec.format if step is None else step.original.messages[0].format
        message = (
            self.outputs.as_output_of(self.tail.call(key), output, format) if step else self.codec.write([output])[0]
        )
        with self._naming_removals():
            self._send([message], format, response_id=call.response_id)
        self.check_turn()  # an output is taken even from a turn that has ended

    def finished(self, key: str, output: HistoryItem) -> None:
        """Record what a tool has just returned. If the store is away, the framework keeps it and offers it again."""
        try:
            self.record(key, output)
        except Unavailable as error:
            logger.warning("The output of call %s is not stored yet: %s", key, error.detail)

    def newest_call(self, call_id: str) -> tuple[LoggedStep, LoggedCall] | None:
        """Find the newest call with an id in the conversation as it now stands."""
        tail = self.tail
        for looked, step in enumerate(tail.backwards() if call_id else (), 1):
            if calls := [call for call in tail.calls(step) if call.call_id == call_id]:
                # Where one response repeats an id, its calls are taken in order.
                return step, next((c for c in calls if not c.is_closed and c.key not in self.claimed), calls[-1])
            if looked == _NEAR and not self._was_issued(call_id):
                break
        return None

    def close_calls(self, reason: Reason | None = None, *, waiting: bool = True) -> None:
        """Abort the open calls that the conversation is about to leave behind."""
        for call in self.tail.open_calls:
            if (closing := call.if_left_behind) and (waiting or call.state != "waiting"):
                self.abort(call, reason or closing.reason, closing.outcome)

    def pass_over(self, steps: Sequence[Step]) -> None:
        """Abort the calls of these steps that a list has gone on without."""
        keys = {slot.key for step in steps for slot in step.calls}
        for call in self.tail.open_calls:
            if call.key in keys and (closing := call.if_passed_over):
                self.abort(call, closing.reason, closing.outcome)

    def abort(self, call: LoggedCall, reason: Reason, outcome: Outcome) -> None:
        self.tail.client.abort(call.key, reason, may_have_run=outcome == "unknown")
        self.tail.refresh()

    def require_closed(self) -> None:
        if self.tail.open_calls:
            self.tail.client.transcript(self.codec.format)  # raises CallsOpen, with the calls

    def rewind(self, step: Step, expected_version: int | None = None, *, tells: bool = True) -> list[LoggedStep]:
        """Take a step, and all that was stored after it, out of the conversation. Gives the notices that this adds."""
        version = expected_version or self.tail.version
        self.tail.client.rewind(step.version - 1, version, tells=tells)
        self.tail.refresh()
        added = takewhile(lambda step: step.version > version, self.tail.backwards())
        return [step for step in added if step.is_left_call][::-1]

    def release(self, keys: Collection[str]) -> None:
        """Let calls that paused after they were claimed wait, so that the turn's end does not abort them."""
        for call in self.tail.open_calls:
            if call.key in keys and call.state == "running":
                self.tail.client.release(call.key)
                self.unasked.discard(call.key)
        self.tail.refresh()

    def stop(self, text: str) -> None:
        """If the turn was cancelled, keep the text that its model had written so far."""
        tail = self.tail
        tail.refresh()
        if (turn_id := tail.page.turn_id) != tail.client.turn_id or turn_id not in tail.page.cancelled:
            return
        for call in tail.open_calls:
            if call.if_left_behind and call.if_left_behind.outcome == "unknown" and not call.claimed:
                self.abort(call, "stopped", "unknown")  # or the turn's end would say that it did not run
        if text.strip() and not tail.open_calls:
            self.append([{"role": "assistant", "content": text}], "openai-chat", based_on=self.seen, partial=True)

    def append(self, messages: list[Any], format: str | None = None, **options: Any) -> r.AppendResult:
        tail = self.tail
        if self._alone_since is not None:
            if any(held.version > self._alone_since for step in tail.last_read.steps for held in step.messages):
                raise VersionConflict("Another writer has added a message.")
            options["expected_version"] = tail.version
        result = self._send(messages, format or self.codec.format, **options)
        if self._alone_since is not None:
            self._alone_since = result.version
        return result

    def _send(self, messages: list[Any], format: str, **options: Any) -> r.AppendResult:
        result = self.tail.client.append(messages, format, **options)
        if all(status == "recorded" for status in result.outputs):
            events = len(messages) + len(_issued_in(result))
            self.tail.wrote(result.version, events, has_open_calls=bool(result.open_calls))
        else:
            self.tail.refresh()
        return result

    @contextmanager
    def _naming_removals(self) -> Iterator[None]:
        """The store refuses a write of a turn that is gone, but does not say that a removal was the cause."""
        try:
            yield
        except (TurnEnded, NotFound):
            self.tail.refresh()
            self.check_removals()
            raise

    def _identity(self, response: HistoryItem) -> object:
        return response.id, [*response.calls], self.codec.fingerprint([response])

    def _was_issued(self, call_id: str) -> bool:
        try:
            self.tail.client.call(call_id)
        except (UnknownCall, UnknownConversation):
            return False
        return True


def _version_of(id: str) -> int:
    return minted_version(id) or 0


def _issued_in(result: r.AppendResult) -> list[r.Call]:
    """The calls of an append's last response that still need an output, in their order."""
    calls = [call for call in (*result.open_calls, *result.detached) if call.response_id == result.response_id]
    return sorted(calls, key=lambda call: _version_of(call.key))
