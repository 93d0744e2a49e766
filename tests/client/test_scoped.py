"""Views of one store, for other tenants and actors."""

import asyncio
import gc
import threading
import weakref
from contextlib import ExitStack

import psycopg
import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, user
from tests.support.http import make_key
from tests.support.servers import wait_until
from turnlog.client import heartbeats, streams
from turnlog.integrations._shared.turns import threads_of
from turnlog.services.repair.reconcilers import registry

PERSON = " Zoë 李|%41 "


@pytest.fixture
def embedded(db, clock):
    with db.connect(clock=clock) as opened:
        yield opened


def actors(chat, after=0):
    return {(event.type, event.data["actor"]) for event in chat.events(after=after) if "actor" in event.data}


def test_tenants_with_the_same_ids_see_only_their_own(embedded):
    views = {name: embedded.scoped(tenant=name) for name in ("acme", "globex")}
    for name, view in views.items():
        view.conversation("c").append([user(f"{name} secret")], CHAT, idempotency_key="first")
    for name, view in [*views.items(), *views.items()]:  # the second round reads from the caches
        assert view.conversation("c").tenant == name
        assert view.conversation("c").transcript(CHAT).messages == [user(f"{name} secret")]
        assert [hit.snippet for hit in view.search("secret", wait_seconds=10).hits] == [f"{name} secret"]
    assert embedded.conversations().conversations == []
    views["acme"].conversation("c").erase()
    assert views["globex"].scoped(actor="ann").conversation("c").info().version == 1


def test_closing_a_view_leaves_the_store_open(store):
    with store.scoped(actor="ann") as view:
        view.conversation("c").append([user()], CHAT)
    assert store.conversation("c").info().version == 1


@pytest.mark.anyio
async def test_async_views_share_one_write_queue_and_keep_their_tenants(sqlite_db):
    async with turnlog.aconnect(sqlite_db.url) as store:
        views = [store.scoped(tenant=f"t{number}") for number in range(20)]
        await asyncio.gather(*(view.conversation("c").append([user(str(n))], CHAT) for n, view in enumerate(views)))
        assert len({(view._sync._backend.write_queue, view._threads) for view in [store, *views]}) == 1
        for number, view in enumerate(views):
            await view.close()
            async with view:
                assert (await view.conversation("c").transcript(CHAT)).messages == [user(str(number))]
        assert (await store.conversations()).conversations == []


@pytest.mark.parametrize("given", [{"tenant": ""}, {"tenant": "a/b"}, {"tenant": 1}, {"actor": ""}, {"actor": "a\nb"}])
def test_a_bad_name_is_refused_at_once(store, given):
    with pytest.raises((turnlog.ConfigurationError, turnlog.InvalidRequest), match=next(iter(given))):
        store.scoped(**given)


def test_one_thread_beats_for_all_tenants_and_a_stop_reaches_only_its_own(embedded):
    views = [embedded.scoped(tenant=f"t{number}") for number in range(5)]
    before = set(threading.enumerate())
    with ExitStack() as stack:
        turns = [stack.enter_context(view.conversation("c").turn()) for view in views]
        assert [thread.name for thread in set(threading.enumerate()) - before].count("turnlog-heartbeats") == 1
        views[-1].conversation("c").cancel()
        wait_until(lambda: turns[-1].cancelled)
        assert [turn.cancelled for turn in turns[:-1]] == [False] * 4


def test_nothing_is_kept_of_a_dropped_view(sqlite_store):
    def use(view):
        with view.conversation("c").turn() as turn:
            turn.publish("chunk")
        assert threads_of(view) is threads_of(sqlite_store)
        return weakref.ref(view._backend)

    used = [use(sqlite_store.scoped(tenant=f"t{number}")) for number in range(5)]
    assert sqlite_store._backend in heartbeats._registry and sqlite_store._backend in streams._senders
    wait_until(lambda: gc.collect() >= 0 and not any(view() for view in used))


def test_views_and_using_go_together_in_either_order(postgres_db):
    with postgres_db.connect() as store, psycopg.connect(postgres_db.url) as connection:
        store.scoped(tenant="a", actor="ann").using(connection).conversation("c").update(title="A")
        store.using(connection).scoped(tenant="b", actor="bob").conversation("c").update(title="B")
        assert store.scoped(tenant="a").conversations().conversations == []
        connection.commit()
        for tenant, actor in (("a", "ann"), ("b", "bob")):
            assert actors(store.scoped(tenant=tenant).conversation("c")) == {("ConversationUpdated", actor)}


