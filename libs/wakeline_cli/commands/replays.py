"""The `wakeline replays` commands, and the wait for a replay's result, which `wakeline replay` shares."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import wakeline
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import command, invocation
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options
from wakeline_cli.commands.options import JsonOption, option
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.paging import iter_items
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("List, show, watch, cancel and delete replays. `wakeline replay` starts one.")

ReplayArgument = Annotated[str, options.id_argument("replay")]
FailOnOption = Annotated[
    list[str] | None,
    option(
        "THRESHOLD",
        "Exit with 6 if a measure is above 0, or above a limit as in `lost-accepted>10%`. The measures are"
        " lost-accepted, kept-rejected, lost-findings, gained-findings, changed-answers, lost-helpful, kept-unhelpful,"
        " changed-calls, diverged, extra-cost, extra-time and uncompared.",
        "--fail-on",
    ),
]

# How long the comparison of a replay that has just ended waits for a restart, or for the last records.
_COMPARISON_SECONDS = 120
_PROGRESS_LINE_SECONDS = 10


@app.command("list")
def list_replays(
    status: Annotated[Literal["running", "completed", "stopped"] | None, options.status_option()] = None,
    profile: Annotated[str | None, option("NAME", "Filter by profile.", "--profile")] = None,
    owner: options.OwnerFilter = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the latest replays.

    Example: `wakeline replays list --status running`
    """
    from wakeline.runtime.v1.replay_pb2 import ListReplaysRequest
    from wakeline_cli.views import replay as view

    request = ListReplaysRequest(
        owner=owner or "", profile=profile or "", status=options.status_enum_name("REPLAY", status)
    )
    empty = "No replay matches." if request.ListFields() else f"No replays yet. See: {invocation()} replay --help"
    with platform_client(tenant=tenant) as client:
        found = iter_items(client.replay_service.ListReplays, request, "replays", limit)
        listing.show("replays", found, view.REPLAYS, empty=empty, as_json=as_json, limit=limit)


@app.command()
def show(replay_id: ReplayArgument, fail_on: FailOnOption = None, as_json: JsonOption = False) -> None:
    """Compare a replay's runs with their originals, as far as it has got.

    Examples: `wakeline replays show 9c1e`, `wakeline replays show 9c1e --fail-on 'changed-calls>10%'`
    """
    check_thresholds(fail_on)
    with platform_client() as client:
        _report(client, id_prefixes.REPLAY.resolve(client, replay_id), fail_on, as_json=as_json)


@app.command()
def watch(replay_id: ReplayArgument, fail_on: FailOnOption = None, as_json: JsonOption = False) -> None:
    """Wait for a replay to end, and then compare and exit as `replay` does.

    Example: `wakeline replays watch 9c1e --fail-on lost-accepted`
    """
    check_thresholds(fail_on)
    with platform_client(runs_work=True) as client:
        full_id = id_prefixes.REPLAY.resolve(client, replay_id)
        with explaining_interruption(full_id):
            follow(client, full_id, fail_on, as_json=as_json)


@app.command()
def cancel(replay_id: ReplayArgument, as_json: JsonOption = False) -> None:
    """Stop a replay's runs, and skip those that have not started. Those that have ended can still be compared.

    Example: `wakeline replays cancel 9c1e`
    """
    from wakeline_wording import replays as wording

    with platform_client(runs_work=True) as client, terminal.spinner("Stopping its runs"):
        full_id = client.cancel_replay(id_prefixes.REPLAY.resolve(client, replay_id)).replay_id
        *_, ended = client.watch_replay(full_id)
    result = f"Replay {full_id}: {wording.status(ended)}, with {wording.progress(ended.progress)}."
    output.result(result, ended, as_json=as_json)


@app.command()
def delete(replay_id: ReplayArgument, yes: options.YesOption = False, as_json: JsonOption = False) -> None:
    """Delete a replay and its sessions permanently. Its runs keep only their usage, and the originals stay.

    Given only the beginning of an id, it asks first.

    Example: `wakeline replays delete 9c1e --yes`
    """
    from wakeline.runtime.v1.replay_pb2 import DeleteReplayResponse

    with platform_client(runs_work=True) as client, id_prefixes.REPLAY.deleting(client, replay_id, yes=yes) as full_id:
        client.delete_replay(full_id)
    output.result(f"Deleted the replay {full_id}.", DeleteReplayResponse(), as_json=as_json)


def check_thresholds(given: list[str] | None) -> None:
    from wakeline._comparison.thresholds import Threshold

    try:
        for each in given or ():
            Threshold.parse(each)
    except ValueError as error:
        raise BadInput(str(error)) from None


@contextmanager
def explaining_interruption(replay_id: str) -> Iterator[None]:
    """Tells a user who presses Ctrl-C, or whose platform stays down, how to come back to the replay."""
    how = f"To go on: {command('replays', 'watch', replay_id)}. To end it: {command('replays', 'cancel', replay_id)}"
    try:
        yield
    except KeyboardInterrupt:
        raise CliError(f"Interrupted. The replay is not cancelled. {how}", ExitCode.INTERRUPTED) from None
    except wakeline.Unavailable as error:
        raise CliError(f"{error.message.rstrip('.')}. {how}", ExitCode.UNAVAILABLE) from None


def follow(client: "wakeline.Client", replay_id: str, fail_on: list[str] | None, *, as_json: bool) -> None:
    """Shows progress until the replay ends, and then its comparison. It fails unless the replay passes."""
    from wakeline_wording import replays as wording

    printed = -math.inf
    with terminal.spinner("Replaying") as describe:
        for replay in client.watch_replay(replay_id):
            line = f"{wording.progress(replay.progress)}. Spent: {wording.spent(replay)}"
            describe(line)
            if not terminal.stderr.is_terminal and time.monotonic() - printed > _PROGRESS_LINE_SECONDS:
                terminal.progress(line)
                printed = time.monotonic()
    totals = _report(client, replay_id, fail_on, as_json=as_json, wait=_COMPARISON_SECONDS).totals
    if not fail_on and totals.compared < max(totals.runs, 1):
        raise CliError(f"{totals.runs - totals.compared:,} of {totals.runs:,} runs were not compared.")


def _report(
    client: "wakeline.Client", replay_id: str, fail_on: list[str] | None, *, as_json: bool, wait: float = 5
) -> "wakeline.ReplayComparison":
    from wakeline_cli.views import replay as view

    with terminal.spinner("Comparing the runs"):
        comparison = client.compare_replay(replay_id, wait=wait)
    failures = comparison.failures(*fail_on) if fail_on else []
    if as_json:
        gate = {"passed": not failures, "failures": failures} if fail_on else {}
        output.print_json(view.document(comparison) | gate)
    else:
        view.show(comparison)
    if failures:
        raise CliError(f"The replay did not pass. {' '.join(failures)}", ExitCode.GATE_FAILED)
    if fail_on:
        terminal.progress(f"The replay passed {', '.join(fail_on)}.")
    return comparison
