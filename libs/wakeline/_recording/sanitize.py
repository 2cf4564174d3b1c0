"""Converts an agent's values into ones that can be recorded. Nothing raises: recording must not break the agent."""

import asyncio
import json
import logging
import time
from datetime import timedelta
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from wakeline._call_usage import MAX_TOKENS
from wakeline._ids_and_utf8 import CONTROL, MAX_ID_BYTES, is_observable
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.trajectory.v1.run_pb2 import StepText

log = logging.getLogger("wakeline.recorder")

# A step has up to two texts, and both must fit in one request.
MAX_TEXT_BYTES = 8 * 2**20
_MAX_WAIT_SECONDS = 10**9


def now() -> Timestamp:
    seconds, nanos = divmod(time.time_ns(), 10**9)
    return Timestamp(seconds=seconds, nanos=nanos)


def text(value: object) -> StepText | None:
    """Converts a value to step text: a string unchanged, and anything else as JSON. Long text is truncated."""
    if value is None:
        return None
    try:
        whole = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=_plain)
    except Exception:  # The value's own code runs here, and may raise anything.
        log.warning("A %s cannot be written as JSON, and is recorded without its text.", type(value).__name__)
        return StepText(truncated=True)
    data = whole.encode(errors="replace")
    return StepText(text=data[:MAX_TEXT_BYTES].decode(errors="ignore"), truncated=len(data) > MAX_TEXT_BYTES)


def title(value: object) -> str:
    return CONTROL.sub(" ", str(value)).encode(errors="replace")[:MAX_ID_BYTES].decode(errors="ignore")


def is_id(value: object) -> bool:
    return isinstance(value, str) and title(value) == value


def name(field: str, value: object) -> str:
    if value in ("", None) or is_observable(str(value)):
        return str(value or "")
    log.warning("A call's %s is left out: an observation holds only names, and no prose, URL or key.", field)
    return ""


def count(value: object, limit: int = MAX_TOKENS) -> int | None:
    return value if type(value) is int and 0 <= value <= limit else None


def seconds(value: object) -> timedelta | None:
    return timedelta(seconds=value) if isinstance(value, int | float) and 0 <= value < _MAX_WAIT_SECONDS else None


def failure(error: BaseException) -> tuple[observed.FailureKind.ValueType, int]:
    """Returns an error's failure kind and HTTP status. Its message is never read, as it may quote a prompt or a key."""
    status = _status(error)
    if isinstance(status, int) and 400 <= status < 600:
        by_status = {
            401: observed.FAILURE_KIND_UNAUTHORIZED,
            403: observed.FAILURE_KIND_UNAUTHORIZED,
            408: observed.FAILURE_KIND_TIMEOUT,
            429: observed.FAILURE_KIND_RATE_LIMITED,
        }
        usual = observed.FAILURE_KIND_REJECTED if status < 500 else observed.FAILURE_KIND_PROVIDER_ERROR
        return by_status.get(status, usual), int(status)
    if is_cancellation(error):
        return observed.FAILURE_KIND_CANCELLED, 0
    if any("Timeout" in kind.__name__ for kind in type(error).__mro__):
        return observed.FAILURE_KIND_TIMEOUT, 0
    if isinstance(error, ConnectionRefusedError):
        return observed.FAILURE_KIND_UNREACHABLE, 0
    return observed.FAILURE_KIND_OTHER, 0


def is_cancellation(error: BaseException) -> bool:
    return isinstance(error, asyncio.CancelledError | KeyboardInterrupt | GeneratorExit)


def _status(error: BaseException) -> object:
    try:
        return getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
    except Exception:  # A property may raise, which must not replace the agent's own error.
        return None


def _plain(value: Any) -> object:
    # The providers' SDKs return their messages as pydantic models.
    return value.model_dump(mode="json", exclude_none=True) if hasattr(value, "model_dump") else str(value)
