"""Asks GitHub whether a job has anything to review, and whether its token may publish. No platform is needed."""

import time
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline_cli.ci.job import PullEvent
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.review.github_reader import Reader
from wakeline_wording.stored_review import check_name, stored_reviews

# GitHub may still show the old head just after a push.
_HEAD_LAG_SECONDS = 30
_POLL_SECONDS = 2


@dataclass(frozen=True)
class CurrentPull:
    head_sha: str
    base_ref: str
    is_open: bool


@dataclass(frozen=True)
class EarlierReview:
    assessment: Assessment
    is_posted: bool
    check_url: str


def current_pull(github: Reader, event: PullEvent) -> CurrentPull:
    deadline = time.monotonic() + _HEAD_LAG_SECONDS
    while True:
        with github.expecting_githubs_json():
            pull = github.json(f"pulls/{event.address.number}")
            current = CurrentPull(pull["head"]["sha"], pull["base"]["ref"], pull["state"] == "open")
        if current.head_sha != event.previous_sha or time.monotonic() > deadline:
            return current
        time.sleep(_POLL_SECONDS)


def earlier_review(github: Reader, event: PullEvent, base_ref: str, reviewer: str) -> EarlierReview | None:
    """Returns the review that a job has already made of this commit and base branch."""
    query = urlencode({"check_name": check_name(reviewer), "filter": "all"})
    try:
        with github.expecting_githubs_json():
            checks = github.items(f"commits/{quote(event.head_sha)}/check-runs?{query}", within="check_runs")
            found = stored_reviews(checks, event.address.number)
    except CliError as error:
        if error.exit_code != ExitCode.DENIED:
            raise
        return None  # A token that may not read checks may not write them either, so the job will post nothing.
    same_diff = ((check, each) for check, each in found if each.base_ref == base_ref)
    return next((EarlierReview(each.assessment, each.is_posted, check["html_url"]) for check, each in same_diff), None)


def missing_permissions(github: Reader, event: PullEvent) -> list[str]:
    """Returns the write permissions that the token lacks, as a workflow spells them."""
    needed = {"pull-requests: write": f"pulls/{event.address.number}/comments", "checks: write": "check-runs"}
    return [permission for permission, path in needed.items() if not github.may_post(path)]
