"""Converts a turn's session entries to the steps that the trajectory service stores."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime

from wakeline._entry_text_and_media import text_of
from wakeline._ids_and_utf8 import MAX_ID_BYTES, cut
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.run_pb2 import Step, StepText
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_runtime.store.event_text import truncate
from wakeline_runtime.transcript.entries import model_call_id

_REPLY_KINDS = (entry_pb2.ENTRY_KIND_ASSISTANT, entry_pb2.ENTRY_KIND_SUMMARY)


def input_step(entry: Entry) -> Step:
    now = timestamp(datetime.now(UTC))
    kind = run_pb2.STEP_KIND_INSTRUCTIONS if entry.kind == entry_pb2.ENTRY_KIND_SYSTEM else run_pb2.STEP_KIND_PROMPT
    name = cut(f"from {entry.written_by}", MAX_ID_BYTES) if entry.written_by else ""
    return Step(step_id=entry.entry_id, kind=kind, name=name, start_time=now, end_time=now, input=_text(entry))


def context_step(briefed: Entry, start: datetime) -> Step:
    """Builds the step that gathered what a briefing puts in front of the prompt."""
    return Step(
        step_id=f"{briefed.entry_id}.context",
        kind=run_pb2.STEP_KIND_RETRIEVAL,
        name="pull request",
        start_time=timestamp(start),
        end_time=timestamp(datetime.now(UTC)),
        output=_text(briefed),
    )


def runtime_call(tool: str, start: datetime, result: str) -> Step:
    """Builds the step of a tool call that the runtime made without a model."""
    step = notice(tool, result)
    step.kind = run_pb2.STEP_KIND_TOOL_CALL
    step.start_time.FromDatetime(start)
    return step


def notice(name: str, text: str) -> Step:
    """Builds a step that reports an action of the runtime itself, such as a reminder or a truncation."""
    kept, is_truncated = truncate(text)
    now = timestamp(datetime.now(UTC))
    return Step(
        step_id=uuid.uuid4().hex,
        kind=run_pb2.STEP_KIND_OTHER,
        name=name,
        start_time=now,
        end_time=now,
        output=StepText(text=kept, truncated=is_truncated),
    )


def model_call(
    call_id: str,
    model: str,
    start: datetime,
    end: datetime,
    reply: Sequence[Entry],
    last_sent: str = "",
    *,
    failed: bool = False,
) -> Step:
    """Builds a model call's step. `last_sent` is the id of the last entry in the request, if it is known."""
    return Step(
        step_id=call_id,
        kind=run_pb2.STEP_KIND_MODEL_CALL,
        name=model,
        start_time=timestamp(start),
        end_time=timestamp(end),
        messages=StepText(truncated=True, entry_id=last_sent) if last_sent else None,
        output=next((_text(entry) for entry in reversed(reply) if entry.kind in _REPLY_KINDS), None),
        failed=failed,
        call_id=call_id,
    )


def tool_call(call: Entry, result: Entry, start: datetime, end: datetime) -> Step:
    return Step(
        step_id=uuid.uuid4().hex,
        kind=run_pb2.STEP_KIND_TOOL_CALL,
        name=call.tool_call.name,
        start_time=timestamp(start),
        end_time=timestamp(end),
        input=_text(call),
        output=_text(result),
        failed=result.tool_call.failed,
        call_id=model_call_id(call),
    )


def _text(entry: Entry) -> StepText:
    kept, is_truncated = truncate(text_of(entry))
    return StepText(text=kept, truncated=is_truncated, entry_id=entry.entry_id)
