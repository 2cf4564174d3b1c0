"""Reads the GenAI events that arrive as OTLP logs, and joins them to the spans that they belong to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ScopeLogs
from opentelemetry.proto.trace.v1 import trace_pb2

from wakeline._text import encodable
from wakeline.messages import as_text, parsed
from wakeline_trajectory.domain import text_blocks
from wakeline_trajectory.domain.spans import UNFIT_USER, Authority, Names, SpanLogs
from wakeline_trajectory.otlp import json_encoding, limits, names
from wakeline_trajectory.otlp.attributes import plain
from wakeline_trajectory.otlp.signals import LOGS

_NOT_GENAI = "Only log records whose event name begins with gen_ai. are kept."
_NO_SPAN = "A log record needs the trace id and the span id of its span."
_DETAILS = "gen_ai.client.inference.operation.details"
_SENT, _REPLY = "gen_ai.input.messages", "gen_ai.output.messages"
# Google's instrumentations put this in place of content that they were told not to capture.
_ELIDED = "<elided>"


def read(request: ExportLogsServiceRequest) -> tuple[list[SpanLogs], Counter[str]]:
    """The good records, grouped by span, and how many were bad, by reason."""
    limits.check_items(LOGS, sum(len(scope.log_records) for each in request.resource_logs for scope in each.scope_logs))
    by_span, bad = defaultdict[tuple[bytes, bytes], list[tuple[LogRecord, Names]]](list), Counter[str]()
    for resource in request.resource_logs:
        inherited = names.of(plain(resource.resource.attributes))
        for record in (record for scope in resource.scope_logs for record in scope.log_records):
            if fault := _fault(record):
                bad[fault] += 1
            else:
                named = names.of(plain(_attributes(record)), inherited)
                by_span[record.trace_id, record.span_id].append((record, named))
    return [_span_logs(named) for named in by_span.values()], bad


def joined(stored_span: bytes, stored_logs: Sequence[bytes]) -> trace_pb2.Span:
    """The span with one more event, which holds what its logs say. The span's own attributes take precedence."""
    span, records = trace_pb2.Span.FromString(stored_span), _records(stored_logs)
    if not records:
        return span
    event = span.events.add(name=_DETAILS)
    for key, messages in _messages(records).items():
        # With content capture off, the events have roles only, and would hide the messages of another convention.
        if any(_has_content(message) for message in messages):
            event.attributes.add(key=key).value.string_value = encodable(as_text(messages))
    # Of two attributes with one key, the later is read. So a whole list of messages prevails over single ones.
    for record in records:
        # A member can send logs for a span that is withheld from them, so logs must not say whose the span is.
        event.attributes.extend(each for each in _attributes(record) if each.key not in names.USER_KEYS)
    return span


def rendered(stored_logs: Sequence[bytes]) -> bytes:
    if not stored_logs:
        return b""
    request = ExportLogsServiceRequest()
    request.resource_logs.add().scope_logs.add().log_records.extend(_records(stored_logs))
    return json_encoding.encode(request)


def _fault(record: LogRecord) -> str | None:
    if not _event_name(record).startswith("gen_ai."):
        return _NOT_GENAI
    has_ids = (len(record.trace_id), len(record.span_id)) == (16, 8) and any(record.trace_id) and any(record.span_id)
    return None if has_ids else _NO_SPAN


def _event_name(record: LogRecord) -> str:
    """SDKs that predate the `event_name` field send an attribute."""
    named = (each.value.string_value for each in record.attributes if each.key == "event.name")
    return record.event_name or next(named, "")


def _attributes(record: LogRecord) -> list[KeyValue]:
    """Some instrumentations put the attributes of a call's details in the record's body."""
    return [*record.attributes, *(record.body.kvlist_value.values if _event_name(record) == _DETAILS else ())]


def _span_logs(named: Sequence[tuple[LogRecord, Names]]) -> SpanLogs:
    records = [record for record, _ in named]
    cut: text_blocks.Blocks = {}
    long_texts = (text for record in records for text in _long_texts([record.body, *_values(record.attributes)]))
    ref = text_blocks.store(ScopeLogs(log_records=records).SerializeToString(), cut, long_texts)
    together = Names.union(each for _, each in named)
    claims = {
        field: [Authority.RESOURCE, 0, "", min(given)]
        for field, given in (("owner", together.users - {UNFIT_USER}), ("session_id", together.sessions))
        if given
    }
    return SpanLogs(records[0].trace_id.hex(), records[0].span_id.hex(), len(records), ref, cut, claims, together)


def _long_texts(values: Iterable[AnyValue]) -> Iterator[bytes]:
    """Every call logs the conversation so far again. Cut out by themselves, its messages are stored once."""
    for value in values:
        match value.WhichOneof("value"):
            case "string_value" if len(value.string_value) >= text_blocks.MIN_BLOCK_BYTES:
                yield value.string_value.encode()
            case "array_value":
                yield from _long_texts(value.array_value.values)
            case "kvlist_value":
                yield from _long_texts(_values(value.kvlist_value.values))


def _values(attributes: Iterable[KeyValue]) -> Iterator[AnyValue]:
    return (each.value for each in attributes)


def _records(stored_logs: Sequence[bytes]) -> list[LogRecord]:
    """In order of time. A record that came again in another export is listed once, but twins in one export both are."""
    records, seen = [], Counter[bytes]()
    for stored in stored_logs:
        in_export = Counter[bytes]()
        for record in ScopeLogs.FromString(stored).log_records:
            in_export[encoded := record.SerializeToString()] += 1
            if in_export[encoded] > seen[encoded]:
                seen[encoded] += 1
                records.append(record)
    return sorted(records, key=lambda record: record.time_unix_nano or record.observed_time_unix_nano)


def _messages(records: Iterable[LogRecord]) -> dict[str, list[dict[str, Any]]]:
    """Before version 1.37, the conventions have an event `gen_ai.ROLE.message` or `gen_ai.choice` for each message."""
    messages: dict[str, list[dict[str, Any]]] = {_SENT: [], _REPLY: []}
    for record in records:
        match _event_name(record).split("."):
            case [_, "choice"]:
                messages[_REPLY].append(_message("assistant", _body(record)))
            case [_, role, "message"]:
                messages[_SENT].append(_message(role, _body(record)))
    return messages


def _body(record: LogRecord) -> dict[str, Any]:
    """A map, or from exporters that cannot send one, the map as JSON."""
    (given,) = plain([KeyValue(value=record.body)]).values()
    return body if isinstance(body := parsed(given), dict) else {"content": given}


def _message(role: str, body: dict[str, Any]) -> dict[str, Any]:
    message = {"role": role, **body}
    # A choice nests its message. Gemini's content is a whole message too, whose role may differ from the event's.
    for key, nested_key in (("message", None), ("content", "parts")):
        nested = message.get(key)
        if isinstance(nested, dict) and (nested_key is None or nested_key in nested):
            del message[key]
            message.update({name: value for name, value in nested.items() if value is not None})
    if message["role"] == "model":
        message["role"] = "assistant"
    return message


def _has_content(message: dict[str, Any]) -> bool:
    return any(message.get(key) not in (None, "", [], _ELIDED) for key in ("content", "parts", "tool_calls", "message"))
