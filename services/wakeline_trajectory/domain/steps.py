"""A stored step of a run. Its text is stored separately, so that it can be deduplicated and erased."""

import copy
from dataclasses import dataclass
from typing import Self

from wakeline.trajectory.v1.run_pb2 import Step
from wakeline_chassis.protobuf_conversion import digest
from wakeline_trajectory.domain import text_blocks
from wakeline_trajectory.domain.text_blocks import Blocks, Ref

TEXTS = ("input", "output", "messages")
PREVIEWED = ("input", "output")
PREVIEW_BYTES = 16384


@dataclass(frozen=True, slots=True)
class StoredStep:
    # The step's message, with its text removed.
    step: Step
    # References to the texts named in TEXTS. A span also has `span`, and `origin` for its resource and scope.
    texts: dict[str, Ref]


@dataclass(frozen=True, slots=True)
class NewStep(StoredStep):
    blocks: Blocks
    # Distinguishes a repeated step from a conflicting one, even after the text is erased.
    digest: bytes

    @classmethod
    def recorded(cls, given: Step) -> Self:
        step = copy.copy(given)
        step.ClearField("dropped_attributes")
        step.ClearField("withheld")
        present = {name: getattr(step, name) for name in TEXTS if step.HasField(name)}  # type: ignore[arg-type]
        for text in present.values():
            text.ClearField("size_bytes")
            text.ClearField("cut_by_writer")
        identity = digest(step)
        cut: Blocks = {}
        texts = {name: text_blocks.split(text.text.encode(), cut) for name, text in present.items() if text.text}
        for text in present.values():
            text.ClearField("text")
        return cls(step, texts, cut, identity)
