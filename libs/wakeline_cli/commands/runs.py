from pathlib import Path
from typing import Annotated

import typer

from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import command, invocation
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options
from wakeline_cli.commands.options import JsonOption, RunArgument, option
from wakeline_cli.commands.run_filters import RunFilters, with_run_filters
from wakeline_cli.paging import iter_items
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("List, show, compare, export, import, recompute and delete recorded runs.")

# A run is recomputed in one transaction, and may have 250,000 spans.
_RECOMPUTE_SECONDS = 3600


@app.command("list")
@with_run_filters
def list_runs(
    filters: RunFilters,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    as_csv: options.CsvOption = False,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the latest runs.

    Examples: `wakeline runs list --status failed --since 7d`, `wakeline runs list --pull-request acme/billing#7 --csv`,
    `wakeline runs list --feedback helpful=false`
    """
    from wakeline_cli.views import run

    options.check_one_format(as_json=as_json, as_csv=as_csv)
    request = filters.request()
    with platform_client(tenant=tenant) as client:
        filters.add_ids(client, request)
        empty = "No run matches." if filters else f"No runs yet. Try: {invocation()} demo"
        found = iter_items(client.trajectory.ListRuns, request, "runs", limit)
        if as_csv:
            listing.show_limited(limit, found, run.csv)
        else:
            listing.show("runs", found, run.RUNS, empty=empty, as_json=as_json, limit=limit)


@app.command()
def show(run_id: RunArgument, as_json: JsonOption = False) -> None:
    """Show a run, its cost, what it published and its feedback.

    Example: `wakeline runs show 3f2a`
    """
    from wakeline_cli.views import feedback, run

    with platform_client() as client:
        found = client.explain.costs(id_prefixes.RUN.resolve(client, run_id))
        given = list(client.list_feedback(found.run.run_id))
    if as_json:
        output.print_json(output.to_dict(found.run) | feedback.document(given))
    else:
        run.overview(found.run)
        run.cost(found.run_with_children, has_children=bool(found.total))
        run.published(found.run)
        feedback.section(given)


@app.command()
def compare(
    run_id: RunArgument,
    original: Annotated[
        str | None, option("RUN", "The run to compare it with, if it is not the one that a replay repeated.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show a replay's run beside its original: answers, findings, tool calls, feedback, time and cost.

    Examples: `wakeline runs compare 7b1d`, `wakeline runs compare 7b1d --original 3f2a`
    """
    from wakeline_cli.views import run_comparison

    with platform_client() as client, terminal.spinner("Reading the runs"):
        original_id = id_prefixes.RUN.resolve(client, original) if original else ""
        comparison = client.compare_runs(id_prefixes.RUN.resolve(client, run_id), original_run_id=original_id)
    if as_json:
        output.print_json(run_comparison.document(comparison))
    else:
        run_comparison.show(comparison)


@app.command()
def export(
    run_id: RunArgument,
    record: Annotated[
        bool, typer.Option("--record", help="Print it with its child runs and sessions, for `import` to read.")
    ] = False,
    _as_json: options.AlwaysJsonOption = False,
) -> None:
    """Print a run, with its text in full and its feedback, as an ATIF 1.8 document.

    Examples: `wakeline runs export 3f2a > run.json`, `wakeline runs export 3f2a --record > record.jsonl`
    """
    from wakeline_cli.explanations import explain_run
    from wakeline_cli.transcripts import run_record
    from wakeline_cli.views import atif

    with platform_client() as client, terminal.spinner("Reading the run"):
        full_id = id_prefixes.RUN.resolve(client, run_id)
        if record:
            for line in run_record.lines(client, full_id):
                terminal.stdout.write(line)
            return
        explanation = explain_run(client, full_id, whole=True, replies=True)
        given = list(client.list_feedback(full_id))
    output.print_json(atif.document(explanation, given))


@app.command("import")
def import_record(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The record, or the zip archive of a job's artifact.")],
    as_json: JsonOption = False,
) -> None:
    """Store the record of a run from a CI job or another platform, so that `why` can explain it.

    Example: `wakeline runs import wakeline-record.jsonl`
    """
    from wakeline.trajectory.v1.service_pb2 import GetRunRequest
    from wakeline_cli.transcripts import run_record

    record = run_record.read(file)
    with platform_client(create=True) as client, terminal.spinner("Storing the record"):
        run_record.store(client, record)
        stored = client.trajectory.GetRun(GetRunRequest(run_id=record.run_id)).run
    output.result(f"Imported the run. See: {command('why', stored.run_id)}", stored, as_json=as_json)


@app.command()
def recompute(tenant: options.TenantOption = None, as_json: JsonOption = False) -> None:
    """Read stored traces again by this release's rules, and price the calls that had no price.

    It is safe to repeat, and to run while agents work.

    Example: `wakeline runs recompute`
    """
    from wakeline.trajectory.v1.service_pb2 import RecomputeRunsRequest, RecomputeRunsResponse

    total, request = RecomputeRunsResponse(), RecomputeRunsRequest()
    with platform_client(tenant=tenant) as client:
        while True:
            with terminal.spinner(f"Recomputing runs: {total.examined:,} so far"):
                answer = client.trajectory.RecomputeRuns(request, timeout=_RECOMPUTE_SECONDS)
            total.examined += answer.examined
            total.changed += answer.changed
            if not answer.last_run_id:
                break
            request.after_run_id = answer.last_run_id
    output.result(f"Runs examined: {total.examined:,}. Changed: {total.changed:,}.", total, as_json=as_json)


@app.command()
def delete(run_id: RunArgument, yes: options.YesOption = False, as_json: JsonOption = False) -> None:
    """Delete a run, its subruns and their usage permanently. Its session and its other child runs stay.

    Given only the beginning of an id, it asks first.

    Example: `wakeline runs delete 3f2a --yes`
    """
    from wakeline.trajectory.v1.service_pb2 import DeleteRunRequest

    with platform_client() as client, id_prefixes.RUN.deleting(client, run_id, yes=yes) as full_id:
        answer = client.trajectory.DeleteRun(DeleteRunRequest(run_id=full_id))
    output.result(f"Deleted the run {full_id}.", answer, as_json=as_json)
