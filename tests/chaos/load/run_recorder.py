"""Reports the runs of an agent of its own, in parts and out of order: by `RecordRuns`, and by OTLP."""

import asyncio
from contextlib import suppress

import grpc
import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from tests.chaos.load.retrying_client import CALL_SECONDS, RETRY_SECONDS
from tests.support import trace_builders
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest
from wakeline_chassis.services import TRAJECTORY

_TIME = {"seconds": trace_builders.SECONDS}
_FINISHED = {"sequence": 1, "kind": "CALL_EVENT_KIND_CALL_FINISHED", "time": _TIME, "dispatched": True}
_RETRIED_CODES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_RETRIED_STATUSES = (429, 502, 503, 504)


async def report_a_run(me):
    calls = [{"input": me.rng.randint(1, 9000), "output": me.rng.randint(1, 900)} for _ in range(me.rng.randint(1, 4))]
    # In turn, so that even a short run uses every endpoint.
    export = (None, _over_http, _over_grpc)[me.rounds % 3]
    run_id, send, parts = _as_spans(me, calls, export) if export else _as_records(me, calls)
    for part, facts in me.rng.sample(parts, len(parts)):
        await send(part)
        me.note("reported", run_id=run_id, **facts)
        await me.think(0.5)
    me.made("run", run_id)


def _as_records(me, calls):
    run_id = me.new_id()
    end = RunRecord(run_id=run_id, end_time=_TIME, termination="TERMINATION_COMPLETED", step_total=len(calls))
    parts = [(end, {"step_id": None, "usage": {}})]
    for number, usage in enumerate(calls):
        name = f"call-{number}"
        counts = {kind: {"value": value, "known": True, "complete": True} for kind, value in usage.items()}
        finished = {**_FINISHED, "usage": counts}
        step = {"step_id": name, "kind": "STEP_KIND_MODEL_CALL", "start_time": _TIME, "call_id": name}
        part = RunRecord(run_id=run_id, steps=[step], calls=[{"call_id": name, "events": [finished]}])
        parts.append((part, {"step_id": name, "usage": usage}))
    return run_id, lambda part: me.ask("trajectory.RecordRuns", RecordRunsRequest(runs=[part])), parts


def _as_spans(me, calls, export):
    trace = trace_builders.Trace()
    trace.id = me.rng.randbytes(16).hex()
    parts = [(trace.agent(1), {"step_id": trace_builders.step_id(1), "usage": {}})]
    for number, usage in enumerate(calls, start=2):
        parts.append((trace.chat(number, 1, **usage), {"step_id": trace_builders.step_id(number), "usage": usage}))

    async def send(span):
        while not await export(me, trace_builders.request(span)):  # noqa: ASYNC110
            await asyncio.sleep(RETRY_SECONDS)

    return trace.id, send, parts


async def _over_grpc(me, request):
    metadata = [("authorization", f"Bearer {me.token}")]
    try:
        await TraceServiceStub(me.crowd.otlp_channel).Export(request, metadata=metadata, timeout=CALL_SECONDS)
    except grpc.RpcError as error:
        if error.code() not in _RETRIED_CODES:
            raise
        return False
    return True


async def _over_http(me, request):
    url = f"http://{me.crowd.cluster.http(TRAJECTORY)}/v1/traces"
    headers = {"authorization": f"Bearer {me.token}", "content-type": "application/x-protobuf"}
    with suppress(httpx.TransportError):
        answer = await me.crowd.http.post(url, content=request.SerializeToString(), headers=headers)
        return answer.status_code not in _RETRIED_STATUSES and answer.raise_for_status()
    return False
