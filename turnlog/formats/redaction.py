"""Overwriting texts inside a message, however they are escaped, and leaving what makes it a message."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest

# Under these keys stands an application's own JSON, in which any key or value may be the text.
_PAYLOADS = frozenset({"input", "args", "arguments", "response", "json", "metadata"})
# Outside a payload, these keys and those with these endings hold a message's structure, and no text of anyone's.
_STRUCTURE = frozenset({"role", "type", "id", "status", "format", "detail", "ttl", "signature", "encrypted_content"})
_STRUCTURE_ENDINGS = ("_id", "Id", "_type", "Type", "_signature", "Signature")
_FILE = re.compile(r"(?:data:[^,]{0,200};base64,)?[A-Za-z0-9+/_-]{256,}={0,2}|data:[^,]{0,200};base64,\S*")
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "/": "/", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_MOST_PASSES = 10


class Overwriter:
    """Applies a change to each text of a value. A file in base64 is no text."""

    def __init__(self, change: Callable[[str], str], *, keys: bool) -> None:
        self._change = change
        self._keys = keys

    def message(self, value: Any, spared: frozenset[str] = _STRUCTURE) -> Any:
        if isinstance(value, list):
            return [self.message(item, spared) for item in value]
        if not isinstance(value, dict):
            return self.payload(value) if isinstance(value, str) else value
        # A `name` is a tool's, unless it says who is speaking.
        kept = spared if value.get("role") in ("user", "system") else spared | {"name"}
        return {
            key: child
            if key in kept or key.endswith(_STRUCTURE_ENDINGS)
            else self.payload(child)
            if key in _PAYLOADS
            else self.message(child, spared)
            for key, child in value.items()
        }

    def payload(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._change(key) if self._keys else key: self.payload(child) for key, child in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.payload, value))
        if isinstance(value, str):
            return self._text(value)
        if type(value) in (int, float) and (changed := self._change(str(value))) != str(value):
            return changed
        return value

    def _text(self, text: str) -> str:
        if text.lstrip()[:1] in ("{", "["):
            try:
                inner = jsonio.parse(text)
            except InvalidRequest:
                return self._change(text)
            if (changed := self.payload(inner)) != inner:  # written anew, so that it stays JSON
                text = json.dumps(changed, ensure_ascii=False)
            return self._change(text) if self._keys else text
        is_file = (
            _FILE.fullmatch(text) and len(self._change(text)) > len(text) // 2
        )  # else the text to go is most of it
        return text if is_file else self._change(text)


def replacing(texts: Sequence[str], replacement: str) -> Overwriter:
    """Replace each of the texts, also where JSON has escaped it, once or more."""
    pattern = re.compile("|".join("".join(map(_spellings, text)) for text in sorted(texts, key=len, reverse=True)))
    if pattern.search(replacement):
        raise InvalidRequest("The replacement holds one of the texts to redact. Choose another replacement.")

    def change(text: str) -> str:
        for _ in range(_MOST_PASSES):  # what is left on both sides of a cut may make the text again
            text, found = pattern.subn(lambda _: replacement, text)
            if not found:
                break
        return text

    return Overwriter(change, keys=True)


def blanking(replacement: str) -> Overwriter:
    """Replace every text."""
    return Overwriter(lambda text: text and replacement, keys=False)


def _spellings(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    ways = ["".join(rf"\\{{1,16}}u(?i:{unit})" for unit in units), re.escape(character)]
    if character in _SHORT_ESCAPES:
        ways.insert(0, rf"\\{{1,16}}{re.escape(_SHORT_ESCAPES[character])}")
    return f"(?:{'|'.join(ways)})"
