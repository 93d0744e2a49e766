"""`turnlog rescue`: mending stuck conversations where another framework has stored them."""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from turnlog.cli.common import DryRun, progress
from turnlog.cli.terminal import count, safe
from turnlog.domain.errors import ConfigurationError

if TYPE_CHECKING:
    from turnlog.integrations.langgraph.rescue import ThreadReport

commands = typer.Typer()
rescue = typer.Typer(no_args_is_help=True, help="Mend stuck conversations in another framework's own store.")
commands.add_typer(rescue, name="rescue")

_LEFT_ALONE = {
    "sound": "sound",
    "recent": "recent",
    "waiting": "waiting at an interrupt",
    "no messages": "without messages",
    "unreadable": "unreadable",
}


@rescue.command()
def langgraph(
    url: Annotated[str, typer.Argument(help="The checkpointer: sqlite:///FILE, or a PostgreSQL URL.", metavar="URL")],
    older_than: Annotated[str, typer.Option(help="Leave alone what was saved since.", metavar="TIME")] = "10m",
    interrupt_before: Annotated[
        list[str] | None,
        typer.Option(help="A node before which the graph is compiled to pause. Repeat it for each.", metavar="NODE"),
    ] = None,
    key: Annotated[
        str, typer.Option(help="The key of the state that holds the messages.", metavar="NAME")
    ] = "messages",
    schema: Annotated[str | None, typer.Option(help="The PostgreSQL schema of the tables.", metavar="NAME")] = None,
    dry_run: DryRun = False,
) -> None:
    """Give each hanging tool call of a checkpointer's threads an output. Exits 1 if a thread is unreadable."""
    from turnlog.domain.times import parse_duration

    try:
        seconds = parse_duration(older_than)
    except ValueError as error:
        raise ConfigurationError(f"--older-than: {error}.") from None
    try:
        from turnlog.integrations.langgraph.rescue import Rescuer, open_checkpointer
    except ModuleNotFoundError as error:
        raise ConfigurationError(str(error)) from None
    # It warns of each class of the application's that it does not load. None is needed.
    logging.getLogger("langgraph.checkpoint.serde").setLevel(logging.ERROR)

    statuses, doubtful = Counter[str](), Counter[str]()
    with open_checkpointer(url, schema) as checkpointer:
        rescuer = Rescuer(checkpointer, seconds, key, interrupt_before or (), dry_run)
        for thread in progress(checkpointer.threads(), "Threads", checkpointer.count_threads()):
            report = rescuer.rescue(thread)
            statuses[report.status] += 1
            doubtful.update(report.maybe_paused_before)
            if report.status in ("mended", "unreadable"):
                print(safe(f"{thread}: {_describe(report)}"))

    left = ", ".join(f"{statuses[status]:,} {words}" for status, words in _LEFT_ALONE.items() if statuses[status])
    verb = "Would mend" if dry_run else "Mended"
    print(
        f"{verb} {statuses['mended']:,} of {count(statuses.total(), 'thread')}." + f" Left alone: {left}." * bool(left)
    )
    for node, threads in doubtful.items():
        doubt = f"Nothing shows that the node {node} began in {count(threads, 'thread')}, as after a kill."
        print(safe(f"{doubt} If the graph is compiled to pause there instead, pass --interrupt-before {node}."))
    if statuses["no messages"] == statuses.total() > 0:
        print(safe(f"No thread has the key {key}. Name the key of the messages with --key."))
    raise typer.Exit(1 if statuses["unreadable"] else 0)


def _describe(report: ThreadReport) -> str:
    if report.status == "unreadable":
        return f"left alone, because {report.cause}"
    labelled = {"result kept": report.kept, "outcome unknown": report.unknown, "other faults": report.other_faults}
    return "; ".join(f"{label}: {', '.join(names)}" for label, names in labelled.items() if names)
