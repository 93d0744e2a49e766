import json
import re
import subprocess
import sys
import tracemalloc
from typing import get_args

import httpx
import pytest

import turnlog
from tests.formats import wire
from tests.formats.judges import assert_accepted
from tests.formats.wire import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    GEMINI,
    RESPONSES,
    WITH_IDS,
    Call,
    dumped,
    respond,
    results,
    say,
)
from tests.support.paths import ROOT
from turnlog.doctor import detect_format
from turnlog.doctor.shapes import SHAPES
from turnlog.formats.findings import Code
from turnlog.services.operations.doctor import ShapeName

A, B = Call("call_a"), Call("call_b", "weigh")
PLACEHOLDER = "No result was recorded for this call."


def mended(format, history, *codes):
    """Repair a history that has these errors, and hold the result to the provider's rules."""
    report = turnlog.repair(history, format)
    errors = {finding.code for finding in report.findings if finding.severity == "error"}
    assert errors - ({"split_turn"} if "split_turn" not in codes else set()) == set(codes)
    assert not report.ok
    assert turnlog.check(history, format).findings == report.findings
    assert_accepted(format, report.messages)
    assert turnlog.check(report.messages, format).ok
    return report.messages


def warnings(history, **options):
    report = turnlog.repair(history, **options)
    assert (report.ok, report.messages) == (True, history)
    return [finding.code for finding in report.findings]


def test_an_unanswered_call_gets_an_honest_output_and_keeps_its_reasoning(format):
    start = say(format) + respond(format, A, thought="t")
    repaired = mended(format, start + say(format, "Well?"), "unanswered_call")
    assert repaired[: len(start)] == start
    assert "outcome is unknown" in dumped(repaired[len(start)])
    assert "Well?" in dumped(repaired[-1])


def test_a_finding_says_where_the_fault_is(format):
    history = say(format) + respond(format, A, B, text="Both.") + results(format, (A, "Nine."))
    (finding,) = turnlog.check(history).findings
    assert (finding.index, finding.block) == {CHAT: (1, 1), RESPONSES: (3, None)}.get(format, (1, 2))
    assert "call_b" in finding.detail
    assert "waiting" in finding.detail


def test_gemini_calls_without_ids_pair_by_name():
    oven, timer = Call("", "oven"), Call("", "timer")
    history = say(GEMINI) + respond(GEMINI, oven, timer) + results(GEMINI, (timer, "Nine."))
    first, second = mended(GEMINI, history, "unanswered_call")[2]["parts"]
    assert (list(first["functionResponse"]["response"]), second) == (["error"], history[2]["parts"][0])


def test_a_real_output_is_moved_into_place(format):
    start, output, late = say(format) + respond(format, A), results(format, (A, "Nine.")), say(format, "In kilos.")
    for history in (start + late + output, start[:1] + output + start[1:] + late):
        repaired = mended(format, history, "misplaced_output")
        assert "unknown" not in dumped(repaired)
        assert format == BEDROCK or repaired == start + output + late


@pytest.mark.parametrize("format", [ANTHROPIC, GEMINI, BEDROCK])
def test_split_outputs_are_joined_and_come_first(format):
    start, whole = say(format) + respond(format, A, B), results(format, (A, "1"), (B, "2"))
    assert (
        mended(format, start + results(format, (A, "1")) + results(format, (B, "2")), "split_output") == start + whole
    )
    mixed = wire.message(
        format, "user", [wire.text_block(format, "Here."), *whole[0].get("parts", whole[0].get("content"))]
    )
    assert "Here." in dumped(mended(format, [*start, mixed], "misplaced_output")[-1])


def test_an_orphan_stays_as_labelled_text(format):
    repaired = mended(format, results(format, (A, "Nine.")) + wire.answer(format) + say(format), "orphan_output")
    assert re.search(r"\[Earlier tool output\].*Nine\.", dumped(repaired[0]))
    assert len(repaired) == 3


