"""Reconciling a whole history, which its owner holds: what the log lacks is stored, and what it lacks is restored."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from itertools import takewhile
from typing import Generic

from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, Conflict
from turnlog.domain.texts import abort_text
from turnlog.formats.steps import Step
from turnlog.history_sync.alignment import Aligner, Alignment
from turnlog.history_sync.codec import HistoryItem, ItemGroup, M, could_have_been
from turnlog.history_sync.log_tail import LogTail
from turnlog.history_sync.recorder import HistoryRecorder


class Edits(Enum):
    """What it means that a history lacks the log's last steps. Those of a run that broke off are always restored."""

    RESTORE = auto()  # nothing: whoever keeps the history may have lost them
    FOLLOW = auto()  # an edit, since the framework saves each step itself. The log is rewound
    FOLLOW_TEXT = auto()  # an edit, unless a tool ran in them: no lease shows that their run was saved


class HeldHistory(Generic[M]):
    def __init__(self, recorder: HistoryRecorder[M]) -> None:
        self.recorder = recorder
        self.codec = recorder.codec
        self.edits = Edits.RESTORE
        self._restored = False  # a run is given the log's end once. What it drops after that, it means to drop
        self._spared = False  # a tool did not run, because its call was closed
        self._ahead: Step | None = None  # the response written ahead, until the framework is seen to have it

    @property
    def tail(self) -> LogTail:
        return self.recorder.tail

    def open(self, history: Sequence[M], *, whole: bool) -> Sequence[M]:
        self._restored = self._spared = False
        found, seen = self._align(history, whole=whole)
        missing = self._lost(found)
        unstored = self._without_retry(found, missing)
        while unstored and unstored[-1].role != "model":
            unstored.pop()
        self._store_and_close(unstored)
        restored = self._read(missing)
        return self._mended(history, found, [*found.known, *restored, *self._news(found, missing, seen), *found.new])

    def before_model(self, history: Sequence[M], *, whole: bool) -> Sequence[M]:
        found, seen = self._align(history, whole=whole)
        self.recorder.require_uncancelled()
        missing = []
        if not self._restored:
            resumes = self._spared or not found.new
            if resumes:  # a replay of answered calls may be an edit, but a late approval is none
                self._refuse_stale(found, self._present(found.missing), AlreadyAborted)
            missing, seen = self._lost(found), self.tail.version
            if resumes:
                self._refuse_stale(found, missing, AlreadyAnswered)
        self._store_and_close(self._without_retry(found, missing))
        restored = self._read(missing)
        return self._mended(history, found, [*found.known, *restored, *found.new, *self._news(found, missing, seen)])

    def store(self, history: Sequence[M]) -> None:
        found, _ = self._align(history)
        unstored = self._without_retry(found, [])
        # Input that came with a pause must not replace the calls that wait.
        if not self.tail.open_calls or any(group.role == "model" for group in unstored):
            self.recorder.store(unstored)
        self._ahead = None

    def sync(self, history: Sequence[M], profile: str | None, based_on: int | None) -> None:
        """Make the conversation say what a caller's list says, apart from what that caller can only have lost."""
        recorder, tail = self.recorder, self.tail
        if tail.open_calls:
            tail.client.repair()
            tail.catch_up()
        recorder.write_alone()
        aligner = Aligner(self.codec, tail, profile)
        found = aligner.align(history, exact=True)
        changed = {}
        for group, step in found.steps.items():
            for call, output in recorder.take_outputs(step, [item for item in group.outputs if not item.stand_in]):
                if self.codec.fingerprint([output]) not in aligner.sent and not tail.is_erased(
                    call.outputs[-1].version
                ):
                    changed[call.outputs[-1].version] = output
            if group.role == "system" and (current := tail.current(step)):
                said, stored = self.codec.fingerprint(group.heads), self.codec.fingerprint(self.codec.read(current))
                if said != stored and not (tail.is_redacted(step) and could_have_been(stored, said)):
                    changed[step.version] = group.heads[0]
        recorder.revise(changed)
        missing = self._present(found.missing)
        # A list that holds the log's last message, and then the same words again, means them twice.
        unstored = self._without_retry(found, missing) if missing else found.new
        if unstored and unstored[0] is found.new[0] and self._branches(found, missing, aligner):
            recorder.rewind(next(step for step in found.missing if self.codec.owns(step)))
        elif based_on is not None:
            recorder.seen = min(based_on, tail.version)
        elif missing and not any(step.role == "model" for step in missing):
            recorder.seen = missing[0].version - 1
        if unstored and (last := found.last_response) in found.steps:
            for call in tail.calls(found.steps[last]):
                if call.state == "issued" and call.turn_id is None:  # the caller has gone on without its output
                    recorder.abort(call, "hanging", "unknown")
        recorder.store(unstored, waiting=False)

    def with_replacements(self, history: Sequence[M]) -> Sequence[M]:
        tail, codec = self.tail, self.codec
        tail.catch_up()
        tail.extend(whole=True)
        said = {step.version: step for step in tail.said}
        edited = {
            codec.stored_id(step): step for step in tail.steps if _texts(step) != _texts(said.get(step.version, step))
        }
        items = codec.items(history)
        new: dict[HistoryItem, HistoryItem] = {}
        for group in codec.group(items):
            if group.id is not None and group.id in edited:
                head, *outputs = codec.read(edited[group.id])
                now = {output.answers: output for output in outputs}
                pairs = [(group.heads[0], head), *((old, now.get(old.answers, old)) for old in group.outputs)]
                new |= {old: item for old, item in pairs if codec.plain(old) != codec.plain(item)}
        return codec.join([new.get(item, item) for item in items]) if new else history

    def wrote_ahead(self, step: Step) -> None:
        self._ahead = step if self._restored else None  # a session says by itself what it keeps

    def tool_starts(self, *, spared: bool) -> None:
        self._ahead = None
        self._spared = self._spared or spared

    def drop_unused_response(self) -> None:
        """Rewind a response that was written ahead, if the framework threw it away and asked again."""
        step, self._ahead = self._ahead, None
        if step is not None and not any(call.is_closed for call in self.tail.calls(step)):
            self.recorder.rewind(step)

    def response_with(self, call_id: str, history: Sequence[M]) -> Step | None:
        """Find the history's last response with a call in the log, and store it first if it is not there."""
        items = (item for message in reversed(history) for item in self.codec.split(message))
        response = next((item for item in items if call_id in dict(item.calls)), None)
        if response is None:
            return None
        step = self._find(ItemGroup([response]))
        ahead = self._ahead is not None and step is not None and step.version == self._ahead.version
        if step is not None and ahead and all(call.call_id != call_id for call in self.tail.calls(step)):
            self.recorder.rewind(step)  # the framework has edited its calls
            step = None
        if step is None:
            self.store(history)
            return self._find(ItemGroup([response]))
        self.recorder.merge_response(step, response)
        return step

    def _align(self, history: Sequence[M], *, whole: bool = False) -> tuple[Alignment, int]:
        """Align the history, and take in the outputs of its last stored response. Also gives what the run has read."""
        recorder = self.recorder
        recorder.require_turn()
        seen = self.tail.version if recorder.seen is None else recorder.seen
        found = Aligner(self.codec, self.tail).align(history, whole=whole)
        for group in [group for group in (*found.known, *found.new) if group.role == "model"][-1:]:
            group.outputs = [output for output in group.outputs if not output.stand_in]
        if (last := found.last_response) is not None and last.calls and (step := self._step(found, last)):
            recorder.merge_response(step, last.heads[0])
            recorder.merge_outputs(step, last.outputs)
        return found, seen

    def _lost(self, found: Alignment) -> list[Step]:
        """Rewind the steps that the framework dropped on purpose. Gives those to restore."""
        self._restored = True
        tail = self.tail
        if not found.known:
            return list(tail.steps)
        own = [step for step in self._present(found.missing) if self.codec.owns(step)]
        if own and self.edits is not Edits.RESTORE:
            doubted = own if self.edits is Edits.FOLLOW_TEXT else own[-1:]
            if tail.last_death < own[-1].version and not any(c.claimed for s in doubted for c in tail.calls(s)):
                self.recorder.rewind(own[0])
        return self._present(found.missing)

    def _present(self, steps: Sequence[Step]) -> list[Step]:
        return [current for step in steps if (current := self.tail.current(step))]

    def _branches(self, found: Alignment, missing: list[Step], aligner: Aligner[M]) -> bool:
        """Say whether a list's new end stands in place of the log's, and does not merely follow it."""
        own = [step for step in missing if self.codec.owns(step) and step.role != "system"]
        if found.gap:
            return True
        if not own or aligner.broke_off(own) or self.tail.last_death > own[-1].version:
            return False
        if own[0].role == "model":  # the caller may have lost an answer, and then has none in its place
            return any(group.role == "model" for group in found.new)
        return found.new[0].role != "model" or any(step.role == "model" for step in own)

    def _refuse_stale(self, found: Alignment, missing: list[Step], error: type[Conflict]) -> None:
        answers, last = [step for step in missing if step.role == "model"], found.last_response
        if answers and not answers[-1].calls and last and last.calls and (step := self._step(found, last)):
            state = "aborted" if error is AlreadyAborted else "answered"
            if any(call.state == state for call in self.tail.calls(step)):
                raise error(
                    f"The calls that this run resumes were {state}, and the conversation has moved on. "
                    "No tool was run again. Send a new message."
                )

    def _without_retry(self, found: Alignment, missing: list[Step]) -> list[ItemGroup]:
        """Give the groups to store. A user message that equals the log's last, which is unanswered, is a retry."""
        last = next(self.tail.backwards(), None)
        if not found.new or last is None or last.role != "user":
            return list(found.new)
        aligner = Aligner(self.codec, self.tail)
        if not aligner.alike(found.new[0], last):
            return list(found.new)
        if missing:
            missing.pop()
        elif found.known and aligner.alike(found.known[-1], last):
            found.known.pop()
        return found.new[1:]

    def _store_and_close(self, groups: list[ItemGroup]) -> None:
        recorder = self.recorder
        recorder.store(groups)
        recorder.close_calls("hanging" if any(group.role == "model" for group in groups) else None)
        recorder.require_closed()
        self._ahead = None

    def _read(self, steps: Sequence[Step]) -> list[ItemGroup]:
        return [group for step in self._present(steps) for group in self.codec.group(self.recorder.read(step))]

    def _news(self, found: Alignment, restored: list[Step], seen: int) -> list[ItemGroup]:
        """The late outputs, and the messages of other writers, that were stored since the run last looked."""
        codec = self.codec
        have = {step.version for step in (*restored, *found.steps.values())}
        ids = {group.id for group in (*found.known, *found.new)} - {None}
        # A response stands before the input that overtook it, so steps are not quite in the order of their versions.
        recent = takewhile(lambda step: step.version > seen or step.role != "model", self.tail.backwards())
        news = [step for step in recent if step.version > seen and step.version not in have and not codec.owns(step)]
        return self._read([step for step in reversed(news) if codec.stored_id(step) not in ids])

    def _mended(self, history: Sequence[M], found: Alignment, groups: list[ItemGroup]) -> Sequence[M]:
        last = found.last_response
        for group in (*found.known, *found.new):
            if group.unanswered or (group is last and group.calls):
                self._complete(group, self._step(found, group))
        self.recorder.seen = self.tail.version
        items = [item for group in groups for item in group.items]
        if items == found.given:
            return history
        return [*history[: found.start], *self.codec.join(items)]

    def _complete(self, group: ItemGroup, step: Step | None) -> None:
        """Give each call one output: the framework's own, unless it has none or the call was aborted meanwhile."""
        step = step and self.tail.current(step)
        aborted = {call.call_id for call in self.tail.calls(step) if call.state == "aborted"} if step else set()
        logged = [item for item in self.recorder.read(step) if item.role == "output"] if step else []
        if not group.unanswered and not aborted:
            return
        said = {(item.answers, self.codec.fingerprint([item])) for item in logged}
        group.outputs = [
            item
            for item in group.outputs
            if item.answers not in aborted or (item.answers, self.codec.fingerprint([item])) in said
        ]
        if not (unanswered := group.unanswered):
            return
        for id, name in unanswered:
            found = next((item for item in logged if item.answers == id), None)
            head = next(head for head in group.heads if (id, name) in head.calls)
            # A call that the log lacks is from before the log began.
            group.outputs.append(found or self.codec.error_output(head, id, name, abort_text("hanging", "unknown")))
            logged = [item for item in logged if item is not found]
        order = [item.answers for item in self.recorder.read(step) if item.role == "output"] if step else []
        group.outputs.sort(key=lambda item: order.index(item.answers) if item.answers in order else len(order))

    def _step(self, found: Alignment, group: ItemGroup) -> Step | None:
        return found.steps.get(group) or self._find(group)

    def _find(self, response: ItemGroup) -> Step | None:
        """Find a response by its id, or else by what it says, as a client may have rebuilt it."""
        for step in self.tail.backwards() if response.id is not None else ():
            if step.role == "model" and self.codec.stored_id(step) == response.id:
                return step
        aligner = Aligner(self.codec, self.tail)
        return next((s for s in self.tail.backwards() if s.role == "model" and aligner.alike(response, s)), None)


def _texts(step: Step) -> list[bytes]:
    return [stored.json for stored in (*step.messages, *(output.message for output in step.outputs))]
