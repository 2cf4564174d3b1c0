from typing import Annotated

import typer

from wakeline_cli.commands.options import JsonOption, RunArgument

app = typer.Typer(help="List and show recorded runs.")


@app.command("list")
def list_runs(
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many to list.")] = 20, as_json: JsonOption = False
) -> None:
    """List the latest runs."""
    from wakeline.trajectory.v1.service_pb2 import ListRunsRequest
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.views import page, run

    with platform_client() as client:
        listed = client.trajectory.ListRuns(ListRunsRequest(page_size=limit))
    if as_json:
        page.print_json(page.as_json(listed))
    else:
        run.table(listed.runs)


@app.command()
def show(run_id: RunArgument, as_json: JsonOption = False) -> None:
    """Show a run, its cost and what it published."""
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.records import get_run
    from wakeline_cli.views import page, run

    with platform_client() as client:
        found = get_run(client, run_id)
    if as_json:
        page.print_json(page.as_json(found))
    else:
        run.overview(found)
        run.cost(found)
        run.published(found)
