"""Haystack's own tracing. It records usage, like messages, only if content tracing is on."""

import re

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, Role

_SPANS = {
    "haystack.agent.run": Role.AGENT,
    "haystack.agent.step.llm": Role.GENERATION,
    "haystack.agent.step.tool": Role.TOOL,
}
# A component is known by the name of its class. Most rankers only sort, and ask no model.
_COMPONENTS = {
    re.compile(r"Generator$"): Role.GENERATION,
    re.compile(r"Embedder$"): Role.EMBEDDING,
    re.compile(r"(Cohere|Jina|Voyage|Nvidia|Bedrock|TEI)Ranker$"): Role.RERANK,
    re.compile(r"Retriever$"): Role.RETRIEVAL,
    re.compile(r"^ToolInvoker$"): Role.TOOL,
}


def _role(span: Attributes) -> Role | None:
    if isinstance(component := span.get("haystack.component.type"), str):
        return next((role for pattern, role in _COMPONENTS.items() if pattern.search(component)), Role.OTHER)
    return _SPANS.get(span.name)


_HOLDERS = [f"haystack.{name}" for name in ("component", "agent.step.llm", "agent.step.tool", "agent")]

CONVENTION = Convention(
    role=_role,
    facts={
        "tool": ["haystack.tool.name", "haystack.component.name"],
        "given": [*(f"{holder}.input" for holder in _HOLDERS), "haystack.pipeline.input_data"],
        "returned": [*(f"{holder}.output" for holder in _HOLDERS), "haystack.pipeline.output_data"],
    },
)
