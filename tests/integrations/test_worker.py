"""Each framework as a worker's handler. Every worker has a handler of its own, so they share only the log."""

import asyncio
import io
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from pydantic import create_model

import turnlog
from tests.integrations import worker_app
from tests.integrations.worker_app import HANDLERS, PROMPT
from tests.runner.agents_kit import Gate, at_rest, send, until
from tests.support import mock_model as mock
from tests.support.paths import ROOT
from turnlog.domain.texts import abort_text

pytestmark = pytest.mark.anyio
each_framework = pytest.mark.parametrize("framework", HANDLERS)
UNKNOWN = abort_text("hanging", "unknown")


class Stalling(mock.Handler):
    """A request that ends in the word "slowly" waits until the model is released. The mock does not see that word."""

    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(data)
        *_, (_, _, last) = mock.read(body.get("messages") or body["input"])
        if last.endswith(" slowly"):
            self.server.stalled.set()
            self.server.released.wait(60)
        self.rfile = io.BytesIO(data.replace(b" slowly", b"       "))
        super().do_POST()


@pytest.fixture
def model(model):
    model.RequestHandlerClass, model.stalled = Stalling, threading.Event()
    model.handle_error = lambda *request: None  # a killed worker no longer listens
    return model


class Shop:
    def __init__(self, store, model):
        self.store, self.model, self.chat = store, model, store.conversation("c")
        self.ran, self.gate, self.turns = [], Gate(), []
        self.tools = [self._tool(name) for name in ("charge", "ship", "hang", "refund", "wire")]

    def _tool(self, name):
        async def tool() -> str:
            """Do it."""
            self.ran.append(name)
            return await self.gate(f"{name} ok") if name == "hang" else f"{name} ok"

        tool.__name__ = name
        return tool

    def worker(self, framework, **options):
        handler = framework(self.store, self.model.url, self.tools, **options)
        return self.store.worker(lambda turn: self.turns.append(turn) or handler(turn), agent="support")

    async def work(self, framework, **options):
        async with self.worker(framework, **options):
            return await at_rest(self.chat)

    async def waiting(self):
        return {call.name: call.key for call in await self.chat.waiting_calls()}

    async def logged(self, type):
        return [event.data for event in await self.chat.events() if event.type == type]

    async def deploy(self, worker, then):
        """Stop a worker, and let its run on once it has been told."""
        stopping = asyncio.create_task(worker.__aexit__())
        await until(lambda: self.turns[-1].leaving)
        then()
        await stopping


@pytest.fixture
async def shop(store, model):
    return Shop(await turnlog.AsyncStore(lambda: store), model)


def said_by_users(model):
    return [text.strip() for role, _, text in model.history if role == "user"]


@each_framework
async def test_messages_are_answered_once_and_in_order(shop, model, framework):
    for text in ("Hi.", "call charge", "Hi.", "Hi."):
        await send(shop.chat, text)

    said = await shop.work(framework)

    assert said == ["Hi.", "Done.", "call charge", "Done.", "Hi.", "Done.", "Hi.", "Done."]
    assert said_by_users(model) == said[::2] and json.dumps(model.body).count(PROMPT) == 1
    assert len(model.answered) == 5 and model.only_grew() and shop.ran == ["charge"] and len(shop.turns) == 4


@each_framework
async def test_workers_that_take_turns_miss_nothing_of_each_other(shop, model, framework):
    handlers = [framework(shop.store, model.url, shop.tools) for _ in range(2)]
    texts = ["call charge", "a", "b", "call ship", "c"]
    async with shop.store.worker(lambda turn: handlers.reverse() or handlers[0](turn), agent="support"):
        for text in texts:
            await send(shop.chat, text)
        assert await at_rest(shop.chat) == [each for text in texts for each in (text, "Done.")]
    assert said_by_users(model) == texts and model.only_grew()


