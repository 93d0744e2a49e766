import asyncio
from contextlib import nullcontext

import pytest

import turnlog
from tests.runner.agents_kit import Gate, Thinker, at_rest, calling, cut_off, echo, said, send, until
from tests.runner.kit import Heard, Sleeps
from tests.support.chat import CHAT, user
from turnlog.runner import ProviderError, Retry, Runner, ToolContext, ToolError, client_tool, tool
from turnlog.services import engine
from turnlog.services.operations import approvals
from turnlog.services.operations.base import Address

pytestmark = pytest.mark.anyio
DELEGATE = ("helper", {"task": "Do it."})


class Shop:
    """A sub-agent that pays, and then thinks until the gate opens."""

    def __init__(self, *, approval=False, is_open=True):
        self.paid, self.gate = [], Gate()
        if is_open:
            self.gate.opened.set()

        @tool(needs_approval=approval)
        async def pay(context: ToolContext):
            self.paid.append(context.context)
            return "Paid."

        def think(messages):
            return self.gate(messages[-1]["content"]) if messages[-1]["role"] == "tool" else [("pay", {})]

        self.runner = Runner(Thinker(think), [pay])

    def above(self, depth=1, name="support"):
        runner = self.runner
        for level in range(depth, 0, -1):
            runner = Runner(calling(DELEGATE), [runner.as_tool("helper", "Helps.")], name=name if level == 1 else None)
        return runner

    def by_recipe(self, policy):
        @tool(retry=Retry(policy))
        async def helper(task: str, context: ToolContext):
            result = await self.runner.run(await context.child(), task, context=context.context)
            if result.finish_reason != "stop":
                raise ToolError(f"It ended with {result.finish_reason}.")
            return result.text

        return Runner(calling(DELEGATE), [helper], name="support")


def parent_of(shop, kind):
    return shop.by_recipe("idempotent") if kind == "recipe" else shop.above(kind)


async def test_a_sub_agent_works_in_a_child_with_the_parents_context(any_chat):
    shop = Shop()
    result = await shop.above().run(any_chat, "Go.", context="ann")
    assert (result.text, shop.paid) == ("Paid.", ["ann"])
    assert list(shop.above()._config.tools["helper"].parameters["properties"]) == ["task"]
    (child,) = (await any_chat.call(result.tools[0].key)).children
    assert child.startswith(any_chat.id)


@pytest.mark.parametrize("kind", [1, 3, "recipe"])
@pytest.mark.parametrize("thaws", [False, True])
async def test_a_child_that_died_is_resumed_and_not_given_its_task_again(astore, other, achat, clock, kind, thaws):
    shop = Shop(is_open=False)
    runner = parent_of(shop, kind)
    run = asyncio.create_task(runner.run(other.conversation(achat.id), "Go."))
    await until(lambda: shop.gate.entered)
    restore = cut_off(other)
    clock.advance(31)
    async with runner.worker(astore):
        await until(lambda: shop.gate.entered == 2)
        if thaws:  # what the old process does on finding its turn gone must not harm the new one
            restore()
        else:
            run.cancel()
        await asyncio.wait([run])
        shop.gate.opened.set()
        assert await at_rest(achat) == ["Go.", "Paid."]
    assert len(shop.paid) == 1 and (run.cancelled() or isinstance(run.exception(), turnlog.TurnEnded))


@pytest.mark.parametrize("meanwhile", ["resumed", "aborted"])
async def test_a_process_that_froze_before_it_gave_the_task_cannot_give_it_later(
    astore, other, achat, clock, meanwhile
):
    shop, gate = Shop(), Gate()

    @tool(retry=Retry("idempotent"))
    async def helper(task: str, context: ToolContext):
        child = await context.child()
        if not gate.entered:
            await gate()
        return (await shop.runner.run(child, task)).text

    runner = Runner(calling(DELEGATE), [helper])
    frozen = asyncio.create_task(runner.run(other.conversation(achat.id), "Go."))
    await until(lambda: gate.entered)
    restore = cut_off(other)
    clock.advance(31)
    await (runner.resume(achat) if meanwhile == "resumed" else achat.repair())
    restore()
    gate.opened.set()
    with pytest.raises(turnlog.TurnEnded):
        await frozen
    assert len(shop.paid) == (meanwhile == "resumed")


