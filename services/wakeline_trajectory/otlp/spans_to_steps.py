"""Converts the spans of an OTLP export to steps, and renders a stored span for `ReadStep`."""

import functools
import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from wakeline._chat_messages import as_text, text_of
from wakeline._ids_and_utf8 import encodable, is_id, is_observable
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.service_pb2 import STEP_PART_MESSAGES, STEP_PART_SPAN, StepPart
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_FAILED
from wakeline_trajectory.domain import text_blocks
from wakeline_trajectory.domain.run import MAX_LABELS, SUGGESTS_MODEL_CALL
from wakeline_trajectory.domain.spans import LABEL, Authority, Claims, Identities, Outline, Span, set_nanos
from wakeline_trajectory.domain.steps import NewStep
from wakeline_trajectory.otlp import json_encoding, model_call_heuristics, span_reader
from wakeline_trajectory.otlp.attributes import Attributes, to_dict
from wakeline_trajectory.otlp.span_reader import as_id
from wakeline_trajectory.otlp.traces_and_logs import TRACES, check_items, check_origins

_LABEL_PREFIX = "wakeline.label."
_BAD_IDS = "A span needs a trace id of 16 bytes and a span id of 8, not all zero."
_NO_TIME = "A span needs a start time."
# Providers' random ids are longer than this. A counter, or Ollama's `chatcmpl-123`, is shorter.
_UNIQUE_ID_LENGTH = 20
_ENTRY_KINDS = (trace_pb2.Span.SPAN_KIND_SERVER, trace_pb2.Span.SPAN_KIND_CONSUMER)


class _Origin(NamedTuple):
    """An OTLP resource and instrumentation scope, parsed once for all the spans that share them."""

    ref: text_blocks.Ref
    blocks: text_blocks.Blocks
    claims: Claims
    identities: Identities
    scope: str


def read(request: ExportTraceServiceRequest) -> tuple[list[Span], Counter[str]]:
    """Returns an export's valid spans, and how many were rejected, by reason."""
    check_items(TRACES, sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans))
    good, bad, origin_bytes = [], Counter[str](), 0
    # A collector's batch repeats the same few resources and scopes for every export that went into it.
    origin_of = functools.cache(_origin)
    for resource in request.resource_spans:
        for scope in (each for each in resource.scope_spans if each.spans):
            origin = origin_of(_without_spans(resource, scope))
            origin_bytes += origin.ref.size * len(scope.spans)
            check_origins(origin_bytes)
            for span in scope.spans:
                if reason := _rejection_reason(span):
                    bad[reason] += 1
                else:
                    good.append(_span(span, origin))
    return good, bad


def read_one(span: trace_pb2.Span, stored_origin: bytes) -> Span:
    return _span(span, _origin(stored_origin))


def render(part: StepPart.ValueType, span: trace_pb2.Span, stored_origin: bytes) -> bytes:
    """Renders a span as OTLP JSON, or its messages or reply. These are derived on request, so they take no storage."""
    if part == STEP_PART_SPAN:
        resource = trace_pb2.ResourceSpans.FromString(stored_origin)
        resource.scope_spans[0].spans.append(span)
        return json_encoding.encode(ExportTraceServiceRequest(resource_spans=[resource]))
    messages = (span_reader.sent_in if part == STEP_PART_MESSAGES else span_reader.reply_in)(
        span_reader.attributes_of(span)
    )
    return encodable(as_text(messages)).encode() if messages else b""


def _rejection_reason(span: trace_pb2.Span) -> str | None:
    sizes_fit = (len(span.trace_id), len(span.span_id)) == (16, 8) and len(span.parent_span_id) in (0, 8)
    if not (sizes_fit and any(span.trace_id) and any(span.span_id)):
        return _BAD_IDS
    return None if span.start_time_unix_nano else _NO_TIME


def _without_spans(resource: trace_pb2.ResourceSpans, scope: trace_pb2.ScopeSpans) -> bytes:
    alone = trace_pb2.ResourceSpans(resource=resource.resource, schema_url=resource.schema_url)
    alone.scope_spans.add(scope=scope.scope, schema_url=scope.schema_url)
    return alone.SerializeToString()


def _origin(encoded: bytes) -> _Origin:
    decoded = trace_pb2.ResourceSpans.FromString(encoded)
    attributes = to_dict(decoded.resource.attributes)
    service = {"agent_id": attributes.get("service.name"), "agent_version": attributes.get("service.version")}
    facts = {name: as_text(value) for name, value in service.items() if value} | span_reader.facts_in(attributes)
    blocks: text_blocks.Blocks = {}
    claims = {name: [Authority.RESOURCE, 0, "", value] for name, value in _header_values(attributes, facts).items()}
    return _Origin(
        text_blocks.split(encoded, blocks),
        blocks,
        claims,
        span_reader.identities_in(attributes),
        decoded.scope_spans[0].scope.name,
    )