def test_an_orphan_keeps_parts_that_are_not_text():
    content = [wire.image_block(ANTHROPIC), {"type": "hologram", "depth": 417}]
    for kept, mark in ((content[:1], '"type": "image"'), (content, "417")):
        assert mark in dumped(mended(ANTHROPIC, results(ANTHROPIC, (A, kept)), "orphan_output"))


@pytest.mark.parametrize("outputs", [(PLACEHOLDER, "Nine."), ("Nine.", PLACEHOLDER), ("Nine.", "Nine.")])
def test_of_two_outputs_the_real_one_stays(format, outputs):
    start = say(format) + respond(format, A)
    history = start + results(format, (A, outputs[0])) + results(format, (A, outputs[1]))
    assert mended(format, history, "duplicate_output") == start + results(format, (A, "Nine."))


def test_a_second_real_output_stays_as_text(format):
    history = say(format) + respond(format, A) + results(format, (A, "Nine.")) + results(format, (A, "Ten."))
    assert re.search(r"Nine\..*\[Further tool output\].*Ten\.", dumped(mended(format, history, "duplicate_output")))


def test_a_copy_of_a_call_goes(format):
    sound = say(format) + respond(format, A) + results(format, (A, "Nine."))
    assert mended(format, sound[:2] + sound[1:], "duplicate_call") == sound
    assert mended(format, say(format) + respond(format, A, A) + sound[2:], "duplicate_call") == sound


def test_two_calls_under_one_id_each_keep_their_output(format):
    other = A._replace(arguments={"shelf": 10})
    history = say(format) + respond(format, A, other) + results(format, (A, "Nine."), (other, "Ten."))
    assert re.search(
        r"call_a.*call_\w{24}.*call_a.*Nine\..*call_\w{24}.*Ten\.", dumped(mended(format, history, "reused_id"))
    )


def test_an_id_of_an_earlier_turn_is_renamed_only_where_it_must_be(format):
    history = (say(format) + respond(format, A) + results(format, (A, "Nine.")) + wire.answer(format)) * 2
    if format in (CHAT, GEMINI):
        assert warnings(history) == ["reused_id"] * (format == CHAT)
    else:
        assert mended(format, history, "reused_id")[:5] == history[:5]


@pytest.mark.parametrize("format", WITH_IDS)
@pytest.mark.parametrize(("id", "code"), [("", "empty_id"), ("a\n" * 150, "illegal_id")])
def test_a_bad_id_is_replaced_on_both_sides(format, id, code):
    history = say(format) + respond(format, Call(id)) + results(format, (Call(id), "Nine."))
    assert "Nine." in dumped(mended(format, history, code)[2])


@pytest.mark.parametrize(("id", "code"), [("tools.look:0", "mismatched_id"), ("", "empty_id")])
def test_an_output_whose_id_was_spoilt_stays_the_real_answer(format, id, code):
    call = Call("tools_look_0")
    start = say(format) + respond(format, call)
    assert mended(format, start + results(format, (Call(id), "9")), code) == start + results(format, (call, "9"))


def test_ids_that_plainly_differ_are_not_paired(format):
    mended(format, say(format) + respond(format, A) + results(format, (B, "9")), "unanswered_call", "orphan_output")


def test_an_orphan_is_not_given_to_a_later_turns_call_whose_id_is_only_a_count(format):
    call = Call("call_0")
    history = results(format, (call, "9")) + wire.answer(format) + say(format) + respond(format, call)
    mended(format, history, "unanswered_call", "orphan_output")


def test_cut_off_arguments_are_kept_and_not_completed(format):
    history = say(format) + respond(format, Call("call_a", "save", '{"title": "Pallets", "body": "Stack the'))
    repaired = mended(format, history, "invalid_arguments", "unanswered_call")
    assert re.search("invalid_arguments.*Stack the", dumped(repaired[1]))
    assert "cut off" in dumped(repaired[2])


