"""The gRPC interceptor's checks, limits and error handling, on a real socket with a fake servicer."""

import asyncio
import gc
import json
from contextlib import asynccontextmanager

import grpc
import pytest
import structlog
from google.protobuf import descriptor_pb2, descriptor_pool
from prometheus_client import REGISTRY

import wakeline
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline_chassis.call_admission import Admission
from wakeline_chassis.errors import InvalidArgument, StartupError
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.identity.verifier import bearer_token
from wakeline_chassis.rpc.interceptor import Interceptor
from wakeline_chassis.telemetry import calls, logs

SERVICE = pb.DESCRIPTOR.services_by_name["RuntimeService"]
REQUEST = pb.GetExecutionRequest(execution_id="e")


async def tenant_named_by_token(headers):
    return Caller(bearer_token(headers), Role.OPERATOR)


def interceptor(rate=1000, tenant_concurrency=10):
    return Interceptor(
        tenant_named_by_token, Admission(tenant_rate=rate, tenant_concurrency=tenant_concurrency, concurrency=100)
    )


class Servicer:
    def __init__(self, handle):
        self._handle = handle

    def __getattr__(self, _):
        return self._handle


async def answer(*_):
    return pb.GetExecutionResponse()


@asynccontextmanager
async def serving(handle, **limits):
    server = grpc.aio.server(handlers=[interceptor(**limits).handlers(SERVICE, Servicer(handle))])
    addresses = {"runtime": f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"}
    await server.start()
    try:
        async with (
            wakeline.AsyncClient(token="busy", addresses=addresses, limit_wait=0) as busy,
            wakeline.AsyncClient(token="quiet", addresses=addresses) as quiet,
        ):
            yield busy.runtime, quiet.runtime
    finally:
        await server.stop(None)


def test_a_method_that_declares_no_roles_stops_the_service_from_starting():
    file = descriptor_pb2.FileDescriptorProto(name="open.proto", package="open", message_type=[{"name": "Empty"}])
    file.service.add(name="Open", method=[{"name": "Anyone", "input_type": "Empty", "output_type": "Empty"}])
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    with pytest.raises(StartupError, match=r"open\.Open\.Anyone does not declare"):
        interceptor().handlers(pool.FindServiceByName("open.Open"), Servicer(answer))


def test_a_method_that_is_not_implemented_stops_the_service_from_starting():
    with pytest.raises(StartupError, match="not implemented"):
        interceptor().handlers(SERVICE, object())


async def test_a_bug_gives_an_id_and_its_text_reaches_neither_the_caller_nor_the_log(capsys, monkeypatch):
    async def crash(*_):
        raise KeyError("a user's " + "words")

    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    logs.configure("test", "info")
    try:
        async with serving(crash) as (runtime, _):
            with pytest.raises(wakeline.WakelineError) as caught:
                await runtime.GetExecution(REQUEST)
    finally:
        structlog.reset_defaults()

    (line,) = [line for line in capsys.readouterr().err.splitlines() if "unexpected_error" in line]
    assert caught.value.code == grpc.StatusCode.INTERNAL
    assert caught.value.message == f"Internal error {json.loads(line)['error_id']}."
    assert json.loads(line)["exceptions"][0]["type"] == "KeyError"
    assert "words" not in line


async def test_a_long_refusal_still_fits_in_the_trailers():
    async def refuse(*_):
        raise InvalidArgument({f"field{number}": "🙂" * 2000 for number in range(20)})

    async with serving(refuse) as (runtime, _):
        with pytest.raises(wakeline.InvalidArgument) as caught:
            await runtime.GetExecution(REQUEST)
    assert set(caught.value.fields["field0"]) == {"🙂"}


async def test_a_tenant_over_its_rate_is_told_when_to_retry_and_others_are_served():
    async with serving(answer, rate=0.01) as (busy, quiet):
        await busy.GetExecution(REQUEST)
        with pytest.raises(wakeline.ResourceExhausted, match=r"0\.01 calls a second") as caught:
            await busy.GetExecution(REQUEST)
        assert 0 < caught.value.retry_after <= 100
        await quiet.GetExecution(REQUEST)


async def test_a_flood_is_counted_whole_and_logged_once(monkeypatch):
    monkeypatch.setattr(calls, "_overload_logged_at", {})
    monkeypatch.setattr(calls, "_OVERLOAD_LOG_SECONDS", 3600)
    labels = {"method": SERVICE.methods_by_name["GetExecution"].full_name, "status": "RESOURCE_EXHAUSTED"}
    before = REGISTRY.get_sample_value("wakeline_calls_total", labels) or 0
    async with serving(answer, rate=0.01) as (busy, _):
        with structlog.testing.capture_logs() as lines:
            await asyncio.gather(*(busy.GetExecution(REQUEST) for _ in range(6)), return_exceptions=True)
    assert [line["reason"] for line in lines] == ["OVERLOADED"]
    assert REGISTRY.get_sample_value("wakeline_calls_total", labels) == before + 5


async def test_refused_calls_do_not_wait_for_the_garbage_collector():
    def kept():
        return sum(type(each) is grpc.aio.AbortError for each in gc.get_objects(generation=0))

    async with serving(answer, rate=0.01) as (busy, _):
        gc.disable()
        try:
            before = kept()
            for _ in range(20):
                await asyncio.gather(busy.GetExecution(REQUEST), return_exceptions=True)
            # The server may not have finished with the last few.
            assert kept() - before < 10
        finally:
            gc.enable()


async def test_a_caller_that_disconnects_frees_its_slot():
    entered, left = asyncio.Event(), asyncio.Event()

    async def hang(_, caller):
        if not entered.is_set():
            entered.set()
            try:
                await asyncio.Event().wait()
            finally:
                left.set()
        return pb.GetExecutionResponse()

    async with serving(hang, tenant_concurrency=1) as (busy, quiet):
        hanging = asyncio.create_task(busy.GetExecution(REQUEST))
        await entered.wait()
        with pytest.raises(wakeline.ResourceExhausted, match="in flight"):
            await busy.GetExecution(REQUEST)
        await quiet.GetExecution(REQUEST)
        hanging.cancel()
        await left.wait()
        await busy.GetExecution(REQUEST)
