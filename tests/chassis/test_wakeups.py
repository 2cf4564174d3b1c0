"""A change on one replica wakes those who wait on another: through RabbitMQ, or without it by polling."""

import asyncio
import uuid

import aio_pika
import pytest

from tests.support.waiting import soon
from wakeline_chassis.events import broker
from wakeline_chassis.events.wakeups import ReplicaWakeups
from wakeline_chassis.stream_wakeups import ChangeNotifier


@pytest.fixture
def service():
    return f"service-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def replicas(servers, service):
    return [ReplicaWakeups(servers.scratch_rabbitmq_url, service) for _ in range(2)]


@pytest.fixture
async def sent(servers, service):
    """The bodies of the service's messages."""
    bodies = []

    async def note(message):
        bodies.append(message.body)

    async with await aio_pika.connect(servers.scratch_rabbitmq_url) as connection:
        channel = await connection.channel()
        queue = await channel.declare_queue(exclusive=True)
        await queue.bind(await channel.declare_exchange(broker.wakeup_exchange_name(service), "fanout", durable=True))
        await queue.consume(note, no_ack=True)
        yield bodies


async def met(replicas):
    await soon(lambda: all(replica.has_peers for replica in replicas))


async def woken(wakeup):
    async with asyncio.timeout(30):
        await wakeup.wait()


async def test_only_those_who_wait_for_a_change_are_woken_and_the_broker_learns_no_name(replicas, running, sent):
    writer, other = replicas
    async with running(*replicas):
        await met(replicas)
        with (
            writer.listen("acme", "merger plans") as here,
            other.listen("acme", "merger plans") as there,
            other.listen("globex", "merger plans") as of_another_tenant,
        ):
            unrelated = asyncio.create_task(of_another_tenant.wait())
            writer.announce("acme", "merger plans")
            await woken(here)
            await woken(there)
            await soon(lambda: any(sent))
            assert unrelated.cancel()

    assert [len(body) for body in sent if body] == [8]


async def test_a_burst_shares_a_message_and_a_lone_replica_sends_none(replicas, running, sent):
    first, second = replicas
    async with running(first):
        await soon(lambda: sent)
        first.announce("alone")
        async with running(second):
            await met(replicas)
            for number in range(1000):
                first.announce(str(number % 500))
            await soon(lambda: any(sent))

    assert [len(body) for body in sent if body] == [500 * 8]


@pytest.mark.slow
async def test_polling_stands_in_while_the_broker_is_down(servers, database, replicas, running):
    stored = {"notes": 0}

    async def revisions(tx, subjects):
        return stored

    writer, watcher = (ChangeNotifier(database, replica, "session", revisions) for replica in replicas)
    async with running(*replicas):
        await met(replicas)
        with watcher.subscribe("acme", "notes") as subscription:
            with servers.rabbitmq_stopped():
                await soon(lambda: not any(replica.has_peers for replica in replicas))
                stored["notes"] = 1
                writer.announce("acme", "notes")
                await woken(subscription.wakeup)
                subscription.revision = 1
                await subscription.wakeup.wait(0)

            # The revision stays as it is, so only the broker can wake the watcher.
            await met(replicas)
            writer.announce("acme", "notes")
            await woken(subscription.wakeup)
        await watcher.close()
