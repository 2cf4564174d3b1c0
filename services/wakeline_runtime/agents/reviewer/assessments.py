"""Builds the assessment that the reviewer submits: from a model's arguments, or by merging the groups' assessments."""

import copy
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from google.protobuf import json_format

from wakeline._scores import without_findings
from wakeline.publisher.v1 import assessment_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import Assessment, Coverage, Finding, FindingOrigin
from wakeline.publisher.v1.service_pb2 import DECISION_APPROVE, DECISION_REQUEST_CHANGES, DECISION_UNSPECIFIED, Decision
from wakeline_chassis.shortening import shorten
from wakeline_chassis.tool_argument_repair import parse_json
from wakeline_runtime.agents.reviewer import first_request
from wakeline_runtime.agents.reviewer.plan import Group, Plan
from wakeline_runtime.agents.reviewer.tool_schemas import FindingArguments, ReviewArguments

# The publisher's limits.
_MAX_FINDINGS = 300
_MAX_LIMITATIONS = 50
# A merged summary lists this many groups, each with at most this much of its own summary.
_SUMMARIZED_GROUPS = 12
_GROUP_SUMMARY_BYTES = 600
_SAID_INCOMPLETE = "the model said that its review is incomplete"


class Review(NamedTuple):
    assessment: Assessment
    decision: Decision.ValueType = DECISION_UNSPECIFIED

    def to_json(self) -> str:
        return f'{{"decision":{self.decision},"assessment":{json_format.MessageToJson(self.assessment, indent=None)}}}'

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = parse_json(text)
        return cls(json_format.ParseDict(stored["assessment"], Assessment()), stored["decision"])


def from_arguments(
    arguments: ReviewArguments, plan: Plan, origin: FindingOrigin, *, unseen_because: str = ""
) -> Review:
    """Completes a model's review of a plan's only group. `unseen_because` says why the model may have missed files."""
    (group,), named = plan.groups, set(arguments.omitted_paths)
    if not arguments.complete and named.isdisjoint(group.paths):
        unseen_because = unseen_because or _SAID_INCOMPLETE
    omitted = {**plan.omitted, unseen_because: group.paths} if unseen_because else plan.omitted
    coverage = _coverage(plan, omitted, named.intersection(group.paths), arguments.limitations)
    assessment = Assessment(
        score=arguments.score,
        complete=not (coverage.omitted_paths or plan.is_truncated),
        summary=arguments.summary,
        coverage=coverage,
        findings=_with_unique_keys(_finding(each, origin) for each in arguments.findings),
    )
    is_allowed = arguments.decision in plan.decisions
    return Review(assessment, Decision.Value(f"DECISION_{arguments.decision.upper() if is_allowed else 'UNSPECIFIED'}"))


def merge(plan: Plan, outcomes: Sequence[Review | str]) -> Review:
    """Merges the reviews of a plan's groups, of which there must be one. A group without one has the reason."""
    omitted = defaultdict(list, copy.deepcopy(plan.omitted))
    reviews: list[tuple[Group, Assessment]] = []
    for group, outcome in zip(plan.groups, outcomes, strict=True):
        if isinstance(outcome, str):
            omitted[outcome] += group.paths
        else:
            reviews.append((group, outcome.assessment))
    assessments = [assessment for _, assessment in reviews]
    findings = _distinct(assessments)
    limitations = [each for assessment in assessments for each in assessment.coverage.limitations]
    if len(findings) > _MAX_FINDINGS:
        limitations.insert(0, f"Only the {_MAX_FINDINGS} most severe of {len(findings):,} findings are reported.")
    left_by_models = {path for assessment in assessments for path in assessment.coverage.omitted_paths}
    coverage = _coverage(plan, omitted, left_by_models, limitations)
    merged = Assessment(
        score=min(assessment.score for assessment in assessments),
        complete=not (coverage.omitted_paths or plan.is_truncated),
        summary=_summary(reviews, len(plan.groups)),
        rationale="The score is the lowest that any group of files got.",
        coverage=coverage,
        findings=_with_unique_keys(findings[:_MAX_FINDINGS]),
    )
    decisions = {outcome.decision for outcome in outcomes if isinstance(outcome, Review)}
    if DECISION_REQUEST_CHANGES in decisions:
        return Review(merged, DECISION_REQUEST_CHANGES)
    return Review(merged, DECISION_APPROVE if decisions == {DECISION_APPROVE} else DECISION_UNSPECIFIED)


