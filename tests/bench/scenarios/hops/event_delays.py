"""Measures the delay from an event's commit until each consumer handles it, from a copy of every event."""

import asyncio
from collections import defaultdict

import aio_pika

from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline_chassis.events import broker
from wakeline_chassis.events.catalog import event_types
from wakeline_chassis.events.envelope import Envelope

_TAP = "bench.tap"
_CONSUMED = {event.full_name: event.name for event in event_types() if event.consumers}
_RECEIVED = " UNION ALL ".join(
    f"SELECT event_id, receive_time FROM {schema}.inbox" for schema in ("trajectory", "runtime", "github_publisher")
)


class Tap:
    """A queue that keeps a copy of every event, and is read only once the work is over."""

    def __init__(self, url):
        self._url = url

    def __enter__(self):
        self._use(lambda queue: queue.bind(broker.EXCHANGE, "#"))
        return self

    def __exit__(self, *_):
        self._use(lambda queue: queue.delete(if_empty=False))

    def delays(self, database):
        """Returns, by event type, the milliseconds from the start of the sender's transaction to each consumer's."""

        async def drain(queue):
            envelopes = []
            while message := await queue.get(no_ack=True, fail=False):
                envelopes.append(Envelope.from_amqp(message))
            return {each.event_id: each for each in envelopes if each.type in _CONSUMED}

        sent, delays = self._use(drain), defaultdict(list)
        eventually(lambda: sent.keys() <= {event_id for event_id, _ in sql(database, _RECEIVED)})
        for event_id, received in sql(database, _RECEIVED):
            if event := sent.get(event_id):
                delays[_CONSUMED[event.type]].append((received - event.time).total_seconds() * 1000)
        return delays

    def _use(self, act):
        async def use():
            async with await aio_pika.connect(self._url) as connection:
                return await act(await (await connection.channel()).declare_queue(_TAP, durable=True))

        return asyncio.run(use())
