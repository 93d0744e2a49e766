"""Sinks, which receive a turn's progress while it runs."""

from __future__ import annotations

import logging
from collections.abc import Awaitable

from turnlog.runner.callbacks import one_line
from turnlog.runner.results import FinishReason, RunError, RunResult, ToolActivity

MaybeAwaitable = Awaitable[None] | None


class Sink:
    """The silent sink. Override what you want to hear, with sync or async methods.

    An exception in one is logged, and the turn goes on. To stop a turn, cancel its task or its conversation.
    """

    def began(self, conversation_id: str, turn_id: str) -> MaybeAwaitable:
        """The turn holds the lease, and its message is stored."""

    def text(self, delta: str) -> MaybeAwaitable:
        """More of the answer."""

    def reasoning(self, delta: str) -> MaybeAwaitable:
        """More of the model's reasoning."""

    def tool_use(self, call: ToolActivity) -> MaybeAwaitable:
        """A call is stored. If it is `waiting`, a client or a person must act."""

    def tool_result(self, call: ToolActivity) -> MaybeAwaitable:
        """A call has closed."""

    def error(self, error: RunError) -> MaybeAwaitable:
        """A request failed and is `retrying`, or the turn has failed."""

    def round_limit(self, rounds: int) -> MaybeAwaitable:
        """The model asked for more than this many rounds."""

    def finish(self, reason: FinishReason) -> MaybeAwaitable:
        """Why the turn ended. `done` follows."""

    def done(self, result: RunResult) -> MaybeAwaitable:
        """Comes last, exactly once, after the lease has been given up."""


class LoggingSink(Sink):
    """For scheduled jobs. It logs what happened, and no message, argument or output."""

    def __init__(self, logger: logging.Logger | None = None) -> None:
        self._logger = logger or logging.getLogger("turnlog.runner")

    def began(self, conversation_id: str, turn_id: str) -> None:
        self._logger.info("Turn %s of %r began", turn_id, conversation_id)

    def tool_use(self, call: ToolActivity) -> None:
        self._logger.info("Tool %r (%s): %s", call.name, call.key, call.status)

    def tool_result(self, call: ToolActivity) -> None:
        level = logging.INFO if call.status == "ok" else logging.WARNING
        self._logger.log(level, "Tool %r (%s): %s after %d attempt(s)", call.name, call.key, call.status, call.attempts)

    def error(self, error: RunError) -> None:
        line = str(error.decision or f"{error.code}: {error.detail}")
        self._logger.log(logging.WARNING if error.retrying else logging.ERROR, "%s", one_line(line))

    def round_limit(self, rounds: int) -> None:
        self._logger.warning("The turn passed its limit of %d rounds", rounds)

    def done(self, result: RunResult) -> None:
        self._logger.info(
            "Turn %s of %r is done: %s, after %d round(s) and %d tool call(s)",
            result.turn_id,
            result.conversation_id,
            result.finish_reason,
            result.rounds,
            result.tool_calls,
        )
