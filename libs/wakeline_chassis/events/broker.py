"""Declares RabbitMQ's exchange and queues, and keeps a connection open by reconnecting after every failure."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NoReturn

import aio_pika
import structlog
from aio_pika.abc import AbstractChannel, AbstractExchange, AbstractQueue
from google.protobuf import descriptor_pool

from wakeline.type.v1 import options_pb2
from wakeline_chassis.retry import OUTAGE, Backoff
from wakeline_chassis.telemetry import metrics

log = structlog.get_logger()

EXCHANGE = "wakeline.events"
TIMEOUT_SECONDS = 10
# A broker that is started with its services takes longer than they do, and their first events wait for it.
_WHILE_STARTING, _STARTING_SECONDS = Backoff(first=0.1, longest=0.1), 10

QUEUE_ARGUMENTS: dict[str, Any] = {
    "x-queue-type": "quorum",
    # RabbitMQ 4 drops a message after 20 deliveries by default. The consumer parks one long before this.
    "x-delivery-limit": 1_000_000,
}


@functools.cache
def consumers_of(event_type: str) -> Sequence[str]:
    options: Any = descriptor_pool.Default().FindMessageTypeByName(event_type).GetOptions()
    return tuple(options.Extensions[options_pb2.event].consumers)


def queue_name(service: str) -> str:
    return f"wakeline.{service}"


def wakeup_exchange_name(service: str) -> str:
    """Names the exchange through which a service's replicas wake each other. Their queues' names begin with it."""
    return f"wakeline.wakeups.{service}"


async def declare_exchange(channel: AbstractChannel) -> AbstractExchange:
    return await channel.declare_exchange(EXCHANGE, aio_pika.ExchangeType.TOPIC, durable=True, timeout=TIMEOUT_SECONDS)


async def declare_queue(channel: AbstractChannel, service: str, event_types: Sequence[str]) -> AbstractQueue:
    queue = await channel.declare_queue(
        queue_name(service), durable=True, arguments=QUEUE_ARGUMENTS, timeout=TIMEOUT_SECONDS
    )
    for event_type in event_types:
        await queue.bind(EXCHANGE, event_type, timeout=TIMEOUT_SECONDS)
    return queue


async def stay_connected(url: str, name: str, use: Callable[[AbstractChannel], Awaitable[None]]) -> NoReturn:
    """Runs `use` on a RabbitMQ channel forever, starting over on a new connection after every failure."""
    loop = asyncio.get_running_loop()
    failures, started = 0, loop.time()
    metrics.BROKER_CONNECTED.labels(name).set(0)
    while True:
        began = loop.time()
        try:
            await _use_once(url, name, use)
        except Exception as error:
            failures = 1 if loop.time() - began > 3 * TIMEOUT_SECONDS else failures + 1
            if failures == 1 or failures % 30 == 0:
                log.warning("broker_unavailable", actor=name, error=type(error).__name__)
        is_starting = loop.time() - started < _STARTING_SECONDS
        await asyncio.sleep((_WHILE_STARTING if is_starting else OUTAGE).delay(failures))


async def _use_once(url: str, name: str, use: Callable[[AbstractChannel], Awaitable[None]]) -> None:
    connection = await aio_pika.connect(url, timeout=TIMEOUT_SECONDS, client_properties={"connection_name": name})
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            channel = await connection.channel(on_return_raises=True)
        # aio-pika cancels the calls in flight when a connection drops. Running them in a separate task keeps that from
        # being mistaken for a cancellation of this loop.
        using = asyncio.ensure_future(use(channel))
        metrics.BROKER_CONNECTED.labels(name).set(1)
        channel.close_callbacks.add(lambda *_: using.cancel())
        try:
            await asyncio.wait([using])
        finally:
            using.cancel()
            await asyncio.wait([using])
        if using.cancelled():
            raise ConnectionResetError
        using.result()
    finally:
        metrics.BROKER_CONNECTED.labels(name).set(0)
        with contextlib.suppress(Exception):
            await asyncio.wait_for(connection.close(), 2)
