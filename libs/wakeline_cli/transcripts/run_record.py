"""Exports a run with its children and their sessions as JSON Lines, and imports that file on another platform."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf import json_format

import wakeline
from wakeline import _explain, _imported_runs
from wakeline.history.v1.service_pb2 import GetSessionRequest
from wakeline.publisher.v1.service_pb2 import GetPublicationRequest
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, Run, RunRecord, Step
from wakeline_chassis.proto_validation import validate
from wakeline_cli.errors import BadInput, CliError
from wakeline_cli.explanations import explain_run, run_plan
from wakeline_cli.paging import iter_items
from wakeline_cli.transcripts import exporting, importing, json_file
from wakeline_cli.transcripts.request_edits import RequestEdit

_VERSION = 1
_NOT_A_RECORD = "The file is not a run's record, as `wakeline runs export --record` writes. Nothing was stored."
# The task and the execution are left out, because they do not exist on another platform.
_COPIED_FIELDS = ("run_id", "session_id", "pull_request", "agent_id", "agent_version", "tier", "model", "name")
_ITEMS_PER_PART = 200
_BYTES_PER_PART = 2 * 2**20
# What a step's text can hold, less room for the request's digest.
_MAX_REQUEST_BYTES = 16 * 2**20 - 1024


@dataclass
class Record:
    run_id: str
    parts: list[RunRecord] = field(default_factory=list)
    requests: dict[int, RequestEdit] = field(default_factory=dict)
    """The request of each part that is a model call's step, by the part's index."""
    sessions: list[importing.Transcript] = field(default_factory=list)

    def add_value(self, value: Any) -> None:
        match value:
            case {"run": dict(fields)}:
                part = json_format.ParseDict(fields, RunRecord(), ignore_unknown_fields=True)
                # Whoever imports a run owns it, and the label keeps it from passing for one that ran here.
                part.owner = part.execution_id = part.task_id = ""
                part.labels[_imported_runs.LABEL] = "true"
                validate(pb.RecordRunsRequest(runs=[part]))
                if "request" in value:
                    self._add_request(part, value["request"])
                self.parts.append(part)
            case {"session": dict(fields)}:
                self.sessions.append(importing.Transcript())
                self.sessions[-1].add_value({"session": fields | {"owner": ""}})
            case {"entry": dict()} | {"state": dict()} if self.sessions:
                self.sessions[-1].add_value(value)
            case {"end": True}:
                pass
            case _:
                raise ValueError("expected a run, a session, or its entries or state")

    def _add_request(self, part: RunRecord, fields: Any) -> None:
        previous = next(reversed(self.requests.values()), None)
        edit = RequestEdit.parse(fields, previous.length if previous else 0)
        if len(part.steps) != 1 or edit.length > _MAX_REQUEST_BYTES:
            raise ValueError("expected one step, with a request of under 16 MiB")
        self.requests[len(self.parts)] = edit


def lines(client: wakeline.Client, run_id: str, redact: Callable[[str], str] = str) -> Iterator[str]:
    return map(redact, _lines(client, run_id, redact))


def _lines(client: wakeline.Client, run_id: str, redact: Callable[[str], str]) -> Iterator[str]:
    run_ids, session_ids, previous = [run_id], [], ""
    for each in run_ids:
        explanation = explain_run(client, each)
        run = explanation.run
        if run.traced:
            raise BadInput("A run that arrived as a trace has no such record. Send its spans to the other platform.")
        if run.task_id and explanation.review:
            # With its inputs, a review can be replayed on the platform that imports it.
            publication_id = explanation.review.publication.receipt.publication_id
            explanation.review = client.publisher.GetPublication(
                GetPublicationRequest(publication_id=publication_id, include_inputs=True)
            )
        if each == run_id:
            yield _json_line({"record": {"version": _VERSION, "run_id": run_id}})
        for part, sent in _parts(client, explanation, is_root=each == run_id):
            part.root_run_id = run.root_run_id if run.root_run_id in run_ids else ""
            if sent is None:
                yield exporting.line("run", part)
                continue
            # An edit counts characters, and could cut a secret in two, so the request is redacted first.
            request = redact(sent.json)
            edit = RequestEdit.between(previous, request, sent.digest)
            yield exporting.line("run", part, request=asdict(edit))
            previous = request
        children = iter_items(client.trajectory.ListRuns, pb.ListRunsRequest(parent_run_id=each), "runs")
        run_ids += [child.run_id for child in children]
        session_ids += [run.session_id] if run.session_id and not run.erased else []
    for session_id in dict.fromkeys(session_ids):
        try:
            session = client.history.GetSession(GetSessionRequest(session_id=session_id)).session
        except wakeline.NotFound:
            continue  # A recorder may name a session that session history does not hold.
        yield from exporting.lines(client, session, session.checkpoint_id)
    yield _json_line({"end": True})


def read(path: Path) -> Record:
    """Reads and validates a record, also from the zip archive in which GitHub serves an artifact."""
    values = json_file.values(_text(path))
    match next(values, (0, None))[1]:
        case {"record": {"version": int(version), "run_id": str(run_id)}}:
            if version > _VERSION:
                raise BadInput("A later release of Wakeline wrote this record. Nothing was stored.")
            record, last = Record(run_id), None
        case _:
            raise BadInput(_NOT_A_RECORD)
    for number, last in values:
        with importing.reporting_line(number):
            record.add_value(last)
    if last != {"end": True} or all(part.run_id != run_id for part in record.parts):
        raise BadInput("The record is cut short. Nothing was stored.")
    return record


def store(client: wakeline.Client, record: Record) -> None:
    """Stores a record. Every call is idempotent, so repeating an interrupted import finishes it."""
    for run_id in dict.fromkeys(part.run_id for part in record.parts):
        try:
            known = client.trajectory.GetRun(pb.GetRunRequest(run_id=run_id)).run
        except wakeline.NotFound:
            continue
        if not _imported_runs.is_imported(known):
            raise CliError(f"This platform already has the run {run_id}. Nothing was stored.")
    for session in record.sessions:
        assert session.header is not None  # noqa: S101
        importing.store(
            client, session.header, session.entries, advice="run the same command again", state=session.state.values()
        )
    request = ""
    for index, part in enumerate(record.parts):
        batch = pb.RecordRunsRequest(runs=[part])
        if edit := record.requests.get(index):
            request = edit.applied_to(request)
            batch.runs[0].steps[0].messages.text = _imported_runs.request_as_messages(request, edit.digest)
        client.trajectory.RecordRuns(batch)


def _text(path: Path) -> str:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        with path.open("rb") as file:
            return importing.read_text(file)
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".jsonl")]
            if len(names) != 1:
                raise BadInput(_NOT_A_RECORD)
            with archive.open(names[0]) as file:
                return importing.read_text(file)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise BadInput("The zip archive is damaged or encrypted. Nothing was stored.") from None


def _parts(
    client: wakeline.Client, explanation: wakeline.RunExplanation, *, is_root: bool
) -> Iterator[tuple[RunRecord, wakeline.ModelInput | None]]:
    """Yields a run in parts. A model call whose request can be rebuilt is a part of its own, and comes with that."""
    run = explanation.run
    steps = [*explanation.steps, _imported_runs.outcome_step(explanation)]
    yield _header(run, len(steps) + run.missing_steps, is_root=is_root), None
    # The explanation of an imported run names the execution that it had on its first platform.
    stored = run_plan(client, _explain.get_run(run.run_id))
    run_plan(client, _explain.restore_recorded_texts(run, steps, "input", "output"))
    run_plan(client, _explain.restore_recorded_texts(run, () if run.execution_id else steps, "messages"))
    part, size = RunRecord(run_id=run.run_id), 0
    for step in steps:
        if sent := _rebuilt_request(client, stored, step) if run.execution_id else None:
            # In a run that was itself imported, the messages are that request.
            step.messages.ClearField("size_bytes")
        elif run.execution_id:
            run_plan(client, _explain.restore_recorded_texts(run, [step], "messages"))
        if part.steps and (sent or len(part.steps) == _ITEMS_PER_PART or size + step.ByteSize() > _BYTES_PER_PART):
            yield part, None
            part, size = RunRecord(run_id=run.run_id), 0
        if sent:
            yield RunRecord(run_id=run.run_id, steps=[step]), sent
        else:
            part.steps.append(step)
            size += step.ByteSize()
    yield part, None
    for start in range(0, len(explanation.calls), _ITEMS_PER_PART):
        yield RunRecord(run_id=run.run_id, calls=explanation.calls[start : start + _ITEMS_PER_PART]), None


def _rebuilt_request(client: wakeline.Client, run: Run, step: Step) -> wakeline.ModelInput | None:
    if step.kind != STEP_KIND_MODEL_CALL:
        return None
    sent = run_plan(client, _explain.input_of(run, [step], whole=False))
    if error := sent.unavailable.get("json"):
        raise error
    return sent if sent.digest and len(sent.json.encode()) <= _MAX_REQUEST_BYTES else None


def _header(run: Run, step_total: int, *, is_root: bool) -> RunRecord:
    return RunRecord(
        **{name: getattr(run, name) for name in _COPIED_FIELDS},
        parent_run_id="" if is_root else run.parent_run_id,
        start_time=run.start_time if run.HasField("start_time") else None,
        end_time=run.end_time if run.HasField("end_time") else None,
        termination=run.termination,
        labels=run.labels,
        step_total=step_total,
        dropped_records=run.dropped_records,
    )


def _json_line(value: object) -> str:
    return json.dumps(value) + "\n"
