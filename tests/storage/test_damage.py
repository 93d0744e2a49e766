"""One conversation that cannot be read holds up nothing that spans conversations."""

import asyncio
from contextlib import closing

import pytest
from eventsourcing.persistence import JSONTranscoder, Mapper
from fastapi import FastAPI
from fastapi.testclient import TestClient

import turnlog
from tests.console.scenes import Scene
from tests.runner.agents_kit import at_rest
from tests.services.reads.test_list_round_trips import PAGES, PHOTO
from tests.support.chat import CHAT, answer, user
from turnlog import console, events
from turnlog.services.operations.base import Address
from turnlog.services.operations.feeds import follow_tenant
from turnlog.services.repair.reaper import Reaper
from turnlog.storage.encryption.master_keys import new_master_key
from turnlog.storage.queries import lists

KINDS = ("asked", "doubt", "failed", "held", "open")
GOOD, BAD = "ad", "bc"  # the last letter of an id


@pytest.fixture
def scene(db, clock, monkeypatch):
    monkeypatch.setenv("TURNLOG_ENCRYPTION_KEYS", key := new_master_key())
    scene = Scene(db.open_engine(clock=clock, encryption_keys=[key]))
    for letter in "abcd":
        scene.doubt(f"doubt {letter}").update(owner="ada")
        scene.give_up(f"failed {letter}")
        scene.send(f"asked {letter}")
        scene.hang(f"open {letter}", arguments=PHOTO)
        scene.store.conversation(f"held {letter}").append([user()], CHAT)
        scene.store.conversation(f"held {letter}").hold("A case")
        scene.store.conversation(f"failed {letter}").update(parent=f"held {letter}")
        scene.store.conversation(f"failed {letter}").report_request(provider="p", model="m")
        clock.advance(1)
    with closing(scene.store):
        yield scene


def damage(db, scene, statement):
    db.sql(statement + " WHERE conversation LIKE '% b' OR conversation LIKE '% c'")
    for kind in KINDS:
        for letter in BAD:
            scene.engine.forget(f"default/{kind} {letter}")


@pytest.fixture
def keyless(db, scene):
    damage(db, scene, "DELETE FROM turnlog_conversation_keys")
    return scene.store


def paged(read, field, **filters):
    found, cursor = [], None
    while True:
        page = read(limit=1, cursor=cursor, **filters)
        found += [getattr(one, "conversation_id", None) or one.id for one in getattr(page, field)]
        if (cursor := page.next_cursor) is None:
            return sorted(found)


def good(*kinds):
    return [f"{kind} {letter}" for kind in kinds for letter in GOOD]


def test_lists_go_on_past_it_and_the_log_names_it(keyless, caplog):
    lists._warn_once.cache_clear()
    for filters, kinds in [
        ({}, KINDS),
        ({"order": "recent"}, KINDS),
        ({"owner": "ada"}, ["doubt"]),
        ({"state": "open"}, ["open"]),
        ({"needs_answer": True}, ["asked"]),
        ({"given_up": True}, ["failed"]),
        ({"on_hold": True}, ["held"]),
    ]:
        assert paged(keyless.conversations, "conversations", **filters) == good(*kinds)
    assert paged(keyless.calls, "calls") == good("doubt", "open")
    assert paged(keyless.calls, "calls", unsettled=True) == good("doubt")
    assert keyless.usage(by="owner")
    assert sum("'held b'" in message for message in caplog.messages) == 1
    with pytest.raises(turnlog.CorruptLog, match="does not decrypt"):
        keyless.conversation("held b").info()


def test_the_consoles_lists_open(scene, keyless):
    console.install(app := FastAPI(), scene.engine, scene.keyring)
    for path, queries in PAGES.items():
        for query in (query for query in queries if "id" not in query):
            assert TestClient(app, "http://localhost").get(path, params=query).status_code == 200, (path, query)


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM turnlog_conversation_keys", "UPDATE turnlog_attachments SET file = substr(file, 1, 99)"],
)
def test_a_reader_of_the_log_is_told_of_each_event_that_it_cannot_get(db, scene, statement):
    before = scene.store.events(limit=1000).events
    damage(db, scene, statement)
    after = scene.store.events(limit=1000).events
    lost = [new for old, new in zip(before, after, strict=True) if old != new]
    assert {event.type for event in lost} == {"Unreadable"} and {event.conversation_id[-1] for event in lost} == {*BAD}
    assert "does not decrypt" in lost[0].data["detail"]
    assert [event for _, event in follow_tenant(scene.backend, Address(), start="beginning").next_page()] == after
    followed = map(Mapper(JSONTranscoder()).to_domain_event, scene.engine.app.recorder.select_notifications(1, 1000))
    unreadable = [(one.conversation_id, one.originator_version) for one in followed if type(one) is events.Unreadable]
    assert unreadable == [(event.conversation_id, event.version) for event in lost]
    assert {*good("open")} <= {call.conversation_id for call in scene.store.calls().calls if call.arguments == PHOTO}


@pytest.mark.parametrize("all_tenants", [False, True])
def test_a_worker_answers_the_others(keyless, all_tenants):
    async def work():
        store = await turnlog.AsyncStore(lambda: keyless)
        options = {"agent": "support", "all_tenants": all_tenants}
        async with store.worker(lambda turn: turn.append([answer("Hello.")], CHAT), **options):
            return [(await at_rest(store.conversation(id)))[-1] for id in good("asked")]

    assert asyncio.run(work()) == ["Hello."] * 2


def test_the_reaper_repairs_settles_and_purges_the_others(db, scene, clock):
    scene.store.conversation("open b").update(parent="asked a")
    damage(db, scene, "DELETE FROM turnlog_conversation_keys")
    scene.engine.reconcilers.register(
        None, {call.name: lambda _: turnlog.NotRun() for call in scene.store.calls().calls}
    )
    clock.advance(4000)
    Reaper(scene.engine).sweep()
    assert [(call.state, call.settled or call.outcome) for call in scene.store.calls().calls] == [
        ("aborted", "not_run")
    ] * 4
    clock.advance(4000)
    Reaper(scene.engine).purge(1)
    assert paged(scene.store.conversations, "conversations") == ["asked a", *good("failed", "held")]
