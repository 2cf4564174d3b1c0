"""A pull request as a webhook describes it, which GitHub's API may not show yet."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from wakeline_github_publisher.entities.pull_request import Pull

# How long to wait for an API that is certainly behind the webhook.
LONGEST_LAG = timedelta(minutes=10)
# How long to doubt an API that shows what the event replaced, although a second event may have restored that.
SUSPECTED_LAG = timedelta(minutes=1)
# GitHub's times are in whole seconds, so two changes within one second cannot be ordered.
_SAME_SECOND_LAG = timedelta(seconds=3)


@dataclass(frozen=True, slots=True)
class ReportedState:
    head_sha: str
    base_ref: str
    labels: frozenset[str]
    is_open: bool
    is_draft: bool
    update_time: datetime
    # The head commit that a push replaced, or the base branch that a retarget replaced.
    replaced: str = ""

    def describes(self, pull: Pull) -> bool:
        shown = pull.head_sha, pull.metadata.base_ref, frozenset(pull.metadata.labels), pull.is_open, pull.is_draft
        return shown == (self.head_sha, self.base_ref, self.labels, self.is_open, self.is_draft)

    def lag_allowance(self, pull: Pull) -> timedelta:
        """Returns how long to wait for the API to catch up. It is zero if the API shows this state or a later one."""
        if self.describes(pull):
            return timedelta()
        if pull.update_time < self.update_time:
            return LONGEST_LAG
        if pull.shows(self.replaced):
            return SUSPECTED_LAG
        return _SAME_SECOND_LAG if pull.update_time == self.update_time else timedelta()
