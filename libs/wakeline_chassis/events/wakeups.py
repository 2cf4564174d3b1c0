"""Wakes whoever waits for a change, on this replica directly and on the service's other replicas through RabbitMQ.

A wakeup is only a hint to read the database again. It can be lost, so whoever waits must also poll. A message holds
digests of what changed, and so no name, id or text.
"""

import asyncio
import contextlib
import hashlib
import uuid
from collections.abc import Iterator
from typing import Any, NoReturn

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractExchange, AbstractIncomingMessage

from wakeline_chassis.events import broker
from wakeline_chassis.telemetry import metrics
from wakeline_chassis.wakeup import Wakeup

_DIGEST_BYTES = 8
# A change after a quiet spell is sent at once. Those that follow within this time share a message.
_BETWEEN_MESSAGES_SECONDS = 0.01
# A replica that stops reading must not fill the broker, and polling soon makes a wakeup worthless.
_QUEUE_ARGUMENTS: dict[str, Any] = {"x-queue-type": "classic", "x-max-length": 1000, "x-message-ttl": 5000}
# The type of a replica's first message. The others answer it, so that each side learns that it is not alone.
_JOINED = "joined"


class ReplicaWakeups:
    def __init__(self, broker_url: str, service: str) -> None:
        self._broker_url = broker_url
        self._service = service
        self._replica = uuid.uuid4().hex
        self._waiting: dict[bytes, set[Wakeup]] = {}
        self._unsent: set[bytes] = set()
        self._must_send = Wakeup()
        # False without a connection, and until another replica is heard. A lone replica therefore sends nothing.
        self.has_peers = False

    @contextlib.contextmanager
    def listen(self, *names: str) -> Iterator[Wakeup]:
        """Yields a wakeup that is notified whenever any replica announces the same names."""
        digest, wakeup = _digest(names), Wakeup()
        self._waiting.setdefault(digest, set()).add(wakeup)
        try:
            yield wakeup
        finally:
            self._waiting[digest].remove(wakeup)
            if not self._waiting[digest]:
                del self._waiting[digest]

    def announce(self, *names: str) -> None:
        """Announces a committed change to what these names identify, such as a kind, a tenant and an id."""
        self._wake(digest := _digest(names))
        if self.has_peers:
            self._unsent.add(digest)
            self._must_send.notify()

    async def run(self) -> NoReturn:
        await broker.stay_connected(self._broker_url, f"{self._service} wakeups", self._exchange_wakeups)

    async def _exchange_wakeups(self, channel: AbstractChannel) -> NoReturn:
        name = broker.wakeup_exchange_name(self._service)
        try:
            async with asyncio.timeout(broker.TIMEOUT_SECONDS):
                exchange = await channel.declare_exchange(name, aio_pika.ExchangeType.FANOUT, durable=True)
                # A new name for each connection, because the broker may not have noticed yet that the last one is gone.
                own = f"{name}.{uuid.uuid4().hex}"
                queue = await channel.declare_queue(own, exclusive=True, arguments=_QUEUE_ARGUMENTS)
                await queue.bind(exchange)
                await queue.consume(self._receive, no_ack=True)
            await self._send(exchange, b"", _JOINED)
            while True:
                await self._must_send.wait()
                digests, self._unsent = self._unsent, set()
                await self._send(exchange, b"".join(digests))
                await asyncio.sleep(_BETWEEN_MESSAGES_SECONDS)
        finally:
            self.has_peers = False

    async def _send(self, exchange: AbstractExchange, body: bytes, kind: str | None = None) -> None:
        message = aio_pika.Message(body, app_id=self._replica, type=kind)
        await exchange.publish(message, "", mandatory=False, timeout=broker.TIMEOUT_SECONDS)

    async def _receive(self, message: AbstractIncomingMessage) -> None:
        if message.app_id == self._replica:
            return
        self.has_peers = True
        if message.type == _JOINED:
            self._must_send.notify()
        starts = range(0, len(message.body), _DIGEST_BYTES)
        metrics.WAKEUPS_RECEIVED.inc(sum(self._wake(message.body[at : at + _DIGEST_BYTES]) for at in starts))

    def _wake(self, digest: bytes) -> int:
        waiting = self._waiting.get(digest, ())
        for wakeup in waiting:
            wakeup.notify()
        return len(waiting)


def _digest(names: tuple[str, ...]) -> bytes:
    return hashlib.blake2b("\0".join(names).encode(), digest_size=_DIGEST_BYTES).digest()
