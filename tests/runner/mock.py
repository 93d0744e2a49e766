"""A model on the loopback interface. It speaks three APIs, and judges pairing by rules of its own."""

import itertools
import json
from dataclasses import dataclass, field

from pydantic_core import from_json
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

_ids = itertools.count(1)


@dataclass
class Says:
    """A response. It costs 100 tokens in, of which 30 are read from a cache and 20 written to it, and 7 out."""

    text: str = ""
    calls: list = field(default_factory=list)  # pairs of a name and the arguments, as a dict or as raw text
    thinking: str = ""
    finish: str | None = None  # "stop" despite calls, "length" or "refusal"
    dies_at: str | None = None  # the stream ends after the first event that holds this text
    drops: bool = False  # and its connection breaks

    def __post_init__(self):
        self.calls = [(f"id_{next(_ids)}", n, a if isinstance(a, str) else json.dumps(a)) for n, a in self.calls]


@dataclass
class Fails:
    status: int
    message: str = "It failed."
    code: str | None = None
    headers: dict | None = None
    body: object = None  # in place of the usual one


@dataclass
class Raw:
    events: list


class Model:
    def __init__(self):
        self.script, self.requests, self.rejected = [], [], []
        self.policy = None  # a function of the request, for when the script has run out
        self.never_streams = False
        routes = {"/v1/chat/completions": Chat, "/v1/responses": Responses, "/v1/messages": Messages}
        routes["/openai/deployments/m/chat/completions"] = Chat
        self.app = Starlette(routes=[Route(p, self._endpoint(api), methods=["POST"]) for p, api in routes.items()])

    def _endpoint(self, api):
        async def endpoint(request):
            body = await request.json()
            self.requests.append(body)
            if fault := api.judge(body):
                self.rejected.append(fault)
                step = Fails(400, fault)
            else:
                step = self.script.pop(0) if self.script else self.policy(body)
            if isinstance(step, Fails):
                error = {"message": step.message, "type": "invalid_request_error", "code": step.code}
                return JSONResponse(step.body or {"type": "error", "error": error}, step.status, step.headers)
            if not body.get("stream") or self.never_streams:
                return JSONResponse(api.whole(step))
            return StreamingResponse(_frames(api, step), media_type="text/event-stream")

        return endpoint


async def _frames(api, step):
    for event in step.events if isinstance(step, Raw) else api.events(step):
        text = json.dumps(event)
        yield (f"event: {event['type']}\n" if "type" in event else "") + f"data: {text}\n\n"
        if isinstance(step, Says) and step.dies_at and step.dies_at in text:
            if step.drops:
                raise ConnectionAbortedError
            return
    if api is Chat:
        yield "data: [DONE]\n\n"


def _halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


class Chat:
    @staticmethod
    def judge(body):
        awaited = []
        for message in [*body["messages"], {"role": "end"}]:
            if message["role"] == "tool":
                if message["tool_call_id"] not in awaited:
                    return "messages with role 'tool' must be a response to a preceeding message with 'tool_calls'."
                awaited.remove(message["tool_call_id"])
            elif awaited:
                return f"'tool_calls' must be followed by tool messages responding to each id: {awaited[0]}"
            else:
                awaited = [call["id"] for call in message.get("tool_calls", [])]
                if not all(awaited) or len(set(awaited)) < len(awaited):
                    return "Duplicate value for 'tool_call_id'."

    @staticmethod
    def whole(step):
        message = {"role": "assistant", "content": step.text or None}
        if step.thinking:
            message["reasoning_content"] = step.thinking
        if step.calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
                for id, name, text in step.calls
            ]
        finish = {"refusal": "content_filter", None: "tool_calls" if step.calls else "stop"}.get(
            step.finish, step.finish
        )
        usage = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}
        usage["prompt_tokens_details"] = {"cached_tokens": 30, "cache_write_tokens": 20}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {
            "id": "c1",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }

    @classmethod
    def events(cls, step):
        yield chunk({"role": "assistant"})
        yield from (chunk({"reasoning_content": part}) for part in _halves(step.thinking))
        yield from (chunk({"content": part}) for part in _halves(step.text))
        for index, (id, name, text) in enumerate(step.calls):
            yield chunk({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name}}]})
            for part in _halves(text):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
        whole = cls.whole(step)
        yield chunk({}, whole["choices"][0]["finish_reason"])
        yield chunk({}) | {"choices": [], "usage": whole["usage"]}


