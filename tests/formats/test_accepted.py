"""Shapes that look wrong, but that real providers have accepted. None may be changed."""

import pytest

import turnlog
from tests.formats import wire
from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, Call, dumped, message, respond, results, say
from turnlog.domain import jsonio
from turnlog.formats import get_format
from turnlog.formats.steps import Output, Slot, Step, Stored
from turnlog.migrations.upgrade import may_render_otherwise

A, B = Call("call_a"), Call("call_b")
MISTRALS, DEEPSEEKS = Call("aB3dE6gH9"), Call("call_00_aB3dE6gH9")
SEARCH = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
]


def spaced(format):
    return [
        *say(format),
        message(format, "assistant", [wire.text_block(format, text) for text in ("One.", " ", "Two.")]),
    ]


def two_messages_with_calls(format):
    return say(format) + respond(format, A) + respond(format, B) + results(format, (A, "1"), (B, "2"))


def xais_reasoning(content):
    return {"type": "reasoning", "id": "rs_1f-2e", "summary": [], "status": "completed", "encrypted_content": content}


def as_mistrals_sdk_sends(call):
    (answer,) = respond(CHAT, call)
    return [answer | {"content": [], "prefix": False, "tool_calls": [answer["tool_calls"][0] | {"index": 0}]}]


ACCEPTED = {
    "space between texts": (ANTHROPIC, None, spaced(ANTHROPIC)),
    "space between texts on Bedrock": (BEDROCK, "claude", spaced(BEDROCK)),
    "calls in two messages": (ANTHROPIC, None, two_messages_with_calls(ANTHROPIC)),
    "signed calls in two contents": (GEMINI, "gemini-3", two_messages_with_calls(GEMINI)),
    "system after a server tool": (
        ANTHROPIC,
        None,
        [*say(ANTHROPIC), message(ANTHROPIC, "assistant", SEARCH), *say(ANTHROPIC, role="system")],
    ),
    "empty first text": (GEMINI, "gemini-3", say(GEMINI, "") + respond(GEMINI, A) + results(GEMINI, (A, "1"))),
    "text beside a response": (
        GEMINI,
        None,
        [
            *say(GEMINI),
            *respond(GEMINI, A),
            message(GEMINI, "user", [*results(GEMINI, (A, "1"))[0]["parts"], {"text": "And?"}]),
        ],
    ),
    "the assistant first": (BEDROCK, "claude", wire.answer(BEDROCK) + say(BEDROCK)),
    "a status": (
        BEDROCK,
        "llama",
        [
            *say(BEDROCK),
            *respond(BEDROCK, A),
            message(
                BEDROCK, "user", [{"toolResult": {"toolUseId": A.id, "content": [{"text": "1"}], "status": "success"}}]
            ),
        ],
    ),
    "one id for two reasonings": (
        RESPONSES,
        None,
        [*say(RESPONSES), xais_reasoning("YQ=="), xais_reasoning("Yg=="), *wire.answer(RESPONSES)],
    ),
    "a search answered as a function": (
        RESPONSES,
        "openai",
        [
            *say(RESPONSES),
            {"type": "tool_search_call", "call_id": A.id, "execution": "client", "arguments": {}},
            *results(RESPONSES, (A, "One tool.")),
        ],
    ),
    "Mistral's SDK": (CHAT, "mistral", say(CHAT) + as_mistrals_sdk_sends(MISTRALS) + results(CHAT, (MISTRALS, "1"))),
    "Mistral's own turn": (
        CHAT,
        "mistral",
        say(CHAT) + respond(CHAT, MISTRALS, text="On it.") + results(CHAT, (MISTRALS, "1")) + say(CHAT),
    ),
    "DeepSeek without thinking": (
        CHAT,
        "deepseek",
        say(CHAT) + respond(CHAT, DEEPSEEKS) + results(CHAT, (DEEPSEEKS, "1")) + wire.answer(CHAT),
    ),
}


def as_stored(history, format):
    return [(format, jsonio.dumps(entry.message)) for given in history for entry in get_format(format).read(given)]


@pytest.mark.parametrize(("format", "profile", "history"), ACCEPTED.values(), ids=ACCEPTED)
def test_it_is_unchanged_and_the_upgrade_knows_that_release_1_changed_it(log, format, profile, history):
    report = turnlog.repair(history, format, profile=profile)
    assert (report.ok, report.messages) == (True, history)
    log.append(history, format)
    assert log.transcript(format, profile=profile).messages == history
    assert may_render_otherwise(as_stored(history, format))


def test_the_upgrade_leaves_an_ordinary_conversation_alone(format):
    history = say(format, role="system") + say(format, image=True) + wire.answer(format) + wire.turn(format, 1)
    assert not may_render_otherwise(as_stored(history, format))


@pytest.mark.parametrize(
    "history",
    [
        wire.show(CHAT, wire.image_block(CHAT, wire.png(9, 8001))),
        wire.show(CHAT, wire.image_block(CHAT, kind="jpeg")),
        say(CHAT, image=True) * 21,
        say(CHAT) + respond(CHAT, Call("a", "dock.look")),
        say(CHAT) + respond(CHAT, A) + results(CHAT, (A, "")),
    ],
)
def test_the_upgrade_knows_what_is_verbatim_in_its_own_format_and_limited_in_another(log, history):
    assert may_render_otherwise(as_stored(history, CHAT))
    assert turnlog.repair(history, CHAT).messages[: len(history)] == history


def test_a_declined_call_that_release_1_issued_and_ran_is_told_as_text(target):
    blocks = [*respond(ANTHROPIC, A)[0]["content"], {"type": "fallback"}, *respond(ANTHROPIC, B)[0]["content"]]
    answer = Stored(ANTHROPIC, jsonio.dumps(message(ANTHROPIC, "assistant", blocks)), 2)
    slots = [Slot(c.id, c.id, c.name, "function", None, ANTHROPIC, 2, position) for position, c in enumerate((A, B))]
    outputs = [
        Output(slot, Stored(ANTHROPIC, jsonio.dumps(results(ANTHROPIC, (call, f"Ran {call.id}."))[0]), 5))
        for slot, call in zip(slots, (A, B), strict=True)
    ]
    renderer = get_format(target).renderer(None)
    renderer.feed(Step("user", 1, [Stored(ANTHROPIC, jsonio.dumps(say(ANTHROPIC)[0]), 1)]))
    renderer.feed(Step("model", 2, [answer], slots, outputs))
    messages = [jsonio.loads(data) for data in renderer.result().messages]
    assert turnlog.check(messages, target).ok
    assert "which is not shown:\\nRan call_a." in dumped(messages)
    assert "Ran call_b." in dumped(messages)
