"""Reads a prompt, its attachments and its result schema from arguments, files or standard input."""

import mimetypes
import sys
from collections.abc import Sequence
from pathlib import Path

from wakeline.history.v1.entry_pb2 import Media
from wakeline_cli import terminal
from wakeline_cli.errors import BadInput
from wakeline_cli.text_files import MAX_BYTES, BadFile, decoded, read_text

# The runtime's limits. Above the total attachment size, gRPC would reject the request without a clear reason.
_PROMPT_BYTES = 2 * 2**20
_ATTACHMENTS = 32
_ATTACHMENT_BYTES = 8 * 2**20 - 1024
_ALL_ATTACHMENTS_BYTES = 13 * 2**20

# Python 3.11 knows this type only if the system's tables have it.
mimetypes.add_type("image/webp", ".webp")


def read_prompt(given: str | None, file: Path | None) -> str:
    """Returns the prompt, or "" if none was given. An empty file is rejected, as it would mean "continue"."""
    if given is not None and file is not None:
        raise BadInput("Give either a prompt or --prompt-file.")
    if "-" in (given, str(file)):
        if sys.stdin.isatty():
            terminal.progress("Type the prompt, and end it with Ctrl-D.")
        prompt = decoded(sys.stdin.buffer.read(MAX_BYTES + 1), Path("standard input"))
    elif file is not None:
        prompt = read_text(file)
    elif given is None:
        return ""
    else:
        prompt = given
    if not prompt.strip():
        raise BadInput("The prompt is empty.")
    if len(prompt.encode()) > _PROMPT_BYTES:
        raise BadInput(f"A prompt may have {_PROMPT_BYTES >> 20} MiB.")
    return prompt


def read_result_schema(file: Path | None) -> str:
    """Returns a schema file's text, which the runtime checks, or "" without a file."""
    schema = read_text(file).strip() if file else ""
    if file and not schema:
        raise BadFile(file, "It is empty.")
    return schema


def read_attachments(paths: Sequence[Path] | None) -> list[Media]:
    if len(paths or ()) > _ATTACHMENTS:
        raise BadInput(f"A prompt may have {_ATTACHMENTS} attachments.")
    attachments = [_attachment(path) for path in paths or ()]
    if sum(len(each.data) for each in attachments) > _ALL_ATTACHMENTS_BYTES:
        raise BadInput(f"Attachments may have {_ALL_ATTACHMENTS_BYTES >> 20} MiB in all.")
    return attachments


def _attachment(path: Path) -> Media:
    try:
        with path.open("rb") as file:
            data = file.read(_ATTACHMENT_BYTES + 1)
    except OSError as error:
        raise BadFile(path, f"{error.strerror}.") from None
    if not data or len(data) > _ATTACHMENT_BYTES:
        raise BadFile(path, "An attachment must be smaller than 8 MiB, and not empty.")
    # The runtime tells text by its content, whatever the type says.
    media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
    return Media(media_type=media_type, file_name=terminal.printable(path.name), data=data)
