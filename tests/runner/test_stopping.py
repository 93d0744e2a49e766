"""A turn that is stopped from outside, and the chunks that a turn publishes."""

import asyncio
import threading

import pytest

import turnlog
from tests.runner.kit import Heard, add, adding, history, logged, outputs, scripted
from turnlog.client import heartbeats
from turnlog.runner import Hooks, ProviderError, SSESink, ToolContext, client_tool, tool

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def quick_heartbeats(monkeypatch):
    monkeypatch.setattr(heartbeats, "EVERY_SECONDS", 0.05)


class Hang:
    """A step that never ends by itself."""

    def __init__(self):
        self.reached, self.cancelled = asyncio.Event(), False

    async def wait(self):
        self.reached.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled = True

    def at(self, word):
        return Hooks(on_stream_event=lambda event: self.wait() if event["content"] == word else None)

    async def start(self, work):
        task = asyncio.ensure_future(asyncio.wait_for(work, 60))
        await asyncio.wait_for(self.reached.wait(), 60)
        return task


async def chunks(chat):
    return [chunk.data async for chunk in chat.stream()]


async def shown(chat):
    return [(message.role, message.text, message.partial) for message in (await chat.messages()).messages]


@pytest.mark.parametrize("publish", [False, True])
async def test_a_cancel_ends_a_stream_and_keeps_its_text_once(any_chat, publish):
    hang = Hang()
    runner = scripted(["I add. ", adding()], "Once upon a time", hooks=hang.at("a "), publish=publish)
    task = await hang.start(runner.run(any_chat, "Tell."))
    await any_chat.cancel()
    result = await task
    assert (result.finish_reason, result.stopped, result.error) == ("cancelled", True, None)
    assert (result.text, result.partial) == ("Once upon ", True)
    assert (await shown(any_chat))[1:3] == [("assistant", "I add. ", False), ("assistant", "Once upon ", True)]
    assert len(await shown(any_chat)) == 4 and "stopped on request" in (await history(any_chat))[-1]["content"]
    assert (await chunks(any_chat))[-1:] == [{"type": "finish", "reason": "cancelled"}] * publish


async def test_a_cancel_keeps_finished_results_and_cancels_an_async_tool(any_chat):
    hang, heard = Hang(), Heard()
    runner = scripted([adding(), ("wait", {}), adding(5)], tools=[add, hang.wait], parallel_tools=1)
    task = await hang.start(runner.run(any_chat, "Go.", sink=heard))
    await any_chat.cancel()
    assert (await task) is heard.result and hang.cancelled
    assert [call.status for call in heard.result.tools] == ["ok", "aborted", "aborted"]
    finished, running, unstarted = await outputs(any_chat)
    assert finished == "3" and "stopped on request. The outcome is unknown" in running
    assert "stopped on request. The tool was not run" in unstarted


@pytest.mark.parametrize("name", ["add", "pick"])
async def test_a_cancel_that_no_heartbeat_has_brought_yet_starts_no_tool(achat, monkeypatch, name):
    monkeypatch.setattr(heartbeats, "EVERY_SECONDS", 60)

    def pick(a: int): ...

    hooks = Hooks(before_request=lambda request: achat.cancel())
    runner = scripted((name, {"a": 1}), tools=[add, client_tool(pick)], hooks=hooks, client_wait_seconds=0)
    result = await runner.run(achat, "Go.")
    assert (result.finish_reason, result.stopped) == ("cancelled", True)
    assert "The tool was not run" in (await outputs(achat))[0]


async def test_a_call_that_comes_after_a_cancel_goes_to_no_queue(astore, achat, monkeypatch):
    monkeypatch.setattr(heartbeats, "EVERY_SECONDS", 60)
    queue, hooks = [], Hooks(before_request=lambda request: achat.cancel())
    runner = scripted(adding(), "Too late.", tools=[tool(add.function, enqueue=queue.append)], hooks=hooks)
    result = await runner.run(achat, "Go.")
    assert result.stopped and (await achat.call(result.tools[0].key)).outcome == "not_run"
    assert await runner.requeue(astore, older_than_seconds=0) == 0 and queue == []


async def test_an_interrupt_ends_a_stream_and_its_text_stands_before_the_new_message(achat):
    hang, heard = Hang(), Heard()
    runner = scripted("Once upon a time", "Fine.", hooks=hang.at("a "), on_busy="interrupt")
    task = await hang.start(runner.run(achat, "Tell.", sink=heard))
    async for chunk in achat.stream():
        if chunk.data.get("text") == "upon ":
            break
    await runner.run(achat, "Never mind.")
    with pytest.raises(turnlog.TurnEnded):
        await task
    assert heard.result.stopped and hang.cancelled
    assert [message["content"] for message in await history(achat)] == ["Tell.", "Once upon ", "Never mind.", "Fine."]


