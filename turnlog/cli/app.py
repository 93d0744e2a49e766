"""The commands, put together."""

from __future__ import annotations

from typing import Annotated

import typer

import turnlog
from turnlog.cli import (
    calls,
    demo,
    encryption,
    endpoints,
    files,
    keys,
    maintenance,
    rescue,
    service,
    show,
    transfer,
    work,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

for module in (demo, service, work, files, show, calls, transfer, rescue, keys, endpoints, encryption, maintenance):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"turnlog {turnlog.__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """An event-sourced store for LLM agent conversations that keeps them sendable."""
