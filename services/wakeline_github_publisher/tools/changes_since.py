"""Finds what a pull request's author has changed since the reviewer's previous review."""

from wakeline_chassis.database.database import Database
from wakeline_github_publisher.entities.pull_request import Diff
from wakeline_github_publisher.github import comparisons
from wakeline_github_publisher.publishing import earlier_jobs
from wakeline_github_publisher.store import review_history
from wakeline_github_publisher.tools.authorizer import AuthorizedCall


async def changes_since(database: Database, call: AuthorizedCall, previous_head_sha: str) -> Diff | None:
    """Returns the author's changes, without those that came from the base branch. Returns None if they are unknown."""
    task = call.task
    reviewing = review_history.Reviewing(task.connection_id, task.reviewer, task.repository_id, task.number)
    async with database.transaction(call.caller) as tx:
        base_sha, base_ref = await review_history.reviewed_base(tx, reviewing, previous_head_sha, call.as_of)
    if call.authorization.connection.job:
        stored = await earlier_jobs.review_of(call.repository, task, previous_head_sha)
        base_ref = stored.base_ref if stored else ""
    if not base_ref and previous_head_sha == task.head_sha:
        # The base branch may be what has changed.
        return None
    reviewed = comparisons.Reviewed(previous_head_sha, base_sha, base_ref)
    return await comparisons.changes_since(call.repository, reviewed, call.pull)
