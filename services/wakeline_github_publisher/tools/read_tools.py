"""Implements the tools that read: `read_pull_request`, `read_file` and `read_archive`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

import cachetools

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE
from wakeline.publisher.v1.review_context_pb2 import ReviewOverview
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_github_publisher.entities.pull_request import UNTRUSTED_NOTICE, Diff
from wakeline_github_publisher.entities.source_text import SourceText
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.errors import FileNotFound
from wakeline_github_publisher.github import archive_download, pull_requests
from wakeline_github_publisher.publishing import assessment_rules, earlier_jobs
from wakeline_github_publisher.review_context.hunks import review_file
from wakeline_github_publisher.store.queries import publications
from wakeline_github_publisher.tools import file_paging
from wakeline_github_publisher.tools.authorizer import AuthorizedCall, ToolAuthorizer
from wakeline_github_publisher.tools.changes_since import changes_since

# Files and lists are cached, or each page would fetch the whole of one from GitHub again.
_CACHE_BYTES = 64 * 2**20
_CACHE_SECONDS = 600
_ENTRY_BYTES = 1024


class _Listing(NamedTuple):
    items: Sequence[Any]
    truncated: bool
    since: str = ""


class ReadTools:
    def __init__(self, database: Database, authorizer: ToolAuthorizer) -> None:
        self._database = database
        self._authorizer = authorizer
        self._lists = cachetools.TTLCache[object, _Listing](_CACHE_BYTES, _CACHE_SECONDS, getsizeof=_size)
        self._files = cachetools.TTLCache[object, bytes](_CACHE_BYTES, _CACHE_SECONDS, getsizeof=_size)

    async def read_pull_request(self, request: pb.ReadPullRequestRequest, run: Caller) -> pb.ReadPullRequestResponse:
        call = await self._authorizer.authorize(run, Tool.READ_PULL_REQUEST, request)
        response = pb.ReadPullRequestResponse(head_sha=call.task.head_sha, notice=UNTRUSTED_NOTICE)
        if request.section in (pb.SECTION_UNSPECIFIED, pb.SECTION_METADATA):
            await self._add_metadata(call, response)
            return response

        cursor = Cursor(request, f"{run.tenant}/{run.run_id}")
        (start,) = cursor.position(int) or [0]
        listing, ignored = await self._listing(call, request.section, fresh=not start), call.authorization.ignored
        hidden = await self._hidden_names(call)
        if request.section in (pb.SECTION_FILES, pb.SECTION_CHANGES):
            visible = [file for file in listing.items if not (ignored.file(file) or file.path in hidden)]
            response.files.extend(page := file_paging.page_of(visible, start))
        else:
            visible = [remark for remark in listing.items if not (ignored.path(remark.path) or remark.path in hidden)]
            response.remarks.extend(page := file_paging.page_of(visible, start))
        response.truncated, response.previous_head_sha = listing.truncated, listing.since
        if start + len(page) < len(visible):
            response.next_page_token = cursor.token([start + len(page)])
        return response

    async def read_file(self, request: pb.ReadFileRequest, run: Caller) -> pb.ReadFileResponse:
        call = await self._authorizer.authorize(run, Tool.READ_FILE, request)
        data = await self._file(call, request.path, at_base=request.side == SIDE_BASE)
        response = file_paging.page_of_lines(data, request.start_line or 1)
        response.head_sha, response.notice, response.path = call.task.head_sha, UNTRUSTED_NOTICE, request.path
        return response

    async def read_review_context(
        self, request: pb.ReadReviewContextRequest, run: Caller
    ) -> AsyncIterator[pb.ReadReviewContextResponse]:
        call = await self._authorizer.authorize(run, Tool.READ_PULL_REQUEST, request)
        metadata, diff = pb.ReadPullRequestResponse(), await self.diff(call)
        await self._add_metadata(call, metadata)
        yield pb.ReadReviewContextResponse(
            overview=ReviewOverview(
                head_sha=call.task.head_sha,
                pull_request=metadata.pull_request,
                policy=metadata.policy,
                previous_assessment=metadata.previous_assessment if metadata.previous_head_sha else None,
                previous_head_sha=metadata.previous_head_sha,
                truncated=diff.truncated,
            )
        )
        for file in sorted(diff.files, key=lambda file: file.path):
            yield pb.ReadReviewContextResponse(files=[review_file(file)])

    async def source(self, call: AuthorizedCall, path: str, *, at_base: bool = False) -> SourceText:
        """Returns a file's text as `read_file` shows it, after the same checks."""
        data = await self._file(call, path, at_base=at_base)
        if b"\0" in data[:8000]:
            raise FileNotFound("That file is binary.")
        try:
            return SourceText(data.decode())
        except UnicodeDecodeError:
            return SourceText(data.decode(errors="replace"), "unknown")

    async def merge_base(self, call: AuthorizedCall) -> str:
        return await pull_requests.merge_base(call.repository, call.pull)

    async def _file(self, call: AuthorizedCall, path: str, *, at_base: bool) -> bytes:
        file_paging.check_path(path)
        if call.authorization.ignored.path(path) or path in await self._hidden_names(call):
            raise InvalidArgument({"path": "is ignored by the policy"})
        key = (call.caller.tenant, call.task.task_id, at_base, path, bool(call.authorization.ignored.globs))
        data = self._files.get(key)
        if data is None:
            commit = await self.merge_base(call) if at_base else call.task.head_sha
            if call.authorization.ignored.globs and not await pull_requests.is_plain_file(
                call.repository, path, commit
            ):
                raise FileNotFound("No plain file has that path. Links are not followed while paths are ignored.")
            data = self._files[key] = await pull_requests.file(call.repository, path, commit)
        return data

    async def read_archive(self, request: pb.ReadArchiveRequest, run: Caller) -> AsyncIterator[pb.ReadArchiveResponse]:
        call = await self._authorizer.authorize(run, Tool.READ_ARCHIVE, request)
        ignored, hidden, head = call.authorization.ignored, await self._hidden_names(call), call.task.head_sha
        async with aclosing(
            archive_download.chunks(call.repository, head, lambda path: ignored.path(path) or path in hidden)
        ) as chunks:
            async for chunk in chunks:
                yield pb.ReadArchiveResponse(head_sha=head, data=chunk)

    async def diff(self, call: AuthorizedCall) -> Diff:
        """Returns the pull request's diff as the agent sees it, without the files that the policy ignores."""
        listing, ignored = await self._listing(call, pb.SECTION_FILES, fresh=False), call.authorization.ignored
        return Diff([file for file in listing.items if not ignored.file(file)], listing.truncated)

    async def _add_metadata(self, call: AuthorizedCall, response: pb.ReadPullRequestResponse) -> None:
        ignored = call.authorization.ignored
        response.pull_request.CopyFrom(call.pull.metadata)
        response.policy.CopyFrom(call.task.policy)
        response.policy.ignored_paths[:] = ignored.globs
        if previous := await self._previous_submission(call):
            response.previous_head_sha = previous.head_sha
            visible = [finding for finding in previous.assessment.findings if not ignored.path(finding.path)]
            response.previous_assessment.CopyFrom(assessment_rules.abridge(previous.assessment, visible))

    async def _previous_submission(self, call: AuthorizedCall) -> pb.SubmitReviewRequest | None:
        if call.authorization.connection.job:
            return await earlier_jobs.previous_submission(call.repository, call.task)
        async with self._database.transaction(call.caller) as tx:
            publication = await publications.previous_assessment(tx, call.task)
        return publication.request if publication else None

    async def _hidden_names(self, call: AuthorizedCall) -> set[str]:
        ignored = call.authorization.ignored
        return (
            ignored.names((await self._listing(call, pb.SECTION_FILES, fresh=False)).items) if ignored.globs else set()
        )

    async def _listing(self, call: AuthorizedCall, section: pb.Section.ValueType, *, fresh: bool) -> _Listing:
        key = (call.caller.tenant, call.task.run_id, section)
        # A commit's files never change, but comments do, so the first page of those is always fetched again.
        listing = None if fresh and section != pb.SECTION_FILES else self._lists.get(key)
        if listing is None:
            listing = await self._fetch(call, section)
            if _size(listing) <= _CACHE_BYTES:
                self._lists[key] = listing
        return listing

    async def _fetch(self, call: AuthorizedCall, section: pb.Section.ValueType) -> _Listing:
        repository, number = call.repository, call.task.number
        match section:
            case pb.SECTION_COMMENTS:
                return _Listing(
                    *await pull_requests.remarks(repository, f"/issues/{number}/comments", f"/pulls/{number}/comments")
                )
            case pb.SECTION_REVIEWS:
                return _Listing(*await pull_requests.remarks(repository, f"/pulls/{number}/reviews"))
            case pb.SECTION_CHANGES:
                previous = await self._previous_submission(call)
                if previous and (diff := await changes_since(self._database, call, previous.head_sha)):
                    return _Listing(diff.files, diff.truncated, previous.head_sha)
                return await self._listing(call, pb.SECTION_FILES, fresh=False)
        changed = await pull_requests.changed_files(repository, number)
        # GitHub lists the files of the current head, so check afterwards that the head has not moved.
        async with self._authorizer.recording_refusal(call.caller.tenant, call.task, Tool.READ_PULL_REQUEST):
            call.authorization.check_pull(await pull_requests.pull(repository, number))
        return _Listing(changed, truncated=len(changed) < call.pull.metadata.changed_files)


def _size(cached: _Listing | bytes) -> int:
    return _ENTRY_BYTES + (len(cached) if isinstance(cached, bytes) else sum(item.ByteSize() for item in cached.items))
