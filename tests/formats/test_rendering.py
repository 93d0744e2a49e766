import base64
import json

import pytest

import turnlog
from tests.formats import wire
from tests.formats.judges import assert_accepted, assert_mistral_accepts, assert_shaped
from tests.formats.rules import assert_prefix, assert_valid, blocks_of, faults
from tests.formats.samples import SAMPLES
from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, GEMINI, PIXEL, RESPONSES, Call, dumped

A, B = Call("call_a"), Call("call_b", "weigh")


def test_a_valid_history_comes_back_byte_for_byte(chat, format):
    assert not chat.append(SAMPLES[format], format).open_calls
    transcript = chat.transcript(format)
    assert (json.dumps(transcript.messages), transcript.omitted) == (json.dumps(SAMPLES[format]), [])
    report = turnlog.repair(SAMPLES[format])
    assert (report.format, faults(report), report.messages) == (format, [], SAMPLES[format])


def test_every_shape_renders_as_something_that_the_targets_sdk_accepts(log, format, target):
    log.append(SAMPLES[format], format)
    transcript = log.transcript(target)
    if format != target:
        assert_accepted(target, transcript.messages, transcript.system)
        assert "reasoning" in {omission.kind for omission in transcript.omitted}
        assert PIXEL in dumped(transcript.messages)
    assert turnlog.check(transcript.messages, target).ok


def test_text_images_system_text_calls_and_outputs_carry_over(log, format, target):
    def conversation(format):
        exchange = wire.respond(format, A, B, text="Checking.") + wire.results(format, (A, "Nine."), (B, "Ten."))
        return wire.say(format, "Look.", image=True) + exchange

    log.append(wire.say(format, "Be brief.", "system") + conversation(format), format)
    transcript, expected = log.transcript(target), conversation(target)
    if (format, target) == (
        RESPONSES,
        CHAT,
    ):  # the text was an item of its own, which could be sent before the calls came
        expected[1:2] = wire.answer(CHAT, "Checking.") + wire.respond(CHAT, A, B)
    if target in (CHAT, RESPONSES):
        expected = wire.say(target, "Be brief.", "system") + expected
    else:
        assert "Be brief." in dumped(transcript.system)
    rendered = dumped(transcript.messages).replace("skip_thought_signature_validator", wire.SIGNATURE)
    assert json.loads(rendered.replace('\\":9', '\\": 9')) == expected
    assert_accepted(target, transcript.messages, transcript.system)
    assert [omission.kind for omission in transcript.omitted] == ["reasoning"] * (format == GEMINI != target)


def test_an_abort_and_then_the_user_has_each_providers_own_shape(log, format, target):
    log.append(wire.say(format) + wire.respond(format, A), format)
    log.abort("call_a", "cancelled")
    log.append(wire.say(format, "Well?"), format)
    messages = log.transcript(target).messages
    assert_accepted(target, messages)
    assert len(messages) == (3 if target in (ANTHROPIC, BEDROCK) else 4)
    flag = {ANTHROPIC: '"is_error": true', GEMINI: '{"error": "This', BEDROCK: '"status": "error"'}.get(target, "This")
    assert flag in dumped(messages[2])
    assert "may have run" in dumped(messages[2])


def test_a_late_output_is_a_notice_at_the_end(log, format, target):
    log.append(wire.say(format) + wire.respond(format, A), format)
    log.abort("call_a", "hanging")
    log.append(wire.answer(format), format)
    before = log.transcript(target).messages
    assert log.append(wire.results(format, (A, "Nine.")), format).outputs == ["late"]
    after = log.transcript(target).messages
    assert_accepted(target, after)
    assert after[:-1] == before
    assert "[Late tool output]" in dumped(after[-1])
    assert "Nine." in dumped(after[-1])


def test_a_bare_output_is_the_same_as_that_output_in_a_message_of_any_format(log, format, target):
    log.append(wire.say(format) + wire.respond(format, A), format)
    log.record_output("call_a", "Nine.")
    assert log.append(wire.results(target, (A, "Nine.")), target).outputs == ["duplicate"]
    with pytest.raises(turnlog.AlreadyAnswered):
        log.append(wire.results(target, (A, "Ten.")), target)


