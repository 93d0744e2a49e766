"""A first read starts from what an earlier one has saved, and gives what a fold of the whole log gives."""

import subprocess
import sys
import threading
from base64 import b64encode
from random import Random

import psycopg
import pytest

from tests.formats import wire
from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, FORMATS, RESPONSES, Call
from tests.projections.transcript.walk import decide, events_of
from tests.support.renderings import save_at_once, save_often
from turnlog.domain.errors import Unavailable
from turnlog.formats.rendering import Renderer
from turnlog.projections.transcript import saved
from turnlog.projections.transcript.result import Rendering, Transcript
from turnlog.projections.transcript.timeline import Timeline
from turnlog.services.maintenance import integrity
from turnlog.services.reads import view
from turnlog.services.reads.saver import Saver

TURNS, FEW = 40, 24  # steps are three times as many as turns
STREAM = "default/c"


@pytest.fixture
def fed(monkeypatch):
    """The steps that have been rendered."""
    steps, feed = [], Renderer.feed
    monkeypatch.setattr(Renderer, "feed", lambda renderer, step: steps.append(step) or feed(renderer, step))
    return steps


def turn(format, n):
    calls = [Call(f"call_{n}_{number}") for number in range(2)]
    outputs = [(call, " ".join(f"{call.id} line {line}" for line in range(40))) for call in calls]
    response = wire.respond(format, *calls, thought=f"thought{n}")
    return [*wire.say(format, f"Question {n}."), *response, *wire.results(format, *outputs), *wire.answer(format)]


def talk(chat, turns, format=CHAT, read_as=None):
    """Returns the version after each turn."""
    versions = []
    for messages in turns:
        versions.append(chat.append(messages, format).version)
        chat.transcript(read_as or format)
    return versions


def write_long(db, format=CHAT, read_as=None):
    with db.connect() as store:
        return talk(store.conversation("c"), (turn(format, n) for n in range(TURNS)), format, read_as)


def first_read(db, format, fed):
    """Returns how many steps a new store renders."""
    with db.connect() as store:
        chat = store.conversation("c")
        rendered = Rendering(format, None).catch_up(Timeline(events_of(chat)).sequence)
        expected = Transcript(0, chat.info().epoch + rendered.batches, rendered)
        fed.clear()
        found = chat.transcript(format)
    for name in ("messages_json", "system", "omitted", "epoch"):
        assert getattr(found, name) == getattr(expected, name)
    return len(fed)


def rows(db):
    return db.sql("SELECT count(*) FROM turnlog_renderings")[0][0]


def verify(db):
    with db.connect() as store:
        return integrity.verify(store._backend.engine, STREAM)


@pytest.mark.parametrize("format", FORMATS)
def test_a_first_read_renders_few_steps_and_the_rows_are_small(sqlite_db, fed, format, monkeypatch):
    save_at_once(monkeypatch)
    write_long(sqlite_db, format)
    assert first_read(sqlite_db, format, fed) < FEW
    sizes = "length(recipes) + length(own_text) + length(memory)"
    ((largest, count),) = sqlite_db.sql(f"SELECT max({sizes}), count(*) FROM turnlog_renderings")
    assert count == 2
    assert largest < sqlite_db.sql("SELECT sum(length(message)) FROM turnlog_events")[0][0] / 8


def test_closing_a_store_finishes_its_save_of_a_converted_transcript(db, fed):
    with db.connect() as store:
        store.conversation("c").append([message for n in range(TURNS) for message in turn(RESPONSES, n)], RESPONSES)
    assert first_read(db, ANTHROPIC, fed) == 3 * TURNS
    assert (first_read(db, ANTHROPIC, fed), verify(db)) == (1, [])


def test_a_short_conversation_and_a_window_save_nothing(sqlite_db):
    with sqlite_db.connect() as store:
        talk(store.conversation("short"), (turn(CHAT, n) for n in range(6)))
        long = store.conversation("long")
        long.append([message for n in range(TURNS) for message in turn(CHAT, n)], CHAT)
        long.transcript(CHAT, last_turns=TURNS)
    assert rows(sqlite_db) == 0


@pytest.mark.parametrize("turns_back", [1, 2])
def test_a_rewind_of_the_last_turns_leaves_a_save_to_start_from(sqlite_db, fed, turns_back, monkeypatch):
    save_at_once(monkeypatch)
    versions = write_long(sqlite_db, ANTHROPIC)
    for n in range(TURNS, TURNS + 4):  # wherever the newest save has its cut
        with sqlite_db.connect() as store:
            store.conversation("c").rewind(versions[-1 - turns_back])
        assert first_read(sqlite_db, ANTHROPIC, fed) < FEW
        with sqlite_db.connect() as store:
            again = [turn(ANTHROPIC, 10 * n + more) for more in range(turns_back + 1)]
            versions[-turns_back:] = talk(store.conversation("c"), again, ANTHROPIC)


