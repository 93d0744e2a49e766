"""Following a guard that has redacted or removed some of a framework's messages. Their old text is erased."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from turnlog.formats.notes import left_out
from turnlog.formats.steps import Step
from turnlog.services.sync.codec import HistoryPiece
from turnlog.services.sync.journal import Journal
from turnlog.services.sync.view import ViewedCall

WITHHELD = left_out("one output", "The tool ran, and what it gave was withheld.")
_Pieces = Sequence[HistoryPiece]


def amend(journal: Journal[Any], replaced: _Pieces, removed: _Pieces, history: _Pieces) -> None:
    view, codec = journal.view, journal.codec
    responses = {output.id: group.heads[0] for group in codec.group(history) for output in group.outputs if output.id}
    heads = [responses.get(piece.id or "") if piece.role == "output" else piece for piece in (*replaced, *removed)]
    steps = _steps_with_ids(journal, {head.id for head in heads if head and head.id})

    def call_of(output: HistoryPiece) -> ViewedCall | None:
        """Some servers give the calls of every response the same ids."""
        if (response := responses.get(output.id or "")) and (step := steps.get(response.id)):
            return next((call for call in view.calls(step) if call.call_id == output.answers), None)
        found = None if response else journal.newest_call(output.answers)
        return found[1] if found else None

    changes: dict[int, HistoryPiece | None] = {}
    for piece in replaced:
        if piece.role == "output":
            if (call := call_of(piece)) and call.outputs and not journal.has_output(call, piece):
                changes[call.outputs[-1].version] = piece
        elif (
            (step := steps.get(piece.id)) and step.messages and codec.gist([piece]) != codec.gist(codec.read(step)[:1])
        ):
            changes[step.version] = piece
    # A call that stays cannot do without an output, or the next request would restore the one that was removed.
    for piece in removed:
        if piece.role == "output" and (call := call_of(piece)) and call.has_result:
            note = codec.error_output(responses.get(piece.id or "", piece), piece.answers, call.issued.name, WITHHELD)
            changes[call.outputs[-1].version] = note
    for step in filter(None, (steps.get(piece.id) for piece in removed if piece.role != "output")):
        for call in view.calls(step):
            if not call.is_closed:
                journal.abort(call, "cancelled", "unknown")
        changes |= dict.fromkeys(stored.version for stored in (*step.messages, *(o.message for o in step.outputs)))
    journal.revise(changes, erase=True)


def _steps_with_ids(journal: Journal[Any], ids: set[str]) -> dict[str | None, Step]:
    found: dict[str | None, Step] = {}
    for step in journal.view.backwards() if ids else ():
        if (id := journal.codec.stored_id(step)) in ids:
            found.setdefault(id, step)
            if len(found) == len(ids):
                break
    return found