@pytest.mark.parametrize("format", [RESPONSES, ANTHROPIC, BEDROCK])
def test_stranded_reasoning_goes(format):
    start = say(format) + wire.answer(format) + say(format)
    assert mended(format, start + respond(format, thought="t"), "stranded_reasoning") == start


@pytest.mark.parametrize("format", [ANTHROPIC, BEDROCK])
def test_reasoning_that_was_cut_before_its_signature_goes(format):
    blocks = [wire.reasoning_block(format, "The way is", signature=""), wire.text_block(format, "North.")]
    repaired = mended(format, [*say(format), wire.message(format, "assistant", blocks)], "unsigned_reasoning")
    assert repaired[1] == wire.message(format, "assistant", blocks[1:])


def test_anthropic_takes_a_responses_calls_in_neighbouring_messages():
    (whole,) = respond(ANTHROPIC, A, B)
    pieces = [wire.message(ANTHROPIC, "assistant", [block]) for block in whole["content"]]
    history = say(ANTHROPIC) + pieces + results(ANTHROPIC, (A, "1"), (B, "2"))
    report = turnlog.repair(history)
    assert [(finding.code, finding.severity) for finding in report.findings] == [("split_turn", "warning")]
    assert report.messages == history


@pytest.mark.parametrize("format", [GEMINI, BEDROCK])
def test_a_response_that_was_saved_block_by_block_is_put_together(format):
    (whole,) = respond(format, A, B, thought="t")
    pieces = [wire.message(format, "assistant", [block]) for block in whole.get("parts", whole.get("content"))]
    outputs = results(format, (A, "1"), (B, "2"))
    assert mended(format, say(format) + pieces + outputs, "split_turn") == [*say(format), whole, *outputs]


def test_empty_messages_are_mended(format):
    mended(format, [*say(format), wire.message(format, "assistant", [])], "empty_block")


def test_only_the_lone_half_of_a_surrogate_pair_is_replaced(format):
    start = say(format) + respond(format, A)
    repaired = mended(format, start + results(format, (A, "🌱 \ud83c[cut]")), "lone_surrogate")
    assert repaired == start + results(format, (A, "🌱 \ufffd[cut]"))


@pytest.mark.parametrize("format", [GEMINI, BEDROCK])
def test_a_history_that_begins_with_a_call_gets_a_labelled_user_turn(format):
    history = wire.turn(format, 0)[1:]
    first, *rest = mended(format, history, "missing_turn")
    assert ("No user message was recorded" in dumped(first), rest) == (True, history)


def test_faults_of_single_formats():
    mended(ANTHROPIC, say(ANTHROPIC, "Be brief.", "system") + say(ANTHROPIC), "misplaced_system")
    made_up = Call("call_a", "look up!")
    mended(BEDROCK, say(BEDROCK) + respond(BEDROCK, made_up) + results(BEDROCK, (made_up, "9")), "illegal_name")
    history = wire.turn(RESPONSES, 0)
    history[1]["status"], history[2]["id"] = None, "call_0"
    assert mended(RESPONSES, history, "refused_field", "illegal_id") == wire.turn(RESPONSES, 0)
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    history = [*say(ANTHROPIC), wire.message(ANTHROPIC, "assistant", [wire.text_block(ANTHROPIC, "On it."), search])]
    assert warnings(history) == []
    assert "tool" not in dumped(mended(ANTHROPIC, history + say(ANTHROPIC), "unfinished_hosted_call"))


def test_a_fault_that_depends_on_the_model_is_a_warning():
    history = wire.turn(GEMINI, 0)
    del history[1]["parts"][1]["thoughtSignature"]
    assert warnings(history) == ["missing_signature"]
    assert warnings(history + say(GEMINI), profile="gemini-3") == []
    report = turnlog.repair(history, profile="gemini-3")
    assert (report.ok, report.messages[1]["parts"][1]["thoughtSignature"]) == (True, "skip_thought_signature_validator")

    history = [respond(RESPONSES, A)[0] | {"id": "fc_1"}, *results(RESPONSES, (A, "9"))]
    assert warnings(history) == []
    assert warnings(history + wire.turn(RESPONSES, 0)) == ["missing_reasoning"]


