import asyncio
import threading

import pytest

import turnlog
from tests.runner.agents_kit import Gate, Thinker, at_rest, calling, cut_off, echo, said, send, until
from tests.runner.kit import Sleeps, logged, outputs
from tests.support.chat import CHAT, answer, user
from tests.support.workers import take
from turnlog.client.reconciling import reconcile_first
from turnlog.runner import Budget, ProviderError, Retry, Runner, ToolContext, ToolError, tool
from turnlog.services.repair.reaper import Reaper

pytestmark = pytest.mark.anyio


async def reply(turn):
    last = (await turn.transcript(CHAT)).messages[-1]["content"]
    await turn.append([answer(f"Re: {last}")], CHAT)


async def test_two_workers_answer_each_message_once_and_in_order(store):
    astore = await turnlog.AsyncStore(lambda: store)
    chats = [astore.conversation(f"c{n}") for n in range(3)]
    async with astore.worker(reply, agent="support"), astore.worker(reply, agent="support"):
        for n in range(4):
            await asyncio.gather(*(send(chat, str(n)) for chat in chats))
        for chat in chats:
            assert await at_rest(chat) == [text for n in "0123" for text in (n, f"Re: {n}")]


async def test_concurrency_is_bounded_and_a_busy_conversation_does_not_starve_others(astore, clock):
    served, running = [], []

    async def handler(turn):
        running.append(turn)
        served.append((turn.conversation_id, len(running)))
        clock.advance(1)
        await reply(turn)
        running.remove(turn)

    for id in "aaabc":
        await send(astore.conversation(id), "Hi.")
        clock.advance(1)
    async with astore.worker(handler, agent="support", concurrency=1):
        await at_rest(astore.conversation("a"))
    assert served == [(id, 1) for id in "abcaa"]


@pytest.mark.parametrize("erased", [True, False])
async def test_a_turn_whose_own_conversation_is_erased_is_not_logged_as_failed(astore, achat, caplog, erased):
    turns = []

    async def handler(turn):
        turns.append(turn)
        if erased:
            await achat.erase()
        await astore.conversation(achat.id if erased else "another").info()

    async with astore.worker(handler, agent="support") as worker:
        await send(achat, "a")
        await until(lambda: turns and not worker._turns)
    assert ("has failed" in caplog.text) != erased


async def test_a_handler_that_keeps_failing_is_given_up_without_its_words_on_record(astore, achat, clock):
    async def handler(turn):
        raise ValueError("A secret.")

    async def is_given_up():
        clock.advance(5)
        return (await achat.info()).given_up_at

    async with astore.worker(handler, agent="support", max_tries=3):
        await send(achat, "a")
        await until(is_given_up)
    assert [left["error"] for left in await logged(achat, "TurnLeft")] == ["ValueError"] * 3


async def test_a_worker_outlasts_an_outage(astore, other):
    async with astore.worker(reply, agent="support"):
        restore = cut_off(astore)
        await send(chat := other.conversation("c"), "a")
        await asyncio.sleep(0.01)
        restore()
        assert await at_rest(chat) == ["a", "Re: a"]


async def test_turns_that_died_together_twice_are_resumed_one_at_a_time(astore, clock):
    gate, chats = Gate(), [astore.conversation(id) for id in "ab"]
    for chat in chats:
        await send(chat, "Hi.")
    for _ in range(2):
        for chat in chats:
            chat._sync._take_up(turnlog.domain.commands.TakeUp(agent="support"))._lease.release()
        clock.advance(31)
    async with astore.worker(lambda turn: gate(), agent="support"):
        await send(astore.conversation("fresh"), "Hi.")
        await until(lambda: gate.entered == 2)
        assert [found.id for found in (await astore.conversations(needs_answer=True)).conversations] == ["b"]
        gate.opened.set()
        await at_rest(chats[1])


@pytest.mark.parametrize(
    "options", [{"concurrency": 0}, {"agent": ""}, {"drain_seconds": -1}, {"max_tries": 0}, {"lease_seconds": 0}]
)
async def test_a_bad_option_is_refused_by_name(astore, options):
    with pytest.raises(turnlog.TurnlogError, match=next(iter(options))):
        astore.worker(reply, **{"agent": "support"} | options)


async def test_a_runner_needs_a_name_for_a_worker(astore):
    with pytest.raises(turnlog.ConfigurationError, match="name"):
        Runner(echo()).worker(astore)


