"""The end of a conversation, as the store last gave it.

It holds a few steps, and asks for more as they are needed. So a step of an agent costs the same in a long conversation
as in a short one. Each read makes new objects, and may see a newer version: compare steps by their versions.

A write's result has the new version. If that has risen by just the write's own events, nobody else has written, and
the tail is only *behind*: the turn still holds, and nothing was edited or removed. It then reads again only when it is
asked for steps or calls.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from turnlog.domain.errors import UnknownCall
from turnlog.domain.ids import minted_version
from turnlog.domain.tool_calls import OPEN
from turnlog.formats.steps import Step, Stored
from turnlog.history_sync.store_client import StoreClient
from turnlog.projections.transcript.step_page import LoggedCall, LoggedStep, StepPage

FIRST_READ = 8  # steps
_GROWTH = 8


class _Indexed:
    """One page, with the look-ups that have been needed."""

    def __init__(self, page: StepPage) -> None:
        self.page = page
        self.shown = [step for step in page.steps if step.facts.shown]

    @cached_property
    def steps(self) -> dict[int, LoggedStep]:
        return {step.version: step for step in self.page.steps}

    @cached_property
    def calls(self) -> dict[str, LoggedCall]:
        return {call.key: call for call in self.page.calls}

    @cached_property
    def homes(self) -> dict[str, LoggedStep]:
        return {slot.key: step for step in self.page.steps for form in (*step.earlier, step) for slot in form.calls}

    @cached_property
    def outputs(self) -> dict[str, list[Stored]]:
        found: dict[str, list[Stored]] = {}
        for output in (o for step in self.page.steps for form in (*step.earlier, step) for o in form.outputs):
            found.setdefault(output.call.key, []).append(output.message)
        return {key: sorted(forms, key=lambda stored: stored.version) for key, forms in found.items()}


class _Behind(NamedTuple):
    """The last page, and where this run's own writes have taken the log since."""

    held: _Indexed
    version: int
    has_open_calls: bool


