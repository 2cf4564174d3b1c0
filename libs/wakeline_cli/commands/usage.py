from enum import StrEnum
from typing import Annotated

import typer

from wakeline_cli.commands.options import JsonOption
from wakeline_cli.commands.selecting import AgentOption, CsvOption, ModelOption, OwnerOption, check_one_format, moment
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.terminal import printable


class Grouping(StrEnum):
    DAY = "day"
    AGENT = "agent"
    MODEL = "model"
    USER = "user"


def usage(
    run_id: Annotated[str, typer.Argument(metavar="[RUN]", help="One run, instead of all.", show_default=False)] = "",
    descendants: Annotated[bool, typer.Option("--descendants", help="With the runs that RUN started.")] = False,
    by: Annotated[Grouping | None, typer.Option(help="Break it down.")] = None,
    since: Annotated[str, typer.Option(help="The first day, in UTC: 2026-03-01, or 7d.", show_default=False)] = "",
    until: Annotated[str, typer.Option(help="The last day, in UTC.", show_default=False)] = "",
    agent: AgentOption = "",
    model: ModelOption = "",
    owner: OwnerOption = "",
    as_csv: CsvOption = False,
    as_json: JsonOption = False,
) -> None:
    """Add up tokens and cost."""
    import wakeline
    from wakeline.trajectory.v1.service_pb2 import SummarizeUsageRequest, UsageGrouping
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.records import no_such_run, pages
    from wakeline_cli.views import page
    from wakeline_cli.views import usage as view

    check_one_format(as_json=as_json, as_csv=as_csv)
    if descendants and not run_id:
        raise CliError("--descendants needs a run's id.", ExitCode.BAD_INPUT)
    first, last = moment("--since", since), moment("--until", until)
    request = SummarizeUsageRequest(
        run_id=printable(run_id),
        include_descendants=descendants,
        first_day=first.date().isoformat() if first else "",
        last_day=last.date().isoformat() if last else "",
        agent_id=printable(agent),
        model=printable(model),
        owner=printable(owner),
        group_by=UsageGrouping.Value(f"USAGE_GROUPING_{by.name if by else 'UNSPECIFIED'}"),
        page_size=1000,
    )
    with platform_client() as client:
        try:
            summed, *rest = pages(client.trajectory.SummarizeUsage, request)
        except wakeline.NotFound:
            raise no_such_run(run_id) from None
    summed.groups.extend(group for each in rest for group in each.groups)
    summed.next_page_token = ""
    if as_json:
        page.print_json(page.as_json(summed))
    else:
        (view.csv if as_csv else view.table)(summed, by or "")
