import asyncio
import contextlib
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.waiting import soon
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.optimistic_transaction import OptimisticTransaction
from wakeline_chassis.database.tables import inbox, work
from wakeline_chassis.database.transaction import Statement
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.retry import Backoff
from wakeline_chassis.service_host import cancel_all
from wakeline_chassis.work.lease import Lease, LeaseLost
from wakeline_chassis.work.poller import WorkPoller
from wakeline_chassis.work.worker import Worker

HOUR = timedelta(hours=1)


@pytest.fixture
def kind():
    return uuid.uuid4().hex


async def schedule(database, kind, *subjects, tenant="acme", delay=timedelta()):
    async with database.transaction(service_caller(tenant)) as tx:
        for subject in subjects:
            tx.schedule(kind, subject, tx.now + delay)


async def planned(database, kind):
    async with database.across_tenants() as connection:
        return (await connection.execute(work.select().where(work.c.kind == kind))).all()


async def test_work_has_one_holder_and_waits_until_it_is_due(database, kind):
    await schedule(database, kind, "now")
    await schedule(database, kind, "later", delay=HOUR)
    claims = await asyncio.gather(*(Lease.claim(database, kind, HOUR, skip=()) for _ in range(4)))
    assert [claim.subject for claim in claims if isinstance(claim, Lease)] == ["now"]


async def test_a_holder_that_was_taken_over_commits_nothing(database, kind):
    await schedule(database, kind, "contested")
    paused = await Lease.claim(database, kind, timedelta(), skip=())
    successor = await Lease.claim(database, kind, HOUR, skip=())

    with pytest.raises(LeaseLost):
        async with paused.transaction() as tx:
            await tx.insert(inbox, {"event_id": kind, "receive_time": tx.now})
    await paused.release()
    async with successor.transaction() as tx:
        assert not await tx.all(inbox.select().where(inbox.c.event_id == kind))


async def test_a_commit_of_one_statement_needs_the_lease_too(database, kind):
    async def write(tx):
        if isinstance(tx, OptimisticTransaction):
            tx.commit_once_if(Statement("SELECT NOT EXISTS (SELECT FROM inbox WHERE event_id = :id)"), id=kind)
        is_new = await tx.insert_new(inbox, {"event_id": kind, "receive_time": datetime.now(UTC)})
        return is_new, isinstance(tx, OptimisticTransaction)

    await schedule(database, kind, "contested")
    paused = await Lease.claim(database, kind, timedelta(), skip=())
    successor = await Lease.claim(database, kind, HOUR, skip=())

    with pytest.raises(LeaseLost):
        await paused.run_optimistically(write)
    assert await successor.run_optimistically(write) == (True, True)


async def test_work_scheduled_while_it_is_held_runs_again_and_failed_work_is_retried(database, kind, running):
    runs = []

    async def handle(lease):
        runs.append(lease.failures)
        if len(runs) == 1:
            await schedule(database, kind, lease.subject)
        if len(runs) == 2:
            raise KeyError

    async def done():
        return not await planned(database, kind)

    await schedule(database, kind, "again")
    async with running(Worker(database, kind, handle, slots=2, lease_seconds=30)):
        await soon(done)
    assert runs == [0, 0, 1]


async def test_one_tenant_cannot_take_every_slot_and_a_stop_hands_work_over(database, kind, running):
    holders = []

    async def hold(lease):
        holders.append(lease.tenant)
        await asyncio.Event().wait()

    await schedule(database, kind, *"abcdef", tenant="greedy")
    await schedule(database, kind, "a", tenant="quiet")
    async with running(Worker(database, kind, hold, slots=4, lease_seconds=3600)):
        await soon(lambda: "quiet" in holders)
        assert holders.count("greedy") == 2
    assert [row.lease_id for row in await planned(database, kind)] == [None] * 7


async def test_a_scarce_slot_goes_to_the_tenant_that_holds_the_fewest(database, kind, running):
    holders, finish = [], asyncio.Semaphore(0)

    async def hold(lease):
        holders.append(lease.tenant)
        await finish.acquire()

    for tenant in ("first", "second"):
        await schedule(database, kind, *"abcdef", tenant=tenant)
    async with running(Worker(database, kind, hold, slots=4, lease_seconds=3600)):
        await soon(lambda: len(holders) == 4)
        await schedule(database, kind, "a", tenant="latecomer")
        finish.release()
        await soon(lambda: len(holders) == 5)
    assert holders[-1] == "latecomer"


async def test_leases_are_renewed_together_and_a_lost_one_ends_its_handler(database, kind, running):
    active = set()

    async def hold(lease):
        active.add(lease.subject)
        try:
            await asyncio.Event().wait()
        finally:
            active.remove(lease.subject)

    await schedule(database, kind, "kept", "also kept", "withdrawn")
    async with running(Worker(database, kind, hold, slots=8, lease_seconds=4)):
        await soon(lambda: len(active) == 3)
        before = {row.subject: row for row in await planned(database, kind)}
        async with database.transaction(service_caller("acme")) as tx:
            await tx.unschedule(kind, "withdrawn")
        await soon(lambda: active == {"kept", "also kept"})
        for row in await planned(database, kind):
            assert (row.lease_id, row.lease_end_time > before[row.subject].lease_end_time) == (
                before[row.subject].lease_id,
                True,
            )


@pytest.fixture
async def other_replica(roles):
    database = Database(roles.server, roles.worker, connections=3)
    yield database
    await database.close()


def set_intervals(monkeypatch, *, poll, retry):
    monkeypatch.setattr("wakeline_chassis.work.poller.POLL_SECONDS", poll)
    monkeypatch.setattr("wakeline_chassis.work.poller.OUTAGE", Backoff(first=retry, longest=retry))


def replica(database, roles, kind, handle):
    poller, worker = WorkPoller(database, roles.worker), Worker(database, kind, handle, slots=2, lease_seconds=3600)
    worker.attach_poller(poller)
    return poller, worker


async def test_a_full_replica_notifies_another_at_once(database, other_replica, roles, kind, running, monkeypatch):
    set_intervals(monkeypatch, poll=3600, retry=3600)
    held = set()

    async def hold(lease):
        held.add((lease.database, lease.subject))
        await asyncio.Event().wait()

    async def pass_over(lease):
        held.add((lease.database, lease.subject))

    await schedule(database, kind, "first")
    async with running(*replica(database, roles, kind, hold)):
        await soon(lambda: held)
        async with running(*replica(other_replica, roles, kind, pass_over)):
            # The other replica may find the first job by its poll at startup, but the rest only when notified.
            for subject in "abc":
                await schedule(database, kind, subject)
                await soon(lambda subject=subject: (other_replica, subject) in held)


@pytest.mark.parametrize("can_poll", [True, False])
async def test_work_and_events_left_by_a_dead_replica_are_found(
    database, other_replica, roles, kind, running, monkeypatch, can_poll
):
    set_intervals(monkeypatch, poll=0.05, retry=3600 if can_poll else 0.05)
    if not can_poll:
        roles = roles._replace(worker=f"{roles.worker}_missing")
    handled = []

    async def handle(lease):
        handled.append(lease.subject)

    async with running(*replica(database, roles, kind, handle)):
        for subject in "abc":
            await schedule(other_replica, kind, subject)
            await soon(lambda subject=subject: subject in handled)
        async with other_replica.transaction(service_caller("acme")) as tx:
            tx.emit(RunRecorded())
        await asyncio.wait_for(database.outbox_filled.wait(), 30)


async def test_a_stop_ends_an_actor_that_swallows_its_first_cancellation():
    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    actor = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await cancel_all([actor])
    assert actor.cancelled()
