"""A TCP proxy on loopback that can cut a connection after a write has committed and before its reply is through."""

import asyncio
import threading
from typing import NamedTuple

from benchmarks.chaos.caller import MARK


class Wire(NamedTuple):
    """How to tell, in one protocol, that a write was asked for and that it is over."""

    write: bytes
    over: bytes
    committed: bytes


HTTP = Wire(b"Idempotency-Key", b"HTTP/1.1 ", b"HTTP/1.1 200")
_IDLE = b"Z\x00\x00\x00\x05I"  # PostgreSQL's ReadyForQuery, outside a transaction
POSTGRES = Wire(MARK.encode(), _IDLE, _IDLE)


class Proxy:
    def __init__(self, wire, target=None):
        self.wire = wire
        self.target = target  # a port, or None while nothing listens
        self.cuts_owed = 0
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(self._loop.create_server(lambda: _Near(self), "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        self._loop.call_soon_threadsafe(self._loop.stop)


class _Near(asyncio.Protocol):
    """The caller's side of one connection."""

    def __init__(self, proxy):
        self.proxy, self.far, self.writing, self.early = proxy, None, False, b""

    def connection_made(self, transport):
        self.transport = transport
        self.dialling = asyncio.ensure_future(self.dial())

    async def dial(self):
        try:
            if self.proxy.target is None:
                raise ConnectionRefusedError
            loop = asyncio.get_running_loop()
            self.far, _ = await loop.create_connection(lambda: _Far(self), "127.0.0.1", self.proxy.target)
        except OSError:
            self.transport.abort()
            return
        self.far.write(self.early)
        if self.transport.is_closing():
            self.far.close()

    def data_received(self, data):
        self.writing = self.writing or self.proxy.wire.write in data
        if self.far is None:
            self.early += data
        else:
            self.far.write(data)

    def connection_lost(self, error):
        if self.far is not None:
            self.far.close()


class _Far(asyncio.Protocol):
    def __init__(self, near):
        self.near = near

    def data_received(self, data):
        near, proxy = self.near, self.near.proxy
        if near.writing and proxy.wire.over in data:
            near.writing = False
            if proxy.cuts_owed and proxy.wire.committed in data:
                proxy.cuts_owed -= 1
                near.transport.abort()
        if not near.transport.is_closing():
            near.transport.write(data)

    def connection_lost(self, error):
        self.near.transport.close()
