"""The runner on views, and workers that serve all tenants."""

import pytest

import turnlog
from tests.runner.agents_kit import at_rest, calling, echo, said, send, until
from tests.support.chat import CHAT, answer, calls
from turnlog.runner import Runner, ToolContext, tool

pytestmark = pytest.mark.anyio

TENANTS = [f"t{number}" for number in range(12)]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def root(db, clock):
    async with turnlog.AsyncStore(lambda: db.connect(clock=clock)) as opened:
        yield opened


async def send_to_all(store):
    chats = [store.scoped(tenant=tenant).conversation("c") for tenant in TENANTS]
    for chat in chats:
        await send(chat, chat.tenant)
    return chats


async def test_a_handler_and_the_stores_that_it_uses_stay_in_its_tenant(root, db):
    as_bot, audit = root.scoped(actor="bot"), root.scoped(tenant="audit")

    async def handle(turn):
        await root.conversation("c").update(title=turn.tenant)
        await audit.conversation(turn.tenant).update(title="seen")
        listed = [info.title for info in (await as_bot.conversations()).conversations]
        await turn.append([answer(f"{listed} {second.conversation('c').info().title}")], CHAT)

    chats = await send_to_all(root)
    with db.connect() as second:
        async with root.worker(handle, agent="support", concurrency=2, all_tenants=True):
            assert [await at_rest(chat) for chat in chats] == [[name, f"['{name}'] {name}"] for name in TENANTS]
    assert (await root.conversations()).conversations == []
    assert len((await audit.conversations()).conversations) == len(TENANTS)


async def test_a_worker_serves_one_tenant_by_default(astore):
    *others, own = await send_to_all(astore)
    async with Runner(echo(), name="support").worker(astore.scoped(tenant=own.tenant)):
        assert await at_rest(own) == [own.tenant, f"Re: {own.tenant}"]
    assert [(await chat.info()).inbox for chat in others] == [1] * len(others)


async def test_a_page_of_conversations_that_cannot_be_taken_up_hides_none_behind_it(astore):
    *others, last = await send_to_all(astore)
    worker = Runner(echo(), name="support").worker(astore, concurrency=1, all_tenants=True)
    worker._resting = {(chat.tenant, "c", (await chat.info()).version): float("inf") for chat in others}
    async with worker:
        assert await until(lambda: said(last))
    assert [(await chat.info()).inbox for chat in others] == [1] * len(others)


async def test_tools_on_threads_and_sub_agents_stay_in_the_tenant(astore, sqlite_db):
    def where(context: ToolContext) -> str:
        """Say where this runs."""
        return f"{context.tenant} {store.conversation(context.conversation_id).info().parent}"

    helper = Runner(calling(("where", {})), [where]).as_tool("helper", "Helps.")
    runner = Runner(calling(("helper", {"task": "Look."})), [helper], name="support")
    chats = await send_to_all(astore)
    with sqlite_db.connect() as store:
        async with runner.worker(astore, all_tenants=True):
            assert [(await at_rest(chat))[-1] for chat in chats] == [f"{name} c" for name in TENANTS]
    assert (await astore.conversations()).conversations == []


async def test_a_sub_agents_reconciler_stays_in_the_tenant_after_the_turn(root, clock):
    async def look_up(call):
        return turnlog.Ran(root.conversation(call.conversation_id).tenant)

    @tool(reconcile=look_up)
    async def charge() -> str:
        """Charge the card."""
        return "Paid."

    clerk = Runner(calling(("charge", {})), [charge]).as_tool("clerk", "Charges.")
    runner = Runner(calling(("clerk", {"task": "Charge."})), [clerk], name="support")
    acme = root.scoped(tenant="acme")
    await send(chat := acme.conversation("c"), "Please.")
    async with runner.worker(root, all_tenants=True):
        await at_rest(chat)
    await (hanging := acme.conversation("d")).append([calls("a", name="charge")], CHAT)
    await hanging.start("a")
    clock.advance(3600)
    await acme.repair()
    assert (await hanging.transcript(CHAT)).messages[-1]["content"] == "acme"


async def test_all_tenants_is_refused_for_a_server_and_for_one_tenants_view(astore, serve, sqlite_db):
    async with turnlog.aconnect(serve(sqlite_db)) as remote:
        for store, cause in ((remote, "not on a server"), (astore.scoped(tenant="a"), "names no tenant")):
            with pytest.raises(turnlog.ConfigurationError, match=cause):
                Runner(echo(), name="support").worker(store, all_tenants=True)
            with pytest.raises(turnlog.ConfigurationError, match=cause):
                store.worker(said, agent="support", all_tenants=True)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(("decision", "event"), [("approve", "CallApproved"), ("deny", "ToolCallAborted")])
async def test_a_decision_through_the_runner_names_the_person(store, decision, event, is_nested):
    @tool(needs_approval=True)
    async def refund() -> str:
        """Refund it."""
        return "Refunded."

    runner = Runner(calling(("refund", {})), [refund])
    if is_nested:
        runner = Runner(calling(("clerk", {"task": "Refund."})), [runner.as_tool("clerk", "Refunds.")])
    astore = await turnlog.AsyncStore(lambda: store)
    await runner.run(chat := astore.conversation("c"), "Please.")
    (call,) = await chat.waiting_calls()
    position = store.events(limit=1000).position
    result = await getattr(runner, decision)(astore.scoped(actor="ann").conversation("c"), call.key)
    assert result.finish_reason == "stop"
    events = [found for found in store.events(position, 1000).events if "actor" in found.data]
    assert (call.conversation_id, event) in [(found.conversation_id, found.type) for found in events]
    assert {found.data["actor"] for found in events} == {"ann" if chat.tenant else "api|ann"}
