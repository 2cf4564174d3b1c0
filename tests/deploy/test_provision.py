"""`wakeline provision` gives each service its own way in, and no more."""

import asyncio
import base64
import json
import stat
import uuid
from types import SimpleNamespace
from urllib.parse import urlsplit

import aio_pika
import asyncpg
import pytest
from google.protobuf import descriptor_pool

from tests.support.cli_runner import Shell
from tests.support.local_platform import Platform
from tests.support.sql import sql
from tests.support.waiting import soon
from wakeline.type.v1 import options_pb2
from wakeline_chassis.events import broker
from wakeline_chassis.events.catalog import event_types
from wakeline_chassis.events.wakeups import ReplicaWakeups
from wakeline_chassis.service_host import cancel_all
from wakeline_chassis.services import SERVICES
from wakeline_cli.errors import ExitCode

EVENTS = {event.name: event for event in event_types()}


@pytest.fixture(scope="module")
def cluster(servers, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("provision"), f"t{uuid.uuid4().hex[:8]}"
    amqp = urlsplit(servers.rabbitmq_url)
    shell = Shell(
        Platform(
            folder,
            WAKELINE_POSTGRES_URL=servers.create_database(name) + "?sslmode=disable",
            WAKELINE_RABBITMQ_MANAGEMENT_URL=servers.rabbitmq_management_url,
            WAKELINE_RABBITMQ_URL=f"amqp://{amqp.hostname}:{amqp.port}/{name}",
        )
    )
    seed = folder / "seed"
    return SimpleNamespace(shell=shell, seed=seed, urls=shell.json("provision --separate-databases --seed", seed))


def test_a_service_reaches_only_its_own_database(cluster):
    own, other = (cluster.urls[name]["database_url"] for name in ("runtime", "trajectory"))
    assert sql(own, "SELECT current_schema()")[0][0] == "runtime"
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        sql(urlsplit(own)._replace(path=urlsplit(other).path).geturl(), "SELECT")


def test_the_same_seed_gives_the_same_secrets_however_it_was_saved(cluster, tmp_path):
    assert stat.S_IMODE(cluster.seed.stat().st_mode) == 0o600
    resaved = tmp_path / "seed"
    resaved.write_bytes(b"\xef\xbb\xbf" + cluster.seed.read_bytes().replace(b"\n", b"\r\n\r\n"))
    command = "provision runtime --separate-databases --prefix blue --postgres-address pooler:6432 --seed"

    secrets = {
        (secret["metadata"]["name"], key): base64.b64decode(value).decode()
        for secret in json.loads(cluster.shell(command, resaved))["items"]
        for key, value in secret["data"].items()
    }

    urls = cluster.urls["runtime"]
    direct = urlsplit(urls["owner_url"]).netloc.rpartition("@")[2]
    assert secrets == {
        ("blue-runtime-database", "owner-url"): urls["owner_url"].replace(direct, "pooler:6432"),
        ("blue-runtime-database", "server-url"): urls["database_url"].replace(direct, "pooler:6432"),
        ("blue-runtime-database", "worker-url"): urls["worker_database_url"].replace(direct, "pooler:6432"),
        ("blue-runtime-broker", "url"): urls["rabbitmq_url"],
    }
    assert not any("sslmode" in url for url in secrets.values())


async def as_service(cluster, service, act):
    async with asyncio.timeout(30), await aio_pika.connect(cluster.urls[service]["rabbitmq_url"]) as connection:
        return await act(await connection.channel(on_return_raises=True))


async def send(channel, event):
    """Publishes an event to the broker as the outbox relay does."""
    exchange = await broker.declare_exchange(channel)
    for consumer in event.consumers:
        await broker.declare_queue(channel, consumer, [event.full_name])
    await exchange.publish(aio_pika.Message(event.name.encode()), event.full_name, mandatory=bool(event.consumers))


async def test_every_event_travels_from_its_sender_to_its_consumers(cluster):
    for event in EVENTS.values():
        await as_service(cluster, event.sender.name, lambda channel, event=event: send(channel, event))
    for service in SERVICES:
        expected = [event for event in EVENTS.values() if service in event.consumers]

        async def receive(channel, service=service, expected=expected):
            await broker.declare_exchange(channel)
            queue = await broker.declare_queue(channel, service, [event.full_name for event in expected])
            return [(await queue.get(no_ack=True)).body.decode() for _ in expected]

        if expected:
            assert await as_service(cluster, service, receive) == [event.name for event in expected]


async def test_a_services_replicas_may_wake_each_other(cluster):
    replicas = [ReplicaWakeups(cluster.urls["runtime"]["rabbitmq_url"], "runtime") for _ in range(2)]
    running = [asyncio.create_task(replica.run()) for replica in replicas]
    try:
        await soon(lambda: all(replica.has_peers for replica in replicas))
    finally:
        await cancel_all(running)


async def publish(channel, exchange, key):
    await (await channel.get_underlay_channel()).basic_publish(b"", exchange=exchange, routing_key=key)


async def read(channel, queue):
    await (await channel.get_underlay_channel()).basic_get(queue)


@pytest.mark.parametrize(
    ("service", "act"),
    [
        ("trajectory", lambda channel: publish(channel, broker.EXCHANGE, EVENTS["TaskRequested"].full_name)),
        ("github-publisher", lambda channel: publish(channel, "", "wakeline.runtime")),
        ("github-publisher", lambda channel: read(channel, "wakeline.runtime")),
        (
            "trajectory",
            lambda channel: broker.declare_queue(channel, "trajectory", [EVENTS["TaskRequested"].full_name]),
        ),
        ("session-history", lambda channel: channel.declare_queue("own")),
        ("trajectory", lambda channel: channel.declare_exchange(broker.wakeup_exchange_name("runtime"), "fanout")),
    ],
    ids=[
        "send another's event",
        "bypass the exchange",
        "read another's queue",
        "listen in",
        "make a queue",
        "wake another",
    ],
)
async def test_a_broker_user_can_do_no_more(cluster, service, act):
    await as_service(cluster, "trajectory", broker.declare_exchange)
    await as_service(cluster, "runtime", lambda channel: broker.declare_queue(channel, "runtime", []))
    with pytest.raises(aio_pika.exceptions.ChannelClosed, match="ACCESS_REFUSED"):
        await as_service(cluster, service, act)


def test_the_catalog_has_every_event_of_the_protos(request):
    protos = request.config.rootpath / "protos"
    declared = set()
    for path in protos.rglob("*.proto"):
        if "(wakeline.type.v1.event)" in path.read_text():
            file = descriptor_pool.Default().FindFileByName(path.relative_to(protos).as_posix())
            messages = file.message_types_by_name.values()
            declared |= {each.full_name for each in messages if each.GetOptions().HasExtension(options_pb2.event)}
    assert declared == {event.full_name for event in EVENTS.values()}


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        ("", {"WAKELINE_POSTGRES_URL": ""}, "Set WAKELINE_POSTGRES_URL"),
        ("", {"WAKELINE_RABBITMQ_URL": "amqp://u:hunter2@host:port/x"}, "Set WAKELINE_RABBITMQ_URL"),
        ("--postgres-address postgresql://pooler", {}, "HOST:PORT"),
        ("--prefix Blue", {}, "lower-case"),
        ("console", {}, "There is no service"),
    ],
)
def test_bad_input_is_named(cluster, arguments, variables, cause):
    error = cluster.shell.fails(ExitCode.BAD_INPUT, f"provision {arguments} --seed", cluster.seed, **variables)
    assert cause in error
    assert "hunter2" not in error


