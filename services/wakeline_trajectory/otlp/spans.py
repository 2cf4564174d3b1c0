"""Turns an export's spans into steps, and a stored step back into its span."""

import functools
import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from wakeline._text import encodable, is_id, is_observable
from wakeline.messages import as_text, text_of
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.service_pb2 import STEP_PART_MESSAGES, STEP_PART_SPAN, StepPart
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_FAILED
from wakeline_trajectory.domain import text_blocks
from wakeline_trajectory.domain.run import MAX_LABELS, SUGGESTS_MODEL_CALL
from wakeline_trajectory.domain.spans import LABEL, Authority, Claims, Names, Outline, Span, set_nanos
from wakeline_trajectory.domain.steps import NewStep
from wakeline_trajectory.otlp import call_heuristics, json_encoding, limits, names, span_reader
from wakeline_trajectory.otlp.attributes import Attributes, plain
from wakeline_trajectory.otlp.signals import TRACES

_LABEL_PREFIX = "wakeline.label."
_BAD_IDS = "A span needs a trace id of 16 bytes and a span id of 8, not all zero."
_NO_TIME = "A span needs a start time."
# Providers' random ids are longer than this. A counter, or Ollama's `chatcmpl-123`, is shorter.
_UNIQUE_ID_LENGTH = 20
_ENTRY_KINDS = (trace_pb2.Span.SPAN_KIND_SERVER, trace_pb2.Span.SPAN_KIND_CONSUMER)


class _Origin(NamedTuple):
    """A resource and a scope, which many spans share."""

    ref: text_blocks.Ref
    blocks: text_blocks.Blocks
    claims: Claims
    names: Names
    scope: str


def read(request: ExportTraceServiceRequest) -> tuple[list[Span], Counter[str]]:
    """The good spans, and how many were bad, by reason."""
    limits.check_items(TRACES, sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans))
    good, bad, origin_bytes = [], Counter[str](), 0
    # A collector's batch repeats the same few for every export that went into it.
    origin_of = functools.cache(_origin)
    for resource in request.resource_spans:
        for scope in (each for each in resource.scope_spans if each.spans):
            origin = origin_of(_without_spans(resource, scope))
            origin_bytes += origin.ref.size * len(scope.spans)
            limits.check_origins(origin_bytes)
            for span in scope.spans:
                if fault := _fault(span):
                    bad[fault] += 1
                else:
                    good.append(_span(span, origin))
    return good, bad


def read_one(span: trace_pb2.Span, stored_origin: bytes) -> Span:
    return _span(span, _origin(stored_origin))


def rendered(part: StepPart.ValueType, span: trace_pb2.Span, stored_origin: bytes) -> bytes:
    """The parts that are read from the span when asked for, so that they take no space of their own."""
    if part == STEP_PART_SPAN:
        resource = trace_pb2.ResourceSpans.FromString(stored_origin)
        resource.scope_spans[0].spans.append(span)
        return json_encoding.encode(ExportTraceServiceRequest(resource_spans=[resource]))
    messages = (span_reader.sent_in if part == STEP_PART_MESSAGES else span_reader.reply_in)(
        span_reader.attributes_of(span)
    )
    return encodable(as_text(messages)).encode() if messages else b""


def _fault(span: trace_pb2.Span) -> str | None:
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
    attributes = plain(decoded.resource.attributes)
    service = {"agent_id": attributes.get("service.name"), "agent_version": attributes.get("service.version")}
    facts = {name: as_text(value) for name, value in service.items() if value} | span_reader.facts_in(attributes)
    cut: text_blocks.Blocks = {}
    claims = {name: [Authority.RESOURCE, 0, "", value] for name, value in _about_the_run(attributes, facts).items()}
    return _Origin(
        text_blocks.store(encoded, cut), cut, claims, names.of(attributes), decoded.scope_spans[0].scope.name
    )


def _span(span: trace_pb2.Span, origin: _Origin) -> Span:
    attributes = span_reader.attributes_of(span)
    role, facts, tokens = span_reader.interpret(attributes)
    kind = span_reader.KINDS[role]
    response_id = facts.get("response_id") if kind == run_pb2.STEP_KIND_MODEL_CALL else None
    is_weak_id = response_id and len(response_id) < _UNIQUE_ID_LENGTH
    named = names.of(attributes, origin.names)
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
        is_auxiliary=span_reader.is_auxiliary(role, facts.get("model", "")),
    )
    step = _step(span, outline, attributes, facts, origin)
    claims = _claims(span, outline, _about_the_run(attributes, facts), origin)
    # An SDK that passed its limit on attributes may have dropped those that would have shown a call.
    is_understood = outline.is_model_call or outline.is_auxiliary
    if not is_understood and (span.dropped_attributes_count or call_heuristics.suggests_model_call(attributes)):
        claims[SUGGESTS_MODEL_CALL] = [Authority.INNER_SPAN, 0, "", True]
    return Span(span.trace_id.hex(), step, outline, claims, named)


