"""Carrying the changes to a transcript over to the stored messages that it was rendered from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest
from turnlog.formats.base import Format, get_format
from turnlog.formats.json_values import KEPT_FIELD, Json, get_at
from turnlog.formats.parts import File, Part
from turnlog.formats.rejections import judge, last_first, profile_advice
from turnlog.formats.rejections.changes import Change
from turnlog.formats.rejections.locating import Spot, spots_of
from turnlog.formats.rejections.refusals import Refusal
from turnlog.formats.rendering import load
from turnlog.formats.steps import Step, Stored

_AS_RENDERED = "The provider refuses a call's id or something that turnlog wrote, and neither can be set aside."


class Replacements(NamedTuple):
    messages: dict[int, Json]  # by the version at which each was stored
    changes: list[Change]  # with a version for the number of each message
    detail: str


def replacements(steps: Sequence[Step], format: Format, profile: str | None, refusal: Refusal) -> Replacements:
    """Decide which stored messages to replace, and by what, after a provider has refused these steps."""
    renderer = format.renderer(profile)
    writers: list[list[Step]] = []  # for each message of the transcript, the step that began it, and later ones
    for step in steps:
        renderer.feed(step)
        if writers:
            writers[-1].append(step)  # it may have added to the last message
        writers += [[step] for _ in range(renderer.count() - len(writers))]
    sent = [jsonio.loads(message) for message in renderer.result().messages]
    verdict = judge(sent, format, refusal)

    stored = {message.version: message for step in steps for message in _messages(step)}
    found: dict[tuple[Any, ...], Change] = {}
    for change in verdict.changes:
        for spot in _origins(change, sent[change.spot.number], writers[change.spot.number], format):
            found[spot.number, spot.part.path, change.remedy.action] = Change(spot, change.remedy)

    replaced: dict[int, Json] = {}
    made = []
    for change in last_first(list(found.values())):
        (version, part), own = change.spot, get_format(stored[change.spot.number].format)
        before = replaced.get(version) or load(stored[version])
        after = change.remedy.change(own, before, part)
        if after != before and _keeps_its_calls(own, before, after):
            # An integration keeps its framework's own form of the message there, which is now out of date.
            kept = after.get(KEPT_FIELD)
            replaced[version] = after | {KEPT_FIELD: kept | {"replaced": True}} if isinstance(kept, dict) else after
            made.append(change)
    detail = verdict.detail if made or not verdict.changes else f"{_AS_RENDERED}{profile_advice(format)}"
    return Replacements(replaced, made[::-1], detail)


def _messages(step: Step) -> list[Stored]:
    return [*step.messages, *(output.message for output in step.outputs)]


def _origins(change: Change, sent: Json, writers: list[Step], target: Format) -> list[Spot]:
    """Find the stored parts from which a sent one was rendered."""
    part = change.spot.part
    alike = [list(_of_its_kind(change, step, target)) for step in writers]
    if part.kind == "message":
        return [
            spot
            for spots in alike
            for spot, _ in spots
            if spot.part.value.get("role") == sent.get("role")
            and (target.groups_outputs or _is_same(part, sent, spot.part, spot.part.value))
        ]
    for spots in alike:
        if same := [spot for spot, message in spots if _is_same(part, sent, spot.part, message)]:
            return same
    # A rule has changed it on the way, as by a new id. A text with no origin is one of turnlog's own.
    return [alike[0][0][0]] if len(alike[0]) == 1 and part.kind != "text" else []


def _of_its_kind(change: Change, step: Step, target: Format) -> Iterator[tuple[Spot, Json]]:
    for stored in _messages(step):
        if change.remedy.is_portable or stored.format == target.name:
            message = load(stored)
            spots = spots_of(stored.version, message, get_format(stored.format))
            yield from ((spot, message) for spot in spots if spot.part.kind == change.spot.part.kind)


def _is_same(part: Part, sent: Json, other: Part, stored: Json) -> bool:
    if isinstance(part, File) and isinstance(other, File) and (part.data or part.url):
        return part.url == other.url and _standard(part.data) == _standard(other.data)
    if part.kind == "text":  # texts are joined and labelled on the way
        text, own = get_at(sent, part.fields["text"]), get_at(stored, other.fields["text"])
        return bool(text == own or (own.strip() and f"\n{own}\n" in f"\n{text}\n"))
    if "id" in part.fields and "id" in other.fields and get_at(sent, part.fields["id"]):
        return bool(get_at(sent, part.fields["id"]) == get_at(stored, other.fields["id"]))
    if isinstance(part.value, dict) and isinstance(other.value, dict):  # rules take fields away
        shared = part.value.keys() & other.value.keys() - {"tool_calls"}
        return bool(shared) and all(part.value[key] == other.value[key] for key in shared if other.value[key])
    return bool(part.value == other.value)


def _standard(data: str | None) -> str | None:
    """Base64 has two alphabets."""
    return data and data.replace("-", "+").replace("_", "/")


def _keeps_its_calls(format: Format, before: Json, after: Json) -> bool:
    """The log pairs calls and outputs by their ids, so a replacement must hold the same."""

    def ids(message: Json) -> list[str]:
        return [named.call_id for entry in format.read(message) for named in entry.calls or (entry,)]

    try:
        return ids(before) == ids(after)
    except InvalidRequest:
        return False