def _span(span: trace_pb2.Span, origin: _Origin) -> Span:
    attributes = span_reader.attributes_of(span)
    span_type, facts, tokens = span_reader.interpret(attributes)
    kind = span_reader.KINDS[span_type]
    response_id = facts.get("response_id") if kind == run_pb2.STEP_KIND_MODEL_CALL else None
    is_weak_id = response_id and len(response_id) < _UNIQUE_ID_LENGTH
    named = span_reader.identities_in(attributes, origin.identities)
    outline = Outline(
        span_id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex() if any(span.parent_span_id) else "",
        kind=kind,
        start_nanos=span.start_time_unix_nano,
        end_nanos=max(span.start_time_unix_nano, span.end_time_unix_nano),
        failed=attributes.failed,
        response_id=_hashed(response_id) if response_id else "",
        backend=_observable(facts.get("backend", "")),
        model=_observable(facts.get("model", "")),
        tokens=tokens,
        service_tier=_observable(facts.get("service_tier") or facts.get("requested_tier", "")),
        source=_hashed(f"{origin.scope} {span.name}") if is_weak_id else "",
        has_remote_parent=_has_remote_parent(span),
        names_user=bool(named.users),
        is_auxiliary=span_reader.is_auxiliary(span_type, facts.get("model", "")),
    )
    step = _step(span, outline, attributes, facts, origin)
    claims = _claims(span, outline, _header_values(attributes, facts), origin)
    # An SDK that passed its limit on attributes may have dropped those that would have shown a call.
    is_understood = outline.is_model_call or outline.is_auxiliary
    if not is_understood and (span.dropped_attributes_count or model_call_heuristics.suggests_model_call(attributes)):
        claims[SUGGESTS_MODEL_CALL] = [Authority.INNER_SPAN, 0, "", True]
    return Span(span.trace_id.hex(), step, outline, claims, named)


def _hashed(text: str) -> str:
    """Returns a short hash of a text that has unbounded length and is only compared for equality."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _has_remote_parent(span: trace_pb2.Span) -> bool:
    """Returns whether the parent is in another process. Older SDKs set no flag, so server and consumer spans count."""
    if span.flags & trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK:
        return True
    return not span.flags & trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK and span.kind in _ENTRY_KINDS


def _step(
    span: trace_pb2.Span, outline: Outline, attributes: Attributes, facts: dict[str, Any], origin: _Origin
) -> NewStep:
    if outline.is_model_call:
        reply = span_reader.reply_in(attributes)
        name, contents = outline.model, {"output": encodable(text_of(reply)) if reply else facts.get("output_text")}
    else:
        name = facts.get("tool", "") if outline.kind == run_pb2.STEP_KIND_TOOL_CALL else ""
        contents = {"input": facts.get("input_text"), "output": facts.get("output_text")}
    step = run_pb2.Step(
        step_id=outline.span_id,
        parent_step_id=outline.parent_id,
        kind=outline.kind,
        name=as_id(name or span.name),
        failed=outline.failed,
        dropped_attributes=span.dropped_attributes_count + span.dropped_events_count,
    )
    set_nanos(step.start_time, outline.start_nanos)
    set_nanos(step.end_time, outline.end_nanos)

    blocks = dict(origin.blocks)
    texts = {name: text_blocks.split(text.encode(), blocks) for name, text in contents.items() if text}
    texts["origin"] = origin.ref
    texts["span"] = text_blocks.split(span.SerializeToString(), blocks, _long_values(span))
    return NewStep(step, texts, blocks, texts["span"].digest)


def _long_values(span: trace_pb2.Span) -> Iterator[bytes]:
    for attributes in (span.attributes, *(event.attributes for event in span.events)):
        for each in attributes:
            if len(value := each.value.string_value) >= text_blocks.MIN_BLOCK_BYTES:
                yield value.encode()


def _header_values(attributes: dict[str, Any], facts: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {name: as_id(facts[name]) for name in ("agent_id", "agent_version") if name in facts}
    # These ids control access and erasure, so an invalid one is dropped: truncated, it could equal another's.
    values.update({name: facts[name] for name in ("owner", "session_id") if is_id(facts.get(name, ""))})
    labels = {}
    for key, value in attributes.items():
        if key.startswith(_LABEL_PREFIX) and key != _LABEL_PREFIX and (text := as_text(value)):
            labels[LABEL + as_id(key.removeprefix(_LABEL_PREFIX))] = as_id(text)
            if len(labels) > MAX_LABELS:
                break  # One too many has the trace refused. More would only be copied for every span.
    return values | labels


def _claims(span: trace_pb2.Span, outline: Outline, values: dict[str, Any], origin: _Origin) -> dict[str, list[Any]]:
    is_entry = outline.has_remote_parent
    authority = (
        Authority.ROOT_SPAN if not outline.parent_id else Authority.ENTRY_SPAN if is_entry else Authority.INNER_SPAN
    )
    values.update(name=as_id(span.name), start_time=outline.start_nanos)
    if authority < Authority.INNER_SPAN:
        values.update(
            end_time=outline.end_nanos, termination=TERMINATION_FAILED if outline.failed else TERMINATION_COMPLETED
        )
    claims = dict(origin.claims)
    claims.update({name: [authority, outline.start_nanos, outline.span_id, value] for name, value in values.items()})
    if outline.model and not outline.is_auxiliary:
        # A call names the model that answered. An agent names only the one that it asks for.
        naming = Authority.INNER_SPAN if outline.is_model_call else Authority.RESOURCE
        claims["model"] = [naming, outline.start_nanos, outline.span_id, outline.model]
    return claims


def _observable(name: str) -> str:
    return name if name and is_observable(name) else ""
