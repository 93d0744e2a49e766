"""The lists that `chat.sync` refuses, because storing them could duplicate something or bring back what was removed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from turnlog.domain.errors import Conflict, UnknownConversation
from turnlog.history_sync.matched_list import READ_AGAIN, MatchedList, is_compaction
from turnlog.history_sync.step_forms import Fit, Place, Speech, StepForms
from turnlog.projections.transcript.step_page import LoggedStep

_MAY_BE_REMOVED = "stands in the place of a message that was redacted or withheld, and may be that message or another"
_ERASED = "Nothing was stored. Begin with a user's message, or pass based_on=0 to store the list all the same."
_MAY_BE_ERASED = "may be from the conversation that was erased under this id"
_APPEND = "Nothing was stored. If it is new, store it with append. To edit, rewind first."


def refuse_what_cannot_be_placed(given: MatchedList) -> None:
    read = given.reading.version
    if given.said and read is not None and read > given.page.version:
        raise Conflict(f"based_on is {read}, but the conversation is at version {given.page.version}. {READ_AGAIN}")
    for place, fit in enumerate(given.fits):
        if fit.held != "current" and _is_in_doubt(given, place):
            given.refuse(fit.start.speech, _MAY_BE_REMOVED, f"{READ_AGAIN} To replace it, use withhold.")
        if given.matcher.forms.has_other_outputs(fit) and given.matcher.has_a_twin(given.fits, fit):
            given.refuse(fit.start.speech, "matches several stored calls, and has another result", READ_AGAIN)


def _is_in_doubt(given: MatchedList, place: int) -> bool:
    """Say whether a message that fits a removed one could as well be a new one."""
    fit, later, reading = given.fits[place], given.fits[place + 1 :], given.reading
    is_vouched = reading.vouches(given.matcher.removed_at(fit))
    if not fit.is_guess:
        is_input = given.said[fit.start.speech].role == "user"
        return is_vouched and is_input and fit.held == "earlier" and not later
    if fit.held == "disagrees" or is_vouched:
        return True
    is_unread = reading.is_stated and not reading.covers(given.steps[fit.step].version)
    return all(each.is_guess for each in later) and (is_unread or fit.end.speech == len(given.said))


def refuse_a_stranger(given: MatchedList, *, branches: bool) -> None:
    """A model's message in a list that shares nothing with the conversation belongs to some other one."""
    if given.page.was_erased and not _is_vouched_for(given):
        _refuse_an_erased_past(given)
    answer = next((place for place, speech in enumerate(given.said) if speech.role == "model"), None)
    is_used = any(step.facts.shown and step.role != "system" for step in given.steps)
    if answer is not None and is_used and not given.shares_a_message and not branches and not given.new_compaction(0):
        given.refuse(answer, "is a model's message, in a list that shares no message with the conversation")


def _is_vouched_for(given: MatchedList) -> bool:
    """The versions began again with the id, so `based_on` counts only where no erased conversation came as far."""
    version, page = given.reading.version if given.reading.is_stated else None, given.page
    return version is not None and (version > page.erased_version or (version == 0 and not page.has_messages))


def _refuse_an_erased_past(given: MatchedList) -> None:
    """Two conversations may open with the same words, so that a list has them does not show whose the rest is."""
    replies = [place for place, speech in enumerate(given.said) if not _is_input(speech)]
    if not replies:
        return
    # turnlog's own texts are alike in every conversation, and a guess would fit the erased one's messages too.
    sure = (given.steps[fit.step] for fit in given.fits if not fit.is_guess)
    if not any(step.role in ("user", "model", "summary") and not step.facts.notice for step in sure):
        remedy = _APPEND if given.page.has_messages else _ERASED
        given.refuse(replies[0], "is no user's message, and this conversation was erased", remedy, UnknownConversation)
    # Input that stands before a reply is part of an earlier exchange.
    new = {place for place in given.unmatched() if place <= replies[-1] and given.said[place].role != "system"}
    changed = {fit.start.speech for fit in given.fits if _changes_an_output(given, fit)}
    if doubtful := (new - _awaited_response(given)) | changed:
        given.refuse(min(doubtful), _MAY_BE_ERASED, _APPEND, UnknownConversation)


def _is_input(speech: Speech) -> bool:
    return speech.role in ("user", "system") and not is_compaction(speech)


def _awaited_response(given: MatchedList) -> set[int]:
    """The response to an unanswered end that the caller's own turn has stored. Any other may answer the same words."""
    held = [given.steps[fit.step] for fit in given.fits if given.steps[fit.step].role != "system"]
    if not given.is_own(held[-1]) or any(s.is_spoken and s.role == "model" for s in given.steps[given.missing :]):
        return set()
    new = [place for place in given.unmatched() if given.said[place].role != "system"]
    if not new or new[0] < given.end or (held[-1].role == "model" and not held[-1].calls):
        return set()
    response = given.said[new[0]].group
    return {place for place in new if given.said[place].group is response and response.role == "model"}


