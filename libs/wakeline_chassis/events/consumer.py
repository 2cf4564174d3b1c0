"""Consumes a service's RabbitMQ queue. Each event is handled with retries, or else parked, and then acknowledged."""

import asyncio
from typing import NoReturn

import structlog
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage
from opentelemetry.trace import SpanKind

from wakeline_chassis.errors import DomainError
from wakeline_chassis.events import broker
from wakeline_chassis.events.envelope import Envelope
from wakeline_chassis.events.inbox import Inbox
from wakeline_chassis.retry import Backoff, retry_on_outage
from wakeline_chassis.telemetry import logs, metrics, traces

log = structlog.get_logger()

ATTEMPTS = 4
_BETWEEN_ATTEMPTS = Backoff(first=0.1, longest=1)
# A message that crashes its consumer never records a failed attempt, so deliveries are counted too.
_MAX_DELIVERIES = 100
_PREFETCH = 32


class Consumer:
    def __init__(self, inbox: Inbox, broker_url: str, service: str) -> None:
        self._inbox = inbox
        self._broker_url = broker_url
        self._service = service

    async def run(self) -> NoReturn:
        await broker.stay_connected(self._broker_url, f"{self._service} consumer", self._consume)

    async def _consume(self, channel: AbstractChannel) -> None:
        await broker.declare_exchange(channel)
        queue = await broker.declare_queue(channel, self._service, self._inbox.event_types)
        await channel.set_qos(prefetch_count=_PREFETCH, timeout=broker.TIMEOUT_SECONDS)
        # Deliveries continue until the channel closes. Any that are left unacknowledged return to the broker's queue.
        arrived = asyncio.Queue[AbstractIncomingMessage | None]()
        # The broker cancels a consumer whose queue is deleted, and leaves the channel open.
        (await channel.get_underlay_channel()).on_consumer_cancel_callbacks.add(lambda _: arrived.put_nowait(None))
        await queue.consume(arrived.put, timeout=broker.TIMEOUT_SECONDS)
        async with asyncio.TaskGroup() as deliveries:
            while (message := await arrived.get()) is not None:
                deliveries.create_task(self._process(message))

    async def _process(self, message: AbstractIncomingMessage) -> None:
        envelope = Envelope.from_amqp(message)
        with traces.span(envelope.type, SpanKind.CONSUMER, envelope.traceparent):
            deliveries = message.headers.get("x-delivery-count")
            if isinstance(deliveries, int) and deliveries >= _MAX_DELIVERIES:
                outcome = await self._park(envelope, "TOO_MANY_DELIVERIES")
            else:
                outcome = await self._handle(envelope)
        metrics.EVENTS_CONSUMED.labels(outcome).inc()
        await message.ack()

    async def _handle(self, envelope: Envelope) -> str:
        """Handles an event, or parks it once it is refused or out of attempts. Retries in an outage use no attempt."""
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return "handled" if await retry_on_outage(lambda: self._inbox.handle(envelope)) else "repeated"
            except DomainError as refusal:
                return await self._park(envelope, refusal.reason)
            except Exception as error:
                logs.unexpected(error)
                await asyncio.sleep(_BETWEEN_ATTEMPTS.delay(attempt))
        return await self._park(envelope, "INTERNAL")

    async def _park(self, envelope: Envelope, reason: str) -> str:
        await retry_on_outage(lambda: self._inbox.park(envelope, reason))
        log.error("event_parked", tenant=envelope.tenant, event_id=envelope.event_id, type=envelope.type, reason=reason)
        return "parked"
