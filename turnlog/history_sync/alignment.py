"""Finding what a history and the log have in common.

The two are joined at the newest message that both have by id, looking from their ends. What stands before it is
left alone, so a history may be trimmed or summarised, and a long one costs no more than a short one. From there, or
from the start if they share no id, messages are matched in order by what they say.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic

from turnlog.history_sync.codec import Words
from turnlog.formats.steps import Step
from turnlog.history_sync.codec import Codec, Fingerprint, HistoryItem, ItemGroup, M, could_have_been, rendered
from turnlog.history_sync.log_tail import LogTail

_FIRST_LOOK = 8  # messages
_SYSTEM: Fingerprint = ("system",)


@dataclass
class Alignment:
    start: int = 0  # the history's messages before this index were not looked at
    given: list[HistoryItem] = field(default_factory=list)  # the others, in the history's own order
    known: list[ItemGroup] = field(default_factory=list)  # those of them that the log has
    new: list[ItemGroup] = field(default_factory=list)  # the rest of the history
    missing: list[Step] = field(default_factory=list)  # the rest of the log
    steps: dict[ItemGroup, Step] = field(default_factory=dict)  # of the known groups, where it was found
    gap: bool = False  # the history leaves out steps on purpose, and `new` begins after them

    @property
    def last_response(self) -> ItemGroup | None:
        return next((group for group in reversed(self.known) if group.role == "model"), None)


class Aligner(Generic[M]):
    def __init__(self, codec: Codec[M], tail: LogTail, profile: str | None = None) -> None:
        self.codec = codec
        self.tail = tail
        self._profile = profile
        self._fingerprints: dict[int, Fingerprint] = {}
        self._last: ItemGroup | None = None  # of the history

    def align(self, history: Sequence[M], *, exact: bool = False, whole: bool = False) -> Alignment:
        """With `exact`, the match ends at the first difference. Else it passes over those before a shared response.

        With `whole`, the history before the join is grouped too.
        """
        found = self._join_by_id(history)
        if whole and found.start:
            found = self._from_the_start(history, found)
        groups, steps = found.new, found.missing
        self._last = groups[-1] if groups else None
        responses = [place for place, group in enumerate(groups, 1) if group.role == "model"]
        taken, at = self._walk(found, groups[: max(responses, default=0)], exact=exact)
        if not exact or taken == max(responses, default=0):
            taken, at = self._walk_input(found, taken, at, exact=exact)
        found.known, found.new, found.missing = found.known + groups[:taken], groups[taken:], steps[at:]
        return found

    def alike(self, group: ItemGroup, step: Step) -> bool:
        return self._fingerprint(group) == self._step_fingerprint(step)

    def broke_off(self, steps: Sequence[Step]) -> bool:
        """Say whether steps end in a run that never came to its answer, so that nobody may have saved them."""
        own = next((step for step in reversed(steps) if self.codec.owns(step)), None)
        return own is not None and any(call.claimed or call.state != "waiting" for call in self.tail.calls(own))

    @cached_property
    def sent(self) -> set[Fingerprint]:
        """The fingerprints in the transcript. They differ from the log's where a provider's rule changes a message."""
        codec = self.codec
        groups = codec.group(codec.items(rendered(self.tail.steps, codec.format, self._profile)))
        return {
            *map(self._fingerprint, groups),
            *(codec.fingerprint([output]) for group in groups for output in group.outputs),
        }

    def _join_by_id(self, history: Sequence[M]) -> Alignment:
        codec, tail = self.codec, self.tail
        look = _FIRST_LOOK
        while True:
            start = max(len(history) - look, 0)
            split = [codec.split(message) for message in history[start:]]
            places = {p.id: place for place, items in enumerate(split) for p in items if p.id and p.role != "output"}
            if not places and not start:
                break
            while places and len(tail.said) < look and tail.extend():
                pass
            steps = tail.said[-look:] if places else ()
            shared = {id: index for index, step in enumerate(steps) if (id := codec.stored_id(step)) in places}
            everything = not start and tail.is_whole and len(tail.said) <= look
            newest = max((places[id] for id in shared), default=-1)
            responses = [place for place in range(newest + 1) if any(p.role == "model" for p in split[place])]
            if shared and (responses or not start):
                first = max(responses, default=0)
                given = [item for items in split[first:] for item in items]
                groups = codec.group(given)
                cut = max(place for place, group in enumerate(groups, 1) if group.id in shared)
                found = {group: steps[shared[group.id]] for group in groups if group.id in shared}
                missing = list(steps[max(shared.values()) + 1 :])
                return Alignment(start + first, given, groups[:cut], groups[cut:], missing, found)
            if everything:
                break
            look = look * 8 if places else len(history)
        tail.extend(whole=True)
        given = [item for items in split for item in items]
        return Alignment(0, given, new=codec.group(given), missing=list(tail.said))

    def _from_the_start(self, history: Sequence[M], found: Alignment) -> Alignment:
        given = self.codec.items(history[: found.start]) + found.given
        groups = {group.heads[0]: group for group in self.codec.group(given)}
        steps = {groups[group.heads[0]]: step for group, step in found.steps.items()}
        new = [groups.pop(group.heads[0]) for group in found.new if group.heads[0] in groups]
        return Alignment(0, given, list(groups.values()), new, found.missing, steps)

    def _walk(self, found: Alignment, groups: list[ItemGroup], *, exact: bool) -> tuple[int, int]:
        """Match groups with the steps, in order. Gives how many of each the match covers."""
        steps = found.missing
        places: dict[Fingerprint, list[int]] | None = None
        at, begun, covered = 0, False, (0, 0)
        for taken, group in enumerate(groups, 1):
            place, end = at, self._match(group, steps, at)
            if end is None and exact:
                end = self._match_as_sent(group, steps, at)
            if end is None and at < len(steps):
                places = places or self._index(steps)
                later = places.get(self._fingerprint(group)[:2], [])
                matches = ((p, self._match(group, steps, p)) for p in later[bisect_left(later, at) :])
                place, end = next((match for match in matches if match[1] is not None), (at, None))
                if exact and end is not None and begun and self._left_out_on_purpose(steps[at:place]):
                    found.gap, end = True, None
            if end is not None:
                if self._match(group, steps, place) == end:
                    found.steps[group] = steps[end - 1]
                at, begun = end, begun or group.role != "system"
                if exact or group.role == "model":
                    covered = taken, at
            elif exact:
                break
        return covered

    def _walk_input(self, found: Alignment, taken: int, at: int, *, exact: bool) -> tuple[int, int]:
        """Match the input after the last shared response. Only steps that the history never had may come between."""
        groups, steps = found.new, found.missing
        while taken < len(groups) and groups[taken].role != "model":
            group, place = groups[taken], at
            while (end := self._match(group, steps, place)) is None and place < len(steps):
                if not exact and (steps[place].role == "model" or self._is_own_input(steps[place])):
                    break
                place += 1
            passed = steps[at:place] if end is not None else []
            if any(map(self._is_own_input, passed)) and self._left_out_on_purpose(passed):
                end = None
            if end is None and exact:
                end = self._match_as_sent(group, steps, at)
            if end is None:
                break
            answered = any(step.role == "model" for step in steps[end:])
            if group is groups[-1] and answered and not exact:
                break  # a run's prompt is a new message, even in the words of one that was answered
            if self._match(group, steps, place) == end:
                found.steps[group] = steps[end - 1]
            taken, at = taken + 1, end
        return taken, at

    def _match(self, group: ItemGroup, steps: Sequence[Step], at: int) -> int | None:
        """Match a group with the step at an index, or with several that a transcript joins. Gives the next index."""
        side, *rest = self._fingerprint(group)
        if at < len(steps) and self.tail.is_redacted(steps[at]) and self._is_original(group, steps, at):
            return at + 1  # or a list that still holds the text would put it back
        for end in range(at, len(steps)):
            step_side, *atoms = self._step_fingerprint(steps[end])
            if step_side != side or rest[: len(atoms)] != atoms:
                return None
            if not (rest := rest[len(atoms) :]):
                return end + 1
        return None

    def _is_original(self, group: ItemGroup, steps: Sequence[Step], at: int) -> bool:
        """Say whether a group is what a step said before its text was overwritten."""
        step, fingerprint, tail = steps[at], self._fingerprint(group), self.tail
        if not any(tail.is_erased(message.version) for message in step.messages):
            return could_have_been(self._step_fingerprint(step), fingerprint)
        if tail.current(step) is None:  # the history may have let go of it too, and gone on
            following = next(filter(tail.current, steps[at + 1 :]), None)
            if self._match(group, [following], 0) if following else group is self._last:
                return False
        calls = [call for item in self.codec.read(step) for call in item.calls]
        return fingerprint[0] == self._step_fingerprint(step)[0] and group.calls == calls

    def _match_as_sent(self, group: ItemGroup, steps: Sequence[Step], at: int) -> int | None:
        """Match a group that the transcript gave the caller, in place of some steps or of none."""
        fingerprint = self._fingerprint(group)
        if at == len(steps) and not any(isinstance(atom, Words) and atom.text.startswith("[") for atom in fingerprint):
            return None  # only a labelled note of turnlog's stands for no step
        outputs = (self.codec.fingerprint([output]) for output in group.outputs)
        if (
            fingerprint not in self.sent
            or fingerprint in self._stored
            or not all(output in self.sent for output in outputs)
        ):
            return None
        while at < len(steps) and not self.tail.current(steps[at]):
            at += 1
        changed = at < len(steps) and self._step_fingerprint(steps[at]) not in self.sent
        return at + (changed and self._step_fingerprint(steps[at])[0] in (fingerprint[0], *_SYSTEM))

    @cached_property
    def _stored(self) -> set[Fingerprint]:
        return set(map(self._step_fingerprint, self.tail.said))

    def _left_out_on_purpose(self, steps: Sequence[Step]) -> bool:
        own = [step for step in steps if self.codec.owns(step) and self.tail.current(step)]
        return not self.broke_off(own) and any(self._step_fingerprint(step) in self.sent for step in own)

    def _is_own_input(self, step: Step) -> bool:
        return step.role == "user" and self.codec.owns(step)

    def _index(self, steps: Sequence[Step]) -> dict[Fingerprint, list[int]]:
        places: dict[Fingerprint, list[int]] = {}
        for place, step in enumerate(steps):
            places.setdefault(self._step_fingerprint(step)[:2], []).append(place)
        return places

    def _fingerprint(self, group: ItemGroup) -> Fingerprint:
        """Whose it is, and what it says. Any two system messages count as one, as they often hold the time."""
        if group.role == "system":
            return _SYSTEM
        return group.role, *self.codec.fingerprint(group.heads), *(id for id, _ in group.calls)

    def _step_fingerprint(self, step: Step) -> Fingerprint:
        if step.role == "system":
            return _SYSTEM
        if step.version not in self._fingerprints:
            groups = self.codec.group(self.codec.read(step))
            own = [group for group in groups if group.role == "model"] if step.role == "model" else groups
            self._fingerprints[step.version] = self._fingerprint(own[0]) if own else (step.role,)
        return self._fingerprints[step.version]
