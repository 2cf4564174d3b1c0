import asyncio
import uuid
from contextlib import contextmanager

import aio_pika
import pytest

from tests.support.sql import sql
from tests.support.waiting import soon
from wakeline.events.v1.service_pb2 import ListParkedEventsRequest, ReplayParkedEventRequest
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.tables import outbox
from wakeline_chassis.events import broker
from wakeline_chassis.events.consumer import ATTEMPTS, Consumer
from wakeline_chassis.events.envelope import UNATTRIBUTED, Envelope
from wakeline_chassis.events.inbox import Inbox
from wakeline_chassis.events.parked_event_servicer import ParkedEventServicer
from wakeline_chassis.events.relay import Relay
from wakeline_chassis.identity.caller import service_caller

QUEUE = "wakeline.trajectory"
TYPE = RunRecorded.DESCRIPTOR.full_name


class Bus:
    """A relay and a consumer on an empty broker, with a handler that records the events that it receives."""

    def __init__(self, database, url, channel):
        self.database, self.url, self.channel = database, url, channel
        self.tenant = uuid.uuid4().hex
        self.seen, self.failing = [], set()
        self.inbox = Inbox(database, {RunRecorded: self._handle})
        self.relay = Relay(database, url, "runtime")
        self.consumer = Consumer(self.inbox, url, "trajectory")
        self.parked = ParkedEventServicer(database, self.inbox)

    async def _handle(self, tx, event):
        assert tx.tenant == self.tenant
        self.seen.append(event.run.run_id)
        if event.run.run_id in self.failing:
            raise KeyError

    async def emit(self, *events):
        async with self.database.transaction(service_caller(self.tenant)) as tx:
            for event in events:
                tx.emit(recorded(event) if isinstance(event, str) else event)

    async def outbox_is_empty(self):
        async with self.database.transaction(service_caller(self.tenant)) as tx:
            return not await tx.all(outbox.select())

    async def publish(self, message):
        exchange = await broker.declare_exchange(self.channel)
        await broker.declare_queue(self.channel, "trajectory", [TYPE])
        await exchange.publish(message, TYPE)

    async def deliver(self, event_id, run_id):
        async with self.database.transaction(service_caller(self.tenant)) as tx:
            envelope = Envelope(self.tenant, event_id, TYPE, recorded(run_id).SerializeToString())
            await self.publish(envelope.to_amqp("runtime", tx.now))

    async def list_parked(self, tenant=None):
        return (
            await self.parked.ListParkedEvents(ListParkedEventsRequest(), service_caller(tenant or self.tenant))
        ).events


def recorded(run_id):
    return RunRecorded(run={"run_id": run_id})


@pytest.fixture
async def bus(database, servers):
    async with await aio_pika.connect(servers.scratch_rabbitmq_url) as connection:
        channel = await connection.channel()
        await channel.queue_delete(QUEUE)
        yield Bus(database, servers.scratch_rabbitmq_url, channel)


async def test_an_event_waits_for_a_consumer_that_has_never_started(bus, running):
    # An outside subscriber makes every event routable, so a returned message could not be relied on.
    outsider = await bus.channel.declare_queue(exclusive=True)
    await outsider.bind(await broker.declare_exchange(bus.channel), "#")
    async with running(bus.relay):
        await bus.emit("early")
        await soon(bus.outbox_is_empty)
    async with running(bus.consumer):
        await soon(lambda: bus.seen == ["early"])

    message = await outsider.get()
    assert RunRecorded.FromString(message.body) == recorded("early")
    assert message.delivery_mode == aio_pika.DeliveryMode.PERSISTENT
    assert message.headers.items() >= {
        ("cloudEvents_specversion", "1.0"),
        ("cloudEvents_type", TYPE),
        ("cloudEvents_source", "/wakeline/runtime"),
        ("cloudEvents_tenant", bus.tenant),
    }


async def test_an_event_that_nobody_subscribes_to_does_not_block_the_outbox(bus, running):
    async with running(bus.relay):
        await bus.emit(RunCompleted(run_id="unheard"))
        await soon(bus.outbox_is_empty)


async def test_an_event_that_commits_late_is_not_skipped(bus, running):
    async with running(bus.relay, bus.consumer):
        async with bus.database.transaction(service_caller(bus.tenant)) as early:
            early.emit(recorded("began first"))
            await bus.emit("committed first")
            await soon(lambda: bus.seen)
        await soon(lambda: bus.seen == ["committed first", "began first"])