@each_framework
@pytest.mark.parametrize("during", ["call hang", "Think slowly", "call charge slowly"])
async def test_a_steering_message_is_answered(shop, model, framework, during):
    async with shop.worker(framework):
        await send(shop.chat, during)
        await until(lambda: shop.gate.entered or model.stalled.is_set())
        await send(shop.chat, "In blue.", mode="steer")
        shop.gate.opened.set()
        model.released.set()
        said = await at_rest(shop.chat)

    assert said.count("Done.") == len(shop.turns) and model.history[-1] == ("user", None, "In blue.")
    assert sum(history[-1][2] == "In blue." for history in model.answered) == model.heard("In blue.") == 1
    assert len(await shop.logged("ToolCallIssued")) == len(shop.ran)
    assert len(shop.turns) == (2 if during == "Think slowly" or framework is worker_app.agents_sdk else 1)


@each_framework
@pytest.mark.parametrize("decisions", ["+", "-", "++", "-+", "+-"])
async def test_another_worker_goes_on_after_each_decision(shop, model, framework, decisions):
    names = dict(zip(("refund", "wire"), decisions, strict=False))
    await send(shop.chat, "call " + " ".join(names))
    await send(shop.chat, "Thanks.")
    await shop.work(framework)
    for name, decision in names.items():
        assert name not in shop.ran and len(model.answered) == 1
        await (shop.chat.approve if decision == "+" else shop.chat.deny)((await shop.waiting())[name])
        said = await shop.work(framework)

    assert said[1:] == ["Done.", "Thanks.", "Done."] and len(model.answered) == 3
    assert sorted(shop.ran) == [name for name in names if names[name] == "+"]
    for name, decision in names.items():
        assert (f"{name} ok" if decision == "+" else "was denied") in model.outputs(name)[0]
    assert not any(started["unasked"] for started in await shop.logged("ToolCallStarted"))


@each_framework
async def test_an_approval_holds_for_its_call_alone(shop, model, framework):
    await send(shop.chat, "call charge refund")
    await shop.work(framework)
    for key in (await shop.waiting()).values():
        await shop.chat.approve(key)
    await send(shop.chat, "call refund")
    await shop.work(framework)

    assert sorted(shop.ran) == ["charge", "refund"] and [*await shop.waiting()] == ["refund"]
    assert model.outputs("charge") == ["charge ok"]


@each_framework
async def test_a_deploy_lets_a_tool_finish_and_asks_the_model_no_more(shop, model, framework):
    await send(shop.chat, "call charge hang")
    worker = await shop.worker(framework).__aenter__()
    await until(lambda: shop.gate.entered)
    await shop.deploy(worker, shop.gate.opened.set)
    assert len(model.answered) == 1

    assert await shop.work(framework) == ["call charge hang", "Done."]
    assert sorted(shop.ran) == ["charge", "hang"] and model.outputs("hang") == ["hang ok"]
    assert [left["error"] for left in await shop.logged("TurnLeft")] == [None]


@pytest.mark.parametrize(
    ("framework", "options"), [*((each, {}) for each in HANDLERS), (worker_app.langgraph, {"handle_tool_errors": True})]
)
async def test_a_deploy_leaves_the_calls_of_a_late_response_to_the_next_worker(shop, model, framework, options):
    await send(shop.chat, "call charge ship slowly")
    worker = await shop.worker(framework, **options).__aenter__()
    await until(model.stalled.is_set)
    await shop.deploy(worker, model.released.set)
    assert shop.ran == []
    await send(shop.chat, "Thanks.")

    assert (await shop.work(framework))[1:] == ["Done.", "Thanks.", "Done."]
    assert sorted(shop.ran) == ["charge", "ship"] and model.outputs("ship") == ["ship ok"]
    assert not await shop.logged("ToolCallAborted") and len(model.answered) == 3 and model.only_grew()


