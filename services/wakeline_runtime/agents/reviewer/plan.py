"""What a reviewer's run has to cover. It is stored with the run's input, so a takeover continues the same review."""

from typing import NamedTuple

from pydantic import BaseModel

from wakeline.publisher.v1.review_context_pb2 import ReviewFile, ReviewOverview


class Change(NamedTuple):
    """A pull request as the publisher describes it for a review."""

    overview: ReviewOverview
    files: list[ReviewFile]


class FilePart(BaseModel, frozen=True):
    """A changed file's diff, or a part of one that is too long for a request."""

    path: str
    # A range of the diff's added and removed lines. Unchanged lines are not counted, because their number may vary.
    start: int = 0
    end: int | None = None


class Group(BaseModel, frozen=True):
    """Related files that are reviewed in one run."""

    parts: list[FilePart]

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(part.path for part in self.parts))


class Plan(BaseModel, frozen=True):
    head_sha: str
    # False if the run answers a question.
    is_review: bool = True
    # A run reviews a single group itself, and starts a child run for each of several.
    groups: list[Group] = []
    # The files that need a review and are in no group, keyed by the reason.
    omitted: dict[str, list[str]] = {}
    # GitHub did not list every changed file.
    is_truncated: bool = False
    # The formal reviews that the policy allows: `approve` and `request_changes`.
    decisions: list[str] = []
    # The size that a first request may have, without the instructions and the tools.
    request_bytes: int = 0

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
