"""An outside subscriber that is away for the whole run, so its queue must keep everything through each restart."""

import asyncio

import aio_pika

TYPES = ("wakeline.trajectory.v1.RunCompleted", "wakeline.history.v1.SessionForked")
_QUEUE = "checker"


async def subscribe(url):
    async with await aio_pika.connect(url) as connection:
        await _queue(connection)


async def received(url):
    """The id of each message, repeats included."""
    ids = []
    async with await aio_pika.connect(url) as connection, asyncio.timeout(60):
        queue = await _queue(connection)
        if waiting := queue.declaration_result.message_count:
            async with queue.iterator(no_ack=True) as messages:
                async for message in messages:
                    ids.append(message.message_id)
                    if len(ids) == waiting:
                        break
    return ids


async def _queue(connection):
    channel = await connection.channel()
    exchange = await channel.declare_exchange("wakeline.events", aio_pika.ExchangeType.TOPIC, durable=True)
    queue = await channel.declare_queue(_QUEUE, durable=True, arguments={"x-queue-type": "quorum"})
    for event_type in TYPES:
        await queue.bind(exchange, event_type)
    return queue
