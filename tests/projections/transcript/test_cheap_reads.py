"""A read from the end of the log, cold or warm, gives what a fold of the whole log gives."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import turnlog
from tests.formats import wire
from tests.formats.rules import assert_valid
from tests.formats.wire import CHAT, FORMATS
from tests.projections.transcript.walk import Walk, events_of
from tests.support.renderings import save_often
from turnlog.domain.commands import ReadTranscript
from turnlog.formats import get_format
from turnlog.projections.transcript import transcript_index
from turnlog.projections.transcript.result import Rendering, Transcript
from turnlog.projections.transcript.rewriting import is_longer
from turnlog.projections.transcript.saved import WholeRendering
from turnlog.projections.transcript.timeline import Timeline
from turnlog.projections.transcript.window import start_of_last, start_of_turns, window_start
from turnlog.services.maintenance.integrity import verify
from turnlog.services.reads.tail_reader import TailReader
from turnlog.storage.queries import transcript_index as landmark_queries

TARGETS = [(format, profile) for format in FORMATS for profile in (None, *get_format(format).profiles)]
WINDOWS = [{}, {"last_turns": 1}, {"last_turns": 3}, {"max_tokens": 300}, {"last_turns": 2, "max_tokens": 150}]


@pytest.fixture(autouse=True)
def short_reach(monkeypatch):
    """Short logs then have outputs that only the index finds, and saved renderings."""
    monkeypatch.setattr(transcript_index, "NEAR", 3)
    monkeypatch.setattr(landmark_queries, "NEAR", 3)
    save_often(monkeypatch)


@pytest.fixture
def folds(monkeypatch):
    """Counts the folds, by whether they began in the middle of the log, and the renderings that were resumed."""
    counts, fold, resume = Counter(), TailReader.fold, WholeRendering.resume

    def counting(self):
        found = fold(self)
        counts["partial" if found.after else "whole"] += 1
        return found

    def resuming(*given):
        counts["resumed"] += 1
        assert resume(*given), "a sound row was taken for a damaged one"
        return True

    monkeypatch.setattr(TailReader, "fold", counting)
    monkeypatch.setattr(WholeRendering, "resume", resuming)
    return counts


def parts(transcript):
    return transcript.messages, transcript.system, transcript.omitted


def compare_reads(walk, cold):
    sequence = Timeline(events_of(walk.chat)).sequence
    for window in walk.rng.sample(WINDOWS, 3):
        format = walk.rng.choice([walk.format] * 4 + [walk.rng.choice(FORMATS)])
        start = window_start(sequence, ReadTranscript(format=format, **window))
        expected = Transcript(0, 0, Rendering(format, None).catch_up(sequence, start))
        assert parts(cold.transcript(format, **window)) == parts(expected), ("cold", window)
        assert parts(walk.chat.transcript(format, **window)) == parts(expected), ("warm", window)
        # The rules that judge it know neither system messages in mid-history nor hosted calls that are left open.
        if not walk.met_hosted_calls and all(message.get("role") != "system" for message in expected.messages):
            assert_valid(format, expected.messages)


def compare_whole_reads(walk, cold, targets):
    """The same few formats are read again and again, so each read finds what an earlier one has saved."""
    sequence = Timeline(events_of(walk.chat)).sequence
    for format, profile in targets:
        expected = parts(Transcript(0, 0, Rendering(format, profile).catch_up(sequence)))
        for name, chat in walk.rng.sample([("cold", cold), ("warm", walk.chat)], 2):
            assert parts(chat.transcript(format, profile=profile)) == expected, (name, format, profile)


def compare_edits(walk, cold):
    """A compaction and a shortening that read only the end cover what the whole fold says that they should."""
    turns, limit = walk.rng.randrange(3), walk.rng.choice([4, 50])
    cold.shorten(limit, keep_last_turns=turns)
    steps = Timeline(events_of(walk.chat)).sequence.kept
    end = start_of_turns(steps, turns)
    spared = min((output.message.version for step in steps[end:] for output in step.outputs), default=float("inf"))
    uncut = [o for step in steps[:end] for o in step.outputs if o.message.version < spared and is_longer(o, limit)]
    assert uncut == []

    expected = [step.version for step in steps[start_of_last(steps, turns) :] if not step.pinned]
    cold.compact("The end.", keep_last_turns=turns)
    assert [step.version for step in Timeline(events_of(walk.chat)).sequence.kept if not step.pinned] == expected


def run_walks(db, seeds):
    with db.connect() as warm, db.connect(cache_bytes=0) as cold:
        for seed in seeds:
            walk = Walk(warm.conversation(f"walk-{seed}"), seed)
            targets = [(walk.format, None), TARGETS[seed % len(TARGETS)]]
            try:
                for _ in range(20):
                    for _ in range(4):
                        walk.step()
                    if not walk.open_calls():
                        compare_reads(walk, cold.conversation(walk.chat.id))
                        compare_whole_reads(walk, cold.conversation(walk.chat.id), targets)
                assert verify(warm._backend.engine, f"default/{walk.chat.id}") == []
                walk.close_calls()
                compare_edits(walk, cold.conversation(walk.chat.id))
            except (AssertionError, turnlog.TurnlogError) as error:
                error.add_note(f"Seed {seed}, move {walk.count}.")
                raise


def test_cheap_reads_equal_the_whole_fold(db, folds):
    run_walks(db, range(100, 103) if db.is_postgres else range(10))
    assert folds["partial"] > folds["whole"] / 4
    assert folds["resumed"] > 20


@pytest.mark.slow
def test_cheap_reads_equal_the_whole_fold_on_many_walks(sqlite_db, folds):
    run_walks(sqlite_db, range(10, 100))


def test_readers_of_one_conversation_wait_for_the_database_side_by_side(sqlite_db, monkeypatch):
    with sqlite_db.connect() as store, ThreadPoolExecutor(1) as other:
        chat, database = store.conversation("c"), store._backend.engine.database
        chat.append(wire.say(CHAT), CHAT)
        chat.transcript(CHAT)
        query_all, overtaking = database.query_all, []

        def overtaken(questions):
            answers = query_all(questions)
            monkeypatch.setattr(database, "query_all", query_all)
            chat.append(wire.answer(CHAT), CHAT)
            overtaking.append(other.submit(chat.transcript, CHAT).result(timeout=4))
            return answers

        monkeypatch.setattr(database, "query_all", overtaken)
        assert chat.transcript(CHAT).messages == overtaking[0].messages == [*wire.say(CHAT), *wire.answer(CHAT)]
