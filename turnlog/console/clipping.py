"""A message's parts, cut down to what one row of a timeline shows. `formats.display` does the reading."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.formats.display import display
from turnlog.formats.display.parts import FilePart, OtherPart, ReasoningPart, ShownPart, TextPart, ToolCallPart

# Each kind of clip has this much room in a row, so that long reasoning or a web search never crowds out the answer.
MOST_CHARACTERS = 4000
_MOST_CLIPS = 40
_LONGEST_LABEL = 200

ClipKind = Literal["text", "data", "reasoning", "file", "call", "source", "other"]


class Clip(NamedTuple):
    kind: ClipKind
    text: str
    label: str = ""


class Clipped(NamedTuple):
    clips: list[Clip]
    is_cut: bool = False


def parts_of(event: ev.DomainEvent | None) -> list[ShownPart]:
    if not isinstance(event, ev.WithMessage) or event.message is None:
        return []
    return display(event.format, jsonio.loads(event.message), event.originator_version).parts


def clip(parts: Iterable[ShownPart]) -> Clipped:
    return _fit(found for part in parts for found in _clips(part))


def clip_text(kind: ClipKind, text: str) -> Clipped:
    return _fit([Clip(kind, text)] if text else [])


def _fit(clips: Iterable[Clip]) -> Clipped:
    kept: list[Clip] = []
    used, counts, is_cut = Counter[str](), Counter[str](), False
    for kind, text, label in clips:
        room = MOST_CHARACTERS - used[kind]
        if room > 0 and counts[kind] < _MOST_CLIPS:
            kept.append(Clip(kind, text[:room], label[:_LONGEST_LABEL]))
            counts[kind] += 1
        else:
            is_cut = True
        used[kind] += len(text)
    return Clipped(kept, is_cut or any(size > MOST_CHARACTERS for size in used.values()))


def _clips(part: ShownPart) -> Iterator[Clip]:
    match part:
        case TextPart():
            yield Clip("text", part.text)
            for cited in part.citations:
                yield Clip("source", " ".join(filter(None, (cited.title, cited.url))) or cited.text or "")
        case ReasoningPart():
            yield Clip("reasoning", part.text)
        case FilePart():
            size = None if part.size is None else f"{part.size:,} bytes"
            label = " · ".join(filter(None, (part.name, part.media_type, size, part.url, part.reference)))
            yield Clip("file", part.text or "", label)
        case ToolCallPart():
            if part.arguments is not None:
                yield Clip("call", "\n".join(filter(None, (part.arguments, part.output))), part.name)
            elif part.output:
                yield Clip("data", part.output)
            for file in part.files:
                yield from _clips(file)
        case OtherPart():
            yield Clip("other", part.json, part.kind)
        case _:
            yield Clip("text", part.text)
