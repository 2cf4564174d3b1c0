"""A tenant that sends too much is refused at once, uses bounded memory, and does not block other tenants."""

import asyncio
import time

import grpc
import pytest

from tests.robustness.endpoint_catalog import (
    CONSOLE,
    GRPC_ENDPOINTS,
    HISTORY,
    HTTP_ENDPOINTS,
    TenantCredentials,
    bearer,
    refusal,
)
from tests.robustness.service_memory_limit import MIB, capped
from tests.support.tenant import Tenant
from tests.support.waiting import soon
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.service_pb2_grpc import SessionHistoryServiceStub
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline.tenants.v1.service_pb2_grpc import TenantSettingsServiceStub
from wakeline_chassis.services import SERVICES

LIMIT, OFFERED = 50, 500
IN_FLIGHT = 256
APPEND = "/wakeline.history.v1.SessionHistoryService/AppendEntries"


@pytest.fixture(scope="module")
def noisy(platform, shared_sandbox, status):
    with Tenant(platform, shared_sandbox) as tenant:
        noisy = TenantCredentials(tenant, status)
        for service in SERVICES:
            with grpc.insecure_channel(status.services[service].grpc) as channel:
                limit = UpdateTenantSettingsRequest(calls_per_second=LIMIT)
                TenantSettingsServiceStub(channel).UpdateTenantSettings(limit, metadata=list(bearer(noisy).items()))
        yield noisy


def answered(calls):
    return [call.result() for call in calls if call.done()]


@pytest.mark.parametrize("endpoint", [*GRPC_ENDPOINTS, *HTTP_ENDPOINTS, CONSOLE], ids=str)
async def test_a_tenant_over_its_rate_is_refused_at_once_while_others_are_served(
    endpoint, noisy, caller, status, stalled
):
    async def is_served():
        return (await endpoint.call(noisy, channel)).served

    async with grpc.aio.insecure_channel(status.services[endpoint.service].grpc) as channel:
        await soon(is_served)
        with capped(status.services[endpoint.front_service].pid, 64):
            async with stalled(endpoint.service, endpoint.table):
                began, flood, others = time.monotonic(), [], []
                for number in range(OFFERED):
                    flood.append(asyncio.create_task(endpoint.call(noisy, channel)))
                    if number % 100 == 99:
                        others.append(asyncio.create_task(endpoint.call(caller, channel)))
                    await asyncio.sleep(began + number / OFFERED - time.monotonic())
                # However slow the machine, no more than this can be waiting.
                await soon(lambda: len(answered(flood)) >= OFFERED - IN_FLIGHT)
                prompt = answered(flood)
            answers = await asyncio.gather(*flood)
            seconds = time.monotonic() - began
            assert [answer for answer in await asyncio.gather(*others) if not answer.served] == []

    assert not any(answer.served for answer in prompt), "the endpoint does not use that table"
    assert any(f"{LIMIT} calls a second" in answer.text for answer in prompt)
    assert [answer for answer in answers if not (answer.served or answer.retry_after)] == []
    assert 0 < sum(answer.served for answer in answers) <= LIMIT * (1 + seconds)


def append(session_id, entry_id, size):
    entry = {"entry_id": entry_id, "kind": "ENTRY_KIND_USER", "parts": [{"text": "a" * size}]}
    return pb.AppendEntriesRequest(session_id=session_id, entries=[entry])


async def test_large_requests_at_once_hold_bounded_memory_and_keep_no_small_one_out(caller, noisy, status, stalled):
    service, large = status.services["session-history"], append("missing", "e", 32 * MIB).SerializeToString()

    async def offer(headers):
        with pytest.raises(grpc.RpcError) as caught:
            await channel.unary_unary(APPEND)(large, metadata=list(headers.items()), timeout=200)
        return refusal(caught.value)

    async with grpc.aio.insecure_channel(service.grpc) as channel:
        with capped(service.pid, 32):
            strangers = await asyncio.gather(*(offer({}) for _ in range(8)))
        with capped(service.pid, 600):
            async with stalled("session-history", "sessions"):
                flood = [asyncio.create_task(offer(bearer(caller))) for _ in range(20)]
                # Three fit in the tenant's 128 MiB.
                await soon(lambda: len(answered(flood)) >= 17, timeout=120)
                refused = answered(flood)
                others = [HISTORY.call(caller, channel), offer(bearer(noisy))]
                others = [asyncio.create_task(each) for each in others]
            small, neighbours, *_ = await asyncio.gather(*others, *flood)

    assert all(answer.text.startswith("UNAUTHENTICATED") for answer in strangers)
    assert sum("bytes in flight" in answer.text and answer.retry_after > 0 for answer in refused) >= 17
    assert small.served
    assert neighbours.text.startswith("NOT_FOUND")


async def test_large_renderings_that_nobody_reads_hold_bounded_memory(caller, status):
    service, history = status.services["session-history"], caller.tenant.operator.history
    history.CreateSession(pb.CreateSessionRequest(session_id="large"))
    for name in "abc":
        history.AppendEntries(append("large", name, 7 * MIB))
    request = pb.RenderContextRequest(session_id="large", format="CONTEXT_FORMAT_CHAT_COMPLETIONS")

    async def begins():
        streams.append(SessionHistoryServiceStub(channel).RenderContext(request, metadata=[*bearer(caller).items()]))
        try:
            return bool(await streams[-1].read())
        except grpc.RpcError as error:
            assert "bytes in flight" in refusal(error).text  # noqa: PT017
            return False

    streams = []
    async with grpc.aio.insecure_channel(service.grpc, [("grpc.http2.bdp_probe", 0)]) as channel:
        with capped(service.pid, 500):
            # Six fit in the tenant's 128 MiB.
            assert [await begins() for _ in range(40)] == [True] * 6 + [False] * 34
        streams[0].cancel()
        await soon(begins)
