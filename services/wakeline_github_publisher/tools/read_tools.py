"""Implements the calls that read: the pull request, a review's context, and the repository's files."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Container, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from google.protobuf import any_pb2

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE
from wakeline.publisher.v1.review_context_pb2 import Omission, ReviewOverview
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_github_publisher.entities.pull_request import UNTRUSTED_NOTICE, Diff
from wakeline_github_publisher.entities.source_text import SourceText, decode_source
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.errors import FileNotFound
from wakeline_github_publisher.github import archive_download, pull_requests
from wakeline_github_publisher.publishing import assessment_rules, earlier_jobs
from wakeline_github_publisher.snapshots.queries import Query
from wakeline_github_publisher.snapshots.snapshot import Snapshot
from wakeline_github_publisher.store.queries import publications
from wakeline_github_publisher.tools import (
    change_analysis,
    file_paging,
    rejected_findings,
    review_context,
    review_inputs,
)
from wakeline_github_publisher.tools.authorizer import AuthorizedCall, ToolAuthorizer
from wakeline_github_publisher.tools.changes_since import changes_since
from wakeline_github_publisher.tools.commit_reader import CommitReader
from wakeline_wording.figures import enum_label

_METADATA_FIELDS = pb.ReadPullRequestResponse.DESCRIPTOR.fields_by_name


class _Listing(NamedTuple):
    items: Sequence[Any]
    truncated: bool
    since: str = ""


class ReadTools:
    def __init__(self, database: Database, authorizer: ToolAuthorizer, reader: CommitReader) -> None:
        self._database = database
        self._authorizer = authorizer
        self._reader = reader

    async def read_pull_request(self, request: pb.ReadPullRequestRequest, run: Caller) -> pb.ReadPullRequestResponse:
        call = await self._authorizer.authorize(run, Tool.READ_PULL_REQUEST, request)
        response = pb.ReadPullRequestResponse(head_sha=call.task.head_sha, notice=UNTRUSTED_NOTICE)
        if request.section in (pb.SECTION_UNSPECIFIED, pb.SECTION_METADATA):
            metadata = await self._metadata(call, with_issues=False)
            shared = {field.name: value for field, value in metadata.ListFields() if field.name in _METADATA_FIELDS}
            response.MergeFrom(pb.ReadPullRequestResponse(**shared))
            return response

        cursor = Cursor(request, f"{run.tenant}/{run.run_id}")
        (start,) = cursor.position(int) or [0]
        listing, is_hidden = await self._listing(call, request.section, fresh=not start), await self._hiding(call)
        if request.section in (pb.SECTION_FILES, pb.SECTION_CHANGES):
            visible = [file for file in listing.items if not (is_hidden(file.path) or is_hidden(file.previous_path))]
            response.files.extend(page := file_paging.page_of(visible, start))
        else:
            visible = [remark for remark in listing.items if not is_hidden(remark.path)]
            response.remarks.extend(page := file_paging.page_of(visible, start))
        response.truncated, response.previous_head_sha = listing.truncated, listing.since
        if start + len(page) < len(visible):
            response.next_page_token = cursor.token([start + len(page)])
        return response

    async def read_review_context(
        self, request: pb.ReadReviewContextRequest, run: Caller
    ) -> AsyncIterator[pb.ReadReviewContextResponse]:
        # An approval covers exact arguments. Without its type, this request would pass for one of the metadata alone.
        typed = any_pb2.Any()
        typed.Pack(request)
        call = await self._authorizer.authorize(run, Tool.READ_PULL_REQUEST, typed, accepts_recent=True)
        change = await change_analysis.analyse(self._reader, call)
        overview, files = await review_context.gather(self._reader, call, change, await self._hiding(call))
        overview.MergeFrom(await self._metadata(call, with_issues=True))
        overview.head_sha = call.task.head_sha
        if overview.previous_head_sha:
            since = await self._listing(call, pb.SECTION_CHANGES, fresh=False)
            changed = {file.path for file in since.items}
            for file in files if since.since and not since.truncated else ():
                file.unchanged_since_previous = file.path not in changed
        yield pb.ReadReviewContextResponse(overview=overview)
        start = 0
        while page := file_paging.page_of(files, start):
            yield pb.ReadReviewContextResponse(files=page)
            start += len(page)

    async def read_file(self, request: pb.ReadFileRequest, run: Caller) -> pb.ReadFileResponse:
        call = await self._authorizer.authorize(run, Tool.READ_FILE, request, accepts_recent=True)
        source = await self._source(call, request.path, at_base=request.side == SIDE_BASE)
        response = file_paging.page_of_lines(source, request.start_line or 1, request.end_line)
        response.head_sha, response.notice, response.path = call.task.head_sha, UNTRUSTED_NOTICE, request.path
        return response

    async def search_repository(self, request: pb.SearchRepositoryRequest, run: Caller) -> pb.SearchRepositoryResponse:
        call = await self._authorizer.authorize(run, Tool.SEARCH_REPOSITORY, request, accepts_recent=True)
        snapshot = await self._reader.snapshot(call)
        query = await self._query(call, snapshot, request.path, request.glob)
        response = await asyncio.to_thread(query.search, snapshot, request)
        response.head_sha, response.notice = call.task.head_sha, UNTRUSTED_NOTICE
        return response

    async def list_folder(self, request: pb.ListFolderRequest, run: Caller) -> pb.ListFolderResponse:
        call = await self._authorizer.authorize(run, Tool.LIST_FOLDER, request, accepts_recent=True)
        query = await self._query(call, self._reader.snapshot_if_ready(call), request.path, request.glob)
        response = await asyncio.to_thread(query.list_folder, request.offset)
        response.head_sha, response.notice = call.task.head_sha, UNTRUSTED_NOTICE
        return response

    async def read_archive(self, request: pb.ReadArchiveRequest, run: Caller) -> AsyncIterator[pb.ReadArchiveResponse]:
        call = await self._authorizer.authorize(run, Tool.READ_ARCHIVE, request)
        head = call.task.head_sha
        async with aclosing(archive_download.chunks(call.repository, head, await self._hiding(call))) as chunks:
            async for chunk in chunks:
                yield pb.ReadArchiveResponse(head_sha=head, data=chunk)

    async def diff(self, call: AuthorizedCall, reviewed: Container[str] | None = None) -> Diff:
        """Returns the pull request's diff as the agent sees it, without the files that the policy ignores.

        Telling which files are exempt may take a download. It is done only if `reviewed` is given, and lacks a file.
        """
        diff = await self._reader.changed_files(call)
        files = [file for file in diff.files if not call.authorization.ignored.file(file)]
        is_covered = reviewed is None or all(file.path in reviewed for file in files)
        if is_covered and not any("\ufffd" in file.patch for file in files):
            return Diff(files, diff.truncated)
        shown = {each.file.path: each for each in (await change_analysis.analyse(self._reader, call)).files}
        exempt = {path: enum_label(Omission, each.omission) for path, each in shown.items() if each.is_exempt}
        return Diff([shown[file.path].file if file.path in shown else file for file in files], diff.truncated, exempt)

    async def source(self, call: AuthorizedCall, path: str, *, at_base: bool = False) -> SourceText:
        """Returns a file's text as `read_file` shows it, after the same checks of its path."""
        source = await self._source(call, path, at_base=at_base)
        if source is None:
            raise FileNotFound("That file is binary.")
        return source

    async def merge_base(self, call: AuthorizedCall) -> str:
        return (await self._reader.comparison(call)).merge_base

    async def _source(self, call: AuthorizedCall, path: str, *, at_base: bool) -> SourceText | None:
        """Returns a file's text, or None if it is binary."""
        file_paging.check_path(path)
        if (await self._hiding(call))(path):
            raise InvalidArgument({"path": "is ignored by the policy"})
        if not at_base and (snapshot := self._reader.snapshot_if_ready(call)):
            head = await self._reader.head(call, snapshot)
            if source := await asyncio.to_thread(head.read, path):
                return source
            if not (head.tree.truncated or path in head.tree.entries):
                raise FileNotFound
        commit = await self.merge_base(call) if at_base else call.task.head_sha
        if call.authorization.ignored.globs:
            entry = await self._reader.entry(call, commit, path)
            if not (entry and entry.is_plain_file):
                raise FileNotFound("No plain file has that path. Links are not followed while paths are ignored.")
        return await asyncio.to_thread(decode_source, await self._reader.file(call, commit, path))

    async def _query(self, call: AuthorizedCall, snapshot: Snapshot | None, path: str, glob: str) -> Query:
        head = await self._reader.head(call, snapshot)
        return await asyncio.to_thread(Query, head, await self._hiding(call), path, glob)

    async def _metadata(self, call: AuthorizedCall, *, with_issues: bool) -> ReviewOverview:
        """Returns the part of the overview that the commits do not determine. A replay gets its source's."""
        if call.replay:
            overview = copy.copy(call.replay.original.overview)
        else:
            overview = ReviewOverview(pull_request=call.pull.metadata, policy=call.task.policy)
            overview.linked_issues.extend(await review_context.linked_issues(self._reader, call) if with_issues else ())
            if previous := await self._previous_submission(call):
                overview.previous_head_sha = previous.head_sha
                overview.previous_assessment.CopyFrom(previous.assessment)
                await rejected_findings.add_to(overview, self._database, call)
        overview.policy.ignored_paths[:] = call.authorization.ignored.globs
        if overview.previous_head_sha:
            is_hidden, assessment = await self._hiding(call), overview.previous_assessment
            visible = [finding for finding in assessment.findings if not is_hidden(finding.path)]
            assessment.CopyFrom(assessment_rules.abridge(assessment, visible))
            rejected = [finding for finding in overview.rejected_findings if not is_hidden(finding.path)]
            overview.ClearField("rejected_findings")
            overview.rejected_findings.extend(rejected)
        if call.task.expects_review and not call.replay:
            diff = None if self._reader.is_comparable(call) else await self._reader.changed_files(call)
            await review_inputs.record(self._database, call, overview, diff)
        return overview

    async def _previous_submission(self, call: AuthorizedCall) -> pb.SubmitReviewRequest | None:
        if call.authorization.connection.job:
            return await earlier_jobs.previous_submission(call.repository, call.task)
        async with self._database.transaction(call.caller) as tx:
            publication = await publications.previous_assessment(tx, call.task)
        return publication.request if publication else None

    async def _previous_head_sha(self, call: AuthorizedCall) -> str:
        if call.replay:
            return call.replay.original.overview.previous_head_sha
        previous = await self._previous_submission(call)
        return previous.head_sha if previous else ""

    async def _hiding(self, call: AuthorizedCall) -> Callable[[str], bool]:
        """Returns the test for a path that the agent may not see: an ignored one, or a renamed file's other name."""
        ignored = call.authorization.ignored
        names = ignored.names((await self._reader.changed_files(call)).files) if ignored.globs else set()
        return lambda path: path in names or ignored.path(path)

    async def _listing(self, call: AuthorizedCall, section: pb.Section.ValueType, *, fresh: bool) -> _Listing:
        if section == pb.SECTION_FILES:
            diff = await self.diff(call)
            return _Listing(diff.files, diff.truncated)
        # A commit's files never change, but comments do, so the first page of those is always fetched again.
        listing: _Listing | None = None if fresh else self._reader.recall(call, "section", section)
        if listing is None:
            listing = await self._fetch(call, section)
            size = sum(item.ByteSize() for item in listing.items)
            self._reader.remember(call, "section", section, value=listing, size=size)
        return listing

    async def _fetch(self, call: AuthorizedCall, section: pb.Section.ValueType) -> _Listing:
        repository, number = call.repository, call.task.number
        match section:
            case pb.SECTION_COMMENTS:
                paths = f"/issues/{number}/comments", f"/pulls/{number}/comments"
                return _Listing(*await pull_requests.remarks(repository, *paths, before=call.as_of))
            case pb.SECTION_REVIEWS:
                return _Listing(*await pull_requests.remarks(repository, f"/pulls/{number}/reviews", before=call.as_of))
        since = await self._previous_head_sha(call)
        if since and (diff := await changes_since(self._database, call, since)):
            return _Listing(diff.files, diff.truncated, since)
        return await self._listing(call, pb.SECTION_FILES, fresh=False)
