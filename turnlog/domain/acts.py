"""A branch does not hide an act.

An act is a call that changed something outside the conversation, as far as the log can tell: see
`CallRecord.is_act`. A model that did not know of one would repeat it. So every branch either holds an act's call, or
a notice of it. The exception is a silent rewind, such as starting over, which leaves behind what it cuts off for good.

A notice stands on a branch like a message. The call cannot be on that branch too, so going back to the call also
takes the notice away.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import texts
from turnlog.domain.ids import minted_version
from turnlog.domain.ports import BranchView, Notice, Past
from turnlog.domain.tool_calls import CallRecord


def notice_of(event: ev.CallLeftBehind) -> Notice:
    return Notice(event.originator_version, minted_version(event.key) or 0, event.output_version)


def notice_fields(call: CallRecord) -> dict[str, Any]:
    """The fields of the `CallLeftBehind` that tells of a call."""
    ran = call.has_run or (False if call.settled else None)
    return {
        "key": call.key,
        "call_id": call.call_id,
        "message_version": call.message_version,
        "position": call.position,
        "output_version": call.output_version,
        "label": texts.left_behind_label(call.name, call.call_id, ran=ran),
    }


def untold_by_rewind(past: Past, stream: str, kept: BranchView, aborted: Iterable[CallRecord]) -> list[CallRecord]:
    """The calls that need a notice on the branch that a rewind keeps. The rewind itself has `aborted` some."""
    hidden = {*past.acts(stream, lambda version: _is_hidden(version, kept)), *aborted}
    return _untold(hidden, past.notices(stream), kept) if hidden else []


def untold_news(past: Past, call: CallRecord, pending: list[ev.DomainEvent]) -> list[CallRecord]:
    """The call, if it needs a notice now that the `pending` events have made more known of it."""
    stream = pending[-1].originator_id
    branch = past.branch(stream, pending[-1].originator_version)
    if not _is_hidden(call.message_version, branch):
        return []
    unsaved = [notice_of(event) for event in pending if type(event) is ev.CallLeftBehind]
    return _untold([call], [*past.notices(stream), *unsaved], branch)


def _is_hidden(message_version: int, branch: BranchView) -> bool:
    """Say whether a model on this branch cannot see a message's calls, and was not meant to forget them."""
    return message_version not in branch and not branch.forgets(message_version)


def _untold(hidden: Iterable[CallRecord], notices: Iterable[Notice], branch: BranchView) -> list[CallRecord]:
    """Pick the acts that have no notice on the branch, and the calls whose last notice is out of date."""
    told = {notice.call_version: notice.output_version for notice in sorted(notices) if notice.version in branch}
    return sorted(
        call for call in hidden if (told[call.version] != call.output_version if call.version in told else call.is_act)
    )
