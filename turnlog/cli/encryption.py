"""The commands for encryption at rest: `encryption-key` and `encrypt`."""

from __future__ import annotations

from contextlib import closing
from typing import Annotated

import typer

from turnlog.cli.common import LONG_TIMEOUT, Db, DbSchema, open_existing, progress
from turnlog.cli.terminal import safe
from turnlog.domain.errors import ConfigurationError

commands = typer.Typer()


@commands.command("encryption-key")
def encryption_key() -> None:
    """Print a new random key, for TURNLOG_ENCRYPTION_KEYS."""
    from turnlog.storage.encryption.master_keys import new_master_key

    print(new_master_key())


@commands.command()
def encrypt(
    db: Db = None,
    db_schema: DbSchema = None,
    finish_erasures: Annotated[
        bool, typer.Option("--finish-erasures", help="After a restore: delete the conversations whose keys are gone.")
    ] = False,
) -> None:
    """Encrypt what is in clear, and wrap every key under the first in TURNLOG_ENCRYPTION_KEYS. Writers may go on."""
    from turnlog.storage.encryption.master_keys import read_master_keys
    from turnlog.storage.rebuild import count_conversations

    if not read_master_keys(None):
        raise ConfigurationError("Set TURNLOG_ENCRYPTION_KEYS first. `turnlog encryption-key` makes a key.")
    from turnlog.services.maintenance.encryption import Encryptor

    with closing(open_existing(db, db_schema, no_migrate=False, db_timeout=LONG_TIMEOUT)) as engine:
        encryptor, total = Encryptor(engine), count_conversations(engine.database)
        encryptor.use_newest_key()
        if finish_erasures:
            print(f"Deleted {sum(1 for _ in encryptor.finish_erasures())} conversation(s) that had been erased.")
        encrypted = sum(1 for _ in progress(encryptor.encrypt(), "Encrypting", total))
        rewrapped = sum(1 for _ in progress(encryptor.rewrap(), "Rewrapping", None))
        encryptor.scrub()
    for fault in encryptor.faults:
        print(safe(fault))
    outcome = f"{len(encryptor.faults)} could not be read, so keep the older keys" if encryptor.faults else ""
    print(
        f"Encrypted {encrypted} conversation(s), and rewrapped {rewrapped} key(s). "
        f"{outcome or f'The store needs only the key {encryptor.master_id}'}."
    )
    raise typer.Exit(1 if encryptor.faults else 0)