async def test_a_stopping_worker_lets_a_tool_finish_and_hands_the_rest_over(astore, other, achat):
    gate = Gate()

    async def charge():
        return await gate("Charged.")

    model = calling(("charge", {}))
    runner = Runner(model, [charge], name="support")
    async with runner.worker(astore):
        await send(achat, "Pay.")
        await until(lambda: gate.entered)
        asyncio.get_running_loop().call_soon(gate.opened.set)
    assert len(model.asked) == 1 and await outputs(achat) == ["Charged."]
    async with runner.worker(other, max_tries=1):
        assert await at_rest(achat) == ["Pay.", "Charged."]
    assert gate.entered == 1


@pytest.mark.parametrize("answers", [False, True])
async def test_a_handler_that_returns_for_a_deploy_is_resumed_unless_it_had_answered(astore, achat, answers):
    async def handler(turn):
        begun.append(turn)
        await until(lambda: turn.leaving)
        if answers:
            await reply(turn)

    begun = []
    async with astore.worker(handler, agent="support"):
        await send(achat, "a")
        await until(lambda: begun)
    assert ((await achat.info()).answer_due_at is None) == answers
    async with astore.worker(reply, agent="support"):
        assert await at_rest(achat) == ["a", "Re: a"]


async def test_a_request_to_the_model_is_handed_over_at_once(astore, achat):
    gate = Gate()
    async with Runner(Thinker(lambda messages: gate()), name="support").worker(astore, drain_seconds=600):
        await send(achat, "a")
        await until(lambda: gate.entered)
    async with Runner(echo(), name="support").worker(astore, max_tries=1):
        assert await at_rest(achat) == ["a", "Re: a"]


@pytest.mark.parametrize(("policy", "runs", "result"), [("idempotent", 2, "Charged."), ("never", 1, "may have run")])
async def test_a_tool_that_outlasts_the_drain_goes_by_its_policy(astore, achat, policy, runs, result):
    gate = Gate()

    @tool(retry=Retry(policy))
    async def charge():
        return await gate("Charged.")

    runner = Runner(calling(("charge", {})), [charge], name="support")
    async with runner.worker(astore, drain_seconds=0):
        await send(achat, "Pay.")
        await until(lambda: gate.entered)
    gate.opened.set()
    async with runner.worker(astore):
        assert result in (await at_rest(achat))[-1]
    assert gate.entered == runs


@pytest.mark.parametrize("finishes", [True, False])
async def test_a_thread_that_outlasts_a_handover_is_not_said_never_to_have_run(astore, achat, clock, finishes):
    entered, may_finish, charges = threading.Event(), threading.Event(), []

    @tool(reconcile=lambda call: turnlog.Ran("Charged.") if charges else turnlog.NotRun())
    def charge():
        entered.set()
        may_finish.wait(60)
        charges.append(1)
        return "Charged."

    async def settled():
        await asyncio.to_thread(Reaper(astore._sync._backend.engine).sweep)
        await reconcile_first(achat, runner.reconcilers)
        return (await astore.calls()).calls[0].settled

    runner = Runner(calling(("charge", {})), [charge], name="support")
    try:
        async with runner.worker(astore, drain_seconds=0):
            await send(achat, "Pay.")
            await until(entered.is_set)
        async with runner.worker(astore):
            assert "may have run" in (await at_rest(achat))[-1]
        clock.advance(600)
        assert await settled() is None
        may_finish.set() if finishes else clock.advance(3600)
        assert await until(settled) == ("ran" if finishes else "not_run")
    finally:
        may_finish.set()


async def test_a_named_runners_own_run_is_taken_up_when_it_dies(astore, other, achat, clock):
    gate, contexts = Gate(), []

    @tool(retry=Retry("idempotent"))
    async def charge(context: ToolContext):
        contexts.append(context.context)
        return await gate("Charged.") if len(contexts) == 1 else "Charged."

    runner = Runner(calling(("charge", {})), [charge], name="support")
    run = asyncio.create_task(runner.run(other.conversation(achat.id), "Pay.", context={"user": 7}))
    await until(lambda: gate.entered)
    cut_off(other)
    run.cancel()
    clock.advance(31)
    async with runner.worker(astore):
        assert await at_rest(achat) == ["Pay.", "Charged."]
    assert contexts == [{"user": 7}] * 2


