"""An outside program gets events by one command, and the example bills from them."""

import asyncio
import sqlite3
from contextlib import closing

import aio_pika
import pytest

from examples.subscriber import billing
from tests.support.cli_runner import Shell
from tests.support.waiting import soon
from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_cli.errors import ExitCode


@pytest.fixture
def shell(platform, servers):
    shell = Shell(platform)
    shell.env["WAKELINE_RABBITMQ_MANAGEMENT_URL"] = servers.rabbitmq_management_url
    yield shell
    for subscriber in shell.json("subscribers list")["subscribers"]:
        shell("subscribers remove", subscriber["name"])


@pytest.fixture
def costs():
    with closing(sqlite3.connect(":memory:")) as costs:
        costs.execute(billing.TABLE)
        yield costs


async def test_the_example_bills_a_run_that_ended_before_it_started(shell, tenant, costs):
    url = shell.json("subscribers add billing")["url"]
    run = tenant.run(tenant.completed(tenant.connect().open()))

    consuming = asyncio.create_task(billing.consume(url, costs))
    billed = "SELECT run_id, tokens, dollars FROM costs WHERE tenant = ?"
    try:
        await soon(
            lambda: costs.execute(billed, [tenant.name]).fetchall() == [(run.run_id, run.usage.total.value, None)]
        )
    finally:
        consuming.cancel()
        await asyncio.wait([consuming])
    assert run.usage.total.value > 0


def test_the_example_keeps_the_highest_revision_in_any_order(costs):
    for revision, amount in [(2, "0.20"), (3, "0.30"), (1, "0.10"), (3, "0.30")]:
        billing.keep(costs, "acme", RunCompleted(run_id="r", revision=revision, cost={"amount": amount, "known": True}))
    assert costs.execute("SELECT revision, dollars FROM costs").fetchall() == [(3, "0.30")]


@pytest.mark.parametrize(
    "act",
    [
        lambda channel: channel.basic_get("wakeline.runtime"),
        lambda channel: channel.basic_publish(b"", exchange="wakeline.events", routing_key="forged"),
        lambda channel: channel.queue_bind(billing.QUEUE, "wakeline.events", "#"),
        lambda channel: channel.queue_delete(billing.QUEUE),
    ],
    ids=["read another queue", "publish", "bind more events", "delete its queue"],
)
async def test_a_subscriber_can_only_read_its_queue(shell, act):
    async with await aio_pika.connect(shell.json("subscribers add billing")["url"]) as connection:
        channel = await (await connection.channel()).get_underlay_channel()
        with pytest.raises(aio_pika.exceptions.ChannelClosed, match="ACCESS_REFUSED"):
            await act(channel)


async def test_adding_again_changes_the_events_and_keeps_the_password(shell):
    first = shell.json("subscribers add audit")
    again = shell.json("subscribers add audit --event SessionForked --event wakeline.history.v1.SessionDeleted")

    assert again.pop("url") is None
    assert again["events"] == ["wakeline.history.v1.SessionDeleted", "wakeline.history.v1.SessionForked"]
    assert shell.json("subscribers list") == {"subscribers": [again]}
    await (await aio_pika.connect(first["url"])).close()

    renewed = shell.json("subscribers add audit --new-password")
    await (await aio_pika.connect(renewed["url"])).close()
    with pytest.raises(aio_pika.exceptions.ProbableAuthenticationError):
        await aio_pika.connect(first["url"])


def test_mistakes_are_named(shell):
    assert "RunCompleted" in shell.fails(ExitCode.BAD_INPUT, "subscribers add billing --event RunDone")
    assert "lower-case" in shell.fails(ExitCode.BAD_INPUT, "subscribers add ../users")
    assert shell.fails(ExitCode.NOT_FOUND, "subscribers remove nobody") == "No subscriber is named nobody."
    assert "WAKELINE_RABBITMQ_MANAGEMENT_URL" in shell.fails(
        ExitCode.BAD_INPUT, "subscribers list", WAKELINE_RABBITMQ_MANAGEMENT_URL=""
    )
    assert shell.json("subscribers list") == {"subscribers": []}