def test_a_wrong_broker_password_changes_nothing(cluster, servers, tmp_path):
    wrong = servers.rabbitmq_management_url.replace("@", "hunter2@")
    command = "provision --separate-databases --change-passwords --seed"
    error = cluster.shell.fails(ExitCode.FAILED, command, tmp_path / "new", WAKELINE_RABBITMQ_MANAGEMENT_URL=wrong)
    assert "refused the user" in error
    assert "hunter2" not in error
    assert sql(cluster.urls["session-history"]["database_url"], "SELECT 1")


def test_another_seed_changes_passwords_only_when_asked_to(cluster, tmp_path):
    seed, url = tmp_path / "seed", cluster.urls["runtime"]["database_url"]
    command = "provision runtime --separate-databases"
    assert "does not exist" in cluster.shell.fails(ExitCode.BAD_INPUT, command, "--seed", seed)
    assert not seed.exists()
    seed.write_text("the seed of another platform, by mistake")
    assert "--change-passwords" in cluster.shell.fails(ExitCode.BAD_INPUT, command, "--seed", seed)
    # Without the flag it finds no roles, and only the broker knows the service.
    assert "--change-passwords" in cluster.shell.fails(ExitCode.BAD_INPUT, "provision runtime --seed", seed)
    assert sql(url, "SELECT 1")

    seed.unlink()
    try:
        changed = cluster.shell.json(command, "--change-passwords", "--seed", seed)
        assert cluster.shell.json(command, "--seed", seed) == changed
        assert sql(changed["runtime"]["database_url"], "SELECT 1")
        with pytest.raises(asyncpg.InvalidPasswordError):
            sql(url, "SELECT 1")
    finally:
        cluster.shell(command, "--change-passwords", "--seed", cluster.seed)
