"""A stored message for people. Pages of messages, search, the console and `turnlog show` all use it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from turnlog.formats import get_format
from turnlog.formats.display.files import HeldFile
from turnlog.formats.display.parts import FilePart, OtherPart, ShownPart, ToolCallPart
from turnlog.formats.display.showing import Display, join_outputs
from turnlog.formats.json_values import Json


class Displayed(NamedTuple):
    parts: list[ShownPart]
    files: dict[str, HeldFile]  # by id


def display(format: str, message: Json, version: int = 0) -> Displayed:
    """Read a message into parts. `version` is that of its event, and goes into the ids of its files.

    A call has no key yet, and only the state that this one message shows. An output is a `tool_call` part whose
    `arguments` are None.
    """
    reader = Display(version)
    return Displayed(join_outputs(reader.show(get_format(format).parts(message))), reader.files.held)


def find_call(parts: Iterable[ShownPart], call_id: str, position: int) -> int | None:
    """Find the index of the part for a call that was issued as the `position`-th of its message."""
    issued = [
        (index, part.call_id)
        for index, part in enumerate(parts)
        if isinstance(part, ToolCallPart) and part.output is None and (part.call_id or not part.hosted)
    ]
    # Ids may be missing or repeated, so the position comes first. It is off after a call that was never issued.
    return next((index for index, id in issued[position : position + 1] + issued if id == call_id), None)


def as_plain_text(parts: Iterable[ShownPart]) -> str:
    """Write parts as lines, for a terminal or a preview. What has no words is named in brackets."""
    return "\n".join(filter(None, map(_line, parts)))


def _line(part: ShownPart) -> str:
    if isinstance(part, FilePart):
        size = None if part.size is None else f"{part.size:,} bytes"
        return f"[file: {', '.join(filter(None, (part.name, part.media_type, size, part.url, part.reference)))}]"
    if isinstance(part, ToolCallPart):
        asked = "" if part.arguments is None else f"[call: {part.name}] {part.arguments}".rstrip()
        return "\n".join(filter(None, (asked, part.output, as_plain_text(part.files))))
    if isinstance(part, OtherPart):
        return f"[{part.kind}]"
    if part.type == "reasoning":
        return f"[reasoning] {part.text}" if part.text else "[encrypted reasoning]"
    return part.text
