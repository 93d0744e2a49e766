"""`turnlog show`: one conversation's timeline."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from turnlog.cli.common import Db, DbSchema, Tenant, open_existing, option
from turnlog.cli.terminal import count, safe
from turnlog.cli.timeline import TerminalRow, open_console, print_row

if TYPE_CHECKING:
    from rich.console import Console

    from turnlog.domain.results import Event
    from turnlog.domain.state import Head

commands = typer.Typer()


@commands.command()
def show(
    id: Annotated[str, typer.Argument(metavar="ID", help="The conversation's id.")],
    db: Db = None,
    db_schema: DbSchema = None,
    tenant: Tenant = "default",
    last: Annotated[int | None, option("--last", "Only the last N events.", metavar="N", min=1)] = None,
    full: Annotated[bool, option("--full", "Do not shorten long texts.")] = False,
) -> None:
    """Print one conversation's timeline: its messages, calls, turns and repairs."""
    from turnlog.services.transfer.exporter import context_of, events_as_stored

    with closing(open_existing(db, db_schema)) as engine:
        context = context_of(engine, tenant, id)
        head = engine.head(context)
        events = events_as_stored(engine, context.stream, head.state.version)
        now = engine.database.now()

    console = open_console()
    console.print(f"{safe(id)}: {count(len(events), 'event')}", style="bold", soft_wrap=True)
    _print_events(console, events, _waiting_versions(head), len(events) - (last or len(events)), full)
    console.print()
    _print_state(console, head, now)


def _waiting_versions(head: Head) -> set[int]:
    """Those of the messages that are still in the inbox."""
    inbox = head.state.agenda.inbox if head.state.agenda else ()
    return {entry.version + number for entry in inbox for number in range(1, entry.messages + 1)}


def _print_events(console: Console, events: list[Event], waiting: set[int], skip: int, full: bool) -> None:
    from turnlog.cli.narrator import Narrator
    from turnlog.projections.transcript.branch import Branch, Jump

    rewinds = [event for event in events if event.type == "Rewound"]
    live = Branch(Jump(event.version, event.data["to_version"], event.data["restores"]) for event in rewinds)
    narrator, day, digits = Narrator(), None, len(str(len(events)))
    for index, event in enumerate(events):
        row = narrator.tell(event)
        if index < skip:
            continue
        if event.type == "MessageAppended" and event.version not in live:
            row = row._replace(text=f"[rewound] {row.text}")
        if event.version in waiting:
            row = row._replace(label="waiting")
        if event.at.date() != day:
            day = event.at.date()
            console.print(f"\n{day} UTC", style="dim")
        print_row(console, f"{event.version:>{digits}}  {event.at:%H:%M:%S}  ", row, full=full)


def _print_state(console: Console, head: Head, now: int) -> None:
    from turnlog.domain.times import SECOND

    if (turn := head.state.turn) is not None:
        left = (head.lease_until - now) / SECOND
        lease = f"is live, with {left:.0f} s left of its lease" if left > 0 else "has not ended, and its lease ran out"
        print_row(console, "", TerminalRow("turn", f"{turn.id} {lease}"))
    for call in head.state.open_calls:
        age = max(0, now - call.since) // SECOND
        text = f"{call.name} [{call.call_id or call.key}] has been {call.state} for {age:,} s (key {call.key})"
        print_row(console, "", TerminalRow("open", text))
    if (agenda := head.state.agenda) is not None and agenda.inbox:
        held = ", held by a stop until more is sent" if agenda.stopped else ""
        print_row(console, "", TerminalRow("waiting", f"{count(len(agenda.inbox), 'input')} in the inbox{held}"))
    if agenda is not None and agenda.given_up_at:
        print_row(console, "", TerminalRow("given up", "the last request has no answer, and is not tried again"))
    if waiting := len(head.state.open_calls):
        console.print(f"The transcript waits for {count(waiting, 'open call')}.", style="bold yellow")
    else:
        console.print("The transcript is sendable.", style="bold green")
