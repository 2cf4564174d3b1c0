"""Builders for the steps, calls and events that `RecordRuns` takes."""

from tests.support.trace_builders import SECONDS

ENDED = {"termination": "TERMINATION_COMPLETED"}


def at(offset=0):
    return {"seconds": SECONDS + offset}


def event(sequence, kind, **fields):
    return {"sequence": sequence, "kind": f"CALL_EVENT_KIND_{kind}", "time": at(sequence), **fields}


def reported(**counts):
    return {name: {"value": value, "known": True, "complete": True} for name, value in counts.items()}


def call(call_id, model="gpt-4o", **counts):
    finished = event(2, "CALL_FINISHED", model=model, dispatched=True, usage=reported(**counts))
    return {"call_id": call_id, "events": [finished]}


def step(step_id, text="nul\0", offset=0):
    return {"step_id": step_id, "kind": "STEP_KIND_PROMPT", "start_time": at(offset), "input": {"text": text}}
