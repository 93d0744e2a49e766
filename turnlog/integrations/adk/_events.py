"""ADK's events as the log's messages."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from google.adk.events import Event, EventActions
from google.genai import types
from pydantic_core import to_jsonable_python

from turnlog.domain.texts import background_label
from turnlog.formats.frameworks.chat import chat_content, chat_file, chat_output, chat_response, data_in
from turnlog.history_sync import ChatCodec, HistoryItem
from turnlog.history_sync.log_edits import Exchange

ASKING = "adk_request_"  # begins the names of the calls by which ADK asks its client something. No model sees them
FROM_THE_LOG = "turnlog-"  # begins the id of an event that is made of another writer's message


class AgentBranch(NamedTuple):
    """The part of a session that one line of agents writes. Parallel agents, and delegated tasks, each have one."""

    name: str | None = None
    scope: str | None = None

    @classmethod
    def of(cls, event: Event) -> AgentBranch:
        return cls(event.branch or None, event.isolation_scope)


class Events(ChatCodec[Event]):
    """Reads one branch of a session. An item's value is an event that holds only that item's parts."""

    framework = "adk"

    def __init__(self, branch: AgentBranch) -> None:
        self._branch = branch

    def split(self, message: Event) -> list[HistoryItem]:
        if AgentBranch.of(message) != self._branch:
            return []
        parts = [part for part in parts_of(message) if not is_about_asking(part, message)]
        # A response from the client is a long-running tool's later word. Its call has had its one output.
        outputs = [part for part in parts if part.function_response and message.author != "user"]
        others = [part for part in parts if not part.function_response or message.author == "user"]
        return [_item(_with_parts(message, share)) for share in (*([part] for part in outputs), others) if share]

    def join(self, items: Sequence[HistoryItem]) -> list[Event]:
        return [item.value for item in items]

    def to_chat(self, item: HistoryItem) -> dict[str, Any]:
        event: Event = item.value
        parts = [part for part in parts_of(event) if not part.thought]
        if item.role == "output":
            return chat_output(item.answers, _response_text(event.get_function_responses()[0]))
        if item.role == "user":
            return {"role": "user", "content": chat_content([_chat_part(part) for part in parts])}
        calls = [(call.id or "", call.name or "", _json(call.args or {})) for call in event.get_function_calls()]
        return chat_response("".join(part.text or "" for part in parts), calls)

    def from_chat(self, chat: dict[str, Any], id: str, name: str, failed: bool) -> HistoryItem:
        content = chat.get("content") or ""
        if chat["role"] == "tool":
            result = {"error" if failed else "result": content}
            parts = [response_part(chat["tool_call_id"], name, result)]
        else:
            listed = [{"type": "text", "text": content}] if isinstance(content, str) else content
            parts = [_adk_part(part) for part in listed if content]
            parts += [_call_part(call) for call in chat.get("tool_calls") or ()]
        # The plugin names the agent, as it puts such an event into a session.
        author = "" if chat["role"] in ("assistant", "tool") else "user"
        said = types.Content(role="model" if chat["role"] == "assistant" else "user", parts=parts)
        branch, scope = self._branch
        id = "-".join(filter(None, [id, branch, scope]))  # each branch's conversation counts its versions from 1
        return _item(Event(id=id, invocation_id=id, author=author, content=said, branch=branch, isolation_scope=scope))

    def dump(self, item: HistoryItem) -> Any:
        return item.value.model_dump(mode="json", exclude_none=True, fallback=repr)

    def load(self, dumped: Any, chat: dict[str, Any]) -> HistoryItem:
        return _item(Event.model_validate(dumped))


def parts_of(event: Event) -> list[types.Part]:
    return (event.content.parts or []) if event.content else []


def is_about_asking(part: types.Part, event: Event) -> bool:
    """Say whether a part is ADK's question to its client, the answer, or the output that stands in meanwhile."""
    if call := part.function_call:
        return (call.name or "").startswith(ASKING)
    response = part.function_response
    return response is not None and ((response.name or "").startswith(ASKING) or asks(event.actions, response.id))


def asks(actions: EventActions, call_id: str | None) -> bool:
    return call_id in actions.requested_tool_confirmations or call_id in actions.requested_auth_configs


def is_abort(event: Event) -> bool:
    """ADK answers each open call of an aborted run alike, even one whose tool had finished."""
    return event.error_code == "INVOCATION_ABORTED"


