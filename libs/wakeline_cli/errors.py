"""The command line's exit codes, and the error that carries a one-line message and an exit code."""

from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_FOUND = 3
    UNAVAILABLE = 4
    DENIED = 5
    GATE_FAILED = 6
    INTERRUPTED = 130
    OUTPUT_CLOSED = 141


class CliError(Exception):
    """A failure that the user can act on. The message says what went wrong, and what to do."""

    def __init__(self, message: str, exit_code: ExitCode = ExitCode.FAILED) -> None:
        super().__init__(message)
        self.message = message
        self.exit_code = exit_code


class BadInput(CliError):
    def __init__(self, message: str) -> None:
        super().__init__(message, ExitCode.BAD_INPUT)


_MODEL_EXIT_CODES = {
    "MODEL_UNREACHABLE": ExitCode.UNAVAILABLE,
    "MODEL_TIMEOUT": ExitCode.UNAVAILABLE,
    "MODEL_RATE_LIMITED": ExitCode.UNAVAILABLE,
    "MODEL_PROVIDER_ERROR": ExitCode.UNAVAILABLE,
    "MODEL_UNAUTHORIZED": ExitCode.DENIED,
}


def exit_code_of(reason: str) -> ExitCode:
    """Returns the exit code for the reason that an execution failed."""
    return _MODEL_EXIT_CODES.get(reason, ExitCode.FAILED)
