"""Reads the GenAI events that arrive as OTLP logs, and joins them to the spans that they belong to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ScopeLogs
from opentelemetry.proto.trace.v1 import trace_pb2

from wakeline._chat_messages import as_text, parsed
from wakeline._ids_and_utf8 import encodable
from wakeline_trajectory.domain import text_blocks
from wakeline_trajectory.domain.spans import INVALID_USER, Authority, Identities, SpanLogs
from wakeline_trajectory.otlp import json_encoding, span_reader
from wakeline_trajectory.otlp.attributes import to_dict
from wakeline_trajectory.otlp.traces_and_logs import LOGS, check_items

_NOT_GENAI = "Only log records whose event name begins with gen_ai. are kept."
_NO_SPAN = "A log record needs the trace id and the span id of its span."
_DETAILS = "gen_ai.client.inference.operation.details"
_SENT, _REPLY = "gen_ai.input.messages", "gen_ai.output.messages"
# Google's instrumentations put this in place of content that they were told not to capture.
_ELIDED = "<elided>"


def read(request: ExportLogsServiceRequest) -> tuple[list[SpanLogs], Counter[str]]:
    """Returns an export's valid log records grouped by span, and how many were rejected, by reason."""
    check_items(LOGS, sum(len(scope.log_records) for each in request.resource_logs for scope in each.scope_logs))
    by_span, bad = defaultdict[tuple[bytes, bytes], list[tuple[LogRecord, Identities]]](list), Counter[str]()
    for resource in request.resource_logs:
        inherited = span_reader.identities_in(to_dict(resource.resource.attributes))
        for record in (record for scope in resource.scope_logs for record in scope.log_records):
            if reason := _rejection_reason(record):
                bad[reason] += 1
            else:
                named = span_reader.identities_in(to_dict(_attributes(record)), inherited)
                by_span[record.trace_id, record.span_id].append((record, named))
    return [_span_logs(named) for named in by_span.values()], bad


def join_to_span(stored_span: bytes, stored_logs: Sequence[bytes]) -> trace_pb2.Span:
    """Returns the span with its logs' content added as one event. The span's own attributes take precedence."""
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
        event.attributes.extend(each for each in _attributes(record) if each.key not in span_reader.USER_KEYS)
    return span


def render(stored_logs: Sequence[bytes]) -> bytes:
    if not stored_logs:
        return b""
    request = ExportLogsServiceRequest()
    request.resource_logs.add().scope_logs.add().log_records.extend(_records(stored_logs))
    return json_encoding.encode(request)


def _rejection_reason(record: LogRecord) -> str | None:
    if not _event_name(record).startswith("gen_ai."):
        return _NOT_GENAI
    has_ids = (len(record.trace_id), len(record.span_id)) == (16, 8) and any(record.trace_id) and any(record.span_id)
    return None if has_ids else _NO_SPAN


def _event_name(record: LogRecord) -> str:
    """Returns a record's event name, which SDKs that predate the `event_name` field send as an attribute."""
    named = (each.value.string_value for each in record.attributes if each.key == "event.name")
    return record.event_name or next(named, "")


def _attributes(record: LogRecord) -> list[KeyValue]:
    """Returns a record's attributes, including those that some instrumentations put in the body of a details event."""
    return [*record.attributes, *(record.body.kvlist_value.values if _event_name(record) == _DETAILS else ())]


def _span_logs(named: Sequence[tuple[LogRecord, Identities]]) -> SpanLogs:
    records = [record for record, _ in named]
    blocks: text_blocks.Blocks = {}
    long_texts = (text for record in records for text in _long_texts([record.body, *_values(record.attributes)]))
    ref = text_blocks.split(ScopeLogs(log_records=records).SerializeToString(), blocks, long_texts)
    together = Identities.union(each for _, each in named)
    claims = {
        field: [Authority.RESOURCE, 0, "", min(given)]
        for field, given in (("owner", together.users - {INVALID_USER}), ("session_id", together.sessions))
        if given
    }
    return SpanLogs(records[0].trace_id.hex(), records[0].span_id.hex(), len(records), ref, blocks, claims, together)


def _long_texts(values: Iterable[AnyValue]) -> Iterator[bytes]:
    """Yields the long strings, which get their own blocks so that messages repeated by every call are stored once."""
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
    """Returns the records by time. A record resent in a later export is dropped, but duplicates within one are kept."""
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
    """Collects messages from the `gen_ai.ROLE.message` and `gen_ai.choice` events of conventions before 1.37."""
    messages: dict[str, list[dict[str, Any]]] = {_SENT: [], _REPLY: []}
    for record in records:
        match _event_name(record).split("."):
            case [_, "choice"]:
                messages[_REPLY].append(_message("assistant", _body(record)))
            case [_, role, "message"]:
                messages[_SENT].append(_message(role, _body(record)))
    return messages


def _body(record: LogRecord) -> dict[str, Any]:
    """Returns a record's body as a dict. Exporters that cannot send a map send it as JSON."""
    (given,) = to_dict([KeyValue(value=record.body)]).values()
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
