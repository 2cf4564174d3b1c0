"""Keeps a pull request's outcomes up to date between its reviews, within the installation's budget of requests."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import Overloaded
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.published_finding import PublishedFinding
from wakeline_github_publisher.entities.review_thread import Discussion
from wakeline_github_publisher.entities.source_text import decode_source
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.errors import FileNotFound, FileTooLarge
from wakeline_github_publisher.github import comparisons, pull_requests
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubUnavailable
from wakeline_github_publisher.outcomes import code_changes, polling, records
from wakeline_github_publisher.outcomes.discussion_reader import LASTING_ERRORS, DiscussionReader, Transactions
from wakeline_github_publisher.store import findings
from wakeline_github_publisher.store.queries import connections, tasks


class ReadBudgetSpent(Overloaded):
    reason = "READ_BUDGET_SPENT"

    def __init__(self, *, retry_after: float) -> None:
        super().__init__("This installation's requests for reading threads are used up.", retry_after=retry_after)


@dataclass(frozen=True)
class OutcomeWorker:
    database: Database
    github: ClientFactory
    # Queues an update of each check that the pull request's rejections have made wrong.
    update_checks: Callable[[Transaction, Task, Discussion], Awaitable[None]]

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            watch = await findings.find_watch(tx, lease.subject)
            if watch is None:
                return
            task = await tasks.get(tx, task_id=watch.task_id)
        pause = polling.pause_after(tx.now - watch.active_time)
        try:
            if not await self._refresh(lease.tenant, lease.transaction, task):
                return
        except (Overloaded, GitHubUnavailable) as error:
            # The pull requests that wait are spread out, so that they do not all wake for the same request.
            wait = timedelta(seconds=getattr(error, "retry_after", None) or 0)
            pause = pause and wait + pause * random.uniform(0.1, 1)  # noqa: S311
        except (AccessWithdrawn, *LASTING_ERRORS):
            # The pull request's next review or webhook starts the reads again.
            return
        if pause:
            async with lease.transaction() as tx:
                tx.schedule(work_kinds.OUTCOMES, lease.subject, tx.now + pause)

    async def refresh_now(self, caller: Caller, task_id: str) -> None:
        async with self.database.transaction(caller) as tx:
            task = await tasks.get(tx, task_id=task_id)
        await self._refresh(caller.tenant, partial(self.database.transaction, service_caller(caller.tenant)), task)

    async def _refresh(self, tenant: str, transaction: Transactions, task: Task) -> bool:
        """Reads the pull request's threads and omitted findings' files. Returns whether it is worth reading again."""
        async with transaction() as tx:
            connection = await connections.get(tx, connection_id=task.connection_id)
            published = list((await findings.lock_all(tx, task.subject)).values())
        if not (published and _is_served(connection, task)):
            return False
        throttle = self.github.throttle(tenant, connection)
        if wait := await throttle.seconds_until_read():
            raise ReadBudgetSpent(retry_after=wait)
        repository = self.github.repository(tenant, connection, task.repository_id, task.repository)
        reader = DiscussionReader(transaction, repository, task)
        try:
            has_more = await _compare_code(reader, [each for each in published if each.omitted_sha])
            if not any(each.url for each in published):
                return has_more
            discussion = await reader.read()
        finally:
            await throttle.spend_reads(reader.requests, polling.REQUEST_INTERVAL, saved=polling.SAVED_REQUESTS)
        if discussion.is_open:
            async with transaction() as tx:
                watch = await findings.find_watch(tx, task.subject, lock=True)
                if watch and watch.read_time == reader.read_time:
                    await self.update_checks(tx, task, discussion)
                else:
                    # A later read has overtaken this one, which may hold a rejection that was withdrawn since.
                    tx.schedule(work_kinds.OUTCOMES, task.subject)
        return discussion.is_open or has_more


async def note_activity(tx: Transaction, subject: str, *, read_now: bool) -> bool:
    """Shortens the pause between a pull request's reads again. Returns False if it has no published finding."""
    is_watched = await findings.update_watch(tx, subject, active_time=tx.now)
    if is_watched:
        tx.schedule(work_kinds.OUTCOMES, subject, None if read_now else tx.now + polling.SHORTEST_PAUSE)
    return is_watched


def _is_served(connection: Connection, task: Task) -> bool:
    return connection.is_active and connection.covers(task.repository_id) and not connection.job


async def _compare_code(reader: DiscussionReader, omitted: Sequence[PublishedFinding]) -> bool:
    """Decides for some files whether their omitted findings were fixed. Returns whether any files are left."""
    by_file = defaultdict[tuple[str, str], list[PublishedFinding]](list)
    for each in omitted:
        by_file[each.finding.path, each.omitted_sha].append(each)
    for in_file in list(by_file.values())[: polling.MAX_FILES]:
        # A file that cannot be read is not known to have changed.
        changed = [False] * len(in_file)
        with suppress(*LASTING_ERRORS):
            text = await _later_text(reader, in_file[0])
            changed = [await asyncio.to_thread(code_changes.has_changed, each.finding, text) for each in in_file]
        async with reader.transaction() as tx:
            await records.record_comparisons(tx, reader.task, list(zip(in_file, changed, strict=True)))
    return len(by_file) > polling.MAX_FILES


async def _later_text(reader: DiscussionReader, omitted: PublishedFinding) -> str | None:
    """Returns the finding's file at the commit whose review omitted it, under any new name. None if it is gone."""
    path = omitted.finding.path
    with suppress(FileNotFound):
        return await _text(reader, path, omitted.omitted_sha)
    reader.count_request()
    since = await comparisons.own_diff(reader.repository, omitted.head_sha, omitted.omitted_sha)
    if since is None:
        raise FileTooLarge
    for file in since.files.values():
        if file.change.previous_path == path:
            with suppress(FileNotFound):
                return await _text(reader, file.change.path, omitted.omitted_sha)
    return None


async def _text(reader: DiscussionReader, path: str, commit: str) -> str:
    reader.count_request()
    source = await asyncio.to_thread(decode_source, await pull_requests.file(reader.repository, path, commit))
    return source.text if source else ""
