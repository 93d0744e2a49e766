"""The sinks, and the ways in which a turn can end."""

import asyncio
import logging
import threading

import anyio
import pytest

import turnlog
from tests.runner.kit import Heard, add, adding, history, logged, outputs, read_sse, said, scripted
from turnlog.runner import Budget, Hooks, LoggingSink, ProviderError, Sink, client_tool, stream_models

pytestmark = pytest.mark.anyio


async def collect(stream):
    return read_sse(b"".join([frame async for frame in stream]).decode())


def pick(): ...


EXITS = {
    "stop": lambda: scripted("Done."),
    "budget_exceeded": lambda: scripted(adding(), budget=Budget(rounds=0)),
    "suspended": lambda: scripted(("pick", {}), tools=[client_tool(pick)], client_wait_seconds=0),
    "error: provider": lambda: scripted(ProviderError("401: the secret")),
    "error: escalation": lambda: scripted("", "", "", ""),
    "error: bug": lambda: scripted(["Half", RuntimeError("the secret")]),
    "error: hook": lambda: scripted(adding(), hooks=Hooks(before_tool=lambda *given: 1 / 0)),
}


@pytest.mark.parametrize("exit", EXITS)
async def test_every_exit_sends_one_done_after_the_lease_is_free(achat, caplog, exit):
    events = await collect(EXITS[exit]().stream(achat, "Go."))
    assert events[-1]["choices"][0]["finish_reason"] == exit.partition(":")[0]
    assert sum("error" in event for event in events) == exit.startswith("error")
    assert "the secret" not in str(events)
    assert ("the secret" in caplog.text) == (exit in ("error: provider", "error: bug"))

    heard = Heard()
    await asyncio.gather(EXITS[exit]().run(achat, "Again.", sink=heard), return_exceptions=True)
    assert heard.result.finish_reason == exit.partition(":")[0]
    assert (await achat.info()).turn_id is None


async def test_a_turn_that_cannot_begin_or_store_its_message_still_sends_done(achat):
    busy, invalid = Heard(), Heard()
    async with achat.turn():
        with pytest.raises(turnlog.TurnInProgress):
            await scripted().run(achat, "Go.", sink=busy)
    with pytest.raises(turnlog.InvalidMessage):
        await scripted().run(achat, [{"role": "cat"}], sink=invalid)
    assert (busy.result.error.code, invalid.result.error.code) == ("turn_in_progress", "invalid_message")


async def test_a_stream_explains_bad_input(astore):
    streams = [
        scripted().stream(astore.conversation("x" * 201), "Go."),
        stream_models(astore, "", "Go.", {"A": scripted()}),
    ]
    for stream in streams:
        error, finish = await collect(stream)
        assert "conversation id" in error["error"]["message"]
        assert finish["choices"][0]["finish_reason"] == "error"


async def test_a_cancellation_at_any_step_sends_one_done_and_leaves_a_sendable_history(astore, monkeypatch):
    threads, endings = astore._threads, []
    run = threads.run
    for step in range(1, 100):
        left = iter(range(step - 1, -100, -1))

        async def counting(*given, left=left, **more):
            if next(left) == 0:
                scope.cancel()
            return await run(*given, **more)

        chat, heard = astore.conversation(f"c{step}"), Heard()
        monkeypatch.setattr(threads, "run", counting)
        with anyio.CancelScope() as scope:  # like Starlette's, it cancels again at every await
            await scripted([adding(1), adding(2)], "Done.").run(chat, "Go.", sink=heard)
        monkeypatch.undo()
        endings.append(heard.result.finish_reason)
        assert (await chat.info()).turn_id is None
        await history(chat)
        if not scope.cancel_called:
            break
    assert endings.count("cancelled") >= 6 and endings[-1] == "stop"