async def test_a_tool_that_may_not_run_again_tells_what_its_child_did_and_stops_it(astore, other, achat, clock):
    shop = Shop(is_open=False)
    run = asyncio.create_task((runner := shop.by_recipe("never")).run(other.conversation(achat.id), "Go."))
    await until(lambda: shop.gate.entered)
    cut_off(other)
    run.cancel()
    clock.advance(31)
    result = await runner.resume(achat)
    assert result.text.endswith("finished calls of these tools: pay.") and len(shop.paid) == 1
    assert [found.turn_id for found in (await astore.conversations()).conversations] == [None, None]


@pytest.mark.parametrize("kind", [2, "recipe"])
async def test_a_deploy_hands_a_family_over_at_once(astore, achat, kind):
    shop = Shop(is_open=False)
    runner = parent_of(shop, kind)
    async with runner.worker(astore, drain_seconds=600):
        await send(achat, "Go.")
        await until(lambda: shop.gate.entered)
    shop.gate.opened.set()
    async with runner.worker(astore, max_tries=1):
        assert await at_rest(achat) == ["Go.", "Paid."]
    assert len(shop.paid) == 1


@pytest.mark.parametrize("kind", [1, 3, "recipe"])
@pytest.mark.parametrize("where", ["parent", "parent's key", "child"])
async def test_an_approval_reaches_the_parent_and_a_worker_goes_on(astore, achat, kind, where):
    shop = Shop(approval=True)
    runner, heard = parent_of(shop, kind), Heard()
    result = await runner.run(achat, "Go.", context="ann", sink=heard)
    own, inner = result.tools
    assert (result.finish_reason, own.status, inner.name, inner.needs_approval) == ("suspended", "waiting", "pay", True)
    assert heard.of("tool_use")[-1] == inner
    assert [(call.key, call.conversation_id) for call in await achat.waiting_calls()] == [
        (inner.key, inner.conversation_id)
    ]
    chat = astore.conversation(inner.conversation_id) if where == "child" else achat
    key = own.key if where == "parent's key" else inner.key
    await chat.approve(key)
    assert [found.id for found in (await astore.conversations(needs_answer=True)).conversations] == [achat.id]
    async with runner.worker(astore):
        assert await at_rest(achat) == ["Go.", "Paid."]
    with pytest.raises(turnlog.Conflict):
        await chat.approve(key)
    assert shop.paid == ["ann"]


@pytest.mark.parametrize("decision", ["approve", "deny"])
async def test_the_parents_runner_takes_a_decision_with_no_worker(any_chat, decision):
    shop = Shop(approval=True)
    runner = shop.above(2, name=None)
    key = (await runner.run(any_chat, "Go.")).tools[-1].key
    result = await getattr(runner, decision)(any_chat, key)
    assert ("Paid." if decision == "approve" else "denied") in result.text
    assert len(shop.paid) == (decision == "approve")
    with pytest.raises(turnlog.Conflict):
        await runner.approve(any_chat, key)


async def test_the_parent_hears_of_an_approval_that_the_childs_runner_took(astore, achat):
    shop = Shop(approval=True)
    inner = (await (runner := shop.above()).run(achat, "Go.")).tools[-1]
    await shop.runner.approve(astore.conversation(inner.conversation_id), inner.key)
    async with runner.worker(astore):
        assert await at_rest(achat) == ["Go.", "Paid."]
    assert len(shop.paid) == 1


