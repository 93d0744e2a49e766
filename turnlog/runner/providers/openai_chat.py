"""OpenAI Chat Completions, and the servers that copy it more or less well."""

from __future__ import annotations

import re
import secrets
from functools import partial
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.finish_reasons import ending
from turnlog.domain.results import Usage
from turnlog.formats.rejections.refusals import Refusal
from turnlog.runner.providers.base import Reply, Request, is_json, text_of, tokens
from turnlog.runner.providers.errors import classify
from turnlog.runner.providers.sdk import OpenAIProvider

_CHUNK_LABELS = ("role", "channel")  # they describe one chunk. Groq refuses a message that has a `channel`
_MESSAGE_NUMBER = re.compile(r"(?<=\bmessages[\[./])\d{1,9}\b")
_TEXT_FIELDS = ("content", "refusal", "reasoning", "reasoning_content")
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}  # the field that grows, by a detail's type


class OpenAIChat(OpenAIProvider):
    """OpenAI's Chat Completions. With a client that has a `base_url`: vLLM, Ollama and the like."""

    format = "openai-chat"
    _path = "/chat/completions"

    def _fields(self, request: Request) -> dict[str, Any]:
        tools = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.parameters}}
            for t in request.tools
        ]
        return {"tools": tools or None, "stream_options": {"include_usage": True}}

    def _history(self, request: Request) -> bytes:
        history = request.messages_json
        if not request.instructions:
            return history
        system = jsonio.dumps({"role": "system", "content": request.instructions})
        return b"".join((b"[", system, b"," if len(history) > 2 else b"", memoryview(history)[1:]))

    def _in_terms_of_the_history(self, refusal: Refusal, request: Request) -> Refusal | None:
        if not request.instructions:
            return refusal
        if "0" in _MESSAGE_NUMBER.findall(f"{refusal.param} {refusal.message}"):  # the instructions, which come first
            return None
        shift = partial(_MESSAGE_NUMBER.sub, lambda number: str(int(number[0]) - 1))
        return refusal._replace(message=shift(refusal.message), param=refusal.param and shift(refusal.param))

    def _assembler(self) -> _CompletionAssembler:
        return _CompletionAssembler()

    def _read(self, body: dict[str, Any]) -> Reply:
        choice = (body.get("choices") or [{}])[0]
        if choice.get("error"):
            raise classify(choice)
        return _reply(choice.get("message") or {}, choice.get("finish_reason"), body.get("usage"), body.get("id"))


class _CompletionAssembler:
    def __init__(self) -> None:
        self._pieces: dict[str, list[str]] = {}
        self._others: dict[str, Any] = {}
        self._calls: list[dict[str, Any]] = []
        self._by_index: dict[int, dict[str, Any]] = {}
        self._finish_reason: str | None = None
        self._usage: Any = None
        self._id: str | None = None

    def feed(self, event: dict[str, Any]) -> tuple[str, str]:
        self._usage, self._id = event.get("usage") or self._usage, event.get("id") or self._id
        choice: dict[str, Any] = next((choice for choice in event.get("choices") or () if not choice.get("index")), {})
        if choice.get("error"):
            raise classify(choice)
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or {}
        for name, value in delta.items():
            if value is None or name in _CHUNK_LABELS:
                continue
            if name == "tool_calls":
                for fragment in value:
                    self._add_fragment(fragment)
            elif name == "reasoning_details" and isinstance(value, list):
                for fragment in value:
                    _add_detail(self._others.setdefault(name, []), fragment)
            elif isinstance(value, str) or name == "content":
                self._pieces.setdefault(name, []).append(text_of(value))
            else:
                self._others[name] = self._others.get(name, []) + value if isinstance(value, list) else value
        return _text(delta), _reasoning(delta)

    def reply(self) -> Reply | None:
        if self._finish_reason is None:
            return None
        message = {"role": "assistant", "content": None} | {k: _join(k, v) for k, v in self._pieces.items()}
        calls = {"tool_calls": self._calls} if self._calls else {}
        return _reply(message | self._others | calls, self._finish_reason, self._usage, self._id)

    def _add_fragment(self, fragment: dict[str, Any]) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index")
        id, name, piece = fragment.get("id"), function.get("name"), function.get("arguments") or ""
        if index is not None:
            call = self._by_index.get(index)
        else:
            call = next(reversed([c for c in self._calls if id and c["id"] == id] or self._calls), None)
        if call is None or _begins_another(call, id, name, piece):
            call = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
            self._calls.append(call)
        if index is not None:
            self._by_index[index] = call
        # Some servers repeat the id and the name in every fragment, so neither is glued on.
        call.update({key: value for key, value in fragment.items() if value and key not in ("index", "function")})
        call["function"]["name"] = name or call["function"]["name"]
        call["function"]["arguments"] += piece if isinstance(piece, str) else jsonio.dumps(piece).decode().lstrip()


