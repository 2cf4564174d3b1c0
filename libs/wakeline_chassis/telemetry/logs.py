"""Structured logging: one JSON object per line on stderr, without the text of exceptions or library messages."""

import logging
import sys
import traceback
import uuid

import structlog
from opentelemetry import trace
from structlog.typing import EventDict

from wakeline_chassis.errors import Internal


def configure(service: str, level: str) -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            lambda _, __, entry: {**entry, "service": service},
            _add_trace,
            _describe_exception,
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    # aiormq logs every failed connection, which `stay_connected` already reports once.
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)


def unexpected(error: BaseException) -> Internal:
    """Logs an unexpected exception under a new error id, and returns the `Internal` error to show the caller."""
    internal = Internal(uuid.uuid4().hex[:16])
    structlog.get_logger().error("unexpected_error", error_id=internal.error_id, exc_info=error)
    return internal


class _LibraryHandler(logging.Handler):
    """Logs only the source location of a library's message, because libraries quote payloads and URLs."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().log(
            min(record.levelno, logging.ERROR),
            "library_message",
            source=f"{record.name}:{record.funcName}:{record.lineno}",
            exc_info=record.exc_info[1] if record.exc_info else None,
        )


def _add_trace(_: object, __: str, entry: EventDict) -> EventDict:
    context = trace.get_current_span().get_span_context()
    if context.is_valid:
        entry["trace_id"] = trace.format_trace_id(context.trace_id)
    return entry


def _describe_exception(_: object, __: str, entry: EventDict) -> EventDict:
    """Logs an exception's types and stack frames but not its text, which may hold a row, a prompt or a password."""
    error = entry.pop("exc_info", None)
    while isinstance(error, BaseException) and len(entry.setdefault("exceptions", [])) < 5:
        frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        entry["exceptions"].append({"type": type(error).__qualname__, "frames": frames[-12:]})
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return entry