async def test_a_decision_that_a_crash_kept_from_the_parent_is_passed_on_by_a_worker(astore, achat, monkeypatch):
    shop = Shop(approval=True)
    inner = (await (runner := shop.above(2)).run(achat, "Go.")).tools[-1]
    with monkeypatch.context() as crash:
        crash.setattr(engine, "pass_decision_on", lambda *given: None)
        await achat.approve(inner.key)
    assert (await achat.info()).answer_due_at is None
    async with runner.worker(astore):
        await until(lambda: shop.paid)
        assert await at_rest(achat) == ["Go.", "Paid."]
    assert (await astore.conversations(needs_answer=True)).conversations == []


async def test_the_parents_key_does_not_approve_a_second_question_unseen(achat):
    @tool(needs_approval=True)
    async def pay():
        return "Paid."

    child = Runner(Thinker(lambda messages: [("pay", {})] if len(messages) < 5 else "Done."), [pay])
    runner = Runner(calling(DELEGATE), [child.as_tool("helper", "Helps.")])
    own = (await runner.run(achat, "Go.")).tools[0]
    second = (await runner.approve(achat, own.key)).tools[-1]
    with pytest.raises(turnlog.Conflict, match=second.key):
        await runner.approve(achat, own.key)
    assert (await runner.approve(achat, second.key)).text == "Done."


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("how", ["cancel", "message", "steer", "rewind"])
async def test_a_childs_approval_goes_when_the_parents_would(astore, achat, monkeypatch, how, crashes):
    shop = Shop(approval=True)
    inner = (await shop.above(2, name=None).run(achat, "Go.")).tools[-1]
    if crashes:
        monkeypatch.setattr(engine, "stop_orphans", lambda *given: None)
    await {
        "cancel": achat.cancel,
        "message": lambda: achat.append([user("Stop.")], CHAT),
        "steer": lambda: send(achat, "Stop.", mode="steer"),
        "rewind": lambda: achat.rewind(0),
    }[how]()
    child = astore.conversation(inner.conversation_id)
    for approve in (child.approve, child.start, lambda key: shop.runner.approve(child, key)):
        with pytest.raises(turnlog.AlreadyAborted):
            await approve(inner.key)
    assert shop.paid == [] and await achat.waiting_calls() == []
    assert crashes or (await astore.calls(state="waiting")).calls == []


async def test_a_tool_that_fails_on_its_childs_approval_takes_that_with_it(astore, achat):
    shop = Shop(approval=True)
    assert "suspended" in (await shop.by_recipe("never").run(achat, "Go.")).text
    assert (await astore.calls(state="waiting")).calls == []


async def test_a_forks_copy_of_the_call_does_not_stop_the_sources_child(astore, achat):
    shop = Shop(approval=True)
    key = (await (runner := shop.above()).run(achat, "Go.")).tools[-1].key
    await (await achat.fork("copy")).cancel()
    assert (await runner.approve(achat, key)).text == "Paid."


async def test_a_childs_client_tool_reaches_the_client_and_its_output_the_parent(astore, achat):
    @client_tool
    def locate():
        pass

    child = Runner(calling(("locate", {})), [locate])
    runner = Runner(calling(DELEGATE), [child.as_tool("helper", "Helps.")], name="support")
    inner = (await runner.run(achat, "Go.")).tools[-1]
    assert inner.on_client
    await astore.conversation(inner.conversation_id).record_output(inner.key, "Oslo.")
    async with runner.worker(astore):
        assert await at_rest(achat) == ["Go.", "Oslo."]


async def test_a_tool_with_several_tasks_gets_the_earlier_answers_back(astore, achat):
    shop, first = Shop(approval=True), Runner(model := echo())

    @tool(retry=Retry("idempotent"))
    async def helper(task: str, context: ToolContext):
        plan = await first.run(await context.child(), f"Plan {len(model.asked)}.")  # other words when it comes again
        return f"{plan.text} {(await shop.runner.run(await context.child(), task)).text}"

    runner = Runner(calling(DELEGATE), [helper])
    inner = (await runner.run(achat, "Go.")).tools[-1]
    assert (await runner.approve(achat, inner.key)).text == "Re: Plan 0. Paid."
    assert await said(astore.conversation(inner.conversation_id)) == ["Plan 0.", "Re: Plan 0.", "Do it.", "Paid."]


