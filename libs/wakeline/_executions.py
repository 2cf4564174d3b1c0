"""The plans that hide the runtime's reconnections, and its cutting of long answers."""

import contextlib
import time
from typing import Any

from wakeline._errors import DeadlineExceeded, Unavailable, WakelineError
from wakeline._plans import Call, Give, Patience, Plan, Stream, whole_stream
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent
from wakeline.runtime.v1.service_pb2 import (
    TURN_TEXT_ANSWER,
    TURN_TEXT_PROMPT,
    GetExecutionRequest,
    ReadTurnTextRequest,
    SubscribeEventsRequest,
    TurnText,
)

# Failures so far apart are separate, although an idle execution gave no event between them.
_SETTLED_SECONDS = 5
# An execution survives its replica, and a new one may be minutes in coming.
_OUTAGE_SECONDS = 300


def events(execution_id: str, after: int, *, until_idle: bool) -> Plan[ExecutionEvent, None]:
    patience, has_answered, last_failure = Patience(), False, 0.0
    while True:
        request = SubscribeEventsRequest(execution_id=execution_id, after_sequence=after, until_idle=until_idle)
        stream = Stream("SubscribeEvents", request)
        try:
            while response := (yield stream):
                yield from _complete_answer(execution_id, response.event)
                after, has_answered = response.event.sequence, True
                patience.reset()
                yield Give([response.event])
            return
        except WakelineError as error:
            if time.monotonic() - last_failure > _SETTLED_SECONDS:
                patience.reset()
            last_failure = time.monotonic()
            # A deadline bounds one stream, and a quiet execution outlasts it.
            if not isinstance(error, DeadlineExceeded):
                yield patience.after(error)
        yield from _wait_for_runtime(execution_id, Patience(_OUTAGE_SECONDS) if has_answered else Patience())
        has_answered = True


def answer(execution_id: str, run_id: str) -> Plan[str, None]:
    yield Give([(yield from _turn_text(execution_id, run_id, TURN_TEXT_ANSWER))])


def prompt(execution_id: str, run_id: str) -> Plan[str, None]:
    yield Give([(yield from _turn_text(execution_id, run_id, TURN_TEXT_PROMPT))])


def _complete_answer(execution_id: str, event: ExecutionEvent) -> Plan[Any, None]:
    if event.turn_ended.answer_truncated and not event.erased:
        # If the session is deleted or out of reach, the event goes on saying that it is cut.
        with contextlib.suppress(WakelineError):
            whole = yield from _turn_text(execution_id, event.run_id, TURN_TEXT_ANSWER)
            # The session lacks the answer if the turn was ended before it could write it.
            if whole.startswith(event.turn_ended.answer):
                event.turn_ended.answer, event.turn_ended.answer_truncated = whole, False


def _turn_text(execution_id: str, run_id: str, text: TurnText.ValueType) -> Plan[Any, str]:
    request = ReadTurnTextRequest(execution_id=execution_id, run_id=run_id, text=text)
    return "".join(response.text for response in (yield from whole_stream("ReadTurnText", request)))


def _wait_for_runtime(execution_id: str, patience: Patience) -> Plan[ExecutionEvent, None]:
    """Silence on a stream proves nothing, so it is this call that gives up on a runtime that is gone."""
    while True:
        try:
            yield Call("GetExecution", GetExecutionRequest(execution_id=execution_id))
            return
        except DeadlineExceeded as error:
            yield patience.after(Unavailable(error.message, code=error.code))
        except WakelineError as error:
            yield patience.after(error)
