"""`turnlog work`: a runner's worker as a process of its own."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Annotated, Any

import typer

from turnlog.cli.common import DbSchema, LogFormat, NoMigrate, NoReaper, ReapEvery, StaleAfter, option
from turnlog.domain.errors import ConfigurationError, quoted

if TYPE_CHECKING:
    from turnlog.api.settings import Settings
    from turnlog.client.async_store import AsyncStore
    from turnlog.runner import Runner

commands = typer.Typer()

_EXIT_SECONDS = 1  # for the interpreter's own ending, which would wait for a tool that hangs on its thread


@commands.command()
def work(
    target: Annotated[str, typer.Argument(metavar="MODULE:RUNNER", help="A named Runner, such as app.agents:support.")],
    db: Annotated[
        str | None,
        option(
            "--db",
            "sqlite:///FILE, a PostgreSQL URL, or a server's URL, with its key in TURNLOG_API_KEY.",
            metavar="URL",
            show_default="sqlite:///turnlog.db",
        ),
    ] = None,
    db_schema: DbSchema = None,
    tenant: Annotated[
        str | None, option("--tenant", "Whose conversations.", metavar="NAME", show_default="default")
    ] = None,
    all_tenants: Annotated[bool, option("--all-tenants", "Serve every tenant of the database.")] = False,
    concurrency: Annotated[int, option("--concurrency", "How many turns run at once.", metavar="N", min=1)] = 16,
    drain_seconds: Annotated[
        float, option("--drain-seconds", "How long tools may take to finish after a signal.", metavar="SECONDS", min=0)
    ] = 20,
    max_tries: Annotated[
        int, option("--max-tries", "Give a turn up after this many tries without progress.", metavar="N", min=1)
    ] = 5,
    stale_after: StaleAfter = None,
    reap_every: ReapEvery = None,
    no_reaper: NoReaper = False,
    no_migrate: NoMigrate = False,
    log_format: LogFormat = None,
) -> None:
    """Answer what is sent to a runner, and finish its dead turns. Any number may run at once."""
    import asyncio
    import logging.config

    from turnlog.api.logs import logging_config
    from turnlog.api.settings import load_settings
    from turnlog.client.connect import is_server

    settings = load_settings(
        db=db,
        db_schema=db_schema,
        stale_after=stale_after,
        reap_every=reap_every,
        no_reaper=no_reaper,
        no_migrate=no_migrate,
        log_format=log_format,
    )
    if settings.db.endswith("/:memory:"):
        raise ConfigurationError("Nobody could send to a database in this process's memory. Name a file with --db.")
    if all_tenants and (tenant is not None or is_server(settings.db)):
        raise ConfigurationError("--all-tenants is for a database and not a server, and leaves no room for --tenant.")
    logging.config.dictConfig(logging_config(settings.log_format))
    runner = _load_runner(target)
    options = {"concurrency": concurrency, "drain_seconds": drain_seconds, "max_tries": max_tries}
    asyncio.run(_work(runner, settings, tenant, options | {"all_tenants": all_tenants}))


def _load_runner(target: str) -> Runner:
    from importlib import import_module

    from turnlog.runner import Runner

    module, _, attribute = target.partition(":")
    if module.endswith(".py") or not attribute or not all(map(str.isidentifier, module.split("."))):
        raise ConfigurationError(f"{quoted(target)} is not MODULE:RUNNER. For app/agents.py, write app.agents:runner.")
    sys.path.insert(0, os.getcwd())
    try:
        found: object = import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise ConfigurationError(f"There is no module {module} in {os.getcwd()}, nor is one installed.") from None
        raise ConfigurationError(f"Importing {module} raised {_describe(error)}") from None
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise ConfigurationError(f"The module {module} has no attribute {quoted(attribute)}.")
        found = getattr(found, name)
    if not isinstance(found, Runner):
        raise ConfigurationError(f"{target} is of the type {type(found).__name__}, and not a turnlog.runner.Runner.")
    if found.name is None:
        raise ConfigurationError(f'{target} has no name, so nothing can be sent to it. Give it one, as name="support".')
    return found


def _describe(error: BaseException) -> str:
    """Say it in one line, with the last line of a module's own code that led to it."""
    import traceback

    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    where = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{where}: {' '.join(str(error).split())[:500]}"


async def _work(runner: Runner, settings: Settings, tenant: str | None, options: dict[str, Any]) -> None:
    import asyncio
    import logging

    from turnlog.client.connect import is_server

    logger, stop, loop = logging.getLogger("turnlog"), asyncio.Event(), asyncio.get_running_loop()
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(_store(settings, tenant))
        worker = runner.worker(store, **options)  # before the reaper, whose first sweep needs the tools' reconcilers
        if not (is_server(settings.db) or settings.no_reaper):
            await stack.enter_async_context(
                store.reaper(every_seconds=settings.reap_every, all_tenants=options["all_tenants"])
            )
        _on_signal(lambda: loop.call_soon_threadsafe(stop.set))
        async with worker:
            logger.info("Working as the agent %r, on up to %d turns at once", runner.name, options["concurrency"])
            await stop.wait()
            logger.info("Handing turns over, within %g s. A second signal stops at once", options["drain_seconds"])
    (timer := threading.Timer(_EXIT_SECONDS, _exit_now)).daemon = True
    timer.start()


def _store(settings: Settings, tenant: str | None) -> AsyncStore:
    from turnlog.client.async_store import AsyncStore
    from turnlog.client.connect import aconnect, embedded_caller, is_server
    from turnlog.client.embedded import Embedded
    from turnlog.client.store import Store
    from turnlog.services.context import DEFAULT_TENANT

    if not is_server(settings.db):
        caller = embedded_caller(DEFAULT_TENANT if tenant is None else tenant, "worker")
        return AsyncStore(lambda: Store(Embedded(settings.open_engine(), caller)))
    if tenant is not None or settings.db_schema is not None:
        raise ConfigurationError("--tenant and --db-schema are for a database. On a server, the key names the tenant.")
    return aconnect(settings.db, api_key=os.environ.get("TURNLOG_API_KEY") or None)


def _on_signal(stop: Callable[[], object]) -> None:
    """These are not the loop's handlers, so the second signal also ends a process whose loop is blocked."""
    signals = (signal.SIGINT, signal.SIGTERM)

    def first(*_: object) -> None:
        for each in signals:
            signal.signal(each, lambda number, frame: os._exit(128 + number))
        stop()

    for each in signals:
        signal.signal(each, first)


def _exit_now() -> None:
    try:
        sys.stdout.flush()
    finally:
        os._exit(0)
