"""Storing what a list holds and no hook saw first: new messages, outputs, and a response's later form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from turnlog.domain.errors import LimitExceeded
from turnlog.domain.events import Reason
from turnlog.formats.steps import Step
from turnlog.history_sync.codec import HistoryItem, ItemGroup
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.projections.transcript.step_page import LoggedCall, LoggedStep

_BATCH = 200  # groups in one append


def store_groups(recorder: HistoryRecorder[Any], groups: Sequence[ItemGroup], *, waiting: bool = True) -> None:
    """Store what no hook saw first. Calls that the last group leaves open wait for a person if `waiting`."""
    batch: list[ItemGroup] = []
    reason: Reason | None = None
    for group, following in zip(groups, [*groups[1:], None], strict=False):
        if group.role == "output":
            _store_apart(recorder, group.heads[0])
            continue
        batch.append(group)
        # An append has one `based_on`, so a response that needs it goes alone.
        answer = group is groups[0] and group.role == "model" and (recorder.seen, recorder.unread_after) != (None, None)
        if following and following.role != "output" and not (answer or group.unanswered or len(batch) >= _BATCH):
            continue
        # A user's message replaces the calls that wait. Only a framework's may have run without a claim.
        recorder.close_calls(reason, waiting=waiting or reason is not None or batch[0].role != "user")
        if not any(each.role == "model" for each in batch):
            recorder.unread_after = None  # this input stands after the notices, and no response may overtake it
        based_on = recorder.unread_after or (recorder.seen if answer else None)
        _store_batch(recorder, batch, based_on, waiting=waiting or following is not None)
        batch, reason = [], "hanging"


def merge_response(recorder: HistoryRecorder[Any], step: Step, response: HistoryItem) -> None:
    """Take the framework's form of a response in play. Changed arguments are an edit, and stay on record."""
    codec, current = recorder.codec, recorder.tail.current(step)
    if current is None or len(current.messages) > 1 or not recorder.is_in_play(current):
        return
    stored = codec.read(current)[0]
    before, after = codec.fingerprint([stored]), codec.fingerprint([response])
    if before != after and [*stored.calls] == [*response.calls]:
        recorder.revise({step.version: response}, erase=any(atom.kind == "text" for atom in {*before} - {*after}))


def merge_outputs(recorder: HistoryRecorder[Any], step: LoggedStep, outputs: Sequence[HistoryItem]) -> None:
    """Take the framework's outputs for a response. While that is in play, they replace those that differ."""
    in_play = recorder.is_in_play(step)
    differing = take_outputs(recorder, [step], outputs)
    if in_play:
        recorder.revise({recorder.tail.outputs(call)[-1].version: output for call, output in differing}, erase=True)


def take_outputs(
    recorder: HistoryRecorder[Any],
    steps: Sequence[LoggedStep],
    outputs: Sequence[HistoryItem],
    response: ItemGroup | None = None,
) -> list[tuple[LoggedCall, HistoryItem]]:
    """Record the outputs that no tool hook saw. Gives those that differ from their call's stored one."""
    free, strange = recorder.outputs.calls_by_id(steps, response), []
    for output in outputs:
        calls = free.get(output.answers, [])
        if call := next((call for call in calls if recorder.outputs.has_output(call, output)), None):
            calls.remove(call)
        elif not output.stand_in:
            strange.append(output)
    differing = []
    for output in strange:
        if not free.get(output.answers):
            _store_apart(recorder, output)
        elif not (call := free[output.answers].pop(0)).is_closed or not (call.has_result or output.failed):
            recorder.record(call.key, output)
        elif call.state == "answered" and recorder.tail.outputs(call):
            differing.append((call, output))
    return differing


def _store_batch(
    recorder: HistoryRecorder[Any], batch: list[ItemGroup], based_on: int | None, *, waiting: bool
) -> None:
    """Store groups in one commit, or in several if the store's limits do not allow that."""
    awaited = [id for id, _ in batch[-1].unanswered] if waiting else []
    messages = recorder.codec.write([item for group in batch for item in group.items])
    compacts = recorder.covers and any(
        atom.kind == "compaction" for g in batch for atom in recorder.codec.fingerprint(g.heads)
    )
    options: dict[str, Any] = {"covers": recorder.covers} if compacts else {}
    try:
        recorder.append(messages, waiting=awaited, based_on=based_on, **options)
    except LimitExceeded:
        if len(batch) > 1:
            _store_batch(recorder, batch[: len(batch) // 2], based_on, waiting=waiting)
            _store_batch(recorder, batch[len(batch) // 2 :], None, waiting=waiting)
        elif batch[0].outputs:
            _store_batch(recorder, [ItemGroup(batch[0].heads)], based_on, waiting=waiting)
            take_outputs(recorder, [next(s for s in recorder.tail.backwards() if s.role == "model")], batch[0].outputs)
        else:
            raise


def _store_apart(recorder: HistoryRecorder[Any], output: HistoryItem) -> None:
    if found := recorder.newest_call(output.answers):
        if not recorder.outputs.has_output(found[1], output):
            recorder.record(found[1].key, output)
    elif (note := recorder.codec.note(output)) is not None:
        recorder.append([note], "openai-chat")
        recorder.tail.refresh()  # the framework does not have this note


def covered_runs(steps: Iterable[tuple[int, bool]]) -> list[tuple[int, int]]:
    """Make `Append.covers` of each step's version, and whether the compaction stands for that step."""
    runs = (list(run) for is_covered, run in groupby(sorted(steps), key=itemgetter(1)) if is_covered)
    return [(run[0][0], run[-1][0]) for run in runs]
