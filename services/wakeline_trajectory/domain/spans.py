"""A span, whatever convention it follows, and what a trace's spans say of their run."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, StepKind
from wakeline_trajectory.domain.steps import NewStep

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
    # The counts that it reports, by the names in `wakeline.tally.TOKENS`.
    tokens: Mapping[str, int] = {}
    service_tier: str = ""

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


@dataclass(frozen=True, slots=True)
class Span:
    run_id: str
    step: NewStep
    outline: Outline
    claims: Claims

    @property
    def key(self) -> tuple[str, str]:
        return self.run_id, self.outline.span_id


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