def _hashed(text: str) -> str:
    """For a text that may have any length, and is only ever compared."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _has_remote_parent(span: trace_pb2.Span) -> bool:
    """Older SDKs set no flags. There, a span that serves a request or a message has its parent in the sender."""
    if span.flags & trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK:
        return True
    return not span.flags & trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK and span.kind in _ENTRY_KINDS


def _step(
    span: trace_pb2.Span, outline: Outline, attributes: Attributes, facts: dict[str, Any], origin: _Origin
) -> NewStep:
    if outline.is_model_call:
        reply = span_reader.reply_in(attributes)
        name, said = outline.model, {"output": encodable(text_of(reply)) if reply else facts.get("returned")}
    else:
        name = facts.get("tool", "") if outline.kind == run_pb2.STEP_KIND_TOOL_CALL else ""
        said = {"input": facts.get("given"), "output": facts.get("returned")}
    step = run_pb2.Step(
        step_id=outline.span_id,
        parent_step_id=outline.parent_id,
        kind=outline.kind,
        name=span_reader.as_id(name or span.name),
        failed=outline.failed,
        dropped_attributes=span.dropped_attributes_count + span.dropped_events_count,
    )
    set_nanos(step.start_time, outline.start_nanos)
    set_nanos(step.end_time, outline.end_nanos)

    cut = dict(origin.blocks)
    texts = {name: text_blocks.store(text.encode(), cut) for name, text in said.items() if text}
    texts["origin"] = origin.ref
    texts["span"] = text_blocks.store(span.SerializeToString(), cut, _long_values(span))
    return NewStep(step, texts, cut, texts["span"].digest)


def _long_values(span: trace_pb2.Span) -> Iterator[bytes]:
    for attributes in (span.attributes, *(event.attributes for event in span.events)):
        for each in attributes:
            if len(value := each.value.string_value) >= text_blocks.MIN_BLOCK_BYTES:
                yield value.encode()


def _about_the_run(attributes: dict[str, Any], facts: dict[str, Any]) -> dict[str, Any]:
    says: dict[str, Any] = {
        name: span_reader.as_id(facts[name]) for name in ("agent_id", "agent_version") if name in facts
    }
    # These decide who reads a run and what erases it, so one that does not fit is not cut into another's.
    says.update({name: facts[name] for name in ("owner", "session_id") if is_id(facts.get(name, ""))})
    labels = {}
    for key, value in attributes.items():
        if key.startswith(_LABEL_PREFIX) and key != _LABEL_PREFIX and (text := as_text(value)):
            labels[LABEL + span_reader.as_id(key.removeprefix(_LABEL_PREFIX))] = span_reader.as_id(text)
            if len(labels) > MAX_LABELS:
                break  # One too many has the trace refused. More would only be copied for every span.
    return says | labels


def _claims(span: trace_pb2.Span, outline: Outline, says: dict[str, Any], origin: _Origin) -> dict[str, list[Any]]:
    is_entry = outline.has_remote_parent
    authority = (
        Authority.ROOT_SPAN if not outline.parent_id else Authority.ENTRY_SPAN if is_entry else Authority.INNER_SPAN
    )
    says.update(name=span_reader.as_id(span.name), start_time=outline.start_nanos)
    if authority < Authority.INNER_SPAN:
        says.update(
            end_time=outline.end_nanos, termination=TERMINATION_FAILED if outline.failed else TERMINATION_COMPLETED
        )
    claims = dict(origin.claims)
    claims.update({name: [authority, outline.start_nanos, outline.span_id, value] for name, value in says.items()})
    if outline.model and not outline.is_auxiliary:
        # A call names the model that answered. An agent names only the one that it asks for.
        naming = Authority.INNER_SPAN if outline.is_model_call else Authority.RESOURCE
        claims["model"] = [naming, outline.start_nanos, outline.span_id, outline.model]
    return claims


def _observable(name: str) -> str:
    return name if name and is_observable(name) else ""
