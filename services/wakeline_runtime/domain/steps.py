"""A turn's entries as the steps of its run."""

import uuid
from datetime import datetime

from wakeline.history.v1.entry_pb2 import Entry
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.run_pb2 import Step, StepText
from wakeline_chassis.text import cut
from wakeline_chassis.times import timestamp
from wakeline_runtime.domain.transcript import model_call_id, text_of

# An event carries this much of each text, and points at the session for the rest.
MAX_TEXT_BYTES = 4096


def opening(instructions: Entry, prompt: Entry, at: datetime) -> list[Step]:
    return [
        Step(step_id=entry.entry_id, kind=kind, start_time=timestamp(at), end_time=timestamp(at), input=_text(entry))
        for entry, kind in ((instructions, run_pb2.STEP_KIND_INSTRUCTIONS), (prompt, run_pb2.STEP_KIND_PROMPT))
    ]


def model_call(
    call_id: str, model: str, start: datetime, end: datetime, said: Entry | None, *, last_sent: Entry, failed: bool
) -> Step:
    return Step(
        step_id=call_id,
        kind=run_pb2.STEP_KIND_MODEL_CALL,
        name=model,
        start_time=timestamp(start),
        end_time=timestamp(end),
        messages=StepText(truncated=True, entry_id=last_sent.entry_id),
        output=_text(said) if said else None,
        failed=failed,
        call_id=call_id,
    )


def tool_call(call: Entry, result: Entry, start: datetime, end: datetime) -> Step:
    return Step(
        # Not the entry's id: a call that a crash made run twice is two steps.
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
    whole = text_of(entry)
    beginning = cut(whole, MAX_TEXT_BYTES)
    return StepText(text=beginning, truncated=len(beginning) < len(whole), entry_id=entry.entry_id)
