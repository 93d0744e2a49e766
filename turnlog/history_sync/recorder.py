"""What every integration does to the log: write calls ahead, claim them, record their outputs, and close them."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby, takewhile
from operator import itemgetter
from typing import Any, Generic

from turnlog.domain import results as r
from turnlog.domain import texts
from turnlog.domain.errors import (
    AlreadyAborted,
    AlreadyAnswered,
    LimitExceeded,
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
from turnlog.formats import get_format
from turnlog.formats.conversion import joined_text
from turnlog.formats.fingerprint import Atom, Fingerprint
from turnlog.formats.parts import Media, Text
from turnlog.formats.steps import Step
from turnlog.history_sync.codec import Codec, HistoryItem, ItemGroup, M, fingerprint_of
from turnlog.history_sync.log_tail import LogTail
from turnlog.history_sync.removals import require_no_removal
from turnlog.projections.transcript.step_page import LoggedCall, LoggedStep

logger = logging.getLogger("turnlog")

_BATCH = 200  # groups in one append


class HistoryRecorder(Generic[M]):
    """One run's writes to one conversation. Each tells `tail` what it has changed."""

    def __init__(self, tail: LogTail, codec: Codec[M]) -> None:
        self.tail = tail
        self.codec = codec
        self.seen: int | None = None  # the version that the model's next response answers
        self.unread_after: int | None = None  # no response that `store` is given has seen the notices after this
        self.covers: list[tuple[int, int]] = []  # see `Append.covers`, for a compaction that `store` is given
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
            result = self._append(messages, response_id=response_id, based_on=self.seen, waiting=[*waiting])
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

    def merge_outputs(self, step: LoggedStep, outputs: Sequence[HistoryItem]) -> None:
        """Take the framework's outputs for a response. While that is in play, they replace those that differ."""
        in_play = self.is_in_play(step)
        differing = self.take_outputs([step], outputs)
        if in_play:
            self.revise({self.tail.outputs(call)[-1].version: output for call, output in differing}, erase=True)

    def merge_response(self, step: Step, response: HistoryItem) -> None:
        """Take the framework's form of a response in play. Changed arguments are an edit, and stay on record."""
        codec, current = self.codec, self.tail.current(step)
        if current is None or len(current.messages) > 1 or not self.is_in_play(current):
            return
        stored = codec.read(current)[0]
        before, after = codec.fingerprint([stored]), codec.fingerprint([response])
        if before != after and [*stored.calls] == [*response.calls]:
            self.revise({step.version: response}, erase=any(atom.kind == "text" for atom in {*before} - {*after}))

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

    def store(self, groups: Sequence[ItemGroup], *, waiting: bool = True) -> None:
        """Store what no hook saw first. Calls that the last group leaves open wait for a person if `waiting`."""
        batch: list[ItemGroup] = []
        reason: Reason | None = None
        for group, following in zip(groups, [*groups[1:], None], strict=False):
            if group.role == "output":
                self._store_apart(group.heads[0])
                continue
            batch.append(group)
            # An append has one `based_on`, so a response that needs it goes alone.
            answer = group is groups[0] and group.role == "model" and (self.seen, self.unread_after) != (None, None)
            if following and following.role != "output" and not (answer or group.unanswered or len(batch) >= _BATCH):
                continue
            # A user's message replaces the calls that wait. Only a framework's may have run without a claim.
            self.close_calls(reason, waiting=waiting or reason is not None or batch[0].role != "user")
            if not any(each.role == "model" for each in batch):
                self.unread_after = None  # this input stands after the notices, and no response may overtake it
            based_on = self.unread_after or (self.seen if answer else None)
            self._store_batch(batch, based_on, waiting=waiting or following is not None)
            batch, reason = [], "hanging"

    def take_outputs(
        self, steps: Sequence[LoggedStep], outputs: Sequence[HistoryItem], response: ItemGroup | None = None
    ) -> list[tuple[LoggedCall, HistoryItem]]:
        """Record the outputs that no tool hook saw. Gives those that differ from their call's stored one."""
        free, strange = self._calls_by_id(steps, response), []
        for output in outputs:
            calls = free.get(output.answers, [])
            if call := next((call for call in calls if self.has_output(call, output)), None):
                calls.remove(call)
            elif not output.stand_in:
                strange.append(output)
        differing = []
        for output in strange:
            if not free.get(output.answers):
                self._store_apart(output)
            elif not (call := free[output.answers].pop(0)).is_closed or not (call.has_result or output.failed):
                self.record(call.key, output)
            elif call.state == "answered" and self.tail.outputs(call):
                differing.append((call, output))
        return differing

    def has_output(self, call: LoggedCall, output: HistoryItem) -> bool:
        """Say whether an output is one that the log has for a call, or one that a transcript has given in its place."""
        stored = self.tail.outputs(call)
        if any(self.codec.is_same(output, each) for each in stored):
            return True
        atoms = self.codec.fingerprint([output])
        if any(atoms == fingerprint_of(each) for each in stored):
            return True
        if stored and atoms[-1:] == (Atom("text", texts.SHORTENED),):
            return True
        if (step := self.tail.home_of(call.key)) is None:
            return False
        if atoms == (Atom("text", texts.IN_BACKGROUND),) and step.slot_of(call.key).detached:
            return True
        page = self.tail.page
        if any(each.version in page.overwritten and each.version in page.protected for each in stored):
            return True  # nothing shows what it said, so it is known by its call
        return bool(stored) and atoms in self._outputs_as_sent(step, call)

    def as_output_of(self, call: LoggedCall, output: HistoryItem, format: str) -> Any:
        """Write an output as a message in another format, or under the id that its call has in the log."""
        if format == self.codec.format and output.answers == call.call_id:
            return self.codec.write([output])[0]
        step, target, parts = self.tail.home_of(call.key), get_format(format), self.portable(output, format)
        assert step is not None
        slot = step.slot_of(call.key)
        has_files = target.media_in_outputs and any(isinstance(part, Media) for part in parts)
        return target.output_message(
            slot, [*map(target.encode, parts)] if has_files else joined_text(parts), output.failed
        )

    def portable(self, item: HistoryItem, format: str) -> list[Text | Media]:
        parts = get_format(self.codec.format).portable(self.codec.plain(item))
        return [part for part in parts if isinstance(part, Text | Media) and get_format(format).encode(part)]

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
        message = self.as_output_of(self.tail.call(key), output, format) if step else self.codec.write([output])[0]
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
            if looked == _BATCH and not self._was_issued(call_id):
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
            self._append([{"role": "assistant", "content": text}], "openai-chat", based_on=self.seen, partial=True)

    def _store_batch(self, batch: list[ItemGroup], based_on: int | None, *, waiting: bool) -> None:
        """Store groups in one commit, or in several if the store's limits do not allow that."""
        awaited = [id for id, _ in batch[-1].unanswered] if waiting else []
        messages = self.codec.write([item for group in batch for item in group.items])
        compacts = self.covers and any(
            atom.kind == "compaction" for g in batch for atom in self.codec.fingerprint(g.heads)
        )
        options: dict[str, Any] = {"covers": self.covers} if compacts else {}
        try:
            self._append(messages, waiting=awaited, based_on=based_on, **options)
        except LimitExceeded:
            if len(batch) > 1:
                self._store_batch(batch[: len(batch) // 2], based_on, waiting=waiting)
                self._store_batch(batch[len(batch) // 2 :], None, waiting=waiting)
            elif batch[0].outputs:
                self._store_batch([ItemGroup(batch[0].heads)], based_on, waiting=waiting)
                self.take_outputs([next(s for s in self.tail.backwards() if s.role == "model")], batch[0].outputs)
            else:
                raise

    def _store_apart(self, output: HistoryItem) -> None:
        if found := self.newest_call(output.answers):
            if not self.has_output(found[1], output):
                self.record(found[1].key, output)
        elif (note := self.codec.note(output)) is not None:
            self._append([note], "openai-chat")
            self.tail.refresh()  # the framework does not have this note

    def _append(self, messages: list[Any], format: str | None = None, **options: Any) -> r.AppendResult:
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

    def _calls_by_id(self, steps: Sequence[LoggedStep], response: ItemGroup | None) -> dict[str, list[LoggedCall]]:
        """Give the calls of these steps under the ids that a response has for them. A transcript may change ids."""
        forms = [step if step.messages else step.original for step in steps]
        calls = [call for form in forms for call in self.tail.calls(form)]
        given = response.calls if response else []
        found: dict[str, list[LoggedCall]] = {}
        known = {call.call_id for call in calls}
        for place, (id, name) in enumerate(given) if any(id not in known for id, _ in given) else ():
            # A transcript keeps the calls' order. It may leave some out, or else change a name too.
            is_whole = len(calls) == len(given) - place
            if call := next((call for call in calls if is_whole or call.name == name), None):
                found.setdefault(id, []).append(call)
                calls.remove(call)
        for call in calls:
            found.setdefault(call.call_id, []).append(call)
        return found

    def _outputs_as_sent(self, step: LoggedStep, call: LoggedCall) -> Iterator[Fingerprint]:
        for state in (state for state in (step, *step.earlier) if state.messages):
            for group in (group for items in self.codec.forms(state) for group in self.codec.group(items)):
                own = {id for id, calls in self._calls_by_id([step], group).items() if call in calls}
                yield from (self.codec.fingerprint([output]) for output in group.outputs if output.answers in own)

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


def covered_runs(steps: Iterable[tuple[int, bool]]) -> list[tuple[int, int]]:
    """Make `Append.covers` of each step's version, and whether the compaction stands for that step."""
    runs = (list(run) for is_covered, run in groupby(sorted(steps), key=itemgetter(1)) if is_covered)
    return [(run[0][0], run[-1][0]) for run in runs]