class LogTail:
    def __init__(self, client: StoreClient) -> None:
        self.client = client
        self._held: _Indexed | None = None
        self._behind: _Behind | None = None
        self._is_kept = False
        self.first_erasures: int | None = None  # the `erasures` of the first page that was read

    def refresh(self) -> None:
        """Have the next use read the log again."""
        self._held, self._behind, self._is_kept = None, None, False

    def look_again(self) -> None:
        """Begin a hook, before which others may have written."""
        if not self._is_kept:
            self.refresh()
        self._is_kept = False

    def keep(self) -> None:
        """Let the next hook do without a read of its own. It must follow at once."""
        self._is_kept = True

    def wrote(self, version: int, events: int, *, has_open_calls: bool = True) -> None:
        """Note a write that has led to a version, and that made at least so many events."""
        held = self._last
        is_alone = held is not None and version == self.version + events
        self.refresh()
        if held and is_alone and (held.page.turn_id, held.page.erasures) == (self.client.turn_id, self.first_erasures):
            self._behind = _Behind(held, version, has_open_calls)

    def follow_turn(self, client: StoreClient, version: int) -> None:
        """Go on as the turn that began at a version, right after this run had ended its last one."""
        held, behind = self._held, self._behind
        self.wrote(version, 2, has_open_calls=behind.has_open_calls if behind else bool(held and self.open_calls))
        self.client = client
        if self._behind is None:
            return
        page = replace(self._behind.held.page, turn_id=client.turn_id)
        if behind or self._behind.has_open_calls:  # what a reader may do to a call depends on its turn
            self._behind = self._behind._replace(held=_Indexed(page))
        else:
            self._held, self._behind = _Indexed(replace(page, version=version)), None

    @property
    def is_behind(self) -> bool:
        return self._behind is not None

    @property
    def last_read(self) -> StepPage:
        """The page, which may lack this run's latest messages, claims and outputs."""
        return (self._last or self._now).page

    @property
    def page(self) -> StepPage:
        return self._now.page

    @property
    def version(self) -> int:
        return self._behind.version if self._behind else self.page.version

    @property
    def open_calls(self) -> list[LoggedCall]:
        if self._behind and not self._behind.has_open_calls:
            return []
        return [call for call in self.page.calls if call.state in OPEN]

    def shown(self, last: int | None = None) -> Sequence[LoggedStep]:
        """The steps that a transcript has: all of them, or the newest out of at least `last` steps."""
        if self._held is None or (self.page.reach == "end" and (last is None or len(self.page.steps) < last)):
            self._read(last)
        return self._now.shown

    def said(self, last: int | None = None) -> Sequence[LoggedStep]:
        """All steps of the branch or its `last` ones, also those that a summary covers or an edit took out."""
        if self._held is None or (self.page.reach != "branch" and (last is None or len(self.page.steps) < last)):
            self._read(last, covered=True)
        return self.page.steps if last is None else self.page.steps[-last:]

    def abandoned(self, after: int) -> list[list[LoggedStep]]:
        """The runs of steps that rewinds have left since a version."""
        if self.page.last_rewind <= after:
            return []
        return self.client.steps(1, covered=False, abandoned_after=after).abandoned

    def backwards(self, *, from_last_read: bool = False) -> Iterator[LoggedStep]:
        """Yield the transcript's steps from the newest, reading further back as needed."""
        held, given = (self._last or self._now) if from_last_read else self._now, set()
        newest = held.page.version
        while True:
            for step in reversed(held.shown):
                if step.version not in given and step.version <= newest:
                    given.add(step.version)
                    yield step
            if held.page.reach != "end":
                return
            self.shown(_GROWTH * max(len(held.page.steps), 1))
            held = self._now

    def current(self, step: Step) -> LoggedStep | None:
        """A step as it is now, or None if a transcript no longer has it."""
        found = self._back_to(step.version).steps.get(step.version)
        return found if found is not None and found.facts.shown else None

    def call(self, key: str) -> LoggedCall:
        found = self._now.calls.get(key) or self._back_to(minted_version(key) or 0).calls.get(key)
        if found is None:
            raise UnknownCall(f"The call {key} is no longer in the conversation. It was rewound or erased.")
        return found

    def calls(self, step: Step) -> list[LoggedCall]:
        """The calls of a step that the application runs, as they are now."""
        return [self.call(slot.key) for slot in step.calls if not slot.hosted]

    def outputs(self, call: LoggedCall) -> list[Stored]:
        """A call's interim, final and late outputs and its abort, oldest first, each in every form that it has had."""
        return self._back_to(call.message_version).outputs.get(call.key, [])

    def home_of(self, key: str) -> LoggedStep | None:
        """The response that made a call, unless a rewind has left it."""
        return self._back_to(minted_version(key) or 0).homes.get(key)

    def step_of(self, key: str) -> LoggedStep | None:
        """The response with a call, if a transcript has it."""
        step = self.home_of(key)
        return step if step is not None and step.facts.shown and any(s.key == key for s in step.calls) else None

    @property
    def _now(self) -> _Indexed:
        return self._held or self._read(FIRST_READ)

    @property
    def _last(self) -> _Indexed | None:
        return self._behind.held if self._behind else self._held

    def _back_to(self, version: int) -> _Indexed:
        """Read back to the step with this version, or the response that it belongs to."""
        held = self._now
        while held.page.reach != "branch" and not _reaches(held, version):
            last = max(_GROWTH * len(held.page.steps), FIRST_READ, held.page.version - version)
            held = self._read(last, covered=held.page.reach == "transcript")
        return held

    def _read(self, last: int | None, *, covered: bool = False) -> _Indexed:
        page = self.client.steps(last, covered=covered)
        self._held, self._behind = _Indexed(page), None
        if self.first_erasures is None:
            self.first_erasures = page.erasures
        return self._held


def _reaches(held: _Indexed, version: int) -> bool:
    # Responses stand in the order of their versions. Input and system text need not.
    first = next((step for step in held.page.steps if step.role == "model"), None)
    return version in held.steps or (first is not None and first.version <= version)
