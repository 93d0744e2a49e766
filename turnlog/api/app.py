"""Wiring the service together."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio import to_thread
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

import turnlog
from turnlog import console
from turnlog.api import examples, files, openapi, problems, routes, status
from turnlog.api.access import Access
from turnlog.api.bodies import Bodies
from turnlog.api.feeds import FEEDS, Feeds
from turnlog.api.guard import Guard
from turnlog.api.metrics import Metrics
from turnlog.api.settings import Settings, load_settings
from turnlog.api.stopping import Stopping
from turnlog.api.workers import Workers
from turnlog.client.threads import THREADS
from turnlog.client.write_queue import WriteQueue
from turnlog.services.api_keys import Keyring
from turnlog.services.engine import Engine
from turnlog.services.repair.reaper import Reaper
from turnlog.services.store_monitor import StoreMonitor

_URGENT_THREADS = 16


def create_app(settings: Settings | None = None, engine: Engine | None = None) -> ASGIApp:
    """Make the service. It closes the engine as it shuts down."""
    settings = settings or load_settings()
    engine = engine or settings.open_engine()
    keyring, stopping, metrics = Keyring(engine), Stopping(), Metrics(engine)
    # Heartbeats, and the key checks that they need too, wait behind no other request.
    usual, urgent = _capacity(THREADS, settings, engine), _capacity(_URGENT_THREADS, settings, engine)
    access = Access(keyring, urgent.workers, engine.limits)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        engine.outages.serves = True
        await to_thread.run_sync(engine.outages.account)  # before any request or sweep can judge a lease
        reaper, watch = Reaper(engine), StoreMonitor(engine)
        if not settings.no_reaper:
            reaper.start(settings.reap_every, settings.purge_older_than, settings.purge_every)
        try:
            with stopping.listening():
                yield
        finally:
            await to_thread.run_sync(reaper.stop)
            await to_thread.run_sync(watch.stop)
            engine.close()

    app = FastAPIOffline(  # it serves Swagger UI's files itself
        title="turnlog",
        version=turnlog.__version__,
        summary="An event-sourced store for LLM agent conversations that keeps them sendable.",
        lifespan=lifespan,
        description=examples.INTRODUCTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
        redirect_slashes=False,
    )
    operations = routes.Routes(app, engine, access, stopping, usual, urgent)
    problems.install(app, operations.methods_at)
    files.install(app, engine, access, usual.workers)
    Feeds(engine, access, stopping, settings.max_feeds).install(app)
    status.install(app, engine, metrics, settings.metrics_token)
    console.install(app, engine, keyring, settings.reap_every)
    openapi.install(app, engine.limits, problems.Problem, *(feed.item for feed in FEEDS if feed.item))
    return Guard(operations, access, metrics, settings.body_timeout)


def _capacity(threads: int, settings: Settings, engine: Engine) -> routes.Capacity:
    workers = Workers(threads, per_conversation=max(1, min(threads // 4, settings.pool_size // 2)))
    bodies = Bodies(workers, engine.limits, settings.max_values, settings.max_bytes_in_flight)
    queue = WriteQueue(engine) if engine.database.dialect == "sqlite" else None
    return routes.Capacity(workers, bodies, queue)
