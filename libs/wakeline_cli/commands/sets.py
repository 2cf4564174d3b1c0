"""The `wakeline sets` commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Annotated

import typer

import wakeline
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import command, invocation
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options
from wakeline_cli.commands.options import JsonOption, argument, option
from wakeline_cli.commands.run_filters import RunFilters, with_run_filters
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.paging import iter_items
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("Keep regression sets: named sets of runs to replay.")

# One call adds this many, which also fills a set.
_RUNS_PER_CALL = 1000

SetArgument = Annotated[str, argument("SET", "The name of your set, or `OWNER/NAME` for another user's.")]
RunsArgument = Annotated[list[str] | None, argument("RUN...", "The runs' ids, or prefixes of them.")]


@app.command()
def create(
    name: SetArgument,
    description: Annotated[str | None, option("TEXT", "What its runs test.", "--description")] = None,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create an empty set. An operator's set is exempt from retention.

    Example: `wakeline sets create refunds --description "Refunds that were made up"`
    """
    from wakeline_wording.regression_sets import explain_retention

    with platform_client(tenant=tenant) as client:
        created = client.create_regression_set(name, description=description or "")
    output.result(f"Created the set {created.name}. {explain_retention(created)}", created, as_json=as_json)


@app.command()
@with_run_filters
def add(
    name: SetArgument,
    run_ids: RunsArgument = None,
    *,
    filters: RunFilters,
    last: Annotated[
        int | None, typer.Option("--last", "-n", min=1, max=100_000, metavar="N", help="Only the latest N that match.")
    ] = None,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add runs to a set, by their ids or by the filters of `wakeline runs list`.

    Filters add the runs that match now, except those of replays and those whose text was erased.

    Examples: `wakeline sets add refunds 3f2a 9c1b`, `wakeline sets add refunds --feedback helpful=false --since 7d`
    """
    from wakeline._regression_sets import key_of
    from wakeline.trajectory.v1.regression_set_pb2 import AddRegressionSetRunsRequest
    from wakeline_cli.views import regression_sets as view
    from wakeline_wording.figures import plural

    if bool(run_ids) == bool(filters or last):
        raise BadInput("Give either the ids of runs, or filters such as --feedback helpful=false.")
    with platform_client(tenant=tenant) as client, explaining_unknown_set(name):
        ids = id_prefixes.RUN.resolve_all(client, run_ids) if run_ids else _matching(client, filters, last)
        answer = client.regression_sets.AddRegressionSetRuns(AddRegressionSetRunsRequest(**key_of(name), run_ids=ids))
    total = answer.regression_set.run_count
    output.result(f"Added {plural(answer.added, 'run')}. The set has {total:,}.", answer, as_json=as_json)
    view.warn_unless_exempt(answer.regression_set)


@app.command()
def remove(
    name: SetArgument,
    run_ids: RunsArgument = None,
    lost: Annotated[bool, typer.Option("--lost", help="Forget the runs that it has lost, to replay the rest.")] = False,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove runs from a set. They stay until they expire, which may be at once.

    Examples: `wakeline sets remove refunds 3f2a`, `wakeline sets remove refunds --lost`
    """
    from wakeline._regression_sets import key_of
    from wakeline.trajectory.v1.regression_set_pb2 import RemoveRegressionSetRunsRequest
    from wakeline_wording.figures import plural

    if not (run_ids or lost):
        raise BadInput("Give the ids of runs, or --lost.")
    with platform_client(tenant=tenant) as client, explaining_unknown_set(name):
        ids = id_prefixes.RUN.resolve_all(client, run_ids or [])
        request = RemoveRegressionSetRunsRequest(**key_of(name), run_ids=ids, lost=lost)
        answer = client.regression_sets.RemoveRegressionSetRuns(request)
    total = answer.regression_set.run_count
    output.result(f"Removed {plural(answer.removed, 'run')}. The set has {total:,}.", answer, as_json=as_json)


@app.command("list")
def list_sets(
    owner: options.OwnerFilter = None,
    run: Annotated[str | None, option("RUN", "Only those that have this run.", "--run")] = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """List sets, and whether each is exempt from retention. An operator sees every user's.

    Example: `wakeline sets list`
    """
    from wakeline_cli.views import regression_sets as view

    with platform_client(tenant=tenant) as client:
        run_id = id_prefixes.RUN.resolve(client, run) if run else ""
        found = client.list_regression_sets(owner=owner or "", run_id=run_id)
        empty = "No set matches." if owner or run else f"No sets yet. Try: {invocation()} sets create NAME"
        listing.show("regression_sets", found, view.COLUMNS, empty=empty, as_json=as_json, limit=limit)


@app.command()
def show(name: SetArgument, tenant: options.TenantOption = None, as_json: JsonOption = False) -> None:
    """Show a set and all of its runs.

    Example: `wakeline sets show refunds`
    """
    from wakeline_cli.views import regression_sets as view

    with platform_client(tenant=tenant) as client, explaining_unknown_set(name):
        found, runs = client.get_regression_set(name), list(client.regression_set_runs(name, allow_lost=True))
    if as_json:
        output.print_json(output.to_dict(found) | {"runs": [output.to_dict(each) for each in runs]})
    else:
        view.overview(found, runs)


@app.command()
def exempt(
    name: SetArgument,
    off: Annotated[bool, typer.Option("--off", help="End the exemption. Old runs then expire at once.")] = False,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Exempt a set from the tenant's retention, with any runs that are added later. Only an operator can.

    Examples: `wakeline sets exempt author/refunds`, `wakeline sets exempt refunds --off`
    """
    from wakeline_wording.regression_sets import explain_retention

    with platform_client(tenant=tenant) as client, explaining_unknown_set(name):
        changed = client.exempt_regression_set(name, exempt=not off)
    output.result(explain_retention(changed), changed, as_json=as_json)


@app.command()
def delete(
    name: SetArgument, yes: options.YesOption = False, tenant: options.TenantOption = None, as_json: JsonOption = False
) -> None:
    """Delete a set. Its runs stay until they expire, which may be at once.

    Example: `wakeline sets delete refunds --yes`
    """
    from wakeline.trajectory.v1.regression_set_pb2 import DeleteRegressionSetResponse
    from wakeline_wording.figures import plural

    with platform_client(tenant=tenant) as client, explaining_unknown_set(name):
        found = client.get_regression_set(name)
        question = f"This deletes the set {name}, which has {plural(found.run_count, 'run')}."
        terminal.confirm(question, yes=yes or not found.run_count)
        answer = DeleteRegressionSetResponse(deleted=client.delete_regression_set(name))
    output.result(f"Deleted the set {name}.", answer, as_json=as_json)


@contextmanager
def explaining_unknown_set(name: str) -> Iterator[None]:
    try:
        yield
    except wakeline.NotFound as error:
        if error.reason != "REGRESSION_SET_NOT_FOUND":
            raise
        raise CliError(f"No set is named {name}. See: {command('sets', 'list')}", ExitCode.NOT_FOUND) from None


def _matching(client: "wakeline.Client", filters: RunFilters, last: int | None) -> list[str]:
    request = filters.request()
    filters.add_ids(client, request)
    limit = min(last or _RUNS_PER_CALL + 1, _RUNS_PER_CALL + 1)
    with terminal.spinner("Finding the runs"):
        listed = iter_items(client.trajectory.ListRuns, request, "runs", limit)
        ids = list(islice((run.run_id for run in listed if not (run.erased or run.replay_id)), limit))
    if not ids:
        raise CliError("No run matches, so none was added.", ExitCode.NOT_FOUND)
    if len(ids) > _RUNS_PER_CALL:
        raise BadInput(f"More runs match than the {_RUNS_PER_CALL:,} that a set may have. Add a filter, or --last N.")
    return ids
