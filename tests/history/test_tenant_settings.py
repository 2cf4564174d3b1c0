"""Each tenant can have its own rate limit and retention period."""

from datetime import timedelta

import pytest

import wakeline
from tests.support.cli_runner import Shell
from tests.support.entry_builders import CHAT, user
from tests.support.waiting import eventually
from wakeline.history.v1.service_pb2 import BatchAppendEntriesRequest, GetSessionRequest, RenderContextRequest
from wakeline.runtime.v1.service_pb2 import LaunchRequest
from wakeline.tenants.v1.service_pb2 import GetTenantSettingsRequest, UpdateTenantSettingsRequest
from wakeline_chassis.services import SERVICES


def update(client, service="session-history", **fields):
    return client.tenant_settings(service).UpdateTenantSettings(UpdateTenantSettingsRequest(**fields)).settings


@pytest.mark.parametrize("service", SERVICES)
def test_every_service_enforces_a_tenants_own_rate(tenant, service):
    stub = tenant.operator.tenant_settings(service)
    assert not stub.GetTenantSettings(GetTenantSettingsRequest()).settings.HasField("retention")
    update(tenant.operator, service, calls_per_second=1)
    with pytest.raises(wakeline.ResourceExhausted, match="1 calls a second"):
        [stub.GetTenantSettings(GetTenantSettingsRequest()) for _ in range(50)]


async def test_calls_and_streams_wait_for_the_rate_limit(platform, tenant, history):
    history.append(user("a"))
    update(tenant.operator, calls_per_second=5)
    options = {"home": platform.home, "token": tenant.token("author")}
    get, render = GetSessionRequest(session_id="s"), RenderContextRequest(session_id="s", format=CHAT)
    with wakeline.Client(**options) as client:
        for _ in range(5):
            assert client.history.GetSession(get).session.head_position == 1
            assert len(list(client.history.RenderContext(render))) == 1
    async with wakeline.AsyncClient(**options) as client:
        for _ in range(3):
            assert (await client.history.GetSession(get)).session.head_position == 1
            assert len([each async for each in client.history.RenderContext(render)]) == 1


@pytest.mark.slow
def test_review_and_why_finish_under_the_rate_limit(tenant):
    pull = tenant.connect().open(deliver=False)
    shell = Shell.of(tenant)
    shell("tenants set --calls-per-second 2")
    shell("review", pull.html_url)
    assert len(tenant.sandbox.published(pull).reviews) == 1
    (run,) = shell.json("runs list")["runs"]
    assert "submit_review" in shell("why", run["run_id"][:8])


def test_another_replica_applies_the_new_limit(tenant, history, replica):
    def is_limited():
        try:
            replica.get()
        except wakeline.ResourceExhausted:
            return True
        return False

    assert not is_limited()
    update(tenant.operator, calls_per_second=1)
    eventually(is_limited)


def test_a_batch_is_no_way_around_the_limit(tenant, history):
    update(tenant.operator, calls_per_second=2)
    patient = tenant.client(tenant.token("author"), limit_wait=60)
    batch = BatchAppendEntriesRequest(requests=[{"session_id": "s", "entries": [user("x")]} for _ in range(64)])
    assert all(outcome.HasField("response") for outcome in history.stub.BatchAppendEntries(batch).outcomes)
    # The client would wait, but not past the call's deadline.
    with pytest.raises(wakeline.ResourceExhausted) as refusal:
        patient.history.GetSession(GetSessionRequest(session_id="s"), timeout=5)
    assert refusal.value.retry_after > 10


def test_a_launch_passes_on_the_limit_that_it_meets_in_session_history(tenant, history):
    update(tenant.operator, calls_per_second=2)
    batch = BatchAppendEntriesRequest(requests=[{"session_id": "s", "entries": [user("x")]} for _ in range(64)])
    history.stub.BatchAppendEntries(batch)
    with pytest.raises(wakeline.ResourceExhausted, match="2 calls a second") as refusal:
        history.client.runtime.Launch(LaunchRequest(execution_id="e", profile="reviewer", session_id="s"))
    assert refusal.value.retry_after > 10


def test_only_the_platform_goes_above_the_deployments_limit(tenant, platform):
    with pytest.raises(wakeline.PermissionDenied, match="2000"):
        update(tenant.operator, calls_per_second=2001)
    update(tenant.client(platform.token(role="platform"), tenant=tenant.name), calls_per_second=5000)
    assert update(tenant.operator, retention=timedelta(days=1)).calls_per_second == 5000


def test_stored_settings_are_read_back(tenant):
    stored = update(tenant.operator, retention=timedelta(days=1))
    stub = tenant.operator.tenant_settings("session-history")
    assert stub.GetTenantSettings(GetTenantSettingsRequest()).settings == stored


def test_an_update_honours_the_etag_and_can_be_repeated(tenant):
    etag = update(tenant.operator).etag
    first = update(tenant.operator, calls_per_second=900, etag=etag)
    assert update(tenant.operator, calls_per_second=900, etag=etag) == first
    with pytest.raises(wakeline.Aborted):
        update(tenant.operator, calls_per_second=800, etag=etag)


def test_a_retention_that_would_not_be_kept_is_refused(tenant):
    with pytest.raises(wakeline.FailedPrecondition):
        update(tenant.operator, "github-publisher", retention=timedelta(days=1))
    with pytest.raises(wakeline.InvalidArgument, match="100 years"):
        update(tenant.operator, retention=timedelta(days=40_000))
