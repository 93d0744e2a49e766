"""`turnlog calls` and `turnlog settle`: finding the calls in doubt, and recording what became of them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from turnlog.cli.common import Db, DbSchema, Tenant, open_existing
from turnlog.cli.terminal import print_table, safe
from turnlog.domain.errors import InvalidRequest, MalformedJson

if TYPE_CHECKING:
    from turnlog.client.embedded import Embedded
    from turnlog.client.store import Store
    from turnlog.domain.results import Call

commands = typer.Typer()

_ROWS = 100  # in a table, unless --limit says otherwise
_ARGUMENTS = 60  # characters


@commands.command()
def calls(
    unsettled: Annotated[bool, typer.Option("--unsettled", help="Only those whose tool may have run.")] = False,
    state: Annotated[
        str | None, typer.Option(help="open, issued, running, waiting, detached, answered or aborted.")
    ] = None,
    outcome: Annotated[str | None, typer.Option(help="Of an abort: unknown or not_run.")] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool's.")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Only this conversation's.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="The most to list.", show_default=f"{_ROWS}, or all with --json")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each call whole, as a line of JSON.")] = False,
    tenant: Tenant = "default",
    db: Db = None,
    db_schema: DbSchema = None,
) -> None:
    """List tool calls, with their idempotency keys and arguments."""
    from turnlog.client.store import Store
    from turnlog.domain import jsonio

    with closing(Store(_open(db, db_schema, tenant, "cli"))) as store:
        found = _listed(
            store, unsettled=unsettled, state=state, outcome=outcome, tool=tool, conversation_id=conversation
        )
        if as_json:
            for call in islice(found, limit):
                typer.echo(jsonio.dumps(call))
            return
        rows = [_row(call) for call in islice(found, limit or _ROWS)]
        if not rows:
            print("No call matches.")
            return
        print_table(["CONVERSATION", "CALL", "TOOL", "STATE", "IDEMPOTENCY KEY", "ARGUMENTS"], rows)
        if next(found, None) is not None:
            print("More calls match. Raise --limit, or use --json.")


@commands.command()
def settle(
    conversation: Annotated[str | None, typer.Argument(help="The conversation's id.")] = None,
    call: Annotated[str | None, typer.Argument(help="The call's key, or its provider id.")] = None,
    export: Annotated[
        typer.FileBinaryRead | None,
        typer.Option("--from", metavar="FILE", help="Settle each call whose idempotency key is in this text, or in -."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="With --from: only say what would be settled.")] = False,
    ran: Annotated[bool, typer.Option("--ran", help="The tool's side effect happened.")] = False,
    not_run: Annotated[bool, typer.Option("--not-run", help="It did not.")] = False,
    output: Annotated[str | None, typer.Option(metavar="TEXT", help="What the model reads with --ran.")] = None,
    output_json: Annotated[str | None, typer.Option(metavar="JSON", help="The same, as JSON.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="For the record. No model reads it.")] = None,
    correct: Annotated[bool, typer.Option("--correct", help="Replace an earlier, wrong settlement.")] = False,
    actor: Annotated[str, typer.Option(metavar="NAME", help="Who goes on record.")] = "cli",
    tenant: Tenant = "default",
    db: Db = None,
    db_schema: DbSchema = None,
) -> None:
    """Record whether an aborted call's tool had run. The model gets a notice."""
    from turnlog.cli.settle_from import settle_from
    from turnlog.client.store import Store
    from turnlog.domain import jsonio

    if ran == not_run:
        raise InvalidRequest("Say either --ran or --not-run.")
    if export is not None:
        if correct or any(given is not None for given in (conversation, output, output_json)):
            raise InvalidRequest("--from takes no conversation, output or --correct. Those are for one call.")
        with closing(_open(db, db_schema, tenant, actor)) as backend:
            raise typer.Exit(settle_from(backend, export, ran=ran, note=note, dry_run=dry_run))
    if conversation is None or call is None:
        raise InvalidRequest("Name a conversation and a call, or give an export with --from.")
    if dry_run:
        raise InvalidRequest("--dry-run needs --from. Nothing was settled.")
    if output is not None and output_json is not None:
        raise InvalidRequest("Give either --output or --output-json.")
    try:
        result = output if output_json is None else jsonio.parse(output_json)
    except MalformedJson as error:
        raise MalformedJson(f"--output-json: {error.detail}") from None
    with closing(Store(_open(db, db_schema, tenant, actor))) as store:
        settled = store.conversation(conversation).settle(call, ran=ran, output=result, note=note, correct=correct)
    print(safe(f"Call {settled.key} ({settled.name}) of {conversation} is settled as {settled.settled}."))


def _open(db: str | None, schema: str | None, tenant: str, actor: str) -> Embedded:
    from turnlog.client.connect import embedded_caller
    from turnlog.client.embedded import Embedded

    caller = embedded_caller(tenant, actor)
    return Embedded(open_existing(db, schema), caller)


def _listed(store: Store, **filters: Any) -> Iterator[Call]:
    def pages() -> Iterator[list[Call]]:
        page = store.calls(**filters)
        yield page.calls
        while page.next_cursor is not None:
            page = store.calls(**filters, limit=1000, cursor=page.next_cursor)
            yield page.calls

    return chain.from_iterable(pages())


def _row(call: Call) -> list[str]:
    state = ", ".join(filter(None, [call.state, f"settled as {call.settled}" if call.settled else call.outcome]))
    arguments = call.arguments or ""
    shown = arguments if len(arguments) <= _ARGUMENTS else arguments[: _ARGUMENTS - 3] + "..."
    return [call.conversation_id, call.key, call.name, state, call.idempotency_key, shown]