def _changes_an_output(given: MatchedList, fit: Fit) -> bool:
    """Say whether the list has another result for a call that has one."""
    forms, outputs = given.matcher.forms, given.said[fit.start.speech].group.outputs
    answered = {call.call_id: call for call in given.tail.calls(given.steps[fit.step]) if call.has_result}
    pairs = [(answered[output.answers], output) for output in outputs if output.answers in answered]
    is_changed = not forms.is_blurred(fit.step) and not all(given.recorder.outputs.has_output(*pair) for pair in pairs)
    return is_changed or forms.has_other_outputs(fit)


def refuse_what_was_removed(given: MatchedList) -> None:
    """The list's new end may be old: out of order, or from a branch on which something was redacted or withheld."""
    if given.end == len(given.said):
        return
    skipped = given.matcher.skipped(given.fits, len(given.fits) - 1) if given.fits else []
    if any(step.facts.shown and step.role in ("user", "model") for step in skipped):
        suspects = [step for step in skipped if step.calls or given.removed_at([step])]
        for speech in _new_among(given, suspects, sure=True):
            given.refuse(speech, "is stored already, before messages that it follows in the list")
    later = given.steps[given.missing :] if given.shares_a_message else []
    removed = [step for step in later if (at := given.removed_at([step])) and not given.reading.vouches(at)]
    for speech in _new_among(given, removed, sure=False):
        given.refuse(speech, _MAY_BE_REMOVED, READ_AGAIN)
    _refuse_what_was_abandoned(given)


def _refuse_what_was_abandoned(given: MatchedList) -> None:
    has_seen_the_rewinds = given.reading.is_after(given.page.last_rewind)
    if has_seen_the_rewinds and not (given.page.protected or given.page.overwritten):
        return
    after = max((given.steps[fit.step].version for fit in given.fits), default=0)
    for steps in given.tail.abandoned(after):
        if (removed_at := given.removed_at(steps)) and not given.reading.is_after(removed_at):
            for speech in _new_among(given, steps, sure=False):
                given.refuse(speech, "may be from a branch on which text was redacted or withheld", READ_AGAIN)
        # A caller may well say the same again after a rewind, and get the same answer, but not the same call.
        if not has_seen_the_rewinds:
            telling = [step for step in steps if _tells_of_its_branch(given, step)]
            for speech in _new_among(given, telling, sure=True):
                given.refuse(speech, "is from a branch that a rewind has left", READ_AGAIN)


def _tells_of_its_branch(given: MatchedList, step: LoggedStep) -> bool:
    if given.reading.is_stated:
        return step.role == "model" and given.reading.covers(step.version)
    ids = {id for speech in given.said[given.end :] for id in speech.call_ids}
    return any(slot.call_id in ids for slot in step.calls)


def refuse_a_prompt_from_before_a_redaction(given: MatchedList) -> None:
    """A system message may change at any time, and a changed one may still hold what was redacted from it."""
    for fit in given.fits:
        step = given.steps[fit.step]
        removed_at = given.page.protected.get(step.version)
        if removed_at and not given.reading.vouches(removed_at) and given.changes_the_prompt(fit):
            given.refuse(fit.start.speech, "replaces a system message that was redacted or withheld", READ_AGAIN)


def refuse_a_compaction_from_before_a_redaction(given: MatchedList) -> None:
    """Nobody can tell what a compaction repeats, so the list must be known to be from after the last redaction."""
    if not (redacted_at := max(given.page.overwritten.values(), default=0)) or given.reading.vouches(redacted_at):
        return
    for place in (place for place in given.unmatched() if is_compaction(given.said[place])):
        before = (given.steps[fit.step] for fit in given.fits if fit.end.speech <= place)
        if any(fit.held != "current" for fit in given.fits) or all(step.version < redacted_at for step in before):
            given.refuse(place, "is a provider's compaction, which may repeat text that was redacted", READ_AGAIN)


def _new_among(given: MatchedList, steps: Sequence[LoggedStep], *, sure: bool) -> Iterator[int]:
    """Yield the list's new messages that are one of these steps, or unless `sure` could be."""
    forms = StepForms(given.codec, given.page, steps, given.said)
    for speech in range(given.end, len(given.said)):
        places = [Place(speech, atom) for atom in range(len(given.said[speech].atoms))]  # it may join several
        fits = (forms.fit(index, place, loosely=True) for index in range(len(steps)) for place in places)
        if any(fit and not (sure and fit.is_guess) for fit in fits):
            yield speech
