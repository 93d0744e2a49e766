"""The commands that keep running: `serve` and `reap`."""

from __future__ import annotations

import os
import signal
import socket
import threading
from contextlib import closing
from typing import Annotated

import typer

from turnlog.cli.common import Db, DbSchema, DryRun, LogFormat, NoMigrate, NoReaper, ReapEvery, StaleAfter, option
from turnlog.cli.terminal import safe
from turnlog.domain.errors import ConfigurationError

commands = typer.Typer()

PurgeOlderThan = Annotated[
    str | None,
    option("--purge-older-than", "Have the reaper erase conversations idle this long, such as 90d.", metavar="TIME"),
]


@commands.command()
def serve(
    db: Db = None,
    db_schema: DbSchema = None,
    host: Annotated[
        str | None, option("--host", "Beyond loopback, this needs a key.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, option("--port", "The port; 0 takes a free one.", show_default="8000")] = None,
    workers: Annotated[int | None, option("--workers", "How many processes serve.", show_default="1")] = None,
    stale_after: StaleAfter = None,
    reap_every: ReapEvery = None,
    no_reaper: NoReaper = False,
    no_migrate: NoMigrate = False,
    purge_older_than: PurgeOlderThan = None,
    log_format: LogFormat = None,
) -> None:
    """Serve the HTTP API and the console, with the reaper inside."""
    import logging
    import tempfile

    import uvicorn
    from uvicorn.supervisors import Multiprocess

    from turnlog.api.guard import is_loopback
    from turnlog.api.logs import logging_config
    from turnlog.api.settings import load_settings
    from turnlog.api.stopping import StoppableConnection
    from turnlog.services.api_keys import Keyring

    settings = load_settings(
        db=db,
        db_schema=db_schema,
        host=host,
        port=port,
        workers=workers,
        stale_after=stale_after,
        reap_every=reap_every,
        no_reaper=no_reaper,
        no_migrate=no_migrate,
        purge_older_than=purge_older_than,
        log_format=log_format,
    )
    with closing(settings.open_engine()) as engine:  # a fault shows here, once, and not in each worker
        description = engine.database.description
        if not is_loopback(settings.host) and not Keyring(engine).required():
            raise ConfigurationError(
                f"{settings.host} is not a loopback address, and serving beyond loopback needs keys. "
                "Run `turnlog keys create` first."
            )
    if settings.workers > 1 and settings.db.endswith("/:memory:"):
        raise ConfigurationError("Several workers cannot share a database in memory. Name a file with --db.")
    with _listen(settings.host, settings.port) as listener:
        os.environ.update(settings.as_environment())
        config = uvicorn.Config(
            "turnlog.api.app:create_app",
            factory=True,
            workers=settings.workers,
            ws="none",
            access_log=False,
            log_config=logging_config(settings.log_format),
            server_header=False,
            timeout_graceful_shutdown=10,
            timeout_keep_alive=75,
            http=StoppableConnection,
        )
        name = f"[{settings.host}]" if ":" in settings.host else settings.host
        logger = logging.getLogger("turnlog")
        logger.info("Serving %s on http://%s:%d", description, name, listener.getsockname()[1])
        if settings.no_reaper and settings.purge_older_than is not None:
            logger.warning("Without its reaper this server purges nothing. Give --purge-older-than to `turnlog reap`.")
        if settings.workers > 1:
            with tempfile.TemporaryDirectory(prefix="turnlog-metrics-") as shared:
                os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
                Multiprocess(config, sockets=[listener]).run()
        else:
            server = uvicorn.Server(config)
            # uvicorn raises the signal again after its clean shutdown, which must not end in a traceback.
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, server.handle_exit)
            server.run([listener])


@commands.command()
def reap(
    db: Db = None,
    db_schema: DbSchema = None,
    once: Annotated[bool, option("--once", "Sweep once and exit, as for cron.")] = False,
    stale_after: StaleAfter = None,
    reap_every: ReapEvery = None,
    dry_run: DryRun = False,
    no_migrate: NoMigrate = False,
    purge_older_than: PurgeOlderThan = None,
    log_format: LogFormat = None,
) -> None:
    """Abort stale calls, in every tenant. Any number of reapers may run at once."""
    import logging.config

    from turnlog.api.logs import logging_config
    from turnlog.api.settings import load_settings
    from turnlog.services.repair.reaper import Reaper
    from turnlog.services.store_monitor import StoreMonitor

    settings = load_settings(
        db=db,
        db_schema=db_schema,
        stale_after=stale_after,
        reap_every=reap_every,
        no_migrate=no_migrate,
        purge_older_than=purge_older_than,
        log_format=log_format,
    )
    logging.config.dictConfig(logging_config(settings.log_format))
    with closing(settings.open_engine()) as engine:
        reaper = Reaper(engine, dry_run=dry_run)
        if once:
            sweep = reaper.sweep()
            where = safe(engine.database.description)  # cron starts in another folder, where a relative path misses
            print(f"{'Would abort' if dry_run else 'Aborted'} {sweep.aborted_total} call(s) in {where}.")
            if settings.purge_older_than is not None:
                reaper.purge(settings.purge_older_than)
            raise typer.Exit(1 if sweep.failed else 0)
        stopped = threading.Event()
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: stopped.set())
        logging.getLogger("turnlog").info("Sweeping %s every %g s", engine.database.description, settings.reap_every)
        erasures = StoreMonitor(engine)
        reaper.start(settings.reap_every, settings.purge_older_than, settings.purge_every)
        stopped.wait()
        reaper.stop()
        erasures.stop()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigurationError(f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # frees an answer that its client has stopped reading
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 60_000)
    listener.set_inheritable(True)
    return listener
