"""Following a guard that has redacted or removed some of a framework's messages. Their old text is erased."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from turnlog.formats.notes import left_out
from turnlog.formats.steps import Step
from turnlog.history_sync.codec import HistoryItem, fingerprint_of
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.projections.transcript.step_page import LoggedCall

WITHHELD = left_out("one output", "The tool ran, and what it gave was withheld.")
_Items = Sequence[HistoryItem]


def amend(recorder: HistoryRecorder[Any], replaced: _Items, removed: _Items, history: _Items) -> None:
    tail, codec = recorder.tail, recorder.codec
    responses = {output.id: group.heads[0] for group in codec.group(history) for output in group.outputs if output.id}
    heads = [responses.get(item.id or "") if item.role == "output" else item for item in (*replaced, *removed)]
    steps = _steps_with_ids(recorder, {head.id for head in heads if head and head.id})

    def call_of(output: HistoryItem) -> LoggedCall | None:
        """Some servers give the calls of every response the same ids."""
        if (response := responses.get(output.id or "")) and (step := steps.get(response.id)):
            return next((call for call in tail.calls(step) if call.call_id == output.answers), None)
        found = None if response else recorder.newest_call(output.answers)
        return found[1] if found else None

    changes: dict[int, HistoryItem | None] = {}
    for item in replaced:
        if item.role == "output":
            call = call_of(item)
            for stored in tail.outputs(call)[-1:] if call else ():
                if codec.fingerprint([item]) != fingerprint_of(stored):
                    changes[stored.version] = item
        elif (
            (step := steps.get(item.id))
            and step.messages
            and codec.fingerprint([item]) != codec.fingerprint(codec.read(step)[:1])
        ):
            changes[step.version] = item
    # A call that stays cannot do without an output, or the next request would restore the one that was removed.
    for item in removed:
        if item.role == "output" and (call := call_of(item)) and call.has_result:
            note = codec.error_output(responses.get(item.id or "", item), item.answers, call.name, WITHHELD)
            changes[tail.outputs(call)[-1].version] = note
    for step in filter(None, (steps.get(item.id) for item in removed if item.role != "output")):
        for call in tail.calls(step):
            if not call.is_closed:
                recorder.abort(call, "cancelled", "unknown")
        changes |= dict.fromkeys(stored.version for stored in (*step.messages, *(o.message for o in step.outputs)))
    recorder.withhold(changes, erase=True)


def _steps_with_ids(recorder: HistoryRecorder[Any], ids: set[str]) -> dict[str | None, Step]:
    found: dict[str | None, Step] = {}
    for step in recorder.tail.backwards() if ids else ():
        if (id := recorder.codec.stored_id(step)) in ids:
            found.setdefault(id, step)
            if len(found) == len(ids):
                break
    return found
