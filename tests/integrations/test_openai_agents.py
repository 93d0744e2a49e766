import asyncio

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    RunHooks,
    Runner,
    RunState,
    Session,
    SessionSettings,
    ShellTool,
    SQLiteSession,
    UserError,
    function_tool,
    input_guardrail,
    output_guardrail,
)
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseFunctionShellToolCall, ResponseReasoningItem

import turnlog
from tests.support.chat import CHAT, calls, event_types, output, user
from tests.support.servers import run_turnlog
from turnlog.integrations.openai_agents import TurnlogSession, turn

pytestmark = pytest.mark.anyio
ID = "ticket/42"


def call(name, id="c1", arguments="{}"):
    return function_call(name, arguments, call_id=id, item_id=f"fc_{id}")


def say(text="Done."):
    return [assistant_message(text)]


@pytest.fixture
def ran():
    return []


@pytest.fixture
def make(ran):
    @function_tool
    def charge() -> dict:
        ran.append("charge")
        return {"charged": len(ran)}

    @function_tool(needs_approval=True)
    def refund() -> str:
        ran.append("refund")
        return "refunded"

    @function_tool(failure_error_function=None)
    async def explode() -> str:
        await asyncio.sleep(0)
        raise RuntimeError("boom")

    def make(*steps, tools=(), name="support", **options):
        return Agent(name, model=ScriptedModel(steps), tools=[charge, refund, explode, *tools], **options)

    return make


async def finish(agent, given, streamed, **options):
    if not streamed:
        return await Runner.run(agent, given, **options)
    result = Runner.run_streamed(agent, given, **options)
    async for _ in result.stream_events():
        pass
    return result


async def run(store, agent, given, streamed=False, id=ID, **options):
    async with turn(store, id, **options) as t:
        return await finish(agent, given, streamed, session=t.session, hooks=t.hooks)


async def decided(agent, result, approve=True):
    state = await RunState.from_string(agent, result.to_state().to_string())
    for interruption in state.get_interruptions():
        (state.approve if approve else state.reject)(interruption)
    return state


async def items(store, id=ID):
    return await TurnlogSession(store, id).get_items()


def kinds(listed):
    return [item.get("role") or item["type"].removeprefix("function_") for item in listed]


def outputs(listed):
    return {item["call_id"]: item["output"] for item in listed if item.get("type") == "function_call_output"}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("hooked", [False, True])
async def test_a_conversation_is_stored_item_for_item_as_sqlite_session_stores_it(store, make, ran, streamed, hooked):
    def script():
        thought = ResponseReasoningItem(id="rs_1", type="reasoning", summary=[], encrypted_content="sealed")
        ran.clear()
        billing = make([call("charge", "c3")], say("Billed."), name="billing")
        first = [thought, *say("One moment."), call("charge")]
        return make(first, say(), say(), say(), [call("transfer_to_billing", "c2")], handoffs=[billing])

    texts, reference = ["Charge me.", "yes", "yes", "Bill me."], SQLiteSession("reference")
    agent = script()
    for text in texts:
        await finish(agent, text, streamed, session=reference)
    agent = script()
    for text in texts:
        if hooked:
            await run(store, agent, text, streamed)
        else:
            await finish(agent, text, streamed, session=TurnlogSession(store, ID))

    assert await items(store) == await reference.get_items()
    assert store.conversation(ID).transcript("openai-responses").epoch == 0


async def test_the_async_store_serves_on_every_backend(any_url, make, ran):
    async with turnlog.aconnect(**any_url) as store:
        await run(store, make([call("charge"), call("charge", "c2")], say()), "Twice.", lease_seconds=30)
        assert kinds(await items(store)) == ["user", "call", "call", "call_output", "call_output", "assistant"]
    assert ran == ["charge", "charge"]


async def test_a_tool_that_raises_costs_no_finished_result(store, make):
    with pytest.raises(UserError, match="boom"):
        await run(store, make([call("charge")], [call("explode", "c2")]), "Go.")

    await run(store, agent := make(say()), "Well?")

    seen = outputs(agent.model.last_call.input)
    assert seen["c1"] == "{'charged': 1}" and "may have run" in seen["c2"]


async def test_a_call_id_that_an_earlier_run_used_is_a_new_call(store, make, ran):
    for _ in range(2):
        await run(store, make([call("charge", "call_0")], say()), "Charge me.")

    assert ran == ["charge", "charge"]
    assert [item["output"] for item in await items(store) if "output" in item] == ["{'charged': 1}", "{'charged': 2}"]


