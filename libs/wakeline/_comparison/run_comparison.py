"""Two runs side by side: their answers, tool calls and findings, and what people made of the first."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from wakeline._comparison.text_changes import TextChange, text_changes
from wakeline._comparison.tool_calls import ToolCallPair, canonical, pair_calls
from wakeline._finding_matches import FindingMatches, match_findings
from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.runtime.v1.replay_pb2 import Divergence
from wakeline.trajectory.v1.feedback_pb2 import Feedback
from wakeline.trajectory.v1.run_pb2 import Run, Step
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED

_HELPFUL, _ACCEPTED = "helpful", "accepted"


@dataclass(frozen=True)
class ComparedRun:
    """What is compared of one run."""

    run: Run
    # The beginning of its prompt, if a step holds one.
    prompt: str = ""
    # The model's last reply, or a review's summary. None if the record does not hold all of it.
    answer: str | None = None
    # The steps of its own tool calls, with their whole arguments and without their results.
    tool_calls: Sequence[Step] = ()
    review: GetPublicationResponse | None = None

    @property
    def seconds(self) -> float | None:
        if not (self.run.HasField("start_time") and self.run.HasField("end_time")):
            return None
        return max(0, self.run.end_time.ToMilliseconds() - self.run.start_time.ToMilliseconds()) / 1000

    @property
    def findings(self) -> list[Finding]:
        """The findings of its review, apart from those that the policy withholds."""
        review = self.review or GetPublicationResponse()
        return [finding for finding in review.assessment.findings if finding.key not in review.withheld]


@dataclass(frozen=True)
class RunComparison:
    """A run, and another on the same input."""

    original: ComparedRun
    replayed: ComparedRun
    # The feedback on the original, its steps and its findings.
    feedback: Sequence[Feedback] = ()
    divergences: Sequence[Divergence] = ()

    @property
    def problem(self) -> str:
        """Why the differences prove nothing, such as that the second run failed. Empty if they can be trusted."""
        old, new = self.original, self.replayed
        if old.run.erased or new.run.erased:
            return "The text of one of the runs was erased."
        if not (old.run.termination and new.run.termination):
            return "One of the runs has not ended."
        if new.run.termination != TERMINATION_COMPLETED:
            return "The new run did not complete."
        if new.run.missing_steps:
            return "The record of the new run has not all arrived."
        if old.review and not new.review:
            return "The new run submitted no review."
        if new.review and not old.review and old.run.termination == TERMINATION_COMPLETED:
            return "The original's review was not found."
        if new.review and not new.review.assessment.complete and (not old.review or old.review.assessment.complete):
            return "The new review is incomplete."
        return ""

    @functools.cached_property
    def answer(self) -> Literal["same", "changed", "unknown"]:
        """Whether the two runs' answers differ. JSON answers are compared by value, so formatting is ignored."""
        old, new = self.original.answer, self.replayed.answer
        return "unknown" if old is None or new is None else "same" if canonical(old) == canonical(new) else "changed"

    @functools.cached_property
    def answer_changes(self) -> list[TextChange]:
        return text_changes(self.original.answer or "", self.replayed.answer or "")

    @functools.cached_property
    def tool_calls(self) -> list[ToolCallPair]:
        return pair_calls(self.original.tool_calls, self.replayed.tool_calls, self.divergences)

    @functools.cached_property
    def findings(self) -> FindingMatches | None:
        """The findings that were kept, lost and gained. None unless the new run is a review."""
        return match_findings(self.original.findings, self.replayed.findings) if self.replayed.review else None

    @property
    def helpful(self) -> bool | None:
        """The thumbs on the original as a whole: what most authors gave, or None."""
        return _majorities((each for each in self.feedback if not each.step_id), _HELPFUL).get("")

    @functools.cached_property
    def verdicts(self) -> dict[str, bool]:
        """Whether each of the original's findings was accepted, by key. `accepted` counts before `helpful`."""
        on_findings = [each for each in self.feedback if each.finding_key]
        return _majorities(on_findings, _HELPFUL) | _majorities(on_findings, _ACCEPTED)


def _majorities(feedback: Iterable[Feedback], name: str) -> dict[str, bool]:
    """Returns the boolean that most authors gave under this name, by finding key. A tie gives none."""
    votes = Counter[str]()
    for each in feedback:
        if each.name == name and each.value.HasField("boolean"):
            votes[each.finding_key] += 1 if each.value.boolean else -1
    return {key: balance > 0 for key, balance in votes.items() if balance}
