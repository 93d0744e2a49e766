"""What a read costs, counted in the events that it takes from the database."""

import pytest

from tests.support.chat import CHAT, answer, calls, output, user
from turnlog.storage.event_log import EventLog

SYSTEM = {"role": "system", "content": "Be brief."}
TURNS, FEW = 200, 60


def exchange(n):
    return [user(f"Question {n}."), calls(f"c{n}"), output(f"c{n}", "o" * 100), answer(f"Answer {n}.")]


@pytest.fixture
def cost(monkeypatch):
    """Run something, and count the rows of events that it reads."""
    rows, unmarked, messages = [], EventLog.unmarked, EventLog.messages
    monkeypatch.setattr(EventLog, "unmarked", lambda log, got, **how: unmarked(log, rows.extend(got) or got, **how))
    monkeypatch.setattr(EventLog, "messages", lambda *given: rows.extend(got := messages(*given)) or got)

    def run(act):
        rows.clear()
        return act(), len(rows)

    return run


@pytest.fixture
def long(db):
    """A long conversation in a store without caches. Its first call still runs in the background."""
    with db.connect(cache_bytes=0) as store:
        chat = store.conversation("long")
        chat.append([SYSTEM, user(), calls("job")], CHAT, detached=["job"])
        chat.append([message for n in range(TURNS) for message in exchange(n)], CHAT)
        yield chat


def test_a_cold_window_reads_little_beside_its_own_turns(long, cost):
    long.record_output("job", "Finished.")
    for window in ({"last_turns": 2}, {"max_tokens": 300}):
        transcript, events = cost(lambda window=window: long.transcript(CHAT, **window))
        assert transcript.messages[:-1] == [SYSTEM, *exchange(TURNS - 2), *exchange(TURNS - 1)]
        assert "Finished." in transcript.messages[-1]["content"]
        assert 0 < events < FEW


def test_edits_and_the_cold_reads_after_them_read_little(long, cost):
    for edit in (lambda: long.shorten(10), lambda: long.compact("Summed up.")):
        before = long.info().epoch
        edited, events = cost(edit)
        assert (edited.epoch, 0 < events < FEW) == (before + 1, True)
        assert cost(lambda: long.transcript("anthropic", last_turns=2))[1] < FEW
    transcript, events = cost(lambda: long.transcript(CHAT))
    assert (transcript.messages[0], transcript.messages[2:], events < FEW) == (SYSTEM, exchange(TURNS - 1), True)


def test_a_cold_read_steps_over_an_abandoned_branch(long, cost):
    long.record_output("job", "Finished.")
    long.rewind(9)
    transcript, events = cost(lambda: long.transcript(CHAT))
    assert (transcript.messages[4:-1], events < FEW) == (exchange(0), True)
    assert "Finished." in transcript.messages[-1]["content"]


@pytest.mark.parametrize("format", [CHAT, "anthropic"])
def test_a_conversation_that_is_larger_than_the_cache_stays_warm(sqlite_db, cost, format):
    with sqlite_db.connect(cache_bytes=200_000) as store:
        chat = store.conversation("large")
        chat.append([user("x" * 100_000), answer()] * 3, CHAT)
        assert cost(lambda: chat.transcript(format))[1] == 6
        chat.append([user()], CHAT)
        assert cost(lambda: chat.transcript(format))[1] == 1


def test_a_warm_read_after_a_shortening_reads_only_that(sqlite_db, cost):
    with sqlite_db.connect() as store:
        chat = store.conversation("shortened")
        for n in range(5):
            chat.append(exchange(n), CHAT)
            chat.transcript("anthropic")
            chat.shorten(10)
        assert cost(lambda: chat.transcript("anthropic"))[1] == 1


def test_a_cold_shortening_passes_over_the_outputs_that_a_summary_ends_with(db):
    with db.connect(cache_bytes=0) as store:
        chat = store.conversation("summarised")
        chat.append([user(), calls("a", "b"), output("a", "o" * 400), output("b", "o" * 400), user()], CHAT)
        epoch = chat.compact("Summed up.", keep_last_turns=1).epoch
        chat.append([answer(), user()] * 30, CHAT)
        assert chat.shorten(200).epoch == epoch
