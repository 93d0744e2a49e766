"""`turnlog keys`: making, listing and revoking API keys."""

from __future__ import annotations

import json
import sys
from contextlib import closing
from enum import StrEnum
from typing import Annotated

import typer

from turnlog.cli.common import Db, DbSchema, Tenant, open_existing, option
from turnlog.cli.terminal import safe
from turnlog.domain.times import to_datetime

commands = typer.Typer()
keys = typer.Typer(no_args_is_help=True, help="Make, list and revoke API keys.")
commands.add_typer(keys, name="keys")


class RoleOption(StrEnum):
    reader = "reader"
    writer = "writer"
    admin = "admin"


@keys.command()
def create(
    role: Annotated[
        RoleOption, option("--role", "A writer also appends and repairs; an admin also sweeps and erases.")
    ],
    tenant: Tenant = "default",
    name: Annotated[str | None, option("--name", "Goes on record with each repair.", show_default="ROLE-ID")] = None,
    db: Db = None,
    db_schema: DbSchema = None,
) -> None:
    """Make a key, and print it alone on standard output. From now on every /v1 request needs a key."""
    from turnlog.api.settings import load_settings
    from turnlog.services.api_keys import Keyring

    with closing(load_settings(db=db, db_schema=db_schema).open_engine()) as engine:
        print(Keyring(engine).create(tenant, role.value, name))
    made = f"Made a key with the role {role.value} for tenant {tenant}, in {safe(engine.database.description)}."
    print(made, "It cannot be shown again.", file=sys.stderr)


@keys.command("list")
def list_keys(
    db: Db = None,
    db_schema: DbSchema = None,
    as_json: Annotated[bool, option("--json", "Print JSON.")] = False,
) -> None:
    """List every tenant's keys, without their secrets."""
    from turnlog.services.api_keys import Keyring

    with closing(open_existing(db, db_schema)) as engine:
        found = [
            key._asdict() | {"created_at": _time(key.created_at), "revoked_at": _time(key.revoked_at)}
            for key in Keyring(engine).listed()
        ]
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found:
        print(f"There are no keys in {safe(engine.database.description)}, so it is served on loopback only.")
    else:
        rows = [["ID", "TENANT", "ROLE", "NAME", "CREATED", "REVOKED"]]
        rows += [[safe(value or "-") for value in key.values()] for key in found]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())


@keys.command()
def revoke(
    key: Annotated[str, typer.Argument(help="The key's id or name, or the key itself.")],
    db: Db = None,
    db_schema: DbSchema = None,
) -> None:
    """Revoke a key. Every server refuses it within a second."""
    from turnlog.services.api_keys import Keyring

    with closing(open_existing(db, db_schema)) as engine:
        revoked = Keyring(engine).revoke(key)
    print(f"Revoked the key {revoked.id} ({safe(revoked.name)}) of tenant {revoked.tenant}.")


def _time(time: int | None) -> str | None:
    return None if time is None else to_datetime(time).strftime("%Y-%m-%dT%H:%M:%SZ")
