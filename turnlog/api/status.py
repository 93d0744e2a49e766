"""The routes for probes and for Prometheus. They need no API key."""

from __future__ import annotations

import hmac
from dataclasses import dataclass

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from turnlog.api.access import bearer
from turnlog.api.metrics import Metrics
from turnlog.api.problems import REFUSALS
from turnlog.domain.errors import Unauthorized
from turnlog.services.engine import Engine
from turnlog.storage.queries.readiness import ReadinessQueries


@dataclass(frozen=True)
class ProbeStatus:
    status: str


def install(app: FastAPI, engine: Engine, counted: Metrics, token: str | None) -> None:
    @app.head("/healthz", include_in_schema=False)  # as some load balancers and uptime checks ask
    @app.get("/healthz", operation_id="healthz")
    async def healthz() -> ProbeStatus:
        """The process is up."""
        return ProbeStatus("ok")

    @app.head("/readyz", include_in_schema=False)
    @app.get("/readyz", operation_id="readyz", responses={503: REFUSALS[503]})
    def readyz() -> ProbeStatus:
        """The database answers, and takes writes."""
        ReadinessQueries(engine.database).check_writable()
        engine.log.load("/")
        engine.outages.require_pulse()
        return ProbeStatus("ok")

    @app.get("/metrics", operation_id="metrics", response_class=PlainTextResponse, responses={"4XX": REFUSALS["4XX"]})
    def metrics(request: Request) -> Response:
        """Prometheus metrics, summed over all tenants."""
        if token is not None and not hmac.compare_digest((bearer(request.scope) or "").encode(), token.encode()):
            raise Unauthorized("The metrics need the value of TURNLOG_METRICS_TOKEN as their bearer token.")
        return Response(counted.render(), media_type="text/plain; version=0.0.4; charset=utf-8")