@pytest.mark.parametrize("output", [{"rows": [1]}, [1, 2], [{"type": "row"}], 7, None, "", {"$ref": "#/a"}])
@pytest.mark.parametrize("is_error", [False, True])
def test_any_json_can_be_an_output(log, format, output, is_error):
    log.append(wire.say(format) + wire.respond(format, A), format)
    log.record_output("call_a", output, is_error=is_error)
    assert log.record_output("call_a", output, is_error=is_error).status == "duplicate"
    for target in wire.FORMATS:
        assert_accepted(target, log.transcript(target).messages)
    assert '"$ref":' not in dumped(log.transcript(GEMINI).messages)


def test_gemini_outputs_without_ids_go_by_name_and_render_in_call_order(log):
    calls = [Call("", "oven"), Call("", "timer"), Call("", "oven")]
    log.append(wire.say(GEMINI) + wire.respond(GEMINI, *calls), GEMINI)
    for call, text in [(calls[1], "two"), (calls[0], "one"), (calls[2], "three")]:
        log.append(wire.results(GEMINI, (call, text)), GEMINI)
    assert log.transcript(GEMINI).messages[2:] == wire.results(
        GEMINI, *zip(calls, ["one", "two", "three"], strict=True)
    )


def test_ids_change_only_where_the_target_forces_it_and_alike_in_every_conversation(new_chat):
    def ids(target, key):
        chat = new_chat()
        for id in ("functions.f:0", "call_0", "call_0", "x" * 70):
            chat.append(wire.say(CHAT) + wire.respond(CHAT, Call(id)) + wire.results(CHAT, (Call(id), "ok")), CHAT)
        return [piece.partition('"')[0] for piece in dumped(chat.transcript(target).messages).split(f'"{key}": "')[1:]]

    assert ids(CHAT, "tool_call_id") == ["functions.f:0", "call_0", "call_0", "x" * 70]
    for target, key, first in [(ANTHROPIC, "tool_use_id", "functions_f_0"), (BEDROCK, "toolUseId", "functions.f:0")]:
        rendered = list(dict.fromkeys(ids(target, key)))
        assert (rendered[:2], len(rendered)) == ([first, "call_0"], 4)
        assert ids(target, key) == ids(target, key)


def test_what_cannot_carry_over_is_listed_with_its_version(chat):
    link = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    chat.append([{"role": "user", "content": [link]}, *SAMPLES[ANTHROPIC][1:]], ANTHROPIC)
    transcript = chat.transcript(BEDROCK)
    kinds = [(omission.version, omission.kind) for omission in transcript.omitted]
    assert kinds[:4] == [(1, "media"), (2, "reasoning"), (2, "reasoning"), (2, "hosted_tool")]
    assert "left out" in dumped(transcript.messages[0])
    assert "a.png" in dumped(chat.transcript(GEMINI).messages[0])


def test_a_pdf_carries_over(log, target):
    source = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0="}
    log.append([{"role": "user", "content": [{"type": "document", "source": source}]}], ANTHROPIC)
    messages = log.transcript(target).messages
    assert_accepted(target, messages)
    assert "JVBERi0=" in dumped(messages)


def test_system_text_in_mid_conversation_never_changes_what_was_sent(log, target):
    log.append(wire.say(CHAT, "Be brief.", "system") + wire.turn(CHAT, 0), CHAT)
    before = log.transcript(target)
    log.append(wire.say(CHAT, "Be kind.", "system") + wire.say(CHAT), CHAT)
    after = log.transcript(target)
    assert_accepted(target, after.messages, after.system)
    assert_prefix(target, before.messages, after.messages)
    assert after.system == before.system
    assert "Be kind." in dumped(after.messages)


def test_anthropic_keeps_its_own_system_message_after_a_user_turn(log):
    history = wire.say(ANTHROPIC) + wire.say(ANTHROPIC, "Be kind.", "system") + wire.answer(ANTHROPIC)
    log.append(history, ANTHROPIC)
    assert log.transcript(ANTHROPIC).messages == history


