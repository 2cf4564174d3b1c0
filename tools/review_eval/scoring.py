"""Decides which findings of a review report a known fault, by the rules that compare a replay with its source."""

from collections.abc import Sequence

from tools.review_eval.cases import Case
from wakeline._finding_matches import NEARBY_LINES, lines_apart, match_findings
from wakeline.publisher.v1.assessment_pb2 import Finding


def findings_of(case: Case, findings: Sequence[Finding]) -> list[Finding]:
    """Returns the findings that are near the fault's lines, in the file where it shows, or worded like it."""
    if case.lines is None:
        return []
    fault = Finding(path=case.path, start_line=case.lines[0], line=case.lines[1], body=case.fault)
    return [
        finding
        for finding in findings
        if lines_apart(fault, finding) <= NEARBY_LINES
        or finding.path == case.seen_in
        or match_findings([fault], [finding]).kept
    ]
