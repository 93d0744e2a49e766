"""A TCP proxy on loopback that can cut a connection after a write has committed and before its reply is through."""

from typing import NamedTuple

from benchmarks.chaos.caller import MARK
from tests.support.tcp_proxy import IDLE, Relay, TcpProxy


class Wire(NamedTuple):
    """How to tell, in one protocol, that a write was asked for and that it is over."""

    write: bytes
    over: bytes
    committed: bytes


HTTP = Wire(b"Idempotency-Key", b"HTTP/1.1 ", b"HTTP/1.1 200")
POSTGRES = Wire(MARK.encode(), IDLE, IDLE)


class Proxy(TcpProxy):
    def __init__(self, wire, target=None):
        self.wire = wire
        self.cuts_owed = 0
        super().__init__(_CuttingRelay, target)


class _CuttingRelay(Relay):
    writing = False

    def to_server(self, data):
        self.writing = self.writing or self.proxy.wire.write in data
        super().to_server(data)

    def to_client(self, data):
        proxy = self.proxy
        if self.writing and proxy.wire.over in data:
            self.writing = False
            if proxy.cuts_owed and proxy.wire.committed in data:
                proxy.cuts_owed -= 1
                self.client.abort()
        super().to_client(data)