def response_part(call_id: str, name: str, response: dict[str, Any]) -> types.Part:
    return types.Part(function_response=types.FunctionResponse(id=call_id, name=name, response=response))


def exchanged(event: Event, exchanges: Sequence[Exchange]) -> list[Event]:
    """Give what stands in an event's place once some of its items are exchanged. The event comes last, maybe empty."""
    parts, before = parts_of(event), []
    for old, new in exchanges:
        own = parts_of(old.value)
        at = next(index for index, part in enumerate(parts) if part is own[0])
        # A summary, or a guardrail's message in the place of the user's, is known by an id of its own.
        is_within = [item.role for item in new] == [old.role] and (old.role != "user" or new[0].id == old.id)
        rest = [part for part in parts[at:] if not any(part is taken for taken in own)]
        parts = [*parts[:at], *(parts_of(new[0].value) if is_within else ()), *rest]
        before += [] if is_within else [item.value for item in new]
    content = types.Content(role=event.content.role, parts=parts) if parts and event.content else None
    return [*before, event.model_copy(update={"content": content})]


def replace_in(request: list[types.Content], replaced: Sequence[tuple[Event, list[Event]]]) -> bool:
    """Put replacements into a request, which ADK builds from the originals. Says whether it held any of those."""
    found = False
    for (old, new), content in product(replaced, request):
        parts, wanted = content.parts or [], [_without_id(part) for part in parts_of(old)]
        for start in range(len(parts) - len(wanted) + 1):
            end = start + len(wanted)
            if [_without_id(part) for part in parts[start:end]] == wanted:
                has_ids = parts[start:end] == parts_of(old)
                fresh = [part if has_ids else _without_id(part) for event in new for part in parts_of(event)]
                content.parts = parts[:start] + fresh + parts[end:]
                found = True
                break
    request[:] = [content for content in request if content.parts]
    return found


def _without_id(part: types.Part) -> types.Part:
    """ADK takes the call ids that it has made out of a request."""
    inner = {name: getattr(part, name) for name in ("function_call", "function_response")}
    return part.model_copy(
        update={name: value.model_copy(update={"id": None}) for name, value in inner.items() if value}
    )


def _with_parts(event: Event, parts: list[types.Part]) -> Event:
    if event.content is None or len(parts) == len(parts_of(event)):
        return event
    return event.model_copy(update={"content": types.Content(role=event.content.role, parts=parts)})


def _item(event: Event) -> HistoryItem:
    responses = event.get_function_responses()
    if responses and event.author != "user":
        failed = "error" in (responses[0].response or {})
        return HistoryItem(
            "output", event, event.id, answers=responses[0].id or "", failed=failed, stand_in=is_abort(event)
        )
    if event.author == "user":
        return HistoryItem("user", event, event.id)
    return HistoryItem(
        "model", event, event.id, [(call.id or "", call.name or "") for call in event.get_function_calls()]
    )


def _response_text(response: types.FunctionResponse) -> str:
    """ADK wraps a tool's text as {"result": text}."""
    values = response.response or {}
    only = values.get("result", values.get("error")) if len(values) == 1 else None
    return only if isinstance(only, str) else _json(values)


def _chat_part(part: types.Part) -> dict[str, Any]:
    if part.inline_data:
        blob = part.inline_data
        return chat_file(blob.mime_type or "application/octet-stream", blob.data or b"", blob.display_name)
    if response := part.function_response:
        label = background_label(response.name or "", response.id or "")
        return {"type": "text", "text": f"{label}\n{_response_text(response)}"}
    return {"type": "text", "text": part.model_dump_json(exclude_none=True) if part.text is None else part.text}


def _adk_part(part: dict[str, Any]) -> types.Part:
    if data := data_in(part):
        return types.Part.from_bytes(mime_type=data[0], data=data[1])
    return types.Part(text=part["text"] if "text" in part else _json(part))


def _call_part(call: dict[str, Any]) -> types.Part:
    function = call["function"]
    made = types.FunctionCall(id=call["id"], name=function["name"], args=json.loads(function["arguments"]))
    return types.Part(function_call=made)


def _json(value: Any) -> str:
    return json.dumps(to_jsonable_python(value, fallback=repr, bytes_mode="base64"), ensure_ascii=False)