@pytest.mark.parametrize("decision", ["approve", "deny"])
async def test_a_worker_goes_on_after_a_decision(astore, achat, decision):
    @tool(needs_approval=True)
    async def refund(context: ToolContext):
        return f"Refunded for {context.context}."

    async with Runner(calling(("refund", {})), [refund], name="support").worker(astore):
        await send(achat, "Refund.", context="ann")
        await at_rest(achat)
        (waiting,) = await achat.waiting_calls()
        await (achat.approve(waiting.key) if decision == "approve" else achat.deny(waiting.key, "Too late."))
        assert (await at_rest(achat))[-1].endswith("Refunded for ann." if decision == "approve" else "Too late.")


async def test_a_worker_answers_a_jobs_result(astore, achat):
    queue = []

    @tool(enqueue=queue.append)
    def export():
        pass

    def think(messages):
        return [("export", {})] if len(messages) == 1 else f"Re: {str(messages[-1]['content'])[-6:]}"

    async with Runner(Thinker(think), [export], name="support").worker(astore):
        await send(achat, "Export.")
        await at_rest(achat)
        async with achat.job(queue[0].key) as job:
            await job.finish("Ready.")
        assert (await at_rest(achat))[-1] == "Re: Ready."


@pytest.mark.parametrize(
    ("step", "options", "cause"),
    [
        (ProviderError("The key is wrong."), {}, "provider_error: The key is wrong."),
        ([("unknown", {})], {"budget": Budget(rounds=1)}, "budget_exceeded: max_rounds"),
    ],
)
async def test_a_run_that_ends_without_an_answer_is_given_up_on_record(astore, achat, step, options, cause):
    def think(messages):
        if isinstance(step, Exception):
            raise step
        return step

    async with Runner(Thinker(think), name="support", **options).worker(astore):
        await send(achat, "a")
        await at_rest(achat)
    assert [event["error"] for event in await logged(achat, "AnswerGivenUp")] == [cause]


async def test_an_outage_of_the_provider_is_tried_again_in_a_later_turn(astore, achat, clock):
    def think(messages):
        if len(model.asked) <= 6:
            raise ProviderError("Overloaded.", "provider_degraded")
        return "Back."

    async def is_answered():
        clock.advance(1)
        return "Back." in await said(achat)

    async with Runner(model := Thinker(think), name="support", sleep=Sleeps()).worker(astore):
        await send(achat, "a")
        await until(is_answered)
    assert len(await logged(achat, "TurnLeft")) == 1


@pytest.mark.parametrize("name", [None, "support"])
async def test_a_message_during_the_last_request_is_answered(achat, name):
    async def think(messages):
        if len(messages) == 1:
            await achat.append([user("b")], CHAT)
        return f"Re: {messages[-1]['content']}"

    result = await Runner(Thinker(think), name=name).run(achat, "a")
    assert (result.finish_reason, result.text, result.rounds) == ("stop", "Re: b", 2)
    info = await achat.info()
    assert (info.turn_id, info.answer_due_at) == (None, None)


@pytest.mark.parametrize("how", ["approve", "resume"])
@pytest.mark.parametrize(("given", "kept"), [({"user": 7}, {"user": 7}), (object(), None)])
async def test_another_runner_gets_the_context_if_it_is_json(achat, how, given, kept):
    seen = []

    @tool(needs_approval=True)
    async def refund(context: ToolContext):
        seen.append(context.context)

    (waiting,) = (await Runner(calling(("refund", {})), [refund]).run(achat, "Refund.", context=given)).tools
    later = Runner(calling(("refund", {})), [refund])
    if how == "approve":
        await later.approve(achat, waiting.key)
    else:
        await achat.approve(waiting.key)
        await later.resume(achat)
    assert seen == [kept]


async def test_a_named_runner_refuses_a_context_that_its_worker_could_not_get(astore, achat):
    with pytest.raises(turnlog.InvalidRequest, match="plain JSON"):
        await Runner(echo(), name="support").run(achat, "a", context=object())
    assert (await astore.conversations()).conversations == []


async def waiting_runs(chats, runner, texts):
    """Start each run once the one before it is stored."""
    runs = []
    for n, text in enumerate(texts):
        runs.append(asyncio.create_task(runner.run(chat := chats[n % len(chats)], text)))

        async def is_stored(chat=chat, text=text):
            return text in [one.text for one in await chat.inbox()]

        await until(is_stored)
    return runs


