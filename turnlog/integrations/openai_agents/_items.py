"""A session's items in the log. The SDK adds calls and outputs after the hooks have, so each is stored once."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, Literal

from turnlog.domain import jsonio
from turnlog.domain.entries import CallSpec, Entry
from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered
from turnlog.domain.limits import Limits
from turnlog.domain.texts import abort_text
from turnlog.domain.tool_calls import CallRecord, refusal
from turnlog.formats import get_format
from turnlog.formats.steps import Output, Step, Stored
from turnlog.integrations._shared.journal import Journal, locked
from turnlog.integrations._shared.view import shown, stored
from turnlog.services.operations.writes import read_entries

RESPONSES: Literal["openai-responses"] = "openai-responses"


class Items:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.lock = journal.lock
        self._hooked: set[str] = set()  # the calls whose outputs the SDK has yet to add, by key

    @locked
    def read(self, *, for_run: bool) -> list[Any]:
        journal = self.journal
        journal.refresh()
        if for_run and not all(map(journal.verdict, journal.view.state.open_calls)):
            journal.writer.repair()
            journal.refresh()
            if not all(map(journal.verdict, journal.view.state.open_calls)):
                journal.require_closed()
        steps = journal.view.steps
        return [item for step in steps for item in shown(self._closed(step) if for_run else step, RESPONSES)]

    @locked
    def add(self, given: Sequence[Any]) -> None:
        journal = self.journal
        journal.refresh()
        entries = _read(given)
        if self._ends_with([entry.message for entry in entries]):
            return
        fresh: list[Any] = []
        issued: set[str] = set()  # by the items that are new
        for role, run in groupby(entries, key=lambda entry: entry.role):
            group = list(run)
            if role == "output":
                fresh += [entry.message for entry in group if entry.call_id in issued or not self._has(entry)]
            elif not self._has_response(group, entries):
                fresh += [entry.message for entry in group]
                issued.update(call.call_id for call in _calls(group))
        journal.add(fresh)
        self._hooked -= {c.key for e in entries if e.role == "output" and (c := journal.newest_call(e.call_id))}
        if any(entry.role == "user" for entry in entries):
            journal.seen = journal.view.state.version

    @locked
    def pop(self) -> Any:
        journal = self.journal
        journal.refresh()
        steps = list(journal.view.steps)
        if not steps:
            return None
        # A rewind leaves a call its outputs. So to take one away, the call goes too, and is stored again.
        first = (steps[-1].role == "output" and journal.view.step_of(steps[-1].outputs[0].call.key)) or steps[-1]
        items = [(step.version, shown(step, RESPONSES)) for step in steps[steps.index(first) :]]
        if first.role == "summary":
            self.clear()
        else:
            journal.rewind(first)
        left = {step.version for step in journal.view.steps}
        again = [item for version, shown_items in items if version not in left for item in shown_items]
        journal.seen = None
        journal.add(again[:-1])
        return again[-1] if again else None

    @locked
    def clear(self) -> None:
        self.journal.refresh()
        if self.journal.view.steps:
            self.journal.writer.rewind(0)

    @locked
    def write_ahead(self, response: Sequence[Any], direct: Collection[str], handoffs: bool) -> None:
        """Store a response that holds calls. All but those of the `direct` tools may have to wait for a person."""
        # Text alone is left to the session, which does not get it if an output guardrail blocks it.
        if calls := _calls(_read(response)):
            waiting = [call.call_id for call in calls if call.name not in direct and not call.background]
            watched = not handoffs and all(call.kind in _CLAIMED_KINDS for call in calls)
            step = self.journal.write_ahead(response, waiting, watched=watched)
            self._hooked.update(slot.key for slot in step.calls)

    @locked
    def claim(self, item: Any) -> str:
        """Claim the call that an item makes, and give its key. Raises if its tool must not run."""
        call = self.find(item)
        if call is None:  # the run was paused before it had turnlog
            self.journal.add([item])
            call = self.find(item)
        assert call is not None
        return self._claim(call)

    @locked
    def claim_kind(self, kind: str) -> None:
        """Claim every open call of a kind, as the SDK does not say which of them is starting."""
        steps = [step for step in self.journal.view.steps if any(kind == slot.kind for slot in step.calls)]
        calls = [call for step in steps[-1:] for call in self.journal.view.calls(step) if kind == call.kind]
        for call in [call for call in calls if call.closed_at is None] or calls[:1]:
            self.journal.paused.add(self._claim(call))

    @locked
    def find(self, item: Any) -> CallRecord | None:
        (spec,) = _calls(_read([item]))
        for step in reversed(self.journal.view.steps):
            for call in self.journal.view.calls(step):
                if call.call_id == spec.call_id and _names(spec) in map(_names, _calls_of(step)):
                    return call
        return None

    @locked
    def record(self, key: str, output: Any) -> None:
        self._hooked.add(key)
        self.journal.finished(key, output)

    @locked
    def record_first(self, outputs: Mapping[str, str]) -> None:
        """Answer the first open call to any of some tools, with that tool's output."""
        if call := next((call for call in self.journal.view.state.open_calls if call.name in outputs), None):
            self.record(
                call.key, {"call_id": call.call_id, "output": outputs[call.name], "type": "function_call_output"}
            )

    def _claim(self, call: CallRecord) -> str:
        if not self.journal.claim(call.key):
            closed = self.journal.call(call.key)
            error = refusal(closed, AlreadyAborted if closed.state == "aborted" else AlreadyAnswered)
            raise type(error)(f"{error.detail} This run stops without running {closed.name}.")
        self._hooked.add(call.key)
        return call.key

    def _closed(self, step: Step) -> Step:
        """A step with the aborts that the run's input is about to cause. The SDK reads before it adds that."""
        aborts = []
        for slot in step.calls:
            call = self.journal.view.state.calls.get(slot.key)
            if call is not None and call.state != "detached" and (verdict := self.journal.verdict(call)):
                entry = get_format(call.format).write_output(call, abort_text(*verdict), True)
                aborts.append(Output(slot, Stored(call.format, jsonio.dumps(entry.message), step.version), True, True))
        return replace(step, outputs=step.outputs + aborts) if aborts else step

    def _ends_with(self, items: list[Any]) -> bool:
        """Items that repeat the end of the conversation are a retry."""
        tail: list[Any] = []
        for step in reversed(self.journal.view.steps):
            if len(tail) >= len(items):
                break
            tail[:0] = shown(step, RESPONSES)
        return tail[-len(items) :] == items

    def _has_response(self, group: list[Entry], batch: list[Entry]) -> bool:
        names = set(map(_names, _calls(group)))
        recent = True  # no user has spoken since
        for step in reversed(self.journal.view.steps) if names else ():
            calls = self.journal.view.calls(step)
            hooked = any(call.key in self._hooked or call.closed_at is None for call in calls)
            if (recent or hooked) and calls and names <= set(map(_names, _calls_of(step))):
                # Some servers number each response's calls from zero, so another output tells of another call.
                ids = {call.call_id for call in calls if call.state == "answered"}
                return hooked or all(self._has(e) for e in batch if e.role == "output" and e.call_id in ids)
            recent = recent and step.role != "user"
        return False

    def _has(self, output: Entry) -> bool:
        call = self.journal.newest_call(output.call_id)
        if call is None or call.closed_at is None:
            return False
        if call.key in self._hooked and call.digest is not None:
            return True
        kept = self.journal.view.output_of(call.key)
        return kept is not None and jsonio.loads(kept.message.json) == output.message


_CLAIMED_KINDS = ("function", "custom")


def _read(items: Sequence[Any]) -> list[Entry]:
    return [entry for entry, _ in read_entries(RESPONSES, list(items), Limits())]


def _calls(entries: Sequence[Entry]) -> list[CallSpec]:
    return [call for entry in entries for call in entry.calls if not call.hosted]


def _calls_of(step: Step) -> list[CallSpec]:
    return _calls(_read(stored(step))) if step.messages[0].format == RESPONSES else []


def _names(call: CallSpec) -> tuple[str, str, str]:
    return call.call_id, call.name, call.arguments
