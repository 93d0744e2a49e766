"""One script of a conversation, written in each framework's shape and read back, for the tests to compare.

A script is a list of moves: ("user", text), ("model", text, [call id, ...]) and ("output", call id, text).
The Python frameworks write and read with their own code. The readers share nothing with the doctor.
"""

import json
from datetime import UTC, datetime, timedelta
from itertools import groupby

from langchain_core import messages as lc
from langchain_core.load import dumpd
from pydantic_ai import messages as pm

HANGING = [("user", "Count the crates."), ("model", "Counting.", ["a"]), ("user", "Any news?")]
SOUND = [
    ("user", "Count the crates. Grüße 🌱"),
    ("model", "Counting.", ["a", "b"]),
    ("output", "b", "12 crates"),
    ("output", "a", "31 crates"),
    ("model", "There are 43.", []),
    ("user", "Thanks."),
]


def langchain_objects(script):
    messages = []
    for number, (kind, first, *rest) in enumerate(script):
        if kind == "user":
            messages.append(lc.HumanMessage(first, id=f"m{number}"))
        elif kind == "model":
            calls = [{"id": id, "name": "count", "args": {"dock": 1}} for id in rest[0]]
            messages.append(lc.AIMessage(first, tool_calls=calls, id=f"m{number}"))
        else:
            messages.append(lc.ToolMessage(rest[0], tool_call_id=first, id=f"m{number}"))
    return messages


def read_langchain_objects(messages):
    for message in messages:
        if isinstance(message, lc.AIMessage):
            yield "model", str(message.text), [call["id"] for call in message.tool_calls]
        elif isinstance(message, lc.ToolMessage):
            yield "output", message.tool_call_id, str(message.text)
        else:
            yield "user", str(message.text)


def read_langchain_fields(messages):
    return read_langchain_objects(lc.messages_from_dict([{"type": m["type"], "data": m} for m in messages]))


def read_dumpd(messages):
    return read_langchain_objects(getattr(lc, message["id"][-1])(**message["kwargs"]) for message in messages)


def pydantic_objects(script):
    messages = []
    for number, (kind, first, *rest) in enumerate(script):
        moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
        if kind == "model":
            calls = [pm.ToolCallPart("count", '{"dock": 1}', id) for id in rest[0]]
            messages.append(pm.ModelResponse([pm.TextPart(first), *calls], timestamp=moment))
            continue
        if kind == "user":
            part = pm.UserPromptPart(first, timestamp=moment)
        else:
            part = pm.ToolReturnPart("count", rest[0], first, timestamp=moment)
        if number and script[number - 1][0] == "output" and script[number - 1][0] == kind:
            messages[-1].parts.append(part)
        else:
            messages.append(pm.ModelRequest([part]))
    return messages


def read_pydantic_objects(messages):
    for message in messages:
        if isinstance(message, pm.ModelResponse):
            yield "model", message.text, [call.tool_call_id for call in message.tool_calls]
        for part in message.parts if isinstance(message, pm.ModelRequest) else ():
            is_output = isinstance(part, pm.ToolReturnPart)
            yield ("output", part.tool_call_id, part.content) if is_output else ("user", part.content)


def ai_sdk(script):
    messages = []
    for kind, first, *rest in script:
        if kind == "user":
            messages.append({"role": "user", "content": first})
        elif kind == "model":
            calls = [{"type": "tool-call", "toolCallId": id, "toolName": "count", "input": {}} for id in rest[0]]
            messages.append({"role": "assistant", "content": [{"type": "text", "text": first}, *calls]})
        else:
            if not messages or messages[-1]["role"] != "tool":
                messages.append({"role": "tool", "content": []})
            result = {"type": "tool-result", "toolCallId": first, "toolName": "count"}
            messages[-1]["content"].append(result | {"output": {"type": "text", "value": rest[0]}})
    return messages


def read_ai_sdk(messages):
    for message in messages:
        parts = message["content"]
        if message["role"] == "user":
            yield "user", parts
        elif message["role"] == "assistant":
            yield "model", parts[0]["text"], [part["toolCallId"] for part in parts[1:]]
        else:
            yield from (("output", part["toolCallId"], part["output"]["value"]) for part in parts)


def ai_sdk_ui(script):
    """An output has no place but in its call's part, so one that answers no call of the last step is not written."""
    messages, step = [], []
    for number, (kind, first, *rest) in enumerate(script):
        if kind == "user":
            messages.append({"id": f"m{number}", "role": "user", "parts": [{"type": "text", "text": first}]})
        elif kind == "model":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"id": f"m{number}", "role": "assistant", "parts": []})
            step = [{"type": "tool-count", "toolCallId": id, "state": "input-available", "input": {}} for id in rest[0]]
            messages[-1]["parts"] += [{"type": "step-start"}, {"type": "text", "text": first}, *step]
        elif waiting := [part for part in step if part["toolCallId"] == first and "output" not in part]:
            waiting[-1].update(state="output-available", output=rest[0])
    return messages


