"""Putting repaired histories back into their file. Whatever a repair did not change stays byte for byte."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

from turnlog.doctor.files.diagnosis import Diagnosis
from turnlog.doctor.files.histories import Document, FileHistory
from turnlog.doctor.files.source import Source, Span
from turnlog.domain.errors import InvalidRequest

_INDENT = re.compile(r"[\r\n]([ \t]*)[^\r\n]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def rewrite(document: Document, repaired: Iterable[Diagnosis]) -> Iterator[bytes]:
    """Yield the file in UTF-8, with some of its histories repaired, and without a torn last line."""
    source, at = document.source, 0
    for diagnosis in repaired:
        for (start, end), pieces in sorted(_changes(source, diagnosis), key=itemgetter(0)):
            yield source.utf8(at, start)
            yield from pieces
            at = end
    yield source.utf8(at, document.torn.start if document.torn else len(source.text))


def _changes(source: Source, diagnosis: Diagnosis) -> Iterator[tuple[Span, Iterable[bytes]]]:
    history, messages = diagnosis.history, diagnosis.messages
    if history.system_span is not None and diagnosis.system is not history.system:
        yield history.system_span, [_Style(source, history.system_span).write(diagnosis.system)]
    if history.bounds:
        yield Span(history.bounds[0], history.bounds[-1]), _messages(source, history, messages)
    elif history.span is not None and messages != history.messages:
        yield history.span, [_Style(source, history.span).write(messages)]


def _messages(source: Source, history: FileHistory, messages: list[Any]) -> Iterator[bytes]:
    bounds = history.bounds
    style = _Style(source, Span(bounds[0], bounds[1]))
    separator = _separator(source, history)
    places = {id(message): index for index, message in enumerate(history.messages)}
    last = None
    for number, message in enumerate(messages):
        index = places.get(id(message))
        if index is None:  # a copy may still be unchanged
            index = 0 if last is None else last + 1
            if index >= len(history.messages) or not _same(history.messages[index], message):
                index = None
        if number:
            follows = index is not None and index - 1 == last
            yield source.utf8(bounds[2 * index - 1], bounds[2 * index]) if index and follows else separator
        if index is None:
            yield style.write(message)
        else:
            yield source.utf8(bounds[2 * index], bounds[2 * index + 1])
            last = index


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) and repr(one) == repr(other)  # to Python, 1 equals True


def _separator(source: Source, history: FileHistory) -> bytes:
    if history.span is None:
        return source.newline.encode()
    if len(history.bounds) > 2:
        return source.utf8(history.bounds[1], history.bounds[2])
    return b"," + source.utf8(history.span.start + 1, history.bounds[0])


class _Style:
    """The layout of one value of the file, for new values to copy."""

    def __init__(self, source: Source, sample: Span) -> None:
        text = source.text[sample.start : sample.end]
        indents = _INDENT.findall(text)
        self._margin = source.newline + (indents[-1] if indents else "")
        self._indent = indents[0][len(indents[-1]) :] if indents else None
        spaced = re.match(r'\[?\s*\{\s*"[^"]*"\s*: ', text) is not None
        self._separators = (", " if spaced and not indents else ",", ": " if spaced else ":")

    def write(self, value: Any) -> bytes:
        try:
            text = json.dumps(
                value, ensure_ascii=False, allow_nan=False, indent=self._indent, separators=self._separators
            )
        except ValueError:
            raise InvalidRequest("A message to repair holds a number too large to write again.") from None
        text = _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):x}", text)
        return text.replace("\n", self._margin).encode()
