"""`turnlog keys`: making, listing and revoking API keys."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from turnlog.cli.common import Db, DbSchema, Tenant, option, safe
from turnlog.domain.times import to_datetime

if TYPE_CHECKING:
    from turnlog.services.keys import Keyring

commands = typer.Typer()
keys = typer.Typer(no_args_is_help=True, help="Make, list and revoke API keys.")
commands.add_typer(keys, name="keys")


class Role(StrEnum):
    reader = "reader"
    writer = "writer"
    admin = "admin"


@keys.command()
def create(
    role: Annotated[Role, option("--role", "A writer also appends and repairs; an admin also sweeps and erases.")],
    tenant: Tenant = "default",
    name: Annotated[str | None, option("--name", "Goes on record with each repair.", show_default="ROLE-ID")] = None,
    db: Db = None,
    db_schema: DbSchema = None,
) -> None:
    """Make a key, and print it alone on standard output. From now on every /v1 request needs a key."""
    with _keyring(db, db_schema) as keyring:
        print(keyring.create(tenant, role.value, name))
    print(f"Made a key with the role {role.value} for tenant {tenant}. It cannot be shown again.", file=sys.stderr)


@keys.command("list")
def list_keys(
    db: Db = None,
    db_schema: DbSchema = None,
    as_json: Annotated[bool, option("--json", "Print JSON.")] = False,
) -> None:
    """List every tenant's keys, without their secrets."""
    with _keyring(db, db_schema) as keyring:
        found = [
            key._asdict() | {"created_at": _time(key.created_at), "revoked_at": _time(key.revoked_at)}
            for key in keyring.listed()
        ]
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found:
        print("There are no keys, so the server needs none and serves loopback only.")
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
    with _keyring(db, db_schema) as keyring:
        revoked = keyring.revoke(key)
    print(f"Revoked the key {revoked.id} ({safe(revoked.name)}) of tenant {revoked.tenant}.")


@contextmanager
def _keyring(db: str | None, schema: str | None) -> Iterator[Keyring]:
    from turnlog.services.keys import Keyring
    from turnlog.services.settings import load_settings

    with closing(load_settings(db=db, db_schema=schema).open_engine()) as engine:
        yield Keyring(engine)


def _time(time: int | None) -> str | None:
    return None if time is None else to_datetime(time).strftime("%Y-%m-%dT%H:%M:%SZ")
