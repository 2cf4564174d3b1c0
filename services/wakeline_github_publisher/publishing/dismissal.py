"""Dismisses a reviewer's own requests for changes, which block a merge until someone does."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities import markers
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused
from wakeline_github_publisher.publishing.github_objects import REVIEWER_TAG, Reviews
from wakeline_github_publisher.publishing.idempotent_writer import IdempotentWriter
from wakeline_github_publisher.store import activity_log

REFUSED = (
    "This reviewer's earlier request for changes still blocks the merge, because GitHub did not let it be dismissed."
    " Dismiss it by hand, or allow the App to dismiss reviews in the branch's rules."
)


@dataclass(frozen=True, slots=True)
class Dismissal:
    lease: Lease
    connection: Connection
    writer: IdempotentWriter
    reviews: Reviews

    async def dismiss_all(self) -> bool:
        """Returns whether none is left. A repeat is harmless, as GitHub refuses to dismiss a review twice."""
        blocking = [each for each in await self.reviews.list_own() if each["state"] == "CHANGES_REQUESTED"]
        return all([await self._dismiss(review) for review in blocking if self._is_own(review["body"])])

    def _is_own(self, body: str) -> bool:
        """Tells this reviewer's review from those of the others that write under the same login."""
        if REVIEWER_TAG in body:
            return self.reviews.reviewer_tag in body
        return len(self.connection.settings.reviewers) == 1 and bool(markers.marker_of(body))

    async def _dismiss(self, review: Any) -> bool:
        repository, task, path = self.reviews.repository, self.reviews.task, f"{self.reviews.path}/{review['id']}"
        body = {"message": f"The review of {task.head_sha} passes.", "event": "DISMISS"}
        send = partial(repository.request, "PUT", f"{path}/dismissals", body=body)
        try:
            await self.writer.send_repeatable("dismiss review", send)
            is_dismissed = True
        except (GitHubRefused, AccessWithdrawn):
            # Either a branch rule forbids it, or the list lagged behind an earlier dismissal.
            is_dismissed = (await repository.request("GET", path)).json()["state"] == "DISMISSED"
        action = "dismissed" if is_dismissed else "dismissal_refused"
        async with self.lease.transaction() as tx:
            await activity_log.record(tx, task, action, review["html_url"])
        return is_dismissed
