"""Reads a span's type, model, token counts, messages, user and sessions, by applying all the conventions."""

import re
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from wakeline._chat_messages import as_text, parsed
from wakeline._ids_and_utf8 import CONTROL, MAX_ID_BYTES, cut, encodable, is_id
from wakeline.trajectory.v1 import run_pb2
from wakeline_trajectory.domain.spans import INVALID_USER, NO_IDENTITIES, OTHER_CHARGES, TOTAL, Identities
from wakeline_trajectory.otlp import model_payloads, token_usage
from wakeline_trajectory.otlp.attributes import Attributes, parse_count
from wakeline_trajectory.otlp.conventions import CONVENTIONS
from wakeline_trajectory.otlp.conventions.base import SpanType

KINDS = {
    SpanType.GENERATION: run_pb2.STEP_KIND_MODEL_CALL,
    SpanType.EMBEDDING: run_pb2.STEP_KIND_MODEL_CALL,
    SpanType.RERANK: run_pb2.STEP_KIND_MODEL_CALL,
    SpanType.TOOL: run_pb2.STEP_KIND_TOOL_CALL,
    SpanType.AGENT: run_pb2.STEP_KIND_AGENT,
    SpanType.RETRIEVAL: run_pb2.STEP_KIND_RETRIEVAL,
    SpanType.OTHER: run_pb2.STEP_KIND_OTHER,
}
# Maps each attribute key to its precedence and to the fact that it holds.
_FACTS = {
    key: (precedence, fact)
    for precedence, (fact, key) in enumerate(
        (fact, key) for convention in CONVENTIONS for fact, keys in convention.facts.items() for key in keys
    )
}
USER_KEYS, _SESSION_KEYS = (
    [key for convention in CONVENTIONS for key in convention.facts.get(fact, ())] for fact in ("owner", "session_id")
)
_PREPARERS = [convention.prepare for convention in CONVENTIONS if convention.prepare]
_TYPE_READERS = [convention.span_type for convention in CONVENTIONS if convention.span_type]
_COUNT_FIXERS = [convention.fix_counts for convention in CONVENTIONS if convention.fix_counts]

# Tracers mark every method of a model client as a model call, including these, which send no generation request.
_HELPER_METHOD = re.compile(r"(^|\.)(_prepare_\w+|count_tokens(_\d+)?)$")
_MODEL_KEYS = ("model", "model_name", "model_version", "modelVersion", "modelId")
# Matches a response that used a tool which the provider runs and bills for.
_PROVIDERS_TOOL = re.compile(
    r'"type": ?"((web_search|file_search|code_interpreter|image_generation|server_tool)_call|server_tool_use)"'
    r'|"(grounding|url_?[cC]ontext)_?[mM]etadata": ?\{\s*"'
)


def attributes_of(span: Span) -> Attributes:
    attributes = Attributes(span)
    for prepare in _PREPARERS:
        prepare(attributes)
    return attributes


def facts_in(attributes: dict[str, Any]) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for key in sorted(attributes.keys() & _FACTS.keys(), key=_FACTS.__getitem__):
        fact = _FACTS[key][1]
        value = parse_count(attributes[key]) if fact in token_usage.COUNTS else as_text(attributes[key]) or None
        # Several attributes count other charges, so a zero in one must not hide the next.
        if value is not None and (value or fact != OTHER_CHARGES):
            facts.setdefault(fact, value)
    return facts


def interpret(span: Attributes) -> tuple[SpanType, dict[str, Any], dict[str, int]]:
    """Returns a span's type, its facts and its token counts."""
    facts = facts_in(span)
    kind = _type_of(span, facts)
    reports = [report for report in [parsed(facts.get("usage"))] if isinstance(report, dict)]
    # Only a model call's output is the provider's response. Another span's may repeat an earlier call's.
    if KINDS[kind] == run_pb2.STEP_KIND_MODEL_CALL:
        sections = [each for fact in ("output_text", "details") for each in model_payloads.sections_of(facts.get(fact))]
        reports += model_payloads.usage_in(sections)
        facts = _in_request(facts) | _in_response(sections, reports) | facts
        if kind == SpanType.GENERATION:
            kind = _type_of_model(facts.get("model", ""))
        if _PROVIDERS_TOOL.search(facts.get("output_text", "") + as_text(span.get("gen_ai.output.messages"))):
            facts[OTHER_CHARGES] = 1
    return kind, facts, _tokens(span, kind, facts, reports)


def is_auxiliary(kind: SpanType, model: str) -> bool:
    """Returns whether a span is an embedding or a rerank call, or only wraps one."""
    return not {kind, _type_of_model(model)}.isdisjoint({SpanType.EMBEDDING, SpanType.RERANK})


