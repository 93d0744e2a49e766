"""What the commands share. Heavy modules are imported inside each command, so that the light ones start fast."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from turnlog.domain.errors import ConfigurationError

if TYPE_CHECKING:
    from turnlog.services.engine import Engine

T = TypeVar("T")
LONG_TIMEOUT = "1h"  # for a command that holds a conversation's lock while it goes through all of it


def option(flag: str, help: str, *short: str, **more: Any) -> Any:
    """Declare an option together with its `TURNLOG_` variable."""
    return typer.Option(flag, *short, help=help, envvar="TURNLOG_" + flag[2:].upper().replace("-", "_"), **more)


Db = Annotated[
    str | None,
    option("--db", "sqlite:///FILE, or a PostgreSQL URL.", metavar="URL", show_default="sqlite:///turnlog.db"),
]
DbSchema = Annotated[str | None, option("--db-schema", "The PostgreSQL schema that holds the tables.", metavar="NAME")]
Tenant = Annotated[str, option("--tenant", "Whose conversations.", metavar="NAME")]
StaleAfter = Annotated[
    str | None, option("--stale-after", "When a call without a lease is stale.", metavar="TIME", show_default="10m")
]
ReapEvery = Annotated[
    str | None, option("--reap-every", "The time between sweeps.", metavar="TIME", show_default="15s")
]
LogFormat = Annotated[str | None, option("--log-format", "text or json.", metavar="FORMAT", show_default="text")]
NoMigrate = Annotated[bool, option("--no-migrate", "Leave the tables to `turnlog migrate`.")]
NoReaper = Annotated[bool, option("--no-reaper", "Leave sweeping to `turnlog reap`.")]
DryRun = Annotated[bool, option("--dry-run", "Only say what would be done.")]


def open_existing(db: str | None, schema: str | None, **options: Any) -> Engine:
    """Open a database without migrating it. A mistyped path must not leave an empty database behind."""
    from turnlog.api.settings import load_settings

    settings = load_settings(db=db, db_schema=schema, **{"no_migrate": True} | options)
    path = settings.db.removeprefix("sqlite:///")
    if path != settings.db and not os.path.exists(path):
        raise ConfigurationError(f"There is no SQLite file {path}. Name the database with --db.")
    return settings.open_engine()


def progress(items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """Show a bar on standard error: live on a terminal, and as one closing line in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(file=sys.stderr)
    with Progress(description, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), console=console) as bar:
        yield from bar.track(items, total=total)
