"""How providers refuse reasoning, calls, roles, fields and texts, and which parts each wording means."""

from __future__ import annotations

import re

from turnlog.formats.gemini.spelling import SIGNATURE_KEYS
from turnlog.formats.json_values import JsonPath, get_at, type_of
from turnlog.formats.parts import FILES, Part
from turnlog.formats.rejections import remedies
from turnlog.formats.rejections.changes import (
    NOT_SUPPORT,
    Change,
    Wordings,
    as_object,
    each,
    field_of,
    is_quoted,
    set_aside,
    without_reasoning,
)
from turnlog.formats.rejections.locating import Case, key_in
from turnlog.formats.rejections.remedies import REMOVE, SET_ASIDE

CAUSES = Wordings()
_ESSENTIAL = ("role", "type", "content", "parts", "text", "tool_calls", "source", "image_url", "data", "thinking")
_WANTS_A_LIST = re.compile(r"(should be|must be|expected) (an? )?(valid )?(list|array|sequence)", re.IGNORECASE)


# Reasoning and signatures


@CAUSES.cause(r"without its required following item")
def _stranded_reasoning(case: Case, match: re.Match[str]) -> list[Change]:
    return without_reasoning(
        case, [s for s in case.of_kind("reasoning") if is_quoted(case, get_at(s.part.value, ("id",)))]
    )


@CAUSES.cause(r"Items? with id .{1,200}not found", r"without its required 'reasoning' item", r"Duplicate item found")
def _unknown_item(case: Case, match: re.Match[str]) -> list[Change]:
    named = [spot for spot in case.spots if not spot.part.path and is_quoted(case, spot.part.value.get("id"))][-1:]
    if not named or named[0].part.kind == "hosted":
        return each(named)
    if named[0].part.kind != "reasoning":
        return each(named, remedies.drop_field(("id",)))
    by_id_alone = [spot for spot in case.of_kind("reasoning") if not spot.part.value.get("encrypted_content")]
    return without_reasoning(case, by_id_alone if named[0] in by_id_alone else named)


@CAUSES.cause(r"missing a `?thought_?signature")
def _missing_signature(case: Case, match: re.Match[str]) -> list[Change]:
    firsts = {spot.number: spot for spot in reversed(case.of_kind("call"))}.values()
    return each((spot for spot in firsts if not any(map(spot.part.value.get, SIGNATURE_KEYS))), remedies.SIGN)


@CAUSES.cause(r"(corrupted|invalid) thought.signature|thought.signature is (not valid|invalid)")
def _invalid_signature(case: Case, match: re.Match[str]) -> list[Change]:
    return [
        Change(spot, remedies.SIGN if spot.part.kind == "call" else remedies.drop_field((key,)))
        for spot in case.spots
        for key in SIGNATURE_KEYS
        if get_at(spot.part.value, (key,))
    ]


@CAUSES.cause(r"reasoning_content.{0,60}(must be passed back|is missing)|missing `?reasoning_content")
def _missing_reasoning(case: Case, match: re.Match[str]) -> list[Change]:
    answers = (spot for spot in case.of_kind("message") if spot.part.value.get("role") == "assistant")
    return each(answers, remedies.ADD_REASONING)


@CAUSES.cause(
    r"invalid.encrypted.content|encrypted.content.{0,200}(could not|not match)",
    r"invalid `?(signature|data)`? in|bound to a different conversation",
    r"thinking.{0,120}cannot (be modified|contain)|cannot contain .{0,3}thinking|not support.{0,20}reasoning content",
)
def _void_reasoning(case: Case, match: re.Match[str]) -> list[Change]:
    """Later reasoning builds on the refused one, so it goes too."""
    reasoning = case.of_kind("reasoning")
    named = case.within_named("reasoning") or [s for s in reasoning if is_quoted(case, get_at(s.part.value, ("id",)))]
    if not named and case.named is not None and case.named.part.kind == "hosted":
        return []
    first = named[0].number if named else case.named.number if case.named else 0
    return without_reasoning(case, [spot for spot in reasoning if spot.number >= first] or reasoning)


# Calls and roles


@CAUSES.cause(r"No tool output found for")
def _interrupted_call(case: Case, match: re.Match[str]) -> list[Change]:
    """DeepSeek takes nothing but other calls and outputs between a call and its output."""
    ends = [spot.number for spot in case.of_kind("call", "output") if is_quoted(case, field_of(case, spot, "id"))]
    between = [spot for spot in case.of_kind("message", "reasoning") if ends and ends[0] < spot.number < ends[-1]]
    return each((spot for spot in between if spot.part.value.get("role", "assistant") == "assistant"), REMOVE)


@CAUSES.cause(
    r"role'? does not support '(\w+)'|unknown variant `(developer)`|(system|developer) role (?:is )?not supported"
)
def _refused_role(case: Case, match: re.Match[str]) -> list[Change]:
    role = next(filter(None, match.groups())).lower()
    spots = (spot for spot in case.of_kind("message") if spot.part.value.get("role") == role != "assistant")
    return each(spots, remedies.AS_SYSTEM if role == "developer" else remedies.AS_USER)


@CAUSES.cause(r"use a valid role: ([\w, ]+)")
def _unknown_role(case: Case, match: re.Match[str]) -> list[Change]:
    valid = [None, *re.findall(r"\w+", match[1])]
    return each(
        (spot for spot in case.of_kind("message") if spot.part.value.get("role") not in valid), remedies.AS_USER
    )


@CAUSES.cause(r"tool call id was \S+ but must be")
def _refused_ids(case: Case, match: re.Match[str]) -> list[Change]:
    return each(case.of_kind("call", "output"), remedies.REIDENTIFY)


# Fields