@each_framework
async def test_a_steering_message_that_overtook_a_response_outlives_a_deploy(shop, model, framework):
    await send(shop.chat, "call charge slowly")
    worker = await shop.worker(framework).__aenter__()
    await until(model.stalled.is_set)
    await send(shop.chat, "In blue.", mode="steer")
    await shop.deploy(worker, model.released.set)
    await shop.work(framework)

    assert [(role, text) for role, _, text in model.history[-2:]] == [("output", "charge ok"), ("user", "In blue.")]
    assert shop.ran == ["charge"] and len(model.answered) == 2 and model.heard("In blue.") == 1


@each_framework
async def test_a_stop_ends_the_run_and_nobody_goes_on(shop, model, framework):
    async with shop.worker(framework):
        await send(shop.chat, "call hang")
        await until(lambda: shop.gate.entered)
        await shop.chat.cancel()
        await at_rest(shop.chat)

    assert [aborted["reason"] for aborted in await shop.logged("ToolCallAborted")] == ["stopped"]
    assert len(model.answered) == len(shop.turns) == 1


@each_framework
async def test_a_reconciler_is_asked_about_the_tool_that_was_under_way(db, model, framework):
    with db.connect(reconcilers={"hang": lambda call: turnlog.Ran("It had finished.")}) as store:
        shop = Shop(await turnlog.AsyncStore(lambda: store), model)
        await send(shop.chat, "call hang")
        async with shop.store.worker(framework(shop.store, model.url, shop.tools), agent="support", drain_seconds=0):
            await until(lambda: shop.gate.entered)

        assert await shop.work(framework) == ["call hang", "Done."]
    assert shop.ran == ["hang"] and model.outputs("hang") == ["It had finished."]


@pytest.mark.slow
@pytest.mark.parametrize("framework", HANDLERS[:3])
async def test_a_second_worker_goes_on_after_a_kill(sqlite_db, model, framework):
    ahead = 0
    with sqlite_db.connect(clock=lambda: time.time() + ahead) as store:
        shop = Shop(await turnlog.AsyncStore(lambda: store), model)
        asking, answered = shop.store.conversation("asking"), shop.store.conversation("answered")
        for chat, text in ((shop.chat, "call charge hang ship"), (asking, "Think slowly"), (answered, "Hi.")):
            await send(chat, text)
        command = [sys.executable, "-m", worker_app.__name__, framework.__name__, sqlite_db.url, model.url]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as first:
            try:
                ran = [await asyncio.to_thread(first.stdout.readline) for _ in range(2)]
                await until(lambda: model.stalled.is_set() and store.calls(state="answered").calls)
                await until(lambda: len(store.conversation("answered").messages().messages) == 2)
            finally:
                first.kill()
            assert sorted(ran) == ["charge\n", "hang\n"] and not first.stdout.read()
        model.released.set()
        ahead = 60

        async with shop.worker(framework):
            for chat in (shop.chat, asking, answered):
                assert (await at_rest(chat))[1:] == ["Done."]

    (model.history,) = [history for history in model.answered if history[-1][0] == "output"]
    assert (model.outputs("charge"), model.outputs("ship")) == (["Charged."], ["ship ok"])
    assert UNKNOWN in model.outputs("hang")[0]
    assert shop.ran == ["ship"] and sorted(turn.conversation_id for turn in shop.turns) == ["asking", "c"]


@pytest.mark.parametrize("kind", ["data", "function"])
@pytest.mark.parametrize("dies", ["before its tools", "at the next tool", "before the turn's end"])
async def test_an_output_tool_answers_once(shop, model, kind, dies):
    from pydantic_ai import ToolOutput

    async def reply() -> str:
        """Send the answer."""
        shop.ran.append("reply")
        return "Sent."

    async def before_tool(name):
        if name == {"before its tools": "charge", "at the next tool": "ship"}.get(dies) and len(shop.turns) == 1:
            await shop.gate()

    output = ToolOutput(reply if kind == "function" else create_model("Reply"), name="reply")
    run = worker_app.pydantic(shop.store, model.url, shop.tools, before_tool, output_type=output)
    results = []

    async def handler(turn):
        shop.turns.append(turn)
        result = await run(turn)
        results.append(result.output if len(shop.turns) > 1 else await shop.gate())

    await send(shop.chat, "call charge reply ship")
    async with shop.store.worker(handler, agent="support", drain_seconds=0):
        await until(lambda: shop.gate.entered)
    async with shop.store.worker(handler, agent="support"):
        await at_rest(shop.chat)

    assert len(model.answered) == 1 and len(await shop.logged("TurnLeft")) == 1
    assert sorted(shop.ran) == (["charge", "reply", "ship"] if kind == "function" else ["charge", "ship"])
    assert [call.state for call in (await shop.store.calls()).calls] == ["answered"] * 3
    assert len(results) == (kind == "data" or dies == "before its tools") and None not in results


