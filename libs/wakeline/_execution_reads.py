"""Reads an execution's events, prompts and answers from the runtime, reconnecting when a stream breaks."""

import contextlib
import time
from typing import Any

from wakeline._errors import DeadlineExceeded, Unavailable, WakelineError
from wakeline._sans_io import Backoff, Emit, Plan, Stream, Unary, read_stream
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent

# Failures this far apart count as separate outages, even if an idle execution sent no event between them.
_SEPARATE_OUTAGE_SECONDS = 5
# An execution survives the loss of its replica, but failover may take minutes.
FAILOVER_SECONDS = 300


def events(execution_id: str, after: int, *, until_idle: bool) -> Plan[ExecutionEvent, None]:
    backoff, has_responded, last_failure = Backoff(), False, 0.0
    while True:
        request = pb.SubscribeEventsRequest(execution_id=execution_id, after_sequence=after, until_idle=until_idle)
        stream = Stream("SubscribeEvents", request)
        try:
            while response := (yield stream):
                yield from _complete_answer(execution_id, response.event)
                after, has_responded = response.event.sequence, True
                backoff.reset()
                yield Emit([response.event])
            return
        except WakelineError as error:
            if time.monotonic() - last_failure > _SEPARATE_OUTAGE_SECONDS:
                backoff.reset()
            last_failure = time.monotonic()
            # A stream reaches its deadline whenever the execution runs longer, which is not a failure.
            if not isinstance(error, DeadlineExceeded):
                yield backoff.next_pause(error)
        yield from _wait_for_runtime(execution_id, Backoff(FAILOVER_SECONDS) if has_responded else Backoff())
        has_responded = True


def answer(execution_id: str, run_id: str) -> Plan[str, None]:
    yield Emit([(yield from _turn_text(execution_id, run_id, pb.TURN_TEXT_ANSWER))])


def prompt(execution_id: str, run_id: str) -> Plan[str, None]:
    yield Emit([(yield from _turn_text(execution_id, run_id, pb.TURN_TEXT_PROMPT))])


def _complete_answer(execution_id: str, event: ExecutionEvent) -> Plan[Any, None]:
    if event.turn_ended.answer_truncated and not event.erased:
        # If the session is deleted or unreachable, the event keeps its truncated answer and stays marked as such.
        with contextlib.suppress(WakelineError):
            whole = yield from _turn_text(execution_id, event.run_id, pb.TURN_TEXT_ANSWER)
            # The session lacks the answer if the turn was ended before it could write it.
            if whole.startswith(event.turn_ended.answer):
                event.turn_ended.answer, event.turn_ended.answer_truncated = whole, False


def _turn_text(execution_id: str, run_id: str, text: pb.TurnText.ValueType) -> Plan[Any, str]:
    request = pb.ReadTurnTextRequest(execution_id=execution_id, run_id=run_id, text=text)
    return "".join(response.text for response in (yield from read_stream("ReadTurnText", request)))


def _wait_for_runtime(execution_id: str, backoff: Backoff) -> Plan[ExecutionEvent, None]:
    """Calls GetExecution until the runtime responds. A silent stream cannot tell an outage from an idle execution."""
    while True:
        try:
            yield Unary("GetExecution", pb.GetExecutionRequest(execution_id=execution_id))
            return
        except DeadlineExceeded as error:
            yield backoff.next_pause(Unavailable(error.message, code=error.code))
        except WakelineError as error:
            yield backoff.next_pause(error)
