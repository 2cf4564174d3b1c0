"""The list of runs, and one run at a glance."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from starlette.responses import Response

from wakeline.publisher.v1.service_pb2 import GetPublicationRequest, GetPublicationResponse
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, Run
from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_ASSESSMENT
from wakeline.type.v1.termination_pb2 import Termination
from wakeline_console.views import findings, formats, links, waterfall
from wakeline_console.web.routing import page
from wakeline_console.web.request_context import Visit

_RUNS_AT_ONCE = 50
_STEPS_AT_ONCE = 200
_CHILDREN_SHOWN = 20
_RUNNING = "running"


@dataclass(frozen=True, slots=True)
class Steps:
    """One part of a waterfall."""

    rows: list[waterfall.Row]
    scale: waterfall.Scale
    next_address: str


async def listing(visit: Visit) -> Response:
    request = pb.ListRunsRequest(
        page_size=_RUNS_AT_ONCE,
        page_token=visit.query("page"),
        agent_id=visit.query("agent"),
        model=visit.query("model"),
        owner=visit.query("user"),
        pull_request=visit.query("pull_request"),
        session_id=visit.query("session"),
        execution_id=visit.query("execution"),
        task_id=visit.query("task"),
        parent_run_id=visit.query("parent"),
        labels=visit.label(),
    )
    if visit.query("status"):
        request.termination = visit.choice("status", Termination, zero=_RUNNING)
    if first := visit.day("from"):
        request.start_time.FromDatetime(_midnight(first))
    if last := visit.day("to"):
        request.end_time.FromDatetime(_midnight(last + timedelta(days=1)))
    listed = await visit.client.trajectory.ListRuns(request)
    return await visit.show("runs.html", listed=listed, statuses=[_RUNNING, *formats.words(Termination)])


async def overview(visit: Visit) -> Response:
    trajectory, run = visit.client.trajectory, await named_run(visit)
    if visit.part:
        return await visit.show("run.html", run=run, steps=await steps_of(visit, run))
    steps, children, review = await asyncio.gather(
        steps_of(visit, run),
        trajectory.ListRuns(pb.ListRunsRequest(parent_run_id=run.run_id, page_size=_CHILDREN_SHOWN)),
        visit.optional("its review", _review_of(visit, run)),
    )
    family = None
    if children.runs:
        whole = pb.SummarizeUsageRequest(run_id=run.run_id, include_descendants=True)
        family = await visit.optional("the total with its child runs", trajectory.SummarizeUsage(whole))
    found = findings.by_severity(review) if review else []
    return await visit.show(
        "run.html", run=run, steps=steps, children=children, family=family, review=review, findings=found
    )


async def named_run(visit: Visit) -> Run:
    return (await visit.client.trajectory.GetRun(pb.GetRunRequest(run_id=visit.id("run")))).run


async def steps_of(visit: Visit, run: Run) -> Steps:
    trajectory = visit.client.trajectory
    listed, first, last = await asyncio.gather(
        trajectory.ListSteps(
            pb.ListStepsRequest(run_id=run.run_id, page_size=_STEPS_AT_ONCE, page_token=visit.query("steps"))
        ),
        trajectory.ListSteps(pb.ListStepsRequest(run_id=run.run_id, page_size=1)),
        trajectory.ListSteps(pb.ListStepsRequest(run_id=run.run_id, page_size=1, newest_first=True)),
    )
    call_ids = {step.call_id for step in listed.steps if step.kind == STEP_KIND_MODEL_CALL}
    scale = waterfall.Scale.of(run, [*first.steps, *last.steps])
    rows = waterfall.rows(listed.steps, await calls_of(visit, run, call_ids), scale)
    token = listed.next_page_token
    return Steps(rows, scale, links.to("runs", run.run_id, steps=token) if token else "")


async def calls_of(visit: Visit, run: Run, call_ids: set[str]) -> dict[str, ModelCall]:
    request = pb.ListObservationsRequest(run_id=run.run_id, call_ids=call_ids - {""}, page_size=len(call_ids))
    calls: dict[str, ModelCall] = {}
    while request.call_ids:
        listed = await visit.client.trajectory.ListObservations(request)
        calls |= {call.call_id: call for call in listed.calls}
        request.page_token = listed.next_page_token
        if not request.page_token:
            break
    return calls


async def _review_of(visit: Visit, run: Run) -> GetPublicationResponse | None:
    for receipt in run.receipts:
        if receipt.kind == PUBLICATION_KIND_ASSESSMENT:
            request = GetPublicationRequest(publication_id=receipt.publication_id)
            return await visit.client.publisher.GetPublication(request)
    return None


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


ROUTES = [page("/runs", listing), page("/runs/{run}", overview)]
