"""A session's last items, read without a fold, are those that a fold gives."""

import random
from contextlib import suppress
from itertools import count

import pytest

import turnlog
from tests.support.chat import CHAT, user
from turnlog.history_sync.log_tail import View
from turnlog.history_sync.session_end import last_as_stored
from turnlog.history_sync.store_client import StoreClient
from turnlog.integrations._shared.turns import unleased
from turnlog.integrations.openai_agents import TurnlogSession
from turnlog.integrations.openai_agents._items import ItemCodec

RESPONSES = "openai-responses"
numbers = count()


def text(role="user"):
    return {"role": role, "content": f"Text {next(numbers)}."}


def call():
    return {"type": "function_call", "call_id": f"c{next(numbers)}", "name": "work", "arguments": "{}"}


def output(call):
    return {"type": "function_call_output", "call_id": call["call_id"], "output": f"Output {next(numbers)}."}


def exchange(chat, chance, trouble):
    """One turn of an agent, in which each thing that moves or changes a message happens with the odds `trouble`."""

    def rarely():
        return chance.random() < trouble

    with chat.turn() as turn:
        turn.append([text()], RESPONSES)
        read = chat.info().version
        if rarely():
            chat.append([text()], RESPONSES)  # which the response overtakes
        calls = [call() for _ in range(2 if rarely() else chance.randrange(2))]
        detached = [call["call_id"] for call in calls[:1] if rarely()]
        turn.append([text("assistant"), *calls], RESPONSES, based_on=read, detached=detached)
        for each in reversed(calls):
            if rarely():
                turn.abort(each["call_id"], "cancelled")
            if rarely():
                chat.append([text()], RESPONSES)
            turn.append([output(each)], RESPONSES)
    if rarely():
        rewind = lambda: chat.rewind(chance.randrange(chat.info().version))  # noqa: E731
        chance.choice(
            [rewind, lambda: chat.shorten(3), lambda: chat.compact("So far."), lambda: chat.append([user()], CHAT)]
        )()


@pytest.mark.parametrize("seed", range(2))
def test_it_gives_what_a_fold_gives_or_nothing(store, seed):
    chance, chat, link, given = random.Random(seed), store.conversation("a"), StoreClient(store._backend, "a"), []
    for _ in range(20):
        with suppress(turnlog.TurnlogError):
            exchange(chat, chance, 0.2)
        with unleased(store, "a", ItemCodec()) as run:
            whole = run.messages()
        for limit in (1, 2, 3, 5):
            given.append(last := last_as_stored(link, RESPONSES, limit))
            assert last in ([], whole[-limit:])
    assert any(given) and not all(given)


@pytest.mark.anyio
async def test_the_last_items_of_ordinary_turns_need_no_fold(store, monkeypatch):
    chance, session = random.Random(1), TurnlogSession(store, "a")
    for _ in range(12):
        exchange(store.conversation("a"), chance, 0)
    whole = await session.get_items()
    assert await session.get_items(10**30) == whole
    monkeypatch.delattr(View, "catch_up")

    for limit in range(1, 21):
        assert await session.get_items(limit) == whole[-limit:]


@pytest.mark.anyio
async def test_an_attachment_among_the_last_items_comes_back_whole(store):
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "ABCD" * 3000}
    session, items = TurnlogSession(store, "a"), [text(), {"role": "user", "content": [image]}, text()]
    await session.add_items(items)

    assert await session.get_items(2) == items[1:]
