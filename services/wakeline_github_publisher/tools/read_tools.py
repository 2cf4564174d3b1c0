"""The tools that read."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

import cachetools

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_github_publisher.entities.pull_request import UNTRUSTED, Diff
from wakeline_github_publisher.entities.tool import Tool
from wakeline_github_publisher.errors import FileNotFound
from wakeline_github_publisher.github import archive, pull_requests
from wakeline_github_publisher.publishing import assessment
from wakeline_github_publisher.store import queue
from wakeline_github_publisher.tools import file_paging
from wakeline_github_publisher.tools.authorizer import Admitted, Gate

# Without these, each page of a file or a list would fetch all of it again.
_CACHE_BYTES = 64 * 2**20
_CACHE_SECONDS = 600
_ENTRY_BYTES = 1024


class _Listing(NamedTuple):
    items: Sequence[Any]
    truncated: bool
    since: str = ""

    @property
    def size(self) -> int:
        return _ENTRY_BYTES + sum(int(item.ByteSize()) for item in self.items)


class Reading:
    def __init__(self, database: Database, gate: Gate) -> None:
        self._database = database
        self._gate = gate
        self._lists = cachetools.TTLCache[object, _Listing](
            _CACHE_BYTES, _CACHE_SECONDS, getsizeof=lambda each: each.size
        )
        self._files = cachetools.TTLCache[object, bytes](
            _CACHE_BYTES, _CACHE_SECONDS, getsizeof=lambda f: len(f) + _ENTRY_BYTES
        )

    async def read_pull_request(self, request: pb.ReadPullRequestRequest, run: Caller) -> pb.ReadPullRequestResponse:
        call = await self._gate.admit(run, Tool.READ_PULL_REQUEST, request)
        response = pb.ReadPullRequestResponse(head_sha=call.task.head_sha, notice=UNTRUSTED)
        if request.section in (pb.SECTION_UNSPECIFIED, pb.SECTION_METADATA):
            await self._describe(call, response)
            return response

        cursor = Cursor(request, f"{run.tenant}/{run.run_id}")
        (start,) = cursor.position(int) or [0]
        listing, ignored = await self._listing(call, request.section, fresh=not start), call.authority.ignored
        hidden = await self._hidden_names(call)
        if request.section in (pb.SECTION_FILES, pb.SECTION_CHANGES):
            shown = [file for file in listing.items if not (ignored.file(file) or file.path in hidden)]
            response.files.extend(page := file_paging.page_of(shown, start))
        else:
            shown = [remark for remark in listing.items if not (ignored.path(remark.path) or remark.path in hidden)]
            response.remarks.extend(page := file_paging.page_of(shown, start))
        response.truncated, response.previous_head_sha = listing.truncated, listing.since
        if start + len(page) < len(shown):
            response.next_page_token = cursor.token([start + len(page)])
        return response

    async def read_file(self, request: pb.ReadFileRequest, run: Caller) -> pb.ReadFileResponse:
        call = await self._gate.admit(run, Tool.READ_FILE, request)
        file_paging.check_path(request.path)
        if call.authority.ignored.path(request.path) or request.path in await self._hidden_names(call):
            raise InvalidArgument({"path": "is ignored by the policy"})
        at_base = request.side == SIDE_BASE
        key = (run.tenant, call.task.task_id, at_base, request.path, bool(call.authority.ignored.globs))
        data = self._files.get(key)
        if data is None:
            commit = await pull_requests.merge_base(call.repository, call.pull) if at_base else call.task.head_sha
            if call.authority.ignored.globs and not await pull_requests.is_plain_file(
                call.repository, request.path, commit
            ):
                raise FileNotFound("No plain file has that path. Links are not followed while paths are ignored.")
            data = self._files[key] = await pull_requests.file(call.repository, request.path, commit)
        response = file_paging.page_of_lines(data, request.start_line or 1)
        response.head_sha, response.notice, response.path = call.task.head_sha, UNTRUSTED, request.path
        return response

    async def read_archive(self, request: pb.ReadArchiveRequest, run: Caller) -> AsyncIterator[pb.ReadArchiveResponse]:
        call = await self._gate.admit(run, Tool.READ_ARCHIVE, request)
        ignored, hidden, head = call.authority.ignored, await self._hidden_names(call), call.task.head_sha
        async with aclosing(
            archive.chunks(call.repository, head, lambda path: ignored.path(path) or path in hidden)
        ) as chunks:
            async for chunk in chunks:
                yield pb.ReadArchiveResponse(head_sha=head, data=chunk)

    async def diff(self, call: Admitted) -> Diff:
        """As the agent sees it."""
        listing, ignored = await self._listing(call, pb.SECTION_FILES, fresh=False), call.authority.ignored
        return Diff([file for file in listing.items if not ignored.file(file)], listing.truncated)

    async def _describe(self, call: Admitted, response: pb.ReadPullRequestResponse) -> None:
        ignored = call.authority.ignored
        response.pull_request.CopyFrom(call.pull.shown)
        response.policy.CopyFrom(call.task.policy)
        response.policy.ignored_paths[:] = ignored.globs
        if previous := await self._previous(call):
            response.previous_head_sha = previous.head_sha
            visible = [finding for finding in previous.assessment.findings if not ignored.path(finding.path)]
            response.previous_assessment.CopyFrom(assessment.abridged(previous.assessment, visible))

    async def _previous(self, call: Admitted) -> pb.SubmitReviewRequest | None:
        async with self._database.transaction(call.caller) as tx:
            publication = await queue.previous_assessment(tx, call.task)
        return publication.request if publication else None

    async def _hidden_names(self, call: Admitted) -> set[str]:
        ignored = call.authority.ignored
        return (
            ignored.names((await self._listing(call, pb.SECTION_FILES, fresh=False)).items) if ignored.globs else set()
        )

    async def _listing(self, call: Admitted, section: pb.Section.ValueType, *, fresh: bool) -> _Listing:
        key = (call.caller.tenant, call.task.run_id, section)
        # The files of one head never change. A conversation does.
        listing = None if fresh and section != pb.SECTION_FILES else self._lists.get(key)
        if listing is None:
            listing = await self._fetch(call, section)
            if listing.size <= _CACHE_BYTES:
                self._lists[key] = listing
        return listing

    async def _fetch(self, call: Admitted, section: pb.Section.ValueType) -> _Listing:
        repository, number = call.repository, call.task.number
        match section:
            case pb.SECTION_COMMENTS:
                return _Listing(
                    *await pull_requests.remarks(repository, f"/issues/{number}/comments", f"/pulls/{number}/comments")
                )
            case pb.SECTION_REVIEWS:
                return _Listing(*await pull_requests.remarks(repository, f"/pulls/{number}/reviews"))
            case pb.SECTION_CHANGES:
                previous = await self._previous(call)
                if previous and (
                    diff := await pull_requests.changes(repository, previous.head_sha, call.task.head_sha)
                ):
                    return _Listing(diff.files, diff.truncated, previous.head_sha)
                return await self._listing(call, pb.SECTION_FILES, fresh=False)
        changed = await pull_requests.changed_files(repository, number)
        # GitHub lists the files of whatever the head is now, so the head is read again after them.
        call.authority.check_pull(await pull_requests.pull(repository, number))
        return _Listing(changed, truncated=len(changed) < call.pull.shown.changed_files)