async def test_one_agent_serves_many_conversations_at_once(store, make):
    agent = make(*[say()] * 5)

    await asyncio.gather(*[run(store, agent, f"I am {n}.", id=f"c{n}") for n in range(5)])

    for n in range(5):
        assert [item["content"] for item in await items(store, f"c{n}")][:-1] == [f"I am {n}."]


async def test_the_users_own_hooks_hear_everything(store, make):
    heard = []

    async def hear(name):
        heard.append(name)

    names = [name for name in dir(RunHooks[None]()) if name.startswith("on_")]
    hooks = RunHooks()
    for name in names:
        setattr(hooks, name, lambda *_, name=name, **__: hear(name))
    agent = make([call("charge")], [call("transfer_to_billing", "c2")], handoffs=[make(say(), name="billing")])

    await run(store, agent, "Go.", hooks=hooks)

    assert set(heard) == set(names)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("guarded", [False, True])
async def test_an_approved_call_waits_and_then_runs_once(store, make, ran, clock, streamed, guarded):
    passes = output_guardrail(lambda *_: GuardrailFunctionOutput(None, False))
    agent = make([call("charge"), call("refund", "c2")], say(), output_guardrails=[passes] * guarded)
    paused = await run(store, agent, "Refund me.", streamed)
    clock.advance(86_400)
    store.repair()
    assert [(c.name, c.state) for c in store.calls(state="open").calls] == [("refund", "waiting")]

    await run(store, agent, await decided(agent, paused), streamed)
    with pytest.raises(turnlog.AlreadyAnswered, match="without running refund"):
        await run(store, agent, await decided(agent, paused), streamed)

    assert ran == ["charge", "refund"]
    assert kinds(await items(store)) == ["user", "call", "call", "call_output", "call_output", "assistant"]


async def test_a_rejected_call_gets_the_sdks_own_refusal(store, make, ran):
    agent = make([call("refund")], say())
    paused = await run(store, agent, "Refund me.")

    await run(store, agent, await decided(agent, paused, approve=False))

    assert ran == [] and outputs(await items(store)) == outputs(agent.model.last_call.input) != {}


async def test_a_new_message_replaces_an_approval_and_the_model_sees_that_at_once(store, make, ran):
    agent = make([call("refund")], say())
    paused = await run(store, agent, "Refund me.")

    await run(store, agent, "Never mind.")
    with pytest.raises(turnlog.AlreadyAborted):
        await run(store, agent, await decided(agent, paused))

    assert ran == [] and "was not run" in outputs(agent.model.last_call.input)["c1"]
    assert agent.model.last_call.input == (await items(store))[:-1]


async def test_an_approval_inside_an_agent_tool_can_be_resumed(store, make, ran):
    inner = make([call("refund", "inner")], say("Refunded."), name="clerk").as_tool("clerk", "Refunds.")
    agent = make([call("charge"), call("clerk", "c2", '{"input": "x"}')], say(), tools=[inner])
    paused = await run(store, agent, "Go.")
    assert [(c.name, c.state) for c in store.calls(state="open").calls] == [("clerk", "waiting")]

    await run(store, agent, await decided(agent, paused))

    assert ran == ["charge", "refund"]
    assert outputs(await items(store)) == {"c1": "{'charged': 1}", "c2": "Refunded."}


async def test_a_run_that_paused_before_turnlog_is_resumed_under_it(store, make, ran):
    agent = make([call("refund")], say())
    paused = await Runner.run(agent, "Refund me.")

    await run(store, agent, await decided(agent, paused))

    assert ran == ["refund"] and outputs(await items(store)) == {"c1": "refunded"}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("secret_from", ["model", "tool"])
async def test_what_an_output_guardrail_blocks_is_never_stored(store, make, streamed, secret_from):
    blocks = [output_guardrail(lambda *_: GuardrailFunctionOutput(None, True))]
    agent = make(say("charged"), output_guardrails=blocks)
    if secret_from == "tool":
        agent = make([call("charge")], output_guardrails=blocks, tool_use_behavior="stop_on_first_tool")

    with pytest.raises(OutputGuardrailTripwireTriggered):
        await run(store, agent, "Go.", streamed)

    assert "charged" not in repr(store.conversation(ID).events())
    assert store.conversation(ID).transcript("openai-responses").messages[0]["content"] == "Go."


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_input_guardrail_that_trips_after_the_model_leaves_a_sendable_history(store, make, ran, streamed):
    answered = asyncio.Event()

    class Hooks(RunHooks):
        async def on_tool_start(self, *_):
            answered.set()
            await asyncio.Event().wait()

    @input_guardrail
    async def slow(*_):
        await answered.wait()
        return GuardrailFunctionOutput(None, True)

    with pytest.raises(InputGuardrailTripwireTriggered):
        await run(store, make([call("charge")], input_guardrails=[slow]), "Go.", streamed, hooks=Hooks())

    assert ran == [] and kinds(await items(store)) == ["user", "call", "call_output"]
    assert "was not run" in outputs(await items(store))["c1"]