def test_the_format_is_detected(format):
    assert detect_format(wire.turn(format, 0)) == format
    assert detect_format([]) == detect_format(say(CHAT) + wire.answer(CHAT)) == CHAT


@pytest.mark.parametrize(
    ("history", "cause", "index"),
    [
        (
            wire.turn(CHAT, 0) + wire.turn(ANTHROPIC, 0),
            r"messages\[5\] is anthropic, but messages\[1\] is openai-chat",
            5,
        ),
        (say(CHAT) + wire.answer(CHAT, ""), "ambiguous", 1),
        ([*say(CHAT), "Hello."], "a JSON object", 1),
        ([{"speaker": "me"}], "no known format", 0),
        ([*say(CHAT), {"role": "narrator", "content": "Hello."}], "narrator", 1),
        ([{"role": "user", "content": "Hello.", "score": float("nan")}], "nan", 0),
    ],
)
def test_an_ambiguous_or_unreadable_history_is_refused_with_the_cause(history, cause, index):
    with pytest.raises(turnlog.InvalidRequest, match=cause) as refusal:
        turnlog.check(history)
    assert refusal.value.fields["index"] == index


def test_the_doctor_is_served_over_http(serve, sqlite_db):
    history = say(ANTHROPIC, "\ud83c") + respond(ANTHROPIC, A)
    with httpx.Client(base_url=serve(sqlite_db), headers={"content-type": "application/json"}, trust_env=False) as http:
        checked, repaired, refused = (
            http.post(path, content=json.dumps({"messages": messages}))
            for path, messages in [("/v1/check", history), ("/v1/repair", history), ("/v1/check", [7])]
        )
    assert (checked.json()["format"], checked.json()["ok"]) == (ANTHROPIC, False)
    assert [finding["code"] for finding in checked.json()["findings"]] == ["lone_surrogate", "unanswered_call"]
    assert repaired.json() == checked.json() | {"messages": turnlog.repair(history).messages, "rejection_note": None}
    assert (refused.status_code, refused.json()["code"], refused.json()["index"]) == (422, "invalid_message", 0)


def test_the_routes_take_a_frameworks_shape_and_a_final_call(serve, sqlite_db):
    history = [
        {"type": "human", "content": "Count."},
        {"type": "ai", "content": "", "tool_calls": [{"id": "a", "name": "f"}]},
    ]
    with httpx.Client(base_url=serve(sqlite_db), trust_env=False) as http:
        repaired = http.post("/v1/repair", json={"messages": history, "format": "langchain"}).json()
        allowed = http.post("/v1/check", json={"messages": history, "allow_final_call": True}).json()
    assert (repaired["messages"][2]["tool_call_id"], allowed["ok"], allowed["format"]) == ("a", True, "langchain")
    assert get_args(ShapeName) == tuple(SHAPES)


def test_the_doctor_loads_neither_pydantic_nor_a_database():
    code = "import sys, turnlog; turnlog.check([]); print({'pydantic', 'sqlite3', 'psycopg'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


@pytest.mark.slow
def test_checking_takes_little_memory_beside_the_history(format):
    history = [message for n in range(1000) for message in wire.turn(format, n)] + results(format, (A, "An orphan."))
    turnlog.check(history[-9:])
    tracemalloc.start()
    try:
        turnlog.check(history)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * len(dumped(history))  # keeping a step for each message would take several times its size


def test_the_manual_lists_every_code():
    page = (ROOT / "docs/reference/doctor.md").read_text()
    assert set(re.findall(r"^\| `(\w+)` \| (?:error|warning)", page, re.MULTILINE)) == set(get_args(Code))
