"""Running a test once for each step at which its agent can crash."""

from __future__ import annotations

import asyncio
import functools
import inspect
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, closing
from datetime import datetime
from typing import Any, Concatenate, overload

from turnlog.client.async_store import AsyncStore
from turnlog.client.embedded import Embedded
from turnlog.client.store import Store
from turnlog.client.threads import P
from turnlog.client.wakeups import wake_workers
from turnlog.domain.commands import C
from turnlog.domain.errors import ConfigurationError, Unavailable
from turnlog.domain.results import ConversationInfo
from turnlog.services.context import Caller
from turnlog.services.operations.base import Address, Operation, R
from turnlog.services.repair.reconcilers.questions import ReconcilerFunction, check_reconcilers
from turnlog.storage.connect import open_prepared
from turnlog.storage.database import Database
from turnlog.testing.clock import Clock
from turnlog.testing.commits import Commits, CrashPoint, MortalDatabase, UngroupedEngine
from turnlog.testing.process import Process

NewWorker = Callable[[AsyncStore], AbstractAsyncContextManager[object]]
Reconcilers = Mapping[str, ReconcilerFunction]
_PAUSE = 0.004  # seconds between two looks at a process
_MARGIN = 0.001  # seconds by which the clock passes a deadline
_MOST_LINES = 60  # of commits, in a failure's note


class Trial:
    """One run of a test, on an empty store, with one crash at most. `crash_at_every_step` makes them."""

    def __init__(self, shared: Database, clock: Clock, commits: Commits, timeout_seconds: float) -> None:
        self.clock = clock
        self._shared, self._commits, self._timeout_seconds = shared, commits, timeout_seconds
        self._caller = Caller(f"trial-{secrets.token_hex(8)}", "app", "admin")
        self._cleanup = ExitStack()
        self.store = self._cleanup.enter_context(Store(_CutBetweenCommits(shared, commits, self._caller)))

    @property
    def crash(self) -> str | None:
        """Where the crash came, in words, or None if none has yet."""
        return self._commits.crash

    def work(self, *workers: NewWorker, reconcilers: Reconcilers | None = None) -> None:
        """Run workers until every conversation is answered, given up, or waits for someone else.

        Each is a function from a store to a worker, such as `runner.worker`. After a crash it is called again.
        """
        if not workers or not all(map(callable, workers)):
            raise ConfigurationError("`work` takes functions from a store to a worker, such as runner.worker.")

        async def main(store: AsyncStore) -> None:
            async with AsyncExitStack() as stack:
                for new_worker in workers:
                    await stack.enter_async_context(new_worker(store))
                while not await store._threads.run(self._is_at_rest):
                    await asyncio.sleep(_PAUSE)

        while self._run(main, reconcilers).database.is_dead:
            pass

    def request(
        self, handler: Callable[[AsyncStore], Awaitable[object]], *, reconcilers: Reconcilers | None = None
    ) -> None:
        """Run `await handler(store)` in a process that may crash. It is run again only if it had stored nothing."""
        while (database := self._run(handler, reconcilers).database).is_dead and not database.has_committed:
            pass

    def _run(self, main: Callable[[AsyncStore], Awaitable[object]], reconcilers: Reconcilers | None) -> Process:
        check_reconcilers(reconcilers := reconcilers or {})
        process = Process(self._shared, self._commits, self._caller, reconcilers)
        self._cleanup.callback(process.clear_away)
        deadline = time.monotonic() + self._timeout_seconds
        with process.noting_jobs():
            task = process.start(main)
            process.stopped.wait(self._timeout_seconds)
        while process.database.is_dead and not process.is_still and time.monotonic() < deadline:
            time.sleep(_PAUSE)
        if self._commits.are_too_many:
            raise AssertionError(
                f"The run has made {self._commits.count} commits, and goes on. If it should, raise max_commits."
            )
        if not (process.is_still if process.database.is_dead else process.stopped.is_set()):
            raise AssertionError(f"The run has not ended within {self._timeout_seconds:g} s. {self._what_is_left()}")
        if process.database.is_dead:
            self._pass_leases()
        else:
            task.result()
        return process

    def _pass_leases(self) -> None:
        ends = [info.lease_expires_at for info in self._conversations() if info.lease_expires_at]
        if ends:
            self._move_past(max(ends))

    def _is_at_rest(self) -> bool:
        """Where only time holds an answer up, as after a failure, this moves the clock."""
        with self._commits.lock:  # so that both lists are of one moment
            found = list(self._conversations())
            if any(self._is_ahead(info.lease_expires_at) for info in found):
                return False
            if not self.store.conversations(needs_answer=True, limit=1).conversations:
                if not (due := [at for info in found if (at := self._retry_at(info))]):
                    return True
                self._move_past(min(due))
        wake_workers()
        return False

    def _retry_at(self, info: ConversationInfo) -> datetime | None:
        """A call's expiry is left out: the test may be about to decide on it."""
        if (due := info.answer_due_at) is None or not self._is_ahead(due):
            return None
        waiting = self.store.conversation(info.id).waiting_calls()
        return None if any(call.expires_at and call.expires_at <= due for call in waiting) else due

    def _what_is_left(self) -> str:
        live = [info.id for info in self._conversations() if self._is_ahead(info.lease_expires_at)]
        if live:
            return f"A turn is still under way in {live[0]!r}."
        if due := self.store.conversations(needs_answer=True, limit=1).conversations:
            return f"{due[0].id!r} waits for a worker of the agent {due[0].agent!r}."
        return "No turn is under way, so other code has not returned."

    def _conversations(self) -> Iterator[ConversationInfo]:
        page = self.store.conversations()
        yield from page.conversations
        while page.next_cursor is not None:
            page = self.store.conversations(cursor=page.next_cursor)
            yield from page.conversations

    def _is_ahead(self, moment: datetime | None) -> bool:
        return moment is not None and moment.timestamp() > self.clock() + _MARGIN / 2

    def _move_past(self, moment: datetime) -> None:
        self.clock.advance(max(0, moment.timestamp() + _MARGIN - self.clock()))


