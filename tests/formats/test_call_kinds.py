import pytest

import turnlog
from tests.formats import wire
from tests.formats.judges import assert_accepted, assert_shaped
from tests.formats.rules import assert_prefix
from tests.formats.samples import CALL_KINDS, EXIT, SAMPLES, SCREEN
from tests.formats.wire import ANTHROPIC, BEDROCK, RESPONSES, Call, dumped

CLOSED_BY = {
    "function": {"type": "function_call_output", "call_id": "c1"},
    "custom": {"type": "custom_tool_call_output", "call_id": "c2"},
    "shell": {"type": "shell_call_output", "call_id": "c3"},
    "patch": {"type": "apply_patch_call_output", "status": "failed"},
    "computer": {"type": "computer_call_output", "call_id": "c5"},
    "approval": {"type": "mcp_approval_response", "approval_request_id": "mcpr_6", "approve": False},
    "tool_search": {"type": "tool_search_output", "execution": "client", "tools": []},
    "video": {"type": "video_metadata_call_output", "call_id": "c8"},
    "local_shell": {"type": "local_shell_call_output", "id": "c9", "call_id": "c9"},
}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}


@pytest.mark.parametrize("kind", CALL_KINDS)
def test_each_kind_of_call_is_aborted_with_its_own_item(log, kind):
    history = [*wire.say(RESPONSES), CALL_KINDS[kind]]
    log.abort(log.append(history, RESPONSES).open_calls[0].key, "hanging")
    messages = log.transcript(RESPONSES).messages
    assert messages[2].items() >= CLOSED_BY[kind].items()
    assert "may have run" in dumped(messages[2:])
    assert "acknowledged_safety_checks" not in messages[2]
    assert turnlog.repair(history).messages == messages
    assert turnlog.check(messages).ok
    if kind == "local_shell":
        del messages[2]["call_id"]  # the API's spec requires it, and the SDK's type does not have it
    assert_shaped(RESPONSES, messages)
    for target in set(wire.FORMATS) - {RESPONSES}:
        assert_accepted(target, log.transcript(target).messages)


@pytest.mark.parametrize(
    ("kind", "output", "expected"),
    [
        ("shell", "a.txt", {"output": [EXIT]}),
        ("shell", [EXIT], {"output": [EXIT]}),
        ("patch", "Applied.", {"status": "completed", "output": "Applied."}),
        ("computer", SCREEN, {"output": SCREEN}),
        ("computer", SCREEN["image_url"], {"output": SCREEN}),
        ("approval", True, {"approve": True}),
        ("approval", {"approve": False, "reason": "No."}, {"approve": False, "reason": "No."}),
        ("custom", [wire.image_block(RESPONSES)], {"output": [wire.image_block(RESPONSES)]}),
    ],
)
def test_a_bare_output_takes_the_shape_of_its_call(log, kind, output, expected):
    log.record_output(log.append([CALL_KINDS[kind]], RESPONSES).open_calls[0].key, output)
    messages = log.transcript(RESPONSES).messages
    assert_shaped(RESPONSES, messages)
    assert messages[-1].items() >= expected.items()
    assert log.append(messages[-1:], RESPONSES).outputs == ["duplicate"]


def test_text_never_passes_for_an_approval(log):
    log.append([CALL_KINDS["approval"]], RESPONSES)
    with pytest.raises(turnlog.InvalidRequest, match="true, false"):
        log.record_output("mcpr_6", "no")
    assert log.call("mcpr_6").state == "issued"


def test_an_output_of_the_wrong_kind_is_rewritten(log):
    history = [CALL_KINDS["custom"], *wire.results(RESPONSES, (Call("c2"), "1"))]
    log.append(history, RESPONSES)
    expected = [history[0], {"type": "custom_tool_call_output", "call_id": "c2", "output": "1"}]
    assert log.transcript(RESPONSES).messages == turnlog.repair(history).messages == expected


