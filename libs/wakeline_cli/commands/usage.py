from functools import partial
from typing import Annotated, Literal

import typer

from wakeline_cli import id_prefixes
from wakeline_cli.commands import options
from wakeline_cli.commands.options import JsonOption, argument, option
from wakeline_cli.commands.time_options import parse_time
from wakeline_cli.errors import BadInput
from wakeline_cli.paging import pages
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import output


def usage(
    run_id: Annotated[str | None, argument("RUN", "One run instead of all, by its id or the beginning of it.")] = None,
    descendants: Annotated[bool, typer.Option("--descendants", help="With all the runs that RUN started.")] = False,
    by: Annotated[
        Literal["day", "agent", "model", "user"] | None, typer.Option(metavar="WHAT", help="Group the totals.")
    ] = None,
    since: Annotated[str | None, option("DAY", "The first day, in UTC: 2026-03-01, or 7d ago.")] = None,
    until: Annotated[str | None, option("DAY", "The last day, in UTC.")] = None,
    agent: options.AgentFilter = None,
    model: options.ModelFilter = None,
    owner: options.OwnerFilter = None,
    tenant: options.TenantOption = None,
    as_csv: options.CsvOption = False,
    as_json: JsonOption = False,
) -> None:
    """Add up tokens and cost.

    Examples: `wakeline usage --by model --since 30d`, `wakeline usage 3f2a --descendants`,
    `wakeline usage --by day --csv`
    """
    from wakeline.trajectory.v1.service_pb2 import SummarizeUsageRequest, UsageGrouping
    from wakeline_cli.views import usage as view

    options.check_one_format(as_json=as_json, as_csv=as_csv)
    if descendants and not run_id:
        raise BadInput("--descendants needs a run's id.")
    first, last = parse_time("--since", since), parse_time("--until", until)
    request = SummarizeUsageRequest(
        include_descendants=descendants,
        first_day=first.date().isoformat() if first else "",
        last_day=last.date().isoformat() if last else "",
        agent_id=agent or "",
        model=model or "",
        owner=owner or "",
        group_by=UsageGrouping.Value(f"USAGE_GROUPING_{(by or 'unspecified').upper()}"),
        page_size=1000,
    )
    with platform_client(tenant=tenant) as client:
        request.run_id = id_prefixes.RUN.resolve(client, run_id) if run_id else ""
        summed, *rest = pages(client.trajectory.SummarizeUsage, request)
    summed.groups.extend(group for each in rest for group in each.groups)
    summed.next_page_token = ""
    output.show(summed, partial(view.csv if as_csv else view.show, by=by or ""), as_json=as_json)
