"""The changes that can answer a refusal. Each works in any format, and changes nothing the second time."""

from __future__ import annotations

from collections.abc import Callable
from hashlib import blake2b
from typing import Any, NamedTuple

from turnlog.domain import texts
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import quoted
from turnlog.formats import notes
from turnlog.formats.base import Format
from turnlog.formats.conversion import joined_text
from turnlog.formats.enforcement import cut
from turnlog.formats.gemini.spelling import SIGNATURE_KEYS, SKIP_SIGNATURE
from turnlog.formats.ids import legal_name
from turnlog.formats.json_values import Json, JsonPath, as_text, get_at, remove_at, set_at
from turnlog.formats.media_types import read_image
from turnlog.formats.parts import File, Part, Text, relabelled

_WHY = "The provider refused it."


class Remedy(NamedTuple):
    action: str  # what it does, for a finding
    change: Callable[[Format, Json, Part], Any]  # returns the message as it is sent from now on
    is_portable: bool = True  # it also mends a message that was stored in another format


def _set_aside(format: Format, message: Json, part: Part) -> Any:
    note = notes.left_out(f"one {part.name}", _WHY)
    if part.kind == "call":
        return _with_arguments(message, part, {"left_out": notes.left_out("the arguments", _WHY)})
    if part.kind == "output":
        written = format.output_message(CallSpec("id", "name", ""), note, False)
        content = get_at(written, format.editable(written)[0].fields["content"])
        return set_at(message, part.fields["content"], content)
    if part.kind == "text" and notes.is_note(get_at(message, part.fields["text"])):
        return message
    return format.set_aside(message, part, note)


def _with_arguments(message: Json, call: Part, arguments: Json) -> Any:
    if (path := call.fields.get("arguments")) is None:
        return message
    return set_at(message, path, as_text(arguments) if isinstance(get_at(message, path), str) else arguments)


def _remove(format: Format, message: Json, part: Part) -> Any:
    return remove_at(message, part.path) if part.path else {"role": "assistant", "content": []}


def _relabel(format: Format, message: Json, part: Part) -> Any:
    assert isinstance(part, File)
    header = read_image(part.data or "")
    return relabelled(message, part, header.media_type) if header else message


def _rename(format: Format, message: Json, part: Part) -> Any:
    name = get_at(message, path := part.fields.get("name", ("",)))
    return set_at(message, path, legal_name(name)) if isinstance(name, str) else message


def _reidentify(format: Format, message: Json, part: Part) -> Any:
    call_id = get_at(message, path := part.fields["id"])
    if not isinstance(call_id, str) or (len(call_id) == 9 and call_id.isalnum() and call_id.isascii()):
        return message
    # Nine letters and digits are the one shape that every provider takes.
    return set_at(message, path, blake2b(call_id.encode(errors="surrogatepass")).hexdigest()[:9])


def _sign(format: Format, message: Json, part: Part) -> Any:
    if "signature" not in part.fields:
        return message
    for key in SIGNATURE_KEYS:
        if key in part.value and key != part.fields["signature"][-1]:
            message = remove_at(message, (*part.path, key))
    return set_at(message, part.fields["signature"], SKIP_SIGNATURE)


def _add_reasoning(format: Format, message: Json, part: Part) -> Any:
    return message if message.get("reasoning_content") is not None else message | {"reasoning_content": ""}


def _flatten(format: Format, message: Json, part: Part) -> Any:
    if not isinstance(message.get("content"), list):
        return message
    lines = [
        Text(get_at(message, part.fields["text"]) if part.kind == "text" else notes.left_out(f"one {part.name}", _WHY))
        for part in format.editable(message)
        if part.path[:1] == ("content",)
    ]
    return message | {"content": joined_text(lines)}


def _as_user(format: Format, message: Json, part: Part) -> Any:
    if message.get("role") in ("system", "developer"):
        first = next((part for part in format.editable(message) if part.kind == "text"), None)
        if first is not None:
            path = first.fields["text"]
            message = set_at(message, path, f"{texts.SYSTEM_LABEL}\n{get_at(message, path)}")
    return message | {"role": "user"}


SET_ASIDE = Remedy("Put a note in its place.", _set_aside)
REMOVE = Remedy("Removed it.", _remove, is_portable=False)
RELABEL = Remedy("Corrected its label.", _relabel)
RENAME = Remedy("Gave it a plain name.", _rename)
REIDENTIFY = Remedy("Gave it a plain id.", _reidentify)
SIGN = Remedy(f"Set its signature to {SKIP_SIGNATURE}.", _sign, is_portable=False)
ADD_REASONING = Remedy("Gave it an empty reasoning_content.", _add_reasoning, is_portable=False)
FLATTEN = Remedy("Made its content one text, with a note for each file.", _flatten, is_portable=False)
AS_USER = Remedy("Made it a message of the user.", _as_user, is_portable=False)
AS_SYSTEM = Remedy("Made it a system message.", lambda _, message, __: message | {"role": "system"}, is_portable=False)


def shorten_to(limit: int) -> Remedy:
    def shorten(format: Format, message: Json, part: Part) -> Any:
        text = get_at(message, path := part.fields["text"])
        shorter = cut(text, limit)
        return set_at(message, path, shorter) if len(text) > max(limit, len(shorter)) else message

    return Remedy(f"Cut it to {limit:,} characters, with a mark.", shorten)


def drop_field(inner: JsonPath) -> Remedy:
    """Remove the field at a path within a part."""

    def drop(format: Format, message: Json, part: Part) -> Any:
        holder = get_at(message, (*part.path, *inner[:-1]))
        return remove_at(message, (*part.path, *inner)) if isinstance(holder, dict) and inner[-1] in holder else message

    return Remedy(f"Removed its field {quoted(inner[-1])}.", drop, is_portable=False)
