"""Frameworks' own histories: what is particular to each shape."""

import json
import subprocess
import sys
from decimal import Decimal

import pytest
from langchain_core import messages as lc
from langchain_openai import ChatOpenAI
from pydantic_ai import Agent
from pydantic_ai import messages as pm
from pydantic_ai.models.function import FunctionModel

import turnlog
from tests.doctor.shapes import HANGING, HELD, SAVED, ai_sdk, ai_sdk_ui, errors, langchain_objects, pydantic_objects
from tests.support.chat import assert_sendable
from tests.support.commands import save
from tests.support.commands import turnlog as command

UNKNOWN = "The outcome is unknown"
IMAGE = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}


@pytest.mark.parametrize("way", HELD)
def test_a_hanging_call_is_found_without_naming_the_shape_and_closed_in_it(way):
    name, write, read = HELD[way]
    report = turnlog.repair(write(HANGING))
    assert (report.format, [code for code, *_ in errors(report)]) == (name, ["unanswered_call"])
    *before, (kind, call_id, text), after = read(report.messages)
    assert ([*before, after], kind, call_id) == (HANGING, "output", "a") and UNKNOWN in text


@pytest.mark.parametrize("way", HELD)
def test_a_final_call_is_allowed_only_if_asked_and_only_at_the_end(way):
    write = HELD[way][1]
    history = write(HANGING[:2])
    assert not turnlog.check(history).ok
    assert turnlog.repair(history, allow_final_call=True).messages == history
    assert not turnlog.check(write(HANGING), allow_final_call=True).ok
    half_answered = [HANGING[0], ("model", "Both.", ["a", "b"]), ("output", "a", "31")]
    assert not turnlog.check(write(half_answered), allow_final_call=True).ok


@pytest.mark.parametrize("way", HELD)
def test_a_lone_surrogate_is_replaced(way):
    name, write, read = HELD[way]
    report = turnlog.repair(write([("user", "Cut \ud83c")] if way != "pydantic-ai" else [("user", "Cut")]), name)
    if way == "pydantic-ai":  # its own writer refuses one
        report.messages[0]["parts"][0]["content"] += " \ud83c"
        report = turnlog.repair(report.messages)
    assert [code for code, *_ in errors(report)] == ["lone_surrogate"]
    assert list(read(report.messages)) == [("user", "Cut \ufffd")]


@pytest.mark.parametrize("way", SAVED)
def test_a_file_is_mended_in_its_own_shape_and_layout(tmp_path, way):
    name, write, _ = SAVED[way]
    file = save(tmp_path / "h.jsonl", *write(HANGING))
    checked = command("check", file)
    assert checked.status == 1 and f"{name})" in checked.text
    repaired = command("repair", file)
    assert repaired.lines == turnlog.repair(write(HANGING)).messages
    assert repaired.data.splitlines()[0] == file.read_bytes().splitlines()[0]
    assert command("repair", stdin=repaired.data).data == repaired.data


@pytest.mark.parametrize("way", [way for way in SAVED if way != "ai-sdk-ui"])  # there the name is the part's type
def test_a_call_without_a_name_is_given_one(way):
    report = turnlog.repair(json.loads(json.dumps(SAVED[way][1](HANGING)).replace('"count"', '""')))
    assert sorted(code for code, *_ in errors(report)) == ["illegal_name", "unanswered_call"]
    assert turnlog.check(report.messages).ok


def test_checking_json_imports_no_framework(tmp_path):
    file = save(tmp_path / "all.jsonl", *({"messages": write(HANGING)} for _, write, _ in SAVED.values()))
    program = "import sys; sys.modules.update(langchain_core=None, pydantic_ai=None)\n"
    program += "from turnlog.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "repair", file], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and done.stdout.count(UNKNOWN) == len(SAVED)


def test_a_shape_takes_no_profile():
    with pytest.raises(turnlog.InvalidRequest, match="langchain has no profiles"):
        turnlog.check(langchain_objects(HANGING), profile="mistral")


