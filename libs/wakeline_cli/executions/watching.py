"""Prints an execution's events as they come."""

from collections.abc import Iterator
from contextlib import contextmanager

import wakeline
from wakeline.runtime.v1.execution_pb2 import ExecutionError, ExecutionEvent, TurnEnded
from wakeline.runtime.v1.service_pb2 import GetExecutionRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, Termination
from wakeline_cli import terminal
from wakeline_cli.command_hints import command
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.views import page
from wakeline_cli.views.execution_events import Live
from wakeline_wording import figures

_EXIT_CODES = {
    "MODEL_UNREACHABLE": ExitCode.UNAVAILABLE,
    "MODEL_TIMEOUT": ExitCode.UNAVAILABLE,
    "MODEL_RATE_LIMITED": ExitCode.UNAVAILABLE,
    "MODEL_PROVIDER_ERROR": ExitCode.UNAVAILABLE,
    "MODEL_UNAUTHORIZED": ExitCode.DENIED,
}


def exit_code_of(error: ExecutionError) -> ExitCode:
    return _EXIT_CODES.get(error.reason, ExitCode.FAILED)


def watch(client: wakeline.Client, execution_id: str, *, after: int, until_idle: bool, as_json: bool) -> None:
    with _showing(execution_id, as_json=as_json) as live:
        for event in client.events(execution_id, after_sequence=after, until_idle=until_idle):
            _show(event, live)


def watch_turn(client: wakeline.Client, execution_id: str, run_id: str, *, after: int, as_json: bool) -> None:
    """Raises unless the turn completes."""
    ended: TurnEnded | None = None
    with _showing(execution_id, as_json=as_json) as live:
        for event in client.events(execution_id, after_sequence=after, until_idle=True):
            # An earlier turn that waits for an answer holds this one up.
            if event.run_id in ("", run_id) or event.permission_requested.waits:
                _show(event, live)
            if event.run_id == run_id and event.HasField("turn_ended"):
                ended = event.turn_ended
                break
    if ended is None:
        error = client.runtime.GetExecution(GetExecutionRequest(execution_id=execution_id)).execution.error
        raise CliError(f"The turn never ran. {error.message}".strip(), exit_code_of(error))
    if ended.termination != TERMINATION_COMPLETED:
        cause = ended.error.message or f"The turn ended as {figures.enum_label(Termination, ended.termination)}."
        raise CliError(f"{cause.rstrip('.')}. See: {command('why', run_id)}", exit_code_of(ended.error))


@contextmanager
def _showing(execution_id: str, *, as_json: bool) -> Iterator[Live | None]:
    live = None if as_json else Live(execution_id)
    try:
        yield live
    except KeyboardInterrupt:
        stop = command("executions", "stop", execution_id)
        raise CliError(f"Interrupted. The execution is not stopped. To stop it: {stop}", ExitCode.INTERRUPTED) from None
    finally:
        if live:
            live.end_text()


def _show(event: ExecutionEvent, live: Live | None) -> None:
    if live:
        live.show(event)
    else:
        terminal.print_json(page.document(event), indent=None)