def sent_in(span: Attributes) -> list[Any]:
    """Returns the messages that a span's model was sent, or else the raw request as a single message."""
    for convention in CONVENTIONS:
        if convention.sent and (found := convention.sent(span)):
            return found
    given = facts_in(span).get("input_text")
    return model_payloads.sent_in(given) or ([{"role": "request", "content": given}] if given else [])


def reply_in(span: Attributes) -> list[Any]:
    for convention in CONVENTIONS:
        if convention.reply and (found := convention.reply(span)):
            return found
    facts = facts_in(span)
    return model_payloads.reply_in(facts.get("output_text")) if _type_of(span, facts) == SpanType.GENERATION else []


def as_id(text: str) -> str:
    """Truncates text and replaces control characters, so that it is valid as an id. The span keeps the original."""
    if len(text) <= MAX_ID_BYTES and text.isascii() and text.isprintable():
        return text
    return cut(CONTROL.sub("\N{REPLACEMENT CHARACTER}", text[:MAX_ID_BYTES]), MAX_ID_BYTES)


def _type_of(span: Attributes, facts: dict[str, Any]) -> SpanType:
    stated = next(filter(None, (read(span) for read in _TYPE_READERS)), None)
    kind = stated or (SpanType.GENERATION if "model" in facts else SpanType.OTHER)
    return SpanType.OTHER if kind == SpanType.GENERATION and _HELPER_METHOD.search(span.name[-64:]) else kind


def _type_of_model(name: str) -> SpanType:
    """Infers a call's type from the model's name, because several tracers use one span kind for every call."""
    if "rerank" in name.lower():
        return SpanType.RERANK
    return SpanType.EMBEDDING if "embed" in name.lower() else SpanType.GENERATION


def _in_request(facts: dict[str, Any]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in (facts.get("input_text", ""), facts.get("parameters", "")):
        # A request holds the whole conversation, so it is parsed only if it may have something to add.
        if ("model" not in facts or "service_tier" in text) and isinstance(request := parsed(text), dict):
            found |= _texts(
                model=model_payloads.first(request, *_MODEL_KEYS), requested_tier=request.get("service_tier")
            )
    return found


def _in_response(sections: list[dict[str, Any]], reports: list[dict[str, Any]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for section in reversed([*sections, *reports]):
        # A model's own answer may be JSON with such keys. A provider's response has usage too.
        model = model_payloads.first(section, *_MODEL_KEYS) if reports else None
        tier = model_payloads.first(section, "service_tier", "serviceTier", "traffic_type", "trafficType")
        found |= _texts(model=model, response_id=model and section.get("id"), service_tier=tier)
    # Anthropic's fast mode is priced like a service tier.
    if any(report.get("speed") == "fast" for report in reports):
        found["service_tier"] = "fast"
    return found


def _texts(**values: object) -> dict[str, str]:
    return {name: encodable(value) for name, value in values.items() if value and isinstance(value, str)}


def _tokens(span: Attributes, kind: SpanType, facts: dict[str, Any], reports: list[dict[str, Any]]) -> dict[str, int]:
    counts, model = {name: facts[name] for name in token_usage.COUNTS & facts.keys()}, facts.get("model", "")
    if counts:
        for fix_counts in _COUNT_FIXERS:
            fix_counts(span, counts)
        counts = token_usage.reconcile(counts, model)
    for report in reports:
        counts = token_usage.combine(counts, token_usage.reconcile(token_usage.counts_in(report), model))
    if kind in (SpanType.EMBEDDING, SpanType.RERANK) and counts.keys() & {"input", TOTAL}:
        # For an embedding or a rerank model every token is input: there is no output and no cache.
        read = max(counts.get("input", 0), counts.pop(TOTAL, 0))
        return dict.fromkeys(("output", "cached", "cache_write", "reasoning"), 0) | counts | {"input": read}
    return counts


def identities_in(attributes: dict[str, Any], inherited: Identities = NO_IDENTITIES) -> Identities:
    """Returns the user and sessions that attributes name. The user replaces the inherited one, and sessions add up."""
    users = [text if is_id(text) else INVALID_USER for text in _values_of(attributes, USER_KEYS)[:1]]
    sessions = [text for text in _values_of(attributes, _SESSION_KEYS) if is_id(text)]
    if not users and not sessions:
        return inherited
    return Identities(frozenset(users) or inherited.users, inherited.sessions.union(sessions))


def _values_of(attributes: dict[str, Any], keys: list[str]) -> list[str]:
    return [text for key in keys if key in attributes and (text := as_text(attributes[key]))]
