"""Prints an execution's live events as readable text."""

from wakeline.runtime.v1 import execution_pb2 as pb
from wakeline.type.v1.termination_pb2 import Termination
from wakeline_cli import terminal
from wakeline_cli.command_hints import command
from wakeline_cli.views import output
from wakeline_cli.views.table import one_line
from wakeline_wording.figures import enum_label

_INDENT = "  "
_BRIEF_CHARACTERS = 200
_ENDINGS = (pb.EXECUTION_STATUS_COMPLETED, pb.EXECUTION_STATUS_FAILED, pb.EXECUTION_STATUS_STOPPED)


class EventPrinter:
    """Prints events. The agent's text is indented, so that it cannot look like Wakeline's own messages."""

    def __init__(self, execution_id: str) -> None:
        self._execution_id = execution_id
        self._streaming: tuple[str, bool] | None = None
        self._is_mid_line = False

    def show(self, event: pb.ExecutionEvent) -> None:
        match event.WhichOneof("event"):
            case "text_streamed":
                self._stream(event.text_streamed)
            case "permission_requested":
                self._permission(event.permission_requested)
            case "context_cut":
                self._print(event.context_cut.message, "yellow")
            case "tools_left_out":
                left_out = event.tools_left_out
                self._print(
                    f"The model is not offered {_brief(', '.join(left_out.names))}. {left_out.message}", "yellow"
                )
            case _:
                if line_and_style := _describe(event):
                    self._print(*line_and_style)

    def end_text(self) -> None:
        if self._is_mid_line:
            self._is_mid_line = False
            terminal.stdout.print()

    def _stream(self, piece: pb.TextStreamed) -> None:
        if self._streaming != (piece.message_id, piece.thinking):
            self.end_text()
            self._streaming = piece.message_id, piece.thinking
        # A line's end may be split between two pieces.
        for number, line in enumerate(piece.text.replace("\r", "").split("\n")):
            if number:
                self._is_mid_line = False
                terminal.stdout.print()
            if line:
                terminal.stdout.print(
                    ("" if self._is_mid_line else _INDENT) + line, style="dim" * piece.thinking, end=""
                )
                self._is_mid_line = True

    def _permission(self, asked: pb.PermissionRequested) -> None:
        self._print(f"Permission {asked.permission_id} to {asked.kind}: {_brief(asked.title)}", "yellow")
        if asked.waits:
            output.line(asked.arguments)
            if asked.arguments_truncated:
                output.line("[The arguments go on. Only their first 4 KiB is shown.]", style="yellow")
            for answer in ("allow", "reject"):
                output.line(command("executions", answer, self._execution_id, asked.permission_id), indent=4)

    def _print(self, text: str, style: str) -> None:
        self.end_text()
        terminal.stdout.print(one_line(text), style=style)


def _describe(event: pb.ExecutionEvent) -> tuple[str, str] | None:
    """Returns a one-line description of an event and its style, or None if the event is not shown."""
    line_and_style = None
    match event.WhichOneof("event"):
        case "turn_started" | "input_queued":
            line_and_style = _input(event)
        case "tool_call_started":
            line_and_style = f"Calls {event.tool_call_started.name} {_brief(event.tool_call_started.arguments)}", "cyan"
        case "tool_call_ended" if event.tool_call_ended.failed:
            line_and_style = (
                f"The call of {event.tool_call_ended.name} failed: {_brief(event.tool_call_ended.result)}",
                "red",
            )
        case "text_withdrawn":
            line_and_style = "That reply broke off, and is withdrawn.", "yellow"
        case "permission_answered":
            answered = event.permission_answered
            answer = enum_label(pb.PermissionAnswer, answered.answer)
            line_and_style = f"Permission {answered.permission_id} was {answer}.", "yellow"
        case "mcp_mode_changed":
            line_and_style = f"The mode is now {event.mcp_mode_changed.mcp_mode}.", "dim"
        case "context_summarized":
            line_and_style = "A summary now stands in for the earlier conversation.", "dim"
        case "turn_ended":
            ended = event.turn_ended
            line_and_style = (
                f"The run ended as {enum_label(Termination, ended.termination)}. {ended.error.message}",
                "dim",
            )
        case "status_changed" if event.status_changed.status in _ENDINGS:
            changed = event.status_changed
            status = enum_label(pb.ExecutionStatus, changed.status)
            line_and_style = f"The execution has {status}. {changed.error.message}", "bold"
    return line_and_style


def _input(event: pb.ExecutionEvent) -> tuple[str, str]:
    waits = event.HasField("input_queued")
    given = event.input_queued if waits else event.turn_started
    sender = f", from {given.sent_by}" if given.sent_by else ""
    prompt = "(erased)" if event.erased else _brief(given.prompt) or "(continue)"
    if waits:
        return f"Waiting for its turn{sender}: {prompt}", "dim"
    return f"Run {event.run_id}{sender}: {prompt}", "bold"


def _brief(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _BRIEF_CHARACTERS else f"{text[:_BRIEF_CHARACTERS]}…"