@pytest.mark.parametrize(
    "edit",
    [
        lambda chat, versions: chat.rewind(versions[20]),
        lambda chat, versions: chat.shorten(50),
        lambda chat, versions: chat.compact("Summed up.", keep_last_turns=20),
        lambda chat, versions: chat.withhold({versions[3]: None}),
        lambda chat, versions: chat.redact(["Question 3."]),
    ],
)
def test_an_edit_before_the_cut_costs_one_whole_rendering(sqlite_db, fed, edit):
    versions = write_long(sqlite_db, ANTHROPIC)
    with sqlite_db.connect() as store:
        edit(store.conversation("c"), versions)
    assert first_read(sqlite_db, ANTHROPIC, fed) > FEW > first_read(sqlite_db, ANTHROPIC, fed)


def marked(n):
    return [wire.message(ANTHROPIC, "user", [{"type": "text", "text": f"{n}", "cache_control": {"type": "ephemeral"}}])]


def document(_):
    source = {"format": "txt", "name": "notes", "source": {"bytes": "aGk="}}
    return wire.show(BEDROCK, {"document": source})


def reused_id(_):
    call = Call("same")
    return [*wire.say(ANTHROPIC), *wire.respond(ANTHROPIC, call), *wire.results(ANTHROPIC, (call, "ok"))]


def reasoning(_):
    return [*wire.say(RESPONSES), {"type": "reasoning", "id": "x", "summary": [], "encrypted_content": "c2lnbmVk"}]


@pytest.mark.parametrize(
    ("format", "opening"),
    [
        (ANTHROPIC, marked),
        (ANTHROPIC, reused_id),
        (ANTHROPIC, lambda n: wire.show(ANTHROPIC, *[wire.image_block(ANTHROPIC, wire.png(3000, 9, 9000 + n))] * 3)),
        (ANTHROPIC, lambda n: [*wire.say(ANTHROPIC, f"Be {n}.", "system"), *wire.say(ANTHROPIC, "\ud83d alone")]),
        (BEDROCK, document),
        (RESPONSES, reasoning),
    ],
)
def test_what_a_renderer_remembers_is_carried_over(sqlite_db, fed, format, opening, monkeypatch):
    save_often(monkeypatch)
    for n in range(12):
        with sqlite_db.connect() as store:
            store.conversation("c").append([*opening(n), *wire.answer(format)], format)
        assert first_read(sqlite_db, format, fed) <= 5
    assert verify(sqlite_db) == []


@pytest.mark.parametrize("remove", [lambda chat: chat.redact(["Question 3."]), lambda chat: chat.erase()])
def test_a_removal_deletes_the_rows_and_refuses_a_save_from_before_it(db, remove, monkeypatch):
    write_long(db, read_as=BEDROCK)
    waiting = []
    monkeypatch.setattr(Saver, "save", lambda saver, write: waiting.append(write))
    with db.connect() as store:
        chat, database = store.conversation("c"), store._backend.engine.database
        chat.transcript(ANTHROPIC)
        (write,) = waiting
        chat.append(wire.say(CHAT), CHAT)
        assert database.write(write), "an append does not spoil it"
        remove(chat)
        chat.append(
            [message for n in range(TURNS + 1) for message in turn(CHAT, n)], CHAT, expected_version=chat_version(chat)
        )
        assert (database.write(write), rows(db)) == (False, 0)


def chat_version(chat):
    return chat._backend.engine.log.load(STREAM)[0].state.version


def test_a_read_that_meets_a_redaction_half_way_begins_again(db, fed, monkeypatch):
    write_long(db, ANTHROPIC)
    find, done = view.saved_renderings, []

    def then_redact(*given):
        found = find(*given)
        if not done:
            done.append(other.conversation("c").redact(["call_3_0 line 7"]))
        return found

    with db.connect() as store, db.connect() as other:
        monkeypatch.setattr(view, "saved_renderings", then_redact)
        found = store.conversation("c").transcript(ANTHROPIC)
        assert found.messages == other.conversation("c").transcript(ANTHROPIC).messages
    assert b"call_3_0 line 7" not in found.messages_json


def test_what_another_version_saved_is_not_used(sqlite_db, fed, monkeypatch):
    write_long(sqlite_db)
    monkeypatch.setattr(saved, "__version__", "99.0")
    assert first_read(sqlite_db, CHAT, fed) == 3 * TURNS


@pytest.mark.parametrize(
    "damage", ["recipes = substr(recipes, 9)", "memory = recipes", "runs = '1-5'", "cut = 2 * cut"]
)
def test_a_damaged_row_is_reported_and_passed_over(sqlite_db, fed, damage):
    write_long(sqlite_db, ANTHROPIC)
    sqlite_db.sql(f"UPDATE turnlog_renderings SET {damage}")
    assert verify(sqlite_db) == ["its saved rendering for anthropic differs from the events"]
    assert first_read(sqlite_db, ANTHROPIC, fed) == 3 * TURNS


def test_verify_finds_a_wrong_rendering_and_rebuild_deletes_it(sqlite_db):
    write_long(sqlite_db)
    sqlite_db.sql("UPDATE turnlog_renderings SET recipes = CAST(replace(CAST(recipes AS TEXT), '[1,', '[8,') AS BLOB)")
    assert verify(sqlite_db) == ["its saved rendering for openai-chat differs from the events"]
    with sqlite_db.connect() as store:
        integrity.rebuild(store._backend.engine, STREAM)
    assert (rows(sqlite_db), verify(sqlite_db)) == (0, [])