def _join(field: str, pieces: list[str]) -> str:
    """Join a field's pieces. An unknown field that says the same in every chunk is a label, and is kept once."""
    return pieces[0] if field not in _TEXT_FIELDS and len(set(pieces)) == 1 else "".join(pieces)


def _add_detail(details: list[dict[str, Any]], fragment: dict[str, Any]) -> None:
    """OpenRouter streams one block of reasoning as many details, and its signature holds only for the whole text."""
    field = _DETAIL_TEXT.get(fragment.get("type", ""))
    if field is None or not details or not _continues(details[-1], fragment, field):
        details.append(dict(fragment))
        return
    text = (details[-1].get(field) or "") + (fragment.get(field) or "")
    details[-1] |= {name: value for name, value in fragment.items() if value} | {field: text}


def _continues(detail: dict[str, Any], fragment: dict[str, Any], field: str) -> bool:
    if detail.get("signature") and fragment.get(field) and fragment.get("signature") != detail["signature"]:
        return False  # a signature closes its block
    shared = [name for name in ("index", "id") if detail.get(name) is not None and fragment.get(name) is not None]
    return all(detail.get(name) == fragment[name] for name in ("type", *shared))


def _begins_another(call: dict[str, Any], id: str | None, name: str | None, piece: Any) -> bool:
    """Tell calls apart where a server gives them all one index, or none."""
    known = call["function"]
    if not name or not known["name"]:
        return False
    if name != known["name"] or (id and call["id"] and id != call["id"]):
        return True
    return (bool(piece) or not id) and is_json(known["arguments"])


def _reply(message: dict[str, Any], finish_reason: str | None, usage: Any, id: str | None) -> Reply:
    if message.get("refusal"):
        finish_reason = "refusal"
    calls, seen = message.get("tool_calls") or [], set()
    for call in calls:
        # A client, or a person, must be able to name each call.
        if not call.get("id") or not isinstance(call["id"], str) or call["id"] in seen:
            call["id"] = f"call_{secrets.token_hex(12)}"
        seen.add(call["id"])
    cut_off: list[dict[str, Any]] = []
    if ending(finish_reason) == "refusal":
        cut_off = calls
    elif ending(finish_reason) == "length" and calls and not calls[-1].get("function", {}).get("arguments"):
        cut_off = calls[-1:]  # it was cut before its first argument, and would pass for a call with none
    read = tokens(usage, "prompt_tokens_details", "cached_tokens")
    return Reply(
        messages=[] if finish_reason == "content_filter" else [{"role": "assistant"} | message],
        text=_text(message),
        reasoning=_reasoning(message),
        finish_reason=finish_reason,
        cut_off=tuple(call["id"] for call in cut_off),
        usage=Usage(
            tokens(usage, "prompt_tokens"),
            tokens(usage, "completion_tokens"),
            tokens(usage, "prompt_cache_hit_tokens") if read is None else read,  # DeepSeek's name
            tokens(usage, "prompt_tokens_details", "cache_write_tokens"),
            tokens(usage, "completion_tokens_details", "reasoning_tokens"),
        ),
        raw_usage=usage,
        id=id,
    )


def _text(message: dict[str, Any]) -> str:
    return text_of(message.get("content") or message.get("refusal"))


def _reasoning(message: dict[str, Any]) -> str:
    return text_of(message.get("reasoning_content") or message.get("reasoning"))
