"""An end-to-end doctor check, in which an agent makes one real tool call and its run is recorded."""

import secrets
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

import wakeline
from wakeline.runtime.v1.execution_pb2 import Execution, ExecutionError
from wakeline.runtime.v1.service_pb2 import (
    GetExecutionRequest,
    LaunchRequest,
    LaunchSettings,
    ListProfilesRequest,
    StopRequest,
    SubscribeEventsRequest,
)
from wakeline.trajectory.v1.service_pb2 import GetRunRequest
from wakeline_cli import terminal
from wakeline_cli.command_hints import command
from wakeline_cli.doctor.check_result import Finding
from wakeline_wording import figures

_TURN_SECONDS = 180
_RECORD_SECONDS = 30
_POLL_SECONDS = 0.1
_FIXES = {
    "MODEL_UNAUTHORIZED": "Give the runtime a valid key, in the variable that the provider's api_key_env names.",
    "MODEL_UNREACHABLE": "Check the provider's base_url, and that the runtime can reach it.",
    "MODEL_TIMEOUT": "Check that the provider is up, or raise its timeout_seconds.",
    "MODEL_RATE_LIMITED": "Try again later, or raise the account's limits with the provider.",
}


def findings(client: wakeline.Client, profile: str) -> Iterator[Finding]:
    names = [each.name for each in client.runtime.ListProfiles(ListProfilesRequest()).profiles]
    if profile not in names:
        fix = f"Choose from {', '.join(names)}." if names else "Add it to WAKELINE_AGENTS_FILE."
        yield Finding.failed("tool call", f"There is no profile named {profile}.", fix)
        return
    word = secrets.token_hex(4)
    request = LaunchRequest(
        execution_id=uuid.uuid4().hex,
        profile=profile,
        prompt=f'This is a check of your tools. Call the echo tool once, with the text "{word}". Then say "Done."',
        metadata={"purpose": "doctor"},
        base=LaunchSettings(end_when_idle=True, probe=True),
    )
    run_id = client.runtime.Launch(request).run_id
    with terminal.spinner(f"Waiting for {profile} to call a tool"):
        results, ended = _wait_for_turn(client, request.execution_id)
    if any(word in each for each in results) and not ended.error.reason:
        yield Finding.ok("tool call", f"{profile} called a tool, and got its result.")
    else:
        yield _failure(profile, ended.error, run_id)
    yield _check_run_recorded(client, run_id)


def _wait_for_turn(client: wakeline.Client, execution_id: str) -> tuple[list[str], Execution]:
    """Waits for the turn, and returns its tool results and the execution. The agent is always stopped."""
    results = []
    try:
        with suppress(wakeline.DeadlineExceeded):
            request = SubscribeEventsRequest(execution_id=execution_id)
            for each in client.runtime.SubscribeEvents(request, timeout=_TURN_SECONDS):
                if each.event.HasField("tool_call_ended") and not each.event.tool_call_ended.failed:
                    results.append(each.event.tool_call_ended.result)
                if each.event.permission_requested.waits:
                    terminal.progress(
                        f"The agent asks first. To allow it: {command('executions', 'allow', execution_id)}"
                    )
    finally:
        reason = f"The check was interrupted, or took more than {_TURN_SECONDS} seconds."
        client.runtime.Stop(StopRequest(execution_id=execution_id, reason=reason))
    return results, client.runtime.GetExecution(GetExecutionRequest(execution_id=execution_id)).execution


def _failure(profile: str, error: ExecutionError, run_id: str) -> Finding:
    see = f"See: {command('why', run_id, '--full')}"
    if not error.reason:
        fix = f"Give the profile a model that supports tool calls. {see}"
        return Finding.failed("tool call", f"{profile} answered without a valid call of the tool.", fix)
    fix = _FIXES.get(error.reason, "Check the profile and its provider in the agents file.")
    return Finding.failed("tool call", f"{error.message} ({error.reason})", f"{fix} {see}")


@terminal.spinner("Waiting for the run's record")
def _check_run_recorded(client: wakeline.Client, run_id: str) -> Finding:
    """Waits for the run to reach the trajectory service. It travels through RabbitMQ, so this tests the broker."""
    deadline = time.monotonic() + _RECORD_SECONDS
    while time.monotonic() < deadline:
        try:
            run = client.trajectory.GetRun(GetRunRequest(run_id=run_id)).run
        except wakeline.ConfigurationError as error:
            return Finding.warning("record", "The run's record could not be checked.", str(error))
        except (wakeline.NotFound, wakeline.Unavailable):
            pass
        else:
            if run.termination and not run.missing_steps:
                return Finding.ok("record", f"The run {run_id} was recorded. Its cost: {figures.money(run.cost)}")
        time.sleep(_POLL_SECONDS)
    fix = f"Check that the runtime and trajectory can reach RabbitMQ, and see: {command('events', 'list')}"
    return Finding.failed("record", f"The run did not reach trajectory in {_RECORD_SECONDS} seconds.", fix)
