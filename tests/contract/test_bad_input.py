import json
from decimal import Decimal

import pytest
from anthropic.types import TextBlock
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel

import turnlog
from tests.support.chat import CHAT, calls, output, sendable, user


def nested(levels):
    value = "core"
    for _ in range(levels):
        value = [value]
    return value


def circle():
    loop = []
    loop.append(loop)
    return loop


def test_odd_but_valid_json_comes_back_exactly(chat):
    history = [
        {"zebra": 1, "role": "user", "content": "NUL \x00, \u2028 and 😀", "apple": None},
        user() | {"huge": 10**40, "negative": -(2**63) - 1, "float": 1.0, "tiny": 5e-324},
        user() | {"_type_": "uuid_hex", "_data_": {"_type_": "nonsense", "_data_": 1}},
        user() | {"deep": nested(127)},
        calls("a", name="nul\x00", arguments='{ "b":1,\n"a": 100000000000000000000000000001 }'),
        output("a", "\x00"),
    ]
    for count, message in enumerate(history, start=1):
        if not chat.append([message], CHAT).open_calls:
            assert json.dumps(sendable(chat)) == json.dumps(history[:count])
    assert json.loads(chat.transcript(CHAT).messages_json) == history
    assert json.dumps([e.data["message"] for e in chat.events() if "message" in e.data]) == json.dumps(history)
    assert chat.call("a").parse_arguments() == {"b": 1, "a": 10**29 + 1}


def test_an_output_of_megabytes_comes_back_exactly(chat):
    text = 'é\x00"\n' * 600_000
    chat.append([user(), calls("a")], CHAT)
    chat.record_output("a", text)
    assert chat.record_output("a", text).status == "duplicate"
    assert sendable(chat)[-1]["content"] == text


def test_an_output_may_be_any_json(chat):
    values = {"a": None, "b": 10**30, "c": {"_type_": "x", "_data_": [True]}, "d": []}
    chat.append([user(), calls(*values)], CHAT)
    for id, value in values.items():
        chat.record_output(id, value)
    assert [json.loads(message["content"]) for message in sendable(chat)[2:]] == list(values.values())


def test_a_model_as_an_output_keeps_its_defaults(chat):
    class Refund(BaseModel):
        amount: Decimal
        status: str = "pending"
        error: str | None = None
        note: str | None = None

    refund = Refund(amount=Decimal("1.50"), error=None)
    stored = {"amount": "1.50", "status": "pending", "error": None}
    chat.append([user(), calls("a", "b", "c")], CHAT)
    chat.record_output("a", refund, idempotency_key="k")
    chat.report_attempt("b", output={"refunds": [refund]})
    chat.record_output("c", [TextBlock(type="text", text="Done.")])
    a, b, c = (message["content"] for message in sendable(chat)[2:])
    assert (json.loads(a), json.loads(b)) == (stored, {"refunds": [stored]})
    assert c == [{"type": "text", "text": "Done."}]


def test_a_refusal_speaks_of_the_request_and_not_of_pydantic(chat):
    with pytest.raises(turnlog.InvalidRequest, match="waiting: Input should be a valid list"):
        chat.append([user(), calls("a")], CHAT, waiting="a")
    with pytest.raises(turnlog.InvalidRequest, match="request: the own_turn scope needs"):
        chat.repair("own_turn")


def test_a_wait_that_is_no_number_is_refused(chat):
    with pytest.raises(turnlog.InvalidRequest, match="wait_seconds"), chat.turn(on_busy="wait", wait_seconds=None):
        pass


def test_a_lone_surrogate_is_stored_and_replaced_only_when_rendered(chat):
    history = [user("cut \ud83d"), calls("a", name="n\ud83d", arguments='{"q": "\ud83d"}')]
    [call] = chat.append(history, CHAT, idempotency_key="k").open_calls
    assert call.arguments == '{"q": "\ud83d"}'
    assert chat.append(history, CHAT, idempotency_key="k").open_calls == [call]
    chat.record_output("a", "\udc00")
    assert [e.data["message"] for e in chat.events() if "message" in e.data] == [*history, output("a", "\udc00")]
    first, _, last = sendable(chat)
    assert (first, last) == (user("cut \ufffd"), output("a", "\ufffd"))
    assert "\ufffd" in json.dumps(sendable(chat)[1], ensure_ascii=False).encode().decode()


def test_an_sdk_s_message_is_stored_as_the_wire_had_it(chat):
    wire = calls("a") | {"reasoning_content": "Hm."}
    chat.append((message for message in [user(), ChatCompletionMessage.model_validate(wire), output("a")]), CHAT)
    assert sendable(chat)[1] == wire


def test_the_caller_s_objects_and_the_store_s_are_never_shared(chat):
    message = user() | {"tags": ["kept"]}
    chat.append([message], CHAT)
    message["tags"].append("changed")
    sendable(chat)[0]["tags"].append("changed")
    assert sendable(chat)[0]["tags"] == ["kept"]


