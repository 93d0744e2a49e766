"""Waiting input and sub-agents, moved by export and import."""

import json
from datetime import UTC, datetime

import pytest

from tests.conftest import Db
from tests.formats import wire
from tests.support.chat import CHAT, answer, calls, user
from tests.support.commands import turnlog as command
from tests.support.workers import AGENT, call_child, due, take
from turnlog.services.transfer import exporter

KINDS = pytest.mark.parametrize("kind", [["--events"], []], ids=["events", "transcripts"])
PREFIXES = pytest.mark.parametrize("prefix", ["", "old-"])
PICTURE = wire.show("anthropic", wire.image_block("anthropic", wire.png(300, 300)))


@pytest.fixture
def source(tmp_path, sqlite_template):
    return Db(f"sqlite:///{tmp_path}/source.db", template=sqlite_template)


@pytest.fixture
def clock(clock):
    clock.now = 1_700_000_000.0  # an import refuses a transcript from the future
    return clock


def export(db, *options):
    done = command("export", *options, *db.arguments)
    assert done.status == 0, done.errors
    return done


def load(db, lines, *options):
    data = "".join(json.dumps(line) + "\n" for line in lines).encode()
    return command("import", "-", *options, *db.arguments, stdin=data)


def with_an_inbox(db, clock):
    with db.connect(clock=clock) as store:
        chat = store.conversation("c")
        chat.send([user("Taken up.")], CHAT, agent=AGENT, context="first")
        turn = take(chat)
        turn.append([answer()], CHAT)
        turn.end()
        chat.withdraw(chat.send([user("Withdrawn.")], CHAT, agent=AGENT).id)
        chat.send([{"role": "system", "content": "Be brief."}, user("Waiting.")], CHAT, agent=AGENT, context={"n": 1})
        chat.send(PICTURE, "anthropic", agent="sales", context=0)
        chat.send([], CHAT, agent=AGENT)
        store.conversation("unanswered").send([user("Anyone?")], CHAT, agent=AGENT)
    return db


def work_off(chat):
    turns = []
    while turn := take(chat) or take(chat, "sales"):
        turns.append((turn.context, turn.transcript("anthropic").messages_json, turn.transcript("anthropic").system))
        turn.append([answer()], CHAT)
        turn.end()
    return turns


@KINDS
@PREFIXES
def test_waiting_input_is_moved_and_held_until_the_next_send(source, db, clock, kind, prefix):
    lines = export(with_an_inbox(source, clock), *kind).lines
    assert load(db, lines, "--prefix", prefix).text == "Imported 2 conversations.\n"
    assert load(db, lines, "--prefix", prefix).text == "Imported 0 conversations (2 already there).\n"
    clock.advance(86_400)
    with source.connect(clock=clock) as old, db.connect(clock=clock) as new:
        assert due(new) == []
        for id, turns in (("c", 4), ("unanswered", 2)):
            first, second = old.conversation(id), new.conversation(prefix + id)
            assert [(one.agent, one.text) for one in second.inbox()] == [(one.agent, one.text) for one in first.inbox()]
            assert second.info().updated_at == first.info().updated_at and take(second) is None
            for chat in (first, second):
                chat.send([user("Go on.")], CHAT, agent=AGENT)
            assert len(answered := work_off(second)) == turns and answered == work_off(first)
    assert command("verify", *db.arguments).status == 0


@KINDS
def test_a_second_move_changes_nothing(source, sqlite_db, clock, kind):
    load(sqlite_db, export(with_an_inbox(source, clock), *kind).lines)
    lines = export(sqlite_db, *kind).lines
    load(sqlite_db, lines, "--prefix", "again-")
    copies = [line for line in export(sqlite_db, *kind).lines if line["conversation_id"].startswith("again-")]
    assert [line | {"conversation_id": line["conversation_id"].removeprefix("again-")} for line in copies] == lines


def test_a_transcript_with_other_waiting_input_is_not_taken_for_the_same(source, sqlite_db, clock):
    load(sqlite_db, export(with_an_inbox(source, clock), "c").lines)
    with source.connect(clock=clock) as store:
        store.conversation("c").send([user("One more.")], CHAT, agent=AGENT)
    again = load(sqlite_db, export(source, "c").lines)
    assert again.status == 1 and "another history" in again.errors


def test_input_that_is_taken_up_during_an_export_is_written_once(source, clock, monkeypatch):
    read = exporter.transcripts.read_transcript
    with with_an_inbox(source, clock).connect(clock=clock) as store:

        class Late:
            def handler(*arguments):
                take(store.conversation("c"))
                return read.handler(*arguments)

        monkeypatch.setattr(exporter.transcripts, "read_transcript", Late)
        (line,) = export(source, "c").lines
    assert (line["messages"][-1], len(line["turnlog_inbox"])) == (user("Waiting."), 2)


def with_a_sub_agent(db, clock, child="child", **options):
    """The parent's call and the child's both wait. Returns the key of the child's."""
    with db.connect(clock=clock) as store:
        chat = store.conversation("parent")
        chat.update(owner="ann")
        chat.send([user()], CHAT, agent=AGENT, context="mine")
        turn = take(chat)
        turn.append([calls("ask")], CHAT, waiting=["ask"])
        with call_child(store, turn, "ask", child).turn(messages=[user()], format=CHAT) as inner:
            (waiting,) = inner.append([calls("refund")], CHAT, waiting=["refund"], **options).open_calls
        turn.end()
    return waiting.key