def test_a_read_neither_waits_for_its_save_nor_fails_with_it(sqlite_db, monkeypatch, caplog):
    release, tried = threading.Event(), []

    def refuse(write):
        tried.append(release.wait(30))
        raise Unavailable("The disk is full.")

    with sqlite_db.connect() as store:
        chat = store.conversation("c")
        chat.append(messages := [message for n in range(TURNS) for message in turn(CHAT, n)], CHAT)
        monkeypatch.setattr(store._backend.engine.database, "write", refuse)
        assert [len(chat.transcript(CHAT).messages), len(chat.transcript(BEDROCK).messages)] == [len(messages), 160]
        release.set()
    assert (tried, "The disk is full." in caplog.text) == ([True], True)


def test_a_save_gives_way_to_a_callers_transaction_and_never_joins_it(postgres_db, fed):
    with postgres_db.connect() as store, psycopg.connect(postgres_db.url) as connection:
        chat = store.conversation("c")
        chat.append([message for n in range(TURNS) for message in turn(CHAT, n)], CHAT)
        joined = store.using(connection).conversation("c")
        joined.append(wire.say(CHAT, "Rolled back."), CHAT)
        assert len(joined.transcript(CHAT).messages) == len(chat.transcript(CHAT).messages) + 1
        store._backend.engine.transcripts.saver.close()  # it returns, although the head is still locked
        connection.commit()
    assert rows(postgres_db) == 0


def test_a_callers_snapshot_from_before_a_save_cannot_erase_around_it(postgres_db, monkeypatch):
    save_at_once(monkeypatch)
    with postgres_db.connect() as store, psycopg.connect(postgres_db.url) as connection:
        store.conversation("c").append([message for n in range(TURNS) for message in turn(CHAT, n)], CHAT)
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SELECT")
        store.conversation("c").transcript(ANTHROPIC)
        with pytest.raises(psycopg.errors.SerializationFailure):
            store.using(connection).conversation("c").erase()


def test_a_child_that_is_forked_during_a_save_can_write(sqlite_db):
    script = """
import os, sys, threading, turnlog
from turnlog.storage.database import Transaction

say = lambda store, count: store.conversation("c").append([{"role": role, "content": "Hi."}
    for role in ["user", "assistant"] * count], "openai-chat")
store, saving, forked = turnlog.connect(sys.argv[1]), threading.Event(), threading.Event()
say(store, 40)

def slowly(*given):
    saving.set()
    forked.wait(0.5)
    return write(*given)

write, Transaction.write = Transaction.write, slowly
store.conversation("c").transcript("openai-chat")
saving.wait()
Transaction.write = write
if os.fork() == 0:
    print(say(turnlog.connect(sys.argv[1]), 1).version, flush=True)
    os._exit(0)
forked.set()
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", script, sqlite_db.url], capture_output=True, text=True)
    assert done.stdout == "82\n", done.stderr


@pytest.mark.parametrize(("format", "read_as"), [(ANTHROPIC, ANTHROPIC), (CHAT, ANTHROPIC), (BEDROCK, CHAT)])
def test_no_file_is_stored_again(sqlite_db, fed, format, read_as):
    with sqlite_db.connect() as store:
        chat = store.conversation("c")
        chat.append([message for n in range(TURNS) for message in turn(format, n)], format)
        for n in range(3):  # the renderer still holds the last of these at the cut
            files = (wire.png(9, 9) + b64encode(Random(3 * n + at).randbytes(60_000)).decode() for at in range(3))
            chat.append(wire.show(format, *(wire.image_block(format, file) for file in files)), format)
            chat.append(wire.answer(format), format)
        assert len(chat.transcript(read_as).messages_json) > 9 * 80_000
    assert sqlite_db.sql("SELECT length(own_text) + length(memory) FROM turnlog_renderings")[0][0] < 40_000
    assert (first_read(sqlite_db, read_as, fed), verify(sqlite_db)) == (1, [])


@pytest.mark.parametrize("read_as", [ANTHROPIC, CHAT])
def test_a_rewind_brings_back_a_compaction_that_an_edit_had_taken_out(sqlite_db, fed, read_as):
    block = {"type": "compaction", "content": "The gist.", "signature": wire.SIGNATURE}
    with sqlite_db.connect() as store:
        chat = store.conversation("c")
        chat.append([message for n in range(TURNS) for message in turn(ANTHROPIC, n)], ANTHROPIC)
        chat.append(wire.say(ANTHROPIC), ANTHROPIC)
        version = chat.append([wire.message(ANTHROPIC, "assistant", [block])], ANTHROPIC).version
        decide(chat, lambda conversation: conversation.replace_messages("rejected", {version: None}))
        chat.transcript(read_as)
        chat.rewind(version)
    first_read(sqlite_db, read_as, fed)
    assert verify(sqlite_db) == []
