"""The backend that runs operations on a turnlog server."""

from __future__ import annotations

import copy
import os
import random
import re
import secrets
import time
from contextlib import suppress
from functools import partial
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter

from turnlog.domain import jsonio
from turnlog.domain.commands import C
from turnlog.domain.errors import ConfigurationError, Forbidden, TooLarge, TurnlogError, Unauthorized, Unavailable
from turnlog.domain.limits import MOST_DEPTH, check_printable
from turnlog.domain.results import Call
from turnlog.domain.times import retry_after
from turnlog.services.context import ACTOR_HEADER
from turnlog.services.operations import tool_calls
from turnlog.services.operations.base import Address, Operation, R, request_fields

_RETRIED = {408, 429, 502, 503, 504}
_HEARTBEAT_SECONDS = 5  # then the next is sent, perhaps to another replica, while the leases still have time
# httpx's 5 s would close a connection during most requests to a model. Load balancers often close one after 60 s.
_IDLE_SECONDS = 50
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class Remote:
    """Sends each write under one idempotency key, so that it can be sent again until it is answered."""

    tenant = None

    def __init__(self, url: str, *, api_key: str | None = None, timeout: float = 30, retry_for: float = 15) -> None:
        if api_key is not None and not (isinstance(api_key, str) and re.fullmatch(r"\s*[!-~]+\s*", api_key)):
            raise ConfigurationError("The API key is empty, or holds characters that no key has.")
        if not (isinstance(timeout, int | float) and 0 < timeout < 1e9):
            raise ConfigurationError("timeout must be a number of seconds above 0.")
        if not (isinstance(retry_for, int | float) and retry_for >= 0):
            raise ConfigurationError("retry_for must be a number of seconds, 0 or more.")
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if not base.host:
            raise ConfigurationError("The server's URL cannot be read. It looks like http://127.0.0.1:8000.")
        self._server = f"{base.scheme}://{base.netloc.decode()}"
        self._retry_for = retry_for
        self._heartbeat_timeout = min(timeout, _HEARTBEAT_SECONDS)
        self._new_client = partial(
            httpx.Client,
            base_url=base,
            headers={"authorization": f"Bearer {api_key.strip()}"} if api_key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
            # There is no limit on connections, since a heartbeat must never queue.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=_IDLE_SECONDS),
        )
        self._clients = {os.getpid(): self._new_client()}
        self._view_of: Remote | None = None
        self._headers: dict[bytes, bytes] = {}  # a view's own

    @property
    def root(self) -> Remote:
        return self._view_of or self

    def scoped(self, tenant: str | None, actor: str | None) -> Self:
        if tenant is not None:
            raise ConfigurationError("On a server, the API key names the tenant. Connect with a key of that tenant.")
        view = copy.copy(self)
        view._view_of = self.root
        if actor is not None:
            view._headers = {ACTOR_HEADER.encode(): quote(check_printable("actor", actor), safe="@").encode()}
        return view

    @property
    def _http(self) -> httpx.Client:
        """Each process has its own. On its parent's connections, a forked child could read its parent's answers."""
        return self._clients.get(process := os.getpid()) or self._clients.setdefault(process, self._new_client())

    def run(self, operation: Operation[C, R], address: Address, command: C) -> R:
        request = self._request(operation, address, command)
        deadline = time.monotonic() + (0 if operation.urgent else self._retry_for)
        pause = _FIRST_PAUSE
        while True:
            wait = random.uniform(pause / 2, pause)
            try:
                response = self._http.send(request)
            except httpx.RequestError as error:
                cause = str(error) or type(error).__name__
            else:
                # turnlog's own 500 is a fault that another try would meet again. A proxy's need not be.
                if response.status_code not in _RETRIED and (response.status_code != 500 or _problem(response)):
                    return self._result(operation, response)
                cause = _problem(response).get("detail") or f"it answered {response.status_code}"
                wait = max(wait, retry_after(response.headers) or 0)
            if time.monotonic() + wait > deadline:
                claim = operation is tool_calls.start_call
                effect = " The call is not claimed by this worker, so its tool does not run." if claim else ""
                raise Unavailable(
                    f"The turnlog server at {self._server} cannot be reached: {cause.rstrip('.')}.{effect}"
                )
            time.sleep(wait)
            pause = min(pause * 2, _LONGEST_PAUSE)

    def close(self) -> None:
        if self._view_of is None:
            self._http.close()

    def _request(self, operation: Operation[C, R], address: Address, command: C) -> httpx.Request:
        if self._http.is_closed:
            raise ConfigurationError("The store is closed. Connect again.")
        ids = zip(operation.id_names, address, strict=False)
        path = re.sub(r"\{\w+\}", lambda _: _segment(*next(ids)), operation.path)
        fields = request_fields(command)
        if operation.method == "GET":
            params = jsonio.loads(jsonio.dumps(fields))
            return self._http.build_request("GET", path, params=params, headers=self._headers)
        headers = self._headers | {b"content-type": b"application/json"}
        if not operation.urgent:
            key = secrets.token_urlsafe(18) if address.idempotency_key is None else address.idempotency_key
            headers[b"idempotency-key"] = check_printable("idempotency key", key).strip().encode()
        body = jsonio.dumps_checked(fields, MOST_DEPTH + 2)
        timeout = self._heartbeat_timeout if operation.urgent else self._http.timeout
        return self._http.build_request(operation.method, path, content=body, headers=headers, timeout=timeout)

    def _result(self, operation: Operation[C, R], response: httpx.Response) -> R:
        if response.status_code == 200:
            with suppress(ValueError):
                return operation.decode(response.content)
        fields = _problem(response)
        if "code" not in fields:
            error = {401: Unauthorized, 403: Forbidden, 413: TooLarge}.get(response.status_code, ConfigurationError)
            raise error(f"{self._server} answered {response.status_code}, and not as a turnlog server does.")
        if "calls" in fields:
            fields["calls"] = TypeAdapter(list[Call]).validate_python(fields["calls"])
        error_type = TurnlogError.by_code.get(fields["code"], TurnlogError)
        raise error_type(**{k: v for k, v in fields.items() if k not in ("type", "title", "status", "code")})


def _segment(what: str, value: str | None) -> str:
    # Dots are encoded too, or a client would take the ids "." and ".." for steps in the path.
    return quote(check_printable(what, value), safe="").replace(".", "%2E")


def _problem(response: httpx.Response) -> dict[str, Any]:
    with suppress(ValueError):
        if response.headers.get("content-type", "").startswith("application/problem+json"):
            problem = jsonio.parse(response.content)
            if isinstance(problem, dict) and isinstance(problem.get("detail"), str):
                return problem
    return {}
