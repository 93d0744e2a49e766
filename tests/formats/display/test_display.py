import base64
import copy
import json
import random
from dataclasses import MISSING, fields, is_dataclass

import pytest

from turnlog.formats.display import display, find_call

PHOTO = random.Random(0).randbytes(3001)
DATA = base64.b64encode(PHOTO).decode()
URL = f"data:image/png;base64,{DATA}"
HELD = {"type": "file", "media_type": "image/png", "size": 3001, "id": "file_7_0"}
CHAT, RESPONSES = "openai-chat", "openai-responses"


def brief(value):
    """A part as a dict of its type and of the fields that differ from their defaults."""
    if not is_dataclass(value):
        return list(map(brief, value)) if isinstance(value, list) else value
    given = {f.name: (getattr(value, f.name), f.default) for f in fields(value)}
    return {
        name: brief(held)
        for name, (held, default) in given.items()
        if name == "type" or (held != default and not (default is MISSING and held == []))
    }


def text(words, **more):
    return {"type": "text", "text": words, **more}


def thought(words):
    return {"type": "reasoning", "text": words}


def call(**given):
    return {"type": "tool_call", **given} | ({"state": "answered"} if "output" in given else {})


def model(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


# fmt: off
CASES = {
    "chat: reasoning that is sent twice is shown once": (
        CHAT,
        {"role": "assistant", "content": "Yes.", "reasoning": "Hm, so.", "reasoning_details": [
            {"type": "reasoning.text", "text": "Hm, so.", "signature": "SIGNED"},
            {"type": "reasoning.encrypted", "data": "SIGNED"}]},
        [thought("Hm, so."), text("Yes.")],
    ),
    "chat: reasoning details alone": (
        CHAT,
        {"role": "assistant", "reasoning_details": [{"type": "reasoning.summary", "summary": "Hm."}], "refusal": "No."},
        [thought("Hm."), text("No.")],
    ),
    "chat: generated images": (
        CHAT, {"role": "assistant", "images": [{"type": "image_url", "image_url": {"url": URL}}]}, [HELD],
    ),
    "chat: spoken answer": (
        CHAT,
        {"role": "assistant", "audio": {"id": "au", "data": DATA, "transcript": "Hello."}},
        [text("Hello."), HELD | {"media_type": "audio/*"}],
    ),
    "chat: the old call": (
        CHAT,
        {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}},
        [call(name="f", arguments="{}")],
    ),
    "chat: the old output": (CHAT, {"role": "function", "name": "f", "content": "7"}, [call(name="f", output="7")]),
    "chat: a file's name, and bare base64": (
        CHAT,
        user({"type": "file", "file": {"filename": "a.png", "file_data": DATA}}),
        [HELD | {"name": "a.png"}],
    ),
    "chat: only a web address is a url": (
        CHAT,
        user(*({"type": "image_url", "image_url": {"url": url}} for url in ("https://a.test/b.gif", "javascript:x()"))),
        [{"type": "file", "media_type": "image/gif", "url": "https://a.test/b.gif"},
         {"type": "file", "media_type": "image/*", "reference": "javascript:x()"}],
    ),
    "chat: base64 inside an output's text": (
        CHAT,
        {"role": "tool", "tool_call_id": "a", "content": json.dumps({"shot": URL})},
        [call(call_id="a", output='{"shot": "[file_7_0]"}', files=[HELD])],
    ),
    "chat: a long run that is not base64": (CHAT, {"role": "user", "content": "ACGT" * 999}, [text("ACGT" * 999)]),
    "responses: encrypted reasoning": (
        RESPONSES, {"type": "reasoning", "summary": [], "encrypted_content": "SIGNED"}, [thought("")],
    ),
    "responses: an MCP call": (
        RESPONSES,
        {"type": "mcp_call", "id": "m", "name": "ask", "server_label": "s", "arguments": "{}", "error": "down"},
        [call(call_id="m", name="ask", arguments="{}", output="down", is_error=True, hosted=True)],
    ),
    "responses: a file search": (
        RESPONSES,
        {"type": "file_search_call", "id": "f", "queries": ["vat"], "results": [{"text": "20%"}]},
        [call(call_id="f", name="file_search", arguments='{"queries":["vat"]}', output='[{"text":"20%"}]',
              hosted=True)],
    ),
    "responses: a screenshot": (
        RESPONSES,
        {"type": "computer_call_output", "call_id": "c", "output": {"type": "computer_screenshot", "image_url": URL}},
        [call(call_id="c", output="", files=[HELD])],
    ),
    "responses: a generated image": (
        RESPONSES,
        {"type": "image_generation_call", "id": "i", "result": DATA},
        [call(call_id="i", name="image_generation", arguments="{}", output="", files=[HELD], hosted=True)],
    ),
    "responses: citations": (
        RESPONSES,
        model({"type": "output_text", "text": "So.", "annotations": [{"title": "T", "url": "https://a.test"}]}),
        [text("So.", citations=[{"title": "T", "url": "https://a.test"}])],
    ),
    "anthropic: a search and its result": (
        "anthropic",
        model({"type": "redacted_thinking", "data": "SIGNED"},
              {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
              {"type": "web_search_tool_result", "tool_use_id": "s", "content": [
                  {"title": "T", "encrypted_content": "SIGNED"}]},
              text("So.")),
        [thought(""), call(call_id="s", name="web_search", arguments="{}", output='[{"title":"T"}]', hosted=True),
         text("So.")],
    ),
    "anthropic: an output with an image": (
        "anthropic",
        user({"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": [
            text("See."), {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}}]}),
        [call(call_id="a", output="See.", files=[HELD], is_error=True)],
    ),
    "anthropic: a tool's own records are its JSON": (
        "anthropic",
        user({"type": "tool_result", "tool_use_id": "a", "content": [{"type": "row", "signature": "J. Doe"}]}),
        [call(call_id="a", output='[{"type":"row","signature":"J. Doe"}]')],
    ),
    "anthropic: a block of a new kind": (
        "anthropic",
        model({"type": "hologram", "words": "Hi", "signature": "SIGNED"}),
        [{"type": "other", "kind": "hologram", "json": '{"type":"hologram","words":"Hi"}'}],
    ),
    "bedrock: citations": (
        "bedrock",
        model({"citationsContent": {"content": [{"text": "So."}], "citations": [
            {"title": "T", "sourceContent": [{"text": "as it says"}]}]}}),
        [text("So.", citations=[{"title": "T", "text": "as it says"}])],
    ),
    "bedrock: guarded text, a cache point and a document": (
        "bedrock",
        user({"guardContent": {"text": {"text": "Hi"}}}, {"cachePoint": {"type": "default"}},
             {"document": {"format": "csv", "name": "Sums", "source": {"bytes": DATA}}}),
        [text("Hi"), HELD | {"name": "Sums", "media_type": "text/csv"}],
    ),
    "gemini: a text output": (
        "gemini",
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"result": "two\nlines"}}}]},
        [call(name="f", output="two\nlines")],
    ),
    "gemini: signatures, code, and Google's alphabet": (
        "gemini",
        {"role": "model", "parts": [
            {"thoughtSignature": "SIGNED"}, {"text": "So.", "thought_signature": "SIGNED"},
            {"executableCode": {"code": "1"}}, {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1"}},
            {"inline_data": {"mime_type": "image/png", "data": base64.urlsafe_b64encode(PHOTO).decode()}}]},
        [thought(""), text("So."), call(name="code_execution", arguments='{"code":"1"}', output="1", hosted=True),
         HELD],
    ),
}
# fmt: on


@pytest.mark.parametrize("case", CASES)
def test_a_message_is_read_into_parts(case):
    format, message, expected = CASES[case]
    shown = display(format, message, 7)
    assert brief(shown.parts) == expected
    assert all(file.content() == PHOTO for file in shown.files.values())


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("case", CASES)
def test_a_value_of_the_wrong_type_anywhere_still_gives_parts(case):
    format, message, _ = CASES[case]
    message = copy.deepcopy(message)
    for holder, key in list(places(message)):
        sound = holder[key]
        for holder[key] in (None, 7, "", "x\ud800", [], {}, [7], [{}], {"a": [None]}):
            parts = brief(display(format, message).parts)
            assert all(isinstance(part.get(name, ""), str) for part in parts for name in ("text", "name", "output"))
        holder[key] = sound


def test_calls_without_ids_are_told_apart_by_position():
    calls = [{"functionCall": {"name": "f", "args": {"n": n}}} for n in range(3)]
    parts = display("gemini", {"role": "model", "parts": [{"executableCode": {"code": "1"}}, *calls]}).parts
    assert [find_call(parts, "", position) for position in range(3)] == [1, 2, 3]
