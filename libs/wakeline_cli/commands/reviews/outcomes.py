"""The `wakeline reviews` commands acceptance and refresh."""

from functools import partial
from typing import Annotated, Literal

import typer

from wakeline_cli import id_prefixes
from wakeline_cli.commands import options
from wakeline_cli.commands.github.options import ReviewerFilter
from wakeline_cli.commands.options import JsonOption, option
from wakeline_cli.commands.reviews import tasks
from wakeline_cli.commands.time_options import time_range
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import output


def acceptance(
    by: Annotated[
        Literal["repository", "category", "model"] | None,
        typer.Option(metavar="WHAT", help="Group each reviewer's findings."),
    ] = None,
    since: Annotated[
        str | None, option("TIME", "Only findings published since 2026-03-01 (in UTC) or 30d ago.")
    ] = None,
    until: Annotated[str | None, option("TIME", "Only findings published by this time.")] = None,
    reviewer: ReviewerFilter = None,
    repository: Annotated[str | None, option("NAME", "Only this repository, by `owner/name` or `name`.")] = None,
    category: Annotated[
        Literal["correctness", "security", "reliability", "maintainability"] | None,
        typer.Option(metavar="NAME", help="Only this category."),
    ] = None,
    model: options.ModelFilter = None,
    owner: options.OwnerFilter = None,
    as_csv: options.CsvOption = False,
    as_json: JsonOption = False,
) -> None:
    """Show how many of each reviewer's findings were accepted.

    A finding is accepted if it is fixed or gets a thumbs up, and rejected by a thumbs down or if it is resolved without
    a change. The rate leaves the others out.

    Examples: `wakeline reviews acceptance --by model --since 30d`, `wakeline reviews acceptance --by category --csv`
    """
    from wakeline_cli.views import acceptance as view

    options.check_one_format(as_json=as_json, as_csv=as_csv)
    period = time_range(since, until)
    with platform_client() as client:
        summed = client.summarize_findings(
            by,
            since=period["start_time"],
            until=period["end_time"],
            reviewer=reviewer or "",
            repository=repository or "",
            category=category,
            model=model or "",
            owner=owner or "",
        )
    output.show(summed, partial(view.csv if as_csv else view.show, by=by), as_json=as_json)


def refresh(task_id: Annotated[str, options.id_argument("task")], as_json: JsonOption = False) -> None:
    """Read the thumbs and resolved threads of a task's pull request from GitHub now, and show the task.

    Example: `wakeline reviews refresh 9c41`
    """
    from wakeline.publisher.v1.outcome_pb2 import RefreshOutcomesRequest

    with platform_client() as client:
        task_id = id_prefixes.TASK.resolve(client, task_id)
        client.publisher.RefreshOutcomes(RefreshOutcomesRequest(task_id=task_id))
        tasks.print_task(client, task_id, as_json=as_json)
