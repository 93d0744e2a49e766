"""Client tools, approvals, and resuming a suspended turn."""

import asyncio

import pytest

import turnlog
from tests.runner.kit import Heard, add, adding, logged, outputs, scripted
from tests.support.chat import CHAT, calls, user
from turnlog.runner import Budget, Sink, client_tool, tool

pytestmark = pytest.mark.anyio


@client_tool
def locate(precise: bool = False):
    """Ask the browser where it is."""


@pytest.fixture
def refund():
    @tool(needs_approval=True)
    def refund(order: int):
        refund.ran.append(order)
        return "refunded"

    refund.ran = []
    return refund


def refunding(order=7):
    return ("refund", {"order": order})


async def test_a_turn_waits_for_its_client_and_goes_on(any_chat):
    async def answer(key):
        await any_chat.start(key)
        await any_chat.record_output(key, "Oslo")

    class Browser(Sink):
        async def tool_use(self, call):
            if call.on_client:
                self.task = asyncio.create_task(answer(call.key))

    runner = scripted([("locate", {}), adding()], "In Oslo.", tools=[locate, add])
    result = await runner.run(any_chat, "Where?", sink=Browser())
    assert (result.text, [call.output for call in result.tools]) == ("In Oslo.", ["Oslo", 3])


@pytest.mark.parametrize("claimed", [False, True])
async def test_a_slow_client_suspends_the_turn_and_its_answer_resumes_it_with_its_counts(any_chat, clock, claimed):
    class Browser(Sink):
        async def tool_use(self, call):
            if claimed and call.on_client:
                await any_chat.start(call.key)

    runner = scripted(("locate", {}), adding(), tools=[locate, add], client_wait_seconds=0, budget=Budget(tool_calls=1))
    first = await runner.run(any_chat, "Where?", sink=Browser())
    assert (first.finish_reason, first.tools[0].status) == ("suspended", "waiting")
    clock.advance(300)
    assert (await runner.resume(any_chat)).finish_reason == "suspended"
    assert (await any_chat.record_output(first.tools[0].key, "Oslo")).resumable
    last = await runner.resume(any_chat, first.turn_id)
    assert (last.budget, last.rounds, last.tool_calls) == ("tool_calls", 2, 2)


async def test_two_concurrent_approvals_run_the_tool_once(any_chat, refund):
    runner = scripted(refunding(), "Refunded.", tools=[refund])
    (call,) = (await runner.run(any_chat, "Refund 7.")).tools
    assert (call.status, call.needs_approval, refund.ran) == ("waiting", True, [])
    sinks = [Heard(), Heard()]
    ended = await asyncio.gather(*[runner.approve(any_chat, call.key, sink=s) for s in sinks], return_exceptions=True)
    assert refund.ran == [7]
    assert sum(isinstance(outcome, turnlog.Conflict) for outcome in ended) == 1
    assert sorted(sink.result.finish_reason for sink in sinks) == ["error", "stop"]
    assert await outputs(any_chat) == ["refunded"]


async def test_the_model_is_asked_again_only_after_the_last_decision(any_chat, refund):
    runner = scripted([refunding(1), refunding(2), refunding(3)], "Two of three.", tools=[refund])
    one, two, three = (await runner.run(any_chat, "Refund all.")).tools
    both = await asyncio.gather(runner.approve(any_chat, one.key), runner.approve(any_chat, two.key))
    assert [result.finish_reason for result in both] == ["suspended", "suspended"]
    assert (await runner.deny(any_chat, three.key, "Too late.")).text == "Two of three."
    assert sorted(refund.ran) == [1, 2]
    assert (await outputs(any_chat))[-1] == "This tool call was denied. The tool was not run. Too late."


async def test_a_new_message_replaces_a_call_that_waits_and_its_approval_is_refused(achat, refund):
    runner = scripted(refunding(), "As you wish.", tools=[refund])
    (call,) = (await runner.run(achat, "Refund 7.")).tools
    await runner.run(achat, "No, wait.")
    with pytest.raises(turnlog.AlreadyAborted):
        await runner.approve(achat, call.key)
    assert refund.ran == []


async def test_nobody_is_asked_to_approve_invalid_arguments(achat, refund):
    heard = Heard()
    await scripted(("refund", "{"), "Sorry.", tools=[refund]).run(achat, "Refund.", sink=heard)
    assert heard.result.text == "Sorry."
    assert "waiting" not in [call.status for call in heard.of("tool_use")]


async def test_a_turn_waits_for_anothers_call_and_repairs_it_once_it_is_stale(achat, clock):
    class Waiting(Sink):
        def tool_use(self, call):
            clock.advance(601)

    await achat.append([user(), calls("a", name="add")], CHAT)
    result = await scripted("Done.").run(achat, "Still there?", sink=Waiting())
    assert (result.text, result.tools[0].status) == ("Done.", "aborted")
    assert await logged(achat, "ToolCallStarted") == []


async def test_resuming_a_finished_turn_gives_its_answer_and_asks_no_model(achat):
    await scripted(adding(), "It is 3.").run(achat, "Add.")
    result = await scripted().resume(achat)
    assert (result.finish_reason, result.text, result.rounds) == ("stop", "It is 3.", 2)
    assert len(await logged(achat, "ModelRequestFinished")) == 2


async def test_resuming_what_never_was_names_the_cause(achat):
    with pytest.raises(turnlog.UnknownConversation):
        await scripted().resume(achat)
    assert (await scripted().run(achat)).error.code == "nothing_to_answer"
    with pytest.raises(turnlog.UnknownTurn):
        await scripted().resume(achat, "turn_9_00000000")
