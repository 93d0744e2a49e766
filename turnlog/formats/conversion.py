"""What another format can be given of a message's parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, assert_never

from turnlog.domain.entries import CallSpec
from turnlog.formats import parts as p
from turnlog.formats.parts import Lost, Media, Text


class Use(NamedTuple):
    """The `position`-th call of its message."""

    position: int
    call: CallSpec


Portable = Text | Media | Use | Lost


def portable(parts: Iterable[p.Part]) -> Iterator[Portable]:
    for part in parts:
        match part:
            case Text():
                yield part
            case p.File():
                yield part.portable
            case p.ToolResult():
                yield from portable(part.said)
            case p.ToolUse() if part.call is not None and part.position is not None:
                yield Use(part.position, part.call)
            case p.ToolUse() | p.Reasoning() | p.Hosted() | p.Compaction() | p.Unknown():
                if part.lost is not None:
                    yield part.lost
            case _:
                assert_never(part)


def joined_text(parts: Iterable[Portable]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))
