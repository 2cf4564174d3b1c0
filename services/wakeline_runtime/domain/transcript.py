"""What a turn writes to its session, and how it reads from there what to do next."""

from collections.abc import Sequence

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part, Provenance, ToolCall
from wakeline_runtime.domain.execution import Run
from wakeline_runtime.domain.model import Reply

_FROM_THE_MODEL = (entry_pb2.ENTRY_KIND_ASSISTANT, entry_pb2.ENTRY_KIND_TOOL_CALL)


def text_of(entry: Entry) -> str:
    return "".join(part.text or part.json for part in entry.parts)


def opening(run: Run, instructions: str) -> list[Entry]:
    return [
        _entry(run, f"{run.run_id}.instructions", entry_pb2.ENTRY_KIND_SYSTEM, Part(text=instructions)),
        _entry(run, f"{run.run_id}.prompt", entry_pb2.ENTRY_KIND_USER, Part(text=run.prompt)),
    ]


def of_reply(run: Run, call_id: str, reply: Reply) -> list[Entry]:
    """Each id begins with the model call's, which is how a tool call is traced to the call that asked for it."""
    entries = []
    if reply.text or not reply.calls:
        entries.append(_entry(run, f"{call_id}.text", entry_pb2.ENTRY_KIND_ASSISTANT, Part(text=reply.text)))
    for index, call in enumerate(reply.calls):
        entry = _entry(run, f"{call_id}.{index}", entry_pb2.ENTRY_KIND_TOOL_CALL, Part(json=call.arguments))
        entry.tool_call.CopyFrom(ToolCall(call_id=call.call_id, name=call.name))
        entries.append(entry)
    for entry in entries:
        entry.provenance.CopyFrom(Provenance(provider=run.provider, model=run.model))
    return entries


def result_of(run: Run, call: Entry, text: str, *, failed: bool) -> Entry:
    entry = _entry(run, f"{call.entry_id}.result", entry_pb2.ENTRY_KIND_TOOL_RESULT, Part(text=text))
    entry.tool_call.CopyFrom(call.tool_call)
    entry.tool_call.failed = failed
    return entry


def model_call_id(entry: Entry) -> str:
    return entry.entry_id.partition(".")[0]


def model_calls(transcript: Sequence[Entry]) -> int:
    return len({model_call_id(entry) for entry in transcript if entry.kind in _FROM_THE_MODEL})


def open_calls(transcript: Sequence[Entry]) -> list[Entry]:
    """Paired by entry id, because some providers give every call the same id of their own."""
    written = {entry.entry_id for entry in transcript}
    calls = (entry for entry in transcript if entry.kind == entry_pb2.ENTRY_KIND_TOOL_CALL)
    return [call for call in calls if f"{call.entry_id}.result" not in written]


def final_answer(transcript: Sequence[Entry]) -> str | None:
    last = transcript[-1]
    return text_of(last) if last.kind == entry_pb2.ENTRY_KIND_ASSISTANT else None


def _entry(run: Run, entry_id: str, kind: entry_pb2.EntryKind.ValueType, part: Part) -> Entry:
    return Entry(entry_id=entry_id, kind=kind, turn_id=run.run_id, input_id=run.input_id, parts=[part])
