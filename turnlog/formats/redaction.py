"""Overwriting texts inside a message, however they are escaped, and leaving what makes it a message."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import filetype

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest

# Under these keys stands an application's own JSON, in which any key or value may be the text.
_PAYLOADS = frozenset({"input", "args", "arguments", "response", "json", "metadata", "attributes"})
# Outside a payload, these keys and those with these endings hold a message's structure, and no text of anyone's.
_STRUCTURE = frozenset({"role", "type", "id", "status", "format", "detail", "ttl", "signature", "encrypted_content"})
_STRUCTURE_ENDINGS = ("_id", "Id", "_type", "Type", "_signature", "Signature")
_OF_A_TOOL = re.compile("tool|call|function|custom", re.IGNORECASE)
_FILE_KEYS = frozenset({"data", "bytes", "file_data"})
_BASE64 = re.compile(r"(data:[^,]{0,200};base64,)?([A-Za-z0-9+/_-]++)={0,2}")
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|-?[0-9][0-9.eE+-]*')
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "/": "/", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_MOST_PASSES = 10

TextChange = Callable[[str], str]


class Overwriter:
    """Applies a change to each text of a value. A file in base64 is no text."""

    def __init__(self, change: TextChange, *, keys: bool, across_tokens: TextChange = str) -> None:
        self._change = change
        self._keys = keys
        self._across_tokens = across_tokens

    def message(self, value: Any, under: str = "") -> Any:
        if isinstance(value, list):
            return [self.message(item, under) for item in value]
        if not isinstance(value, dict):
            return self.payload(value, under) if isinstance(value, str) else value
        names_a_tool = _OF_A_TOOL.search(f"{under} {value.get('type')} {value.get('role')}") is not None
        changed = {}
        for key, child in value.items():
            if key in _STRUCTURE or key.endswith(_STRUCTURE_ENDINGS) or (key == "name" and names_a_tool):
                changed[key] = child
            else:
                changed[key] = self.payload(child) if key in _PAYLOADS else self.message(child, key)
        return changed

    def payload(self, value: Any, under: str = "") -> Any:
        if isinstance(value, dict):
            changed: dict[str, Any] = {}
            for key, child in value.items():
                changed[self._key(key, changed)] = self.payload(child, key)
            return changed
        if isinstance(value, list | tuple):
            return type(value)(self.payload(item, under) for item in value)
        if isinstance(value, str):
            return value if _is_file(value, under) else self._text(value)
        if type(value) in (int, float) and (number := self._change(str(value))) != str(value):
            return number
        return value

    def _key(self, key: str, taken: Collection[str]) -> str:
        """Keys that would become the same are numbered, so that no value is lost."""
        changed = self._change(key) if self._keys else key
        return f"{changed} {len(taken) + 1}" if changed != key and changed in taken else changed

    def _text(self, text: str) -> str:
        """In a text that is JSON, only the strings and numbers concerned are written anew. So it stays JSON."""
        if not _is_json(text):
            return self._change(text)
        keys: list[str] = []

        def token(found: re.Match[str]) -> str:
            quoted, colon = found.groups()
            before = json.loads(quoted) if quoted else found[0]
            after = self._key(before, keys) if colon else self.payload(before)
            if colon and after != before:
                keys.append(after)
            return found[0] if after == before else json.dumps(after, ensure_ascii=False) + (colon or "")

        return self._across_tokens(_JSON_TOKEN.sub(token, text))


def replacing(texts: Sequence[str], replacement: str) -> Overwriter:
    """Replace each of the texts, also where JSON has escaped it, once or more."""
    change = _replacer(texts, replacement)
    if change(replacement) != replacement or any(text in replacement for text in texts):
        raise InvalidRequest("The replacement holds one of the texts to redact. Choose another replacement.")
    spanning = [text for text in texts if re.search(r'[",:\[\]{}]', text)]
    return Overwriter(change, keys=True, across_tokens=_replacer(spanning, replacement) if spanning else str)


def blanking(replacement: str) -> Overwriter:
    """Replace every text."""
    return Overwriter(lambda text: text and replacement, keys=False)


def _replacer(texts: Sequence[str], replacement: str) -> TextChange:
    pattern = re.compile("|".join("".join(map(_spellings, text)) for text in sorted(texts, key=len, reverse=True)))

    def change(text: str) -> str:
        for _ in range(_MOST_PASSES):  # what is left on both sides of a cut may make the text again
            # The pattern is slow, and a plain search rules most texts out.
            unescaped = _unescaped(text)
            if not any(one in text or one in unescaped for one in texts):
                break
            text, found = pattern.subn(lambda _: replacement, text)
            if not found:
                break
        return text

    return change


def _unescaped(text: str) -> str:
    """Undo JSON's escapes, at any depth, in a text that need not be JSON."""
    if "\\" not in text:
        return text
    undone = re.sub(r'\\{1,16}(u[0-9a-fA-F]{4}|["\\/bfnrt])', lambda found: json.loads(f'"\\{found[1]}"'), text)
    return undone.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _spellings(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    ways = ["".join(rf"\\{{1,16}}u(?i:{unit})" for unit in units), re.escape(character)]
    if character in _SHORT_ESCAPES:
        ways.insert(0, rf"\\{{1,16}}{re.escape(_SHORT_ESCAPES[character])}")
    return f"(?:{'|'.join(ways)})"


def _is_json(text: str) -> bool:
    try:
        return text.lstrip()[:1] in ("{", "[") and jsonio.parse(text) is not None
    except InvalidRequest:
        return False


def _is_file(text: str, under: str) -> bool:
    if (found := _BASE64.fullmatch(text)) is None:
        return False
    if found[1] or len(text) < 256:
        return bool(found[1])
    return under in _FILE_KEYS or filetype.guess(base64.urlsafe_b64decode(text[:252])) is not None
