"""What a renderer remembers of the steps so far, as JSON, so that another process can go on from there.

It takes every attribute that it finds, so a new one needs no code here unless it is of a new type.
"""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import fields
from itertools import chain
from typing import Any

from turnlog.domain.entries import CallSpec
from turnlog.formats.base import get_format
from turnlog.formats.blocks.cache_marks import CacheMarks, SentMark
from turnlog.formats.blocks.tail import OpenMessage
from turnlog.formats.dependants import Dependants
from turnlog.formats.enforcement import Enforcer
from turnlog.formats.ids import IdRule, Ids
from turnlog.formats.limits import FileCheck, FormatLimits, ProviderLimits
from turnlog.formats.old_images import SentImage
from turnlog.formats.openai_chat.profiles import Profile
from turnlog.formats.reading import MessageFormat
from turnlog.formats.rendering import Draft
from turnlog.formats.steps import Omission, Slot, Stored

_SETTINGS = (MessageFormat, FormatLimits, ProviderLimits, IdRule, Profile)  # a new renderer has the same
_HELPERS = (Ids, Enforcer, FileCheck, Dependants, CacheMarks)  # they remember things of their own
_SCALARS = frozenset({str, int, float, bool, type(None)})
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, deque)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter)}
_RECORDS = {kind.__name__: kind for kind in (CallSpec, Draft, Omission, OpenMessage, SentImage, SentMark, Slot)}


def memory_of(holder: object) -> dict[str, Any]:
    """Describe a renderer, without the messages that it has finished."""
    return {
        name: memory_of(value) if isinstance(value, _HELPERS) else _write(value)
        for name, value in vars(holder).items()
        if name != "messages" and not isinstance(value, _SETTINGS)
    }


def recall(holder: object, memory: dict[str, Any]) -> None:
    """Put a new renderer in the state that `memory_of` has described."""
    for name, fresh in vars(holder).items():
        if isinstance(fresh, _HELPERS):
            recall(fresh, memory[name])
        elif name != "messages" and not isinstance(fresh, _SETTINGS):
            setattr(holder, name, _read(memory[name]))


def _write(value: Any) -> Any:
    """A scalar stands for itself. Any other value becomes a list of its type's name and its items."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, MessageFormat):
        return ["format", value.name]
    if isinstance(value, Stored):  # it is kept only to say where something is from
        return ["Stored", value.format, value.version, value.joins]
    if (name := type(value).__name__) in _MAPPINGS:
        items = [*chain.from_iterable(value.items())]
    elif name in _COLLECTIONS or name in _RECORDS:
        items = list(value) if hasattr(value, "__iter__") else [getattr(value, field.name) for field in fields(value)]
    else:
        raise TypeError(f"a renderer remembers a {name}, which formats/memory.py does not list")
    return [name, *(items if _SCALARS.issuperset(map(type, items)) else map(_write, items))]


def _read(data: Any) -> Any:
    if type(data) is not list:
        return data
    name, *items = data
    if list in map(type, items):
        items = [_read(item) for item in items]
    if name == "format":
        return get_format(*items)
    if name == "Stored":
        return Stored(items[0], b"", *items[1:])
    if name in _MAPPINGS:
        return _MAPPINGS[name](dict(zip(items[::2], items[1::2], strict=True)))
    return _COLLECTIONS[name](items) if name in _COLLECTIONS else _RECORDS[name](*items)
