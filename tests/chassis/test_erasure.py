"""The erasure logic that all services share, tested on a schema with no service running."""

import uuid
from datetime import UTC, datetime

import pytest
from google.protobuf import descriptor_pool

from tests.support.sql import sql
from wakeline.erasure.v1 import service_pb2 as pb
from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline_chassis.database.erasure_tombstones import Tombstone
from wakeline_chassis.database.tables import outbox
from wakeline_chassis.erasure import batches, servicer
from wakeline_chassis.erasure.hooks import ErasureHooks
from wakeline_chassis.erasure.servicer import ErasureExists, ErasureIncomplete, ErasureServicer
from wakeline_chassis.events.catalog import event_types
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.identity.erasure_subject import ErasureUnderWay, subject_of
from wakeline_runtime.workspaces.erase_from_disk import apply_erasures
from wakeline_runtime.workspaces.folders import Workspaces
from wakeline_trajectory.store.tables import erased_sessions, metadata
from wakeline_trajectory.usecases.erasure import erase_user


@pytest.fixture
def operator():
    return Caller(uuid.uuid4().hex, Role.OPERATOR, "admin")


@pytest.fixture
def erase(database, operator):
    async def erase(goal=pb.STAGE_FINISHED, *, eraser=erase_user, **subject):
        request = pb.EraseRequest(erasure_id="first", goal=goal, **(subject or {"user": "author"}))
        return await ErasureServicer(database, ErasureHooks(metadata, eraser)).Erase(request, operator)

    return erase


async def fill(tx, count):
    await tx.insert(erased_sessions, *({"session_id": str(n), "owner": "author"} for n in range(count)))


def test_every_event_that_has_a_users_data_names_its_owner():
    # Two are about the whole tenant. The third has only ids, and an erasure must not drop it.
    ownerless = {"RetentionHoldsRequested", "SpendThresholdCrossed", "RunsDeleted"}
    for event_type in (each for each in event_types() if each.name not in ownerless):
        fields = descriptor_pool.Default().FindMessageTypeByName(event_type.full_name).fields_by_name
        assert "owner" in (fields["run"].message_type.fields_by_name if "run" in fields else fields), event_type.name


@pytest.mark.parametrize("whole", [False, True])
async def test_erasure_runs_in_bounded_batches_and_a_repeat_removes_nothing(
    database, operator, erase, monkeypatch, whole
):
    monkeypatch.setattr(servicer, "_CALL_SECONDS", 0)
    subject = {"tenant": operator.tenant} if whole else {"user": "author"}
    async with database.transaction(operator) as tx:
        await fill(tx, 2 * batches.ROWS + 7)
    responses = [await erase(**subject) for _ in range(4)]
    assert [each.rows for each in responses] == [batches.ROWS, batches.ROWS, 7, 0]
    assert [each.stage for each in responses] == [pb.STAGE_CLOSED] * 3 + [pb.STAGE_FINISHED]

    async with database.transaction(operator) as tx:
        await fill(tx, 1)
    assert (await erase(**subject)).rows == 0
    with pytest.raises(ErasureExists):
        await erase(user="colleague")


async def test_erasure_waits_for_a_write_that_began_before_it(database, operator, erase, monkeypatch):
    monkeypatch.setattr(servicer, "_BARRIER_TIMEOUT_SECONDS", 0)
    async with database.transaction(operator) as tx:
        await fill(tx, 1)
        early = await erase()
    assert (early.stage, early.waiting_for) == (pb.STAGE_CLOSED, "a long transaction to end")
    assert (await erase()).rows == 1


async def test_a_tenant_being_erased_cannot_open_a_transaction(database, operator, erase):
    await erase(pb.STAGE_CLOSED, tenant=operator.tenant)
    with pytest.raises(ErasureUnderWay):
        async with database.transaction(operator):
            pass


async def test_only_the_users_events_leave_the_outbox(database, operator, erase, roles):
    kept = SessionDeleted(session_id="author", owner="colleague")
    async with database.transaction(operator) as tx:
        for event in (kept, SessionDeleted(session_id="s", owner="author"), RunRecorded(run={"owner": "author"})):
            tx.emit(event)
    await erase()
    left = sql(roles.server, f"SELECT payload FROM {outbox.name}", tenant=operator.tenant)
    assert [payload for (payload,) in left] == [kept.SerializeToString()]


async def test_a_table_that_a_service_forgot_is_not_called_empty(database, operator, erase):
    async def forgetful(tx, user):
        return 0

    async with database.transaction(operator) as tx:
        await fill(tx, 1)
    with pytest.raises(ErasureIncomplete, match="erased_sessions"):
        await erase(eraser=forgetful)


@pytest.mark.parametrize(("user", "left"), [("author", [False, True, True]), ("", [False, False, True])])
async def test_a_replica_with_its_own_disk_applies_an_erasure_once(tmp_path, user, left):
    workspaces, owners = Workspaces(tmp_path), [("acme", "author"), ("acme", "colleague"), ("other", "author")]
    folders = [await workspaces.owned(*owner, "notes", create=True) for owner in owners]
    erasure = Tombstone(subject_of(user), "first", datetime.now(UTC))
    await apply_erasures(tmp_path, "acme", [erasure])
    assert [folder.exists() for folder in folders] == left
    returned = await workspaces.owned("acme", "author", "notes", create=True)
    await apply_erasures(tmp_path, "acme", [erasure])
    assert returned.exists()
