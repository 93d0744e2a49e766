"""The slips of code that builds a history by hand, and histories that are in no provider's format."""

import pytest

import turnlog
from tests.formats import wire
from tests.formats.judges import assert_accepted
from tests.formats.rules import faults
from tests.formats.samples import CALL_KINDS, EXIT
from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, Call

CALL = Call("a")


def mended(history, format):
    report = turnlog.repair(history, format)
    assert_accepted(format, report.messages)
    assert faults(turnlog.repair(report.messages, format)) == []
    return report.messages, [
        (finding.code, finding.index) for finding in report.findings if finding.severity == "error"
    ]


@pytest.mark.parametrize("role", ["user", "assistant"])
@pytest.mark.parametrize("absent", [True, False])
def test_a_message_without_content_is_empty_and_does_not_hide_the_format(format, role, absent):
    hollow = {key: value for key, value in wire.message(format, role, None).items() if value or not absent}
    history = [*wire.turn(format, 0), hollow, *wire.turn(format, 1)]
    assert turnlog.check(history).format == format
    assert mended(history, format)[1] == [("empty_block", len(wire.turn(format, 0)))]


def test_a_message_of_another_format_is_never_taken_for_an_empty_one(format):
    with pytest.raises(turnlog.InvalidMessage):
        turnlog.repair(wire.say(CHAT if format == GEMINI else GEMINI), format)


@pytest.mark.parametrize(
    ("format", "block"),
    [(ANTHROPIC, {"type": "text", "text": None}), (GEMINI, {}), (GEMINI, {"text": None}), (BEDROCK, {})],
)
def test_a_block_that_holds_nothing_goes(format, block):
    history = [wire.message(format, "user", [block, wire.text_block(format, "Hello.")])]
    expected = [wire.message(format, "user", [wire.text_block(format, "Hello.")])]
    assert mended(history, format) == (expected, [("empty_block", 0)])


@pytest.mark.parametrize(("content", "text"), [({"n": 1}, '{"n":1}'), (42, "42"), (False, "false")])
def test_an_output_that_was_not_serialised_becomes_text(content, text):
    start = wire.say(CHAT) + wire.respond(CHAT, CALL)
    expected = start + wire.results(CHAT, (CALL, text))
    assert mended(start + wire.results(CHAT, (CALL, content)), CHAT) == (expected, [("invalid_output", 2)])


def test_an_image_in_a_tool_message_is_a_warning():
    history = wire.respond(CHAT, CALL) + wire.results(CHAT, (CALL, [wire.image_block(CHAT)]))
    report = turnlog.repair(history)
    assert (report.ok, report.messages, [f.code for f in report.findings]) == (True, history, ["invalid_output"])


def test_a_shell_output_that_is_text_gets_its_shape():
    output = {"type": "shell_call_output", "call_id": "c3", "output": "a.txt"}
    messages, found = mended([CALL_KINDS["shell"], output], RESPONSES)
    assert (messages[1], found) == (output | {"output": [EXIT]}, [("invalid_output", 1)])


@pytest.mark.parametrize("format", [ANTHROPIC, GEMINI])
def test_outputs_in_the_models_own_message_get_one_of_the_users(format):
    field = "parts" if format == GEMINI else "content"
    rest = [*wire.respond(format, CALL), *wire.results(format, (CALL, "9")), *wire.respond(format, text="Nine.")]
    fused = wire.message(format, "assistant", [block for message in rest for block in message[field]])
    assert mended([*wire.say(format), fused], format) == (wire.say(format) + rest, [("misplaced_output", 1)])


def test_an_output_that_names_its_calls_item_id_stays_the_real_answer():
    call = wire.respond(RESPONSES, CALL)[0] | {"id": "fc_7"}
    expected = [call, *wire.results(RESPONSES, (CALL, "9"))]
    history = [call, *wire.results(RESPONSES, (Call("fc_7"), "9"))]
    assert mended(history, RESPONSES) == (expected, [("mismatched_id", 1)])


@pytest.mark.parametrize(
    ("role", "given", "right"),
    [("user", "text", "input_text"), ("user", "output_text", "input_text"), ("assistant", "text", "output_text")],
)
def test_a_responses_text_part_gets_the_type_of_its_side(log, role, given, right):
    history = [{"role": role, "content": [{"type": given, "text": "Hello."}]}]
    log.append(history, RESPONSES)
    report = turnlog.repair(history, RESPONSES)
    assert (report.ok, report.messages[0]["content"][0]["type"]) == (False, right)
    assert log.transcript(RESPONSES).messages == report.messages


