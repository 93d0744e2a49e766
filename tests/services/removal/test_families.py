"""Forks and children: what an erasure, a redaction, a purge and a stop reach, and what they spare."""

import re
from contextlib import closing

import pytest

import turnlog
from tests.conftest import Db
from tests.support.chat import CHAT, answer, calls, output, sendable, user
from tests.support.commands import turnlog as command
from tests.support.traces import stored_bytes
from turnlog.services.operations.appends import append
from turnlog.services.operations.turns import begin_turn
from turnlog.services.removal.retention import purge
from turnlog.storage.database import Database, Transaction
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.families import Families

DAY = 86_400


@pytest.fixture
def store(db, clock):
    """The clock stands still, so that nothing here can go by the time."""
    with db.connect(clock=clock) as opened:
        yield opened
    assert command("verify", *db.arguments).status == 0


def started(store, id, text="Hello.", **details):
    chat = store.conversation(id)
    if details:
        chat.update(**details)
    chat.append([user(text)], CHAT)
    return chat


def forked(source, id, owner=None, text=None, **options):
    fork = source.fork(id, **options)
    if owner is not None:
        fork.update(owner=owner)
    if text:
        fork.append([user(text)], CHAT)
    return fork


def names(store, **where):
    return [info.id for info in store.conversations(**where).conversations]


def said(chat):
    return [message["content"] for message in sendable(chat)]


def moved(db, tmp_path, clock, *options):
    target = Db(f"sqlite:///{tmp_path}/moved.db")
    exported = command("export", "--events", *db.arguments).data
    assert command("import", "-", *options, *target.arguments, stdin=exported).status == 0
    return target.connect(clock=clock)


def test_erasing_a_conversation_takes_its_children_that_have_no_owner_and_leaves_the_rest(store):
    chat = started(store, "chat", owner="ann")
    started(store, "child", parent="chat").fork("child's fork")
    started(store, "grandchild", parent="child")
    started(store, "bob's", parent="chat", owner="bob")
    started(store, "under bob's", parent="bob's")
    forked(chat, "fork", owner="").update(parent="chat")
    assert chat.erase().children == 2
    assert names(store) == ["bob's", "child's fork", "fork", "under bob's"]
    store.erase(owner="ann")
    assert names(store) == ["bob's", "under bob's"]


def test_a_child_may_name_its_parent_before_that_exists(store):
    started(store, "child", parent="chat")
    started(store, "chat").erase()
    assert names(store) == []


def test_another_persons_fork_loses_all_that_it_copied_and_nothing_else(db, store):
    chat = store.conversation("ann's")
    chat.update(owner="annowner", title="anntitle", metadata={"annkey": "annvalue"})
    asked = chat.append([user("annquestion"), calls("a", "b", arguments='{"annargument": "annsum"}')], CHAT)
    chat.report_attempt("a", output={"annfield": "annoutput"}, effect="anneffect", effect_data={"anndata": 1})
    chat.annotate(asked.message_ids[0], {"annnote": "annmark"})
    fork = forked(chat, "bob's", "bob")
    fork.update(metadata={"his": "own"})
    fork.record_output("b", "annlate")
    fork.annotate(asked.message_ids[0], {"his": "mark"})
    fork.append([user("His question."), calls("c"), output("c", "His output."), answer("His answer.")], CHAT)
    fork.append([user("More."), answer("Gladly.")], CHAT)
    fork.compact("annsummary", keep_last_turns=1)
    second = forked(fork, "cy's", "cy", "Cy's question.")
    nobodys = forked(fork, "nobody's", "")

    gone = store.erase(owner="annowner")

    assert (gone.conversations, gone.forks) == (1, 3)
    assert not re.findall(rb"ann(?!ot)[a-z]{3,}", stored_bytes(db))
    own = ["His question.", None, "His output.", "His answer.", "More.", "Gladly."]
    assert said(fork) == said(nobodys) == said(second)[:-1] == own
    assert [m.text for m in fork.messages().messages if m.role == "user"] == ["His question.", "More."]
    assert (fork.info().owner, fork.info().title, fork.info().metadata) == ("bob", None, {"his": "own"})
    assert store.erase(owner="annowner").forks == 0


