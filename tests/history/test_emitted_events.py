"""The events that session history emits, and how the runtime reacts to a deleted session."""

import asyncio

import aio_pika

from tests.support.entry_builders import History, user
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.history.v1.events_pb2 import EntriesAppended, SessionDeleted, SessionForked
from wakeline.runtime.v1.execution_pb2 import EXECUTION_STATUS_COMPLETED, EXECUTION_STATUS_STOPPED
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline_chassis.events.broker import declare_exchange
from wakeline_sandbox.client import Effect, Fault


async def test_forks_and_deletions_are_announced_and_appends_only_where_that_is_on(servers, tenant, history, replica):
    async with await aio_pika.connect(servers.rabbitmq_url) as connection:
        channel = await connection.channel()
        queue = await channel.declare_queue(exclusive=True)
        await queue.bind(await declare_exchange(channel), "wakeline.history.v1.*")
        history.append(user("unannounced"))
        at = replica.append(user("a", entry_id="a")).checkpoint_id
        history.fork("f")
        created = history.get().create_time
        history.delete()

        seen = {}
        async with asyncio.timeout(30), queue.iterator(no_ack=True) as messages:
            async for message in messages:
                if message.headers["cloudEvents_tenant"] == tenant.name:
                    seen.setdefault(message.routing_key.rpartition(".")[2], message.body)
                if len(seen) == 3:
                    break
    deleted = SessionDeleted(session_id="s", owner="author", create_time=created, by_member=True)
    assert SessionDeleted.FromString(seen["SessionDeleted"]) == deleted
    forked, appended = (
        SessionForked.FromString(seen["SessionForked"]),
        EntriesAppended.FromString(seen["EntriesAppended"]),
    )
    assert (forked.session_id, forked.source_session_id, forked.checkpoint_id) == ("f", "s", at)
    assert (appended.first_position, appended.last_position, appended.checkpoint_id) == (2, 2, at)


async def test_an_append_to_a_replays_session_names_the_replay(servers, tenant, platform, replica):
    service = History(tenant.client(platform.token(role="platform")).acting_for(tenant.name))
    service.create("again", owner="author", labels={"wakeline.replay": "first"})
    async with await aio_pika.connect(servers.rabbitmq_url) as connection:
        channel = await connection.channel()
        queue = await channel.declare_queue(exclusive=True)
        await queue.bind(await declare_exchange(channel), EntriesAppended.DESCRIPTOR.full_name)
        replica.append(user("a"), to="again")
        async with asyncio.timeout(30), queue.iterator(no_ack=True) as messages:
            message = await anext(m async for m in messages if m.headers["cloudEvents_tenant"] == tenant.name)
    assert EntriesAppended.FromString(message.body).replay_id == "first"


def texts(admin_url, tenant):
    """Returns the texts from every place where the runtime stores a prompt or an agent's output."""
    places = {"inputs": "entry", "runs": "pending", "events": "whole"}
    query = " UNION ALL ".join(
        f"SELECT {name} FROM runtime.{table} WHERE tenant_id = $1" for table, name in places.items()
    )
    return [text for (text,) in sql(admin_url, query, tenant.name) if text]


def test_a_deletion_erases_a_finished_executions_prompt_and_answer(tenant, admin_url):
    task = tenant.completed(tenant.connect().open())
    execution = tenant.execution(task)
    assert execution.last_answer
    assert any(b"Review pull request" in text for text in texts(admin_url, tenant))
    History(tenant.member()).delete(execution.session_id)
    eventually(lambda: texts(admin_url, tenant) == [])
    assert (tenant.execution(task).last_answer, tenant.execution(task).status) == ("", EXECUTION_STATUS_COMPLETED)


def test_a_deletion_stops_an_execution_that_is_at_work(tenant, admin_url):
    tenant.sandbox.inject(Fault("POST", "/chat/completions", Effect.HOLD, skip=1))
    task = tenant.task(tenant.connect().open())
    tenant.sandbox.wait_until_held()
    (running,) = tenant.operator.runtime.ListExecutions(ListExecutionsRequest()).executions
    History(tenant.member()).delete(running.session_id)
    stopped = tenant.execution(task)
    assert (stopped.status, stopped.error.reason) == (EXECUTION_STATUS_STOPPED, "SESSION_DELETED")

    tenant.sandbox.release()
    eventually(lambda: not sql(admin_url, "SELECT FROM runtime.work WHERE tenant_id = $1", tenant.name))
    assert tenant.execution(task) == stopped
    assert texts(admin_url, tenant) == []
