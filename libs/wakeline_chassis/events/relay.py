"""Publishes committed events from the outbox table to RabbitMQ, at least once."""

import asyncio
from collections.abc import Sequence
from typing import NoReturn

import sqlalchemy as sa
from aio_pika.abc import AbstractChannel

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.tables import outbox
from wakeline_chassis.database.transaction import Row
from wakeline_chassis.events import broker
from wakeline_chassis.events.envelope import Envelope
from wakeline_chassis.retry import OUTAGE
from wakeline_chassis.telemetry import metrics

_BATCH = 200
# A batch costs more than the call that emitted its event. So an event after a quiet spell is sent at once, and those
# that follow within this time share a batch.
_BETWEEN_BATCHES_SECONDS = 0.01

# No cursor: one would skip an event whose transaction began early and committed late.
_CLAIM = sa.select(outbox).order_by(outbox.c.create_time).limit(_BATCH).with_for_update(skip_locked=True)
_DELETE = outbox.delete().where(outbox.c.tenant_id == sa.bindparam("tenant"), outbox.c.event_id == sa.bindparam("id"))


class Relay:
    def __init__(self, database: Database, broker_url: str, service: str) -> None:
        self._database = database
        self._broker_url = broker_url
        self._service = service

    async def run(self) -> NoReturn:
        await broker.stay_connected(self._broker_url, f"{self._service} relay", self._relay)

    async def _relay(self, channel: AbstractChannel) -> NoReturn:
        await broker.declare_exchange(channel)
        routed: set[str] = set()
        while True:
            try:
                if await self._send_batch(channel, routed) < _BATCH:
                    await asyncio.sleep(_BETWEEN_BATCHES_SECONDS)
                    await self._database.outbox_filled.wait()
            except DatabaseUnavailable:
                await self._database.outbox_filled.wait(OUTAGE.longest)

    async def _send_batch(self, channel: AbstractChannel, routed: set[str]) -> int:
        async with self._database.across_tenants() as connection:
            rows = (await connection.execute(_CLAIM)).all()
            confirmed, failure = await self._publish(channel, routed, rows)
            if confirmed:
                await connection.execute(_DELETE, [{"tenant": row.tenant_id, "id": row.event_id} for row in confirmed])
        if failure:
            raise failure
        return len(rows)

    async def _publish(
        self, channel: AbstractChannel, routed: set[str], rows: Sequence[Row]
    ) -> tuple[list[Row], Exception | None]:
        """Publishes outbox rows. Returns the confirmed rows and any error, so that those rows still get deleted."""
        confirmed: list[Row] = []

        async def publish(row: Row) -> None:
            envelope = Envelope(row.tenant_id, row.event_id, row.type, row.payload, row.traceparent)
            message = envelope.to_amqp(self._service, row.create_time)
            # This awaits the broker's confirm. Also awaiting the socket write would send one message at a time.
            await (await channel.get_underlay_channel()).basic_publish(  # type: ignore[call-arg]
                message.body,
                exchange=broker.EXCHANGE,
                routing_key=row.type,
                properties=message.properties,
                mandatory=bool(broker.consumers_of(row.type)),
                wait=False,  # The channel takes it, though its abstract class does not say so.
            )
            confirmed.append(row)
            metrics.EVENTS_RELAYED.labels(row.type).inc()

        try:
            async with asyncio.timeout(broker.TIMEOUT_SECONDS):
                # The sender declares the queues: an exchange drops what it cannot route, and a consumer may
                # never have started.
                for event_type in {row.type for row in rows} - routed:
                    for consumer in broker.consumers_of(event_type):
                        await broker.declare_queue(channel, consumer, [event_type])
                    routed.add(event_type)
                outcomes = await asyncio.gather(*map(publish, rows), return_exceptions=True)
        except Exception as error:
            return confirmed, error
        if len(confirmed) == len(rows):
            return confirmed, None
        return confirmed, next((e for e in outcomes if isinstance(e, Exception)), ConnectionResetError())
