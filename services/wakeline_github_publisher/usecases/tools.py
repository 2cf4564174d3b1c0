"""The tools that a run token opens. Each works on the token's task, and takes no other."""

from dataclasses import dataclass

import cachetools

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller, service_in
from wakeline_chassis.paging import Cursor
from wakeline_github_publisher.domain import assessment, files
from wakeline_github_publisher.domain.errors import StaleHead, TaskClosed
from wakeline_github_publisher.domain.pull_request import UNTRUSTED, Diff, Pull
from wakeline_github_publisher.domain.task import Task
from wakeline_github_publisher.github import reads
from wakeline_github_publisher.github.gateway import GitHub
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.store import writes
from wakeline_github_publisher.store.records import attachments, connections, tasks
from wakeline_github_publisher.usecases import publications
from wakeline_github_publisher.usecases.progress import Progress

# Without these, each page of a file or a diff would fetch all of it again.
_CACHE_BYTES = 64 * 2**20
_CACHE_SECONDS = 600


@dataclass(frozen=True, slots=True)
class _Scope:
    caller: Caller
    task: Task
    repository: Repository

    def require_head(self, head_sha: str) -> None:
        if head_sha != self.task.head_sha:
            raise InvalidArgument({"head_sha": f"must be {self.task.head_sha}, the commit under review"})

    async def pull(self) -> Pull:
        pull = await reads.pull(self.repository, self.task.number)
        if pull.head_sha != self.task.head_sha:
            raise StaleHead
        return pull


class Tools:
    def __init__(self, database: Database, github: GitHub, progress: Progress) -> None:
        self._database = database
        self._github = github
        self._progress = progress
        self._diffs = cachetools.TTLCache[object, Diff](_CACHE_BYTES, _CACHE_SECONDS, getsizeof=lambda d: d.size + 1)
        self._files = cachetools.TTLCache[object, bytes](
            _CACHE_BYTES, _CACHE_SECONDS, getsizeof=lambda f: len(f) + 1024
        )

    async def read_pull_request(self, request: pb.ReadPullRequestRequest, run: Caller) -> pb.ReadPullRequestResponse:
        scope = await self._scope(run)
        response = pb.ReadPullRequestResponse(head_sha=scope.task.head_sha, notice=UNTRUSTED)
        if request.section != pb.SECTION_FILES:
            response.pull_request.CopyFrom((await scope.pull()).shown)
            response.policy.CopyFrom(scope.task.policy)
            return response
        cursor = Cursor(request, f"{run.tenant}/{scope.task.task_id}")
        (start,) = cursor.position(int) or [0]
        diff = await self._diff(scope)
        response.files.extend(files.page_of_files(diff.files, start))
        response.files_truncated = diff.truncated
        if (following := start + len(response.files)) < len(diff.files):
            response.next_page_token = cursor.token([following])
        return response

    async def read_file(self, request: pb.ReadFileRequest, run: Caller) -> pb.ReadFileResponse:
        files.check_path(request.path)
        scope = await self._scope(run)
        at_base = request.side == SIDE_BASE
        key = (run.tenant, scope.task.task_id, at_base, request.path)
        data = self._files.get(key)
        if data is None:
            commit = await reads.merge_base(scope.repository, await scope.pull()) if at_base else scope.task.head_sha
            data = self._files[key] = await reads.file(scope.repository, request.path, commit)
        response = files.page_of_lines(data, request.start_line or 1)
        response.head_sha, response.notice, response.path = scope.task.head_sha, UNTRUSTED, request.path
        return response

    async def begin_review(self, request: pb.BeginReviewRequest, run: Caller) -> pb.BeginReviewResponse:
        scope = await self._scope(run)
        scope.require_head(request.head_sha)
        await scope.pull()
        async with self._database.transaction(scope.caller) as tx:
            publication = await publications.begin(tx, scope.task.task_id)
            return pb.BeginReviewResponse(receipt=await writes.receipt_of(tx, publication))

    async def submit_review(self, request: pb.SubmitReviewRequest, run: Caller) -> pb.SubmitReviewResponse:
        scope = await self._scope(run)
        scope.require_head(request.head_sha)
        # A repeat needs nothing from GitHub, which may be the very thing that is down.
        async with self._database.transaction(scope.caller) as tx:
            publication = await publications.submitted(tx, scope.task, request.assessment)
        if publication is None:
            assessment.check(request.assessment, await self._diff(scope))
            async with self._database.transaction(scope.caller) as tx:
                publication = await publications.submit(tx, scope.task.task_id, request.assessment)
        return pb.SubmitReviewResponse(receipt=await self._progress.receipt(scope.caller, publication.publication_id))

    async def _scope(self, run: Caller) -> _Scope:
        caller = service_in(run.tenant)
        async with self._database.transaction(caller) as tx:
            task = await tasks.get(tx, task_id=(await attachments.get(tx, run_id=run.run_id)).task_id)
            connection = await connections.get(tx, connection_id=task.connection_id)
        if not task.publication_id:
            publications.require_running(task)
        if not connection.covers(task.repository_id):
            raise TaskClosed("The repository is no longer enabled. Stop: nothing more can be published for it.")
        return _Scope(caller, task, self._github.repository(connection, task.repository_id, task.repository))

    async def _diff(self, scope: _Scope) -> Diff:
        key = (scope.caller.tenant, scope.task.task_id)
        diff = self._diffs.get(key)
        changed = diff.files if diff else await reads.changed_files(scope.repository, scope.task.number)
        # GitHub lists the files of whatever the head is now, so the head is read after them.
        pull = await scope.pull()
        if diff is None:
            diff = Diff(changed, truncated=len(changed) < pull.shown.changed_files)
            if diff.size < _CACHE_BYTES:
                self._diffs[key] = diff
        return diff
