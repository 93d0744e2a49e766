"""One run of an ADK app, kept in step with the log.

ADK builds each request from its session, which can only be added to. So the log follows the session, and what the
session lacks is appended to it as events: a finished tool's lost result, an abort, or a notice. The log's edits are
made in the run's own copy of the session, and leave the stored one alone. ADK itself puts each output beside its
call, and lets a call's last output stand.
"""

from __future__ import annotations

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event, EventActions, get_active_events
from google.adk.sessions import Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.genai import types

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, TurnEnded
from turnlog.history_sync import Edits
from turnlog.integrations._shared.records import path
from turnlog.integrations._shared.rejections import repair_rejection
from turnlog.integrations._shared.turns import LeasedRun, TurnOptions, conversation, off_loop
from turnlog.integrations.adk._events import (
    ASKING,
    FROM_THE_LOG,
    AgentBranch,
    Events,
    exchanged,
    is_abort,
    is_about_asking,
    parts_of,
)
from turnlog.integrations.adk._lease import InvocationLease
from turnlog.integrations.adk._sessions import conversation_id

LOG_ONLY = "log-only-"  # begins the id of an output that must not be put into the session


class Invocation:
    def __init__(self, store: Store | AsyncStore, options: TurnOptions, context: InvocationContext) -> None:
        self._store, self._options, self._context = store, options, context
        self._session = session = context.session
        self._id = conversation_id(session.app_name, session.user_id, session.id)
        self.lease = InvocationLease(store, self._id, Events(AgentBranch()), options, context)
        self._leases = {AgentBranch(): self.lease}
        self._start = len(session.events)  # the events from here on are this run's
        self._rewound = False
        self._written_ahead: set[str] = set()
        self._paused: set[str] = set()
        self._writing = asyncio.Lock()
        self._keys: dict[str, tuple[LeasedRun[Event], str]] = {}  # of the calls that run, by their ids

    async def begin(self, message: types.Content | None) -> None:
        """Take the lease, and restore what the last run lost. A new message also closes the calls that wait."""
        run = await self.lease.run()
        run.on_redaction = self._redact_state
        await off_loop(self._store, run.require_no_removal)
        await self._load_again()
        for event in reversed(self._session.events):
            self._rewound = self._rewound or bool(event.actions.rewind_before_invocation_id)
            if event.content and event.content.role == "model":
                break
        parts = (message.parts or []) if message else []
        answers = {part.function_response.id for part in parts if part.function_response}
        resumes = message is None or bool(answers)
        await self._refuse_late_approvals(answers)
        for branch in {AgentBranch(), *map(AgentBranch.of, self._last_run())}:
            run = await self._run(branch)
            run.edits = Edits.WENT_BACK if self._rewound else Edits.RESTORE
            await self.follow_edits(branch)
            run.tail.keep()
            if resumes and await off_loop(self._store, _has_open_calls, run):
                continue
            if self._rewound and not run.codec.items(self._history()):
                await off_loop(self._store, run.clear, tells=True)
            await self._mend(branch, run.open)
        if not resumes:
            await self._drop_first_try(parts)
        self._start = len(self._session.events)

    async def require_no_removal(self) -> None:
        await off_loop(self._store, (await self.lease.run()).require_no_removal)

    def _redact_state(self, redacted: Callable[[Any], Any]) -> None:
        """ADK fills its instructions from the run's copy of the state."""
        self._session.state.update({key: redacted(value) for key, value in self._session.state.items()})
        self._session._storage_update_marker = None  # the stored session has changed, and this copy is not stale

    async def still_waits(self, branch: AgentBranch) -> bool:
        """Say whether a call of the last response is waiting for a confirmation that has not come."""
        run = await self._run(branch)
        await off_loop(self._store, run.after_run, self._history())
        if any(call.state == "waiting" or call.key in self._paused for call in run.tail.open_calls):
            return True
        run.tail.keep()  # for `follow_edits`
        return False

    async def before_model(self, branch: AgentBranch) -> list[Event]:
        """Store what is new. Gives what has arrived in the log meanwhile."""
        run = await self._run(branch)
        run.tail.keep()  # `still_waits` has just read it
        return await self._mend(branch, run.before_model)

    async def follow_edits(self, branch: AgentBranch) -> list[tuple[Event, list[Event]]]:
        """Make the log's new edits in this run's session. Gives each changed event, with what now stands for it."""
        run, by_event = await self._run(branch), defaultdict(list)
        for exchange in await off_loop(self._store, run.exchanges, self._history()):
            by_event[exchange[0].value.id].append(exchange)
        changes, events = [], self._session.events
        for place in reversed(range(len(events))) if by_event else ():
            if (old := events[place]).id in by_event:
                new = [e if e.author else e.model_copy(update=self._author()) for e in exchanged(old, by_event[old.id])]
                events[place : place + 1] = new
                self._start += (len(new) - 1) * (place < self._start)
                changes.append((old, new))
        return changes[::-1]

    async def repair_rejection(self, branch: AgentBranch, error: Exception) -> list[tuple[Event, list[Event]]]:
        """Set aside what a provider has refused, and follow that edit."""
        changed = await off_loop(self._store, repair_rejection, (await self._run(branch)).turn, error)
        return await self.follow_edits(branch) if changed else []

    async def streams(self, event: Event) -> None:
        """Keep the text of the response under way, in case the turn is cancelled."""
        if (lease := self._leases.get(AgentBranch.of(event))) and not is_abort(event):
            run = await lease.run()
            if event.partial:
                run.streamed += [part.text for part in parts_of(event) if part.text and not part.thought]
            else:
                run.streamed.clear()

    async def before_tool(self, call_id: str, *, may_run: bool) -> Event | None:
        """Store the call's response, and claim the call. Gives its output if it is closed, and must not run."""
        events = self._session.events
        place = next((i for i in reversed(range(len(events))) if _has_call(events[i], call_id)), None)
        if place is None:  # a workflow's node runs this tool, and no model has called it
            return None
        response = events[place]
        run = await self._run(AgentBranch.of(response))
        async with self._writing:
            if place >= self._start and response.id not in self._written_ahead:
                if events[place - 1].content and events[place - 1].author != "user":
                    await off_loop(self._store, run.after_run, self._history(place))
                # Any call may be held for a person by code that the plugin never hears from.
                waiting = [call.id for call in response.get_function_calls() if call.id]
                await off_loop(self._store, run.write_ahead, [response], waiting)
                self._written_ahead.add(response.id)
        if not may_run:
            return None
        key, stored = await off_loop(self._store, run.claim, call_id, self._history())
        if stored is None:
            self._keys[call_id] = run, key
        return stored

    def is_running(self, call_id: str) -> bool:
        return call_id in self._keys

    def pause(self, call_id: str) -> None:
        run, key = self._keys.pop(call_id)
        run.pause(key)
        self._paused.add(key)

    async def record(self, call_id: str, output: Event) -> None:
        run, key = self._keys.pop(call_id)
        await off_loop(self._store, run.record, key, output)

    async def end(self, *, failed: bool) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._release)
            if not self.lease.holder.done():
                for branch in set(map(AgentBranch.of, filter(parts_of, self._session.events[self._start :]))):
                    with suppress(*[TurnEnded] if failed or self._context.is_aborted else []):
                        await off_loop(self._store, (await self._run(branch)).after_run, self._history())

    async def _release(self) -> None:
        async with AsyncExitStack() as stack:  # the session's own lease goes last
            for lease in self._leases.values():
                stack.push_async_callback(lease.release)

    async def _run(self, branch: AgentBranch) -> LeasedRun[Event]:
        """A conversation is one line of messages, so each branch has its own. The session's lease covers them all."""
        if branch in self._leases:
            return await self._leases[branch].run()
        main = await self.lease.run()
        id = await off_loop(self._store, self._link, main, branch)
        if branch not in self._leases:
            options = self._options | {"on_busy": "interrupt"}
            self._leases[branch] = InvocationLease(self._store, id, Events(branch), options, self._context)
        run = await self._leases[branch].run()
        await self.require_no_removal()  # an erasure before the branch's turn began would have left it unlinked
        return run

    def _link(self, main: LeasedRun[Event], branch: AgentBranch) -> str:
        """Make a branch's conversation, and give its id. A session that is begun afresh has new ones."""
        with main.lock:
            main.recorder.require_turn()
            erasures = main.tail.page.erasures
        agent = (branch.name or "task").rpartition(".")[2][:24]
        name = path(f"{agent}-{hashlib.sha256(repr(tuple(branch)).encode()).hexdigest()[:8]}")
        id = f"{self._id}/{name}-{erasures}" if erasures else f"{self._id}/{name}"
        conversation(self._store, id).update(parent=self._id)
        return id

    def _history(self, end: int | None = None) -> Sequence[Event]:
        events = self._session.events[:end]  # a copy, as other branches go on adding while a thread reads it
        return get_active_events(events) if self._rewound else events

    def _last_run(self) -> Iterator[Event]:
        """The events since the user's last message, newest first."""
        for event in reversed(self._history()):
            if event.author == "user" and not event.get_function_responses():
                return
            if parts_of(event):
                yield event

    async def _load_again(self) -> None:
        """The runner loaded the session before the lease was taken, maybe while another run was adding to it."""
        session, service = self._session, self._context.session_service

        async def load(config: GetSessionConfig | None) -> Session | None:
            return await service.get_session(
                app_name=session.app_name, user_id=session.user_id, session_id=session.id, config=config
            )

        now = await load(GetSessionConfig(num_recent_events=1))
        if now is None or _revision(now) == _revision(session):
            return
        if now := await load(self._context.run_config.get_session_config if self._context.run_config else None):
            session.events, session.state, session.last_update_time = now.events, now.state, now.last_update_time
            session._storage_update_marker = now._storage_update_marker

    async def _refuse_late_approvals(self, answered: set[str | None]) -> None:
        """ADK would go back to the call, and ask the model again as if nothing had been said since."""
        for event in reversed(self._history()):
            for question in (call for call in event.get_function_calls() if call.id in answered):
                answered.remove(question.id)
                original = (question.args or {}).get("originalFunctionCall", {}).get("id")
                if original and (question.name or "").startswith(ASKING):
                    await off_loop(self._store, _require_open, await self._run(AgentBranch.of(event)), original)
            if not answered:
                return

    async def _drop_first_try(self, parts: list[types.Part]) -> None:
        """A message that equals the last one, which nothing has answered, is a retry. The model is to hear it once."""
        last = next((event for event in reversed(self._history()) if parts_of(event)), None)
        if last is not None and last.author == "user" and parts_of(last) == parts and last.invocation_id:
            actions = EventActions(rewind_before_invocation_id=last.invocation_id)
            await self._append(Event(invocation_id=FROM_THE_LOG + Event.new_id(), author="user", actions=actions))
            self._rewound = True

    async def _mend(self, branch: AgentBranch, reconcile: Callable[[Sequence[Event]], Sequence[Event]]) -> list[Event]:
        """Reconcile a branch, and append to the session what it turns out to lack."""
        history = self._history()
        mended = await off_loop(self._store, reconcile, history)
        if mended is history:
            return []
        same = _last_shared_response(history, mended, branch)
        recent = history[same:]
        known = {event.id for event in recent}
        callers = {call.id: event for event in recent for call in event.get_function_calls()}
        answered = {
            part.function_response.id
            for event in recent
            for part in parts_of(event)
            if part.function_response and not is_abort(event) and not is_about_asking(part, event)
        }
        # A session that shares the log's earlier answers, and has never had its last ones, is an old copy.
        is_behind, stored = bool(same), {event.id for event in self._session.events}
        restored = []
        for event in (event for event in mended[same:] if event.id not in known):
            if responses := event.get_function_responses():
                caller = callers.get(responses[0].id)
                if caller is None or responses[0].id in answered or event.id.startswith(LOG_ONLY):
                    continue
                update = {"author": caller.author, "invocation_id": caller.invocation_id, "node_info": caller.node_info}
            elif event.id.startswith(FROM_THE_LOG) or (is_behind and event.id not in stored):
                update = {} if event.author else self._author()
            else:  # the session has dropped it, as by a rewind
                continue
            event = event.model_copy(update=update | {"timestamp": Event().timestamp})
            callers.update((call.id, event) for call in event.get_function_calls())
            restored.append(await self._append(event))
        return restored

    def _author(self) -> dict[str, Any]:
        """Name the author of a model's message that another writer has stored."""
        return {"author": self._context.agent.name} if self._context.agent else {}

    async def _append(self, event: Event) -> Event:
        return await self._context.session_service.append_event(session=self._session, event=event)


def _revision(session: Session) -> object:
    return session.last_update_time, session._storage_update_marker


def _has_call(event: Event, call_id: str) -> bool:
    return any(call.id == call_id for call in event.get_function_calls())


def _last_shared_response(history: Sequence[Event], mended: Sequence[Event], branch: AgentBranch) -> int:
    """The place from which a branch's mended history differs. It is near the end, so the search is short."""
    for place in reversed(range(min(len(history), len(mended)))):
        event = history[place]
        if (
            event is mended[place]
            and AgentBranch.of(event) == branch
            and event.content
            and event.content.role == "model"
        ):
            return place
    return 0


def _has_open_calls(run: LeasedRun[Event]) -> bool:
    run.recorder.require_turn()
    return bool(run.tail.open_calls)


def _require_open(run: LeasedRun[Event], call_id: str) -> None:
    run.recorder.require_turn()
    if (found := run.recorder.newest_call(call_id)) and found[1].is_closed:
        refusal = AlreadyAborted if found[1].state == "aborted" else AlreadyAnswered
        raise refusal(
            f"The call that this message confirms is {found[1].state}, so it does not run. Send a new message."
        )