def test_an_abort_repeats_the_toolset_name(log):
    log.append(SAMPLES[ANTHROPIC][:2], ANTHROPIC)
    for id in "ab":
        log.abort(id, "cancelled")
    assert [block.get("toolset_name") for block in log.transcript(ANTHROPIC).messages[-1]["content"]] == [
        "browser",
        None,
    ]


@pytest.mark.parametrize("declared", ["by the provider", "by the caller"])
def test_a_background_call_blocks_nothing_and_its_output_stands_where_it_arrives(log, target, declared):
    native = declared == "by the provider"
    call = CALL_KINDS["function"] | ({"async": True} if native else {})
    assert not log.append([*wire.say(RESPONSES), call], RESPONSES, detached=[] if native else ["c1"]).open_calls
    assert log.call("c1").state == "detached"
    seen = [log.transcript(target).messages]
    for messages in (wire.answer(RESPONSES), wire.say(RESPONSES), wire.results(RESPONSES, (Call("c1"), "Exported."))):
        log.append(messages, RESPONSES)
        seen.append(log.transcript(target).messages)
        assert_accepted(target, seen[-1])
        assert_prefix(target, *seen[-2:])
    assert "Exported." in dumped(seen[-1][-1])
    assert ("background" in dumped(seen[-1])) != (native and target == RESPONSES)


def test_a_running_result_detaches_its_call(log):
    log.append(SAMPLES[ANTHROPIC][:3], ANTHROPIC)
    assert log.call("b").state == "detached"
    log.append(wire.answer(ANTHROPIC), ANTHROPIC)
    log.record_output("b", "Exported.")
    assert log.transcript(ANTHROPIC).messages[-1:] == wire.results(ANTHROPIC, (Call("b"), "Exported."))


def test_a_dead_server_tool_leaves_by_one_event_with_the_thinking_after_it(log):
    first, second = (wire.reasoning_block(ANTHROPIC, thought) for thought in ("first", "second"))
    text = wire.text_block(ANTHROPIC, "Searching.")
    history = [*wire.say(ANTHROPIC), wire.message(ANTHROPIC, "assistant", [first, SEARCH, second, text])]
    log.append(history, ANTHROPIC)
    assert (log.call("srvtoolu_1").state, log.transcript(ANTHROPIC).messages) == ("detached", history)
    for _ in range(2):
        log.append(wire.say(ANTHROPIC, "Never mind."), ANTHROPIC)
    transcript = log.transcript(ANTHROPIC)
    assert (transcript.epoch, transcript.messages[1]["content"]) == (1, [first, text])
    assert [omission.kind for omission in transcript.omitted] == ["hosted_tool", "reasoning"]
    assert [event.type for event in log.events()].count("ToolCallAborted") == 1
    assert turnlog.repair(history + wire.say(ANTHROPIC, "Never mind.") * 2).messages == transcript.messages


@pytest.mark.parametrize("blocks", [[[FOUND, SEARCH]], [[FOUND], [SEARCH]], [[SEARCH, FOUND], [SEARCH, FOUND]]])
def test_a_server_tools_result_counts_only_once_and_after_its_call(blocks):
    history = [*wire.say(ANTHROPIC), *(wire.message(ANTHROPIC, "assistant", b) for b in blocks), *wire.say(ANTHROPIC)]
    repaired = turnlog.repair(history).messages
    assert_accepted(ANTHROPIC, repaired)
    assert dumped(repaired).count("[Earlier tool output]") == 1


def test_a_server_tool_goes_when_its_result_is_rewound(log):
    version = log.append([*wire.say(ANTHROPIC), wire.message(ANTHROPIC, "assistant", [SEARCH])], ANTHROPIC).version
    log.append([wire.message(ANTHROPIC, "assistant", [FOUND])], ANTHROPIC)
    log.rewind(version)
    log.append(wire.say(ANTHROPIC), ANTHROPIC)
    assert log.transcript(ANTHROPIC).messages == wire.say(ANTHROPIC) * 2