def read_ai_sdk_ui(messages):
    for message in messages:
        for is_start, group in groupby(message["parts"], lambda part: part["type"] == "step-start"):
            text, *tools = group
            if message["role"] == "user":
                yield "user", text["text"]
            elif not is_start:
                yield "model", text["text"], [part["toolCallId"] for part in tools]
                for part in tools:
                    if part["state"].startswith("output"):
                        yield "output", part["toolCallId"], part.get("output") or part["errorText"]


def session_line(uuid, parent, role, content, **more):
    message = {"role": role, "content": content} | ({"id": more.pop("id")} if "id" in more else {})
    context = {"parentUuid": parent, "isSidechain": False, "sessionId": "s1", "timestamp": "2026-01-01T00:00:00.000Z"}
    return context | {"type": role, "message": message, "uuid": uuid} | more


def tool_use(id):
    return {"type": "tool_use", "id": id, "name": "count", "input": {"dock": 1}}


def tool_result(id, text="done"):
    return {"type": "tool_result", "tool_use_id": id, "content": text}


def claude_code(script):
    """Each block has a line of its own, and a line that is no message stands after each prompt."""
    lines = [{"type": "summary", "summary": "Crates", "leafUuid": "elsewhere"}]

    def add(role, content, **more):
        lines.append(session_line(f"u{len(lines)}", lines[-1].get("uuid"), role, content, **more))

    for number, (kind, first, *rest) in enumerate(script):
        if kind == "user":
            add("user", first)
            lines.append(
                {"parentUuid": lines[-1]["uuid"], "type": "system", "content": "A hook ran.", "uuid": f"h{number}"}
            )
        elif kind == "model":
            for block in [{"type": "text", "text": first}, *map(tool_use, rest[0])]:
                add("assistant", [block], id=f"msg_{number}")
        else:
            add("user", [tool_result(first, rest[0])])
    return lines


def chain_of(lines):
    """Follow the links from the last line. A missing parent is a `KeyError`, and no line may be met twice."""
    by_uuid = {line["uuid"]: line for line in lines if "uuid" in line}
    assert len(by_uuid) == sum("uuid" in line for line in lines)
    chain = [line for line in lines if "uuid" in line and not line.get("isSidechain")][-1:]
    while chain and chain[0]["parentUuid"] is not None:
        chain.insert(0, by_uuid.pop(chain[0]["parentUuid"]))
    return chain


def read_claude_code(lines):
    for role, group in groupby((line for line in chain_of(lines) if "message" in line), lambda line: line["type"]):
        contents = [line["message"]["content"] for line in group]
        blocks = [b for c in contents for b in ([{"type": "text", "text": c}] if isinstance(c, str) else c)]
        if role == "assistant":
            yield "model", " ".join(b["text"] for b in blocks if "text" in b), [b["id"] for b in blocks if "id" in b]
        else:  # Claude Code sends a message's results before its text
            yield from (("output", b["tool_use_id"], b["content"]) for b in blocks if "tool_use_id" in b)
            yield from (("user", b["text"]) for b in blocks if "text" in b)


# For each way to hold a history: the doctor's name for it, a writer and a reader.
SAVED = {
    "messages_to_dict": (
        "langchain",
        lambda script: lc.messages_to_dict(langchain_objects(script)),
        lambda messages: read_langchain_objects(lc.messages_from_dict(messages)),
    ),
    "dumpd": ("langchain", lambda script: dumpd(langchain_objects(script)), read_dumpd),
    "model_dump": ("langchain", lambda s: [m.model_dump() for m in langchain_objects(s)], read_langchain_fields),
    "pydantic-ai": (
        "pydantic-ai",
        lambda script: json.loads(pm.ModelMessagesTypeAdapter.dump_json(pydantic_objects(script))),
        lambda messages: read_pydantic_objects(pm.ModelMessagesTypeAdapter.validate_json(json.dumps(messages))),
    ),
    "ai-sdk": ("ai-sdk", ai_sdk, read_ai_sdk),
    "ai-sdk-ui": ("ai-sdk-ui", ai_sdk_ui, read_ai_sdk_ui),
    "claude-code": ("claude-code", claude_code, read_claude_code),
}
HELD = SAVED | {
    "langchain objects": ("langchain", langchain_objects, read_langchain_objects),
    "pydantic-ai objects": ("pydantic-ai", pydantic_objects, read_pydantic_objects),
}


def is_paired(script):
    """Say whether each response is followed by one output for each of its calls, and no output stands elsewhere."""
    waiting = []
    for kind, first, *rest in script:
        if kind == "output" and first in waiting:
            waiting.remove(first)
        elif kind == "output" or waiting:
            return False
        elif kind == "model":
            waiting = list(rest[0])
            if len(set(waiting)) < len(waiting) or "" in waiting:
                return False
    return not waiting


def errors(report):
    return [(finding.code, finding.index, finding.block) for finding in report.findings if finding.severity == "error"]
