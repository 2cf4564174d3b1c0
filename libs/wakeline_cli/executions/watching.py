"""Prints an execution's events as they come."""

from collections.abc import Iterator
from contextlib import contextmanager

import wakeline
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, TurnEnded
from wakeline.runtime.v1.service_pb2 import GetExecutionRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, Termination
from wakeline_cli import terminal
from wakeline_cli.command_hints import command
from wakeline_cli.errors import CliError, ExitCode, exit_code_of
from wakeline_cli.views import output
from wakeline_cli.views.execution_events import EventPrinter
from wakeline_wording import figures


def watch(client: wakeline.Client, execution_id: str, *, after: int, until_idle: bool, as_json: bool) -> None:
    with _event_printer(execution_id, as_json=as_json) as printer:
        for event in client.events(execution_id, after_sequence=after, until_idle=until_idle):
            _show(event, printer)


def watch_turn(client: wakeline.Client, execution_id: str, run_id: str, *, after: int, as_json: bool) -> None:
    """Prints one turn's events until it ends. Raises `CliError` if the turn does not complete."""
    ended: TurnEnded | None = None
    with _event_printer(execution_id, as_json=as_json) as printer:
        for event in client.events(execution_id, after_sequence=after, until_idle=True):
            # An earlier turn that waits for an answer holds this one up.
            if event.run_id in ("", run_id) or event.permission_requested.waits:
                _show(event, printer)
            if event.run_id == run_id and event.HasField("turn_ended"):
                ended = event.turn_ended
                break
    if ended is None:
        error = client.runtime.GetExecution(GetExecutionRequest(execution_id=execution_id)).execution.error
        raise CliError(f"The turn never ran. {error.message}".strip(), exit_code_of(error.reason))
    if ended.termination != TERMINATION_COMPLETED:
        cause = ended.error.message or f"The turn ended as {figures.enum_label(Termination, ended.termination)}."
        raise CliError(f"{cause.rstrip('.')}. See: {command('why', run_id)}", exit_code_of(ended.error.reason))


@contextmanager
def _event_printer(execution_id: str, *, as_json: bool) -> Iterator[EventPrinter | None]:
    printer = None if as_json else EventPrinter(execution_id)
    try:
        yield printer
    except KeyboardInterrupt:
        stop = command("executions", "stop", execution_id)
        raise CliError(f"Interrupted. The execution is not stopped. To stop it: {stop}", ExitCode.INTERRUPTED) from None
    finally:
        if printer:
            printer.end_text()


def _show(event: ExecutionEvent, printer: EventPrinter | None) -> None:
    if printer:
        printer.show(event)
    else:
        terminal.print_json(output.to_dict(event), indent=None)
