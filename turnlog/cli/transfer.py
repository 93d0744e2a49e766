"""Moving conversations in and out of a database: `import` and `export`."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnlog.cli.common import Db, DbSchema, Tenant, open_existing, option, progress
from turnlog.cli.files import FORMAT_NAMES, FormatOption, HistoryKey, OutputOption, ProfileOption, refuse_addresses
from turnlog.cli.terminal import count, safe
from turnlog.doctor import check_options
from turnlog.doctor.files.output import same_file, write_json
from turnlog.doctor.files.source import SQLITE
from turnlog.domain.errors import CorruptLog, InvalidRequest, UnknownConversation, quoted
from turnlog.domain.limits import check_printable
from turnlog.domain.results import CallsOpen
from turnlog.formats import format_with_profile, get_format

if TYPE_CHECKING:
    from turnlog.services.context import Context
    from turnlog.services.operations.exports import ExportForm
    from turnlog.services.transfer.importer import ImportOutcome

commands = typer.Typer()

_SUFFIXES = (".json", ".jsonl", ".ndjson")


@commands.command("import")
def import_(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Files, folders, or - for standard input.", callback=refuse_addresses),
    ],
    db: Db = None,
    db_schema: DbSchema = None,
    tenant: Annotated[
        str | None, option("--tenant", "Whose they become.", metavar="NAME", show_default="an export's own, or default")
    ] = None,
    format: FormatOption = None,
    history_key: HistoryKey = None,
    id: Annotated[str | None, option("--id", "The id of the one conversation.", metavar="ID")] = None,
    prefix: Annotated[str, option("--prefix", "Text to put before each id.", metavar="TEXT")] = "",
    owner: Annotated[str | None, option("--owner", "The owner of those that name none.", metavar="ID")] = None,
    fields: Annotated[
        list[str] | None,
        option("--field", "The key of the owner, title, metadata or a date. No KEY leaves it out.", metavar="NAME=KEY"),
    ] = None,
) -> None:
    """Store saved histories, repairing them; Agents SDK session databases; and exported events. Safe to run again."""
    from turnlog.api.settings import load_settings
    from turnlog.services.context import check_tenant
    from turnlog.services.transfer.importer import Importer

    files = [file for path in paths for file in _files_in(path)]
    if id is not None and len(files) > 1:
        raise InvalidRequest(f"--id names one conversation, but there are {len(files)} files. Use --prefix.")
    check_options(format, None)
    keys = _field_keys(fields or [])
    if owner is not None:
        check_printable("--owner", owner)
    if tenant is not None:
        check_tenant(tenant)
    settings = load_settings(db=db, db_schema=db_schema)
    _keep_apart([path for path, _ in files], settings.db)

    totals: Counter[str] = Counter()
    with closing(settings.open_engine()) as engine:
        importer = Importer(engine, tenant, format, id, prefix, history_key, owner, keys)
        outcomes: Iterable[ImportOutcome]
        if len(files) == 1:
            rest = importer.import_file(*files[0])
            outcomes = list(islice(rest, 2))
            if len(outcomes) > 1:
                outcomes = progress(chain(outcomes, rest), "Conversations", None)
        else:
            outcomes = (each for file in progress(files, "Files", len(files)) for each in importer.import_file(*file))
        for outcome in outcomes:
            totals[outcome.status] += 1
            totals["without an owner"] += outcome.lacks_owner
            if outcome.detail:
                print(safe(outcome.detail), file=sys.stderr)
        importer.finish()
    if ownerless := totals["without an owner"]:
        print(
            f"No owner was found for {count(ownerless, 'conversation')}, which erasing a person would miss. "
            "To add one, import again with --owner ID or --field owner=KEY.",
            file=sys.stderr,
        )
    print(_import_summary(totals))
    raise typer.Exit(2 if totals["unreadable"] else 1 if totals["conflict"] else 0)


@commands.command()
def export(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Without an id, all are written.")] = None,
    db: Db = None,
    db_schema: DbSchema = None,
    tenant: Tenant = "default",
    events: Annotated[bool, option("--events", "Write the log, which import restores exactly.")] = False,
    owner: Annotated[
        str | None,
        option("--owner", "Write all that is one person's, as a web page that import restores.", metavar="ID"),
    ] = None,
    all_tenants: Annotated[bool, option("--all-tenants", "With --events: the whole database.")] = False,
    format: Annotated[str | None, option("--format", FORMAT_NAMES, metavar="F", show_default="each one's own")] = None,
    profile: ProfileOption = None,
    output: OutputOption = None,
) -> None:
    """Write conversations as JSON Lines: a transcript on each line, or with --events an event on each."""
    from turnlog.services.transfer import exporter
    from turnlog.services.transfer.receipts import export_receipts

    if any(id.startswith(("postgresql://", "postgres://", "sqlite:///")) for id in ids or ()):
        raise InvalidRequest("An address was given where a conversation's id belongs. Name a database with --db.")
    if owner is not None:
        others = {"ids": ids, "--all-tenants": all_tenants, "--format": format, "--profile": profile}
        if given := [name for name, value in others.items() if value or value == ""]:
            raise InvalidRequest(f"--owner writes all of one person's in one tenant, as stored. Leave out {given[0]}.")
        return _export_owner(owner, tenant, "events" if events else "html", output, db, db_schema)
    if all_tenants and (ids or not events):
        raise InvalidRequest("--all-tenants needs --events, and takes no id.")
    totals: Counter[str] = Counter()

    def lines(contexts: Iterable[Context]) -> Iterator[bytes]:
        if events and not ids:  # first, so that no id is ever imported without its receipts
            for line in export_receipts(engine, None if all_tenants else tenant):
                totals["receipt"] += 1
                yield line
        for context in contexts:
            try:
                if events:
                    yield from exporter.export_events(engine, context)
                else:
                    yield exporter.export_transcript(engine, context, format, profile)
                totals["written"] += 1
            except UnknownConversation:
                if ids:  # else it was erased meanwhile
                    raise
            except (CallsOpen, CorruptLog) as error:
                if ids:
                    raise
                totals["left out"] += 1
                print(safe(f"Left out {quoted(context.stream)}: {error.detail}"), file=sys.stderr)

    if format is not None:
        get_format(format).renderer(profile)
    elif profile is not None:
        format = format_with_profile(profile).name
    _spare_database(output)
    with closing(open_existing(db, db_schema)) as engine:
        contexts: Iterable[Context] = [exporter.context_of(engine, tenant, id) for id in ids or ()]
        if not ids:
            contexts = list(exporter.conversations(engine, None if all_tenants else tenant))
            if output not in (None, "-") or not sys.stdout.isatty():  # a bar and the lines cannot share a screen
                contexts = progress(contexts, "Conversations", len(contexts))
        write_json(output, lines(contexts))
    left_out = f", and left out {totals['left out']:,}" if totals["left out"] else ""
    print(f"Exported {count(totals['written'], 'conversation')}{_and_receipts(totals)}{left_out}.", file=sys.stderr)
    raise typer.Exit(1 if left_out else 0)


def _export_owner(owner: str, tenant: str, form: ExportForm, output: str | None, db: Db, db_schema: DbSchema) -> None:
    from turnlog.services.context import Caller, check_tenant
    from turnlog.services.operations.base import Address
    from turnlog.services.operations.exports import ExportOwner, export_owner

    check_tenant(tenant)
    caller, address = Caller(tenant, "cli", "admin"), Address(check_printable("--owner", owner))
    _spare_database(output)
    with closing(open_existing(db, db_schema)) as engine:
        page = export_owner.run(engine, caller, address, ExportOwner(form=form))

        def pieces() -> Iterator[bytes]:
            nonlocal page
            yield page.text.encode()
            while page.next_cursor is not None:
                page = export_owner.run(engine, caller, address, ExportOwner(form=form, cursor=page.next_cursor))
                yield page.text.encode()

        write_json(output, pieces())
    print(f"Exported {count(page.conversations, 'conversation')} of {safe(quoted(owner))}.", file=sys.stderr)


def _field_keys(options: list[str]) -> dict[str, str]:
    from turnlog.services.transfer.fields import FIELDS

    keys = {}
    for given in options:
        name, equals, key = given.partition("=")
        if name not in FIELDS or not equals or name in keys:
            raise InvalidRequest(f"--field takes NAME=KEY, once for each of {', '.join(FIELDS)}; not {quoted(given)}.")
        keys[name] = key
    return keys


def _files_in(path: str) -> list[tuple[str, str | None]]:
    """List a path's files, each with the id that its name gives: in a folder, its path from there."""
    if path == "-" or not os.path.isdir(path):
        is_stream = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
        return [(path, None if is_stream else Path(path).stem)]
    found: list[tuple[str, str | None]] = [
        (str(file), file.relative_to(path).with_suffix("").as_posix())
        for file in sorted(Path(path).rglob("*"))
        if file.suffix.lower() in _SUFFIXES and file.is_file()
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise InvalidRequest(f"The folder {path} has no file that ends in {', '.join(_SUFFIXES)}.")
    return found


def _keep_apart(paths: list[str], url: str) -> None:
    """Closing a file of the open database would drop this process's locks on it, as `turnlog import *` might."""
    if (database := url.removeprefix("sqlite:///")) != url:
        for path in paths:
            if any(same_file(path, database + suffix) for suffix in ("", "-wal", "-shm")):
                raise InvalidRequest(f"{path} is the database to import into. Leave it out, or name another --db.")


def _spare_database(output: str | None) -> None:
    if output is not None and os.path.isfile(output) and os.access(output, os.R_OK):
        with open(output, "rb") as file:
            if file.read(len(SQLITE)) == SQLITE:
                raise InvalidRequest(f"{output} is an SQLite database, and is not overwritten. Name another --output.")


def _import_summary(totals: Counter[str]) -> str:
    words = {
        "repaired": "repaired",
        "present": "already there",
        "updated": "updated",
        "conflict": "in conflict",
        "unreadable": "unreadable",
    }
    details = ", ".join(f"{totals[status]:,} {word}" for status, word in words.items() if totals[status])
    conversations = count(totals["imported"] + totals["repaired"], "conversation")
    return f"Imported {conversations}{details and f' ({details})'}{_and_receipts(totals)}."


def _and_receipts(totals: Counter[str]) -> str:
    return f" and {count(totals['receipt'], 'removal receipt')}" if totals["receipt"] else ""