def test_sdk_objects_are_stored_as_wire_json(log):
    from anthropic.types import Message
    from google.genai.types import Content

    reply = wire.respond(ANTHROPIC, A)[0]
    usage = {"input_tokens": 1, "output_tokens": 1}
    whole = Message.model_validate(reply | {"id": "msg_1", "type": "message", "model": "any", "usage": usage})
    log.append([*wire.say(ANTHROPIC), whole], ANTHROPIC)
    log.append([Content.model_validate(wire.results(GEMINI, (A, "Nine."))[0])], GEMINI)
    assert log.transcript(ANTHROPIC).messages[1:] == [reply, *wire.results(ANTHROPIC, (A, "Nine."))]
    assert turnlog.repair([*wire.say(ANTHROPIC), {"role": "assistant", "content": whole.content}]).messages[1] == reply


def test_boto3s_bytes_make_the_round_trip(chat):
    history = turnlog.for_boto3(SAMPLES[BEDROCK])
    assert history[0]["content"][1]["image"]["source"]["bytes"] == base64.b64decode(PIXEL)
    assert history[1]["content"][3]["toolUse"]["input"]["bytes"] == "raw"
    assert turnlog.repair(history).messages == history
    chat.append(history, BEDROCK)
    assert turnlog.for_boto3(chat.transcript(BEDROCK).messages) == history


def test_mistral_accepts_every_format_under_its_profile(log, format):
    log.append([m for m in SAMPLES[format] if "hologram" not in dumped(m) or format != CHAT], format)
    log.append(wire.say(format) + wire.respond(format, A, text="Checking.") + wire.results(format, (A, "9")), format)
    log.append(wire.say(CHAT, "Be kind.", "system") + wire.say(CHAT), CHAT)
    assert_mistral_accepts(log.transcript(CHAT, profile="mistral").messages)
    with pytest.raises(Exception, match=r"call|extra|role|tag"):
        assert_mistral_accepts(log.transcript(CHAT).messages)


def test_deepseek_gets_reasoning_on_tool_turns_and_groq_gets_none(log):
    log.append(wire.turn(ANTHROPIC, 0), ANTHROPIC)
    log.append(SAMPLES[CHAT][1:5], CHAT)
    deepseek = log.transcript(CHAT, profile="deepseek").messages
    assert [m["reasoning_content"] for m in deepseek if m["role"] == "assistant"] == ["", "", "Both at once."]
    groq = log.transcript(CHAT, profile="groq")
    assert "reasoning_content" not in dumped(groq.messages)
    assert groq.omitted[-1].kind == "reasoning"


def test_kimi_gets_ids_of_its_own_shape(log):
    log.append(wire.turn(CHAT, 0) + wire.turn(CHAT, 1), CHAT)
    ids = [m["tool_call_id"] for m in log.transcript(CHAT, profile="kimi").messages if m["role"] == "tool"]
    assert ids == ["functions.look_up:0", "functions.look_up:1"]


def test_claude_on_bedrock_gets_anthropics_ids_and_only_signed_reasoning(log):
    call = Call("functions.f:0")
    (response,) = wire.respond(BEDROCK, call, thought="unsigned")
    del response["content"][0]["reasoningContent"]["reasoningText"]["signature"]
    history = [*wire.say(BEDROCK), response, *wire.results(BEDROCK, (call, "9"))]
    log.append(history, BEDROCK)
    assert log.transcript(BEDROCK).messages == history
    assert log.transcript(BEDROCK, profile="claude").messages[1:2] == wire.respond(BEDROCK, Call("functions_f_0"))


def test_llama_on_bedrock_gets_no_status_and_nothing_beside_results(log):
    log.append(wire.say(BEDROCK) + wire.respond(BEDROCK, A), BEDROCK)
    log.abort("call_a", "cancelled")
    log.append(wire.say(BEDROCK, "Well?"), BEDROCK)
    messages = log.transcript(BEDROCK, profile="llama").messages
    assert_accepted(BEDROCK, messages)
    assert [len(message["content"]) for message in messages] == [1] * 5
    assert "status" not in dumped(messages)


def test_gemini_3_gets_a_stand_in_for_a_lost_signature(log):
    history = wire.turn(GEMINI, 0)
    del history[1]["parts"][1]["thoughtSignature"]
    log.append(history, GEMINI)
    assert log.transcript(GEMINI).messages == history
    signed = log.transcript(GEMINI, profile="gemini-3").messages
    assert_shaped(GEMINI, signed)
    assert blocks_of(signed)[2][1]["thoughtSignature"] == "skip_thought_signature_validator"