async def test_events_survive_their_queue_being_deleted(bus, running):
    async with running(bus.relay, bus.consumer):
        await bus.emit("before")
        await soon(lambda: bus.seen == ["before"])
        await bus.channel.queue_delete(QUEUE)
        await bus.emit("after")
        await soon(lambda: bus.seen == ["before", "after"])


async def test_an_event_delivered_twice_is_acted_on_once(bus, running):
    for event_id, run_id in [("same", "once"), ("same", "once"), ("other", "last")]:
        await bus.deliver(event_id, run_id)
    async with running(bus.consumer):
        await soon(lambda: "last" in bus.seen and "once" in bus.seen)
        await bus.deliver("same", "once")
        await bus.deliver("closing", "closing")
        await soon(lambda: "closing" in bus.seen)
    assert bus.seen.count("once") == 1


async def test_an_event_that_keeps_failing_is_parked_and_can_be_replayed(bus, running):
    bus.failing.add("bad")
    async with running(bus.relay, bus.consumer):
        await bus.emit("bad", "good")
        (parked,) = await soon(bus.list_parked)
    assert (parked.type, parked.reason) == (TYPE, "INTERNAL")
    assert sorted(bus.seen) == ["bad"] * ATTEMPTS + ["good"]

    replay = ReplayParkedEventRequest(event_id=parked.event_id)
    with pytest.raises(KeyError):
        await bus.parked.ReplayParkedEvent(replay, service_caller(bus.tenant))
    assert await bus.list_parked()

    bus.failing.clear()
    bus.seen.clear()
    for _ in range(2):
        await bus.parked.ReplayParkedEvent(replay, service_caller(bus.tenant))
    assert bus.seen == ["bad"]
    assert not await bus.list_parked()


async def test_a_malformed_message_is_parked(bus, running):
    await bus.publish(aio_pika.Message(b"\xff\x00", headers={"cloudEvents_tenant": "a\x00b"}))
    async with running(bus.consumer):
        (parked,) = await soon(lambda: bus.list_parked(UNATTRIBUTED))
    assert parked.reason == "EVENT_UNREADABLE"


@contextmanager
def database_closed(admin_url, servers):
    name = admin_url.rpartition("/")[2]
    sql(servers.postgres_url, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    sql(servers.postgres_url, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1", name)
    try:
        yield
    finally:
        sql(servers.postgres_url, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


async def test_a_pooled_connection_that_cannot_be_replaced_is_an_outage(bus, admin_url, servers):
    assert await bus.outbox_is_empty()
    with database_closed(admin_url, servers), pytest.raises(DatabaseUnavailable):
        await bus.emit("lost")


async def test_a_database_outage_uses_none_of_a_messages_attempts(bus, running, admin_url, servers, monkeypatch):
    await bus.deliver("patient", "patient")
    handle, tries = bus.inbox.handle, asyncio.Queue()
    monkeypatch.setattr(bus.inbox, "handle", lambda envelope: tries.put_nowait(1) or handle(envelope))
    async with running(bus.relay, bus.consumer):
        with database_closed(admin_url, servers):
            await soon(lambda: tries.qsize() > ATTEMPTS)
        await soon(lambda: bus.seen == ["patient"])
    assert not await bus.list_parked()


async def test_a_delivery_during_shutdown_is_no_bug_and_goes_back_to_its_queue(bus, running, caplog):
    handling, stopping, release = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def slow_to_stop(tx, event):
        handling.set()
        try:
            await asyncio.Future()
        finally:
            stopping.set()
            await release.wait()

    async def all_are_delivered():
        return not (await bus.channel.declare_queue(QUEUE, passive=True)).declaration_result.message_count

    inbox = Inbox(bus.database, {RunRecorded: slow_to_stop})
    consuming = asyncio.create_task(Consumer(inbox, bus.url, "trajectory").run())
    await bus.deliver("1", "before")
    await handling.wait()
    consuming.cancel()
    await stopping.wait()
    await bus.deliver("2", "during")
    await soon(all_are_delivered)
    release.set()
    await asyncio.wait([consuming])

    async with running(bus.consumer):
        await soon(lambda: sorted(bus.seen) == ["before", "during"])
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []
