"""A message's parts, cut down to what one row of a timeline shows. `formats.display` does the reading."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.formats.display import display
from turnlog.formats.display.parts import FilePart, OtherPart, ReasoningPart, ShownPart, TextPart, ToolCallPart
from turnlog.services.reads.file_headers import is_picture
from turnlog.services.search.words import Wanted

# Each kind of clip has this much room in a row, so that long reasoning or a web search never crowds out the answer.
MOST_CHARACTERS = 4000
_MOST_CLIPS = 40
_LONGEST_LABEL = 200
_BEFORE_HIT, _AFTER_HIT = 200, 600  # characters
_ESCAPE = re.compile(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}")
# Decoded, these would end a JSON string, be unseen, or turn the text around.
_LEFT_ESCAPED = re.compile(r'["\\\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]')
_LONGEST_ESCAPE = 12

ClipKind = Literal["text", "data", "reasoning", "file", "call", "source", "other"]


class Clip(NamedTuple):
    kind: ClipKind
    text: str
    label: str = ""
    file: str | None = None  # the id by which it is served
    is_picture: bool = False
    marks: Sequence[tuple[int, int]] = ()  # the spans of the text that stand out, by their starts

    def pieces(self, length: int | None = None) -> Iterator[tuple[str, str]]:
        """Cut the text's beginning into pairs of a plain piece and a marked one."""
        text, done = self.text[:length], 0
        for start, end in self.marks:
            yield text[done:start], text[max(start, done) : end]
            done = max(done, end)
        yield text[done:], ""


class Clipped(NamedTuple):
    clips: list[Clip]
    is_cut: bool = False

    def marking(self, texts: Collection[str]) -> Clipped:
        """Have these texts stand out."""
        if not (pattern := "|".join(re.escape(text) for text in sorted(texts, reverse=True) if text)):
            return self
        marked = [c._replace(marks=[found.span() for found in re.finditer(pattern, c.text)]) for c in self.clips]
        return self._replace(clips=marked)

    def without_files(self) -> Clipped:
        """Name the files, and offer none."""
        return self._replace(clips=[one._replace(file=None) for one in self.clips])


def parts_of(event: ev.DomainEvent | None) -> list[ShownPart]:
    if not isinstance(event, ev.WithMessage) or event.message is None:
        return []
    return display(event.format, jsonio.loads(event.message), event.originator_version).parts


def clip(parts: Iterable[ShownPart]) -> Clipped:
    return _fit(found for part in parts for found in _clips(part))


def clip_text(kind: ClipKind, text: str) -> Clipped:
    return _fit([Clip(kind, text)] if text else [])


def clip_hit(text: str, wanted: Wanted) -> Clip | None:
    """Cut out the passage that a search has found, however far into the text it lies."""
    if (place := wanted.place_in(text)) is None:
        return None
    start, end = max(0, place - _BEFORE_HIT), place + _AFTER_HIT
    passage = f"{'…' * (start > 0)}{' '.join(text[start:end].split())}{'…' * (end < len(text))}"
    return Clip("text", passage, marks=wanted.spans_in(passage))


def decoded(data: str) -> str:
    """Turn JSON's `\\u00fc` into its letter, in a tool's data. The result is cut just past a row's room."""

    def letter(escape: re.Match[str]) -> str:
        found: str = json.loads(f'"{escape[0]}"')
        return escape[0] if _LEFT_ESCAPED.match(found) else found

    room = MOST_CHARACTERS + 1
    return _ESCAPE.sub(letter, data[: room * _LONGEST_ESCAPE])[:room]


def _fit(clips: Iterable[Clip]) -> Clipped:
    kept: list[Clip] = []
    used, counts, is_cut = Counter[str](), Counter[str](), False
    for one in clips:
        kind, text, label = one[:3]
        room = MOST_CHARACTERS - used[kind]
        if room > 0 and counts[kind] < _MOST_CLIPS:
            kept.append(one._replace(text=text[:room], label=label[:_LONGEST_LABEL]))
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
            yield Clip("file", part.text or "", label, part.id, is_picture(part.media_type))
        case ToolCallPart():
            if part.arguments is not None:
                yield Clip("call", decoded("\n".join(filter(None, (part.arguments, part.output)))), part.name)
            elif part.output:
                yield Clip("data", decoded(part.output))
            for file in part.files:
                yield from _clips(file)
        case OtherPart():
            yield Clip("other", decoded(part.json), part.kind)
        case _:
            yield Clip("text", part.text)