def test_every_event_of_a_persons_act_names_them(store):
    chat, hers = store.conversation("c"), store.scoped(actor=PERSON).conversation("c")
    prefixes = ("",) if chat.tenant else ("api|", "admin|")
    names = [prefix + PERSON for prefix in prefixes]
    chat.append([user("card 4242"), calls("a", "b", "x")], CHAT, waiting=["a", "b"])
    chat.abort("x", "hanging")
    fork = chat.fork("fork")
    began = chat.info().version, fork.info().version
    hers.approve("a")
    hers.deny("b")
    hers.settle("x", ran=True, output="Paid.")
    hers.abort("a", "cancelled")
    chat.append([answer(), user("More."), answer("Rude.")], CHAT)
    hers.withhold({chat.info().version: None}, erase=True)
    hers.annotate(chat.messages().messages[0].id, {"liked": True})
    hers.update(title="Refund", owner="u")
    hers.compact("So far.")
    hers.rewind(1)
    assert hers.redact(["4242"]).actor == names[0]
    found = actors(chat, began[0]) | actors(fork, began[1])
    assert {actor for _, actor in found} == {names[0]}
    assert {type for type, _ in actors(fork, began[1])} == {"CallSettled", "Redacted"}
    assert len(found) == 9
    assert hers.erase().actor == names[-1]
    fork.update(owner="v")
    assert {receipt.actor for receipt in store.scoped(actor=PERSON).erase(owner="v").receipts} == {names[-1]}


def test_on_a_server_a_person_follows_the_keys_name_and_no_key_passes_for_another(serve, sqlite_db):
    keys = [make_key(sqlite_db, name=name) for name in ("web", "web|ann")]
    url = serve(sqlite_db)
    with turnlog.connect(url, api_key=keys[0]) as web, turnlog.connect(url, api_key=keys[1]) as other:
        for number, store in enumerate([web, web.scoped(actor="bob").scoped(actor="ann"), other, web]):
            store.conversation("c").update(title=str(number))
        recorded = [event.data["actor"] for event in web.conversation("c").events()]
        assert recorded == ["web", "web|ann", "web%7Cann", "web"]
        with pytest.raises(turnlog.ConfigurationError, match="the API key names the tenant"):
            web.scoped(tenant="acme")
        with pytest.raises(turnlog.LimitExceeded, match="actor has 201 characters"):
            web.scoped(actor="x" * 201).conversation("c").info()
        with pytest.raises(turnlog.ConfigurationError, match="not on a server"), web.reaper(all_tenants=True):
            pass


def hang(view, clock):
    view.conversation("c").append([user(), calls("a")], CHAT)
    clock.advance(3600)
    return view.conversation("c")


def test_the_reaper_of_all_tenants_asks_the_stores_reconcilers_in_each(db, clock):
    def reconcile(call):
        return turnlog.Ran(f"{call.tenant} {store.conversation(call.conversation_id).tenant}")

    with db.connect(clock=clock, reconcilers={"charge": reconcile}) as store:
        chats = [hang(store.scoped(tenant=f"t{number}"), clock) for number in range(12)]
        chats[0].abort("a", "hanging")  # so that it is asked about as unsettled
        assert store.repair().aborted_total == 0
        before = set(threading.enumerate())
        with store.reaper(every_seconds=0.05, all_tenants=True):
            wait_until(lambda: all(chat.call("a").state == "answered" for chat in chats[1:]))
            clock.advance(60)
            wait_until(lambda: chats[0].call("a").settled)
            assert sum("turnlog-pool" in thread.name for thread in set(threading.enumerate()) - before) <= 10
        assert [chat.transcript(CHAT).messages[-1]["content"] for chat in chats[1:3]] == ["t1 t1", "t2 t2"]
        assert not store._backend.engine.reconcilers.questions._tools


def test_a_reaper_serves_one_tenant_by_default(sqlite_store, clock):
    other, own = hang(sqlite_store.scoped(tenant="a"), clock), hang(sqlite_store.scoped(tenant="b"), clock)
    with sqlite_store.scoped(tenant="b").reaper():
        wait_until(lambda: own.call("a").state == "aborted")
    assert other.call("a").state == "issued"
    refused = pytest.raises(turnlog.ConfigurationError, match="names no tenant")
    with refused, sqlite_store.scoped(tenant="b").reaper(all_tenants=True):
        pass


def test_one_tenants_reconcilers_are_not_asked_about_anothers_calls(sqlite_db, clock):
    with sqlite_db.connect(clock=clock, tenant="a", reconcilers={"charge": lambda call: turnlog.Ran("Paid.")}) as store:
        chats = [hang(view, clock) for view in (store, store.scoped(tenant="b"))]
        for chat in chats:
            chat.repair()
        assert [chat.call("a").state for chat in chats] == ["answered", "aborted"]


def test_the_reconcilers_of_views_are_bounded(sqlite_store, monkeypatch):
    monkeypatch.setattr(registry, "_MOST_TENANTS", 3)
    for number in range(10):
        sqlite_store.scoped(tenant=f"t{number}")._backend.register({"charge": lambda call: None})
    assert list(sqlite_store._backend.engine.reconcilers._by_tenant) == ["t7", "t8", "t9"]