@pytest.mark.parametrize("how", ["cancel", "interrupt", "disconnect"])
async def test_a_sub_agent_stops_with_its_parent_though_it_runs_apart(astore, achat, how):
    hang, apart = Hang(), []

    async def delegate(context: ToolContext):
        child = await context.child()
        apart.append(asyncio.ensure_future(scripted(("wait", {}), tools=[hang.wait]).run(child, "Charge.")))
        await asyncio.Event().wait()

    task = await hang.start(scripted(("delegate", {}), tools=[delegate]).run(achat, "Go."))
    if how == "cancel":
        await achat.cancel()
    elif how == "interrupt":
        await scripted("Fine.", on_busy="interrupt").run(achat, "Never mind.")
    else:
        task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    result = await asyncio.wait_for(apart[0], 60)
    assert result.stopped and hang.cancelled
    assert [child.id for child in (await astore.conversations(parent=achat.id)).conversations] == [
        result.conversation_id
    ]


async def test_a_sub_agent_inside_a_tool_is_stopped_and_so_is_its_own(astore, achat):
    hang = Hang()

    def delegating_to(runner):
        async def delegate(context: ToolContext):
            return (await runner.run(await context.child("helper"), "Go on.")).text

        return scripted(("delegate", {}), tools=[delegate])

    runner = delegating_to(delegating_to(scripted(("wait", {}), tools=[hang.wait])))
    task = await hang.start(runner.run(achat, "Go."))
    await achat.cancel()
    assert (await task).stopped and hang.cancelled
    assert [chat.turn_id for chat in (await astore.conversations()).conversations] == [None] * 3
    assert [call.state for call in (await astore.calls(tool="wait")).calls] == ["aborted"]


async def test_a_tool_on_a_thread_can_see_the_stop(achat):
    seen = threading.Event()

    def work(context: ToolContext):
        achat._sync.cancel()
        while not context.stopped and not seen.wait(0.01):
            pass
        seen.set()

    result = await scripted(("work", {}), "Too late.", tools=[work]).run(achat, "Go.")
    assert result.stopped and await asyncio.to_thread(seen.wait, 60)


async def test_a_heartbeat_that_crosses_the_last_commit_is_no_stop(achat, monkeypatch):
    release = heartbeats.HeldLease.release

    def after_a_heartbeat(lease):
        if threading.current_thread().name != "turnlog-heartbeats":
            heard = threading.Event()
            lease.when_lost(heard.set)
            heard.wait(0.5)
        release(lease)

    monkeypatch.setattr(heartbeats.HeldLease, "release", after_a_heartbeat)
    result = await scripted("Done.").run(achat, "Go.")
    assert (result.finish_reason, result.stopped, result.rounds) == ("stop", False, 1)


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_turn_publishes_its_text_and_calls_and_takes_back_what_it_retries(any_chat, streaming):
    broken = ["Hal", ProviderError("It broke.", "provider_degraded")]
    result = await scripted(["Hm.", adding()], broken, "3", publish=True, streaming=streaming).run(any_chat, "Go.")
    call = {"key": result.tools[0].key, "call_id": result.tools[0].call_id, "name": "add"}
    asked = {"status": "pending", "arguments": '{"a":1,"b":2}', "on_client": False, "needs_approval": False}
    assert await chunks(any_chat) == [
        {"type": "began", "turn_id": result.turn_id},
        {"type": "text", "text": "Hm."},
        {"type": "tool_use", **call, **asked},
        {"type": "tool_result", **call, "status": "ok", "output": 3},
        *[{"type": "text", "text": "Hal"}] * streaming,
        {"type": "reset"},
        {"type": "text", "text": "3"},
        {"type": "finish", "reason": "stop"},
    ]


async def test_a_failure_is_published_without_the_providers_words_and_nothing_is_by_default(achat):
    await scripted(ProviderError("401: the secret"), publish=True).run(achat, "Go.")
    _, error, finish = await chunks(achat)
    assert error["error"] == {"code": "provider_error", "message": "The turn failed: provider_error."}
    assert finish["reason"] == "error"
    await scripted("Done.").run(achat, "Go.")
    assert await chunks(achat) == []


async def test_a_turn_can_go_on_without_its_client(achat):
    release = asyncio.Event()
    runner = scripted("Once upon a time", hooks=Hooks(before_request=lambda request: release.wait()), publish=True)
    sink = SSESink(on_disconnect="continue")
    frames = sink.stream(lambda sink: runner.run(achat, "Tell.", sink=sink))
    await anext(frames)
    await frames.aclose()
    release.set()
    assert "".join(chunk.get("text", "") for chunk in await chunks(achat)) == "Once upon a time"
    assert [ended["reason"] for ended in await logged(achat, "TurnEnded")] == ["ended"]
    assert sink._frames.qsize() <= 1  # nothing piles up for a client that has gone
    with pytest.raises(turnlog.ConfigurationError, match="on_disconnect"):
        runner.stream(achat, "Tell.", on_disconnect="go on")
