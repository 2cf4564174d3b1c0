from functools import partial
from typing import Annotated

import typer

from wakeline_cli import id_prefixes, terminal
from wakeline_cli.commands import options, run_filters
from wakeline_cli.commands.options import JsonOption, argument, option
from wakeline_cli.commands.time_options import parse_time
from wakeline_cli.errors import BadInput
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import output

_GROUPINGS = ("day", "agent", "version", "model", "tool", "user", "repository", "label:KEY")
# A table is for reading. JSON and CSV have every group.
_ROWS_IN_A_TABLE = 1000


def usage(
    run_id: Annotated[str | None, argument("RUN", "One run instead of all, by its id or the beginning of it.")] = None,
    descendants: Annotated[bool, typer.Option("--descendants", help="With all the runs that RUN started.")] = False,
    by: Annotated[
        str | None, option("WHAT", f"Group by one of {', '.join(_GROUPINGS)}.", autocompletion=lambda: [*_GROUPINGS])
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the groups that cost most, or the tools called most.")
    ] = None,
    since: Annotated[str | None, option("DAY", "The first day, in UTC: 2026-03-01, or 7d ago.")] = None,
    until: Annotated[str | None, option("DAY", "The last day, in UTC.")] = None,
    agent: options.AgentFilter = None,
    version: run_filters.VersionFilter = None,
    model: options.ModelFilter = None,
    tool: run_filters.ToolFilter = None,
    owner: options.OwnerFilter = None,
    repository: run_filters.RepositoryFilter = None,
    label: options.LabelFilter = None,
    feedback: run_filters.FeedbackFilter = None,
    replays: run_filters.ReplaysFilter = None,
    tenant: options.TenantOption = None,
    as_csv: options.CsvOption = False,
    as_json: JsonOption = False,
) -> None:
    """Add up tokens and cost, with failures, durations and feedback.

    Examples: `wakeline usage --by version --agent reviewer --since 30d`, `wakeline usage --by tool`,
    `wakeline usage --by label:customer --top 10`, `wakeline usage 3f2a --descendants`, `wakeline usage --by day --csv`
    """
    from wakeline import _usage_summary
    from wakeline_cli.views import usage as view
    from wakeline_wording import statistics

    options.check_one_format(as_json=as_json, as_csv=as_csv)
    if descendants and not run_id:
        raise BadInput("--descendants needs a run's id.")
    if top and not by:
        raise BadInput("--top needs --by.")
    try:
        _usage_summary.request_for(by or "", {})
    except ValueError:
        raise BadInput(f"--by takes one of: {', '.join(_GROUPINGS)}.") from None
    first, last = parse_time("--since", since), parse_time("--until", until)
    wanted = _usage_summary.UsageOptions(
        include_descendants=descendants,
        first_day=first.date().isoformat() if first else "",
        last_day=last.date().isoformat() if last else "",
        agent_id=agent or "",
        agent_version=version or "",
        model=model or "",
        tool=tool or "",
        owner=owner or "",
        repository=repository or "",
        labels=options.pairs("--label", label),
        feedback=run_filters.feedback_filters(feedback),
        replays=run_filters.replay_filter(replays),
        largest_first=bool(top),
    )
    limit = top or (None if as_csv or as_json else _ROWS_IN_A_TABLE)
    with platform_client(tenant=tenant) as client, terminal.spinner("Adding up"):
        wanted["run_id"] = id_prefixes.RUN.resolve(client, run_id) if run_id else ""
        summed = client.summarize_usage(by or "", limit=limit, **wanted)
    is_cut, summed.next_page_token = summed.next_page_token and not top, ""
    output.show(summed, partial(view.csv if as_csv else view.show, by=by or ""), as_json=as_json)
    if is_cut:
        terminal.progress(f"There are more than {limit:,} groups. Use --top for the largest, or --csv for all.")
    if summed.catching_up:
        terminal.progress(statistics.CATCHING_UP)
