import pytest

from tests.formats import wire
from tests.formats.judges import assert_accepted
from tests.formats.rules import assert_valid
from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, RESPONSES, Call, dumped


@pytest.fixture
def versions(log, format):
    return [log.append(wire.turn(format, n, size=40), format).version for n in range(3)]


def test_a_window_keeps_whole_turns_with_their_reasoning(log, format, versions):
    turns = [wire.turn(format, n, size=40) for n in range(3)]
    assert log.transcript(format, last_turns=2).messages == turns[1] + turns[2]
    sizes = {len(log.transcript(format, max_tokens=tokens).messages) for tokens in range(1, 1200, 40)}
    assert sizes == {len(turns[0]) * count for count in (1, 2, 3)}


def test_a_window_is_valid_in_every_format_and_keeps_system_text(log, format, target):
    log.append(wire.say(format, "Be brief.", "system") + wire.turn(format, 0) + wire.turn(format, 1), format)
    transcript = log.transcript(target, last_turns=1)
    assert_accepted(target, transcript.messages, transcript.system)
    text = dumped([transcript.system, transcript.messages])
    assert ["Be brief." in text, "Output 0." in text, "Output 1." in text] == [True, False, True]


def test_text_that_shares_a_message_with_outputs_does_not_begin_a_window(log):
    history = wire.turn(ANTHROPIC, 1)
    history[2]["content"].append(wire.text_block(ANTHROPIC, "Go on."))
    log.append(wire.turn(ANTHROPIC, 0) + history, ANTHROPIC)
    assert log.transcript(ANTHROPIC, last_turns=1).messages == history


def test_a_background_output_whose_call_is_outside_the_window_becomes_text(log):
    call = wire.respond(RESPONSES, Call("bg"))[0] | {"async": True}
    log.append(
        [*wire.say(RESPONSES), call, *wire.say(RESPONSES), *wire.results(RESPONSES, (Call("bg"), "9"))], RESPONSES
    )
    messages = log.transcript(RESPONSES, last_turns=1).messages
    assert [message["role"] for message in messages] == ["user", "user"]


def test_a_summary_stands_in_for_old_turns(log, format, target, versions):
    log.compact("Two were answered.")
    transcript = log.transcript(target)
    assert_accepted(target, transcript.messages)
    text = dumped(transcript.messages)
    assert ["Two were answered." in text, "Output 1." in text, "Output 2." in text] == [True, False, True]


@pytest.mark.parametrize("format", [ANTHROPIC, BEDROCK])
def test_an_edit_voids_the_signed_reasoning_after_it_but_not_what_comes_later(log, format, versions):
    log.compact("Two were answered.")
    log.append(wire.turn(format, 3), format)
    transcript = log.transcript(format)
    assert ["thought2" in dumped(transcript.messages), "thought3" in dumped(transcript.messages)] == [False, True]
    assert [omission.kind for omission in transcript.omitted] == ["reasoning"]


def test_shortening_cuts_old_outputs(log, format, target, versions):
    assert log.shorten(400).epoch == 0  # no output's text is that long
    assert [log.shorten(9).epoch, log.shorten(9).epoch] == [1, 1]
    messages = log.transcript(target).messages
    assert_accepted(target, messages)
    assert [dumped(messages).count(f"Output {n}.") for n in range(3)] == [1, 1, 40]


def test_a_rewind_or_a_fork_at_any_version_is_valid(log, format):
    a, b = Call("a"), Call("b")
    exchange = wire.respond(format, a, b, text="Both.", thought="t") + wire.results(format, (a, "1"), (b, "2"))
    newest = log.append(wire.say(format) + exchange + wire.answer(format), format).version
    forks = [log.fork(f"{log.id}-{version}", at_version=version) for version in range(1, newest + 1)]
    for version, fork in reversed(list(enumerate(forks, start=1))):
        log.rewind(version)
        for target in (format, CHAT, ANTHROPIC):
            assert_valid(target, log.transcript(target).messages)
            assert_valid(target, fork.transcript(target).messages)
    assert log.transcript(format).messages == wire.say(format)