def sent_by_langchain(messages):
    model = ChatOpenAI(model="m", api_key="fake", base_url="http://127.0.0.1:9")
    return model._get_request_payload(messages)["messages"]


def test_langchain_sends_an_invalid_call_too_so_it_gets_an_output():
    response = lc.AIMessage("", invalid_tool_calls=[{"id": "a", "name": "count", "args": '{"dock":', "error": "cut"}])
    messages = turnlog.repair([lc.HumanMessage("Count."), response, lc.HumanMessage("Well?")]).messages
    assert messages[1] is response and (messages[2].status, messages[2].name) == ("error", "count")
    assert [message["role"] for message in sent_by_langchain(messages)] == ["user", "assistant", "tool", "user"]


def test_langchain_gets_a_new_id_in_every_place_that_repeats_the_call():
    calls = [{"id": "a", "name": "count", "args": {"dock": dock}} for dock in (1, 2)]
    blocks = [{"type": "tool_use", "id": "a", "name": "count", "input": call["args"]} for call in calls]
    raw = [{"id": "a", "type": "function", "function": {"name": "count", "arguments": "{}"}}] * 2
    response = lc.AIMessage(["Both.", *blocks], tool_calls=calls, additional_kwargs={"tool_calls": raw})
    outputs = [lc.ToolMessage(text, tool_call_id="a") for text in ("one", "two")]
    report = turnlog.repair([lc.HumanMessage("Count."), response, *outputs])
    _, mended, first, second = report.messages
    assert errors(report) == [("reused_id", 1, 1)] and first is outputs[0] and second.tool_call_id != "a"
    for listed in (mended.tool_calls, mended.content[1:], mended.additional_kwargs["tool_calls"]):
        assert [call["id"] for call in listed] == ["a", second.tool_call_id]
    assert_sendable(sent_by_langchain(report.messages))


def test_an_orphan_of_langchains_keeps_its_image_its_artifact_and_its_failure():
    artifact = object()
    orphan = lc.ToolMessage(["Blurred.", IMAGE], tool_call_id="a", artifact=artifact, status="error", id="t")
    (kept,) = turnlog.repair([orphan]).messages
    assert isinstance(kept, lc.HumanMessage) and "This error answers" in kept.text and "Blurred." in kept.text
    assert (kept.id, kept.content[1], kept.response_metadata["artifact"]) == ("t", IMAGE, artifact)


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        ({"role": "user", "content": "Hi."}, "convert_to_messages"),
        (("user", "Hi."), "a JSON object"),
        (lc.RemoveMessage("m0"), "the type 'remove'"),
        (lc.HumanMessage([{"type": "tool_result", "tool_use_id": "a", "content": "31"}]), "Make that a ToolMessage"),
        (pm.ModelRequest([]), "looks like a pydantic-ai message, but the messages before it are langchain"),
    ],
)
def test_what_does_not_belong_among_langchains_messages_is_refused(message, complaint):
    with pytest.raises(turnlog.InvalidMessage, match=rf"messages\[2\].*{complaint}"):
        turnlog.check([*langchain_objects(HANGING[:2]), message])


def test_pydantic_ai_runs_on_with_the_mended_history_and_keeps_the_callers_own_parts():
    history = pydantic_objects([HANGING[0], ("model", "Both.", ["a", "b"]), ("output", "b", Decimal("12.5"))])
    messages = turnlog.repair(history).messages
    assert messages[2].parts[1] is history[2].parts[0]
    seen = []

    def model(messages, info):
        seen.extend(messages[-1].parts)
        return pm.ModelResponse([pm.TextPart("Sorry.")])

    assert Agent(FunctionModel(model)).run_sync("Well?", message_history=messages).output == "Sorry."
    assert UNKNOWN in seen[0].content and [part.content for part in seen[1:]] == [Decimal("12.5"), "Well?"]


