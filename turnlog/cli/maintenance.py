"""The commands that look after a database: `migrate`, `verify`, `rebuild` and `purge`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from turnlog.cli.common import LONG_TIMEOUT, Db, DbSchema, DryRun, open_existing, option, progress
from turnlog.cli.terminal import safe
from turnlog.domain.errors import ConfigurationError, CorruptLog

if TYPE_CHECKING:
    from turnlog.services.engine import Engine
    from turnlog.storage.database import Database
    from turnlog.storage.postgres.database import Postgres


commands = typer.Typer()


@commands.command()
def migrate(
    db: Db = None,
    db_schema: DbSchema = None,
    citus: Annotated[bool, option("--citus", "Distribute the tables over the workers of a Citus cluster.")] = False,
) -> None:
    """Create or update the tables, for a service whose own role may not."""
    from turnlog.api.settings import load_settings
    from turnlog.storage.connect import open_database, open_prepared
    from turnlog.storage.schema import prepare

    settings = load_settings(db=db, db_schema=db_schema)
    applied: list[str] = []

    def bring_up_to_date(database: Database) -> None:
        applied.extend(name for name in prepare(database, migrate=True, track=progress) if name not in applied)

    options: dict[str, Any] = {"schema": settings.db_schema, "db_timeout": settings.db_timeout}
    if citus:  # it is refused before anything is made
        with closing(open_database(settings.db, **options)) as database:
            _cluster_of(database)
    with closing(open_prepared(settings.db, migrate=True, prepare_tables=bring_up_to_date, **options)) as database:
        print(f"Applied {', '.join(applied)}." if applied else "The tables are up to date.")
        if citus:
            moved = _cluster_of(database.inner).distribute()
            print(f"Distributed {', '.join(moved)}." if moved else "The tables are distributed.")


@commands.command()
def verify(db: Db = None, db_schema: DbSchema = None) -> None:
    """Replay every log, check the promises and compare the projections. Exits 1 on a difference."""
    from turnlog.services.maintenance import integrity

    _for_each_conversation(db, db_schema, "Verified", integrity.verify)


@commands.command()
def rebuild(db: Db = None, db_schema: DbSchema = None) -> None:
    """Make the projections again from the events. Exits 1 if a log is too damaged for that."""
    from turnlog.services.maintenance import integrity

    def remake(engine: Engine, stream: str) -> list[str]:
        try:
            integrity.rebuild(engine, stream)
        except CorruptLog as error:
            return [error.detail]
        return []

    _for_each_conversation(db, db_schema, "Rebuilt", remake)


def _cluster_of(database: Database) -> Postgres:
    from turnlog.storage.postgres.database import Postgres

    if not (isinstance(database, Postgres) and database.has_citus):
        raise ConfigurationError(
            f"--citus needs PostgreSQL with Citus, which {database.description} does not have. Name the cluster's "
            "coordinator with --db, and run CREATE EXTENSION citus there."
        )
    return database


def _for_each_conversation(
    db: str | None, schema: str | None, verb: str, act: Callable[[Engine, str], list[str]]
) -> None:
    from turnlog.storage.rebuild import count_conversations, streams

    seen = faulty = 0
    with closing(open_existing(db, schema, db_timeout=LONG_TIMEOUT)) as engine:
        for stream in progress(streams(engine.database), "Conversations", count_conversations(engine.database)):
            faults = act(engine, stream)
            for fault in faults:
                print(safe(f"{stream}: {fault}"))
            seen, faulty = seen + 1, faulty + bool(faults)
    print(f"{verb} {seen} conversation(s): {faulty} with faults.")
    raise typer.Exit(1 if faulty else 0)


@commands.command()
def purge(
    older_than: Annotated[str, option("--older-than", "The time since the last event, such as 90d.", metavar="TIME")],
    tenant: Annotated[
        str | None, option("--tenant", "Only this tenant's.", metavar="NAME", show_default="every tenant")
    ] = None,
    dry_run: DryRun = False,
    db: Db = None,
    db_schema: DbSchema = None,
) -> None:
    """Erase idle conversations for good, and list them. One that a turn holds is left alone."""
    from turnlog.api.settings import read_retention
    from turnlog.services.context import check_tenant
    from turnlog.services.removal import retention

    seconds = read_retention(older_than)
    if tenant is not None:
        check_tenant(tenant)
    with closing(open_existing(db, db_schema)) as engine:
        erased = retention.purge(
            engine, seconds, tenant=tenant, dry_run=dry_run, on_erase=lambda owner, id: print(safe(f"{owner}/{id}"))
        )
        if not dry_run:
            retention.expire_answers(engine)
    print(f"{'Would erase' if dry_run else 'Erased'} {erased} conversation(s).")
