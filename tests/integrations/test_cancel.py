"""`chat.cancel()` stops each integration. Nothing else here would ever end a run."""

import asyncio

import pytest
from pydantic_ai.exceptions import RunCancelled

import turnlog
from tests.integrations.langchain_app import App
from tests.integrations.real_clients import APPS, ID, pydantic
from tests.support.chat import sendable

pytestmark = pytest.mark.anyio


@pytest.fixture
def chat(store):
    return store.conversation(ID)


@pytest.mark.parametrize("send", APPS)
async def test_an_async_tool_is_cancelled_and_its_finished_sibling_kept(store, chat, model, send):
    cancelled = asyncio.Event()

    async def charge() -> str:
        """Charge."""
        return "Charged."

    async def hang() -> str:
        """Never end."""
        while not store.calls(state="answered").calls:
            await asyncio.sleep(0.01)
        chat.cancel()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async with asyncio.timeout(60):
        with pytest.raises(RunCancelled if send is pydantic else turnlog.TurnEnded, match="cancelled"):
            await send(store, model, "call charge hang", tools=[charge, hang])
        await cancelled.wait()
    await send(store, model, "Well?", tools=[charge, hang])

    (stopped,) = store.calls(state="aborted").calls
    assert (stopped.name, stopped.reason, stopped.outcome) == ("hang", "stopped", "unknown")
    assert model.outputs("charge") == ["Charged."] and "stopped" in model.outputs("hang")[0]


@pytest.mark.parametrize("send", APPS)
async def test_a_stream_ends_and_its_partial_text_is_kept(store, chat, model, send):
    async with asyncio.timeout(60):
        with pytest.raises(RunCancelled if send is pydantic else turnlog.TurnEnded, match="cancelled"):
            await send(store, model, "stall", heard=chat.cancel)
    await send(store, model, "Go on.")

    _, stall, partial, *rest = [text for _, _, text in model.history]
    assert (stall, partial) == ("stall", "So far") and "stopped" in rest[0] and rest[-1].endswith("Go on.")
    assert [event.data["partial"] for event in chat.events() if event.data.get("role") == "model"] == [True, False]


@pytest.mark.parametrize("alone", [False, True])
def test_a_sync_run_keeps_the_result_of_the_tool_that_it_is_in_and_goes_no_further(store, chat, monkeypatch, alone):
    def slow():
        """Outlast the cancellation."""
        chat.cancel()
        return "finished"

    monkeypatch.setattr(App, "alone", alone)

    with pytest.raises(turnlog.TurnEnded, match="cancelled"):
        App(store, tools=[slow]).send("call slow")

    _, _, result, notice = sendable(chat)
    assert result["content"] == "finished" and "stopped" in notice["content"]