async def test_the_sdk_goes_on_with_the_agent_that_it_had_handed_off_to(shop, model):
    def triage(store, url, tools):
        billing = worker_app.sdk_agent(url, tools, "billing")
        return worker_app.agents_sdk(store, url, [], agent=worker_app.sdk_agent(url, [], handoffs=[billing]))

    calls = [
        {"type": "function_call", "call_id": name, "name": name, "arguments": "{}"}
        for name in ("transfer_to_billing", "refund")
    ]
    output = {"type": "function_call_output", "call_id": "transfer_to_billing", "output": "{}"}
    async with shop.chat.turn(agent="support") as turn:
        await turn.append([{"role": "user", "content": "Refund it."}, calls[0], output], "openai-responses")
        await turn.append(calls[1:], "openai-responses", waiting=["refund"])
    await shop.chat.approve("refund")

    assert await shop.work(triage) == ["Refund it.", "Done."]
    assert shop.ran == ["refund"] and "refund" in [tool["name"] for tool in model.body["tools"]]


async def test_the_sdk_can_stream_after_it_has_caught_up(shop, model):
    from agents import OpenAIChatCompletionsModel, Runner

    from turnlog.integrations import openai_agents

    chat_model = OpenAIChatCompletionsModel("mock", worker_app.client(model.url))
    agent = worker_app.sdk_agent(model.url, shop.tools).clone(model=chat_model)

    async def handler(turn):
        async with openai_agents.turn(shop.store, "c") as t:
            result = Runner.run_streamed(await t.catch_up(agent), [], session=t.session, hooks=t.hooks)
            async for _ in t.stream_events(result):
                pass

    await send(shop.chat, "call charge refund")
    await shop.work(lambda *_: handler)
    await shop.chat.approve((await shop.waiting())["refund"])

    assert (await shop.work(lambda *_: handler))[1:] == ["Done."] and shop.ran == ["charge", "refund"]


async def test_a_handler_that_would_pass_over_an_approved_call_is_refused(shop, model, caplog):
    from agents import Runner

    from turnlog.integrations import openai_agents

    async def careless(turn):
        async with openai_agents.turn(shop.store, "c") as t:
            await Runner.run(worker_app.sdk_agent(model.url, shop.tools), [], session=t.session, hooks=t.hooks)

    await send(shop.chat, "call refund")
    await shop.work(worker_app.agents_sdk)
    await shop.chat.approve((await shop.waiting())["refund"])
    async with shop.store.worker(careless, agent="support"):
        await until(lambda: shop.logged("TurnLeft"))

    assert "of refund is still to run" in caplog.text and [*await shop.waiting()] == ["refund"]


