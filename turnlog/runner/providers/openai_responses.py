"""OpenAI Responses, with the history kept here and not by the provider."""

from __future__ import annotations

from typing import Any

from turnlog.domain.finish_reasons import ending
from turnlog.domain.results import Usage
from turnlog.runner.providers.base import Reply, Request, text_of, tokens
from turnlog.runner.providers.errors import classify
from turnlog.runner.providers.sdk import OpenAIProvider


class OpenAIResponses(OpenAIProvider):
    """OpenAI's Responses API."""

    format = "openai-responses"
    _path = "/responses"
    _history_field = "input"

    def _fields(self, request: Request) -> dict[str, Any]:
        # Not strict, since that mode refuses a schema with an optional parameter. Arguments are checked here.
        tools = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
            | {"strict": False}
            for t in request.tools
        ]
        return {
            "instructions": request.instructions,
            "tools": tools or None,
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }

    def _assembler(self) -> _ResponseAssembler:
        return _ResponseAssembler()

    def _read(self, body: dict[str, Any]) -> Reply:
        return _reply(body, body.get("output") or [])


class _ResponseAssembler:
    def __init__(self) -> None:
        self._items: dict[int, dict[str, Any]] = {}
        self._unfinished: dict[int, dict[str, Any]] = {}  # calls whose `done` has not come
        self._response: dict[str, Any] | None = None

    def feed(self, event: dict[str, Any]) -> tuple[str, str]:
        index = event.get("output_index", len(self._items))
        match event.get("type", "").removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                return event["delta"], ""
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                return "", event["delta"]
            case "output_item.added" if event["item"].get("type") == "function_call":
                self._unfinished[index] = event["item"] | {"arguments": "", "status": "incomplete"}
            case "function_call_arguments.delta" if index in self._unfinished:
                self._unfinished[index]["arguments"] += event["delta"]
            case "output_item.done":  # only this copy has the whole of the encrypted reasoning
                self._items[index] = event["item"]
                self._unfinished.pop(index, None)
            case "completed" | "incomplete":
                self._response = event["response"]
            case "failed":
                raise classify(event["response"].get("error"))
            case "error":
                raise classify(event)
        return "", ""

    def reply(self) -> Reply | None:
        if self._response is None:
            return None
        items = self._unfinished | dict(enumerate(self._response.get("output") or [])) | self._items
        return _reply(self._response, [items[index] for index in sorted(items)])


def _reply(response: dict[str, Any], items: list[dict[str, Any]]) -> Reply:
    parts = [part for item in items if item.get("type") == "message" for part in item.get("content") or []]
    thoughts = [item.get("summary") or item.get("content") for item in items if item.get("type") == "reasoning"]
    finish_reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
    if response.get("status") == "incomplete" and ending(finish_reason) == "stop":
        finish_reason = "incomplete"
    if any(part.get("type") == "refusal" for part in parts):
        finish_reason = "refusal"
    refused = ending(finish_reason) == "refusal"
    calls = [item for item in items if item.get("type") == "function_call"]
    usage = response.get("usage")
    return Reply(
        messages=[] if finish_reason == "content_filter" else items,
        text=text_of(parts),
        reasoning="".join(map(text_of, thoughts)),
        finish_reason=finish_reason,
        cut_off=tuple(c["call_id"] for c in calls if refused or c.get("status") not in (None, "completed")),
        usage=Usage(
            tokens(usage, "input_tokens"),
            tokens(usage, "output_tokens"),
            tokens(usage, "input_tokens_details", "cached_tokens"),
            tokens(usage, "input_tokens_details", "cache_write_tokens"),
            tokens(usage, "output_tokens_details", "reasoning_tokens"),
        ),
        raw_usage=usage,
        id=response.get("id"),
    )
