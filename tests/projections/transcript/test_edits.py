"""Edits and windows through a store."""

import re

import pytest

import turnlog
from tests.formats import wire
from tests.support.chat import CHAT, answer, calls, output, sendable, user
from tests.support.paths import ROOT
from turnlog.services.operations import edits
from turnlog.services.reads.tail_reader import TailReader


def exchange(n):
    return [user(f"Question {n}."), calls(f"c{n}"), output(f"c{n}", str(n) * 500), answer(f"Answer {n}.")]


def shown(transcript, *texts):
    return [text for text in texts if text in transcript.messages_json.decode()]


@pytest.fixture
def local(sqlite_db):
    with sqlite_db.connect() as store:
        yield store.conversation("c")


def test_no_window_or_summary_drops_a_late_output_that_no_model_has_seen(chat):
    chat.append([user("Charge it."), calls("charge")], CHAT)
    chat.abort("charge", "cancelled")
    chat.append([answer("It failed.")], CHAT)
    chat.record_output("charge", "Charged.")
    chat.append([user("Try again.")], CHAT)
    texts = "It failed.", "Charged.", "Try again."
    assert shown(chat.transcript(CHAT, last_turns=1), *texts) == ["Charged.", "Try again."]
    assert shown(chat.transcript(CHAT, max_tokens=1), *texts) == ["Charged.", "Try again."]
    chat.compact("A charge was tried.", keep_last_turns=0)
    assert shown(chat.transcript(CHAT), *texts) == ["Charged.", "Try again."]


def test_a_turns_edits_keep_the_turn_that_it_has_read(chat):
    chat.append(exchange(0), CHAT)
    with chat.turn() as turn:
        turn.append(exchange(1), CHAT)
        turn.transcript(CHAT)
        chat.append([user("Meanwhile.")], CHAT)
        turn.shorten(10)
        assert shown(chat.transcript(CHAT), "0" * 500, "1" * 500) == ["1" * 500]
        turn.compact("The first was answered.")
    assert sendable(chat)[1:] == [*exchange(1), user("Meanwhile.")]


def test_a_turns_own_input_counts_as_read_and_stands_before_what_it_has_not_read(chat):
    chat.append(exchange(0), CHAT)
    with chat.turn() as turn:
        turn.transcript(CHAT)
        chat.append([user("Meanwhile.")], CHAT)
        turn.append([user("Own.")], CHAT)
        turn.append([answer("Reply.")], CHAT)
        turn.compact("The first was answered.")
    assert sendable(chat)[1:] == [user("Own."), answer("Reply."), user("Meanwhile.")]


def test_a_rewind_to_an_abandoned_branch_gives_what_a_fork_gives_and_aborts_the_other_branchs_calls(chat):
    first, second = (chat.append(exchange(n), CHAT).version for n in range(2))
    chat.rewind(first)
    chat.append([user("Other."), calls("open")], CHAT)
    chat.rewind(second)
    assert sendable(chat) == sendable(chat.fork("copy", at_version=second)) == exchange(0) + exchange(1)
    assert chat.call("open").state == "aborted"


def test_a_compaction_is_refused_while_its_turns_hold_an_open_call(chat):
    chat.append([user(), calls("slow"), user(), answer()], CHAT)
    with pytest.raises(turnlog.CallsOpen):
        chat.compact("Too early.")
    assert chat.compact("Nothing is that old.", keep_last_turns=2).epoch == 0


def test_a_fork_brings_back_neither_what_was_withheld_nor_reasoning_that_a_redaction_voided(local):
    version = local.append(wire.turn(wire.ANTHROPIC, 0), wire.ANTHROPIC).version
    local.withhold({version: None})
    local.redact(["Question 0."])
    copy = local.fork("copy", at_version=version).transcript(wire.ANTHROPIC)
    assert shown(copy, "thought0", "Output 0.", "Answer 0.") == ["Output 0."]


@pytest.mark.parametrize(("interruption", "plans"), [("append", 1), ("rewind", 2)])
def test_a_compaction_is_planned_again_after_an_edit_but_not_after_an_append(local, monkeypatch, interruption, plans):
    versions = [local.append(exchange(n), CHAT).version for n in range(3)]
    plan, made = edits.plan_compaction, []

    def interrupted(*arguments):
        made.append(plan(*arguments))
        if len(made) == 1:
            local.append([user("Meanwhile.")], CHAT) if interruption == "append" else local.rewind(versions[1])
        return made[-1]

    monkeypatch.setattr(edits, "plan_compaction", interrupted)
    local.compact("Summed up.")
    assert len(made) == plans
    assert sendable(local)[1:] == ([*exchange(2), user("Meanwhile.")] if interruption == "append" else exchange(1))


def test_shortening_voids_only_the_reasoning_after_its_first_cut(local):
    for n in range(12):
        local.append(wire.turn(wire.ANTHROPIC, n, size=40 if n == 2 else 1), wire.ANTHROPIC)
    assert [local.shorten(20).epoch, local.shorten(20).epoch, local.shorten(30).epoch] == [1, 1, 1]
    assert shown(local.transcript(wire.ANTHROPIC), "thought2", "thought3", "thought11") == ["thought2"]


def test_a_redaction_elsewhere_voids_every_cached_view(sqlite_db, local):
    local.append(exchange(0) + exchange(1), CHAT)
    reads = [{"format": CHAT}, {"format": CHAT, "last_turns": 1}, {"format": "anthropic"}]
    assert all(shown(local.transcript(**read), "Question 1.") for read in reads)
    with sqlite_db.connect() as other:
        other.conversation("c").redact(["Question 1."])
    assert not any(shown(local.transcript(**read), "Question 1.") for read in reads)


def test_a_read_that_overlaps_an_erasure_or_a_redaction_leaves_nothing_in_the_cache(local, monkeypatch):
    local.append(exchange(0), CHAT)
    transcripts, fold = local._backend.engine.transcripts, TailReader.fold
    monkeypatch.setattr(TailReader, "fold", lambda reader: transcripts.forget("default/c") or fold(reader))
    assert local.transcript(CHAT).messages == exchange(0)
    assert transcripts._views.get("default/c") is None


def test_the_guide_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guide = (ROOT / "docs/guides/long-conversations.md").read_text()
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), names)
    assert names["summary"]["content"].endswith("Orders 0 to 3 are on their way.")


def test_the_reasoning_of_a_withheld_answer_is_not_sent_with_the_next(sqlite_store):
    chat, format = sqlite_store.conversation("c"), "openai-responses"
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbGVk"}
    chat.withhold({chat.append([user(), reasoning, answer("Rude.")], format).version: None})
    chat.append([answer("Kind.")], format)
    assert chat.transcript(format).messages == [user(), answer("Kind.")]
