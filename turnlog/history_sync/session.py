"""A framework that asks a session for its history, and later adds what is new to it.

It adds a response and its outputs after the hooks have stored them, and maybe after a guardrail or a filter has
changed them. So each is stored once, in the form that the framework adds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Generic

from turnlog.domain import jsonio
from turnlog.domain.texts import abort_text
from turnlog.formats import get_format
from turnlog.formats.steps import Output, Stored
from turnlog.history_sync.catching_up import covered_runs, merge_outputs, store_groups
from turnlog.history_sync.codec import HistoryItem, ItemGroup, M
from turnlog.history_sync.log_tail import LogTail
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.projections.transcript.step_page import LoggedStep


class Session(Generic[M]):
    def __init__(self, recorder: HistoryRecorder[M]) -> None:
        self.recorder = recorder
        self.codec = recorder.codec
        self.repeated: Sequence[M] = ()  # input that was added again, since its first request had failed
        self._added_messages: set[int] = set()  # the versions of those in play that the framework has added too
        self._added_outputs: set[str] = set()  # by call id

    @property
    def tail(self) -> LogTail:
        return self.recorder.tail

    def messages(self, limit: int | None, *, sendable: bool) -> list[M]:
        recorder, tail, codec = self.recorder, self.tail, self.codec
        tail.refresh()
        tail.shown(None if limit is None else limit + 1)
        if sendable and not all(call.if_left_behind for call in tail.open_calls):
            tail.client.repair()
            tail.refresh()
            if not all(call.if_left_behind for call in tail.open_calls):
                recorder.require_closed()
        if sendable and recorder.is_for_a_worker:
            recorder.seen = tail.version
        closing = sendable and bool(tail.open_calls)
        newest: list[M] = []
        for step in self._backwards():
            if limit is not None and len(newest) >= limit:
                break
            newest += reversed(codec.messages_of(recorder.in_order(self._closed(step) if closing else step)))
        return newest[:limit][::-1]

    def add(self, messages: Sequence[M]) -> None:
        recorder, tail = self.recorder, self.tail
        tail.look_again()
        groups = self.codec.group(self.codec.items(messages))
        if not any(recorder.is_in_play(step) for step in islice(tail.backwards(), 1)) and self._ends_with(messages):
            self.repeated = messages if groups and groups[-1].role == "user" else self.repeated
            return
        fresh: list[ItemGroup] = []
        for group in groups:
            if group.role == "output" and not any(earlier.calls for earlier in fresh):
                found = recorder.newest_call(group.heads[0].answers)
                step = found[0] if found and recorder.is_in_play(found[0]) else None
            else:
                step = self._counterpart(group)
            if step is None:
                fresh.append(group)
                continue
            outputs = group.heads if group.role == "output" else group.outputs
            in_play = recorder.is_in_play(step)
            merge_outputs(recorder, step, outputs)
            self._added_outputs.update(output.answers for output in outputs)
            if group.role == "model" and in_play and (extra := self._merge_response(step, group.heads)):
                fresh.append(ItemGroup(extra))
        store_groups(recorder, fresh)
        if any(group.role == "user" for group in groups):
            recorder.seen = tail.version

    def withhold(self, *, held: bool, erase: bool) -> None:
        """Take out what was written ahead and never added. The calls' records stay."""
        recorder, tail = self.recorder, self.tail
        tail.look_again()
        step = tail.step_of(next(reversed(recorder.in_play))) if recorder.in_play else None
        if step is None or any(call.state == "waiting" for call in tail.calls(step)):
            return
        # Else a run that paused has added the response, and only the outputs since then are in question.
        whole = held or bool(self._added_messages) or tail.call(step.calls[0].key).issued_in == tail.client.turn_id
        calls = [call for call in tail.calls(step) if call.state != "detached"]
        gone = [c for c in calls if c.call_id not in self._added_outputs and (whole or c.key in recorder.in_play)]
        for call in gone:
            if not call.is_closed:
                recorder.abort(call, "cancelled", "unknown")
        with_calls = {call.message_version for call in calls}
        others = {message.version for message in step.messages if whole} - with_calls - self._added_messages
        stays = {call.message_version for call in calls if call not in gone}
        gone = [tail.call(call.key) for call in gone if call.message_version not in stays]
        outputs = {stored.version for call in gone for stored in tail.outputs(call)}
        dropped = {call.message_version for call in gone}
        recorder.withhold(dict.fromkeys(others | outputs | dropped), erase=erase or (bool(others) and not gone))

    def keep(self, step: LoggedStep) -> None:
        self._added_messages.update(message.version for message in step.messages)
        self._added_outputs.update(call.call_id for call in self.tail.calls(step) if call.is_closed)

    def settle(self) -> None:
        self.recorder.in_play.clear()
        self._added_messages.clear()
        self._added_outputs.clear()

    def pop(self) -> M | None:
        return next(iter(self._cut(1)), None)

    def replace_end(self, end: Sequence[M], messages: Sequence[M]) -> bool:
        groups = self.codec.group(self.codec.items(messages))
        self.tail.refresh()
        if not end or not self._ends_with(end):
            return False
        if self._ends_in_a_compaction(groups) and (steps := self._last_steps(len(end))):
            self._compact(steps, groups)
        else:
            self._cut(len(end))
            store_groups(self.recorder, groups)
        return True

    def clear(self, *, tells: bool = False) -> int | None:
        self.tail.refresh()
        if next(self.tail.backwards(), None) is None:
            return None
        self.tail.client.rewind(0, tells=tells)
        self.tail.refresh()
        return self.tail.page.last_rewind

    def compact_cleared(self, cleared_at: int, messages: Sequence[M]) -> bool:
        groups, tail = self.codec.group(self.codec.items(messages)), self.tail
        tail.refresh()
        if tail.version != cleared_at or tail.page.last_rewind != cleared_at or not self._ends_in_a_compaction(groups):
            return False
        tail.client.rewind(cleared_at - 1, cleared_at, tells=False)
        tail.refresh()
        self._compact([*self._backwards()][::-1], groups)
        return True

    def _backwards(self) -> Iterator[LoggedStep]:
        """Yield the session's steps from the newest. Those that its provider's compaction stands for are not in it."""
        return (step for step in self.tail.backwards() if step.facts.superseded_in != self.codec.format)

    def _ends_in_a_compaction(self, groups: Sequence[ItemGroup]) -> bool:
        last = groups[-1].items[-1:] if groups else []
        return any(atom.kind == "compaction" for atom in self.codec.fingerprint(last))

    def _last_steps(self, count: int) -> list[LoggedStep]:
        """Give the steps that hold the last `count` messages, or none if the first holds earlier ones too."""
        steps = []
        for step in self._backwards():
            steps.append(step)
            if (count := count - len(self.codec.messages_of(step))) <= 0:
                break
        return [] if count else steps[::-1]

    def _compact(self, steps: Sequence[LoggedStep], groups: list[ItemGroup]) -> None:
        """Store a provider's compacted form of the last steps. They stay, for other formats and for a redaction."""
        recorder, codec = self.recorder, self.codec
        covered, later = {step.version for step in steps}, iter(steps)
        while len(groups) > 1 and groups[0].role in ("user", "system"):  # the provider keeps some input as it is
            said = codec.fingerprint(groups[0].items)
            alike = (step for step in later if step.role == groups[0].role)
            if (same := next((step for step in alike if codec.fingerprint(codec.read(step)) == said), None)) is None:
                break
            covered.remove(same.version)
            groups = groups[1:]
        recorder.covers = covered_runs(
            (step.version, step.version in covered or step.facts.superseded_in == codec.format)
            for step in self.tail.shown()
        )
        recorder.seen = self.tail.version  # so the compaction is no part of the response before it
        try:
            store_groups(recorder, groups)
        finally:
            recorder.covers, recorder.seen = [], None

    def _cut(self, count: int) -> list[M]:
        """Rewind the last messages, and give them. What else the rewind takes along is stored again."""
        recorder, tail = self.recorder, self.tail
        tail.refresh()
        held: list[tuple[LoggedStep, list[M]]] = []
        calls: set[str] = set()  # a rewind leaves a call its outputs. So to take one away, the call goes too
        taken = 0
        for step in self._backwards():
            if taken >= count and not calls and step.version < min(other.version for other, _ in held):
                break
            held.append((step, self.codec.messages_of(recorder.in_order(step))))
            taken += len(held[-1][1])
            calls = (calls | {output.call.key for output in step.outputs}) - {slot.key for slot in step.calls}
        if not held:
            return []
        if any(step.role == "summary" for step, _ in held):
            held += [(step, self.codec.messages_of(step)) for step in islice(self._backwards(), len(held), None)]
            self.clear()
        else:
            recorder.rewind(min((step for step, _ in held), key=lambda step: step.version), tells=False)
        messages = [message for _, messages in reversed(held) for message in messages]
        recorder.seen = None
        store_groups(recorder, self.codec.group(self.codec.items(messages[:-count])))
        return messages[-count:]

    def _merge_response(self, step: LoggedStep, heads: Sequence[HistoryItem]) -> list[HistoryItem]:
        """Let a response's messages replace their stored forms where they differ. Gives those that have none."""
        codec = self.codec
        stored = dict(zip((m.version for m in step.messages), codec.read(replace(step, outputs=[])), strict=False))

        def kind(item: HistoryItem) -> object:
            return [*item.calls], codec.plain(item).get("type")

        changed, extra = {}, []
        for head in heads:
            akin = [version for version, item in stored.items() if kind(item) == kind(head)]
            same = [version for version in akin if codec.fingerprint([stored[version]]) == codec.fingerprint([head])]
            if not akin:
                extra.append(head)
                continue
            version = (same or akin)[0]
            del stored[version]
            self._added_messages.add(version)
            if not same:
                changed[version] = head
        self.recorder.revise(changed, erase=True)
        return [head for head in extra if not head.calls]

    def _closed(self, step: LoggedStep) -> LoggedStep:
        """A step with the aborts that the run's input is about to cause."""
        aborts = []
        for call in self.tail.open_calls:
            slot = next((slot for slot in step.calls if slot.key == call.key), None)
            if slot is not None and (closing := call.if_left_behind):
                entry = get_format(slot.format).write_output(slot, abort_text(closing.reason, closing.outcome), True)
                stored = Stored(slot.format, jsonio.dumps(entry.message), self.tail.version + 1)
                aborts.append(Output(slot, stored, is_error=True, built=True))
        order = (*step.facts.order, *range(len(step.outputs), len(step.outputs) + len(aborts)))
        return replace(step, outputs=step.outputs + aborts, facts=replace(step.facts, order=order))

    def _ends_with(self, messages: Sequence[M]) -> bool:
        """Messages that repeat the end of the conversation are a retry."""
        end: list[M] = []
        for step in self._backwards():
            end[:0] = self.codec.messages_of(self.recorder.in_order(step))
            if end[-1:] != [*messages[-1:]] or len(end) >= len(messages):
                break
        return end[-len(messages) :] == [*messages]

    def _counterpart(self, response: ItemGroup) -> LoggedStep | None:
        """Find the stored form of a response, which a filter or a failure may have changed or thinned."""
        recorder, tail, codec = self.recorder, self.tail, self.codec
        calls = set(response.calls)
        if response.role == "model" and not calls and recorder.in_play:
            ahead = tail.step_of(next(reversed(recorder.in_play)))
            stored = [codec.plain(item) for item in codec.read(ahead)] if ahead else []
            return ahead if all(codec.plain(head) in stored for head in response.heads) else None
        spoken = False  # a user has spoken since
        for step in tail.backwards() if calls else ():
            in_play = recorder.is_in_play(step)
            if calls <= {(call.call_id, call.name) for call in tail.calls(step)}:
                return step if in_play or (not spoken and self._is_stored(response, step)) else None
            spoken = spoken or step.role == "user"
            # Input that overtook a response is older than it, and stands after it.
            if spoken and step.role == "model" and step.version <= recorder.first_in_play:
                break
        return None

    def _is_stored(self, response: ItemGroup, step: LoggedStep) -> bool:
        """Some servers number each response's calls from zero. Other arguments or outputs tell of another call."""
        recorder, codec = self.recorder, self.codec
        stored: list[HistoryItem] = codec.read(step)
        answered = {call.call_id: call for call in self.tail.calls(step) if call.state == "answered"}
        return set(codec.fingerprint(head for head in response.heads if head.calls)) <= set(
            codec.fingerprint(stored)
        ) and all(
            recorder.outputs.has_output(answered[output.answers], output)
            for output in response.outputs
            if output.answers in answered
        )