class Responses:
    @staticmethod
    def judge(body):
        calls = [item["call_id"] for item in body["input"] if item.get("type") == "function_call"]
        outputs = [item["call_id"] for item in body["input"] if item.get("type") == "function_call_output"]
        if sorted(calls) != sorted(outputs):
            return f"No tool output found for function call {min(set(calls) ^ set(outputs))}."

    @staticmethod
    def whole(step):
        items, cut = [], step.finish == "length"
        if step.thinking:
            summary = [{"type": "summary_text", "text": step.thinking}]
            items.append(
                {"type": "reasoning", "id": f"rs_{next(_ids)}", "summary": summary, "encrypted_content": "s1g"}
            )
        if step.text:
            content = [{"type": "output_text", "text": step.text, "annotations": []}]
            items.append({"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": content})
        for id, name, text in step.calls:
            status = "incomplete" if cut and id == step.calls[-1][0] else "completed"
            call = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": text}
            items.append(call | {"status": status})
        usage = {"input_tokens": 100, "output_tokens": 7}
        usage["input_tokens_details"] = {"cached_tokens": 30, "cache_write_tokens": 20}
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(step.finish)
        status = {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
        }
        return {"id": "resp_1", "output": items, "usage": usage, "error": None} | status

    @classmethod
    def events(cls, step):
        whole = cls.whole(step)
        for index, item in enumerate(whole["output"]):
            kind, text = {
                "reasoning": ("reasoning_summary_text", step.thinking),
                "message": ("output_text", step.text),
                "function_call": ("function_call_arguments", item.get("arguments")),
            }[item["type"]]
            bare = {name: value for name, value in item.items() if name in ("type", "id", "call_id", "name")}
            yield {"type": "response.output_item.added", "output_index": index, "item": bare}
            for part in _halves(text):
                yield {"type": f"response.{kind}.delta", "output_index": index, "delta": part}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{whole['status']}", "response": whole}


class Messages:
    @staticmethod
    def judge(body):
        awaited = []
        for message in [*body["messages"], {"content": ""}]:
            blocks = message["content"] if isinstance(message["content"], list) else []
            if sorted(b["tool_use_id"] for b in blocks if b["type"] == "tool_result") != sorted(awaited):
                return f"`tool_use` ids were found without `tool_result` blocks immediately after: {awaited}"
            if any(not isinstance(b["input"], dict) for b in blocks if b["type"] == "tool_use"):
                return "tool_use.input: Input should be a valid dictionary"
            awaited = [b["id"] for b in blocks if b["type"] == "tool_use"]
        if body["messages"][-1]["role"] == "assistant" and "Searching." not in str(body["messages"][-1]):
            return "This model does not support assistant message prefill."

    @staticmethod
    def whole(step):
        blocks = [{"type": "thinking", "thinking": step.thinking, "signature": "s1g"}] if step.thinking else []
        blocks += [{"type": "text", "text": step.text}] if step.text else []
        for id, name, text in step.calls:  # like the real API, it makes a plausible object of cut-off JSON
            blocks.append(
                {"type": "tool_use", "id": id, "name": name, "input": from_json(text or "{}", allow_partial=True)}
            )
        stops = {
            "pause": "pause_turn",
            "length": "max_tokens",
            "refusal": "refusal",
            None: "tool_use" if step.calls else "end_turn",
        }
        usage = {"input_tokens": 50, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20}
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "content": blocks,
            "stop_reason": stops.get(step.finish, "end_turn"),
            "usage": usage | {"output_tokens": 7},
        }

    @classmethod
    def events(cls, step):
        whole, inputs = cls.whole(step), {id: text for id, _, text in step.calls}
        usage = whole["usage"] | {"output_tokens": 1}
        yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None, "usage": usage}}
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty = block | {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": part} for part in _halves(inputs[block["id"]])]
            else:
                kind = block["type"]
                empty = {"type": kind, kind: ""}
                deltas = [{"type": f"{kind}_delta", kind: part} for part in _halves(block[kind])]
                deltas += [{"type": "signature_delta", "signature": "s1g"}] if kind == "thinking" else []
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 7}}
        yield {"type": "message_stop"}
