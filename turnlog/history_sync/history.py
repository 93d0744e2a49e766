"""A framework that holds the whole history: what the log lacks is stored, and what it lacks is restored."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from itertools import takewhile
from typing import Generic

from turnlog.domain import results as r
from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, Conflict
from turnlog.domain.texts import abort_text
from turnlog.history_sync import removals
from turnlog.history_sync.alignment import Alignment, align, ids_of
from turnlog.history_sync.catching_up import merge_outputs, merge_response, store_groups
from turnlog.history_sync.codec import HistoryItem, ItemGroup, M
from turnlog.history_sync.log_edits import Exchange, LogEdits
from turnlog.history_sync.log_tail import LogTail
from turnlog.history_sync.matching import Matcher, Reading
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.history_sync.step_forms import Place
from turnlog.projections.transcript.step_page import LoggedStep


class Edits(Enum):
    """What it means that a history lacks the log's last steps. Those of a run that broke off are always restored."""

    RESTORE = auto()  # nothing: whoever keeps the history may have lost them
    FOLLOW_TEXT = auto()  # an edit, since the framework saves each step itself. But a tool that ran is restored
    WENT_BACK = auto()  # the framework has said so, as when it starts from an older checkpoint. The log is rewound


class HeldHistory(Generic[M]):
    def __init__(self, recorder: HistoryRecorder[M]) -> None:
        self.recorder = recorder
        self.codec = recorder.codec
        self.edits = Edits.RESTORE
        self._restored = False  # a run is given the log's end once. What it drops after that, it means to drop
        self._spared = False  # a tool did not run, because its call was closed
        self._epoch = 0  # up to which the history has the log's edits
        self._is_ours = False  # the history is known not to be that of an erased conversation with the same id
        self._was_rewound = False  # the log was, so what the history lacks of it is another branch
        self._ahead: str | None = None  # a call of the response written ahead, until the framework is seen to have it

    @property
    def tail(self) -> LogTail:
        return self.recorder.tail

    def open(self, history: Sequence[M], *, whole: bool) -> Sequence[M]:
        self._restored = self._spared = False
        history, found, seen = self._align_edited(history, whole=whole)
        missing = self._lost(found)
        unstored = self._without_retry(found, missing)
        while unstored and unstored[-1].role != "model":
            unstored.pop()
        self._store_and_close(unstored)
        restored = self._read(missing)
        return self._mended(history, found, [*found.known, *restored, *self._news(found, missing, seen), *found.new])

    def before_model(self, history: Sequence[M], *, whole: bool) -> Sequence[M]:
        history, found, seen = self._align_edited(history, whole=whole)
        self.recorder.require_uncancelled()
        self._is_ours, missing = True, []
        if not self._restored:
            resumes = (self._spared or not found.new) and not self.recorder.is_for_a_worker
            if resumes:  # a replay of answered calls may be an edit, but a late approval is none
                self._refuse_stale(found, self._present(found.missing), AlreadyAborted)
            missing, seen = self._lost(found), self.tail.version
            if resumes:
                self._refuse_stale(found, missing, AlreadyAnswered)
        self._store_and_close(self._without_retry(found, missing))
        restored = self._read(missing)
        return self._mended(history, found, [*found.known, *restored, *found.new, *self._news(found, missing, seen)])

    def up_to(self, history: Sequence[M], step: LoggedStep) -> list[M]:
        history, found, _ = self._align_edited(history, whole=True)
        response = ItemGroup([item for item in self.recorder.read(step) if item.role == "model"])
        groups = [*found.known, *self._read(found.missing if found.known else self.tail.shown())]
        earlier = [*takewhile(lambda group: group.id != response.id, groups)]
        self._restored = False  # so the next request gets what follows the response
        return [*self._mended(history, found, earlier), *self.codec.join(response.heads)]

    def store(self, history: Sequence[M]) -> None:
        self.recorder.require_turn()
        found = self._align(history)
        if self._stale_answer(found):
            raise removals.redacted()
        unstored = self._without_retry(found, [])
        # Input that came with a pause must not replace the calls that wait.
        if not self.tail.open_calls or any(group.role == "model" for group in unstored):
            store_groups(self.recorder, unstored)
        self._ahead = None

    def exchanges(self, history: Sequence[M]) -> tuple[list[HistoryItem], list[Exchange]]:
        """Give a history's items, and what the log's edits put in the place of some."""
        self._refuse_an_erased_past(history)
        edits = LogEdits(self.recorder, history, follows_rewinds=self.edits is not Edits.WENT_BACK)
        self._epoch, self._was_rewound = self.tail.page.epoch, self._was_rewound or edits.was_rewound
        return edits.items, list(edits.exchanges())

    def with_edits(self, history: Sequence[M]) -> Sequence[M]:
        items, exchanges = self.exchanges(history)
        new = dict(exchanges)
        return self.codec.join([each for item in items for each in new.get(item, [item])]) if new else history

    @property
    def lacks_edits(self) -> bool:
        return self.tail.last_read.epoch != self._epoch

    def forget_edits(self) -> None:
        self._epoch = 0

    @property
    def has_unused_response(self) -> bool:
        return self._ahead is not None

    def wrote_ahead(self, key: str) -> None:
        self._ahead = key if self._restored else None  # a session says by itself what it keeps

    def tool_starts(self, *, spared: bool) -> None:
        self._ahead = None
        self._spared = self._spared or spared

    def drop_unused_response(self) -> None:
        """Rewind a response that was written ahead, if the framework threw it away and asked again."""
        step, self._ahead = self._step_ahead(), None
        if step is not None and not any(call.is_closed for call in self.tail.calls(step)):
            self.recorder.rewind(step)

    def just_issued(self, call_id: str, history: Sequence[M]) -> r.Call | None:
        """See `HistoryRecorder.just_issued`."""
        response = self._last_with(call_id, history) if self._is_ours else None
        return self.recorder.just_issued(call_id, response) if response else None

    def response_with(self, call_id: str, history: Sequence[M]) -> LoggedStep | None:
        """Find the history's last response with a call in the log, and store it first if it is not there."""
        self._refuse_an_erased_past(history)
        if (response := self._last_with(call_id, history)) is None:
            return None
        step = self._find(ItemGroup([response]))
        ahead = self._step_ahead()
        if (
            step
            and ahead
            and step.version == ahead.version
            and all(c.call_id != call_id for c in self.tail.calls(step))
        ):
            self.recorder.rewind(step)  # the framework has edited its calls
            step = None
        if step is None:
            self.store(history)
            return self._find(ItemGroup([response]))
        merge_response(self.recorder, step, response)
        return step

    def _last_with(self, call_id: str, history: Sequence[M]) -> HistoryItem | None:
        items = (item for message in reversed(history) for item in self.codec.split(message))
        return next((item for item in items if call_id in dict(item.calls)), None)

    def _step_ahead(self) -> LoggedStep | None:
        return None if self._ahead is None else self.tail.home_of(self._ahead)

    def _align_edited(self, history: Sequence[M], *, whole: bool) -> tuple[Sequence[M], Alignment, int]:
        """Give the history with the log's edits, its alignment, and the version that the run has read."""
        self.tail.look_again()
        if not self._restored and len(history) <= 1:  # it holds no past, so all of the log is about to be needed
            self.tail.said()
        self.recorder.check_turn()
        seen = self.tail.version if self.recorder.seen is None else self.recorder.seen
        if self.lacks_edits or (whole and self._epoch):
            history = self.with_edits(history)
        found = self._align(history, whole=whole)
        if self._stale_answer(found):
            del found.new[0]
        return history, found, seen

    def _stale_answer(self, found: Alignment) -> bool:
        """Say whether the first new message is an answer that may quote what someone else has redacted since."""
        is_known = self.tail.page.last_redaction <= max(self.recorder.own_redaction, self.recorder.seen or 0)
        return not is_known and removals.has_an_answer_under_way(self.tail, found)

    def _refuse_an_erased_past(self, history: Sequence[M]) -> None:
        """Under an id that was erased, a history may hold only what the log has, and one new input."""
        if self._is_ours or not self.tail.page.was_erased:
            return
        self._is_ours = removals.shares_an_id(self.codec, align(self.codec, self.tail, history))
        if self._is_ours:
            return
        found = align(self.codec, self.tail, history, whole=True)
        steps = found.steps
        strange = [group for group in found.known if group not in steps or not self._is_alike(group, steps[group])]
        if removals.has_a_past(found.new) or any(group.role != "system" for group in strange):
            raise removals.erased(self.tail.client.conversation_id)
        self._is_ours = not found.new  # else the run's own input may be yet to come

    def _align(self, history: Sequence[M], *, whole: bool = False) -> Alignment:
        """Align the history, and take in the outputs of its last stored response."""
        recorder = self.recorder
        self._refuse_an_erased_past(history)
        found = align(self.codec, self.tail, history, whole=whole)
        for group in [group for group in (*found.known, *found.new) if group.role == "model"][-1:]:
            group.outputs = [output for output in group.outputs if not output.stand_in]
        if (last := found.last_response) is not None and last.calls and (step := self._step(found, last)):
            merge_response(recorder, step, last.heads[0])
            merge_outputs(recorder, step, last.outputs)
        return found

    def _lost(self, found: Alignment) -> list[LoggedStep]:
        """Rewind the steps that the framework dropped on purpose. Gives those to restore."""
        self._restored = True
        tail = self.tail
        if not found.known:
            return list(tail.shown())
        own = [step for step in self._present(found.missing) if self.codec.owns(step)]
        restores = self.edits is Edits.RESTORE or self._was_rewound or self.recorder.is_for_a_worker
        if own and not restores and tail.page.last_death < own[-1].version:
            cut = own[-1:] if self.edits is Edits.WENT_BACK else self._present(found.missing)
            if not any(call.claimed or call.has_result for step in cut for call in tail.calls(step)):
                notices = self.recorder.rewind(own[0])
                self._epoch = tail.page.epoch
                return [*self._present(found.missing), *notices]
        return self._present(found.missing)

    def _present(self, steps: Sequence[LoggedStep]) -> list[LoggedStep]:
        return [current for step in steps if (current := self.tail.current(step))]

    def _refuse_stale(self, found: Alignment, missing: list[LoggedStep], error: type[Conflict]) -> None:
        answers, last = [step for step in missing if step.role == "model"], found.last_response
        if answers and not answers[-1].calls and last and last.calls and (step := self._step(found, last)):
            state = "aborted" if error is AlreadyAborted else "answered"
            if any(call.state == state for call in self.tail.calls(step)):
                raise error(
                    f"The calls that this run resumes were {state}, and the conversation has moved on. "
                    "No tool was run again. Send a new message."
                )

    def _without_retry(self, found: Alignment, missing: list[LoggedStep]) -> list[ItemGroup]:
        """Give the groups to store. A user message that equals the log's last, which is unanswered, is a retry."""
        last = next((step for step in self.tail.backwards() if not step.is_left_call), None)
        if not found.new or last is None or last.role != "user":
            return list(found.new)
        if not self._is_alike(found.new[0], last):
            return list(found.new)
        if any(step.version == last.version for step in missing):
            missing[:] = [step for step in missing if step.version != last.version]
        elif found.known and self._is_alike(found.known[-1], last):
            found.known.pop()
        return found.new[1:]

    def _store_and_close(self, groups: list[ItemGroup]) -> None:
        recorder = self.recorder
        store_groups(recorder, groups)
        recorder.close_calls("hanging" if any(group.role == "model" for group in groups) else None)
        recorder.require_closed()
        self._ahead = None

    def _read(self, steps: Sequence[LoggedStep]) -> list[ItemGroup]:
        return [group for step in self._present(steps) for group in self.codec.group(self.recorder.read(step))]

    def _news(self, found: Alignment, restored: list[LoggedStep], seen: int) -> list[ItemGroup]:
        """The late outputs, and the messages of other writers, that were stored since the run last looked."""
        codec, self.recorder.seen = self.codec, self.tail.version
        have = {step.version for step in (*restored, *found.steps.values())}
        ids = {group.id for group in (*found.known, *found.new)} - {None}
        # A response stands before the input that overtook it, so steps are not quite in the order of their versions.
        steps = self.tail.backwards(from_last_read=True)
        recent = takewhile(lambda step: step.version > seen or step.role != "model", steps)
        news = [step for step in recent if step.version > seen and step.version not in have and not codec.owns(step)]
        return self._read([step for step in reversed(news) if codec.stored_id(step) not in ids])

    def _mended(self, history: Sequence[M], found: Alignment, groups: list[ItemGroup]) -> Sequence[M]:
        last = found.last_response
        for group in (*found.known, *found.new):
            if group.unanswered or (group is last and group.calls):
                self._complete(group, self._step(found, group))
        items = [item for group in groups for item in group.items]
        if items == found.given:
            return history
        return [*history[: found.start], *self.codec.join(items)]

    def _complete(self, group: ItemGroup, step: LoggedStep | None) -> None:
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

    def _step(self, found: Alignment, group: ItemGroup) -> LoggedStep | None:
        return found.steps.get(group) or self._find(group)

    def _find(self, response: ItemGroup) -> LoggedStep | None:
        """Find a response by its id, or else by what it says, as a client may have rebuilt it."""
        for step in self.tail.backwards() if response.id is not None else ():
            if step.role == "model" and response.id in ids_of(self.codec, step):
                return step
        return next((s for s in self.tail.backwards() if s.role == "model" and self._is_alike(response, s)), None)

    def _is_alike(self, group: ItemGroup, step: LoggedStep) -> bool:
        matcher = Matcher(self.codec, self.tail.page, [step], [group], Reading())
        fit = matcher.forms.fit(0, Place(0), loosely=True)
        return fit is not None and fit.end.speech == len(matcher.said) and not fit.is_guess