@PREFIXES
def test_a_sub_agents_approval_still_reaches_its_parent(source, db, clock, prefix):
    key = with_a_sub_agent(source, clock)
    assert load(db, export(source, "--events").lines, "--prefix", prefix).status == 0
    with db.connect(clock=clock) as store:
        parent = store.conversation(prefix + "parent")
        assert [(call.conversation_id, call.key) for call in parent.waiting_calls()] == [(prefix + "child", key)]
        assert due(store) == []
        parent.approve(key)
        assert take(parent).context == "mine"
    assert command("verify", *db.arguments).status == 0


@pytest.mark.parametrize("left", ["an approval that expires", "an approved call", "a dead turn", "a job"])
def test_nothing_that_was_under_way_is_answered_after_an_import(source, sqlite_db, clock, left):
    key = with_a_sub_agent(source, clock, expires_at=datetime.fromtimestamp(clock.now + 60, UTC))
    with source.connect(clock=clock) as store:
        parent = store.conversation("parent")
        if left != "an approval that expires":
            parent.approve(key)
        if left in ("a dead turn", "a job"):
            turn = take(parent)
        if left == "a job":
            turn.record_output(turn.start("ask").key, "Done.")
            turn.append([calls("job")], CHAT, detached=["job"])
            turn.end()
    assert load(sqlite_db, export(source, "--events").lines).status == 0
    clock.advance(86_400)
    with sqlite_db.connect(clock=clock) as store:
        assert due(store) == []
        store.repair()
        if left == "a job":
            store.conversation("parent").record_output("job", "Ready.")
        assert due(store) == [] and take(store.conversation("parent")) is None


@PREFIXES
@pytest.mark.parametrize("child", ["before its parent", "with its parent first"])
def test_a_sub_agents_transcript_stays_its_parents_and_is_erased_with_it(source, db, clock, prefix, child):
    with_a_sub_agent(source, clock, child)
    with source.connect(clock=clock) as store:
        store.conversation("parent").cancel()
        store.conversation("parent").fork("fork").update(owner="bob")
    lines = export(source).lines
    assert [line["conversation_id"] for line in lines if "turnlog_parent" in line] == [child]
    done = load(db, lines, "--prefix", prefix)
    assert done.text == "Imported 3 conversations.\n" and "No owner" not in done.errors
    assert load(db, lines, "--prefix", prefix).text == "Imported 0 conversations (3 already there).\n"
    with db.connect(clock=clock) as store:
        assert store.conversation(prefix + child).info().parent == prefix + "parent"
        store.erase(owner="ann")
        assert [info.id for info in store.conversations().conversations] == [prefix + "fork"]


@pytest.mark.parametrize(
    ("type", "change", "cause"),
    [
        ("InputSent", {"messages": 2}, "before the last input has all its messages"),
        ("InputSent", {"messages": 0}, "part of no input"),
        ("InputSent", {"messages": -1}, "messages is negative"),
        ("InputSent", {"steers": True}, "part of no input"),
        ("InputSent", {"input_id": "in_9_00000000"}, "id does not fit"),
        ("InputSent", {"agent": ""}, "agent"),
        ("InputSent", {"agent": 7}, "agent is wrong"),
        ("InputSent", {"context": "x" * 20_000}, "context"),
        ("MessageQueued", {"message": calls("a")}, "role user"),
        ("MessageQueued", {"message": None}, "no message"),
        ("MessageQueued", {"role": "model"}, "role is wrong"),
        ("InputWithdrawn", {"input_id": "in_1_00000000"}, "not in the inbox"),
        ("TurnBegan", {"takes": [2]}, "not the first in the inbox"),
        ("TurnBegan", {"context_version": 2}, "context from an event that has none"),
        ("TurnBegan", {"failures": -1}, "failures is negative"),
        ("MessageAppended", {"queued_version": 1}, "was not waiting"),
        ("CallApproved", {"key": "tc_1_00000000"}, "not open"),
        ("ChildCalled", {"key": "tc_1_00000000"}, "not open"),
        ("ChildCalled", {"child": None}, "child is wrong"),
        ("TurnLeft", {"turn_id": "turn_1_00000000"}, "fenced turn"),
        ("AnswerWaived", {"reason": "bored"}, "reason is wrong"),
    ],
)
def test_a_damaged_log_is_refused_whole(source, sqlite_db, clock, type, change, cause):
    with with_an_inbox(source, clock).connect(clock=clock) as store:
        turn = take(chat := store.conversation("c"))
        turn.append([calls("ask")], CHAT, waiting=["ask"])
        chat.approve("ask")
        call_child(store, turn, "ask", "child")
        turn.leave()
        chat.cancel()
    lines = export(source, "c", "--events").lines
    line = next(line for line in lines if line["type"] == type)
    line["data"] |= change
    del line["checksum"]

    refused = load(sqlite_db, lines)
    assert refused.status == 2 and cause in refused.errors
    assert sqlite_db.sql("SELECT * FROM turnlog_events") == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"turnlog_inbox": "Hello."}, "turnlog_inbox must be a list"),
        ({"turnlog_inbox": [7]}, "turnlog_inbox[0]"),
        ({"turnlog_inbox": [{"format": CHAT, "messages": [user()]}]}, "who is to answer"),
        ({"turnlog_inbox": [{"agent": AGENT, "format": CHAT, "messages": [answer()]}]}, "user's and system"),
        ({"turnlog_inbox": [{"agent": AGENT, "format": CHAT, "messages": []}] * 101}, "room for 100"),
        ({"turnlog_parent": 7}, "turnlog_parent must be"),
        ({"turnlog_parent": "c"}, "its own ancestor"),
    ],
)
def test_a_damaged_transcript_is_refused_whole(sqlite_db, change, cause):
    refused = load(sqlite_db, [{"conversation_id": "c", "messages": [user()]} | change])
    assert refused.status == 2 and cause in refused.errors
    assert sqlite_db.sql("SELECT * FROM turnlog_events") == []
