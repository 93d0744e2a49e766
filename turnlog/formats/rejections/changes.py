"""What a cause is made of: the wordings that it goes by, and the changes that it proposes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from turnlog.formats.json_values import get_at
from turnlog.formats.parts import Part
from turnlog.formats.rejections import remedies
from turnlog.formats.rejections.locating import Case, Spot
from turnlog.formats.rejections.remedies import REMOVE, SET_ASIDE, Remedy


class Change(NamedTuple):
    spot: Spot
    remedy: Remedy


Cause = Callable[[Case, re.Match[str]], list[Change]]
NOT_SUPPORT = r"(?:does ?n[o']t|do not|cannot) (?:support|accept)"


class Wordings(list[tuple[re.Pattern[str], Cause]]):
    """Causes in the order in which they are tried. Wording drifts and gateways wrap it, so each goes by fragments."""

    def cause(self, *patterns: str) -> Callable[[Cause], Cause]:
        def declare(find: Cause) -> Cause:
            self.extend((re.compile(pattern, re.IGNORECASE), find) for pattern in patterns)
            return find

        return declare


def each(spots: Iterable[Spot], remedy: Remedy = SET_ASIDE) -> list[Change]:
    return [Change(spot, remedy) for spot in spots]


def is_quoted(case: Case, name: object) -> bool:
    return (
        isinstance(name, str)
        and bool(name)
        and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", case.text) is not None
    )


def field_of(case: Case, spot: Spot, name: str) -> object:
    path = spot.part.fields.get(name)
    return path and get_at(case.messages[spot.number], path)


def as_object(part: Part) -> dict[str, object]:
    return part.value if isinstance(part.value, dict) else {}


def without_reasoning(case: Case, reasoning: list[Spot]) -> list[Change]:
    """Remove reasoning. Where it is an item, the items after it lose their ids, by which OpenAI would ask for it."""
    changes, gone = each(reasoning, REMOVE), {spot.number for spot in reasoning if not spot.part.path}
    unlinked = False
    for spot in (spot for spot in case.spots if not spot.part.path):
        if spot.part.kind in ("reasoning", "output") or spot.part.value.get("role", "assistant") != "assistant":
            unlinked = spot.number in gone
        elif unlinked and (spot.part.kind == "message" or "arguments" in spot.part.fields):
            changes.append(Change(spot, remedies.drop_field(("id",))))
    return changes


def set_aside(case: Case, spot: Spot) -> list[Change]:
    if spot.part.kind == "reasoning":
        return without_reasoning(case, [spot])
    if spot.part.kind == "hosted" and (call_id := field_of(case, spot, "id")):  # a call and its result go together
        return each(other for other in case.of_kind("hosted") if field_of(case, other, "id") == call_id)
    return [Change(spot, SET_ASIDE)]