def without_refuted(review: Review, refuted: Collection[str], limitations: Iterable[str]) -> Review:
    """Drops the findings with these keys, and raises the score to what the others justify."""
    assessment, decision = copy.copy(review.assessment), review.decision
    assessment.coverage.limitations.extend(dict.fromkeys(limitations))
    if not refuted:
        return Review(assessment, decision)
    assessment = without_findings(assessment, refuted)
    assessment.rationale = f"A second pass refuted {len(refuted)} of {len(review.assessment.findings)} findings."
    if all(finding.severity < pb.SEVERITY_ERROR for finding in assessment.findings):
        decision = DECISION_UNSPECIFIED if decision == DECISION_REQUEST_CHANGES else decision
    return Review(assessment, decision)


def restrict_coverage(assessment: Assessment, changed: Collection[str]) -> None:
    """Removes the files that the publisher has stopped listing, as when the policy ignores them in mid-review."""
    for paths in (assessment.coverage.reviewed_paths, assessment.coverage.omitted_paths):
        paths[:] = [path for path in paths if path in changed]


def _finding(arguments: FindingArguments, origin: FindingOrigin) -> Finding:
    return Finding(
        key=arguments.key,
        path=arguments.path,
        # The publisher finds the range from the quote.
        start_line=abs(arguments.line),
        side=pb.SIDE_BASE if arguments.side == "base" or arguments.line < 0 else pb.SIDE_HEAD,
        severity=pb.Severity.Value(f"SEVERITY_{arguments.severity.upper()}"),
        category=pb.Category.Value(f"CATEGORY_{arguments.category.upper()}"),
        body=arguments.body,
        quote=first_request.as_in_file(arguments.quote),
        suggestion=arguments.suggestion if arguments.suggestion.strip() else None,
        delete_lines=arguments.delete_lines,
        origin=origin,
    )


def _coverage(
    plan: Plan, omitted: Mapping[str, Sequence[str]], left_by_models: Collection[str], limitations: Iterable[str]
) -> Coverage:
    counts = {reason: len(set(paths)) for reason, paths in omitted.items() if paths}
    reasons = [
        f"{count:,} {'file was' if count == 1 else 'files were'} not reviewed in full, because {reason}."
        for reason, count in counts.items()
    ]
    if plan.is_truncated:
        reasons.append("GitHub does not list all the changed files of so large a pull request. The rest were not seen.")
    left = set(left_by_models).union(*omitted.values())
    return Coverage(
        reviewed_paths=sorted({path for group in plan.groups for path in group.paths} - left),
        omitted_paths=sorted(left),
        limitations=list(dict.fromkeys([*reasons, *limitations]))[:_MAX_LIMITATIONS],
    )


def _distinct(assessments: Sequence[Assessment]) -> list[Finding]:
    """Returns the findings, most severe first. Of those that several groups made about one fault, one is kept."""
    found = [(index, finding) for index, each in enumerate(assessments) for finding in each.findings]
    kept, by_path = [], defaultdict[str, list[tuple[int, Finding]]](list)
    for index, finding in sorted(found, key=lambda each: -each[1].severity):
        if not any(group != index and _is_same_fault(finding, other) for group, other in by_path[finding.path]):
            by_path[finding.path].append((index, finding))
            kept.append(finding)
    return kept


def _is_same_fault(one: Finding, other: Finding) -> bool:
    overlaps = (one.start_line or one.line) <= other.line and (other.start_line or other.line) <= one.line
    return one.side == other.side and overlaps and (one.key == other.key or one.category == other.category)


def _with_unique_keys(findings: Iterable[Finding]) -> list[Finding]:
    by_key: dict[str, Finding] = {}
    for finding in map(copy.copy, findings):
        given, number = finding.key, 1
        while finding.key in by_key:
            number += 1
            finding.key = f"{given}-{number}"
        by_key[finding.key] = finding
    return list(by_key.values())


def _summary(reviews: Sequence[tuple[Group, Assessment]], planned: int) -> str:
    count = f"{planned}" if len(reviews) == planned else f"{len(reviews)} of {planned}"
    lines = [f"This change is large, so it was split into groups of related files. {count} groups were reviewed.", ""]
    for group, assessment in reviews[:_SUMMARIZED_GROUPS]:
        lines.append(f"- {_label(group)}: {shorten(' '.join(assessment.summary.split()), _GROUP_SUMMARY_BYTES)}")
    if (more := len(reviews) - _SUMMARIZED_GROUPS) > 0:
        lines.append(f"- And {more} more.")
    return "\n".join(lines)


def _label(group: Group) -> str:
    paths = group.paths
    shared = os.path.commonpath(paths)
    place = f"`{shared}`" if shared.isprintable() and "`" not in shared and 0 < len(shared) < 200 else ""
    if len(paths) == 1:
        return place or "1 file"
    return f"{len(paths)} files{place and f' in {place}'}"
