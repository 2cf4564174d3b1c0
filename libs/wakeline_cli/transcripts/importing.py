"""Imports a session from a file. The whole file is validated before anything is stored."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from google.protobuf import json_format

import wakeline
from wakeline._entry_text_and_media import batches
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import AppendEntriesRequest, CreateSessionRequest
from wakeline.history.v1.state_pb2 import StateValue
from wakeline_chassis import entry_validation
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.proto_validation import validate
from wakeline_chassis.text_decoding import NotText, decode_text
from wakeline_cli import error_translation, terminal
from wakeline_cli.errors import BadInput, CliError
from wakeline_cli.transcripts import chat_message_import, json_file
from wakeline_cli.transcripts.json_file import BadLine

MAX_FILE_BYTES = 2**30

_BASE64 = re.compile(r"[A-Za-z0-9+/_-]*={0,2}")
# What a bad value raises while it is converted and checked.
_CONVERSION_ERRORS = (
    ValueError,
    TypeError,
    OverflowError,
    SystemError,
    RecursionError,
    json_format.ParseError,
    InvalidArgument,
)


@dataclass
class Transcript:
    header: CreateSessionRequest | None = None
    entries: list[Entry] = field(default_factory=list)
    state: dict[str, StateValue] = field(default_factory=dict)
    _ids: set[str] = field(default_factory=set)
    _open_calls: Counter[str] = field(default_factory=Counter)

    def add_value(self, value: Any) -> None:
        match value:
            case {"role": _}:
                self._add_converted(chat_message_import.entries_of(value))
            case {"messages": list()}:
                self._add_request(value)
            case list():
                self._add_values(value, "")
            case {"session": dict(fields)} if len(value) == 1:
                self._require_start()
                self.header = json_format.ParseDict(fields, CreateSessionRequest())
                validate(self.header)
            case {"entry": dict(fields)} if len(value) == 1:
                self._add(_entry(fields))
            case {"state": dict(fields)} if len(value) == 1:
                self._add_state(fields)
            case _:
                raise ValueError('expected {"session": ...}, {"entry": ...}, {"state": ...} or a message with a role')

    def _add_request(self, request: dict[str, Any]) -> None:
        self._require_start()
        self._add_converted(chat_message_import.system_entries(request))
        self._add_values(request["messages"], "messages")
        if self.entries:
            self.entries[0].parts.extend(chat_message_import.request_envelope(request))
            _check_fields(self.entries[0])

    def _add_values(self, values: list[Any], list_name: str) -> None:
        for index, value in enumerate(values):
            try:
                self.add_value(value)
            except _CONVERSION_ERRORS as error:
                raise ValueError(f"in {list_name}[{index}], {_describe(error)}") from None

    def _add_converted(self, entries: list[Entry]) -> None:
        for entry in entries:
            entry.entry_id = f"imported-{len(self.entries) + 1}"
            self._add(entry)

    def _add_state(self, fields: dict[str, Any]) -> None:
        value = json_format.ParseDict(fields, StateValue())
        validate(value)
        if value.HasField("value") and not _BASE64.fullmatch(fields["value"]):
            raise ValueError("value is not base64")
        if value.key in self.state:
            raise ValueError("earlier state has the same key")
        if value.position > len(self.entries):
            raise ValueError("position is past the entries before this line")
        self.state[value.key] = value

    def _require_start(self) -> None:
        if self.header or self.entries:
            raise ValueError("a second conversation begins here, and a file holds one")

    def _add(self, entry: Entry) -> None:
        _check_fields(entry)
        if entry.position not in (0, len(self.entries) + 1):
            raise ValueError(
                f"expected position {len(self.entries) + 1}, not {entry.position}."
                " If entries were removed on purpose, remove the positions too"
            )
        if entry.entry_id in self._ids:
            raise ValueError("an earlier entry has the same entry_id")
        if entry.summary_end_position > len(self.entries):
            raise ValueError("summary_end_position must be before the summary")
        if entry.kind == entry_pb2.ENTRY_KIND_TOOL_CALL:
            self._open_calls[entry.tool_call.call_id] += 1
            if self._open_calls.total() > entry_validation.MAX_OPEN_CALLS:
                raise ValueError(f"more than {entry_validation.MAX_OPEN_CALLS:,} tool calls are without a result")
        elif entry.kind == entry_pb2.ENTRY_KIND_TOOL_RESULT:
            self._open_calls -= Counter([entry.tool_call.call_id])
        self._ids.add(entry.entry_id)
        self.entries.append(entry)


def _check_fields(entry: Entry) -> None:
    try:
        validate(AppendEntriesRequest(session_id="checking", entries=[entry]))
    except InvalidArgument as error:
        raise ValueError(error.message.replace("entries[0].", "").replace("entries[0]", "the entry")) from None
    for name, fault in entry_validation.faults(entry):
        raise ValueError(f"{name} {fault}")


def _entry(fields: dict[str, Any]) -> Entry:
    if isinstance(fields.get("kind"), bool):
        raise ValueError("kind must be a name, such as ENTRY_KIND_USER")
    entry = json_format.ParseDict(fields, Entry())
    for number, part in enumerate(entry.parts):
        # protobuf skips invalid base64 characters, so a damaged image would be stored silently.
        if part.media.HasField("data") and not _BASE64.fullmatch(fields["parts"][number]["media"]["data"]):
            raise ValueError(f"parts[{number}].media.data is not base64")
    return entry


def _describe(error: Exception) -> str:
    # protobuf raises `SystemError` for half of a pair in the name of a field or of an enum's value.
    if isinstance(error, UnicodeError | SystemError):
        return "a text holds half of a surrogate pair"
    return str(error).partition("\n")[0][:300]


@contextmanager
def reporting_line(number: int) -> Iterator[None]:
    """Turns what a bad value raises inside the block into an error that names its line."""
    try:
        yield
    except _CONVERSION_ERRORS as error:
        raise BadLine(number, _describe(error)) from None


def read_text(file: IO[bytes]) -> str:
    content = bytearray()
    while piece := file.read(2**20):
        content += piece
        if len(content) > MAX_FILE_BYTES:
            raise BadInput("A file to import may have 1 GiB. Nothing was stored.")
    try:
        return decode_text(bytes(content))
    except NotText as error:
        raise BadInput(f"The file {error}. Save it as UTF-8. Nothing was stored.") from None


def read(file: IO[bytes]) -> Transcript:
    transcript = Transcript()
    for line, value in json_file.values(read_text(file)):
        with reporting_line(line):
            transcript.add_value(value)
    if not (transcript.header or transcript.entries):
        raise BadInput("The file holds no session and no message. Nothing was stored.")
    return transcript


def store(
    client: wakeline.Client,
    header: CreateSessionRequest,
    entries: list[Entry],
    advice: str = "",
    *,
    state: Iterable[StateValue] = (),
) -> None:
    """Stores a session in batches. Every call is idempotent, so repeating an interrupted import finishes it."""
    advice = advice or f"run the same command with --id {shlex.quote(header.session_id)}"
    appends = list(batches(entries))
    if len(appends) > 1:
        # The advice is printed first, because a killed process cannot print it afterwards.
        terminal.progress(f"Importing in {len(appends):,} parts. If this is cut short, {advice}")
    try:
        created = client.history.CreateSession(header).session
        stored = 0
        for batch in appends:
            request = AppendEntriesRequest(session_id=header.session_id, entries=batch, expected_head_position=stored)
            stored = client.history.AppendEntries(request).head_position
        for revision, values in enumerate(batches(state), max(created.revision, 1) + len(appends)):
            request = AppendEntriesRequest(session_id=header.session_id, state=values, expected_revision=revision)
            client.history.AppendEntries(request)
    except (wakeline.AlreadyExists, wakeline.Aborted):
        raise CliError(f"The id {header.session_id} is taken. Choose another with --id.") from None
    except (wakeline.InvalidArgument, wakeline.PermissionDenied):
        raise
    except (wakeline.WakelineError, KeyboardInterrupt) as error:
        cause = error_translation.to_cli_error(error) or CliError(str(error))
        raise CliError(f"{cause.message.rstrip('.')}. To finish the import, {advice}", cause.exit_code) from None
