import pytest

from tests.formats import wire
from tests.formats.wire import ANTHROPIC, CHAT, FORMATS, Call
from tests.projections.transcript.script import Script
from turnlog.domain import events as ev
from turnlog.projections.transcript.timeline import Timeline

A, B = Call("a", "first_tool"), Call("b", "second_tool")
every_format = pytest.mark.parametrize("format", FORMATS)
every_target = pytest.mark.parametrize("target", FORMATS)


def settle(log, call, text):
    fields = {"ran": True, "digest": "", "label": "[Settled]", "actor": "test"}
    return log.append(wire.results(log.format, (call, text)), output=ev.CallSettled, **fields)


def turns(format, count):
    log = Script(format)
    return log, [log.append(wire.turn(format, n)) for n in range(count)]


@every_format
def test_a_settlement_is_a_labelled_notice_at_the_end(format):
    log, _ = turns(format, 1)
    settle(log, Call("call_0"), "Charged.")
    assert log.shows("Charged.", "[Settled]", "Answer 0.") == ["Answer 0.", "[Settled]", "Charged."]


@every_format
@every_target
def test_a_message_and_an_output_are_replaced_or_left_out(format, target):
    log, (_, answer) = turns(format, 2)
    output = wire.results(format, (Call("call_1"), "Harmless."))[0]
    log.replace({1: wire.say(format, "Other.")[0], answer - 1: output, answer: None})
    texts = "Question 0.", "Other.", "Output 1.", "Harmless.", "Answer 1."
    assert log.shows(*texts, target=target) == ["Other.", "Harmless."]


@every_format
@every_target
def test_a_call_and_its_output_leave_together(format, target):
    log = Script(format)
    log.append(wire.say(format))
    response = log.append(wire.respond(format, A, thought="t"))
    log.replace({response: None})  # while the call is open
    log.append(wire.results(format, (A, "One.")))
    settle(log, A, "Charged.")
    assert log.read(target) == log.read(target)[:1]

    log.append(wire.respond(format, Call("c", "third_tool"), B))
    output = log.append(wire.results(format, (Call("c", "third_tool"), "Three."), (B, "Two.")))
    log.replace({output: None})
    texts = "first_tool", "second_tool", "third_tool", "One.", "Two.", "Three."
    assert log.shows(*texts, target=target) == ["third_tool", "Three."]
    log.replace({output - 1: None})
    assert log.shows(*texts, target=target) == []


@every_format
def test_a_replaced_call_keeps_its_output_and_an_empty_message_takes_it_along(format):
    log = Script(format)
    log.append(wire.say(format))
    response = log.append(wire.respond(format, A._replace(arguments={"card": "4111"})))
    log.replace({response: wire.respond(format, A._replace(arguments={"card": "hidden"}))[0]})
    log.append(wire.results(format, (A, "Paid.")))
    assert log.shows("4111", "hidden", "Paid.") == ["hidden", "Paid."]
    log.replace({response: wire.message(format, "assistant", [])})
    assert log.read() == wire.say(format)


def test_a_replacement_may_change_the_role():
    log = Script(CHAT)
    log.append(wire.say(CHAT, "Be brief.", "system") + wire.turn(CHAT, 0) + wire.turn(CHAT, 1))
    log.replace({1: wire.say(CHAT, "Be brief.")[0]}, "rejected")
    assert log.read(ANTHROPIC)[0]["content"][0]["text"] == "Be brief."
    assert log.read(last_turns=1) == wire.turn(CHAT, 1)


@pytest.mark.parametrize("edit", ["replace", "redact"])
def test_changed_text_voids_the_signed_reasoning_after_it(edit):
    log, (first, _) = turns(ANTHROPIC, 2)
    if edit == "replace":
        log.replace({first + 1: wire.say(ANTHROPIC, "Other.")[0]})
    else:
        log.emit(ev.Redacted, receipt_id="receipt", versions=(first + 1,), actor="test")
    log.append(wire.turn(ANTHROPIC, 2))
    assert log.shows("thought0", "thought1", "thought2") == ["thought0", "thought2"]


def test_a_rewind_does_not_bring_back_reasoning_that_a_redaction_voided():
    log, (first,) = turns(ANTHROPIC, 1)
    log.emit(ev.Redacted, receipt_id="receipt", versions=(1,), actor="test")
    log.rewind(first)
    assert log.shows("thought0", "Answer 0.") == ["Answer 0."]


