"""What a span's attributes say, by all the conventions together."""

import re
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from wakeline._text import CONTROL, MAX_ID_BYTES, cut, encodable
from wakeline.messages import as_text, parsed
from wakeline.trajectory.v1 import run_pb2
from wakeline_trajectory.domain.spans import OTHER_CHARGES, TOTAL
from wakeline_trajectory.otlp import model_payloads, token_usage
from wakeline_trajectory.otlp.attributes import Attributes, count
from wakeline_trajectory.otlp.conventions import CONVENTIONS
from wakeline_trajectory.otlp.conventions.base import Role

KINDS = {
    Role.GENERATION: run_pb2.STEP_KIND_MODEL_CALL,
    Role.EMBEDDING: run_pb2.STEP_KIND_MODEL_CALL,
    Role.RERANK: run_pb2.STEP_KIND_MODEL_CALL,
    Role.TOOL: run_pb2.STEP_KIND_TOOL_CALL,
    Role.AGENT: run_pb2.STEP_KIND_AGENT,
    Role.RETRIEVAL: run_pb2.STEP_KIND_RETRIEVAL,
    Role.OTHER: run_pb2.STEP_KIND_OTHER,
}
# By attribute: its precedence, and the fact that it gives.
_FACTS = {
    key: (precedence, fact)
    for precedence, (fact, key) in enumerate(
        (fact, key) for convention in CONVENTIONS for fact, keys in convention.facts.items() for key in keys
    )
}
_PREPARERS = [convention.prepare for convention in CONVENTIONS if convention.prepare]
_ROLE_READERS = [convention.role for convention in CONVENTIONS if convention.role]
_MENDERS = [convention.mend for convention in CONVENTIONS if convention.mend]

# Tracers mark every method of a model's client as a model call, also these, which ask no model for anything.
_HELPER_METHOD = re.compile(r"(^|\.)(_prepare_\w+|count_tokens(_\d+)?)$")
_MODEL_KEYS = ("model", "model_name", "model_version", "modelVersion", "modelId")
# In a response, the marks of a tool that the provider runs and bills for.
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
        value = count(attributes[key]) if fact in token_usage.COUNTS else as_text(attributes[key]) or None
        # Several attributes count other charges, so a zero in one must not hide the next.
        if value is not None and (value or fact != OTHER_CHARGES):
            facts.setdefault(fact, value)
    return facts


def interpret(span: Attributes) -> tuple[Role, dict[str, Any], dict[str, int]]:
    """The span's role, its facts and its token counts."""
    facts = facts_in(span)
    role = _role_of(span, facts)
    reports = [report for report in [parsed(facts.get("usage"))] if isinstance(report, dict)]
    # Only a model call's output is the provider's response. Another span's may repeat an earlier call's.
    if KINDS[role] == run_pb2.STEP_KIND_MODEL_CALL:
        sections = [
            *model_payloads.sections_of(facts.get("returned")),
            *model_payloads.sections_of(facts.get("details")),
        ]
        reports += model_payloads.usage_in(sections)
        facts = _in_request(facts) | _in_response(sections, reports) | facts
        if role == Role.GENERATION:
            role = _role_of_model(facts.get("model", ""))
        if _PROVIDERS_TOOL.search(facts.get("returned", "") + as_text(span.get("gen_ai.output.messages"))):
            facts[OTHER_CHARGES] = 1
    return role, facts, _tokens(span, role, facts, reports)


def is_auxiliary(role: Role, model: str) -> bool:
    """Whether a span is an embedding or a rerank call, or only wraps one."""
    return not {role, _role_of_model(model)}.isdisjoint({Role.EMBEDDING, Role.RERANK})


def sent_in(span: Attributes) -> list[Any]:
    """Without messages, the request as the span gives it is the nearest thing."""
    for convention in CONVENTIONS:
        if convention.sent and (found := convention.sent(span)):
            return found
    given = facts_in(span).get("given")
    return model_payloads.sent_in(given) or ([{"role": "request", "content": given}] if given else [])


def reply_in(span: Attributes) -> list[Any]:
    for convention in CONVENTIONS:
        if convention.reply and (found := convention.reply(span)):
            return found
    facts = facts_in(span)
    return model_payloads.reply_in(facts.get("returned")) if _role_of(span, facts) == Role.GENERATION else []


def as_id(text: str) -> str:
    """Fit for a column and a line of a table. The span keeps the original."""
    if len(text) <= MAX_ID_BYTES and text.isascii() and text.isprintable():
        return text
    return cut(CONTROL.sub("\N{REPLACEMENT CHARACTER}", text[:MAX_ID_BYTES]), MAX_ID_BYTES)


def _role_of(span: Attributes, facts: dict[str, Any]) -> Role:
    stated = next(filter(None, (read(span) for read in _ROLE_READERS)), None)
    role = stated or (Role.GENERATION if "model" in facts else Role.OTHER)
    return Role.OTHER if role == Role.GENERATION and _HELPER_METHOD.search(span.name[-64:]) else role


def _role_of_model(name: str) -> Role:
    """Several tracers have one kind of span for every call, so only the model's name tells them apart."""
    return Role.RERANK if "rerank" in name.lower() else Role.EMBEDDING if "embed" in name.lower() else Role.GENERATION


def _in_request(facts: dict[str, Any]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in (facts.get("given", ""), facts.get("parameters", "")):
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


def _tokens(span: Attributes, role: Role, facts: dict[str, Any], reports: list[dict[str, Any]]) -> dict[str, int]:
    counts, model = {name: facts[name] for name in token_usage.COUNTS & facts.keys()}, facts.get("model", "")
    if counts:
        for mend in _MENDERS:
            mend(span, counts)
        counts = token_usage.reconciled(counts, model)
    for report in reports:
        counts = token_usage.combined(counts, token_usage.reconciled(token_usage.counts_in(report), model))
    if role in (Role.EMBEDDING, Role.RERANK) and counts.keys() & {"input", TOTAL}:
        # Such a model reads all the tokens that it counts. It writes none, and has no cache.
        read = max(counts.get("input", 0), counts.pop(TOTAL, 0))
        return dict.fromkeys(("output", "cached", "cache_write", "reasoning"), 0) | counts | {"input": read}
    return counts
