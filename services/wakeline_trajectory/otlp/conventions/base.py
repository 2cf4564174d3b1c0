"""How one family of instrumentations describes its spans."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from wakeline_trajectory.otlp.attributes import Attributes


class Role(Enum):
    """What a span stands for. The first three are model calls."""

    GENERATION = auto()
    EMBEDDING = auto()
    RERANK = auto()
    TOOL = auto()
    AGENT = auto()
    RETRIEVAL = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Convention:
    # Returns None if the span does not say what it is in this convention.
    role: Callable[[Attributes], Role | None] | None = None
    # The attributes that give each fact, the best first. The facts are:
    # - the counts in `otlp.usage.COUNTS`, and `usage` for a JSON object that holds such counts;
    # - `given` and `returned`, the span's input and output. On a model call, they may be its request and response;
    # - `parameters` and `details`, more JSON about a call's request and about its response;
    # - `model`, `backend`, `response_id`, `service_tier` and `requested_tier`;
    # - `session_id`, `owner`, `agent_id`, `agent_version` and `tool`.
    facts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The messages that a model was sent and answered with, if they are not in `given` and `returned`.
    sent: Callable[[Attributes], list[Any]] | None = None
    reply: Callable[[Attributes], list[Any]] | None = None
    # Decodes or derives attributes before anything reads them.
    prepare: Callable[[Attributes], None] | None = None
    # Corrects the counts of a source that is known to count differently.
    mend: Callable[[Attributes, dict[str, int]], None] | None = None


def role_by(key: str, roles: Mapping[str, Role], *, others: Role | None) -> Callable[[Attributes], Role | None]:
    """Reads a span's role from one attribute. `others` is the role for a value that is not listed."""
    return lambda span: roles.get(word, others) if (word := span.word(key)) else None