def test_pydantic_ais_other_parts_need_no_output_and_an_old_retry_prompt_is_one():
    history = SAVED["pydantic-ai"][1]([HANGING[0], ("model", "Both.", ["a", "b"]), ("output", "b", "12")])
    history[1]["parts"].append({"part_kind": "builtin-tool-call", "tool_name": "search", "tool_call_id": "s"})
    retry = {"part_kind": "retry-prompt", "tool_name": "count", "tool_call_id": "a", "content": "Which dock?"}
    history[2]["parts"] += [{"part_kind": "tool-availability-delta", "tools_added": ["weigh"]}, retry]
    assert turnlog.check(history).findings == []
    history[2]["parts"].insert(0, {"part_kind": "user-prompt", "content": "Hurry."})
    report = turnlog.repair(history)
    assert errors(report) == [("misplaced_output", 2, 1), ("misplaced_output", 2, 3)]
    assert turnlog.check(report.messages).ok and len(report.messages[2]["parts"]) == 4


def test_the_ai_sdk_runs_an_approved_call_only_if_the_approval_is_last():
    history = ai_sdk([HANGING[0], ("model", "Both.", ["a", "b"])])
    history[1]["content"].append({"type": "tool-approval-request", "approvalId": "p", "toolCallId": "a"})
    approval = {"type": "tool-approval-response", "approvalId": "p", "approved": True}
    history.append({"role": "tool", "content": [approval]})
    report = turnlog.repair(history)
    assert errors(report) == [("unanswered_call", 1, 2)]
    assert [part.get("toolCallId") for part in report.messages[-1]["content"]] == [None, "b"]
    assert len(errors(turnlog.check([*history, {"role": "user", "content": "Well?"}]))) == 2


def test_the_ai_sdks_calls_that_the_provider_runs_need_no_output_and_version_4_gets_its_own_result():
    history = ai_sdk(HANGING)
    call = history[1]["content"][1]
    call["args"] = call.pop("input")
    (result,) = turnlog.repair(history).messages[2]["content"]
    assert result["isError"] and UNKNOWN in result["result"] and "output" not in result
    call["providerExecuted"] = True
    assert turnlog.check(history).findings == []


@pytest.mark.parametrize(
    ("given", "at_the_end", "before_a_prompt"),
    [
        ({"state": "input-streaming"}, "input-streaming", "input-streaming"),
        ({"state": "input-available", "providerExecuted": True}, "input-available", "input-available"),
        ({"type": "dynamic-tool", "toolName": "count"}, "output-error", "output-error"),
        ({"state": "approval-requested", "approval": {"id": "p"}}, "output-error", "output-error"),
        (
            {"state": "approval-responded", "approval": {"id": "p", "approved": True}},
            "approval-responded",
            "output-error",
        ),
        (
            {"state": "approval-responded", "approval": {"id": "p", "approved": False}},
            "approval-responded",
            "output-denied",
        ),
    ],
)
def test_each_state_of_a_ui_part_ends_as_the_ai_sdk_can_send_it(given, at_the_end, before_a_prompt):
    history = ai_sdk_ui(HANGING)
    history[1]["parts"][2] |= given
    history[1]["parts"][:0] = others = [{"type": "data-status", "data": 1}, {"type": "reasoning", "text": "Hm."}]
    for messages, state in ((history[:2], at_the_end), (history, before_a_prompt)):
        *rest, part = turnlog.repair(messages).messages[1]["parts"]
        assert (part["state"], rest[:2]) == (state, others)
        assert ("approval" in part) == ("approved" in given.get("approval", {}))


def test_a_body_around_a_shape_keeps_its_other_fields():
    body = {"system": "Cut \ud83c", "values": {"messages": lc.messages_to_dict(langchain_objects(HANGING)), "step": 3}}
    (mended,) = command("repair", stdin=json.dumps(body).encode()).lines
    assert (mended["system"], mended["values"]["step"], len(mended["values"]["messages"])) == ("Cut \ufffd", 3, 4)
