"""`turnlog purge`: erasing conversations by their age."""

from __future__ import annotations

from contextlib import closing
from typing import Annotated

import typer

from turnlog.cli.common import Db, DbSchema, DryRun, open_existing, option
from turnlog.cli.terminal import safe

commands = typer.Typer()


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
    from turnlog.services.maintenance import retention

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