@pytest.mark.parametrize("id", [".", "..", "a/b/../c", "100% ?#&", "'; DROP TABLE x; --", " ", "😀" * 200])
def test_any_printable_text_is_an_id(store, id):
    chat = store.conversation(id)
    chat.append([user(), calls(id)], CHAT, response_id=id)
    assert chat.record_output(id, "ok", response_id=id).status == "recorded"
    assert [found.id for found in store.conversations().conversations] == [id]


def adding(*messages, **options):
    return lambda chat: chat.append([user(), *messages], CHAT, **options)


REFUSALS = [
    (adding({"role": "wizard", "content": "x"}), turnlog.InvalidMessage, r"messages\[1\].*wizard"),
    (adding("Hello."), turnlog.InvalidMessage, "object"),
    (adding({"role": "tool", "content": "x"}), turnlog.InvalidMessage, "tool_call_id"),
    (adding(output("nobody")), turnlog.UnknownCall, "nobody"),
    (adding(output("done", "other")), turnlog.AlreadyAnswered, "another output"),
    (adding(user() | {"n": float("nan")}), turnlog.InvalidRequest, "nan"),
    (adding(user() | {"n": [10**30, float("inf")]}), turnlog.InvalidRequest, "JSON"),
    (adding(ChatCompletionMessage(role="assistant", content="x", n=float("nan"))), turnlog.InvalidRequest, "nan"),
    (adding(user() | {"n": object()}), turnlog.InvalidRequest, "object"),
    (adding(user() | {"n": circle()}), turnlog.InvalidRequest, "Circular|deep"),
    (adding(user() | {"n": nested(128)}), turnlog.LimitExceeded, "128"),
    (adding(user() | {"n": nested(20_000)}), turnlog.LimitExceeded, "deep"),
    (adding(*[user()] * 1000), turnlog.LimitExceeded, "1000"),
    (adding(calls("x" * 201)), turnlog.LimitExceeded, "200"),
    (adding(calls("x\x00")), turnlog.InvalidRequest, "control character"),
    (adding(response_id="r\n"), turnlog.InvalidRequest, "control character"),
    (adding(expected_version=1), turnlog.VersionConflict, "expected_version 1"),
    (adding(expected_version=10**30), turnlog.InvalidRequest, "expected_version"),
    (adding(calls("x"), based_on=99), turnlog.InvalidRequest, "based_on"),
    (adding(calls("x"), waiting=["y"]), turnlog.InvalidRequest, "'y'"),
    (adding(calls("x"), waiting=["x"], detached=["x"]), turnlog.InvalidRequest, "both"),
    (lambda chat: chat.append([], CHAT), turnlog.InvalidRequest, "messages"),
    (lambda chat: chat.append(user(), CHAT), turnlog.InvalidRequest, "list"),
    (lambda chat: chat.append([user()], "openai"), turnlog.InvalidRequest, "openai-chat"),
    (lambda chat: chat.record_output("open", {"n": float("nan")}), turnlog.InvalidRequest, "nan"),
    (lambda chat: chat.record_output("open", nested(129)), turnlog.LimitExceeded, "128"),
    (lambda chat: chat.record_output("tc_999999999999999_00000000", "x"), turnlog.UnknownCall, "tc_9"),
    (lambda chat: chat.abort("open", "bored"), turnlog.InvalidRequest, "cancelled"),
    (lambda chat: chat.turn(lease_seconds=0.5).__enter__(), turnlog.InvalidRequest, "lease_seconds"),
    (lambda chat: chat.turn(resume="turn_1_00000000").__enter__(), turnlog.UnknownTurn, "turn_1"),
]


def test_a_refusal_names_its_cause_and_writes_nothing(chat):
    chat.append([user(), calls("done", "open"), output("done")], CHAT)
    before = chat.events()
    for act, error, cause in REFUSALS:
        with pytest.raises(error, match=cause):
            act(chat)
        assert chat.events() == before, cause


def test_a_refused_first_write_creates_no_conversation(store):
    with pytest.raises(turnlog.UnknownCall):
        store.conversation("new").append([user(), output("a")], CHAT)
    for id in ("", "x" * 201, "nul\x00", "cut\ud83d", 42):
        with pytest.raises(turnlog.InvalidRequest, match="conversation id"):
            store.conversation(id).append([user()], CHAT)
    assert store.conversations().conversations == []


def test_the_limits_can_be_set(sqlite_db):
    with sqlite_db.connect(limits=turnlog.Limits(max_bytes=500, max_messages=2)) as store:
        chat = store.conversation("small")
        chat.append([user(), calls("a")], CHAT)
        with pytest.raises(turnlog.TooLarge, match="500"):
            chat.record_output("a", "x" * 501)
        with pytest.raises(turnlog.TooLarge, match="500"):
            chat.append([user("x" * 250)] * 2, CHAT)
        with pytest.raises(turnlog.LimitExceeded, match="is 2"):
            chat.append([user()] * 3, CHAT)
