"""One way to write a conversation in each of the five formats."""

import base64
import json
import struct
import zlib
from typing import NamedTuple

CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK = FORMATS = (
    "openai-chat",
    "openai-responses",
    "anthropic",
    "gemini",
    "bedrock",
)
WITH_IDS = (CHAT, RESPONSES, ANTHROPIC, BEDROCK)
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
SIGNATURE = "c2lnbmVk"


class Call(NamedTuple):
    id: str
    name: str = "look_up"
    arguments: object = None  # text stands for arguments that were cut off

    @property
    def value(self):
        return {"shelf": 9} if self.arguments is None else self.arguments

    @property
    def text(self):
        return self.value if isinstance(self.value, str) else json.dumps(self.value)


def text_block(format, text):
    kind = {CHAT: "text", ANTHROPIC: "text", RESPONSES: "input_text"}.get(format)
    return {"type": kind, "text": text} if kind else {"text": text}


def image_block(format, data=PIXEL, kind="png"):
    url = f"data:image/{kind};base64,{data}"
    return {
        CHAT: {"type": "image_url", "image_url": {"url": url}},
        RESPONSES: {"type": "input_image", "image_url": url, "detail": "auto"},
        ANTHROPIC: {"type": "image", "source": {"type": "base64", "media_type": f"image/{kind}", "data": data}},
        GEMINI: {"inlineData": {"mimeType": f"image/{kind}", "data": data}},
        BEDROCK: {"image": {"format": kind, "source": {"bytes": data}}},
    }[format]


def show(format, *blocks, text="Look."):
    return [message(format, "user", [text_block(format, text), *blocks])]


def message(format, role, blocks):
    if format == GEMINI:
        return {"role": "model" if role == "assistant" else role, "parts": blocks}
    return {"role": role, "content": blocks}


def say(format, text="Hello.", role="user", image=False):
    if format in (GEMINI, BEDROCK) or image:
        return [message(format, role, [text_block(format, text), *([image_block(format)] if image else [])])]
    return [{"role": role, "content": text}]


def answer(format, text="Done."):
    return say(format, text, "assistant")


def respond(format, *calls, text=None, thought=None):
    """A model's response. A `thought` also names its reasoning item, so it must be unique."""
    if format == CHAT:
        listed = [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.text}} for c in calls]
        return [{"role": "assistant", "content": text} | ({"tool_calls": listed} if calls else {})]
    if format == RESPONSES:
        reasoning = {"type": "reasoning", "id": f"rs_{thought}", "summary": [], "encrypted_content": SIGNATURE}
        items = [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.text} for c in calls]
        return ([reasoning] if thought else []) + (answer(format, text) if text else []) + items
    blocks = [reasoning_block(format, thought)] if thought else []
    blocks += [text_block(format, text)] if text else []
    for number, call in enumerate(calls):
        if format == ANTHROPIC:
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.value})
        elif format == BEDROCK:
            blocks.append({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.value}})
        else:
            signed = {} if number else {"thoughtSignature": SIGNATURE}
            blocks.append({"functionCall": _named(call) | {"args": call.value}} | signed)
    return [message(format, "assistant", blocks)]


def reasoning_block(format, thought, signature=SIGNATURE):
    return {
        ANTHROPIC: {"type": "thinking", "thinking": thought, "signature": signature},
        GEMINI: {"text": thought, "thought": True},
        BEDROCK: {"reasoningContent": {"reasoningText": {"text": thought, "signature": signature}}},
    }[format]


def results(format, *pairs):
    """The outputs for one response, each given as (call, text)."""
    if format == CHAT:
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in pairs]
    if format == RESPONSES:
        return [{"type": "function_call_output", "call_id": call.id, "output": text} for call, text in pairs]
    blocks = [
        {
            ANTHROPIC: {"type": "tool_result", "tool_use_id": call.id, "content": text},
            GEMINI: {"functionResponse": _named(call) | {"response": {"output": text}}},
            BEDROCK: {"toolResult": {"toolUseId": call.id, "content": [{"text": text}]}},
        }[format]
        for call, text in pairs
    ]
    return [message(format, "user", blocks)]


def turn(format, n, size=1):
    call = Call(f"call_{n}")
    return [
        *say(format, f"Question {n}."),
        *respond(format, call, thought=f"thought{n}"),
        *results(format, (call, f"Output {n}." * size)),
        *answer(format, f"Answer {n}."),
    ]


def dumped(value):
    return json.dumps(value, ensure_ascii=False)


def _named(call):
    return {"id": call.id, "name": call.name} if call.id else {"name": call.name}


def png(width, height, padding=0):
    """The header of a PNG in base64, which is all that a limit is checked on."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunk + bytes(padding)).decode()
