"""A trip to the store's thread costs more than a read, so the write before a request takes its transcript along."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import NamedTuple

from turnlog.client.async_store import AsyncConversation, AsyncTurn, wait_for_turn
from turnlog.client.store import Turn
from turnlog.domain.commands import OnBusy
from turnlog.projections.transcript.result import Transcript
from turnlog.runner.providers.base import Provider


class Begun(NamedTuple):
    turn: AsyncTurn
    transcript: Transcript | None


def read_ahead(turn: Turn, provider: Provider) -> Transcript | None:
    try:
        return turn.transcript(provider.format, profile=provider.profile)
    except Exception:  # it must not mask the write before it, and the loop's own read meets it again
        return None


async def hold_turn(
    stack: AsyncExitStack,
    chat: AsyncConversation,
    begin: Callable[[], Turn],
    on_busy: OnBusy,
    wait_seconds: float,
    provider: Provider,
) -> Begun:
    """Begin a turn that ends with the `stack`."""
    threads = chat._threads

    def begin_and_read() -> Begun:
        turn = begin()
        return Begun(AsyncTurn(turn, threads), None if turn.open_calls else read_ahead(turn, provider))

    def undo(begun: Begun) -> None:
        begun.turn._sync._leave()

    begun = await wait_for_turn(lambda: threads.run(begin_and_read, undo=undo), on_busy, wait_seconds)
    stack.push_async_callback(begun.turn._leave)
    return begun
