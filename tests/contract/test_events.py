"""Every event has a valid envelope, and every consumer tolerates duplicate, reordered and invalid events."""

import asyncio
import re
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import aio_pika
import asyncpg
import httpx
import pytest
from google.protobuf.message import Message

from tests.contract import proto_declarations
from tests.contract.boundary_cases import bounds
from tests.contract.event_scenario import OFF_BY_DEFAULT, VIEWS, run_scenario
from tests.contract.valid_messages import mutated, new
from tests.support.fuzzing import rounds, seeded
from tests.support.postgres_and_rabbitmq import run_apart
from tests.support.tenant import Tenant
from tests.support.waiting import eventually, soon
from wakeline_chassis.events import broker
from wakeline_chassis.events.envelope import Envelope
from wakeline_chassis.proto_validation import validate
from wakeline_chassis.services import SERVICES

EVENTS = {event.full_name: event for event in proto_declarations.events() if event.full_name not in OFF_BY_DEFAULT}
DELIVERIES = [(name, consumer) for name, event in EVENTS.items() for consumer in proto_declarations.consumers(event)]
CONSUMERS = sorted({consumer for _, consumer in DELIVERIES})


@dataclass(frozen=True)
class Sent:
    amqp: aio_pika.IncomingMessage
    envelope: Envelope
    event: Message


@dataclass(frozen=True)
class Scenario:
    tenant: Tenant
    sent: list[Sent]

    def of_type(self, name):
        found = [each for each in self.sent if each.envelope.type == name]
        assert found, f"tests/contract/event_scenario.py must make a service send {name}"
        return found

    def for_consumer(self, consumer):
        return [each.envelope for each in self.sent if consumer in proto_declarations.consumers(each.event.DESCRIPTOR)]


@pytest.fixture(scope="module")
def scenario(platform, shared_sandbox, status):
    """Runs the scenario, and collects the events that the services sent, as an outside subscriber receives them."""
    name, sent = f"tap-{uuid.uuid4().hex}", []

    async def with_tap(act):
        async with await aio_pika.connect(status.rabbitmq.url) as connection:
            channel = await connection.channel()
            await broker.declare_exchange(channel)
            return await act(await channel.declare_queue(name, durable=True))

    async def drain(queue):
        while message := await queue.get(no_ack=True, fail=False):
            if (envelope := Envelope.from_amqp(message)).tenant == tenant.name:
                sent.append(Sent(message, envelope, new(EVENTS[envelope.type]).FromString(message.body)))
        missing = EVENTS.keys() - {each.envelope.type for each in sent}
        assert not missing, f"tests/contract/event_scenario.py must make a service send {missing}"
        return True

    with Tenant(platform, shared_sandbox) as tenant:
        run_apart(with_tap(lambda queue: queue.bind(broker.EXCHANGE, "#")))
        try:
            run_scenario(tenant)
            run_apart(with_tap(lambda queue: soon(lambda: drain(queue))))
        finally:
            run_apart(with_tap(lambda queue: queue.delete(if_unused=False, if_empty=False)))
        yield Scenario(tenant, sent)


@asynccontextmanager
async def delivering(status, consumer):
    """Yields a function that delivers envelopes, and returns for each either `handled` or why it was parked."""
    schema = SERVICES[consumer].schema
    settled = f"""
        SELECT event_id, 'handled' FROM {schema}.inbox WHERE tenant_id = ANY($1)
        UNION ALL SELECT event_id, reason FROM {schema}.parked_events WHERE tenant_id = ANY($1)"""
    database = await asyncpg.connect(status.postgres.url)

    async def deliver(envelopes):
        async def outcomes():
            found = dict(await database.fetch(settled, [each.tenant for each in envelopes]))
            return all(each.event_id in found for each in envelopes) and [found[each.event_id] for each in envelopes]

        for each in envelopes:
            await exchange.publish(each.to_amqp("test", datetime.now(UTC)), f"wakeline.{consumer}")
        return await soon(outcomes, timeout=90)

    try:
        async with await aio_pika.connect(status.rabbitmq.url) as connection:
            exchange = (await connection.channel()).default_exchange
            yield deliver
    finally:
        await database.close()


def isolated_envelope(name, payload):
    """Wraps a payload for a new tenant, so that it cannot interact with other events."""
    payload = payload if isinstance(payload, bytes) else payload.SerializeToString()
    return Envelope(f"tenant-{uuid.uuid4().hex}", uuid.uuid4().hex, name, payload)


def small_enough(messages):
    """Drops messages of 1 MiB or more. RabbitMQ's limit is 16 MiB, and no service sends anything near that."""
    return [each for each in messages if each.ByteSize() < 2**20]