@pytest.mark.parametrize(("cause", "shown"), [("rejected", ["Answer 0."]), ("withheld", [])])
def test_a_rewind_undoes_a_rejection_but_not_what_was_withheld(cause, shown):
    log, (answer,) = turns(CHAT, 1)
    log.replace({answer: None}, cause)
    assert log.shows("Answer 0.") == []
    log.rewind(answer)
    assert log.shows("Answer 0.") == shown


@pytest.mark.parametrize(("restores", "shown"), [(True, [0, 1]), (False, [0])])
def test_a_rewind_to_an_abandoned_branch_restores_it_unless_it_is_of_format_1(restores, shown):
    log, (first, second) = turns(CHAT, 2)
    log.rewind(first)
    log.append(wire.turn(CHAT, 2))
    log.rewind(second, restores)
    assert log.read() == [message for n in shown for message in wire.turn(CHAT, n)]


def test_a_restored_branch_has_its_edits_and_the_outputs_that_came_while_it_was_abandoned():
    log, (first, _) = turns(CHAT, 2)
    compacted = log.emit(ev.Compacted, through=first, summary="Summed up.", label="[Summary]", actor="test")
    log.rewind(first)
    settle(log, Call("call_1"), "Charged.")
    texts = "Answer 0.", "Summed up.", "Answer 1.", "Charged."
    assert log.shows(*texts) == ["Answer 0."]
    log.rewind(compacted)
    assert log.shows(*texts) == ["Summed up.", "Answer 1.", "Charged."]


def test_a_turns_own_input_stands_before_input_that_it_has_not_read():
    log, (read,) = turns(CHAT, 1)
    log.append(wire.say(CHAT, "Unread."))
    log.append(wire.say(CHAT, "Own."), based_on=read)
    log.append(wire.say(CHAT, "Again."), based_on=read)
    log.append(wire.answer(CHAT, "Reply."), based_on=read)
    assert log.shows("Unread.", "Own.", "Again.", "Reply.") == ["Own.", "Again.", "Reply.", "Unread."]


def test_a_notice_begins_no_turn():
    log, _ = turns(CHAT, 2)
    log.append(wire.say(CHAT, "[Stopped.]"), notice=True)
    log.append(wire.answer(CHAT, "Reply."))
    assert log.shows("Question 0.", "Question 1.", "[Stopped.]", last_turns=1) == ["Question 1.", "[Stopped.]"]


@pytest.mark.parametrize("window", [{"last_turns": 1}, {"max_tokens": 1}])
class TestWhatNoModelHasSeen:
    def test_a_notice_stays_for_the_whole_of_the_turn_after_it(self, window):
        log, _ = turns(CHAT, 2)
        settle(log, Call("call_0"), "Charged.")
        log.append(wire.say(CHAT, "Next."))
        assert log.shows("Answer 1.", "Charged.", "Next.", **window) == ["Charged.", "Next."]
        log.append(wire.respond(CHAT, A) + wire.results(CHAT, (A, "One.")))
        assert log.shows("Answer 1.", "Charged.", "Next.", **window) == ["Charged.", "Next."]

    def test_a_background_result_among_other_outputs_stays(self, window):
        log = Script(CHAT)
        log.append(wire.say(CHAT, "Oldest.") + wire.respond(CHAT, A), detached=["a"])
        log.append(wire.say(CHAT) + wire.respond(CHAT, B) + wire.results(CHAT, (A, "Charged."), (B, "Two.")))
        log.append(wire.say(CHAT, "Next."))
        assert log.shows("Oldest.", "Charged.", **window) == ["Charged."]

    def test_input_stays_that_only_a_partial_answer_follows(self, window):
        log, _ = turns(CHAT, 1)
        log.append(wire.say(CHAT, "Came meanwhile."))
        log.append(wire.answer(CHAT, "Half an ans"), partial=True)
        log.append(wire.say(CHAT, "Be brief.", "system") + wire.say(CHAT, "Next."))
        assert log.shows("Answer 0.", "Came meanwhile.", **window) == ["Came meanwhile."]


def test_the_end_of_a_log_folds_whatever_its_edits_name():
    log, (first, second) = turns(CHAT, 2)
    log.emit(ev.OutputsShortened, through=2, max_characters=3, actor="test")
    log.replace({1: None, 2: wire.respond(CHAT, Call("call_0"))[0], first - 1: None})
    log.emit(ev.Compacted, through=1, summary="Summed up.", label="[Summary]", actor="test")
    settle(log, Call("call_0"), "Charged.")
    log.rewind(second)
    last = log.append(wire.say(CHAT))
    assert {Timeline(log.events[start:]).steps()[-1].version for start in range(last)} == {last}
