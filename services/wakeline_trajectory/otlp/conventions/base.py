"""The `Convention` type, which says how one tracing library records calls, tools and agents in spans."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from wakeline_trajectory.otlp.attributes import Attributes


class SpanType(Enum):
    """The kind of work that a span describes. The first three are model calls."""

    GENERATION = auto()
    EMBEDDING = auto()
    RERANK = auto()
    TOOL = auto()
    AGENT = auto()
    RETRIEVAL = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Convention:
    # Reads the span's type, or returns None if the span does not state one in this convention.
    span_type: Callable[[Attributes], SpanType | None] | None = None
    # The attribute keys that hold each fact about a span, in order of preference. The facts are:
    # - the counts in `token_usage.COUNTS`, and `usage` for a JSON object that holds such counts;
    # - `input_text` and `output_text`, which on a model call may be its request and its response;
    # - `parameters` and `details`, more JSON about a call's request and about its response;
    # - `model`, `backend`, `response_id`, `service_tier` and `requested_tier`;
    # - `session_id`, `owner`, `agent_id`, `agent_version` and `tool`.
    facts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Read the messages sent to the model and its reply, if they are not in `input_text` and `output_text`.
    sent: Callable[[Attributes], list[Any]] | None = None
    reply: Callable[[Attributes], list[Any]] | None = None
    # Decodes or derives attributes before anything reads them.
    prepare: Callable[[Attributes], None] | None = None
    # Corrects the counts of a source that is known to count differently.
    fix_counts: Callable[[Attributes, dict[str, int]], None] | None = None


def type_by(
    key: str, types: Mapping[str, SpanType], *, others: SpanType | None
) -> Callable[[Attributes], SpanType | None]:
    """Returns a function that reads a span's type from one attribute. An unlisted value gives the type `others`."""
    return lambda span: types.get(lowercase, others) if (lowercase := span.lowercase(key)) else None