async def test_a_childs_outage_is_retried_by_resuming_it(achat):
    shop = Shop()
    think, failures = shop.runner._config.providers[0].think, [ProviderError("Overloaded.", "provider_degraded")] * 4

    def flaky(messages):
        if shop.paid and failures:
            raise failures.pop()
        return think(messages)

    child = Runner(Thinker(flaky), shop.runner._config.tools.values(), sleep=Sleeps())
    result = await Runner(calling(DELEGATE), [child.as_tool("helper", "Helps.")], sleep=Sleeps()).run(achat, "Go.")
    assert (result.text, result.tools[0].attempts, len(shop.paid)) == ("Paid.", 2, 1)


async def test_a_childs_progress_renews_the_parents_tries(sqlite_db, astore, achat, clock):
    gate, steps = Gate(), []

    @tool(retry=Retry("idempotent"))
    async def step():
        steps.append(None)
        clock.advance(0.1)
        return "ok" if len(steps) % 2 else await gate()

    child = Runner(Thinker(lambda messages: [("step", {})] if len(steps) < 7 else "Done."), [step])
    runner = Runner(calling(DELEGATE), [child.as_tool("helper", "Helps.")], name="support")
    await send(achat, "Go.")
    for death in range(1, 4):
        dying = turnlog.aconnect(sqlite_db.url, clock=clock)
        async with dying, runner.worker(dying, max_tries=2, drain_seconds=0):
            await until(lambda death=death: gate.entered == death)
            cut_off(dying)
        clock.advance(31)
    async with runner.worker(astore, max_tries=2):
        assert (await at_rest(achat))[-1] == "Done."


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize(("how", "output"), [("cancel", "ended with cancelled"), ("rewind", "nothing_to_answer")])
async def test_a_parent_does_not_wait_for_an_approval_that_was_voided_in_its_child(astore, achat, depth, how, output):
    shop = Shop(approval=True)
    inner = (await (runner := shop.above(depth)).run(achat, "Go.")).tools[-1]
    child = astore.conversation(inner.conversation_id)
    await (child.cancel() if how == "cancel" else child.rewind(0))
    async with runner.worker(astore):
        assert output in (await at_rest(achat))[-1]
    assert shop.paid == [] and (await astore.calls(state="open")).calls == []


async def test_a_call_that_stops_its_own_child_is_not_on_record_as_approved(achat):
    await Shop(approval=True).by_recipe("never").run(achat, "Go.")
    assert "CallApproved" not in [event.type for event in await achat.events()]


@pytest.mark.parametrize("decision", [approvals.approve, approvals.deny])
async def test_a_decision_by_the_parents_key_that_is_sent_again_gets_its_first_answer(any_chat, decision):
    own = (await Shop(approval=True).above().run(any_chat, "Go.")).tools[0]
    at = Address(any_chat.id, own.key, "once")
    assert decision(any_chat._sync._backend, at) == decision(any_chat._sync._backend, at)


@pytest.mark.parametrize("parent", ["waits", "died"])
@pytest.mark.parametrize("crashes", [False, True])
async def test_a_child_that_was_erased_is_not_waited_for_or_given_its_task_again(
    astore, other, achat, clock, monkeypatch, parent, crashes
):
    shop = Shop(approval=parent == "waits", is_open=False)
    run = asyncio.create_task((runner := shop.above()).run(other.conversation(achat.id), "Go."))
    await until(lambda: run.done() or shop.gate.entered)
    cut_off(other)
    run.cancel()
    clock.advance(31)
    shop.gate.opened.set()
    (call,) = (await astore.calls(conversation_id=achat.id, state="open")).calls
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError) if crashes else nullcontext():
        if crashes:  # just after the erasure's commit
            patch.setattr(astore._sync._backend.engine, "forget", lambda stream: 1 / 0)
        await astore.conversation(call.children[0]).erase()
    async with runner.worker(astore):
        assert "erased" in (await at_rest(achat))[-1]
    assert len(shop.paid) == (parent == "died")
