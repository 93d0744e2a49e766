"""A whole transcript's rendering as it is saved, so that another process renders only the steps that follow.

It is cut just before a response, since nothing can be put in front of a response once that is stored. So only an edit
or a rewind can change what lies before the cut, and the transcript index lists those.

It is a cache. Any of its rows may be deleted, and the next whole read makes them again.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from turnlog import __version__
from turnlog.domain import jsonio
from turnlog.formats.memory import memory_of, recall
from turnlog.formats.steps import Rendered, Step
from turnlog.projections.base import Table
from turnlog.projections.transcript.branch import Branch, Jump
from turnlog.projections.transcript.recipes import LONG, Fed, Recipes
from turnlog.projections.transcript.result import Rendering
from turnlog.projections.transcript.sequence import StepSequence

FIRST_SAVE = 32  # messages. A shorter transcript is not worth a write.
FEWEST_STEPS = 8  # between two saves
_SHARE = 128  # and at least this part of the messages, since each save writes all recipes again
_REMEMBERED = 16  # long messages, from the newest, that are looked for in what a renderer remembers


class SavedRendering(NamedTuple):
    """Each format has two rows, which are written in turn. If a rewind voids the newer, the older mostly holds."""

    format: str
    profile: str  # empty for none
    slot: int
    made_by: str  # the version of turnlog. Another one may render otherwise, or remember other things.
    as_of: int  # the conversation's version at that time
    cut: int  # the version of the first response that is not in it
    through: int  # the newest version that it depends on
    runs: str  # `Recipes.runs`, such as "1-240 300-310"
    recipes: bytes  # JSON: a recipe for each message, and last one for the JSON of what the renderer remembered
    own_text: bytes  # `Recipes.text` for the messages
    memory: bytes  # `Recipes.text` for what was remembered. That can hold a whole message, with its files.

    @property
    def needed(self) -> list[tuple[int, int]]:
        """The first and last version of each run of stored messages that it is made of."""
        return [(int(first), int(last)) for first, last in re.findall(r"(\d+)-(\d+)", self.runs)]

    def holds(self, jumps: Sequence[Jump], edits: Iterable[IndexedEdit]) -> bool:
        """Say whether these rewinds and edits, which are all that the log has now, leave it as it was."""
        then, now = Branch(jump for jump in jumps if jump.version <= self.as_of), Branch(jumps)
        reaching = (edit.version for edit in edits if edit.reaches <= self.through)
        unedited = all(version <= self.as_of and (version in then) == (version in now) for version in reaching)
        return self.made_by == __version__ and self.cut in now and unedited


class IndexedEdit(NamedTuple):
    version: int
    reaches: int  # the oldest version that it may change, or 0 for any


RENDERINGS = Table("turnlog_renderings", SavedRendering._fields, key=3, changing=SavedRendering._fields[3:])


class WholeRendering(Rendering):
    """The rendering of a whole transcript, which can be saved now and then, and resumed."""

    def __init__(self, format: str, profile: str | None) -> None:
        super().__init__(format, profile)
        self._recipes = Recipes()
        self._undescribed: list[Fed] = []  # the steps since the last save, and the one whose message was still open
        self._through = 0
        self._slot = 0  # for the next save
        self._has_hosted_call = False  # since the last user message

    def resume(self, saved: SavedRendering, stored: Mapping[int, bytes], sequence: StepSequence) -> bool:
        """Go on from a save, given the messages that it needs and a sequence that reaches back to its cut.

        Says False if the row is damaged, and this object is then of no use.
        """
        try:
            *listed, of_memory = jsonio.loads(saved.recipes)
            (memory,) = Recipes([of_memory], bytearray(saved.memory)).make(stored)
            recall(self._renderer, jsonio.loads(memory))
            self._recipes = Recipes(listed, bytearray(saved.own_text))
            self._renderer.messages = self._recipes.make(stored)
            self.fed = [step.version for step in sequence.kept].index(saved.cut)
        except (LookupError, TypeError, ValueError):
            return False
        self._through, self._slot = saved.through, 1 - saved.slot
        self._weigh(self._renderer.messages)
        self.size += len(saved.own_text)
        for step in sequence.kept[: self.fed][-1:]:
            self._note_fed(step, self._renderer.count())
        return True

    def advance(self, sequence: StepSequence, version: int) -> tuple[Rendered, SavedRendering | None]:
        """Catch up with the log at a version. Also gives a row to save, if one is due."""
        steps, saved = self._take_new(sequence, 0), None
        cut = self._last_cut(steps, sequence)
        for _, event in sequence.compactions[-1:]:  # an edit may have taken it out, and a rewind may bring it back
            self._through = max(self._through, event.originator_version)
        for index, step in enumerate(steps):
            if index == cut and self._is_due():
                saved = self._save(step, version)
            before = self._renderer.count()
            self._renderer.feed(step)
            self._note_fed(step, before)
        return self._result(steps), saved

    def _note_fed(self, step: Step, before: int) -> None:
        """`before` is how many messages there were before it."""
        sources = [stored for stored in step.stored if not stored.replaced]
        self._undescribed.append(Fed(range(before - 1, self._renderer.count()), sources))
        self._through = max(self._through, step.version, *(stored.version for stored in step.stored))

    def _last_cut(self, steps: Sequence[Step], sequence: StepSequence) -> int | None:
        """Find the last of the new steps before which the transcript may be cut.

        A provider's compaction decides what is sent before it, and a hosted call stays only if a later response has
        its result. So no cut comes before a compaction, or between a hosted call and the next user message.
        """
        places = (sequence.index(step) for step, _ in sequence.compactions)
        following = len(sequence.kept) - 1 - max((place for place in places if place is not None), default=-1)
        cut = None
        for index, step in enumerate(steps):
            is_response = step.role == "model" and step.messages[0].version == step.version
            if is_response and not self._has_hosted_call and len(steps) - index <= following:
                cut = index
            if step.role == "user" or any(slot.hosted for slot in step.calls):
                self._has_hosted_call = step.role != "user"
        return cut

    def _is_due(self) -> bool:
        count = self._renderer.count()
        return count >= FIRST_SAVE and len(self._undescribed) > max(FEWEST_STEPS, count // _SHARE)

    def _save(self, cut: Step, version: int) -> SavedRendering:
        recipes, memory, slot = self._recipes, Recipes(), self._slot
        weighed = len(recipes.text)
        recipes.describe(self._renderer.messages, self._undescribed)
        self.size += len(recipes.text) - weighed
        newest = [source for step in reversed(self._undescribed) for source in step.sources if len(source.json) > LONG]
        memory.describe([jsonio.dumps(memory_of(self._renderer))], [Fed(range(1), newest[:_REMEMBERED])])
        listed = [*recipes.listed, *memory.listed]
        self._undescribed, self._slot = self._undescribed[-1:], 1 - slot
        return SavedRendering(
            self._format,
            self._renderer.profile or "",
            slot,
            made_by=__version__,
            as_of=version,
            cut=cut.version,
            through=max(self._through, cut.version),
            runs=" ".join(f"{first}-{last}" for first, last in Recipes(listed).runs()),
            recipes=jsonio.dumps(listed),
            own_text=bytes(recipes.text),
            memory=bytes(memory.text),
        )
