"""Wiring the service together."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio import to_thread
from fastapi import FastAPI

import turnlog
from turnlog.api import console, openapi, problems, routes, status
from turnlog.api.access import Access
from turnlog.api.feeds import Feeds
from turnlog.api.guard import Guard
from turnlog.api.keys import Keyring
from turnlog.api.metrics import Metrics
from turnlog.api.settings import Settings, load_settings
from turnlog.api.stopping import Stopping
from turnlog.client.threads import Threads
from turnlog.domain.results import FeedEvent
from turnlog.services.engine import Engine
from turnlog.services.reaper import Reaper
from turnlog.services.watch import Watch


def create_app(settings: Settings | None = None, engine: Engine | None = None) -> FastAPI:
    """Make the service. It closes the engine as it shuts down."""
    settings = settings or load_settings()
    engine = engine or settings.open_engine()
    keyring, threads, stopping, metrics = Keyring(engine), Threads(), Stopping(), Metrics(engine)
    access = Access(keyring, threads)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        engine.outages.serves = True
        await to_thread.run_sync(engine.outages.account)  # before any request or sweep can judge a lease
        reaper, watch = Reaper(engine), Watch(engine)
        if not settings.no_reaper:
            reaper.start(settings.reap_every, settings.purge_older_than, settings.purge_every)
        try:
            with stopping.listening():
                yield
        finally:
            await to_thread.run_sync(reaper.stop)
            await to_thread.run_sync(watch.stop)
            engine.close()

    app = FastAPI(
        title="turnlog",
        version=turnlog.__version__,
        summary="An event-sourced store for LLM agent conversations that keeps them sendable.",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.keyring = keyring
    app.add_middleware(Guard, access=access, metrics=metrics)
    problems.install(app)
    routes.install(app, engine, access, threads, stopping)
    Feeds(engine, access, stopping, settings.max_feeds).install(app)
    status.install(app, engine, metrics, settings.metrics_token)
    console.install(app, engine, keyring)
    openapi.install(app, problems.Problem, FeedEvent)
    return app