@CAUSES.cause(r"maximum of \d+ blocks with cache_control", rf"{NOT_SUPPORT}.{{0,20}}cach|did not allow prompt caching")
def _cache_marks(case: Case, match: re.Match[str]) -> list[Change]:
    """The system text and the tools have marks too, so the history's oldest give way."""
    changes = [
        Change(spot, REMOVE if key == "cachePoint" else remedies.drop_field((key,)))
        for spot in case.spots
        for key in ("cache_control", "cachePoint")
        if get_at(spot.part.value, (key,))
    ]
    if not (counts := re.search(r"maximum of (\d{1,9}).*Found (\d{1,9})", case.text)):
        return changes
    return changes[: int(counts[2]) - int(counts[1])]


@CAUSES.cause(rf"{NOT_SUPPORT} the s3Uri field")
def _files_in_s3(case: Case, match: re.Match[str]) -> list[Change]:
    return each(spot for spot in case.of_kind(*FILES) if (spot.file.url or "").startswith("s3:"))


@CAUSES.cause(rf"{NOT_SUPPORT} the (status) field")
def _result_status(case: Case, match: re.Match[str]) -> list[Change]:
    return each(case.of_kind("output"), remedies.drop_field(("toolResult", "status")))


@CAUSES.cause(
    r"property '([\w-]+)' is unsupported|Unknown name \"([\w-]+)\"|extraneous key \[([\w-]+)\]",
    r"additional properties are not allowed \('([\w-]+)'",
    r"Extra inputs are not permitted|Unknown parameter|Unrecognized request argument|extra_forbidden",
)
def _foreign_field(case: Case, match: re.Match[str]) -> list[Change]:
    name = next(filter(None, match.groups()), None) or "".join(case.steps[-1:])
    if not case.names_a_place or case.named is None:
        return []
    part, message = case.named.part, case.messages[case.named.number]
    holder = get_at(message, case.path)
    key = key_in(holder, name) if isinstance(holder, dict) else None
    path: JsonPath = (*case.path, key) if key else case.path
    if not path or not key_in({str(path[-1]): None}, name):
        return []
    if path == part.path:  # the part is a field, as reasoning_content is
        return each((spot for spot in case.spots if spot.part.path == path), REMOVE) if len(path) == 1 else []
    if _is_essential(part, path):
        return []
    alike = (s for s in case.of_kind(part.kind) if type_of(as_object(s.part)) == type_of(as_object(part)))
    return each(alike, remedies.drop_field(path[len(part.path) :]))


def _is_essential(part: Part, path: JsonPath) -> bool:
    """Say whether a part would lose its meaning with the field at this path. Gemini's calls need no id."""
    leads_to = [field for name, field in part.fields.items() if name != "signature" and field[: len(path)] == path]
    if path[-1] == "id" and "name" in part.fields and "parts" in path:
        return False
    return bool(leads_to) or path[-1] in _ESSENTIAL


# Texts


@CAUSES.cause(r"content must be a string")
def _only_strings(case: Case, match: re.Match[str]) -> list[Change]:
    return each((spot for spot in case.spots if not spot.part.path), remedies.FLATTEN)


@CAUSES.cause(r"must be non-empty|non-whitespace text|is blank|must have a text parameter|empty text parameter")
def _blank_text(case: Case, match: re.Match[str]) -> list[Change]:
    blank = [spot for spot in case.of_kind("text") if not str(field_of(case, spot, "text")).strip()]
    # Beside something else it can go. An output or a message that holds nothing else needs the note.
    alone = [
        isinstance(s.part.value, str) or len(get_at(case.messages[s.number], s.part.path[:-1])) == 1 for s in blank
    ]
    return [Change(spot, SET_ASIDE if is_alone else REMOVE) for spot, is_alone in zip(blank, alone, strict=True)]


@CAUSES.cause(r"(?:maximum length|at most) (\d{3,9})\b")
def _long_text(case: Case, match: re.Match[str]) -> list[Change]:
    if "string" not in case.text.lower() or not case.within_named("text"):
        return []
    return each(case.of_kind("text"), remedies.shorten_to(int(match[1])))


# Any other refusal that names a place


def at_named_place(case: Case) -> list[Change]:
    if (named := case.named) is None:
        return []
    part = named.part
    inner = case.path[len(part.path) :]
    field = next((name for name, path in part.fields.items() if case.path[: len(path)] == path), None)
    if field == "name":
        same = (
            spot
            for spot in case.of_kind("call", "output")
            if field_of(case, spot, "name") == field_of(case, named, "name")
        )
        return each(same, remedies.RENAME)
    if field == "id" and part.kind != "hosted":
        same = (
            spot for spot in case.of_kind("call", "output") if field_of(case, spot, "id") == field_of(case, named, "id")
        )
        return each(same, remedies.REIDENTIFY)
    if inner[:1] in (("cache_control",), ("citations",), ("id",), ("name",)) and part.kind not in (
        "hosted",
        "reasoning",
    ):
        return [Change(named, remedies.drop_field(inner[:1]))]
    if part.kind == "image" and inner[-1:] == ("detail",):
        return [Change(named, remedies.drop_field(inner))]
    if isinstance(part.value, str) and _WANTS_A_LIST.search(case.text):  # a note would be refused just the same
        return []
    if part.kind == "call":
        return [Change(named, SET_ASIDE)] if field == "arguments" else []
    if part.kind not in ("message", "output"):
        return set_aside(case, named)
    # Of a message or an output, the least that may be at fault goes first.
    for kinds in (FILES, ("other",), ("reasoning",)):
        if spots := [spot for spot in case.within_named(*kinds) if spot.part.path[: len(case.path)] == case.path]:
            return [change for spot in spots for change in set_aside(case, spot)]
    return [Change(named, SET_ASIDE)] if field == "content" else []
