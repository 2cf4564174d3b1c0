"""The pages that list regression sets, show one with its runs, and add a run to sets."""

import asyncio
from collections.abc import Sequence

from starlette.responses import Response

from wakeline.tenants.v1.service_pb2 import GetTenantSettingsRequest
from wakeline.trajectory.v1 import regression_set_pb2 as pb
from wakeline.trajectory.v1.service_pb2 import GetRunRequest
from wakeline_chassis.services import TRAJECTORY
from wakeline_console.views import links
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import action, page
from wakeline_wording import regression_sets as wording

_RUNS_AT_ONCE = 50


async def sets_of_run(ctx: RequestContext, run_id: str) -> Sequence[pb.RegressionSet]:
    request = pb.ListRegressionSetsRequest(run_id=run_id)
    listed = await ctx.optional("its regression sets", ctx.client.regression_sets.ListRegressionSets(request))
    return listed.regression_sets if listed else []


async def listing(ctx: RequestContext) -> Response:
    request = pb.ListRegressionSetsRequest(page_token=ctx.query("page"))
    listed = await ctx.client.regression_sets.ListRegressionSets(request)
    return await ctx.render_page("sets.html", listed=listed, wording=wording)


async def overview(ctx: RequestContext) -> Response:
    stub, owner, name = ctx.client.regression_sets, ctx.path_id("owner"), ctx.path_id("name")
    runs = pb.ListRegressionSetRunsRequest(
        owner=owner, name=name, page_size=_RUNS_AT_ONCE, page_token=ctx.query("page"), allow_lost=True
    )
    found, listed = await asyncio.gather(
        stub.GetRegressionSet(pb.GetRegressionSetRequest(owner=owner, name=name)), stub.ListRegressionSetRuns(runs)
    )
    # Whoever may read the tenant's settings may also exempt a set.
    settings = ctx.client.tenant_settings(TRAJECTORY.name).GetTenantSettings(GetTenantSettingsRequest())
    may_exempt = await ctx.optional("the choice of retention", settings) is not None
    return await ctx.render_page(
        "set.html", found=found.regression_set, listed=listed, may_exempt=may_exempt, wording=wording
    )


async def choose(ctx: RequestContext) -> Response:
    """Shows the visitor's sets, to add a run to one or to remove it."""
    run = (await ctx.client.trajectory.GetRun(GetRunRequest(run_id=ctx.path_id("run")))).run
    requests = (pb.ListRegressionSetsRequest(own=True, run_id=each) for each in ("", run.root_run_id or run.run_id))
    own, having = await asyncio.gather(*map(ctx.client.regression_sets.ListRegressionSets, requests))
    names = {each.name for each in having.regression_sets}
    return await ctx.render_page("add_to_set.html", run=run, sets=own.regression_sets, having=names)


async def create(ctx: RequestContext) -> Response:
    name, description = (ctx.form_field(each).strip() for each in ("name", "description"))
    request = pb.CreateRegressionSetRequest(name=name, description=description)
    created = (await ctx.client.regression_sets.CreateRegressionSet(request)).regression_set
    if run_id := ctx.form_field("run"):
        await _add(ctx, created.owner, name, run_id)
    return ctx.redirect(links.to("sets", created.owner, created.name))


async def add_run(ctx: RequestContext) -> Response:
    """Adds a run. If the set will not keep it, the visitor is taken to the set's page, which says so."""
    to = await _add(ctx, ctx.path_id("owner"), ctx.path_id("name"), ctx.form_field("run"))
    return ctx.redirect(ctx.form_field("back") if to.exempt_from_retention else links.to("sets", to.owner, to.name))


async def remove_run(ctx: RequestContext) -> Response:
    await ctx.client.remove_from_regression_set(_name(ctx), ctx.form_field("run"))
    return ctx.redirect(ctx.form_field("back"))


async def forget_lost(ctx: RequestContext) -> Response:
    await ctx.client.remove_from_regression_set(_name(ctx), lost=True)
    return ctx.redirect(links.to("sets", ctx.path_id("owner"), ctx.path_id("name")))


async def exempt(ctx: RequestContext) -> Response:
    changed = await ctx.client.exempt_regression_set(_name(ctx), exempt=bool(ctx.form_field("exempt")))
    return ctx.redirect(links.to("sets", changed.owner, changed.name))


async def delete(ctx: RequestContext) -> Response:
    await ctx.client.delete_regression_set(_name(ctx))
    return ctx.redirect("/sets")


async def _add(ctx: RequestContext, owner: str, name: str, run_id: str) -> pb.RegressionSet:
    request = pb.AddRegressionSetRunsRequest(owner=owner, name=name, run_ids=[run_id])
    added: pb.AddRegressionSetRunsResponse = await ctx.client.regression_sets.AddRegressionSetRuns(request)
    return added.regression_set


def _name(ctx: RequestContext) -> str:
    return f"{ctx.path_id('owner')}/{ctx.path_id('name')}"


ROUTES = [
    page("/sets", listing),
    page("/sets/{owner}/{name}", overview),
    page("/runs/{run}/sets", choose),
    action("/sets", create),
    action("/sets/{owner}/{name}/add", add_run),
    action("/sets/{owner}/{name}/remove", remove_run),
    action("/sets/{owner}/{name}/forget-lost", forget_lost),
    action("/sets/{owner}/{name}/exempt", exempt),
    action("/sets/{owner}/{name}/delete", delete),
]
