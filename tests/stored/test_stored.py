"""What a release stored opens, whole, in every later one."""

import asyncio
import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.stored import scene
from tests.stored.scene import restore
from tests.support.chat import CHAT, ids, sendable, user
from tests.support.commands import turnlog
from tests.support.renderings import save_often
from tests.support.workers import AGENT, due, take
from turnlog import aconnect
from turnlog.domain.events import EVENT_TYPES
from turnlog.services.api_keys import Keyring

RELEASES = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def expected(request, db):
    """Restore a release's dump into `db`, and return what that release showed of it."""
    return restore(db, request.param)


def narrowed(shown, like):
    """Leave out the fields that a later version has added."""
    if isinstance(shown, dict) and isinstance(like, dict):
        return {name: narrowed(value, like[name]) for name, value in shown.items() if name in like}
    if isinstance(shown, list) and isinstance(like, list) and len(shown) == len(like):
        return [narrowed(*pair) for pair in zip(shown, like, strict=True)]
    return shown


def test_it_shows_what_it_showed_then_and_again_after_a_rebuild(db, expected):
    for command in ("migrate", "verify", "rebuild"):
        assert turnlog(command, *db.arguments).status == 0
        with db.connect() as store:
            assert narrowed(scene.read(store), expected["shown"]) == expected["shown"]


def test_it_shows_the_same_from_saved_renderings(db, expected, monkeypatch):
    save_often(monkeypatch)
    for _ in range(2):
        with db.connect() as store:
            assert narrowed(scene.read(store), expected["shown"]) == expected["shown"]
    assert db.sql("SELECT 1 FROM turnlog_renderings")
    assert turnlog("verify", *db.arguments).status == 0


def test_its_conversations_keys_and_idempotency_records_still_work(db, expected):
    with db.connect(clock=lambda: scene.NOW + 3600) as store:
        assert store.conversation("keyed").append(**scene.KEYED).version == 1
        assert ids(store.repair().aborted) == ["a", "b"]
        for name in expected["shown"]["conversations"]:
            store.conversation(name).append([user("And now?")], CHAT)
            assert sendable(store.conversation(name))[-1] == user("And now?")
    with closing(db.open_engine()) as engine:
        assert Keyring(engine).authenticate(expected["api_key"]).tenant == "acme"


def test_an_index_without_beginnings_is_built_again(db):
    restore(db, RELEASES[1])
    with db.connect() as store:
        whole = store.search("redacted", wait_seconds=10).hits
        assert whole and store.search("redac", prefix=True).hits == whole


def test_what_was_asked_of_an_agent_is_still_answered(db):
    restore(db, RELEASES[2])
    with db.connect(clock=lambda: scene.NOW + 3600) as store:
        assert due(store) == ["asked"]
        turn = take(store.conversation("asked"))
        assert (turn.context, sendable(turn)[-1]) == ({"user": 8}, user("Still there?"))


@pytest.mark.anyio
@pytest.mark.parametrize("release", RELEASES[:2], ids=lambda folder: folder.name)
async def test_a_worker_answers_nothing_that_was_stored_before_there_were_agents(db, clock, release):
    names, answered = restore(db, release)["shown"]["conversations"], asyncio.Queue()

    async def handler(turn):
        await turn.end()
        answered.put_nowait(turn.conversation_id)

    async def check():
        """The list has the longest waiting first, so a worker would come to any other before this one."""
        assert due(store) == [] and not any(take(store.conversation(name)) for name in names)
        await served.conversation("new").send([user()], CHAT, agent=AGENT)
        assert await asyncio.wait_for(answered.get(), 20) == "new"

    with db.connect(clock=clock) as store:
        served = await aconnect(db.url, schema=db.schema, clock=clock)
        async with served, served.worker(handler, agent=AGENT, concurrency=1):
            await check()
            for job in store.calls(state="detached").calls:
                store.conversation(job.conversation_id).record_output(job.key, "Finished.")
            store.conversation("open").approve("b")
            await check()
            clock.advance(30 * 86_400)
            await check()
            assert store.repair().aborted
            await check()
    assert answered.empty() and db.sql("SELECT conversation FROM turnlog_agenda") == [("new",)]


def test_the_newest_fixture_holds_every_event_type():
    log = json.loads((RELEASES[-1] / "sqlite.json").read_text())["shown"]["log"]
    assert {type for *_, type in log} == set(EVENT_TYPES)
