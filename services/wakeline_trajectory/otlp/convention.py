"""What a convention has to say about itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wakeline.trajectory.v1.run_pb2 import StepKind
from wakeline_trajectory.otlp.attributes import Attributes


@dataclass(frozen=True, slots=True)
class Convention:
    # None if the span does not say what it is in this convention.
    kind: Callable[[Attributes], StepKind.ValueType | None]
    # The attributes that give each fact, the best first. The facts are the names in `wakeline.tally.TOKENS`, and
    # `total`, `model`, `backend`, `response_id`, `session_id`, `owner`, `agent_id`, `agent_version`, `tool`,
    # `given` and `returned`.
    facts: Mapping[str, Sequence[str]]
    # The messages that a model was sent, and those that it answered with.
    sent: Callable[[Attributes], list[Any]]
    reply: Callable[[Attributes], list[Any]]
    # An attribute, and the values by which it marks a call that has no output tokens.
    embeddings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Puts right the counts of a source that is known to count otherwise.
    mend: Callable[[Attributes, dict[str, int]], None] | None = None
