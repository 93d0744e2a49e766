"""Nothing is misread: a shape that turnlog does not read is refused by name, and options say what a file cannot."""

import json

import pytest

import turnlog
from tests.doctor.shapes import HANGING, SAVED, errors
from tests.formats import wire
from tests.support.chat import answer, calls, output, user
from tests.support.commands import save
from tests.support.commands import turnlog as command
from turnlog.doctor.files.histories import read_document
from turnlog.doctor.files.source import Source
from turnlog.doctor.shapes import SHAPES
from turnlog.formats import FORMATS

VALUES = [{"role": "user", "content": [{"type": "text", "value": "Hi."}]}]
UNREAD = {
    "Codex": [{"type": "session_meta", "payload": {"id": "1"}}, {"type": "response_item", "payload": user()}],
    "ShareGPT": [{"conversations": [{"from": "human", "value": "Hi."}], "tools": "[]"}],
    "ShareGPT training": [{"messages": [{"from": "human", "value": "Hi."}]}],
    "LLaMA-Factory": [{"messages": VALUES}],
    "LLaMA-Factory training": [{"messages": [user(), {"role": "observation", "content": "31"}]}],
    "Alpaca": [{"instruction": "Add.", "input": "1 and 1", "output": "2"}],
    "a map from ids": [{"chat-1": [user()], "chat-2": {"messages": [user()]}}],
    "under the key 'traj'. Name that key with --history-key": [{"reward": 1, "traj": [user()]}],
    "ChatGPT": [[{"title": "Crates", "mapping": {}, "current_node": "1"}]],
    "claude.ai": [[{"uuid": "1", "chat_messages": [{"sender": "human", "text": "Hi."}]}]],
    "AI SDK 4": [user(), answer() | {"toolInvocations": [{"state": "call", "toolCallId": "a"}]}],
    "stream-json": [{"type": "user", "message": user(), "parent_tool_use_id": None}],
    "OpenTelemetry": [{"role": "user", "parts": [{"type": "text", "content": "Hi."}]}],
    "Google ADK": [{"author": "user", "content": {"role": "user", "parts": [{"text": "Hi."}]}}],
    "wraps each message": [{"time": 1, "message": user()}],
    "Haystack": [user(), {"role": "assistant", "content": [{"tool_call": {"tool_name": "count", "id": "a"}}]}],
    "type toolCall": [user(), {"role": "assistant", "content": [{"type": "toolCall", "id": "a", "name": "count"}]}],
    "JavaScript SDK": [user(), answer() | {"toolCalls": [{"id": "a"}]}],
}


@pytest.mark.parametrize("name", UNREAD)
def test_an_unread_shape_is_refused_by_name_whichever_format_is_named(tmp_path, name):
    file = save(tmp_path / "h.jsonl", *UNREAD[name])
    done = command("repair", file)
    assert (done.status, done.data) == (2, b"") and name in done.errors
    document = read_document(Source(file.read_bytes()))
    for format in (*FORMATS, *SHAPES):
        with pytest.raises(turnlog.InvalidMessage, match=name):
            turnlog.check(document.histories[0].messages, format)


@pytest.mark.parametrize("format", [None, *FORMATS, *SHAPES])
def test_objects_that_only_have_a_type_are_in_no_format(format):
    with pytest.raises(turnlog.InvalidMessage):
        turnlog.check([{"type": "TextMessage", "source": "user", "content": "Hi."}], format)


@pytest.mark.parametrize("way", SAVED)
def test_a_frameworks_history_is_not_read_as_another_format(way):
    name, write, _ = SAVED[way]
    for format in {*FORMATS, *SHAPES} - {name}:
        with pytest.raises(turnlog.InvalidMessage, match=f"Leave the format out, or name {name}"):
            turnlog.check(write(HANGING), format)


@pytest.mark.parametrize("way", SAVED)
def test_append_refuses_a_frameworks_history_and_stores_nothing(sqlite_db, way):
    history = [message for message in SAVED[way][1](HANGING) if message.get("type") != "summary"]
    with sqlite_db.connect() as store:
        for format in FORMATS:
            with pytest.raises(turnlog.InvalidMessage):
                store.conversation("c").append(history, format)
        with pytest.raises(turnlog.InvalidMessage, match=r"it looks like .* `turnlog import`"):
            store.conversation("c").append(history, "openai-responses")
        assert store.conversations().conversations == []


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("format", FORMATS)
def test_a_providers_history_is_not_read_as_a_frameworks(format, shape):
    with pytest.raises(turnlog.InvalidMessage):
        turnlog.check(wire.turn(format, 0), shape)


def test_an_unknown_part_beside_known_ones_passes():
    history = [{"role": "user", "content": [{"type": "text", "text": "See."}, {"type": "hologram", "value": "x"}]}]
    assert turnlog.repair(history, "openai-chat").messages == history


@pytest.mark.parametrize(
    ("key", "wrap"),
    [
        ("traj", lambda history: [{"id": 7, "messages": "not these", "traj": history}]),
        ("run.log", lambda history: {"run": {"log": history}}),
        ("a.b", lambda history: {"a.b": {"messages": history}, "c": [calls("x")]}),
    ],
)
def test_a_key_names_the_history_and_the_rest_of_the_file_stays(key, wrap):
    broken = [user(), calls("a"), user()]
    done = command("repair", "--history-key", key, stdin=json.dumps(wrap(broken)).encode())
    assert done.lines == [wrap(turnlog.repair(broken).messages)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"traj": []}\n{"log": []}', "line 2, column 1: the value has no key 'traj'. Its keys are 'log'"),
        ('{"traj": "[]"}', "'traj' must be an array"),
        ("[[]]", "It has no keys"),
        ("[]", "no object"),
    ],
)
def test_a_key_that_holds_no_history_is_refused(text, complaint):
    done = command("check", "--history-key", "traj", stdin=text.encode())
    assert done.status == 2 and complaint in done.errors


@pytest.mark.parametrize("format", FORMATS)
def test_a_final_call_can_be_allowed_in_each_format(format):
    turn = wire.turn(format, 0)
    ends = next(end for end in range(len(turn), 0, -1) if "unanswered_call" in str(turnlog.check(turn[:end]).findings))
    history = turn[:ends]
    report = turnlog.repair(history, format, allow_final_call=True)
    assert (errors(report), report.messages) == ([], history)


def test_the_flag_allows_a_final_call_and_other_faults_are_still_mended(tmp_path):
    file = save(tmp_path / "h.jsonl", {"messages": [user(), calls("a"), user(), output("a"), calls("b")]})
    (body,) = command("repair", file, "--allow-final-call").lines
    assert body["messages"] == [user(), calls("a"), output("a"), user(), calls("b")]