def test_bedrock_neighbours_of_one_role_are_a_warning_and_are_merged():
    report = turnlog.repair(wire.say(BEDROCK, "One.") + wire.say(BEDROCK, "Two."))
    assert (report.ok, [finding.code for finding in report.findings]) == (True, ["split_turn"])
    assert report.messages == [wire.message(BEDROCK, "user", [{"text": "One."}, {"text": "Two."}])]


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ([{"type": "user", "message": {"role": "user", "content": "Hi."}}], "wraps each message"),
        ([{"role": "assistant", "content": "On it.", "toolCalls": [{"id": "a"}]}], "toolCalls is an SDK's"),
        ([{"type": "function_call", "callId": "a", "name": "f", "arguments": "{}"}], "callId is an SDK's"),
        ([{"type": "item_reference", "id": "fc_1"}, *wire.results(RESPONSES, (CALL, "9"))], "OpenAI keeps"),
    ],
)
def test_a_history_whose_calls_cannot_be_seen_is_refused_and_not_called_sendable(history, cause):
    with pytest.raises(turnlog.InvalidMessage, match=cause):
        turnlog.check(history)


def test_an_applications_own_field_beside_the_wires_is_left_alone():
    history = [*wire.respond(CHAT, CALL), wire.results(CHAT, (CALL, "9"))[0] | {"toolCallId": "a"}]
    assert turnlog.repair(history).messages == history


def misfiled(format, call, text):
    """An output whose text stands under `result`."""
    field = {RESPONSES: "output", GEMINI: "response"}.get(format, "content")
    (message,) = wire.results(format, (call, text))
    holder = message if format in (CHAT, RESPONSES) else message["parts" if format == GEMINI else "content"][0]
    holder = holder.get("toolResult") or holder.get("functionResponse") or holder
    holder["result"] = holder.pop(field)
    return [message]


def test_an_output_under_the_wrong_key_is_moved(format):
    start = wire.say(format) + wire.respond(format, CALL)
    expected = start + wire.results(format, (CALL, "31 crates"))
    assert mended(start + misfiled(format, CALL, "31 crates"), format) == (expected, [("invalid_output", 2)])


def test_an_orphan_under_the_wrong_key_keeps_its_text(format):
    assert "31 crates" in str(mended(wire.say(format) + misfiled(format, CALL, "31 crates"), format)[0])


def test_an_output_under_the_wrong_key_reaches_every_format(log, format):
    log.append(wire.say(format) + wire.respond(format, CALL) + misfiled(format, CALL, "31 crates"), format)
    for target in wire.FORMATS:
        messages = log.transcript(target).messages
        assert_accepted(target, messages)
        assert "31 crates" in str(messages)


def test_records_in_place_of_bedrock_blocks_become_text():
    start = wire.say(BEDROCK) + wire.respond(BEDROCK, CALL)
    records = wire.message(BEDROCK, "user", [{"toolResult": {"toolUseId": "a", "content": [{"shelf": 9, "n": 31}]}}])
    expected = start + wire.results(BEDROCK, (CALL, '[{"shelf":9,"n":31}]'))
    assert mended([*start, records], BEDROCK) == (expected, [("invalid_output", 2)])


def test_a_call_without_a_name_is_given_one(log, format):
    def history(call):
        return wire.say(format) + wire.respond(format, call) + wire.results(format, (call, "No such tool."))

    messages, found = mended(history(Call("a", "")), format)
    assert messages == history(Call("a", "unnamed"))
    assert ("illegal_name", 1) in found
    log.append(history(Call("a", "")), format)
    for target in wire.FORMATS:
        assert "unnamed" in str(log.transcript(target).messages)


def test_ollamas_outputs_find_their_calls_by_name_and_order():
    calls = [{"type": "function", "function": {"name": name, "arguments": {}}} for name in ("weigh", "count", "weigh")]
    said = [("count", "31"), ("weigh", "4 kg"), ("weigh", "5 kg")]
    outputs = [{"role": "tool", "tool_name": name, "content": text} for name, text in said]
    response, *outputs = turnlog.repair([{"role": "assistant", "content": "", "tool_calls": calls}, *outputs]).messages
    assert turnlog.check([response, *outputs]).findings == []
    by_id = {output["tool_call_id"]: output["content"] for output in outputs}
    assert [by_id[call["id"]] for call in response["tool_calls"]] == ["4 kg", "31", "5 kg"]


def test_ollamas_images_are_listed_where_they_do_not_carry_over(log):
    log.append([{"role": "user", "content": "What is this?", "images": [wire.PIXEL]}], CHAT)
    assert [omission.kind for omission in log.transcript(ANTHROPIC).omitted] == ["unknown"]