@pytest.mark.parametrize("framework", [worker_app.langgraph, worker_app.pydantic])
async def test_a_tool_that_asks_for_an_approval_itself_gets_it(shop, model, framework):
    from langgraph.types import interrupt
    from pydantic_ai import ApprovalRequired, RunContext

    async def in_a_graph() -> str:
        """Ask first."""
        return f"Approved: {interrupt('Sure?')}"

    async def in_an_agent(context: RunContext) -> str:
        """Ask first."""
        if not context.tool_call_approved:
            raise ApprovalRequired
        return "Approved: True"

    async def charge() -> str:
        """Outlast the question."""
        await asyncio.sleep(0.2)
        shop.ran.append("charge")
        return "Charged."

    shop.tools[0] = charge
    shop.tools.append(tool := in_a_graph if framework is worker_app.langgraph else in_an_agent)
    await send(shop.chat, f"call charge {tool.__name__}")
    await shop.work(framework)
    await shop.chat.approve((await shop.waiting())[tool.__name__])

    assert (await shop.work(framework))[1:] == ["Done."]
    assert shop.ran == ["charge"] and model.outputs(tool.__name__) == ["Approved: True"]


async def test_a_turn_is_adopted_for_its_own_conversation_alone_and_through_any_store_object(
    shop, model, sqlite_db, clock
):
    with sqlite_db.connect(clock=clock) as second:
        run = worker_app.pydantic(second, model.url, [])

        async def handler(turn):
            await second_chat.append([{"role": "user", "content": "Aside."}], "openai-chat")
            await run(SimpleNamespace(conversation_id="other"))
            await run(turn)

        second_chat = shop.store.conversation("other")
        await send(shop.chat, "Hi.")
        async with shop.store.worker(handler, agent="support"):
            assert await at_rest(shop.chat) == ["Hi.", "Done."]
    assert await at_rest(second_chat) == ["Aside.", "Done."] and len(await shop.logged("TurnBegan")) == 1


@each_framework
async def test_an_approval_works_over_http(serve, sqlite_db, model, framework):
    async with turnlog.aconnect(serve(sqlite_db)) as store:
        shop = Shop(store, model)
        await send(shop.chat, "call refund")
        await shop.work(framework)
        await shop.chat.approve((await shop.waiting())["refund"])

        assert await shop.work(framework) == ["call refund", "Done."] and shop.ran == ["refund"]


@pytest.mark.parametrize("order", [1, -1])
async def test_a_deferred_call_beside_an_approval_begins_once_and_keeps_its_result(shop, model, order):
    from pydantic_ai import CallDeferred

    async def print_label() -> str:
        """Leave it to the warehouse."""
        shop.ran.append("print_label")
        raise CallDeferred

    shop.tools.append(print_label)
    await send(shop.chat, "call print_label refund")
    await shop.work(worker_app.pydantic)
    keys = await shop.waiting()
    news = [lambda: shop.chat.approve(keys["refund"]), lambda: shop.chat.record_output(keys["print_label"], "Printed.")]
    for tell in news[::order]:
        await tell()
        said = await shop.work(worker_app.pydantic)

    assert said[1:] == ["Done."] and shop.ran == ["print_label", "refund"]
    assert model.outputs("print_label") == ["Printed."]


@pytest.mark.parametrize("is_denied", [False, True])
async def test_an_external_tools_result_is_replayed_beside_an_approval(shop, model, is_denied):
    from pydantic_ai import ExternalToolset, ToolDefinition

    options = {"toolsets": [ExternalToolset([ToolDefinition(name="locate")])]}
    await send(shop.chat, "call locate refund")
    await shop.work(worker_app.pydantic, **options)
    keys = await shop.waiting()
    await (shop.chat.deny if is_denied else shop.chat.record_output)(keys["locate"], "At home.")
    await shop.chat.approve(keys["refund"])

    assert (await shop.work(worker_app.pydantic, **options))[1:] == ["Done."]
    assert shop.ran == ["refund"] and model.outputs("locate")[0].endswith('At home."}' if is_denied else "At home.")


