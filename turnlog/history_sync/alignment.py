"""Dividing a history into what the log has and what is new.

Where messages have ids, the two are joined at the newest message that both have, looking from their ends. What stands
before it is left alone, so a history may be trimmed or summarised, and a long one costs no more than a short one. From
there, or from the start if they share no id, `matching` goes by what the messages say.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from turnlog.history_sync.codec import Codec, HistoryItem, ItemGroup, M
from turnlog.history_sync.log_tail import FIRST_READ, LogTail
from turnlog.history_sync.matching import Matcher, Reading
from turnlog.history_sync.step_forms import Fit
from turnlog.projections.transcript.step_page import LoggedStep

_RUN = Reading(ends_in_prompt=True)


@dataclass
class Alignment:
    start: int = 0  # the history's messages before this index were not looked at
    given: list[HistoryItem] = field(default_factory=list)  # the others, in the history's own order
    known: list[ItemGroup] = field(default_factory=list)  # those up to the last one that the log has
    new: list[ItemGroup] = field(default_factory=list)  # the rest of the history
    missing: list[LoggedStep] = field(default_factory=list)  # the rest of the log
    steps: dict[ItemGroup, LoggedStep] = field(default_factory=dict)  # of the known groups, where it was found

    @property
    def last_response(self) -> ItemGroup | None:
        return next((group for group in reversed(self.known) if group.role == "model"), None)


def align(codec: Codec[M], tail: LogTail, history: Sequence[M], *, whole: bool = False) -> Alignment:
    """With `whole`, the history before the join is grouped too."""
    found = _join_by_id(codec, tail, history)
    if whole and found.start:
        found = _from_the_start(codec, history, found)
    if not found.missing or not found.new:
        return found
    matcher = Matcher(codec, tail.page, found.missing, found.new, _RUN)
    if fits := matcher.match(windows=not found.known):
        known, found.new = divide(matcher, fits, found.new)
        found.known += known
        found.steps |= {group: steps[-1] for group, steps in steps_of_groups(matcher, fits).items()}
        found.missing = found.missing[fits[-1].step + 1 :]
    return found


def divide(matcher: Matcher, fits: Sequence[Fit], groups: list[ItemGroup]) -> tuple[list[ItemGroup], list[ItemGroup]]:
    """Cut the groups after the last message that fits. A response that has grown since it was stored is cut in two."""
    if not fits:
        return [], groups
    end = fits[-1].end.speech
    last = matcher.said[end - 1]
    count = groups.index(last.group) + 1
    if end == len(matcher.said):
        return groups, []
    if (following := matcher.said[end].group) is not last.group:
        return groups[: groups.index(following)], groups[groups.index(following) :]
    heads, cut = last.group.heads, last.group.heads.index(last.item) + 1
    rest = ItemGroup(heads[cut:])
    asked = {id for head in rest.heads for id in (*dict(head.calls), *head.background)}
    rest.outputs = [output for output in last.group.outputs if output.answers in asked]
    last.group.heads, last.group.outputs = heads[:cut], [o for o in last.group.outputs if o.answers not in asked]
    return groups[:count], [rest, *groups[count:]]


def steps_of_groups(matcher: Matcher, fits: Sequence[Fit]) -> dict[ItemGroup, list[LoggedStep]]:
    found: dict[ItemGroup, list[LoggedStep]] = {}
    for fit in fits:
        spoken = matcher.said[fit.start.speech : fit.end.speech + bool(fit.end.atom)]
        for group in dict.fromkeys(speech.group for speech in spoken):
            found.setdefault(group, []).append(matcher.steps[fit.step])
    return found


def ids_of(codec: Codec[Any], step: LoggedStep) -> set[str]:
    """The ids under which a history may hold a step. A replacement need not have its original's."""
    forms = (form for form in (*step.earlier, step) if form.messages or form.outputs or form.text)
    return {id for form in forms if (id := codec.stored_id(form)) is not None}


def _join_by_id(codec: Codec[M], tail: LogTail, history: Sequence[M]) -> Alignment:
    look = FIRST_READ
    while True:
        start = max(len(history) - look, 0)
        split = [codec.split(message) for message in history[start:]]
        places = {i.id: place for place, items in enumerate(split) for i in items if i.id and i.role != "output"}
        if not places and not start:
            break
        steps = () if not places else tail.page.steps[-look:] if look == FIRST_READ else tail.said(look)
        shared = {id: index for index, step in enumerate(steps) for id in ids_of(codec, step) if id in places}
        newest = max((places[id] for id in shared), default=-1)
        responses = [place for place in range(newest + 1) if any(item.role == "model" for item in split[place])]
        if shared and (responses or not start):
            first = max(responses, default=0)
            given = [item for items in split[first:] for item in items]
            groups = codec.group(given)
            cut = max(place for place, group in enumerate(groups, 1) if group.id in shared)
            found = {group: steps[shared[group.id]] for group in groups if group.id in shared}
            missing = list(steps[max(shared.values()) + 1 :])
            return Alignment(start + first, given, groups[:cut], groups[cut:], missing, found)
        if not start and tail.page.reach == "branch" and len(tail.page.steps) <= look:
            break
        look = look * 8 if places else len(history)
    given = [item for items in split for item in items]
    return Alignment(0, given, new=codec.group(given), missing=list(tail.said()))


def _from_the_start(codec: Codec[M], history: Sequence[M], found: Alignment) -> Alignment:
    given = codec.items(history[: found.start]) + found.given
    groups = {group.heads[0]: group for group in codec.group(given)}
    steps = {groups[group.heads[0]]: step for group, step in found.steps.items()}
    new = [groups.pop(group.heads[0]) for group in found.new if group.heads[0] in groups]
    return Alignment(0, given, list(groups.values()), new, found.missing, steps)