def test_what_another_person_copied_is_found_after_the_conversation_was_deleted(db, store):
    chat = started(store, "chat", "annsecret")
    fork = forked(chat, "fork", "bob", "His own.")
    early = forked(fork, "early", "cy", at_version=1)
    chat.update(owner="ann")  # only after the fork
    chat.erase()
    fork.fork("copy")
    fork.erase()
    store.erase(owner="ann")
    assert b"annsecret" not in stored_bytes(db)
    assert (said(store.conversation("copy")), said(early)) == (["His own."], [])


def test_a_fork_keeps_what_its_own_owner_wrote_before_the_part_that_it_loses(store):
    first = started(store, "first", "His first.", owner="bob")
    second = forked(first, "second", "ann", "Hers.")
    second.update(title="Once", metadata={"plan": "free"})
    second.update(title="Later", metadata={"plan": "pro"})
    third = forked(second, "third", "bob", "His last.")
    third.update(title="Once", metadata={"plan": "free"})
    first.erase()
    store.erase(owner="ann")
    assert said(third) == ["His first.", "His last."]
    assert (third.info().title, third.info().metadata) == ("Once", {"plan": "free"})


def test_erasing_the_owner_of_a_fork_leaves_its_source(store):
    chat = started(store, "chat", owner="ann")
    forked(forked(chat, "bob's", "bob", "His."), "ann's again", "ann", "Hers.")
    store.erase(owner="bob")
    assert (said(chat), said(store.conversation("ann's again"))) == (["Hello."], ["Hello.", "Hers."])


@pytest.mark.parametrize("moves", [False, True])
def test_a_redaction_reaches_past_erased_links(db, store, clock, tmp_path, moves):
    chat = started(store, "chat", "A secret.")
    forked(forked(chat, "fork"), "of the fork", at_version=1)
    started(store, "child", "A secret.", parent="chat").fork("of the child")
    for id in ("fork", "child"):
        store.conversation(id).erase()
        started(store, id, "A secret.")  # a namesake
    with moved(db, tmp_path, clock) if moves else db.connect(clock=clock) as target:
        assert target.conversation("chat").redact(["secret"], "X").conversations == 3
        assert {id: said(target.conversation(id))[0] for id in names(target)} == {
            **dict.fromkeys(["chat", "of the child", "of the fork"], "A X."),
            **dict.fromkeys(["child", "fork"], "A secret."),
        }
        target.conversation("chat").withhold({1: None}, erase=True)
        assert (said(target.conversation("of the fork")), said(target.conversation("of the child"))) == ([], ["A X."])


@pytest.mark.parametrize("moves", [False, True])
def test_a_namesake_has_none_of_the_erased_conversations_family(db, store, clock, tmp_path, moves):
    chat = started(store, "chat", owner="ann")
    chat.fork("fork")
    started(store, "child", parent="chat", owner="cy")
    chat.erase()
    assert names(store, parent="chat") == ["child", "fork"]
    started(store, "chat", owner="bob")
    with moved(db, tmp_path, clock) if moves else db.connect(clock=clock) as target:
        assert names(target, parent="chat") == []
        assert target.conversation("chat").redact(["Hello"]).conversations == 1
        target.erase(owner="bob")
        assert [said(target.conversation(id)) for id in names(target)] == [["Hello."], ["Hello."]]


def test_a_fork_that_is_imported_beside_a_stranger_with_its_sources_id_is_not_linked_to_it(db, store, clock, tmp_path):
    started(store, "chat", owner="ann").fork("fork")
    started(store, "child", parent="chat")
    clock.advance(1)
    other = Db(f"sqlite:///{tmp_path}/other.db")
    with other.connect(clock=lambda: clock.now - 100) as target:
        started(target, "chat", owner="bob")
        for id in ("fork", "child"):
            exported = command("export", "--events", id, *db.arguments).data
            assert command("import", "-", *other.arguments, stdin=exported).status == 0
        target.erase(owner="bob")
        assert [said(target.conversation(id)) for id in names(target)] == [["Hello."], ["Hello."]]


