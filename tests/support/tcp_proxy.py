"""TCP proxies on loopback: one that passes bytes on, and one that counts and slows the round trips to PostgreSQL."""

import asyncio
import threading
import time
from collections import deque

IDLE = b"Z\x00\x00\x00\x05I"  # PostgreSQL's ReadyForQuery, outside a transaction


class Relay(asyncio.Protocol):
    """One connection through a proxy. A subclass sees its bytes in `to_server` and `to_client`."""

    def __init__(self, proxy):
        self.proxy, self.server, self._early = proxy, None, b""

    def to_server(self, data):
        if self.server is None:
            self._early += data
        elif not self.server.is_closing():
            self.server.write(data)

    def to_client(self, data):
        if not self.client.is_closing():
            self.client.write(data)

    def connection_made(self, transport):
        self.client = transport
        self.proxy.relays.add(self)
        self._dialling = asyncio.ensure_future(self._dial())

    def data_received(self, data):
        self.to_server(data)

    def connection_lost(self, error):
        self.proxy.relays.discard(self)
        if self.server is not None:
            self.server.close()

    async def _dial(self):
        try:
            if self.proxy.target is None:
                raise ConnectionRefusedError
            loop = asyncio.get_running_loop()
            self.server, _ = await loop.create_connection(lambda: _ServerSide(self), "127.0.0.1", self.proxy.target)
        except OSError:
            self.client.abort()
            return
        self.server.write(self._early)
        if self.client.is_closing():
            self.server.close()


class _ServerSide(asyncio.Protocol):
    def __init__(self, relay):
        self.relay = relay

    def data_received(self, data):
        self.relay.to_client(data)

    def connection_lost(self, error):
        self.relay.client.close()


class TcpProxy:
    """Listens on `port`, on a thread of its own, and gives each connection a `relay`."""

    def __init__(self, relay, target):
        self.target = target  # a port, or None while nothing listens
        self.relays = set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(self._loop.create_server(lambda: relay(self), "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def close(self):
        asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _hang_up(self):
        self._server.close()
        for relay in list(self.relays):
            relay.client.abort()
        await asyncio.sleep(0)  # in which each relay closes its other side


class RoundTripProxy(TcpProxy):
    """Counts each time that a connection's client speaks after PostgreSQL has, and holds its bytes for `delay` seconds.

    A connection's handshake and its goodbye are not counted. The server must not use TLS.
    """

    def __init__(self, target, delay=0):
        self.delay = delay
        self.trips = 0
        super().__init__(_CountingRelay, target)

    def trips_when_quiet(self, seconds=0.03):
        """The count, once it has stood still for a moment, so that it has what a background thread sends."""
        while True:
            trips = self.trips
            time.sleep(seconds)
            if trips == self.trips:
                return trips


class _CountingRelay(Relay):
    GOODBYE = b"X\x00\x00\x00\x04"

    def __init__(self, proxy):
        super().__init__(proxy)
        self._is_open = self._server_spoke = False
        self._held = deque()

    def to_server(self, data):
        self.proxy.trips += self._is_open and self._server_spoke and data != self.GOODBYE
        self._server_spoke = False
        self._held.append(data)
        if self.proxy.delay and data != self.GOODBYE:
            asyncio.get_running_loop().call_later(self.proxy.delay, self._release)
        else:
            self._release()

    def to_client(self, data):
        self._is_open, self._server_spoke = self._is_open or IDLE in data, True
        super().to_client(data)

    def _release(self):
        super().to_server(self._held.popleft())