@pytest.mark.parametrize("name", [None, "support"])
async def test_runs_that_wait_keep_their_order_across_replicas(astore, other, achat, name):
    runner = Runner(echo(), on_busy="wait", name=name)
    async with astore.worker(reply, agent="support"):
        async with achat.turn():
            runs = await waiting_runs([achat, other.conversation(achat.id)], runner, "abcd")
        assert [result.text for result in await asyncio.gather(*runs)] == [f"Re: {text}" for text in "abcd"]
    assert await said(achat) == [text for one in "abcd" for text in (one, f"Re: {one}")]


@pytest.mark.parametrize("name", [None, "support"])
async def test_the_message_of_a_run_that_died_waiting_is_not_lost(astore, achat, clock, name):
    runner = Runner(echo(), on_busy="wait", name=name)
    async with achat.turn():
        dead, alive = await waiting_runs([achat], runner, "ab")
        dead.cancel()
        await asyncio.wait([dead])
    clock.advance(3 if name else 5)
    async with astore.worker(reply, agent="support"):
        assert (await alive).text == "Re: b"
    assert await said(achat) == (["a", "Re: a", "b", "Re: b"] if name else ["a", "b", "Re: b"])


async def test_a_run_that_waits_too_long_or_is_stopped_leaves_its_message_in_the_inbox(achat):
    async with achat.turn():
        with pytest.raises(turnlog.TurnInProgress, match="do not send it again"):
            await Runner(echo(), on_busy="wait", wait_seconds=0).run(achat, "a")
        (run,) = await waiting_runs([achat], Runner(echo(), on_busy="wait"), "b")
        await achat.cancel()
        assert ((await run).finish_reason, (await run).stopped) == ("cancelled", True)
    assert [one.text for one in await achat.inbox()] == ["a", "b"]


async def test_a_reader_gets_the_answer_to_what_it_has_sent_across_a_deploy(astore, achat):
    class Stalling(Thinker):
        async def respond(self, request, listener):
            await listener(None, "Half")
            await Gate()()

    async def read():
        async for chunk in achat.stream():
            heard.append(chunk.data.get("text", chunk.data["type"]))

    heard = []
    await send(achat, "a")
    reader = asyncio.create_task(read())
    async with Runner(Stalling(None), name="support").worker(astore):
        await until(lambda: "Half" in heard or reader.done())
    async with Runner(echo(), name="support").worker(astore):
        await until(reader.done)
    assert heard == ["began", "Half", "began", "reset", "Re: a", "finish"]


async def test_a_refused_decision_does_not_undo_the_one_that_came_first(astore, achat):
    @tool(needs_approval=True)
    async def refund():
        return "Refunded."

    runner = Runner(calling(("refund", {})), [refund], name="support")
    (waiting,) = (await runner.run(achat, "Refund.")).tools
    await achat.approve(waiting.key)
    with pytest.raises(turnlog.Conflict):
        await runner.deny(achat, waiting.key)
    async with runner.worker(astore):
        assert await at_rest(achat) == ["Refund.", "Refunded."]


async def test_a_tool_is_not_tried_again_after_a_stop_that_no_heartbeat_has_brought(other, achat):
    attempts = []

    @tool(retry=Retry("idempotent"))
    async def charge():
        attempts.append(None)
        raise ToolError("Busy.", safe=True)

    runner = Runner(calling(("charge", {})), [charge], sleep=lambda seconds: other.conversation(achat.id).cancel())
    assert (await runner.run(achat, "Pay.")).finish_reason == "cancelled"
    assert len(attempts) == 1


@pytest.mark.parametrize("last", ["refusal", "partial"])
async def test_steering_input_is_what_a_resumed_run_answers_however_its_last_request_ended(astore, achat, last):
    await send(achat, "a")
    turn = take(achat._sync)
    if last == "refusal":
        turn.report_request("thinker", "thinker", finish_reason="content_filter")
    else:
        turn.append([answer("Half")], CHAT, partial=True)
    turn.leave()
    await send(achat, "b", mode="steer")
    async with Runner(echo(), name="support").worker(astore):
        assert (await at_rest(achat))[-1] == "Re: b"