def test_a_family_that_is_imported_under_a_prefix_stays_one(db, store, clock, tmp_path):
    started(store, "chat", owner="ann").fork("fork").fork("last").update(owner="")
    started(store, "child", parent="chat")
    store.conversation("fork").erase()
    with moved(db, tmp_path, clock, "--prefix", "old/") as target:
        assert names(target, parent="old/chat") == ["old/child"]
        assert target.conversation("old/chat").redact(["Hello"]).conversations == 3


def test_a_stop_reaches_children_past_an_erased_one_and_no_fork(store):
    chat = started(store, "chat")
    middle = started(store, "middle", parent="chat")
    with started(store, "last", parent="middle", owner="bob").turn(), middle.fork("fork").turn():
        middle.erase()
        assert chat.cancel().children == ["last"]


def test_a_purge_takes_a_conversation_and_its_children_together(db, store, clock):
    for id in ("busy parent", "busy child", "idle"):
        started(store, id).fork(f"{id}, fork")
        started(store, f"{id}, child", parent=id)
    started(store, "owned", parent="busy parent", owner="bob")
    clock.advance(10 * DAY)
    for id in ("busy parent", "busy child, child", "idle, fork"):
        store.conversation(id).append([user()], CHAT)
    listed = []
    with closing(db.open_engine(clock=clock)) as engine:
        assert purge(engine, DAY, dry_run=True, on_erase=lambda _, id: listed.append(id)) == purge(engine, DAY) == 5
    assert sorted(listed) == ["busy child, fork", "busy parent, fork", "idle", "idle, child", "owned"]
    assert names(store) == ["busy child", "busy child, child", "busy parent", "busy parent, child", "idle, fork"]


def test_a_fork_is_not_kept_from_a_purge_by_the_erasure_of_its_source(db, store, clock):
    started(store, "a").fork("b")
    clock.advance(10 * DAY)
    with closing(db.open_engine(clock=clock)) as engine:
        assert purge(engine, DAY) == 2


@pytest.mark.parametrize("removal", ["redact", "redact nothing", "withhold", "erase a person"])
def test_a_removal_does_not_put_off_a_purge(db, store, clock, removal):
    chat = started(store, "chat", "A secret.", owner="ann")
    fork = forked(chat, "fork", "bob")
    turn = begin_turn(fork._backend, fork._at())  # its worker dies in a call
    append(fork._backend, fork._at(), messages=[calls("a")], format=CHAT, turn_id=turn.turn_id)
    used = fork.info().updated_at
    clock.advance(10 * DAY)
    if removal == "withhold":
        chat.withhold({2: None}, erase=True)
    elif removal == "erase a person":
        store.erase(owner="ann")
    else:
        chat.redact(["secret" if removal == "redact" else "absent"])
    assert fork.info().updated_at == used
    with closing(db.open_engine(clock=clock)) as engine:
        purge(engine, DAY)
    assert names(store) == []


def test_an_erased_output_leaves_the_forks_that_a_settlement_had_given_it_to(db, store):
    chat = started(store, "chat", owner="ann")
    chat.append([calls("a")], CHAT)
    chat.abort("a", "cancelled")
    own, other = forked(chat, "own", text="More."), forked(chat, "other", "bob")
    chat.settle("a", ran=True, output="annsecret")
    assert "annsecret" in str(said(own))
    chat.withhold({chat.info().version: None}, erase=True)
    assert b"annsecret" not in stored_bytes(db)
    assert "did run" in said(other)[-1]


