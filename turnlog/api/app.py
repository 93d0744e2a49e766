"""Wiring the service together."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from anyio import to_thread
from fastapi import FastAPI

import turnlog
from turnlog.api import console, problems, routes
from turnlog.api.guard import Guard
from turnlog.services.engine import Engine
from turnlog.services.keys import Keyring
from turnlog.services.reaper import Reaper
from turnlog.services.settings import Settings, load_settings


@dataclass(frozen=True)
class Status:
    status: str


def create_app(settings: Settings | None = None, engine: Engine | None = None) -> FastAPI:
    """Make the service. It closes the engine as it shuts down."""
    settings = settings or load_settings()
    engine = engine or settings.open_engine()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        reaper = Reaper(engine)
        if not settings.no_reaper:
            reaper.start(settings.reap_every)
        try:
            yield
        finally:
            await to_thread.run_sync(reaper.stop)
            engine.close()

    app = FastAPI(
        title="turnlog",
        version=turnlog.__version__,
        summary="An event-sourced store for LLM agent conversations that keeps them sendable.",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.keyring = keyring = Keyring(engine)
    app.add_middleware(Guard)
    problems.install(app)
    routes.install(app, engine)
    console.install(app, engine, keyring)

    @app.get("/healthz", operation_id="healthz")
    async def healthz() -> Status:
        """The process is up."""
        return Status("ok")

    @app.get("/readyz", operation_id="readyz", responses={503: {"model": problems.Problem}})
    def readyz() -> Status:
        """The database answers."""
        engine.database.query("select_head", {"tenant": "", "conversation": ""})
        return Status("ok")

    return app