def test_a_server_tool_goes_when_its_response_overtakes_user_text(log):
    seen = log.append(wire.say(ANTHROPIC), ANTHROPIC).version
    log.append(wire.say(ANTHROPIC, "Never mind."), ANTHROPIC)
    log.append([wire.message(ANTHROPIC, "assistant", [SEARCH])], ANTHROPIC, based_on=seen)
    assert log.transcript(ANTHROPIC).messages == wire.say(ANTHROPIC) + wire.say(ANTHROPIC, "Never mind.")


@pytest.mark.parametrize("format", [ANTHROPIC, BEDROCK])
def test_a_server_tool_goes_when_a_system_message_arrives(log, format, target):
    use = {"toolUse": {"toolUseId": "srvtoolu_1", "name": "web_search", "input": {}, "type": "server_tool_use"}}
    blocks = [wire.text_block(format, "Searching."), SEARCH if format == ANTHROPIC else use]
    log.append([*wire.say(format), wire.message(format, "assistant", blocks)], format)
    assert log.transcript(target).epoch == 0
    for _ in range(2):
        log.append(wire.say(format, "Be brief.", "system"), format)
    transcript = log.transcript(target)
    assert (transcript.epoch, log.call("srvtoolu_1").state) == (1, "aborted")
    assert [word in dumped(transcript.messages) for word in ("Searching.", "Be brief.", "srvtoolu_1")] == [1, 1, 0]
    assert [omission.kind for omission in transcript.omitted] == ["hosted_tool"]
    assert turnlog.check(transcript.messages, target).ok


@pytest.mark.parametrize("declared", ["by the provider", "by the caller", "by a running result"])
def test_a_detached_call_is_aborted_at_the_end_and_its_real_output_comes_late(log, target, declared):
    if declared == "by a running result":
        log.append([*wire.say(ANTHROPIC), *wire.respond(ANTHROPIC, Call("c1")), *running("Begun.")], ANTHROPIC)
    else:
        call = CALL_KINDS["function"] | ({"async": True} if declared == "by the provider" else {})
        log.append([*wire.say(RESPONSES), call], RESPONSES, detached=[] if "async" in call else ["c1"])
    log.append(wire.answer(target), target)
    before = log.transcript(target)
    assert log.abort("c1", "cancelled").state == "aborted"
    aborted = log.transcript(target)
    assert log.record_output("c1", "Exported.").status == "late"
    late = log.transcript(target)
    assert "was cancelled" in dumped(aborted.messages[-1])
    assert "[Late tool output]" in dumped(late.messages[-1])
    for earlier, later in [(before, aborted), (aborted, late)]:
        assert later.epoch == 0
        assert_prefix(target, earlier.messages, later.messages)
        assert_accepted(target, later.messages)


def test_each_interim_output_stands_where_it_arrives_and_leaves_the_call_detached(log, target):
    log.append([*wire.say(ANTHROPIC), *wire.respond(ANTHROPIC, Call("c1"))], ANTHROPIC)
    seen, states = [[]], []
    for text, last in [("A third.", False), ("Two thirds.", False), ("All.", True)]:
        log.append(wire.results(ANTHROPIC, (Call("c1"), text)) if last else running(text), ANTHROPIC)
        states.append(log.call("c1").state)
        seen.append(log.transcript(target).messages)
        assert text in dumped(seen[-1][-1])
        assert_prefix(target, *seen[-2:])
        assert_accepted(target, seen[-1])
        assert turnlog.check(seen[-1], target).ok
        log.append(wire.answer(ANTHROPIC), ANTHROPIC)
    assert states == ["detached", "detached", "answered"]


def running(text):
    result = {"type": "tool_result", "tool_use_id": "c1", "content": text, "status": "running"}
    return [wire.message(ANTHROPIC, "user", [result])]
