import asyncio

import pytest
from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event, EventActions
from google.adk.sessions import Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.genai import types

import turnlog
from tests.integrations.adk_and_strands.kit import everything_stored
from turnlog.integrations.adk import TurnlogSessionService

pytestmark = pytest.mark.anyio
ADA = {"app_name": "shop", "user_id": "ada"}


def change(**state):
    return Event(author="user", actions=EventActions(state_delta=state))


async def test_events_and_each_scope_of_state_come_back(store):
    sessions = TurnlogSessionService(store)
    session = await sessions.create_session(**ADA, session_id="s", state={"a": 1, "app:open": True, "temp:x": "gone"})
    image = types.Content(role="user", parts=[types.Part.from_bytes(data=b"\xff\0", mime_type="image/png")])
    events = [change(**{"b": None, "user:plan": "gold", "temp:y": "gone"}), Event(author="user", content=image)]

    await sessions.append_events(session, [*events, Event(author="shop", partial=True)])
    await sessions.append_event(session, events[-1])  # delivered again

    got = await sessions.get_session(**ADA, session_id="s")
    assert got.events == events and session.state["temp:y"] == "gone" and "gone" not in everything_stored(store)
    assert got.state == {"a": 1, "b": None, "app:open": True, "user:plan": "gold"}
    for count in (0, 1, 2, 9):
        recent = await sessions.get_session(**ADA, session_id="s", config=GetSessionConfig(num_recent_events=count))
        assert recent.events == events[max(2 - count, 0) :] and recent.state == got.state
    assert (await sessions.create_session(app_name="shop", user_id="bob")).state == {"app:open": True}
    assert await sessions.get_user_state(**ADA) == {"plan": "gold"}
    assert [each.user_id for each in (await sessions.list_sessions(app_name="shop")).sessions] == ["ada", "bob"]


async def test_a_stale_a_deleted_and_a_taken_session_are_refused(sqlite_store):
    sessions = TurnlogSessionService(sqlite_store)
    session = await sessions.create_session(**ADA, session_id="s")
    stale = session.model_copy(deep=True)
    await sessions.append_event(session, change(a=1))

    for copy in (stale, Session.model_validate_json(stale.model_dump_json())):
        with pytest.raises(StaleSessionError):
            await sessions.append_event(copy, change(a=2))
    await sessions.append_event(Session.model_validate_json(session.model_dump_json()), change(a=3))
    with pytest.raises(AlreadyExistsError):
        await sessions.create_session(**ADA, session_id="s")
    await sessions.delete_session(**ADA, session_id="s")
    with pytest.raises(SessionNotFoundError):
        await sessions.append_event(session, change(a=4))
    assert sqlite_store.conversations().conversations == []


async def test_ids_with_slashes_stay_apart(sqlite_store):
    sessions = TurnlogSessionService(sqlite_store)
    for user, id in (("a", "b/c"), ("a/b", "c"), ("a%2Fb", "c")):
        await sessions.create_session(app_name="shop", user_id=user, session_id=id)

    assert [each.id for each in (await sessions.list_sessions(app_name="shop", user_id="a")).sessions] == ["b/c"]


async def test_sessions_that_write_shared_state_at_once_lose_nothing(sqlite_db):
    async with await turnlog.aconnect(sqlite_db.url) as store:
        sessions = TurnlogSessionService(store)
        made = [await sessions.create_session(**ADA) for _ in range(8)]

        await asyncio.gather(*(sessions.append_event(s, change(**{f"user:{n}": n})) for n, s in enumerate(made)))

        assert await sessions.get_user_state(**ADA) == {str(n): n for n in range(8)}