def once(monkeypatch, holder, name, meanwhile):
    """Let something happen right after the next call of a method."""
    original = getattr(holder, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(holder, name, original)
        result = original(*arguments, **options)
        meanwhile()
        return result

    monkeypatch.setattr(holder, name, interrupted)


def test_a_fork_that_has_read_its_source_before_a_redaction_copies_the_redacted_text(store, monkeypatch):
    chat = started(store, "chat", "A secret.")
    once(monkeypatch, EventLog, "holds", lambda: chat.redact(["secret"], "X"))
    assert said(chat.fork("fork")) == ["A X."]


def test_a_fork_that_has_read_its_source_before_an_erasure_fails(store, monkeypatch):
    chat = started(store, "chat", owner="ann")
    once(monkeypatch, EventLog, "holds", lambda: store.erase(owner="ann"))
    with pytest.raises(turnlog.UnknownConversation):
        chat.fork("fork")
    assert names(store) == []


def test_a_redaction_finds_the_forks_of_one_that_is_erased_as_it_passes(store, monkeypatch):
    chat = started(store, "chat", "A secret.")
    last = (middle := chat.fork("middle")).fork("last")
    once(monkeypatch, Families, "below", middle.erase)
    chat.redact(["secret"], "X")
    assert said(last) == ["A X."]


def test_a_damaged_conversation_can_still_be_erased_with_its_children(db, store):
    chat = started(store, "chat")
    started(store, "child", parent="chat")
    db.sql("UPDATE turnlog_conversations SET snapshot = substr(snapshot, 1, 9) WHERE conversation = 'chat'")
    assert chat.erase().children == 1


def test_a_redaction_reaches_the_state_that_its_owners_conversations_share(store):
    def state(id, prefix, **details):
        chat = started(store, id, "A secret.", **details)
        chat.update(metadata={"turnlog_kept_while": prefix})

    chat = started(store, "app/ann/one", "A secret.", owner="ann")
    started(store, "app/ann/two", "A secret.", owner="ann")
    state("hers", "app/ann/", owner="ann")
    state("hers, elsewhere", "other/ann/", owner="ann")
    state("his", "app/", owner="bob")
    started(store, "everyone's", "A secret.").update(metadata={"turnlog_kept_while": "app/"})

    assert chat.redact(["secret"], "X").conversations == 2
    assert [id for id in names(store) if said(store.conversation(id)) == ["A X."]] == ["app/ann/one", "hers"]


def test_a_redaction_spares_the_namesake_of_a_fork_that_was_erased_as_it_passed(store, clock, monkeypatch):
    chat = started(store, "chat", "A secret.")
    fork = chat.fork("fork")
    once(monkeypatch, Families, "below", lambda: (fork.erase(), clock.advance(1), started(store, "fork", "A secret.")))
    assert chat.redact(["secret"], "X").conversations == 1
    assert said(fork) == ["A secret."]


@pytest.fixture
def asked(monkeypatch):
    """The name and the conversation of each statement that reads or locks, on either database."""
    found = []

    def noting(original):
        def query(self, name, params):
            found.append((name, params.get("conversation")))
            return original(self, name, params)

        return query

    def family(kind):
        return [kind, *(each for child in kind.__subclasses__() for each in family(child))]

    for kind in {*family(Database), *family(Transaction)}:
        if "query" in vars(kind):
            monkeypatch.setattr(kind, "query", noting(kind.query))
    return found


def test_a_purge_reads_a_conversations_state_once(db, store, clock, asked):
    started(store, "chat")
    clock.advance(10 * DAY)
    with closing(db.open_engine(clock=clock)) as engine:
        asked.clear()
        assert purge(engine, DAY) == 1
    assert [name for name, _ in asked if name in ("select_head", "lock_snapshot")] == ["lock_snapshot"]


def test_erasing_a_person_locks_another_persons_fork_only_to_change_it(store, asked):
    chat = started(store, "chat", owner="ann")
    forked(chat, "fork", "bob")
    started(store, "child", parent="fork")
    chat.erase()
    asked.clear()
    assert store.erase(owner="ann").forks == 1
    assert [id for name, id in asked if name in ("lock_head", "lock_snapshot")] == ["fork", "child"]