async def test_a_cancelled_thread_delivers_its_result_late(achat):
    entered, release = threading.Event(), threading.Event()

    def charge():
        entered.set()
        release.wait()
        return "charged"

    task = asyncio.create_task(scripted(("charge", {}), tools=[charge]).run(achat, "Go."))
    await asyncio.to_thread(entered.wait)
    task.cancel()
    await asyncio.wait([task])
    assert "may have run" in (await outputs(achat))[0]
    release.set()
    while not await logged(achat, "LateOutputRecorded"):
        await asyncio.sleep(0.01)
    assert "charged" in (await history(achat))[-1]["content"]


async def test_an_interrupted_turn_keeps_its_tools_result_and_its_usage(astore, achat):
    async def slow():
        await scripted("Something else.", on_busy="interrupt").run(achat, "Never mind.")
        return "finished"

    heard = Heard()
    with pytest.raises(turnlog.TurnEnded):
        await scripted(("slow", {}), "Too late.", tools=[slow]).run(achat, "Go.", sink=heard)
    assert heard.result.error.code == "turn_ended"
    assert "finished" in (await history(achat))[-1]["content"]
    assert (await astore.usage()).rows[0].requests == 2


async def test_a_cancelled_stream_keeps_its_text_and_a_resume_goes_on_from_it(achat):
    class Impatient(Heard):
        async def hang(self, delta):
            task.cancel()
            await asyncio.Event().wait()

    heard = Impatient()
    heard.text = heard.hang
    task = asyncio.create_task(scripted("Once upon a time").run(achat, "Tell.", sink=heard))
    await asyncio.wait([task])
    assert (heard.result.text, heard.result.partial) == ("Once ", True)
    await scripted("upon a time").resume(achat)
    assert [message["role"] for message in await history(achat)] == ["user", "assistant", "user", "assistant"]


async def test_sse_carries_any_text_as_json(achat):
    odd = 'a "quote"\n\ndata: [DONE]\n\n\u2028 é \\ \x00'
    events = await collect(scripted([odd, adding()], "Done.").stream(achat, "Go."))
    assert said(events) == odd + "Done."
    use, result = [event for event in events if "type" in event]
    assert (use["type"], use["name"], use["arguments"]) == ("tool_use", "add", '{"a":1,"b":2}')
    assert (result["type"], result["key"], result["output"]) == ("tool_result", use["key"], 3)


@pytest.mark.parametrize("earlier", [0, 2])
async def test_several_models_share_one_stream_and_each_has_its_own_fork(astore, achat, earlier):
    if earlier:
        await scripted("Hello.").run(achat, "Hi.")
    runners = {
        "Big": scripted(adding(), "It is 3."),
        "Small": scripted("Four."),
        "Down": scripted(ProviderError("401")),
    }
    events = await collect(stream_models(astore, achat.id, "Add.", runners))
    by_model = {name: [event for event in events if event["model_display"] == name] for name in runners}
    assert [said(events) for events in by_model.values()] == ["It is 3.", "Four.", ""]
    forks = [astore.conversation(events[0]["conversation_id"]) for events in by_model.values()]
    assert [len(await history(fork)) - earlier for fork in forks] == [4, 2, 1]
    assert not earlier or len(await history(achat)) == earlier


async def test_the_logging_sink_logs_what_happened_and_no_content(achat, caplog):
    caplog.set_level(logging.INFO, "turnlog.runner")
    await scripted([adding(12345), ("a\nb", {})], "Private.", tools=[add]).run(achat, "Secret.", sink=LoggingSink())
    assert "Tool 'add'" in caplog.text and "is done: stop, after 2 round(s) and 2 tool call(s)" in caplog.text
    assert not any(word in message for word in ("12345", "Private", "Secret", "\n") for message in caplog.messages)


async def test_a_sink_that_fails_does_not_fail_the_turn(achat, caplog):
    class Broken(Sink):
        def text(self, delta):
            raise OSError("The pipe broke.")

    assert (await scripted("Done.").run(achat, "Go.", sink=Broken())).text == "Done."
    assert "The pipe broke." in caplog.text
