"""Classifies a provider's error as a `ModelFailure`, whether it is an HTTP error or is inside a 200 response."""

import contextlib
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from wakeline._ids_and_utf8 import encodable
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline_runtime.models import dialects
from wakeline_runtime.models.model_failure import ModelFailure

_MAX_ERROR_CHARS = 8192
_MAX_NESTING = 8
_STATUS_FIELDS = ("code", "status", "status_code", "http_status")
# OpenRouter puts the upstream provider's error in `raw`.
_MESSAGE_FIELDS = ("message", "error_message", "error", "detail", "msg", "status_msg", "raw")
# These fields echo the request. They are ignored so that prompt text cannot affect classification.
_ECHO_FIELDS = ("input", "failed_generation", "flagged_input", "instructions", "output", "tools")


def broken_response(hint: str = "", provider_message: str = "") -> ModelFailure:
    return ModelFailure(observed.FAILURE_KIND_BROKEN_RESPONSE, hint=hint, provider_message=provider_message)


def from_response(response: httpx2.Response, body: object) -> ModelFailure:
    failure = _classify(response.status_code, list(_fields(body)))
    failure.status_code, failure.is_before_output = response.status_code, True
    failure.retry_after = _retry_after(response.headers)
    return failure


def is_error(event: dict[str, Any]) -> bool:
    """Returns whether a JSON object in a 200 response is an error, in any format that known servers use."""
    return bool(
        event.get("error")
        or event.get("error_type")
        or event.get("error_message")
        or "error" in (event.get("type"), event.get("object"))
        or (event.get("base_resp") or {}).get("status_code")
        or (event.keys().isdisjoint(("type", "choices", "usage")) and not event.keys().isdisjoint(_MESSAGE_FIELDS))
    )


def from_event(event: object, *, is_before_output: bool) -> ModelFailure:
    """Classifies an error inside a 200 response, by the HTTP status that it states or that its text implies."""
    fields = list(_fields(event))
    given = (int(value) for name, value in fields if name in _STATUS_FIELDS and re.fullmatch(r"[45]\d\d", value))
    text = _normalized_text(fields)
    implied = (status for status, pattern in dialects.STATUS_BY_WORDS if pattern.search(text))
    failure = _classify(next(given, None) or next(implied, 500), fields)
    failure.is_before_output = is_before_output
    return failure


def _classify(status: int, fields: list[tuple[str, str]]) -> ModelFailure:
    text = _normalized_text(fields)
    messages = dict.fromkeys(value for name, value in fields if name in _MESSAGE_FIELDS)
    message = encodable(" ".join(messages or (value for _, value in fields))[:_MAX_ERROR_CHARS])
    for known in dialects.KNOWN_ERRORS:
        if status in known.statuses and (found := re.search(known.pattern, text)):
            detail = next(filter(None, found.groups()), "")
            return ModelFailure(known.kind, cause=known.cause, detail=detail, hint=known.hint, provider_message=message)
    return ModelFailure(observed.FAILURE_KIND_REJECTED, provider_message=message)


def _normalized_text(fields: list[tuple[str, str]]) -> str:
    return " ".join(" ".join(value for _, value in fields)[:_MAX_ERROR_CHARS].lower().split())


def _fields(error: object, name: str = "message", depth: int = _MAX_NESTING) -> Iterator[tuple[str, str]]:
    """Yields an error's scalar values with their field names. Also parses errors nested as JSON strings by gateways."""
    if isinstance(error, str) and error.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            error = json.loads(error)
    if isinstance(error, dict):
        for key, value in error.items() if depth else ():
            if key not in _ECHO_FIELDS:
                yield from _fields(value, key, depth - 1)
    elif isinstance(error, list):
        for item in error if depth else ():
            yield from _fields(item, name, depth - 1)
    elif error not in (None, ""):
        yield name, str(error)


def _retry_after(headers: httpx2.Headers) -> float:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value := headers.get(header, "")):
            return float(value) * unit
    try:
        return max((parsedate_to_datetime(headers.get("retry-after", "")) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, TypeError, OverflowError):
        return 0
