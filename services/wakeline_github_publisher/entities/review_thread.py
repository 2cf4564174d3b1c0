"""The review threads that the App has started on a pull request, and what people have done with them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, SIDE_HEAD, Category, Finding, Severity
from wakeline.publisher.v1.outcome_pb2 import (
    OUTCOME_OPEN,
    OUTCOME_RESOLVED,
    OUTCOME_THUMBS_DOWN,
    OUTCOME_THUMBS_UP,
    Outcome,
)
from wakeline_github_publisher.entities.markers import marker_of
from wakeline_github_publisher.entities.pull_request import Person

# A finding's comment begins with its severity and category, and its text ends at a suggestion, a link or the marker.
_LABEL = re.compile(r"\*\*(Info|Warning|Error)\*\* \((correctness|security|reliability|maintainability)\)\s*")
_END_OF_TEXT = re.compile(r"\n\n(?:`{3,}suggestion\n|Suggested change:|\[Why it said this\]|<!-- wakeline:)")


class Decision(NamedTuple):
    """What the people in a thread have decided, and which of them did."""

    outcome: Outcome.ValueType = OUTCOME_OPEN
    people: Sequence[Person] = ()


@dataclass(frozen=True, slots=True)
class ReviewThread:
    node_id: str
    # The id, URL and text of the thread's first comment.
    comment_id: int
    url: str
    body: str
    path: str
    is_on_base: bool
    # GitHub moves these with each push. In an outdated thread they are the lines that were first commented on.
    start_line: int
    line: int
    # The text of those lines when they were commented on.
    code: str
    # Whether a push has changed the commented lines.
    is_outdated: bool
    is_resolved: bool
    resolved_by: Person | None
    thumbs_up: Sequence[Person]
    thumbs_down: Sequence[Person]
    # Whether a rejection here may withhold a finding. It may not once the comment was edited, which anyone with write
    # access can do, or while a thumbs up is from someone whose access is unknown.
    can_silence: bool

    @property
    def marker(self) -> str:
        return marker_of(self.body)

    def finding(self) -> Finding:
        """Reads the finding back from its comment, which holds all but the key. A CI job has no other record of it."""
        label = _LABEL.match(self.body)
        severity, category = label.groups() if label else ("unspecified", "unspecified")
        return Finding(
            path=self.path,
            start_line=self.start_line,
            line=self.line,
            side=SIDE_BASE if self.is_on_base else SIDE_HEAD,
            severity=Severity.Value(f"SEVERITY_{severity.upper()}"),
            category=Category.Value(f"CATEGORY_{category.upper()}"),
            body=_END_OF_TEXT.split(self.body[label.end() if label else 0 :], maxsplit=1)[0],
            quote=self.code,
        )

    def decision(self, *, without_account: int = 0) -> Decision:
        """Returns the majority's thumb or, where there is none, the resolution."""
        up, down, resolvers = (
            [person for person in people if person and person.account_id != without_account]
            for people in (self.thumbs_up, self.thumbs_down, [self.resolved_by])
        )
        if len(up) != len(down):
            return Decision(OUTCOME_THUMBS_UP, up) if len(up) > len(down) else Decision(OUTCOME_THUMBS_DOWN, down)
        return Decision(OUTCOME_RESOLVED, resolvers) if resolvers else Decision()

    def is_rejected(self, *, without_account: int = 0) -> bool:
        outcome = self.decision(without_account=without_account).outcome
        return outcome == OUTCOME_THUMBS_DOWN or (outcome == OUTCOME_RESOLVED and not self.is_outdated)


@dataclass(frozen=True, slots=True)
class Discussion:
    """A pull request's state, with the App's threads on it, oldest first."""

    head_sha: str
    is_open: bool
    author_id: int
    threads: Sequence[ReviewThread]

    def latest(self) -> dict[str, ReviewThread]:
        """Returns each finding's newest thread by its marker. One that returns after it was closed has several."""
        return {thread.marker: thread for thread in self.threads}
