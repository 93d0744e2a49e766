"""What a list that is given to `chat.sync` means. docs/guides/own-loop.md has the rules in a table.

A list takes away only what its caller has read. Without `based_on` it only adds, and one that cannot be read that
way is refused. Everything is decided before the first write, so a refusal stores nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from turnlog.domain import jsonio
from turnlog.domain.errors import Conflict, VersionConflict
from turnlog.formats import get_format
from turnlog.history_sync.alignment import divide, steps_of_groups
from turnlog.history_sync.codec import HistoryItem, ItemGroup, fingerprint_of
from turnlog.history_sync.matching import Matcher, Reading
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.history_sync.step_forms import Fit, Place, Speech, StepForms
from turnlog.projections.transcript.step_page import LoggedStep

_REMEDIES = (
    "Nothing was stored. Pass based_on, the version of the transcript that the list grew from, or rewind the "
    "conversation first."
)
_READ_AGAIN = "Nothing was stored. Get the conversation with sync([]), add to that, and pass its version as based_on."
_MAY_BE_REMOVED = "stands in the place of a message that was redacted or withheld, and may be that message or another"
_ERASED = "Nothing was stored. Begin with a user's message, or pass based_on=0 to store the list all the same."


class _Fork(NamedTuple):
    """Where a list and the log part."""

    speech: int  # the list's first message that differs
    step: int  # the log's first step that a branch would cut off
    is_forced: bool  # the list holds a message that the log has no place for. Else it only lacks some


class ListSync:
    def __init__(self, recorder: HistoryRecorder[Any], messages: Sequence[Any], reading: Reading) -> None:
        self._recorder, self._codec, self._tail, self._reading = recorder, recorder.codec, recorder.tail, reading
        split = [self._codec.split(message) for message in messages]
        self._indexes = {item: index for index, items in enumerate(split) for item in items}
        self._groups = self._codec.group(self._indexes)
        self._steps = self._tail.said() if messages else []
        self._page = self._tail.page
        self._matcher = Matcher(self._codec, self._page, self._steps, self._groups, reading)
        self._said = self._matcher.said
        self._fits = self._without_a_changed_response(self._matcher.match(windows=True))
        self._end = self._fits[-1].end.speech if self._fits else 0  # the list's first new message
        self._missing = self._fits[-1].step + 1 if self._fits else 0  # the log's first step after the list's last

    def run(self) -> None:
        """Raises `VersionConflict` if the log changes meanwhile in a way that calls for another look."""
        recorder, tail = self._recorder, self._tail
        self._refuse_what_cannot_be_placed()
        branch = self._branch()
        self._refuse_a_stranger(branches=branch is not None)
        if branch is None:
            self._refuse_what_was_removed()
        self._refuse_a_prompt_from_before_a_redaction()
        if tail.open_calls:
            tail.client.repair()
            tail.refresh()
            if tail.version != self._page.version:
                raise VersionConflict("A repair has changed the conversation.")
        recorder.write_alone(self._page.version)
        fits = self._fits if branch is None else [fit for fit in self._fits if fit.end <= Place(branch.speech)]
        known, new = divide(self._matcher, fits, self._groups)
        if branch is not None:
            self._rewind(min(self._steps[branch.step :], key=lambda step: step.version), fits)
        else:
            recorder.seen = self._seen()
        steps = steps_of_groups(self._matcher, fits)
        self._take_changes(known, steps, fits)
        if new and (last := next((group for group in reversed(known) if group.role == "model"), None)) in steps:
            recorder.pass_over(steps[last])
        recorder.store(new if self._said or not self._steps else [], waiting=False)

    # Lists that are refused whatever they were based on

    def _refuse_what_cannot_be_placed(self) -> None:
        read = self._reading.version
        if self._said and read is not None and read > self._page.version:
            raise Conflict(
                f"based_on is {read}, but the conversation is at version {self._page.version}. {_READ_AGAIN}"
            )
        for place, fit in enumerate(self._fits):
            if fit.held != "current" and self._is_in_doubt(place):
                self._refuse(fit.start.speech, _MAY_BE_REMOVED, f"{_READ_AGAIN} To replace it, use withhold.")
            if self._matcher.forms.has_other_outputs(fit) and self._matcher.has_a_twin(self._fits, fit):
                self._refuse(fit.start.speech, "matches several stored calls, and has another result", _READ_AGAIN)

    def _is_in_doubt(self, place: int) -> bool:
        """Say whether a message that fits a removed one could as well be a new one."""
        fit, later, reading = self._fits[place], self._fits[place + 1 :], self._reading
        is_vouched = reading.vouches(self._matcher.removed_at(fit))
        if not fit.is_guess:
            is_input = self._said[fit.start.speech].role == "user"
            return is_vouched and is_input and fit.held == "earlier" and not later
        if fit.held == "disagrees" or is_vouched:
            return True
        is_unread = reading.is_stated and not reading.covers(self._steps[fit.step].version)
        return all(each.is_guess for each in later) and (is_unread or fit.end.speech == len(self._said))

    def _refuse_a_stranger(self, *, branches: bool) -> None:
        """A model's message in a list that shares nothing with the conversation belongs to some other one."""
        answer = next((place for place, speech in enumerate(self._said) if speech.role == "model"), None)
        if answer is None or self._shares_a_message:
            return
        if self._page.was_erased and not (self._reading.is_stated and self._reading.version == 0):
            self._refuse(answer, "is a model's message, and this conversation was erased", _ERASED)
        is_used = any(step.facts.shown and step.role != "system" for step in self._steps)
        if is_used and not branches and not self._new_compaction(0):
            self._refuse(answer, "is a model's message, in a list that shares no message with the conversation")

    def _refuse_what_was_removed(self) -> None:
        """The list's new end may be old: out of order, or from a branch on which something was redacted or withheld."""
        if self._end == len(self._said):
            return
        skipped = self._matcher.skipped(self._fits, len(self._fits) - 1) if self._fits else []
        if any(step.facts.shown and step.role in ("user", "model") for step in skipped):
            suspects = [step for step in skipped if step.calls or self._removed_at([step])]
            for speech in self._new_among(suspects, sure=True):
                self._refuse(speech, "is stored already, before messages that it follows in the list")
        after = max((self._steps[fit.step].version for fit in self._fits), default=0)
        for steps in self._tail.abandoned(after):
            if (removed_at := self._removed_at(steps)) and not self._reading.is_after(removed_at):
                for speech in self._new_among(steps, sure=False):
                    self._refuse(speech, "may be from a branch on which text was redacted or withheld", _READ_AGAIN)
            # A caller may well say the same again after a rewind, and get the same answer, but not the same call.
            if not self._reading.is_after(self._page.last_rewind):
                telling = [step for step in steps if self._tells_of_its_branch(step)]
                for speech in self._new_among(telling, sure=True):
                    self._refuse(speech, "is from a branch that a rewind has left", _READ_AGAIN)

    def _tells_of_its_branch(self, step: LoggedStep) -> bool:
        if self._reading.is_stated:
            return step.role == "model" and self._reading.covers(step.version)
        ids = {id for speech in self._said[self._end :] for id in speech.call_ids}
        return any(slot.call_id in ids for slot in step.calls)

    def _refuse_a_prompt_from_before_a_redaction(self) -> None:
        """A system message may change at any time, and a changed one may still hold what was redacted from it."""
        for fit in self._fits:
            step = self._steps[fit.step]
            removed_at = self._page.protected.get(step.version)
            if removed_at and not self._reading.vouches(removed_at) and self._changes_the_prompt(fit):
                self._refuse(fit.start.speech, "replaces a system message that was redacted or withheld", _READ_AGAIN)

    def _new_among(self, steps: Sequence[LoggedStep], *, sure: bool) -> Iterator[int]:
        """Yield the list's new messages that are one of these steps, or unless `sure` could be."""
        forms = StepForms(self._codec, self._page, steps, self._said)
        for speech in range(self._end, len(self._said)):
            places = [Place(speech, atom) for atom in range(len(self._said[speech].atoms))]  # it may join several
            fits = (forms.fit(index, place, loosely=True) for index in range(len(steps)) for place in places)
            if any(fit and not (sure and fit.is_guess) for fit in fits):
                yield speech

    # Branches

    def _branch(self) -> _Fork | None:
        """Find the branch that the list makes, if it makes one and may."""
        changed = self._first_change()
        forks = [fork for fork in (changed, self._first_deletion(), self._other_end()) if fork is not None]
        if not forks:
            return None
        fork = self._widened(min(forks))
        if changed is not None and self._new_compaction(changed.speech):
            moved = self._widened(self._at_next_fit(changed))
            if self._holds_all(moved):
                return moved  # it stands where its provider put it, and the messages after it are stored again
        if (objection := self._objection(fork)) is None:
            return fork
        if self._reading.is_stated:
            self._refuse(min(forks).speech, *objection)
        if changed is not None:
            self._refuse(changed.speech, *objection)
        return None  # the list only lacks messages, which are restored

    def _rewind(self, first: LoggedStep, kept: list[Fit]) -> None:
        """A rewind also undoes a later compaction. If the list still holds that summary, it is stored again."""
        self._recorder.rewind(first, self._page.version)
        for index in (fit.step for fit in kept):
            summary = self._steps[index]
            if summary.role == "summary" and summary.facts.shown and summary.version > first.version:
                through, following = max(step.version for step in self._steps[:index]), self._steps[index + 1]
                # A compaction takes the steps that its caller has read or written, and must take no others.
                if through < first.version and (following is first or not self._is_known_by(through, following)):
                    self._tail.client.compact(summary.text or "", through)
                    self._tail.refresh()

    def _is_known_by(self, version: int, step: LoggedStep) -> bool:
        return step.version <= version or self._is_own(step)

    def _first_change(self) -> _Fork | None:
        """Find the first message that the log lacks, among those before the last that it has."""
        at, step = 0, 0
        for fit in self._fits:
            for speech in range(at, fit.start.speech):
                if self._said[speech].role != "output" or not self._recorder.newest_call(
                    self._said[speech].item.answers
                ):
                    return _Fork(speech, step, True)
            at, step = fit.end.speech, fit.step + 1
        return None

    def _first_deletion(self) -> _Fork | None:
        """Find where the list leaves out what its caller has read. Its oldest turns and its calls do not count."""
        if self._reading.version is None or self._new_compaction(0):
            return None
        begun = False
        for place, fit in enumerate(self._fits):
            if begun and self._left_out_on_purpose(self._matcher.skipped(self._fits, place)):
                return _Fork(fit.start.speech, self._fits[place - 1].step + 1, False)
            begun = begun or self._steps[fit.step].role != "system"
        return None

    def _other_end(self) -> _Fork | None:
        """Say whether the list's new end stands in place of the log's, and does not merely follow it."""
        new = [speech for speech in self._said[self._end :] if speech.role != "output"]
        if self._reading.version is None or not new or self._new_compaction(self._end):
            return None
        read = self._left_out_on_purpose(self._steps[self._missing :])
        if not read or self._page.last_death > read[-1].version:
            return None
        if read[0].role == "model":  # the caller may have lost an answer, and then has none in its place
            replaces = any(speech.role == "model" for speech in new)
        else:
            replaces = new[0].role != "model" or any(step.role == "model" for step in read)
        first = next(index for index in range(self._missing, len(self._steps)) if self._steps[index] is read[0])
        return _Fork(self._end, first, False) if replaces else None

    def _left_out_on_purpose(self, steps: Sequence[LoggedStep]) -> list[LoggedStep]:
        """Give those that the caller has read, unless they end among their tools, where nobody may have saved them."""
        read = [
            step
            for step in steps
            if step.facts.shown and step.role in ("user", "model") and not step.facts.notice and self._has_read(step)
            if (self._reading.is_stated or self._codec.owns(step)) and self._is_visible(step)
        ]
        return [] if read and any(c.claimed or c.state != "waiting" for c in self._tail.calls(read[-1])) else read

    def _widened(self, fork: _Fork) -> _Fork:
        """A rewind goes by versions, and a message by whole steps. So the list is stored again from further back."""
        for fit in reversed([fit for fit in self._fits if fit.step < fork.step or fit.start < Place(fork.speech)]):
            target = min(step.version for step in self._steps[fork.step :]) if fork.step < len(self._steps) else None
            step = self._steps[fit.step]
            is_later = (
                target is not None
                and step.role != "summary"
                and step.messages[-1:]
                and step.messages[-1].version > target
            )
            if fit.end > Place(fork.speech) or fit.step >= fork.step or is_later:
                fork = fork._replace(speech=min(fork.speech, fit.start.speech), step=min(fork.step, fit.step))
            elif step.role == "model":
                break
        return fork

    def _at_next_fit(self, fork: _Fork) -> _Fork:
        return fork._replace(step=next(fit.step for fit in self._fits if fit.start.speech > fork.speech))

    def _holds_all(self, fork: _Fork) -> bool:
        held = {fit.step for fit in self._fits if fit.held == "current" and fit.is_whole}
        cut = range(fork.step, len(self._steps))
        return all(i in held or not self._steps[i].facts.shown for i in cut) and not self._removed_at(
            self._steps[fork.step :]
        )

    def _objection(self, fork: _Fork) -> tuple[str, str] | None:
        """Say why the list may not make this branch, and what its caller can do."""
        reading, cut = self._reading, self._steps[fork.step :]
        differs = "differs from what the conversation has in its place"
        if reading.version is None:
            return differs, _REMEDIES
        if not reading.is_stated:
            if not self._shares_a_message:
                return differs, _REMEDIES
            if any(call.has_result or call.claimed for step in cut for call in self._tail.calls(step.original)):
                return f"{differs}, and a branch there would cut off a tool that has run", _REMEDIES
        held = {self._steps[fit.step].version for fit in self._fits if fit.is_whole}
        unread = (s for s in cut if s.facts.shown and not self._has_read(s) and s.version not in held)
        if any(unread) or (reading.is_stated and self._has_unread_results(cut)):
            return (
                f"{differs}, and a branch there would cut off what has changed after version {reading.version}",
                _READ_AGAIN,
            )
        is_old = any(fit.held != "current" and fit.end > Place(fork.speech) for fit in self._fits)
        removed_at = max(self._removed_at(cut), *self._page.overwritten.values(), 0) if reading.is_stated else 0
        if is_old or not reading.covers(removed_at) or (not reading.is_stated and self._removed_at(cut)):
            return f"{differs}, and the list may be from before a message was redacted or withheld", _READ_AGAIN
        return None

    def _has_unread_results(self, cut: Sequence[LoggedStep]) -> bool:
        answered = {output.answers for group in self._groups for output in group.outputs}
        outputs = (output for step in cut for output in step.outputs if output.call.call_id not in answered)
        return any(not self._reading.is_after(output.message.version) for output in outputs)

    def _without_a_changed_response(self, fits: list[Fit]) -> list[Fit]:
        """A response that begins like a stored one, and then goes another way before any call, is another response."""
        if fits and not (last := fits[-1]).is_whole and not last.start.atom and last.end.speech < len(self._said):
            said = self._said[last.start.speech : last.end.speech]
            if self._said[last.end.speech].group is said[-1].group and not any(speech.call_ids for speech in said):
                return fits[:-1] if last.held == "current" else fits
        return fits

    # Changes that are no branch

    def _take_changes(self, known: list[ItemGroup], steps: dict[ItemGroup, list[LoggedStep]], fits: list[Fit]) -> None:
        """Record the outputs that only the list has, and replace those that it has changed, and its system text."""
        recorder, changed = self._recorder, {}
        for group in known:
            if group.role == "output" and group not in steps:
                recorder.store([group])
            elif group.outputs:
                for call, output in recorder.take_outputs(steps.get(group, []), group.outputs, group):
                    stored = self._tail.outputs(call)[-1]
                    if self._may_change(stored.version):
                        changed[stored.version] = recorder.as_output_of(call, output, stored.format)
        for fit in filter(self._changes_the_prompt, fits):
            step = self._steps[fit.step]
            changed[step.version] = self._as_system_text(self._said[fit.start.speech].item, step.messages[0].format)
        recorder.replace(changed, revision=True)

    def _changes_the_prompt(self, fit: Fit) -> bool:
        step, speech = self._steps[fit.step], self._said[fit.start.speech]
        is_alone = not (fit.start.atom or fit.end.atom)  # some profiles join system messages
        if not (speech.role == step.role == "system" and step.facts.shown and is_alone):
            return False
        is_old = fit.held != "current" and (step.version in self._page.protected or fit.held != "earlier")
        return not is_old and speech.atoms != fingerprint_of(
            step.messages[0].format, jsonio.loads(step.messages[0].json)
        )

    def _may_change(self, version: int) -> bool:
        protected_at = self._page.protected.get(version)
        return protected_at is None or (self._reading.is_stated and self._reading.is_after(protected_at))

    def _as_system_text(self, item: HistoryItem, format: str) -> Any:
        message = self._codec.plain(item)
        if format == self._codec.format:
            return message
        return get_format(format).compose("system", self._recorder.portable(item, format))[0]

    def _seen(self) -> int | None:
        """The version that a new response answers."""
        if self._reading.version is not None and self._reading.is_read:
            return self._reading.version
        missing = [step for step in self._steps[self._missing :] if step.facts.shown]
        return missing[0].version - 1 if missing and not any(step.role == "model" for step in missing) else None

    # What these have in common

    @property
    def _shares_a_message(self) -> bool:
        return any(self._steps[fit.step].role != "system" for fit in self._fits)

    def _has_read(self, step: LoggedStep) -> bool:
        """A rewind since the reading may have brought back steps that are older than it."""
        arrived = max(step.version, self._page.last_rewind, *(message.version for message in step.messages))
        return (self._is_own(step) and not self._reading.is_stated) or self._reading.covers(arrived)

    def _is_own(self, step: LoggedStep) -> bool:
        return step.facts.turn_id is not None and step.facts.turn_id == self._tail.client.turn_id

    def _is_visible(self, step: LoggedStep) -> bool:
        """A transcript in the list's format may have nothing of a step."""
        *_, as_sent = self._codec.forms(step)
        return any(self._codec.fingerprint([item]) for item in as_sent)

    def _removed_at(self, steps: Sequence[LoggedStep]) -> int:
        """The version at which text in these steps was last redacted or withheld, or 0."""
        page, versions = self._page, (version for step in steps for version in step.versions)
        return max((max(page.protected.get(v, 0), page.overwritten.get(v, 0)) for v in versions), default=0)

    def _new_compaction(self, start: int) -> bool:
        known = {speech for fit in self._fits for speech in range(fit.start.speech, fit.end.speech)}
        return any(_is_compaction(self._said[place]) for place in range(start, len(self._said)) if place not in known)

    def _refuse(self, speech: int, what: str, remedy: str = _REMEDIES) -> NoReturn:
        index = self._indexes[self._said[min(speech, len(self._said) - 1)].item]
        raise Conflict(f"messages[{index}] {what}. {remedy}", index=index)


def _is_compaction(speech: Speech) -> bool:
    return any(atom.kind == "compaction" for atom in speech.atoms)
