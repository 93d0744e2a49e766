"""`turnlog demo`: a worker really dies between two parallel tools, and the next turn repairs what it left."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Final

import typer

import turnlog
from turnlog.cli.timeline import TerminalRow, open_console, print_row
from turnlog.domain.errors import CallsOpen, TurnlogError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from rich.console import Console

    from turnlog.client.store import Conversation

commands = typer.Typer()

_ID = "ticket-42"
_FORMAT: Final = "openai-chat"
_PATIENCE_SECONDS = 120
_TOOLS = {"refund_order": '{"order": 7}', "email_customer": '{"template": "refund"}'}
_REPLY = {
    "role": "assistant",
    "content": None,
    "tool_calls": [
        {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for number, (name, arguments) in enumerate(_TOOLS.items(), start=1)
    ],
}


@commands.command()
def demo() -> None:
    """Kill a worker between two parallel tools, and see the history before and after repair. Needs no key."""
    from tempfile import TemporaryDirectory

    console = open_console()
    with TemporaryDirectory(prefix="turnlog-demo-") as folder:
        url = f"sqlite:///{os.path.join(folder, 'demo.db')}"
        with turnlog.connect(url, actor="next-worker") as store:
            _heading(console, "1. A worker process runs two tools in parallel (the model is scripted)")
            _run_and_kill(console, url)
            _show_damage(console, store.conversation(_ID))
            _show_repair(console, store.conversation(_ID))
    console.print("\nTry it on a history of your own: turnlog check FILE")


def _run_and_kill(console: Console, url: str) -> None:
    import multiprocessing

    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    worker = spawning.Process(target=_work, args=(url, theirs))
    worker.start()
    theirs.close()
    try:
        while ours.poll(_PATIENCE_SECONDS):
            row = ours.recv()
            _say(console, row)
            if row.label == "output":
                break
        else:
            raise EOFError
    except EOFError:
        raise TurnlogError("The demo's worker process stopped or hung before its first tool finished.") from None
    finally:
        worker.kill()
        worker.join()
        ours.close()
    _say(
        console,
        TerminalRow("killed", f"SIGKILL to process {worker.pid} (exit status {worker.exitcode}). No clean-up ran."),
    )


def _work(url: str, parent: Connection) -> None:
    """One turn of an agent. Its second tool is slow: it goes on for as long as the parent process does."""
    import signal
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import suppress

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    with (
        turnlog.connect(url, actor="first-worker") as store,
        store.conversation(_ID).turn(lease_seconds=1, claims=True) as turn,
        ThreadPoolExecutor() as pool,
        suppress(EOFError),
    ):
        turn.append([{"role": "user", "content": "Refund order 7 and email the customer."}], _FORMAT)
        refund, email = turn.append([_REPLY], _FORMAT).open_calls
        for call in (refund, email):
            turn.start(call.key)
            parent.send(TerminalRow("call", f"{call.name} is running"))
        slow = pool.submit(parent.recv)
        turn.record_output(refund.key, pool.submit(lambda: "Refunded $42.00 to the card ending 4242.").result())
        parent.send(TerminalRow("output", f"{refund.name} has finished, and its result is stored"))
        slow.result()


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
