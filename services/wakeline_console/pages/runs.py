"""The pages that list runs, and show one run with its findings and a waterfall of its steps."""

import asyncio
from dataclasses import dataclass

from starlette.responses import Response

from wakeline import _imported_runs
from wakeline.history.v1.service_pb2 import ListRunEntriesRequest
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, Run
from wakeline_console.pages import run_filters
from wakeline_console.pages.feedback import load_panel
from wakeline_console.pages.regression_sets import sets_of_run
from wakeline_console.views import findings, links, waterfall
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page

_RUNS_AT_ONCE = 50
_STEPS_AT_ONCE = 200
_CHILDREN_SHOWN = 20
_SESSIONS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Steps:
    """One page of a run's waterfall."""

    rows: list[waterfall.Row]
    scale: waterfall.Scale
    next_address: str


async def listing(ctx: RequestContext) -> Response:
    request = run_filters.request_from(ctx)
    is_filtered = bool(request.ListFields())
    request.page_size, request.page_token = _RUNS_AT_ONCE, ctx.query("page")
    listed = await ctx.client.trajectory.ListRuns(request)
    replay_address = links.with_query("/replay", {**ctx.request.query_params, "page": ""}) if is_filtered else ""
    return await ctx.render_page(
        "runs.html", listed=listed, statuses=run_filters.STATUSES, replay_address=replay_address
    )


async def overview(ctx: RequestContext) -> Response:
    if ctx.part:
        run = await get_run(ctx)
        return await ctx.render_page("run.html", run=run, steps=await load_waterfall(ctx, run))
    explained = await ctx.explain.run(ctx.path_id("run"), steps=False)
    ctx.note_unavailable(
        explained.unavailable, review="its review", error="the cause of its end", total="the total with its child runs"
    )
    run, review = explained.run, explained.review
    found = findings.by_severity(review) if review else []
    request = ListRunEntriesRequest(run_id=run.run_id, page_size=_SESSIONS_SHOWN)
    # A run of the runtime reaches its entries through its steps.
    written = (
        None if run.execution_id else await ctx.optional("its entries", ctx.client.history.ListRunEntries(request))
    )
    return await ctx.render_page(
        "run.html",
        run=run,
        steps=await load_waterfall(ctx, run),
        children=explained.children[:_CHILDREN_SHOWN],
        has_more_children=len(explained.children) > _CHILDREN_SHOWN,
        whole=explained.run_with_children,
        includes_children=bool(explained.total),
        review=review,
        findings=found,
        written=written.sessions if written else [],
        error=explained.error,
        # Its task and its execution are on another platform.
        is_imported=_imported_runs.LABEL in run.labels and not run.task_id,
        in_sets=await sets_of_run(ctx, run.run_id),
        run_feedback=await load_panel(ctx, run.run_id),
    )


async def get_run(ctx: RequestContext) -> Run:
    return (await ctx.client.trajectory.GetRun(pb.GetRunRequest(run_id=ctx.path_id("run")))).run


async def load_waterfall(ctx: RequestContext, run: Run) -> Steps:
    trajectory = ctx.client.trajectory
    listed, first, last = await asyncio.gather(
        trajectory.ListSteps(
            pb.ListStepsRequest(run_id=run.run_id, page_size=_STEPS_AT_ONCE, page_token=ctx.query("steps"))
        ),
        trajectory.ListSteps(pb.ListStepsRequest(run_id=run.run_id, page_size=1)),
        trajectory.ListSteps(pb.ListStepsRequest(run_id=run.run_id, page_size=1, newest_first=True)),
    )
    call_ids = {step.call_id for step in listed.steps if step.kind == STEP_KIND_MODEL_CALL}
    scale = waterfall.Scale.of(run, [*first.steps, *last.steps])
    rows = waterfall.rows(listed.steps, await load_calls(ctx, run, call_ids), scale)
    token = listed.next_page_token
    return Steps(rows, scale, links.to("runs", run.run_id, steps=token) if token else "")


async def load_calls(ctx: RequestContext, run: Run, call_ids: set[str]) -> dict[str, ModelCall]:
    request = pb.ListObservationsRequest(run_id=run.run_id, call_ids=call_ids - {""}, page_size=len(call_ids))
    calls: dict[str, ModelCall] = {}
    while request.call_ids:
        listed = await ctx.client.trajectory.ListObservations(request)
        calls |= {call.call_id: call for call in listed.calls}
        request.page_token = listed.next_page_token
        if not request.page_token:
            break
    return calls


ROUTES = [page("/runs", listing), page("/runs/{run}", overview)]
