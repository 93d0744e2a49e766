"""`turnlog demo`: workers really die.

The first dies between two parallel tools, and the next turn repairs what it left. The second dies just after a
charge, and a reconciler finds the charge. The third is an agent's, and another finishes its turn unasked.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import typer

import turnlog
from turnlog.cli.timeline import TerminalRow, open_console, print_row
from turnlog.domain.errors import TurnlogError
from turnlog.domain.results import CallsOpen

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from rich.console import Console

    from turnlog.client.conversation import Conversation
    from turnlog.domain.results import Call
    from turnlog.domain.tool_calls import Verdict
    from turnlog.runner import Runner

commands = typer.Typer()

_ID, _PAYMENT_ID, _AGENT_ID = "ticket-42", "ticket-43", "ticket-44"
_FORMAT: Final = "openai-chat"
_PATIENCE_SECONDS = 120
_TOOLS = {"refund_order": {"order": 7}, "email_customer": {"template": "refund"}}


@commands.command()
def demo() -> None:
    """Kill workers in mid-turn, and see a history repaired, a charge found and a turn finished. Needs no key."""
    from tempfile import TemporaryDirectory

    console = open_console()
    with TemporaryDirectory(prefix="turnlog-demo-") as folder:
        url, bank = f"sqlite:///{Path(folder, 'demo.db')}", Path(folder)
        reconcilers = {"charge_card": partial(_ask_bank, console, bank)}
        with turnlog.connect(url, actor="next-worker", encryption_keys=(), reconcilers=reconcilers) as store:
            _heading(console, "1. A worker process runs two tools in parallel (the model is scripted)")
            _run_and_kill(console, partial(_work, url), "output")
            _show_damage(console, store.conversation(_ID))
            _show_repair(console, store.conversation(_ID))
            _heading(console, "5. Another worker charges a card (at a mock bank), and dies before it can say so")
            _run_and_kill(console, partial(_charge, url, bank), "bank")
            _show_reconciling(console, store.conversation(_PAYMENT_ID))
            _heading(console, "7. A message is sent to an agent. Its worker dies between a refund and the answer")
            _send(console, store.conversation(_AGENT_ID), "Refund order 9.")
            _run_and_kill(console, partial(_serve, url), "output")
            _heading(console, "8. Nobody writes again. A new worker finishes the turn by itself, with no second refund")
            _show_finishing(console, url)
    console.print("\nTry it on a history of your own: turnlog check FILE")


def _run_and_kill(console: Console, work: Callable[[Connection], None], last_label: str) -> None:
    """Show what a worker process reports, and kill it once it reports a row with that label."""
    import multiprocessing

    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    worker = spawning.Process(target=_as_worker, args=(work, theirs))
    worker.start()
    theirs.close()
    try:
        while ours.poll(_PATIENCE_SECONDS):
            row = ours.recv()
            _say(console, row)
            if row.label == last_label:
                break
        else:
            raise EOFError
    except EOFError:
        raise TurnlogError("The demo's worker process stopped or hung before it could be killed.") from None
    finally:
        worker.kill()
        worker.join()
        ours.close()
    _say(
        console,
        TerminalRow("killed", f"SIGKILL to process {worker.pid} (exit status {worker.exitcode}). No clean-up ran."),
    )


def _as_worker(work: Callable[[Connection], None], parent: Connection) -> None:
    import signal
    from contextlib import suppress

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    with suppress(EOFError):  # the parent has gone
        work(parent)


def _work(url: str, parent: Connection) -> None:
    """One turn of an agent. Its second tool is slow: it goes on for as long as the parent process does."""
    from concurrent.futures import ThreadPoolExecutor

    with (
        turnlog.connect(url, actor="first-worker", encryption_keys=()) as store,
        store.conversation(_ID).turn(lease_seconds=1, claims=True) as turn,
        ThreadPoolExecutor() as pool,
    ):
        refund, email = turn.append(_exchange("Refund order 7 and email the customer.", _TOOLS), _FORMAT).open_calls
        for call in (refund, email):
            turn.start(call.key)
            parent.send(TerminalRow("call", f"{call.name} is running"))
        slow = pool.submit(parent.recv)
        turn.record_output(refund.key, pool.submit(lambda: "Refunded $42.00 to the card ending 4242.").result())
        parent.send(TerminalRow("output", f"{refund.name} has finished, and its result is stored"))
        slow.result()


def _charge(url: str, bank: Path, parent: Connection) -> None:
    """A turn whose tool has its side effect, and then stalls. The bank is a folder, with a file for each key."""
    with (
        turnlog.connect(url, actor="second-worker", encryption_keys=()) as store,
        store.conversation(_PAYMENT_ID).turn(lease_seconds=1, claims=True) as turn,
    ):
        (issued,) = turn.append(_exchange("Pay for order 8.", {"charge_card": {"dollars": 19}}), _FORMAT).open_calls
        call = turn.start(issued.key)
        parent.send(TerminalRow("call", f"{call.name} is running"))
        (bank / call.idempotency_key).write_text(f"Charged ${call.parse_arguments()['dollars']:.2f}.")
        parent.send(TerminalRow("bank", f"charged it, with idempotency key {call.idempotency_key}"))
        parent.recv()


def _ask_bank(console: Console, bank: Path, call: Call) -> Verdict:
    """The reconciler of charge_card."""
    _say(console, TerminalRow("bank", f"is asked about the idempotency key {call.idempotency_key}"))
    charge = bank / call.idempotency_key
    return turnlog.Ran(charge.read_text()) if charge.exists() else turnlog.NotRun()


def _agent(tell: Callable[[TerminalRow], object], before_answer: Callable[[], object]) -> Runner:
    from turnlog.runner import Runner
    from turnlog.runner.providers.scripted import FunctionProvider

    def refund_order(order: int) -> str:
        tell(TerminalRow("call", "refund_order is running"))
        return f"Refunded $12.00 for order {order}."

    def decide(messages: list[Any]) -> Any:
        if messages[-1]["role"] == "user":
            return ("refund_order", {"order": 9})
        before_answer()
        return "Done: $12.00 is on its way back to you."

    return Runner(FunctionProvider(decide), [refund_order], name="support", lease_seconds=1)


def _serve(url: str, parent: Connection) -> None:
    """An agent's worker, whose model stalls once it is sent the tool's result."""
    import asyncio
    import os
    from contextlib import suppress

    def stall() -> None:
        with suppress(EOFError, OSError):  # the parent has gone
            parent.send(TerminalRow("output", "refund_order has finished, and its result is stored"))
            parent.recv()
        os._exit(1)

    asyncio.run(_work_until_answered(url, _agent(parent.send, stall)))


async def _work_until_answered(url: str, runner: Runner) -> list[Any]:
    import asyncio

    async with (
        turnlog.aconnect(url, actor="agent", encryption_keys=()) as store,
        runner.worker(store),
        asyncio.timeout(_PATIENCE_SECONDS),
    ):
        chat = store.conversation(_AGENT_ID)
        while (await chat.info()).answer_due_at is not None:
            await asyncio.sleep(0.05)
        return (await chat.transcript(_FORMAT)).messages


def _send(console: Console, chat: Conversation, text: str) -> None:
    chat.send([{"role": "user", "content": text}], _FORMAT, agent="support")
    _say(console, TerminalRow("user", text))


def _show_finishing(console: Console, url: str) -> None:
    import asyncio

    messages = asyncio.run(_work_until_answered(url, _agent(partial(_say, console), lambda: None)))
    _say(console, TerminalRow("model", messages[-1]["content"]))


def _exchange(request: str, tools: dict[str, Any]) -> list[dict[str, Any]]:
    """A user's message, and the scripted model's calls."""
    calls = [
        {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for number, (name, arguments) in enumerate(tools.items(), start=1)
    ]
    return [{"role": "user", "content": request}, {"role": "assistant", "content": None, "tool_calls": calls}]


def _show_damage(console: Console, chat: Conversation) -> None:
    _heading(console, "2. Before repair: a provider would reject this history, and every later message")
    _print_messages(console, [event.data["message"] for event in chat.events() if event.data.get("message")])
    try:
        chat.transcript(_FORMAT)
    except CallsOpen as refusal:
        for call in refusal.calls:
            _say(console, TerminalRow("open", f"[{call.call_id}] {call.name} has no output, so there is no transcript"))


def _show_repair(console: Console, chat: Conversation) -> None:
    _heading(console, "3. The user writes again. The new turn waits out the dead worker's 1 s lease")
    with chat.turn(on_busy="wait") as turn:
        for call in turn.aborted:
            _say(
                console,
                TerminalRow("aborted", f"[{call.call_id}] {call.name}: reason {call.reason}, outcome {call.outcome}"),
            )
        turn.append([{"role": "user", "content": "Did that go through?"}], _FORMAT)
        messages = turn.transcript(_FORMAT).messages
    _heading(console, "4. After repair: the history is sendable, and it still holds the refund")
    _print_messages(console, messages)


def _show_reconciling(console: Console, chat: Conversation) -> None:
    _heading(console, "6. This tool has a reconciler: the next turn asks the bank for the real result")
    with chat.turn(on_busy="wait") as turn:
        _print_messages(console, turn.transcript(_FORMAT).messages)


def _print_messages(console: Console, messages: list[Any]) -> None:
    for message in messages:
        if message["role"] == "tool":
            _say(console, TerminalRow("output", f"[{message['tool_call_id']}] {message['content']}"))
        elif message["content"]:
            _say(console, TerminalRow(message["role"], message["content"]))
        for call in message.get("tool_calls", ()):
            _say(
                console,
                TerminalRow("call", f"[{call['id']}] {call['function']['name']} {call['function']['arguments']}"),
            )


def _heading(console: Console, text: str) -> None:
    console.print(f"\n{text}", style="bold")


def _say(console: Console, row: TerminalRow) -> None:
    print_row(console, "   ", row, wrap=True)
