"""Tells a review which findings maintainers have rejected on its pull request, so that it does not raise them again."""

import asyncio
from functools import partial

from wakeline._scores import without_findings
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.publisher.v1.review_context_pb2 import ReviewOverview
from wakeline_chassis.database.database import Database
from wakeline_github_publisher.outcomes.discussion_reader import DiscussionReader
from wakeline_github_publisher.publishing.assessment_rules import abridge
from wakeline_github_publisher.store import findings
from wakeline_github_publisher.tools.authorizer import AuthorizedCall

_MAX_TOLD = 100


async def add_to(overview: ReviewOverview, database: Database, call: AuthorizedCall) -> None:
    """Lists the rejected findings, and takes them out of the previous assessment, which the overview must have."""
    previous, transaction = overview.previous_assessment, partial(database.transaction, call.caller)
    async with transaction() as tx:
        may_have_threads = (
            previous.findings or call.authorization.connection.job or await findings.find_watch(tx, call.task.subject)
        )
    reader = DiscussionReader(transaction, call.repository, call.task)
    # The publisher withholds a rejected finding whether or not the agent was told.
    if may_have_threads and (rejections := await reader.rejections_if_readable()):
        overview.rejected_findings.extend(abridge(Assessment(), rejections.to_tell()[-_MAX_TOLD:]).findings)
        standing = without_findings(previous, await asyncio.to_thread(rejections.repeated_in_earlier, previous))
        previous.CopyFrom(standing)
