"""Merges the separately recorded parts of a model call, and computes the call's token counts and cost."""

import copy
from collections.abc import Iterator
from datetime import UTC
from typing import NamedTuple

from google.protobuf.message import Message

from wakeline._call_usage import MAX_CALL_EVENTS, event_order, tally_of, terminal_event
from wakeline._ids_and_utf8 import is_observable
from wakeline._usage_tally import Tally
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.prices import PriceList, Rates
from wakeline_trajectory.domain.errors import RunConflict

_OUTPUT_ONLY = ("wall_time", "summary", "aggregate")


class CountedCall(NamedTuple):
    call: ModelCall
    model: str
    # The tally is stored with the call, so that a later price list does not change what the call cost.
    tally: Tally


def count_and_price(call: ModelCall, prices: PriceList) -> CountedCall:
    terminal = terminal_event(call)
    naming = [event for event in (terminal, *reversed(call.events)) if event]
    model = next((event.model for event in naming if event.model), "")
    tally = tally_of(call)
    if terminal and (tally["input_known"] or tally["output_known"]):
        backend = next((event.backend for event in naming if event.backend), "")
        time = (call.start_time if call.HasField("start_time") else terminal.time).ToDatetime(UTC)
        rates: Rates | None
        lowest: Rates | None
        if call.HasField("price"):
            rates = lowest = Rates.of(call.price)
        else:
            rates = prices.rates(backend, model, time, tally["input"], terminal.service_tier)
            # A price tier depends on the size of one request. A sum of requests does not show whether any reached it.
            is_sum = call.aggregate or tally["structural_repairs"]
            lowest = prices.rates(backend, model, time, 0, terminal.service_tier) if is_sum else rates
        if lowest:
            doubt = {} if lowest == rates and not terminal.other_charges else {"cost_gaps": 1}
            tally = Tally.of({**tally, **lowest.charge(tally), **doubt})
    return CountedCall(call, model, tally)


def merge(known: ModelCall, part: ModelCall) -> ModelCall:
    """Merges a part into a stored call. The result does not depend on the order or the repetition of parts."""
    if field := next(_credential_fields(part), None):
        raise InvalidArgument({f"calls.{field}": "looks like a credential, which an observation must not hold"})
    set_before = {field.name: value for field, value in known.ListFields()}
    for given, value in part.ListFields():
        if given.name not in ("events", *_OUTPUT_ONLY) and set_before.get(given.name, value) != value:
            raise RunConflict(f"The {given.name} of call {part.call_id}")

    events = {event.sequence: event for event in known.events}
    for event in part.events:
        if events.setdefault(event.sequence, event) != event:
            raise RunConflict(f"Event {event.sequence} of call {part.call_id}")
    if len(events) > MAX_CALL_EVENTS:
        raise InvalidArgument({"calls.events": f"would give call {part.call_id} over {MAX_CALL_EVENTS} events"})

    merged = copy.copy(known)
    merged.MergeFrom(part)
    for name in ("events", *_OUTPUT_ONLY):
        merged.ClearField(name)  # type: ignore[arg-type]
    merged.events.extend(sorted(events.values(), key=event_order))
    return merged


def _credential_fields(call: ModelCall) -> Iterator[str]:
    holders: list[tuple[str, Message]] = [("", call), ("context.", call.context), ("prompt.", call.prompt)]
    for path, holder in (*holders, *(("events.", event) for event in call.events)):
        for field, value in holder.ListFields():
            if isinstance(value, str) and not is_observable(value):
                yield path + field.name
