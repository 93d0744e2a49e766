"""One page of one branch of a conversation."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from turnlog.domain import events as ev
from turnlog.domain.state import State
from turnlog.domain.times import to_datetime
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats import get_format
from turnlog.formats.display import as_plain_text, find_call
from turnlog.formats.display.parts import NoticePart, ShownPart, ToolCallPart
from turnlog.formats.display.showing import join_outputs, with_output
from turnlog.projections.messages.marks import begins_message, is_notice, message_id
from turnlog.projections.messages.results import MessagePage, ShownMessage, ShownRole
from turnlog.services.reads.inbox import read_inbox
from turnlog.services.reads.message_contents import Contents, hidden_versions
from turnlog.services.reads.message_tree import END, MOST_SIBLINGS, Group, MessageTree
from turnlog.storage.event_log import PAGE_BYTES, EventLog
from turnlog.storage.queries.messages import Outline

_SKIPPED_AT_ONCE = 200
_ITEMS_A_MESSAGE = 4  # a guess, for a format that stores a response as several


def read_page(tree: MessageTree, state: State, limit: int, before: int | None, after: int | None) -> MessagePage:
    """Read the messages that follow `after`, or else those that lead up to `before` or to the end.

    One round trip finds the messages and their calls, and another reads their contents and their siblings.
    """
    backwards = after is None
    previous = _last_live(tree, after) if after else 0
    spans = tree.live(previous or (after or 0) + 1, None if before is None else before - 1)
    batch = (limit + 3) * (_ITEMS_A_MESSAGE if state.format and get_format(state.format).spans_messages else 1)
    outlines = tree.outlines(spans if backwards else reversed(list(spans)), batch, backwards=backwards, with_calls=True)
    every = _groups_backwards(outlines) if backwards else _groups(outlines)
    passed = [next(every, []) if previous else []]  # all that were looked at, also those that are not shown
    found = list(islice(_shown(tree, every, limit + 1, passed), limit + 1))
    ends_early = before is not None and (tree.is_live(before) or bool(tree.beginning(tree.live(before))))

    wanted = [_versions_in(group, tree.calls) for group in found[:limit]]
    asked = tree.queries.marked_events(tree.stream, wanted, PAGE_BYTES)
    line = sorted(passed, key=lambda group: group[0].version if group else 0)
    line = line[1:] if backwards and found[limit:] else line
    is_last = not ends_early and (backwards or not found[limit:])
    siblings = _handed_on(tree.siblings(line, is_last=is_last)(), found)
    events, count = asked()

    # The one message that was read to spare says whether more follow.
    groups, spare = found[:count][:: -1 if backwards else 1], found[count:]
    has_older = bool(spare if backwards else previous)
    has_newer = ends_early or bool(spare and not backwards)
    is_live = tree.tip == tree.newest
    contents = Contents(events)
    messages = [_message(group, contents, tree.calls, siblings.get(group[0].version, [])) for group in groups]
    return MessagePage(
        list(filter(None, messages)),
        has_older,
        has_newer,
        tree.newest,
        state.epoch,
        waiting=read_inbox(EventLog(tree.queries.database), tree.stream, state) if is_live and not has_newer else [],
        is_live=is_live,
        continuations=[] if has_newer else siblings.get(END, []),
    )


def read_page_around(tree: MessageTree, state: State, limit: int, version: int) -> MessagePage:
    """Read up to half a page before a message, and the rest from that message on."""
    older = read_page(tree, state, max(1, limit // 2), version, None)
    kept = older.messages if limit > 1 else []
    rest = read_page(tree, state, limit - len(kept), None, older.messages[-1].version if older.messages else 0)
    return replace(rest, messages=kept + rest.messages, has_older=older.has_older if kept else rest.has_older)


def role_of(event: ev.MessageAppended, parts: Sequence[ShownPart]) -> ShownRole:
    if is_notice(event) or event.role == "system":
        return "system"
    if event.role == "model":
        return "assistant"
    return "tool" if parts and all(part.type == "tool_call" for part in parts) else "user"


def _groups(outlines: Iterable[Outline]) -> Iterator[Group]:
    group: Group = []
    for outline in outlines:
        if begins_message(outline.event):
            if group:
                yield group
            group = [outline]
        elif group:  # else it is the rest of a message before the page
            group.append(outline)
    if group:
        yield group


def _groups_backwards(outlines: Iterable[Outline]) -> Iterator[Group]:
    group: Group = []
    for outline in outlines:
        group.append(outline)
        if begins_message(outline.event):
            yield group[::-1]
            group = []


def _last_live(tree: MessageTree, version: int) -> int:
    """This message, or else the last before it that is on the live branch. 0 if there is none."""
    if tree.is_live(version):
        return version
    found = tree.beginning(tree.live(1, version), backwards=True)
    return found.version if found else 0


def _shown(tree: MessageTree, groups: Iterator[Group], wanted: int, passed: list[Group]) -> Iterator[Group]:
    """Skip the messages of which nothing is shown, so that they take up no room on a page."""
    while batch := list(islice(groups, wanted)):
        passed += batch
        hidden = hidden_versions(tree.queries, tree.stream, [outline for group in batch for outline in group])
        yield from (group for group in batch if any(outline.version not in hidden for outline in group))
        wanted = max(wanted, _SKIPPED_AT_ONCE)


def _handed_on(siblings: dict[int, list[int]], shown: list[Group]) -> dict[int, list[str]]:
    """Give the siblings of a message that is not shown to the next that is, or nothing would lead to their branches."""
    places = [*sorted(group[0].version for group in shown), END]
    handed: dict[int, list[int]] = defaultdict(list)
    for version, others in siblings.items():
        handed[places[bisect_left(places, version)]] += others
    return {place: [*map(message_id, sorted(others)[-MOST_SIBLINGS:])] for place, others in handed.items()}


def _versions_in(group: Group, calls: dict[int, list[CallRecord]]) -> list[int]:
    """The versions of a message's events, and of its calls' outputs."""
    versions = [outline.version for outline in group]
    return versions + [call.output_version for version in versions for call in calls.get(version, ())]


def _message(
    group: Group, contents: Contents, calls: dict[int, list[CallRecord]], siblings: list[str]
) -> ShownMessage | None:
    stored = [(outline.version, shown.parts) for outline in group if (shown := contents.displayed(outline.version))]
    if not stored:
        return None
    parts = join_outputs(part for at, own in stored for part in _with_calls(own, calls.get(at, []), contents))
    whole = contents.events.get(group[0].version)  # an outline has no message
    first = whole if isinstance(whole, ev.MessageAppended) else group[0].event
    return ShownMessage(
        id=message_id(first.originator_version),
        role=role_of(first, parts),
        created_at=to_datetime(first.at),
        parts=[NoticePart(text=as_plain_text(parts))] if is_notice(first) else parts,
        metadata=contents.metadata(first.originator_version),
        siblings=siblings,
        partial=any(outline.event.partial or outline.event.truncated for outline in group),
        version=first.originator_version,
        turn_id=first.turn_id,
        client_id=first.client_id,
    )


def _with_calls(parts: list[ShownPart], calls: list[CallRecord], contents: Contents) -> list[ShownPart]:
    """Give each call's part what the log knows of that call now."""
    filled = list(parts)
    for call in calls:
        index = find_call(parts, call.call_id, call.position)
        if index is not None and isinstance(part := parts[index], ToolCallPart):
            event, output = contents.events.get(call.output_version), contents.displayed(call.output_version)
            for answer in output.parts if output else ():
                if isinstance(answer, ToolCallPart):
                    part = with_output(part, answer)
            filled[index] = replace(
                part,
                key=call.key,
                state=call.state,
                is_error=isinstance(event, ev.WithOutput) and event.is_error,
                reason=call.reason,
                outcome=call.outcome,
                settled=call.settled,
                approved=call.stands_approved,
            )
    return filled
