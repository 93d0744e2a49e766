"""Anthropic Messages."""

from __future__ import annotations

from functools import reduce
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.finish_reasons import ending
from turnlog.domain.results import Usage
from turnlog.runner.budgets import add_usage
from turnlog.runner.providers.base import Reply, Request, is_json, text_of, tokens
from turnlog.runner.providers.sdk import SdkProvider

_MAX_TOKENS = 8192  # the API has no default


class Anthropic(SdkProvider):
    """Anthropic's Messages API."""

    format = "anthropic"
    _package = "anthropic"
    _client_class = "AsyncAnthropic"
    _path = "/v1/messages"

    def _fields(self, request: Request) -> dict[str, Any]:
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
        system = [*_blocks(request.instructions), *_blocks(request.system)]
        return {"max_tokens": _MAX_TOKENS, "system": system or None, "tools": tools or None}

    def _assembler(self) -> _MessageAssembler:
        return _MessageAssembler()

    def _read(self, body: dict[str, Any]) -> Reply:
        blocks = body["content"]
        # A whole response shows a cut-off input as a plausible object, so only the stop reason tells.
        return _reply(body, blocks, blocks[-1:] if ending(body.get("stop_reason")) == "length" else [])


class _MessageAssembler:
    def __init__(self) -> None:
        self._message: dict[str, Any] = {}
        self._blocks: dict[int, dict[str, Any]] = {}
        self._inputs: dict[int, list[str]] = {}
        self._stopped: set[int] = set()
        self._ended = False

    def feed(self, event: dict[str, Any]) -> tuple[str, str]:
        match event.get("type"):
            case "message_start":
                self._message = dict(event["message"])
            case "content_block_start":
                block = self._blocks[event["index"]] = dict(event["content_block"])
                return block.get("text") or "", block.get("thinking") or ""
            case "content_block_delta":
                return self._add(event["index"], event["delta"])
            case "content_block_stop":
                self._stopped.add(event["index"])
            case "message_delta":
                totals = {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
                self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | totals}
            case "message_stop":
                self._ended = True
        return "", ""

    def reply(self) -> Reply | None:
        if not self._ended:
            return None
        cut = []
        last = max(self._blocks, default=0) if ending(self._message.get("stop_reason")) == "length" else None
        for index, block in self._blocks.items():
            if "input" not in block:
                continue
            text = "".join(self._inputs.get(index, ()))
            value = (jsonio.parse(text) if is_json(text) else None) if text else block["input"]
            if index in self._stopped and isinstance(value, dict) and (text or index != last):
                block["input"] = value
            else:
                block["input"] = {"invalid_arguments": text}  # the API takes only an object back
                cut.append(block)
        return _reply(self._message, list(self._blocks.values()), cut)

    def _add(self, index: int, delta: dict[str, Any]) -> tuple[str, str]:
        block = self._blocks[index]
        if delta["type"] == "input_json_delta":
            self._inputs.setdefault(index, []).append(delta["partial_json"])
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        else:  # text, thinking, a signature, and whatever kinds are yet to come
            for name, value in delta.items():
                if name != "type":
                    block[name] = (block.get(name) or "") + value if isinstance(value, str) else value
        return delta.get("text") or "", delta.get("thinking") or ""


def _reply(message: dict[str, Any], blocks: list[dict[str, Any]], cut: list[dict[str, Any]]) -> Reply:
    stop_reason, usage = message.get("stop_reason"), message.get("usage")
    # After a compaction or a fallback, only `iterations` counts all the tokens that were spent.
    iterations = (usage.get("iterations") if isinstance(usage, dict) else None) or [usage]
    return Reply(
        messages=[] if stop_reason == "refusal" else [{"role": "assistant", "content": blocks}],
        text=text_of([block for block in blocks if block.get("type") == "text"]),
        reasoning="".join(block.get("thinking") or "" for block in blocks),
        finish_reason=stop_reason,
        cut_off=tuple(block["id"] for block in cut if block.get("type") == "tool_use"),
        usage=reduce(add_usage, map(_usage, iterations)),
        raw_usage=usage,
        id=message.get("id"),
    )


def _usage(usage: Any) -> Usage:
    fresh = tokens(usage, "input_tokens")  # unlike OpenAI's, it leaves the cached ones out
    read, written = tokens(usage, "cache_read_input_tokens"), tokens(usage, "cache_creation_input_tokens")
    whole = None if fresh is None else fresh + (read or 0) + (written or 0)
    thinking = tokens(usage, "output_tokens_details", "thinking_tokens")
    return Usage(whole, tokens(usage, "output_tokens"), read, written, thinking)


def _blocks(system: Any) -> list[Any]:
    return [{"type": "text", "text": system}] if system and isinstance(system, str) else system or []
