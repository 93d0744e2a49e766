"""Reading request bodies in bounded memory. FastAPI's own parser has no size limit, and takes NaN.

A small body is parsed at once. A large one waits for room before it is received. It waits again before it is parsed,
on a thread, since parsing and storing it take several times its size. So a slow sender holds only its own bytes.
"""

from __future__ import annotations

import asyncio
from contextlib import ExitStack
from typing import Generic, NamedTuple

from starlette.types import Message, Receive, Scope

from turnlog.api.access import header
from turnlog.api.budget import ByteBudget
from turnlog.api.problems import RequestTimeout, UnsupportedMediaType
from turnlog.api.workers import Workers
from turnlog.domain import jsonio
from turnlog.domain.commands import C, Model, checked
from turnlog.domain.errors import InvalidRequest, LimitExceeded, MalformedJson
from turnlog.domain.limits import Limits

SMALL = 64 * 1024  # the server buffers as much for every connection anyway
_SLOWEST = 16 * 1024  # bytes a second
_VALUE_BYTES = 32  # a parsed value takes about as much memory as this much text does on its way to the database
_SLICE = 1024 * 1024
_NO_ROOM = "The server has no room for another large request (TURNLOG_MAX_BYTES_IN_FLIGHT)."


class Body(NamedTuple, Generic[C]):
    command: C
    is_small: bool


class Bodies:
    def __init__(self, workers: Workers, limits: Limits, max_values: int, max_bytes_in_flight: int) -> None:
        self._workers = workers
        self._limits = limits
        self._max_values = max_values
        self._received = ByteBudget(max_bytes_in_flight, _NO_ROOM)
        self._parsed = ByteBudget(max(1, max_bytes_in_flight // 3), _NO_ROOM)

    async def read(self, scope: Scope, receive: Receive, command: type[C], held: ExitStack) -> Body[C]:
        """Read a write's body, which counts as in flight until `held` closes. An empty one stands for `{}`."""
        require_json(scope)
        body = await self._receive(receive, int(header(scope, b"content-length") or 0), held)
        if len(body) <= min(SMALL, self._max_values):
            return Body(parse_body(body, command), is_small=True)
        if (values := await self._workers.run(lambda: count_values(body))) > self._max_values:
            raise LimitExceeded(
                f"The body holds {values} JSON values. The limit is {self._max_values}: send bulky data as text."
            )
        held.enter_context(await self._parsed.take(max(len(body), values * _VALUE_BYTES)))
        return Body(await self._workers.run(lambda: parse_body(body, command)), is_small=False)

    async def _receive(self, receive: Receive, stated: int, held: ExitStack) -> bytearray:
        self._limits.check_size(stated)
        body, has_room = bytearray(), False
        while (message := await receive())["type"] == "http.request":
            chunk = message.get("body", b"")
            if not has_room and max(stated, len(body) + len(chunk)) > SMALL:
                # All at once: requests that each held a part could wait for each other.
                held.enter_context(await self._received.take(stated or self._limits.max_bytes))
                has_room = True
            body += chunk
            self._limits.check_size(len(body))
            if not message.get("more_body"):
                return body
        raise MalformedJson("The connection closed before the whole body had come.")


def require_json(scope: Scope) -> None:
    """A web page can send a form or plain text to another origin unasked, but neither JSON nor a DELETE."""
    media_type = header(scope, b"content-type").partition(";")[0].strip().lower()
    if media_type != "application/json" and scope["method"] != "DELETE":
        raise UnsupportedMediaType("A write needs the header Content-Type: application/json.")


def without_stalls(receive: Receive, seconds: float) -> Receive:
    """Give up on a body that pauses for `seconds`, or that trickles in so slowly that it falls as far behind."""
    allowance, is_complete = seconds, False

    async def timed() -> Message:
        nonlocal allowance, is_complete
        if is_complete:
            return await receive()  # now it waits for the client to hang up
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            async with asyncio.timeout(allowance):
                message = await receive()
        except TimeoutError:
            raise RequestTimeout("The body stopped coming, or came too slowly. Nothing was stored.") from None
        allowance = min(seconds, allowance - (clock() - began) + len(message.get("body", b"")) / _SLOWEST)
        is_complete = not message.get("more_body")
        return message

    return timed


def count_values(json: bytes | bytearray) -> int:
    """Count the values of a JSON text without building them. An empty array or object counts as two."""
    if b"\\" in json:
        json = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    count, in_string = 1, False
    for start in range(0, len(json), _SLICE):
        pieces = json[start : start + _SLICE].split(b'"')
        outside = b"".join(pieces[in_string::2])
        count += outside.count(b",") + outside.count(b"[") + outside.count(b"{")
        in_string ^= len(pieces) % 2 == 0
    return count


def parse_body(body: bytearray, command: type[Model]) -> Model:
    """It empties `body`, whose memory is better spent on what follows."""
    data = bytes(body)
    body.clear()
    fields = jsonio.parse(data) if data and not data.isspace() else {}
    if not isinstance(fields, dict):
        raise InvalidRequest("The body must be a JSON object.")
    return checked(command, fields)
