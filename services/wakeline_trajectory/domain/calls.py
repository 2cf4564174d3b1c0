"""Puts a model call together from its parts."""

import copy

from wakeline.trajectory.v1 import observation_pb2
from wakeline.trajectory.v1.observation_pb2 import CallEvent, ModelCall
from wakeline_chassis.errors import InvalidArgument
from wakeline_trajectory.domain.errors import RunConflict

MAX_EVENTS = 200


def merge(known: ModelCall, part: ModelCall) -> ModelCall:
    """Gives the same call whatever the order of the parts, and however often one comes."""
    set_before = {field.name: value for field, value in known.ListFields()}
    for field, value in part.ListFields():
        if field.name != "events" and set_before.get(field.name, value) != value:
            raise RunConflict(f"The {field.name} of call {part.call_id}")

    events = {event.sequence: event for event in known.events}
    for event in part.events:
        if events.setdefault(event.sequence, event) != event:
            raise RunConflict(f"Event {event.sequence} of call {part.call_id}")
    if len(events) > MAX_EVENTS:
        raise InvalidArgument({"calls.events": f"would give call {part.call_id} over {MAX_EVENTS} events"})

    merged = copy.copy(known)
    merged.MergeFrom(part)
    merged.ClearField("events")
    merged.events.extend(sorted(events.values(), key=lambda event: (event.time.ToNanoseconds(), event.sequence)))
    return merged


def terminal_event(call: ModelCall) -> CallEvent | None:
    finished = observation_pb2.CALL_EVENT_KIND_CALL_FINISHED
    return next((event for event in reversed(call.events) if event.kind == finished), None)