def test_an_unknown_profile_is_refused_with_those_that_exist(log):
    log.append(wire.say(CHAT), CHAT)
    with pytest.raises(turnlog.InvalidRequest, match="mistral, deepseek"):
        log.transcript(CHAT, profile="mistrel")


def test_a_message_in_another_format_is_refused_and_not_stored_as_text(log, format, target):
    if format != target:
        with pytest.raises(turnlog.InvalidMessage):
            log.append(wire.turn(format, 0), target)


def test_the_judges_can_fail(format):
    with pytest.raises(AssertionError):
        assert_valid(format, wire.say(format) + wire.respond(format, A) + wire.say(format))
    with pytest.raises((AssertionError, ValueError)):
        assert_shaped(format, [wire.say(format)[0] | {"surplus": 1}])


@pytest.mark.parametrize("profile", [None, "deepseek", "mistral"])
def test_a_frameworks_own_form_of_a_message_stays_in_the_log_and_out_of_the_transcript(new_chat, profile):
    plain = [*wire.say(CHAT, "Be brief.", "system"), *wire.turn(CHAT, 0)]
    expected = new_chat()
    expected.append(plain, CHAT)
    for at in range(len(plain)):
        history = [m | {"turnlog": {"framework": "any"}} if index == at else m for index, m in enumerate(plain)]
        chat = new_chat()
        chat.append(history, CHAT)
        transcript = chat.transcript(CHAT, profile=profile)
        assert (transcript.messages, transcript.omitted) == (expected.transcript(CHAT, profile=profile).messages, [])
        assert [event.data["message"] for event in chat.events() if "message" in event.data] == history
        assert turnlog.repair(history).messages == history


def test_that_field_stays_out_of_the_transcript_in_every_format(chat, format):
    plain = wire.turn(format, 0)
    chat.append([message | {"turnlog": {"framework": "any"}} for message in plain], format)
    assert chat.transcript(format).messages == plain


PASSAGES = {"source": "shelf-9", "title": "Stock", "content": [{"type": "text", "text": "Grüße"}]}
FILE = "R3LDvMOfZQ=="  # the same word


@pytest.mark.parametrize(
    ("format", "block"),
    [
        (ANTHROPIC, {"type": "search_result", **PASSAGES}),
        (ANTHROPIC, {"type": "document", "source": {"type": "content", "content": PASSAGES["content"]}}),
        (BEDROCK, {"searchResult": PASSAGES | {"content": [{"text": "Grüße"}]}}),
        (BEDROCK, {"guardContent": {"text": {"text": "Grüße"}}}),
        (BEDROCK, {"document": {"format": "md", "name": "note", "source": {"bytes": FILE}}}),
        (GEMINI, {"inlineData": {"mimeType": "text/plain", "data": FILE}}),
        (RESPONSES, {"type": "input_file", "filename": "a.csv", "file_data": f"data:text/csv;base64,{FILE}"}),
    ],
)
def test_text_in_any_wrapping_carries_over(log, format, block):
    message = wire.message(format, "user", [block, wire.text_block(format, "Read it.")])
    log.append([message], format)
    assert log.transcript(format).messages[0] == message
    for target in set(wire.FORMATS) - {format}:
        transcript = log.transcript(target)
        assert ("Grüße" in dumped(transcript.messages), transcript.omitted) == (True, [])


def test_one_pdf_sent_again_gets_another_name_on_bedrock(log):
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": FILE}}
    asked = [wire.message(ANTHROPIC, "user", [pdf, pdf]), *wire.respond(ANTHROPIC, Call("a"))]
    log.append(asked + wire.results(ANTHROPIC, (Call("a"), [pdf])), ANTHROPIC)
    first, _, last = log.transcript(BEDROCK).messages
    blocks = first["content"][:2] + last["content"][0]["toolResult"]["content"]
    assert len({block["document"]["name"] for block in blocks}) == 3


@pytest.mark.parametrize(("target", "profile"), [(ANTHROPIC, None), (CHAT, "deepseek")])
def test_an_output_in_the_old_function_role_does_not_pass_for_the_users_words(log, target, profile):
    log.append([{"role": "function", "name": "count", "content": "31 crates"}], CHAT)
    text = dumped(log.transcript(target, profile=profile).messages)
    assert text.index("[Earlier tool output] This output answers count") < text.index("31 crates")
