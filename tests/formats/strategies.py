"""Valid histories, and the ways in which they get damaged."""

import copy
import itertools
import os

from hypothesis import strategies as st

from tests.formats import wire
from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, Call

EFFORT = int(os.environ.get("TURNLOG_TEST_EFFORT", "1"))  # raise it for a longer search
SERVER_CALL = {"type": "server_tool_use", "name": "web_search", "input": {"query": "hours"}}
SERVER_RESULT = {"type": "web_search_tool_result", "content": []}


@st.composite
def histories(draw, format):
    """A valid history. Each text that a repair may not lose is unique, and looks like <<7>>."""
    numbers, messages = itertools.count(), []
    idless = format == GEMINI and draw(st.booleans())

    def text():
        return f"<<{next(numbers)}>>" + draw(st.sampled_from(["", " é🌱", "\x00\u2028"]))

    def thought():
        return f"t{next(numbers)}" if draw(st.booleans()) else None

    for _ in range(draw(st.integers(1, 3))):
        messages += wire.say(format, text(), image=draw(st.integers(0, 5)) == 5)
        hosted = None
        for _ in range(draw(st.integers(0, 2))):
            names = draw(st.lists(st.sampled_from(["look_up", "weigh"]), min_size=1, max_size=3))
            calls = [Call("" if idless else f"call_{next(numbers)}", name, {"n": next(numbers)}) for name in names]
            response = wire.respond(format, *calls, text=text() if draw(st.booleans()) else None, thought=thought())
            hosted = _settle(response, hosted)
            if format == ANTHROPIC and draw(st.integers(0, 3)) == 3:
                hosted = f"srvtoolu_{next(numbers)}"
                response[0]["content"].insert(-1, SERVER_CALL | {"id": hosted})
            order = calls if format == GEMINI else draw(st.permutations(calls))
            messages += response + wire.results(format, *[(call, text()) for call in order])
            if format in (ANTHROPIC, BEDROCK) and not hosted and draw(st.integers(0, 3)) == 3:
                messages[-1]["content"].append(wire.text_block(format, text()))
        messages += wire.respond(format, text=text(), thought=thought())
        _settle(messages[-1:], hosted)
    return messages


def _settle(response, hosted):
    if hosted:
        response[0]["content"].insert(0, SERVER_RESULT | {"tool_use_id": hosted})


@st.composite
def damaged(draw, format):
    messages = draw(histories(format))
    for _ in range(draw(st.integers(1, 4))):
        if not messages:
            break
        damage = draw(st.sampled_from([_drop, _repeat, _swap, _cut, _spoil_value, _split]))
        items = messages
        if damage is not _split and draw(st.booleans()):
            items = _blocks(draw(st.sampled_from(messages))) or messages
        damage(draw, items)
    return messages


def _blocks(message):
    return next((v for key in ("tool_calls", "content", "parts") if isinstance(v := message.get(key), list)), None)


def _place(draw, items):
    return draw(st.integers(0, len(items) - 1))


def _drop(draw, items):
    del items[_place(draw, items)]


def _repeat(draw, items):
    items.insert(draw(st.integers(0, len(items))), copy.deepcopy(items[_place(draw, items)]))


def _swap(draw, items):
    a, b = _place(draw, items), _place(draw, items)
    items[a], items[b] = items[b], items[a]


def _cut(draw, items):
    at = _place(draw, items)
    items[:] = items[at:] if draw(st.booleans()) else items[:at]


def _split(draw, messages):
    at = _place(draw, messages)
    field = "parts" if "parts" in messages[at] else "content"
    if isinstance(blocks := messages[at].get(field), list) and len(blocks) > 1:
        messages[at : at + 1] = [messages[at] | {field: [block]} for block in blocks]


_IDS = ["", "call_1", "tools.look_up:0", "x" * 70]
_SPOILS = {
    **dict.fromkeys(("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId"), _IDS),
    **dict.fromkeys(("arguments", "input", "args"), ('{"n": "cut of', '{"n": "\ud83c"}')),
    **dict.fromkeys(("text", "content", "output"), ("", " ", "half \ud83c")),
    "signature": [""],
}


def _spoil_value(draw, items):
    if places := list(_spoilable(items[_place(draw, items)])):
        holder, key = draw(st.sampled_from(places))
        holder[key] = draw(st.sampled_from(_SPOILS[key]))


def _spoilable(value):
    if isinstance(value, dict) and not str(value.get("type")).startswith(("server_", "web_", "reasoning")):
        for key, inner in value.items():
            if key in _SPOILS and (isinstance(inner, str) or key in ("input", "args")):
                yield value, key
            else:
                yield from _spoilable(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _spoilable(inner)


PROFILED = [
    (CHAT, "openai"),
    (CHAT, "alternating"),
    (RESPONSES, "openai"),
    (CHAT, "mistral"),
    (CHAT, "deepseek"),
    (CHAT, "kimi"),
    (CHAT, "groq"),
    (GEMINI, "gemini-3"),
    (BEDROCK, "claude"),
    (BEDROCK, "llama"),
]
TARGETS = [(format, None) for format in (CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK)] + PROFILED
