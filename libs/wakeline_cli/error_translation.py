"""Translates exceptions into one-line error messages and exit codes."""

import typer

from wakeline import ConfigurationError, WakelineError
from wakeline_chassis.errors import StartupError
from wakeline_cli.errors import BadInput, CliError, ExitCode

_EXIT_CODES = {
    "INVALID_ARGUMENT": ExitCode.BAD_INPUT,
    "OUT_OF_RANGE": ExitCode.BAD_INPUT,
    "NOT_FOUND": ExitCode.NOT_FOUND,
    "UNAVAILABLE": ExitCode.UNAVAILABLE,
    "DEADLINE_EXCEEDED": ExitCode.UNAVAILABLE,
    "RESOURCE_EXHAUSTED": ExitCode.UNAVAILABLE,
    "PERMISSION_DENIED": ExitCode.DENIED,
    "UNAUTHENTICATED": ExitCode.DENIED,
}


def to_cli_error(error: BaseException) -> CliError | None:
    """Converts an expected exception to a `CliError`. Returns None for a bug, which should show a traceback."""
    match error:
        case CliError():
            return error
        case StartupError():
            return CliError(str(error))
        case ConfigurationError():
            return CliError(error.message, ExitCode.UNAVAILABLE)
        case WakelineError(reason="TENANT_REQUIRED"):
            how = "Give --tenant if the command has it, or set WAKELINE_TENANT."
            return BadInput(f"A platform token needs a tenant to act in. {how}")
        case WakelineError():
            return CliError(error.message, _EXIT_CODES.get(error.code.name, ExitCode.FAILED))
        case typer.TyperException():
            message = " ".join(error.format_message().split())
            command = getattr(getattr(error, "ctx", None), "command_path", "wakeline")
            return BadInput(f"{message}{'' if message.endswith(('.', '?')) else '.'} See: {command} --help")
        case KeyboardInterrupt() | typer.Abort():
            return CliError("Interrupted.", ExitCode.INTERRUPTED)
        case OSError():
            place = f"Cannot use {error.filename}: " if error.filename else ""
            exit_code = ExitCode.DENIED if isinstance(error, PermissionError) else ExitCode.FAILED
            return CliError(f"{place}{error.strerror or error}.", exit_code)
        case BaseExceptionGroup():
            return to_cli_error(error.exceptions[0])
    return None
