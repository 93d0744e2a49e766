"""What a list that is given to `chat.sync` means. docs/guides/own-loop.md has the rules in a table.

A list takes away only what its caller has read. Without `based_on` it only adds, and one that cannot be read that
way is refused. Everything is decided before the first write, so a refusal stores nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from turnlog.domain.errors import VersionConflict
from turnlog.formats import get_format
from turnlog.history_sync.alignment import divide, steps_of_groups
from turnlog.history_sync.catching_up import covered_runs, store_groups, take_outputs
from turnlog.history_sync.codec import HistoryItem, ItemGroup
from turnlog.history_sync.list_branches import find_branch
from turnlog.history_sync.list_notices import without_moved_settings, without_notices
from turnlog.history_sync.list_refusals import (
    refuse_a_compaction_from_before_a_redaction,
    refuse_a_prompt_from_before_a_redaction,
    refuse_a_stranger,
    refuse_what_cannot_be_placed,
    refuse_what_was_removed,
)
from turnlog.history_sync.matched_list import MatchedList
from turnlog.history_sync.matching import Reading
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.history_sync.step_forms import Fit, Place
from turnlog.projections.transcript.step_page import LoggedStep


class ListSync:
    def __init__(self, recorder: HistoryRecorder[Any], messages: Sequence[Any], reading: Reading) -> None:
        self._recorder, self._tail = recorder, recorder.tail
        self._given = MatchedList(recorder, messages, reading)
        for without in (without_notices, without_moved_settings):
            if (rest := without(self._given, messages)) is not None:
                self._given, messages = MatchedList(recorder, rest, reading), rest
        self._messages = messages

    def run(self) -> None:
        """Raises `VersionConflict` if the log changes meanwhile in a way that calls for another look."""
        given = self._given
        recorder, tail = self._recorder, self._tail
        refuse_a_compaction_from_before_a_redaction(given)
        refuse_what_cannot_be_placed(given)
        branch = find_branch(given)
        if branch is not None and (rest := without_notices(given, self._messages, branch.speech)) is not None:
            ListSync(recorder, rest, given.reading).run()
            return
        refuse_a_stranger(given, branches=branch is not None)
        if branch is None:
            refuse_what_was_removed(given)
        refuse_a_prompt_from_before_a_redaction(given)
        if tail.open_calls:
            tail.client.repair()
            tail.refresh()
            if tail.version != given.page.version:
                raise VersionConflict("A repair has changed the conversation.")
        recorder.write_alone(given.page.version)
        fits = given.fits if branch is None else [fit for fit in given.fits if fit.end <= Place(branch.speech)]
        known, new = divide(given.matcher, fits, given.groups)
        if branch is not None:
            self._rewind(min(given.steps[branch.step :], key=lambda step: step.version), fits)
        else:
            recorder.seen = self._seen()
        recorder.covers = self._covered(fits, branch.step if branch else None) if given.new_compaction(0) else []
        steps = steps_of_groups(given.matcher, fits)
        self._take_changes(known, steps, fits)
        if new and (last := next((group for group in reversed(known) if group.role == "model"), None)) in steps:
            recorder.pass_over(steps[last])
        store_groups(recorder, new if given.said or not given.steps else [], waiting=False)

    def _rewind(self, first: LoggedStep, kept: list[Fit]) -> None:
        """A rewind also undoes a later compaction. If the list still holds that summary, it is stored again."""
        given = self._given
        if self._recorder.rewind(first, given.page.version):
            self._recorder.unread_after = given.page.version
        for index in (fit.step for fit in kept):
            summary = given.steps[index]
            if summary.role == "summary" and summary.facts.shown and summary.version > first.version:
                through, following = max(step.version for step in given.steps[:index]), given.steps[index + 1]
                # A compaction takes the steps that its caller has read or written, and must take no others.
                if through < first.version and (following is first or not self._is_known_by(through, following)):
                    self._tail.client.compact(summary.text or "", through)
                    self._tail.refresh()

    def _is_known_by(self, version: int, step: LoggedStep) -> bool:
        return step.version <= version or self._given.is_own(step)

    def _take_changes(self, known: list[ItemGroup], steps: dict[ItemGroup, list[LoggedStep]], fits: list[Fit]) -> None:
        """Record the outputs that only the list has, and replace those that it has changed, and its system text."""
        given = self._given
        recorder, changed = self._recorder, {}
        for group in known:
            if group.role == "output" and group not in steps:
                store_groups(recorder, [group])
            elif group.outputs:
                for call, output in take_outputs(recorder, steps.get(group, []), group.outputs, group):
                    stored = self._tail.outputs(call)[-1]
                    if self._may_change(stored.version):
                        changed[stored.version] = recorder.outputs.as_output_of(call, output, stored.format)
        for fit in filter(given.changes_the_prompt, fits):
            step = given.steps[fit.step]
            changed[step.version] = self._as_system_text(given.said[fit.start.speech].item, step.messages[0].format)
        recorder.replace(changed, revision=True)

    def _may_change(self, version: int) -> bool:
        given = self._given
        protected_at = given.page.protected.get(version)
        return protected_at is None or (given.reading.is_stated and given.reading.is_after(protected_at))

    def _as_system_text(self, item: HistoryItem, format: str) -> Any:
        given = self._given
        message = given.codec.plain(item)
        if format == given.codec.format:
            return message
        return get_format(format).compose("system", self._recorder.outputs.portable(item, format))[0]

    def _seen(self) -> int | None:
        """The version that a new response answers."""
        given = self._given
        if given.reading.version is not None and given.reading.is_read:
            return given.reading.version
        missing = [step for step in given.steps[given.missing :] if step.facts.shown]
        if given.new_compaction(given.end):  # it stands for the turns that the list lacks, but not for unanswered input
            missing = [*takewhile(lambda step: step.role != "model", reversed(missing))][::-1]
        return missing[0].version - 1 if missing and not any(step.role == "model" for step in missing) else None

    def _covered(self, fits: list[Fit], end: int | None) -> list[tuple[int, int]]:
        """The runs of versions that the list's new compaction stands for: those that its caller read, and left out."""
        given, held, seen = self._given, {fit.step for fit in fits}, self._recorder.seen
        return covered_runs(
            (step.version, index not in held and (seen is None or max(step.versions) <= seen or given.is_own(step)))
            for index, step in enumerate(given.steps[:end])
        )
