"""A parsed span, independent of its convention, and the claims by which spans fill in their run's header."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, StepKind
from wakeline_trajectory.domain.steps import NewStep
from wakeline_trajectory.domain.text_blocks import Blocks, Ref

# Two extra keys of `Outline.tokens`. TOTAL is a reported total that exceeds input plus output. OTHER_CHARGES is nonzero
# if the call was also billed for something other than text tokens.
TOTAL, OTHER_CHARGES = "total", "other_charges"


class Outline(NamedTuple):
    """The fields of a span that decide which model call it describes. An outline holds no user text."""

    span_id: str
    parent_id: str
    kind: StepKind.ValueType
    start_nanos: int = 0
    end_nanos: int = 0
    failed: bool = False
    response_id: str = ""
    backend: str = ""
    model: str = ""
    # The token counts that the span reports, by the names in `TOKENS`.
    tokens: Mapping[str, int] = {}
    service_tier: str = ""
    # A hash of the instrumentation that made the span. It is set only if the response id is too short to be unique.
    source: str = ""
    has_remote_parent: bool = False
    # If either of these two is true, the span's user is known without looking at its ancestors.
    names_user: bool = False
    is_from_member: bool = False
    # The span describes an embedding or a rerank call, which is never the same call as a chat around it.
    is_auxiliary: bool = False

    @property
    def is_model_call(self) -> bool:
        return self.kind == STEP_KIND_MODEL_CALL

    @property
    def has_usage(self) -> bool:
        return "input" in self.tokens or "output" in self.tokens


class Authority(IntEnum):
    """The source of a value in a trace's header. When sources disagree, the lowest number wins."""

    MEMBER_TOKEN = 0
    ROOT_SPAN = 1
    # A span whose parent is in another process, which may never report to Wakeline.
    ENTRY_SPAN = 2
    INNER_SPAN = 3
    RESOURCE = 4
    SENDER = 5


# A claim proposes a value for a header field, or for `LABEL` + key: [authority, span start, span id, value].
Claims = Mapping[str, list[Any]]
LABEL = "label:"


# Replaces a user id that cannot own a run, such as one that is too long.
INVALID_USER = ""


class Identities(NamedTuple):
    """The users and sessions that a span or a log names. They decide who can read it, and what erases it."""

    users: frozenset[str] = frozenset()
    sessions: frozenset[str] = frozenset()

    @classmethod
    def union(cls, parts: Iterable["Identities"]) -> Self:
        distinct = set(parts)
        return cls(
            frozenset(user for part in distinct for user in part.users),
            frozenset(session_id for part in distinct for session_id in part.sessions),
        )


NO_IDENTITIES = Identities()


@dataclass(frozen=True, slots=True)
class Span:
    run_id: str
    step: NewStep
    outline: Outline
    claims: Claims
    identities: Identities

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
    identities: Identities

    @property
    def key(self) -> tuple[str, str]:
        return self.run_id, self.span_id

    @property
    def size(self) -> int:
        return self.ref.size


def set_nanos(time: Timestamp | Duration, nanos: int) -> None:
    """Sets a time from nanoseconds, without protobuf's slow range check. A span's time is always in range."""
    time.seconds, time.nanos = divmod(nanos, 10**9)


def merge_claims(best: dict[str, list[Any]], *claims: Claims) -> None:
    """Merges claims into `best`, keeping each field's lowest, so the order and repetition of spans do not matter.

    It works in place, because a copy for each span would take quadratic time in an export's labels.
    """
    for each in claims:
        for name, claim in each.items():
            if name not in best or claim < best[name]:
                best[name] = claim
