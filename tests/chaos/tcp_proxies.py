"""TCP proxies that can drop a response. Each knows just enough of its protocol to recognize one."""

import asyncio
import re
from collections import Counter
from contextlib import suppress

from wakeline_cli.host.ports import LOOPBACK

_WROTE = re.compile(rb"C\0\0\0.(INSERT 0|UPDATE|DELETE) [1-9]", re.DOTALL)
_COMMITTED = b"C\0\0\0\x0bCOMMIT\0"
_ROLLED_BACK = b"C\0\0\0\x0dROLLBACK\0"
# The frame of `basic.ack`. From a client it acknowledges a delivery, and from the broker it confirms a publish.
_AMQP_ACK = re.compile(rb"\x01..\0\0\0\x0d\0\x3c\0\x50", re.DOTALL)
_HTTP2_DATA = 0
# Acknowledgements are swallowed for this long before the cut, so that more than one event comes again.
_DEAF_SECONDS = 1


class Commit:
    """PostgreSQL's answer to the COMMIT of a transaction that changed a row."""

    def __init__(self):
        self._wrote = False

    def __call__(self, data, from_server):
        if not from_server:
            return False
        wrote = self._wrote or bool(_WROTE.search(data))
        self._wrote = wrote and _COMMITTED not in data and _ROLLED_BACK not in data
        return wrote and _COMMITTED in data


class TaskConfirm:
    """The broker's first confirm after a `TaskRequested`. It must be shown both directions."""

    def __init__(self):
        self._is_sent = False

    def __call__(self, data, from_server):
        self._is_sent |= not from_server and b"cloudEvents_type" in data and b"TaskRequested" in data
        return self._is_sent and broker_confirm(data, from_server)


def grpc_answer(data, from_server):
    start = 0
    while from_server and start + 9 <= len(data):
        if data[start + 3] == _HTTP2_DATA:
            return True
        start += 9 + int.from_bytes(data[start : start + 3])
    return False


def http_answer(data, from_server):
    return from_server and data.startswith(b"HTTP/1.1 2")


def broker_ack(data, from_server):
    return not from_server and bool(_AMQP_ACK.search(data))


def broker_confirm(data, from_server):
    return from_server and bool(_AMQP_ACK.search(data))


class Link:
    """Gives each connection to the next of its upstream ports that takes it, as a load balancer does."""

    def __init__(self, port, upstreams):
        self.port = port
        self.connections = Counter()
        self.snare = None
        self.ends = set()
        self._upstreams = list(upstreams)

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(lambda: _End(self), LOOPBACK, self.port)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for end in list(self.ends):
            end.transport.abort()
        await self._server.wait_closed()

    async def lose(self, new_matcher, times, timeout):
        """Drops what matches and cuts its connection. Returns how often that happened in time."""
        snare = self.snare = _DropRule(new_matcher, times)
        with suppress(TimeoutError):
            await asyncio.wait_for(snare.spent.wait(), timeout)
        self.snare = None
        return snare.hits

    async def connect(self, client):
        self._upstreams.append(self._upstreams.pop(0))
        for port in list(self._upstreams):
            with suppress(OSError):
                _, server = await asyncio.get_running_loop().create_connection(
                    lambda: _End(self, client), LOOPBACK, port
                )
                self.connections[port] += 1
                return client.join(server)
        return client.transport.abort()


class _DropRule:
    def __init__(self, new_matcher, times):
        self.hits = 0
        self.spent = asyncio.Event()
        self._new_matcher, self._times = new_matcher, times
        self._matchers = {}

    def catches(self, end, data):
        if end not in self._matchers:
            self._matchers[end] = self._new_matcher()
        if self.spent.is_set() or not self._matchers[end](data, end.faces_server):
            return False
        self.hits += 1
        if self.hits == self._times:
            self.spent.set()
        return True


class _End(asyncio.Protocol):
    """One of a relayed connection's two sockets."""

    def __init__(self, link, client=None):
        self.faces_server = client is not None
        self._link, self._other = link, client
        self._early = []
        self._is_deaf = False

    def connection_made(self, transport):
        self.transport = transport
        self._link.ends.add(self)
        if not self.faces_server:
            self._connecting = asyncio.ensure_future(self._link.connect(self))

    def join(self, server):
        self._other = server
        server.transport.write(b"".join(self._early))
        if self.transport.is_closing():
            server.transport.close()

    def data_received(self, data):
        if self._other is None:
            self._early.append(data)
        elif self._is_deaf or self._other.transport.is_closing():
            return
        elif self._link.snare and self._link.snare.catches(self, data):
            self._is_deaf = True
            asyncio.get_running_loop().call_later(0 if self.faces_server else _DEAF_SECONDS, self.transport.abort)
        else:
            self._other.transport.write(data)

    def connection_lost(self, _):
        self._link.ends.discard(self)
        if self._other:
            self._other.transport.close()
