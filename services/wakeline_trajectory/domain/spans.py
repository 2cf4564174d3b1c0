"""A span, whatever convention it follows, and what a trace's spans say of their run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, StepKind
from wakeline_trajectory.domain.steps import NewStep
from wakeline_trajectory.domain.text_blocks import Blocks, Ref

# Beside the names of a tally, an outline's tokens may have these. The first is a total that the source reported and
# that exceeds its input and output. The second is not zero if the call was also billed for more than text tokens.
TOTAL, OTHER_CHARGES = "total", "other_charges"


class Outline(NamedTuple):
    """As much of a span as it takes to tell which model call it describes. It holds no text."""

    span_id: str
    parent_id: str
    kind: StepKind.ValueType
    start_nanos: int = 0
    end_nanos: int = 0
    failed: bool = False
    response_id: str = ""
    backend: str = ""
    model: str = ""
    # The counts that it reports, by the names in `wakeline._usage_tally.TOKENS`.
    tokens: Mapping[str, int] = {}
    service_tier: str = ""
    # Which instrumentation made it, if its response id is too short to be unique.
    source: str = ""
    has_remote_parent: bool = False
    # These two say that it is known whose span it is, whatever lies above it.
    names_user: bool = False
    is_from_member: bool = False
    # It is about an embedding or a rerank call, which is never the same call as a chat around it.
    is_auxiliary: bool = False

    @property
    def is_model_call(self) -> bool:
        return self.kind == STEP_KIND_MODEL_CALL

    @property
    def has_usage(self) -> bool:
        return "input" in self.tokens or "output" in self.tokens


class Authority(IntEnum):
    """Who says something about a run. The lowest prevails."""

    MEMBER_TOKEN = 0
    ROOT_SPAN = 1
    # Its parent lies in another process, which may never report here.
    ENTRY_SPAN = 2
    INNER_SPAN = 3
    RESOURCE = 4
    SENDER = 5


# A header's field, or `LABEL` and a label's key, to [authority, the span's start, the span's id, the value].
Claims = Mapping[str, list[Any]]
LABEL = "label:"


# Stands for a user id that cannot own a run, such as one that is too long.
UNFIT_USER = ""


class Names(NamedTuple):
    """The users and sessions that a part of a trace names. They decide who reads its text, and what erases it."""

    users: frozenset[str] = frozenset()
    sessions: frozenset[str] = frozenset()

    @classmethod
    def union(cls, parts: Iterable["Names"]) -> Self:
        distinct = set(parts)
        return cls(
            frozenset(user for part in distinct for user in part.users),
            frozenset(session_id for part in distinct for session_id in part.sessions),
        )


NO_NAMES = Names()


@dataclass(frozen=True, slots=True)
class Span:
    run_id: str
    step: NewStep
    outline: Outline
    claims: Claims
    names: Names

    @property
    def key(self) -> tuple[str, str]:
        return self.run_id, self.outline.span_id

    @property
    def size(self) -> int:
        return self.step.texts["span"].size + self.step.texts["origin"].size

    def from_member(self) -> Self:
        return replace(self, outline=self.outline._replace(is_from_member=True))


@dataclass(frozen=True, slots=True)
class SpanLogs:
    """The log records that one export holds for one span."""

    run_id: str
    span_id: str
    count: int
    ref: Ref
    blocks: Blocks
    claims: Claims
    names: Names

    @property
    def key(self) -> tuple[str, str]:
        return self.run_id, self.span_id

    @property
    def size(self) -> int:
        return self.ref.size


def set_nanos(time: Timestamp | Duration, nanos: int) -> None:
    """Protobuf's own way also checks the range, which costs more than the rest. No span's time can leave it."""
    time.seconds, time.nanos = divmod(nanos, 10**9)


def keep_prevailing(best: dict[str, list[Any]], *claims: Claims) -> None:
    """Keeps the least of each field's claims, which no order or repetition of the spans can change.

    In place, because a copy for each span would take time in the square of an export's labels.
    """
    for each in claims:
        for name, claim in each.items():
            if name not in best or claim < best[name]:
                best[name] = claim
