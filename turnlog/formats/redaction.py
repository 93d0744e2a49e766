"""Overwriting texts inside a message, however they are escaped, and leaving what makes it a message."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any
from urllib.parse import quote, unquote

import filetype

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest
from turnlog.formats.text_files import change_text_file

# Under these keys stands an application's own JSON, in which any key or value may be the text.
# The last are in what a framework keeps with a message.
PAYLOADS = frozenset(
    {"input", "args", "arguments", "response", "json", "metadata", "attributes"}
    | {"artifact", "value", "state", "state_delta"}
)
# Outside a payload, these keys and those with these endings hold a message's structure, and no text of anyone's.
_STRUCTURE = frozenset({"role", "type", "id", "status", "format", "detail", "ttl", "signature", "encrypted_content"})
_STRUCTURE_ENDING = re.compile(
    r"((call|use|file|container|item|message|request|response|run|invocation)_?id|_?type|_?signature)\Z", re.IGNORECASE
)
_OF_A_TOOL = re.compile("tool|call|function|custom", re.IGNORECASE)
_FILE_KEYS = frozenset({"data", "bytes", "file_data"})
_DIGIT = "[A-Za-z0-9+/_-]"
_BASE64 = re.compile(rf"(?:{_DIGIT}{{60,76}}+\r?\n)*+{_DIGIT}*+={{0,2}}\s*")  # in one line, or wrapped as in a mail
_DATA = r"data:(?:[\w.+-]{1,99}/[\w.+-]{1,99})?(?:;(?!base64)[\w.=-]{1,99}){0,3}"
_DATA_URL = re.compile(rf"({_DATA};base64,)({_DIGIT}++={{0,2}})")
_PLAIN_DATA_URL = re.compile(rf"({_DATA},)(.*)", re.DOTALL)
_SHORTEST_FILE = 256  # characters of base64
_SHORTEST_QUOTE = 8  # characters
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|-?[0-9][0-9.eE+-]*')
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "/": "/", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_MOST_PASSES = 10

TextChange = Callable[[str], str]


class Overwriter:
    """Applies a change to each text of a value. A file that is no text goes to `binary`, in base64."""

    def __init__(
        self, change: TextChange, *, keys: bool, across_tokens: TextChange = str, binary: TextChange = str
    ) -> None:
        self._binary = binary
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
            if key in _STRUCTURE or _STRUCTURE_ENDING.search(key) or (key == "name" and names_a_tool):
                changed[key] = child
            elif key in PAYLOADS or (key == "content" and value.get("part_kind") == "tool-return"):  # pydantic-ai's
                changed[key] = self.payload(child)
            else:  # Anthropic's plain documents have their text where others have base64
                changed[key] = self.message(child, "" if value.get("type") == "text" else key)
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
            return self._string(value, under)
        if type(value) in (int, float) and (number := self._change(str(value))) != str(value):
            return number
        return value

    def _key(self, key: str, taken: Collection[str]) -> str:
        """Keys that would become the same are numbered, so that no value is lost."""
        changed = self._change(key) if self._keys else key
        return f"{changed} {len(taken) + 1}" if changed != key and changed in taken else changed

    def _string(self, text: str, under: str) -> str:
        if _is_file(text, under):
            return self._file(text)
        if found := _PLAIN_DATA_URL.fullmatch(text):
            before = unquote(found[2], errors="surrogateescape")
            after = self._text(before)
            return text if after == before else found[1] + quote(after.encode(errors="replace"))
        if (found := _DATA_URL.match(text)) and _BASE64.fullmatch(text, found.start(2)):  # perhaps in several lines
            return found[1] + self._file(text[found.start(2) :])
        may_be_file = (under in _FILE_KEYS or len(text) >= _SHORTEST_FILE) and _BASE64.fullmatch(text)
        if (after := self._text(text)) == text and may_be_file:
            return change_text_file(text, self._text) or text
        return after

    def _file(self, digits: str) -> str:
        after = change_text_file(digits, self._text)
        return self._binary(digits) if after is None else after

    def _prose(self, text: str) -> str:
        *parts, rest = _DATA_URL.split(text)
        around = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        return "".join(self._change(words) + url + self._file(file) for words, url, file in around) + self._change(rest)

    def _text(self, text: str) -> str:
        """In a text that is JSON, only the strings and numbers concerned are written anew. So it stays JSON."""
        if not _is_json(text):
            return self._prose(text)
        keys: list[str] = []
        under = ""

        def token(found: re.Match[str]) -> str:
            nonlocal under
            quoted, colon = found.groups()
            before = json.loads(quoted) if quoted else found[0]
            after = self._key(before, keys) if colon else self.payload(before, under)
            under = before if colon else ""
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
    """Replace every text and every file."""
    as_file = base64.b64encode(replacement.encode()).decode()
    return Overwriter(lambda text: text and replacement, keys=False, binary=lambda _: as_file)


def texts_in(messages: list[Any]) -> set[str]:
    """The texts of some messages, and in base64 their files that are no text."""
    found: set[str] = set()

    def note(text: str) -> str:
        found.add(text)
        return text

    Overwriter(note, keys=False, binary=note).message(messages)
    return {text for text in found if text.strip()}


def replacing_copies(texts: Collection[str], replacement: str) -> Overwriter:
    """Replace what `texts_in` has found. A short text may be part of any other, so it counts only where it is alone."""
    long = [text for text in texts if len(text) >= _SHORTEST_QUOTE and text != replacement]
    spellings = sorted({one for text in long for one in (text, json.dumps(text)[1:-1])}, key=len, reverse=True)

    def change(text: str) -> str:
        if text in texts:
            return replacement
        for quoted in spellings:
            text = text.replace(quoted, replacement)
        return text

    return Overwriter(change, keys=False, binary=lambda file: replacement if file in texts else file)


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
    """Say whether a text is bare base64. A short one may as well be a word or an id."""
    if len(text) < _SHORTEST_FILE or not _BASE64.fullmatch(text):
        return False
    start = "".join(text[:_SHORTEST_FILE].split())[:200].rstrip("=")
    return under in _FILE_KEYS or filetype.guess(base64.urlsafe_b64decode(start[: len(start) // 4 * 4])) is not None