async def test_an_approval_inside_an_agent_that_is_a_tool_needs_the_saved_state(shop, model, caplog, clock):
    from agents import RunState

    from turnlog.integrations import openai_agents

    agent, saved = worker_app.sdk_agent(model.url, []), []
    inner = worker_app.sdk_agent(model.url, shop.tools, "billing")
    agent.tools.append(
        inner.as_tool(
            "billing", "Ask billing.", parameters=create_model("Nothing"), input_builder=lambda _: "call refund"
        )
    )

    async def handler(turn):
        state = None
        if any(call.approved for call in turn.open_calls) and caplog.text:
            state = await RunState.from_string(agent, saved[0])
            state.approve(state.get_interruptions()[0])
        async with openai_agents.turn(shop.store, "c") as t:
            saved.append((await t.run(agent, state)).to_state().to_string())

    await send(shop.chat, "call billing")
    await shop.work(lambda *_: handler)
    await shop.chat.approve((await shop.waiting())["billing"])
    async with shop.worker(lambda *_: handler):
        await until(lambda: shop.logged("TurnLeft"))
    assert "only its saved RunState" in caplog.text and shop.ran == []
    clock.advance(60)

    assert await shop.work(lambda *_: handler) == ["call billing", "Done."] and shop.ran == ["refund"]


async def test_a_graph_that_does_not_reach_its_open_calls_fails_the_turn(shop, caplog):
    from langgraph.graph import START, MessagesState, StateGraph

    from turnlog.integrations.langgraph import TurnlogNodes, answer

    await send(shop.chat, "call refund")
    await shop.work(worker_app.langgraph)
    await shop.chat.approve((await shop.waiting())["refund"])
    graph = StateGraph(MessagesState).add_node("ask", TurnlogNodes(shop.store).model(lambda state: None))
    app = graph.add_edge(START, "ask").compile()
    async with shop.store.worker(lambda turn: answer(app, turn), agent="support"):
        await until(lambda: shop.logged("TurnLeft"))

    assert "has not run the calls" in caplog.text and [*await shop.waiting()] == ["refund"]


@pytest.mark.parametrize("page", ["openai-agents", "langgraph", "langchain", "pydantic-ai"])
async def test_the_handler_of_a_frameworks_page_answers(shop, model, page, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    text = (ROOT / f"docs/guides/{page}.md").read_text()
    first, *_, handler = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    first = first.replace('turnlog.connect("sqlite:///chat.db")', "borrowed").replace("asyncio.run(main())", "")
    names = {"borrowed": nullcontext(shop.store), "store": shop.store}
    await asyncio.to_thread(exec, first + handler, names)

    await send(shop.chat, "Hi.")
    assert await shop.work(lambda *_: names["handler"]) == ["Hi.", "Done."]


@pytest.mark.slow
def test_the_example_finishes_a_killed_turn(tmp_path):
    example = [sys.executable, ROOT / "examples/framework_worker.py"]
    printed = subprocess.run(example, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=150).stdout

    assert "charge: Charged $42." in printed and f"ship: {UNKNOWN}" in printed and "email: The receipt" in printed


@each_framework
async def test_one_handler_serves_all_tenants_and_mixes_none(sqlite_db, model, framework):
    async with turnlog.aconnect(sqlite_db.url) as store:
        async with store.worker(framework(store, model.url, []), agent="support", all_tenants=True):
            for tenant in ("acme", "globex"):
                await send(chat := store.scoped(tenant=tenant).conversation("c"), tenant)
                assert await at_rest(chat) == [tenant, "Done."] and said_by_users(model) == [tenant]
        assert (await store.conversations()).conversations == []


async def test_a_checkpointers_thread_that_tenants_would_share_is_refused(sqlite_db, model, caplog):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    from turnlog.integrations.langchain import TurnlogMiddleware

    async def handler(turn):
        await agent.ainvoke({"messages": []}, {"configurable": {"thread_id": turn.conversation_id}})

    async with turnlog.aconnect(sqlite_db.url) as store:
        options = {"middleware": [TurnlogMiddleware(store)], "checkpointer": InMemorySaver()}
        agent = create_agent(worker_app.chat_model(model.url), [], **options)
        await send(store.scoped(tenant="acme").conversation("c"), "Hi.")
        async with store.worker(handler, agent="support", all_tenants=True):
            await until(lambda: "thread_id must hold the tenant" in caplog.text)
    assert not model.answered