class _CutBetweenCommits(Embedded):
    """The test's own store. A request may lose its server after its first commit, and is sent again if it fails."""

    def __init__(self, shared: Database, commits: Commits, caller: Caller) -> None:
        self._database, self._lock = MortalDatabase(shared, commits), commits.lock
        self._database.spares_first = True
        super().__init__(UngroupedEngine(self._database), caller)

    def run(self, operation: Operation[C, R], address: Address, command: C) -> R:
        with self._lock:
            try:
                return self._run_on_a_new_server(operation, address, command)
            except Unavailable:
                if not self._database.is_dead:
                    raise
                return self._run_on_a_new_server(operation, address, command)

    def _run_on_a_new_server(self, operation: Operation[C, R], address: Address, command: C) -> R:
        self._database.is_dead = self._database.has_committed = False
        return super().run(operation, address, command)


Test = Callable[Concatenate[Trial, P], object]


@overload
def crash_at_every_step(test: Test[P], /) -> Callable[P, None]: ...
@overload
def crash_at_every_step(
    *, max_commits: int = ..., timeout_seconds: float = ..., url: str = ..., schema: str | None = ...
) -> Callable[[Test[P]], Callable[P, None]]: ...
def crash_at_every_step(
    test: Any = None,
    /,
    *,
    max_commits: int = 200,
    timeout_seconds: float = 30,
    url: str = "sqlite:///:memory:",
    schema: str | None = None,
) -> Any:
    """Make a test run once with no crash, and then with one before and one after each commit.

    Its parameter `trial` gets a `Trial`, and the others are left to pytest. A failure has a note that names the step.
    """
    if type(max_commits) is not int or max_commits < 1:
        raise ConfigurationError("max_commits must be a whole number, 1 or more.")
    if not (isinstance(timeout_seconds, int | float) and 0 < timeout_seconds < math.inf):
        raise ConfigurationError("timeout_seconds must be a number above 0.")

    def decorate(test: Callable[..., object]) -> Callable[..., None]:
        if not callable(test) or inspect.iscoroutinefunction(test):
            raise ConfigurationError("crash_at_every_step takes a plain `def`. The trial runs your async code for you.")
        parameters = dict(inspect.signature(test).parameters)
        if parameters.pop("trial", None) is None:
            raise ConfigurationError("crash_at_every_step takes a function with a parameter named `trial`.")
        signature = inspect.Signature(list(parameters.values()))

        @functools.wraps(test)
        def run_all(*args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            bound, clock = functools.partial(test, **signature.bind(*args, **kwargs).arguments), Clock()
            with closing(open_prepared(url, migrate=True, schema=schema, clock=clock)) as shared:

                def run(step: CrashPoint | None) -> int:
                    commits = Commits(step, max_commits)
                    _run_once(bound, Trial(shared, clock, commits, timeout_seconds))
                    return commits.count

                if not (count := run(None)):
                    raise AssertionError("The test has no step to crash at. Send something, and call `trial.work`.")
                for number in range(1, count + 1):
                    run(CrashPoint("before", number))
                    run(CrashPoint("after", number))

        vars(run_all)["__signature__"] = signature
        return run_all

    return decorate if test is None else decorate(test)


def _run_once(test: Callable[..., object], trial: Trial) -> None:
    __tracebackhide__ = True
    with trial._cleanup:
        try:
            test(trial=trial)
        except BaseException as error:  # pytest's own failures are no `Exception`
            crash = "with no crash" if trial.crash is None else f"with a crash {trial.crash}"
            error.add_note(
                "\n".join([f"This was the trial {crash}. Its commits:", *trial._commits.story[-_MOST_LINES:]])
            )
            raise
