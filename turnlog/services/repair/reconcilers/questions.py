"""Calling reconcilers, which are other people's code: they may raise, hang or answer nonsense."""

from __future__ import annotations

import asyncio
import inspect
import logging
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from turnlog.domain import jsonio
from turnlog.domain.errors import ConfigurationError, InvalidRequest, quoted
from turnlog.domain.limits import MOST_DEPTH
from turnlog.domain.results import Call
from turnlog.domain.tool_calls import NotRun, Ran, Verdict
from turnlog.services.served_tenant import in_served_tenant

logger = logging.getLogger("turnlog.reconcilers")

ReconcilerFunction = Callable[[Call], Verdict | Awaitable[Verdict]]

ANSWER_SECONDS = 5.0
_MOST_RUNNING = 256  # for one tool; a function that hangs keeps its thread
_SILENCES, _REST_SECONDS = 8, 10  # after so many timeouts in a row, no repair waits for that reconciler for so long


class NoVerdict(Exception):
    """A reconciler gave nothing usable. The text says why, and is fit for a log."""


@dataclass
class _ToolRecord:
    running: dict[Hashable, Future[Verdict]] = field(default_factory=dict)
    silences: int = 0
    rests_until: float = 0


class Questions:
    """Asks side by side, each question on a thread of its own, and waits no longer than `ANSWER_SECONDS`."""

    def __init__(self) -> None:
        # An async reconciler runs on its host's loop, which its clients are bound to. With none, it gets its own.
        self.loop: asyncio.AbstractEventLoop | None = None
        self._tools: defaultdict[tuple[str, str], _ToolRecord] = defaultdict(_ToolRecord)
        self._lock = threading.Lock()

    def ask(
        self, tenant: str, questions: Sequence[tuple[ReconcilerFunction, Call]], *, patient: bool = False
    ) -> list[Verdict]:
        """Return a verdict for each question. A `patient` caller asks even a reconciler that has been silent."""
        futures = [self._begin(tenant, function, call, patient) for function, call in questions]
        wait(futures, ANSWER_SECONDS)
        return [self._verdict(tenant, call, future) for (_, call), future in zip(questions, futures, strict=True)]

    def _begin(self, tenant: str, function: ReconcilerFunction, call: Call, patient: bool) -> Future[Verdict]:
        name, future = (call.idempotency_key, call.started_at), Future[Verdict]()

        def run() -> None:
            try:
                future.set_result(_checked(self._call(function, call)))
            except BaseException as error:
                future.set_exception(error)

        with self._lock:
            tool = self._tools[tenant, call.name]
            tool.running = {name: running for name, running in tool.running.items() if not running.done()}
            if not patient and time.monotonic() < tool.rests_until:
                future.set_exception(NoVerdict(f"it left its last {_SILENCES} questions unanswered"))
            elif name in tool.running:
                return tool.running[name]
            elif len(tool.running) >= _MOST_RUNNING:
                future.set_exception(NoVerdict(f"it has yet to answer {_MOST_RUNNING} earlier questions"))
            else:
                threading.Thread(target=in_served_tenant(run), name="turnlog-reconciler", daemon=True).start()
                tool.running[name] = future
        return future

    def _call(self, function: ReconcilerFunction, call: Call) -> object:
        if not inspect.isawaitable(answer := function(call)):
            return answer
        bounded = asyncio.wait_for(answer, ANSWER_SECONDS + 1)  # cancelled once nobody waits for it
        if (loop := self.loop) is not None and loop.is_running():
            return asyncio.run_coroutine_threadsafe(bounded, loop).result(ANSWER_SECONDS + 2)
        return asyncio.run(bounded)

    def _verdict(self, tenant: str, call: Call, future: Future[Verdict]) -> Verdict:
        done = future.done()
        error = future.exception() if done else NoVerdict(f"no answer within {ANSWER_SECONDS:g} s")
        with self._lock:
            tool = self._tools[tenant, call.name]
            if error is None:
                tool.silences, tool.rests_until = 0, 0
            elif not done:
                tool.silences += 1
                if tool.silences >= _SILENCES:
                    tool.rests_until = time.monotonic() + _REST_SECONDS
            if not tool.silences and all(running.done() for running in tool.running.values()):
                del self._tools[tenant, call.name]  # or one would stay for each tenant
        if error is None:
            return future.result()
        log_no_verdict(call, error)
        return None


def log_no_verdict(call: Call, error: BaseException) -> None:
    cause = str(error)
    if not isinstance(error, NoVerdict):  # its text may quote the call's arguments, which no log holds
        frames = (f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-5:])
        cause = f"it raised {type(error).__name__}, by way of {', '.join(frames)}"
    text = "The reconciler of %r gave no verdict on call %s of conversation %r: %s"
    logger.warning(text, call.name, call.key, call.conversation_id, cause)


def check_reconcilers(reconcilers: object) -> None:
    if not isinstance(reconcilers, Mapping):
        raise ConfigurationError("reconcilers must map the name of each tool to a function.")
    for tool, function in reconcilers.items():
        if not isinstance(tool, str) or not callable(function):
            raise ConfigurationError(f"reconcilers must map names to functions, and {quoted(tool)} does not.")


def _checked(answer: object) -> Verdict:
    if answer is None or isinstance(answer, NotRun):
        return answer
    if not isinstance(answer, Ran):
        what = f"the class {answer.__name__}" if isinstance(answer, type) else f"a {type(answer).__name__}"
        raise NoVerdict(f"it returned {what}, and not turnlog.Ran(output), turnlog.NotRun() or None")
    try:
        return Ran(jsonio.loads(jsonio.dumps_result(answer.output, MOST_DEPTH)))
    except InvalidRequest as error:
        raise NoVerdict(f"its output cannot be stored. {error.detail}") from None
