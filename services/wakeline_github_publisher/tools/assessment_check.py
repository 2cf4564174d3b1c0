"""Checks a submitted assessment against the diff and the repository's files, and returns it with its corrections."""

import asyncio
import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Assessment, DiffExcerpt, Finding
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline.publisher.v1.service_pb2 import SubmitReviewRequest
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.errors import FileNotFound, FileTooLarge
from wakeline_github_publisher.publishing import assessment_rules, finding_anchors
from wakeline_github_publisher.publishing.finding_anchors import FileVersion, Misplaced
from wakeline_github_publisher.publishing.redaction import clear_secret_quote
from wakeline_github_publisher.tools.authorizer import AuthorizedCall
from wakeline_github_publisher.tools.read_tools import ReadTools


class Checked(NamedTuple):
    assessment: Assessment
    # The lines around each finding, in order.
    excerpts: Sequence[DiffExcerpt]


async def check(read_tools: ReadTools, call: AuthorizedCall, request: SubmitReviewRequest) -> Checked:
    """Raises `InvalidArgument` with every fault that the agent must correct."""
    assessment = copy.copy(request.assessment)
    diff = await read_tools.diff(call, reviewed=set(assessment.coverage.reviewed_paths))
    assessment_rules.normalize(assessment, diff, infer_complete=request.infer_complete)
    assessment_rules.refuse(assessment_rules.finding_faults(assessment, call.task.run_id))

    files = {file.path: file for file in diff.files}
    by_version = defaultdict[tuple[str, bool], list[Finding]](list)
    for finding in assessment.findings:
        by_version[finding.path, finding.side == SIDE_BASE].append(finding)
    anchors = _Anchors(read_tools, call)
    # One file is held at a time, since each may have 8 MiB.
    for (path, at_base), findings in by_version.items():
        await anchors.add(files.get(path, ChangedFile(path=path)), findings, at_base=at_base)

    misplaced = [
        assessment_rules.finding_fault(index, finding, anchors.faults[finding.key])
        for index, finding in enumerate(assessment.findings)
        if finding.key in anchors.faults
    ]
    assessment_rules.refuse([*assessment_rules.verdict_faults(assessment, diff), *misplaced])
    return Checked(assessment, [anchors.excerpts[finding.key] for finding in assessment.findings])


@dataclass
class _Anchors:
    """Anchors findings in place, and collects an excerpt or a fault for each one's key."""

    read_tools: ReadTools
    call: AuthorizedCall
    excerpts: dict[str, DiffExcerpt] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    _merge_base: str = ""

    async def add(self, file: ChangedFile, findings: Sequence[Finding], *, at_base: bool) -> None:
        version = in_patch = FileVersion(file.patch, at_base=at_base)
        if not await asyncio.to_thread(all, map(in_patch.confirms, findings)):
            version = await self._read(file, at_base=at_base)
        await asyncio.to_thread(self._anchor, file, version, findings)
        for finding in findings:
            if finding.key in self.faults:
                continue
            commit, path = self.call.task.head_sha, file.path
            if finding.side == SIDE_BASE:
                self._merge_base = self._merge_base or await self.read_tools.merge_base(self.call)
                commit, path = self._merge_base, file.previous_path or path
            finding.permalink = finding_anchors.permalink(self.call.pull.repository_url, commit, path, finding)

    async def _read(self, file: ChangedFile, *, at_base: bool) -> FileVersion:
        authorization = self.call.authorization
        # A refusal and an excerpt both show lines, so the file is read only if the agent could read it too.
        if authorization.tool_refusal(Tool.READ_FILE) or authorization.needs_approval(Tool.READ_FILE):
            return FileVersion(file.patch, at_base=at_base, unread="The policy restricts reading files.")
        path = (at_base and file.previous_path) or file.path
        try:
            source = await self.read_tools.source(self.call, path, at_base=at_base)
        except (FileNotFound, FileTooLarge, InvalidArgument) as error:
            unread = error.message[:1].upper() + error.message[1:]
            return FileVersion(file.patch, at_base=at_base, unread=unread)
        return FileVersion(file.patch, at_base=at_base, source=source)

    def _anchor(self, file: ChangedFile, claimed: FileVersion, findings: Sequence[Finding]) -> None:
        removed = FileVersion(file.patch, at_base=True)
        for finding in findings:
            version = claimed
            if finding_anchors.may_mean_the_base(finding) and not claimed.holds(finding) and removed.holds(finding):
                version, finding.side = removed, SIDE_BASE
            try:
                version.anchor(finding)
            except Misplaced as misplaced:
                self.faults[finding.key] = str(misplaced)
            else:
                self.excerpts[finding.key] = version.excerpt(finding)
                clear_secret_quote(finding, self.excerpts[finding.key])
