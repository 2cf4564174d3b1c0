"""The pages that estimate and start a replay, list replays, show one's progress and totals, and compare two runs."""

import time

from starlette.responses import Response

from wakeline import _replays, _sans_io
from wakeline._comparison.totals import ReplayedRun
from wakeline._explain import all_pages
from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import AGENT_KIND_BUILT_IN
from wakeline.runtime.v1.service_pb2 import ListProfilesRequest
from wakeline_console.pages import run_filters
from wakeline_console.views import formats, links
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import action, page
from wakeline_wording import replays as wording

_REPLAYS_AT_ONCE = 50
# For this long after a replay's end, its page looks again for records that have not arrived.
_LATE_RECORD_SECONDS = 60
# The comparison of more runs is loaded after the page, as a part. It is not loaded again, so it waits for records.
_COMPARED_WITH_THE_PAGE = 50
_PART_WAIT_SECONDS = 5
_CHOICES = ("profile", "new_model")


async def form(ctx: RequestContext) -> Response:
    """Shows the estimate for a run, a regression set or the runs that match filters, and asks to confirm it."""
    run_ids, estimate = await _chosen_runs(ctx), None
    offered = (await ctx.client.runtime.ListProfiles(ListProfilesRequest())).profiles
    profiles = {each.name: each for each in offered if each.kind == AGENT_KIND_BUILT_IN}
    profile = profiles.get(ctx.query("profile")) or next(iter(profiles.values()), None)
    if profile and 0 < len(run_ids) <= _replays.MAX_RUNS:
        # The model may be left over from the profile that was chosen before.
        model = ctx.query("new_model") if ctx.query("new_model") in profile.models else ""
        estimate = await ctx.client.estimate_replay(run_ids, profile.name, model=model)
    return await ctx.render_page(
        "new_replay.html",
        run_ids=run_ids,
        most_runs=_replays.MAX_RUNS,
        selection={name: value for name, value in ctx.request.query_params.items() if name not in _CHOICES},
        profiles=profiles,
        profile=profile,
        estimate=estimate,
        wording=wording,
    )


async def start(ctx: RequestContext) -> Response:
    """Starts a replay of exactly the runs that were estimated. The form carries its id, so it is idempotent."""
    replay = await ctx.client.start_replay(
        ctx.form_field("runs").split("\n"),
        ctx.form_field("profile"),
        replay_id=ctx.form_field("replay_id"),
        model=ctx.form_field("model"),
        max_cost=ctx.form_field("max_cost").strip().removeprefix("$"),
    )
    return ctx.redirect(links.to("replays", replay.replay_id))


async def listing(ctx: RequestContext) -> Response:
    request = pb.ListReplaysRequest(
        page_size=_REPLAYS_AT_ONCE,
        page_token=ctx.query("page"),
        owner=ctx.query("user"),
        profile=ctx.query("profile"),
        status=ctx.choice("status", pb.ReplayStatus),
    )
    listed = await ctx.client.replay_service.ListReplays(request)
    return await ctx.render_page(
        "replays.html", listed=listed, statuses=formats.words(pb.ReplayStatus), wording=wording
    )


async def overview(ctx: RequestContext) -> Response:
    """Shows a replay. While it runs the page is loaded every few seconds, so only one that has ended is compared."""
    stub, replay_id = ctx.client.replay_service, ctx.path_id("replay")
    replay = (await stub.GetReplay(pb.GetReplayRequest(replay_id=replay_id))).replay
    is_running = may_change = replay.status == pb.REPLAY_STATUS_RUNNING
    comparison, runs = None, list[ReplayedRun]()
    if is_running:
        plan = all_pages("ListReplayRuns", pb.ListReplayRunsRequest(replay_id=replay_id), "runs")
        runs += map(ReplayedRun, await _sans_io.result_async(stub, _sans_io.emitting(plan)))
    elif replay.progress.completed <= _COMPARED_WITH_THE_PAGE or ctx.query("compared"):
        comparison = await ctx.client.compare_replay(replay_id, wait=_PART_WAIT_SECONDS if ctx.part else 0)
        runs += comparison.runs
        is_recent = time.time() - replay.end_time.seconds < _LATE_RECORD_SECONDS
        may_change = is_recent and sum(each.comparison is not None for each in runs) < replay.progress.completed
    return await ctx.render_page(
        "replay.html",
        replay=replay,
        is_running=is_running,
        may_change=may_change,
        comparison=comparison,
        runs=runs,
        wording=wording,
    )


async def cancel(ctx: RequestContext) -> Response:
    replay = await ctx.client.cancel_replay(ctx.path_id("replay"))
    return ctx.redirect(links.to("replays", replay.replay_id))


async def delete(ctx: RequestContext) -> Response:
    await ctx.client.delete_replay(ctx.path_id("replay"))
    return ctx.redirect("/replays")


async def side_by_side(ctx: RequestContext) -> Response:
    comparison = await ctx.client.compare_runs(ctx.path_id("run"), original_run_id=ctx.query("original"))
    return await ctx.render_page("run_comparison.html", comparison=comparison, wording=wording)


async def _chosen_runs(ctx: RequestContext) -> list[str]:
    if run_id := ctx.query("run"):
        return [run_id]
    if name := ctx.query("set"):
        return [run.run_id async for run in ctx.client.regression_set_runs(name)]
    request = run_filters.request_from(ctx)
    if not request.ListFields():
        raise BadRequest("A replay starts from a run, from a filtered list of runs, or from a regression set.")
    return await _sans_io.result_async(ctx.client.trajectory, _replays.matching(request, _replays.MAX_RUNS + 1))


ROUTES = [
    page("/replay", form),
    page("/replays", listing),
    page("/replays/{replay}", overview),
    page("/runs/{run}/compare", side_by_side),
    action("/replays", start),
    action("/replays/{replay}/cancel", cancel),
    action("/replays/{replay}/delete", delete),
]
