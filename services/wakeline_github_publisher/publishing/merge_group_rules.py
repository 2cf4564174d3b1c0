"""Derives a merge group's check from the reviews of its pull requests."""

from collections.abc import Sequence
from typing import NamedTuple

from wakeline_github_publisher.publishing.rendering import Verdict
from wakeline_wording.figures import plural

# A pull request's state is its check's conclusion, or one of these.
RUNNING = "running"
MISSING = "missing"
EXCLUDED = "excluded"

_SENTENCES = {
    "success": "passed its review",
    "neutral": "has an advisory review",
    "failure": "did not pass its review",
    "action_required": 'has no complete review, or scored 0. Use "Re-run" on its check, and queue it again',
    MISSING: "has not been reviewed. Ask for a review, and queue it again",
    RUNNING: "is still being reviewed",
    EXCLUDED: "was not reviewed, because the policy leaves it out",
}

QUEUE_UNREADABLE = Verdict(
    "action_required",
    "The merge queue could not be read",
    "GitHub refused to list the group's pull requests. The App needs the permission `merge_queues: read`:"
    " `wakeline github show` says what it lacks. Then queue the pull request again.",
)


class Member(NamedTuple):
    number: int
    head_sha: str
    state: str


def verdict(members: Sequence[Member]) -> Verdict | None:
    """Returns the group's result: that of its worst review. Returns None if that depends on one that is running.

    GitHub queues a pull request only once its required checks pass. One that the policy leaves out has no check, so
    it is in the queue only where the check is not required, and it does not count against the others.
    """
    states = {member.state for member in members}
    if "failure" in states:
        conclusion, title = "failure", f"{_first(members, 'failure')} did not pass its review"
    elif states & {"action_required", MISSING}:
        conclusion, title = "action_required", f"{_first(members, 'action_required', MISSING)} needs a review"
    elif RUNNING in states:
        return None
    else:
        reviewed = plural(sum(member.state != EXCLUDED for member in members), "pull request")
        conclusion, title = "success" if "success" in states else "neutral", f"{reviewed} reviewed"
    lines = [f"- #{member.number} at {member.head_sha} {_SENTENCES[member.state]}." for member in members]
    introduction = "This result comes from the reviews of the group's pull requests. No model read the merged code."
    return Verdict(conclusion, title, "\n".join([introduction, "", *lines]))


def _first(members: Sequence[Member], *states: str) -> str:
    return next(f"#{member.number}" for member in members if member.state in states)