async def test_a_shell_call_is_claimed_and_runs_once(store, make, ran):
    shell = ShellTool(executor=lambda request: ran.append("shell") or "listed", needs_approval=True)
    action = {"commands": ["ls"]}
    asked = ResponseFunctionShellToolCall(id="sh", call_id="s1", type="shell_call", status="completed", action=action)
    agent = make([asked], say(), tools=[shell])
    paused = await run(store, agent, "List.")

    await run(store, agent, await decided(agent, paused))
    with pytest.raises(turnlog.AlreadyAnswered):
        await run(store, agent, await decided(agent, paused))

    assert ran == ["shell"] and "ToolCallStarted" in event_types(store.conversation(ID))
    assert kinds(await items(store)) == ["user", "shell_call", "shell_call_output", "assistant"]


async def test_an_imported_sqlite_session_goes_on_where_it_was(store, sqlite_db, make, tmp_path):
    old = SQLiteSession(ID, tmp_path / "old.db")
    await Runner.run(make([call("charge")], say()), "Go.", session=old)
    before = await old.get_items()
    old.close()
    imported = run_turnlog("import", tmp_path / "old.db", *sqlite_db.arguments)
    assert imported.returncode == 0, imported.stderr

    session = TurnlogSession(store, ID)
    await Runner.run(make(say()), "More.", session=session)
    session.close()

    assert (await items(store))[:-2] == before


async def test_a_limit_is_the_exact_last_items(store, make):
    await run(store, make([call("charge")], say()), "Go.")
    session = TurnlogSession(store, ID, session_settings=SessionSettings(limit=2))

    assert isinstance(session, Session)
    assert kinds(await session.get_items()) == ["call_output", "assistant"]
    assert [len(await session.get_items(limit)) for limit in (0, 1, 99)] == [0, 1, 4]


async def test_items_are_popped_one_by_one_and_cleared(store, make):
    await run(store, make([call("charge"), call("charge", "c2")], say()), "Go.")
    session = TurnlogSession(store, ID)
    left = await session.get_items()

    while left:
        assert await session.pop_item() == left.pop()
        assert await session.get_items() == left
    assert await session.pop_item() is None
    await session.add_items([user("Again.")])
    await session.clear_session()
    assert await session.get_items() == []


async def test_a_session_that_was_never_written_is_empty(store):
    session = TurnlogSession(store, "new")

    await session.clear_session()

    assert await session.get_items() == [] and await session.pop_item() is None
    assert store.conversations().conversations == []


async def test_a_batch_that_is_added_again_is_stored_once(store):
    session = TurnlogSession(store, ID)
    pair = [
        call("charge").model_dump(exclude_none=True),
        {"type": "function_call_output", "call_id": "c1", "output": "1"},
    ]
    reused = [pair[0], pair[1] | {"output": "2"}]

    for batch in ([user()], [user()], pair, pair, reused, reused):
        await session.add_items(batch)

    assert await session.get_items() == [user(), *pair, *reused]


async def test_a_long_history_with_a_hanging_call_is_taken_in_one_batch(store):
    session = TurnlogSession(store, ID)
    hanging = call("charge").model_dump(exclude_none=True)

    await session.add_items([user(), hanging, *[user(str(n)) for n in range(1100)]])

    stored = await session.get_items()
    assert len(stored) == 1103 and "may have run" in stored[2]["output"]


async def test_a_session_follows_compaction_erasure_and_other_formats(store, make):
    chat, session = store.conversation(ID), TurnlogSession(store, ID)
    chat.append([user("One."), calls("x"), output("x"), user("Two.")], CHAT)
    assert kinds(await session.get_items()) == ["user", "call", "call_output", "user"]

    chat.compact("They spoke.")
    assert ["They spoke." in item["content"] for item in await session.get_items()] == [True, False]

    chat.erase()
    chat.append([user(str(n)) for n in range(9)], CHAT)
    assert await session.get_items() == [user(str(n)) for n in range(9)]


async def test_a_session_alone_refuses_a_run_while_another_holds_a_live_call(store, make, clock):
    store.conversation(ID).append([user(), calls("x")], CHAT)
    agent = make(say())

    with pytest.raises(turnlog.CallsOpen):
        await Runner.run(agent, "Hello?", session=TurnlogSession(store, ID))
    clock.advance(601)
    await Runner.run(agent, "Hello?", session=TurnlogSession(store, ID))

    assert "may have run" in outputs(agent.model.last_call.input)["x"]