@pytest.mark.parametrize("name", EVENTS)
def test_an_event_has_cloudevents_headers_and_no_secret(scenario, name):
    (source,) = (service for service in SERVICES if service.endswith(name.split(".")[1]))
    for sent in scenario.of_type(name):
        message, headers = sent.amqp, dict(sent.amqp.headers)
        assert (message.exchange, message.routing_key) == ("wakeline.events", name)
        assert (message.content_type, message.delivery_mode) == ("application/protobuf", 2)
        assert datetime.fromisoformat(headers.pop("cloudEvents_time")).tzinfo
        if "traceparent" in headers:
            assert re.fullmatch(r"00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}", headers.pop("traceparent"))
        assert headers == {
            "cloudEvents_specversion": "1.0",
            "cloudEvents_id": message.message_id,
            "cloudEvents_source": f"/wakeline/{source}",
            "cloudEvents_type": name,
            "cloudEvents_tenant": scenario.tenant.name,
        }
        validate(sent.event)
        app = scenario.tenant.sandbox.app()
        assert not any(
            secret.encode() in message.body for secret in ("wlr_", "ghs_", "PRIVATE KEY", app.webhook_secret)
        )


@pytest.mark.parametrize("consumer", CONSUMERS)
async def test_a_second_delivery_changes_nothing(scenario, status, consumer):
    def repeats():
        metrics = httpx.get(f"{status.services[consumer].http}/metrics", trust_env=False, verify=False).text  # noqa: S501
        return sum(map(float, re.findall(r'wakeline_events_consumed_total{outcome="repeated"} (\S+)', metrics)))

    envelopes = scenario.for_consumer(consumer)[::-1]
    async with delivering(status, consumer) as deliver:
        await deliver(envelopes)
        before, counted = VIEWS[consumer](scenario.tenant), repeats()
        await deliver(envelopes)
        await soon(lambda: repeats() >= counted + len(envelopes))
        # New ids simulate a redelivery after the inbox has pruned the old ones.
        assert set(await deliver([replace(each, event_id=uuid.uuid4().hex) for each in envelopes])) == {"handled"}
    assert VIEWS[consumer](scenario.tenant) == before


@pytest.mark.parametrize("consumer", CONSUMERS)
async def test_any_delivery_order_gives_the_same_state(scenario, status, consumer):
    random, envelopes = seeded(consumer), scenario.for_consumer(consumer)
    orders = [envelopes, envelopes[::-1], *(random.sample(envelopes, len(envelopes)) for _ in range(rounds(1)))]
    # Each kind of event also overtakes all the others.
    for first in sorted({each.type for each in envelopes}):
        orders.append(sorted(envelopes, key=lambda each: each.type != first))
    tenants = [scenario.tenant.enter_context(Tenant(scenario.tenant.platform, scenario.tenant.sandbox)) for _ in orders]
    async with delivering(status, consumer) as deliver:
        for turn in zip(*orders, strict=True):
            readdressed = [
                replace(each, tenant=tenant.name, event_id=uuid.uuid4().hex)
                for each, tenant in zip(turn, tenants, strict=True)
            ]
            assert set(await deliver(readdressed)) == {"handled"}

    def agree():
        in_order, *others = map(VIEWS[consumer], tenants)
        assert others == [in_order] * len(others)
        return True

    await asyncio.to_thread(eventually, agree)


@pytest.mark.parametrize(("name", "consumer"), DELIVERIES)
async def test_an_invalid_payload_is_parked(scenario, status, name, consumer):
    past = small_enough(each for bound in bounds(scenario.of_type(name)[-1].event) for each in bound.past[:1])
    async with delivering(status, consumer) as deliver:
        assert await deliver([isolated_envelope(name, b"\xff\xff")]) == ["EVENT_UNREADABLE"]
        assert set(await deliver([isolated_envelope(name, each) for each in (b"", *past)])) == {"INVALID_ARGUMENT"}


@pytest.mark.parametrize(("name", "consumer"), DELIVERIES)
async def test_boundary_and_random_payloads_never_give_internal(scenario, status, name, consumer):
    random, event = seeded(name), scenario.of_type(name)[-1].event
    fields = list(proto_declarations.paths(event.DESCRIPTOR))
    events = small_enough(each for bound in bounds(event) for each in bound.at)
    events += [mutated(random, event, fields) for _ in range(rounds(min(12, 2 * len(fields))))]
    async with delivering(status, consumer) as deliver:
        outcomes = await deliver([isolated_envelope(name, each) for each in events])
    assert "handled" in outcomes
    assert [str(each)[:2000] for each, outcome in zip(events, outcomes, strict=True) if outcome == "INTERNAL"] == []
