"""The `wakeline replay` command."""

import re
import uuid
from typing import Annotated

import typer

import wakeline
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import command
from wakeline_cli.commands import options, replays
from wakeline_cli.commands.executions.launch_and_resume import only_profile
from wakeline_cli.commands.options import option
from wakeline_cli.commands.run_filters import RunFilters, with_run_filters
from wakeline_cli.commands.sets import explaining_unknown_set
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import output

_DOLLARS = re.compile(r"[0-9]{1,12}(\.[0-9]{1,12})?")
_MODEL_HINT = " --model filters the original runs. To replay on another of the profile's models, give --new-model."


@with_run_filters
def replay(
    *,
    run_ids: Annotated[list[str] | None, options.argument("RUN", "The runs' ids, or prefixes of them.")] = None,
    profile: Annotated[str | None, option("NAME", "The agent to replay on, if there are several.", "--profile")] = None,
    new_model: Annotated[str | None, option("PROVIDER:NAME", "Another of the profile's models.")] = None,
    effort: Annotated[str | None, option("NAME", "One of the profile's efforts.")] = None,
    mode: Annotated[str | None, option("NAME", "The tool set to use, from the profile's modes.")] = None,
    max_cost: Annotated[str | None, option("DOLLARS", "Start no model call once this much is spent.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=32, metavar="N", help="The most runs at once.")] = 4,
    fail_on: replays.FailOnOption = None,
    set_name: Annotated[str | None, option("NAME", "Replay the runs of this regression set.", "--set")] = None,
    filters: RunFilters,
    last: Annotated[
        int | None, typer.Option("--last", "-n", min=1, max=1000, metavar="N", help="Only the latest N that match.")
    ] = None,
    new_id: Annotated[str | None, option("ID", "The replay's id, which makes a retry idempotent.", "--id")] = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Start it, and do not wait.")] = False,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Run past inputs again on another profile, without side effects, and compare the results.

    Choose the runs by id, by the filters of `runs list`, or by a regression set. It shows the estimated cost, and asks.
    Ctrl-C leaves the replay running. The exit code is 0 only if every run was compared, unless `--fail-on` allows less.

    Examples: `wakeline replay 3f2a --profile candidate`,
    `wakeline replay --feedback helpful=false --since 7d --profile candidate --max-cost 5`,
    `wakeline replay --set release --profile candidate --yes --fail-on lost-accepted --fail-on 'extra-cost>20%'`
    """
    from wakeline_cli.review.sandbox_connection import reconnect_if_moved
    from wakeline_wording import replays as wording

    is_filtered = bool(filters or last)
    if [bool(run_ids), is_filtered, bool(set_name)].count(True) != 1:
        choices = "Choose the runs in one way: by their ids, by filters such as --feedback, or by --set."
        raise BadInput(choices + _MODEL_HINT * bool(filters.model))
    if max_cost and not (_DOLLARS.fullmatch(max_cost) and float(max_cost)):
        raise BadInput(f"--max-cost takes a number of US dollars above 0, such as 2.50, not {max_cost}.")
    if detach and fail_on:
        raise BadInput("--detach does not wait for the result. Give --fail-on to `replays watch` instead.")
    replays.check_thresholds(fail_on)

    with platform_client(runs_work=True, leave_running=detach) as client:
        with terminal.spinner("Estimating the cost"):
            if set_name:
                chosen = _in_set(client, set_name, is_gated=bool(fail_on))
            else:
                chosen = _matching(client, filters, last) if is_filtered else _named(client, run_ids or [])
            profile = profile or only_profile(client)
            estimate = client.estimate_replay(chosen, profile, model=new_model or "")
        if not estimate.run_count:
            raise CliError(" ".join(wording.skipped(estimate)))
        if max_cost and not estimate.priced:
            raise BadInput(f"--max-cost cannot be enforced, because {estimate.model} has no price.")
        for sentence in wording.skipped(estimate):
            terminal.warning(sentence)
        cost = wording.estimate(estimate) + (f" It stops at ${max_cost}." if max_cost else "")
        terminal.confirm(cost, yes=yes)
        if yes:
            terminal.progress(cost)
        reconnect_if_moved(client)
        replay_id = new_id or uuid.uuid4().hex
        with replays.explaining_interruption(replay_id):
            started = client.start_replay(
                chosen,
                profile,
                replay_id=replay_id,
                max_cost=max_cost,
                model=new_model or "",
                effort=effort or "",
                mcp_mode=mode or "",
                concurrency=concurrency,
            )
            if detach:
                see = command("replays", "watch", replay_id)
                output.result(f"Started the replay. See: {see}", started, as_json=as_json)
            else:
                terminal.progress(f"Started the replay {replay_id}.")
                replays.follow(client, replay_id, fail_on, as_json=as_json)


def _named(client: "wakeline.Client", given: list[str]) -> list[str]:
    from wakeline._replays import MAX_RUNS

    if len(distinct := dict.fromkeys(given)) > MAX_RUNS:
        raise BadInput(f"A replay takes at most {MAX_RUNS:,} runs, not {len(distinct):,}.")
    return id_prefixes.RUN.resolve_all(client, distinct)


def _matching(client: "wakeline.Client", filters: RunFilters, last: int | None) -> list[str]:
    from wakeline import _sans_io
    from wakeline._replays import MAX_RUNS, matching

    request = filters.request()
    filters.add_ids(client, request)
    found = _sans_io.result(client.trajectory, matching(request, last or MAX_RUNS + 1))
    if not found:
        raise CliError("No run matches." + _MODEL_HINT * bool(filters.model), ExitCode.NOT_FOUND)
    if len(found) > MAX_RUNS:
        raise BadInput(f"More than {MAX_RUNS:,} runs match, which is the most for a replay. Add a filter, or --last.")
    return found


def _in_set(client: "wakeline.Client", name: str, *, is_gated: bool) -> list[str]:
    """Returns a set's runs. One that has lost some is refused before it costs anything, as it would test too little."""
    from wakeline_cli.views.regression_sets import explain_losses

    with explaining_unknown_set(name):
        ids = [run.run_id for run in client.regression_set_runs(name, allow_lost=True)]
        found = client.get_regression_set(name)
    if found.lost_run_count:
        raise CliError(explain_losses(found), ExitCode.GATE_FAILED if is_gated else ExitCode.FAILED)
    if not ids:
        raise CliError(f"The regression set {name} has no runs.", ExitCode.NOT_FOUND)
    return ids
