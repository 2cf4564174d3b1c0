"""Reads a user's text file, with a size limit, in any encoding that editors and spreadsheets save."""

from pathlib import Path

from wakeline_chassis.text_decoding import NotText, decode_text
from wakeline_cli.errors import CliError, ExitCode

MAX_BYTES = 16 << 20


class BadFile(CliError):
    def __init__(self, path: Path, problem: str, *, line: int | None = None) -> None:
        super().__init__(f"{path}{f', line {line}' if line else ''}: {problem}", ExitCode.BAD_INPUT)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadFile(path, f"{error.strerror}.") from None
    return decoded(data, path)


def decoded(data: bytes, path: Path) -> str:
    """Decodes a file's bytes, and normalizes its line endings to line feeds."""
    if len(data) > MAX_BYTES:
        raise BadFile(path, f"The file is larger than {MAX_BYTES >> 20} MiB.")
    try:
        return decode_text(data)
    except NotText as error:
        raise BadFile(path, f"The file {error}. Save it as UTF-8.") from None
