"""Decides which findings of a review report a known fault. It compares places, and does not read the texts."""

from collections.abc import Sequence

from tools.review_eval.cases import Case
from wakeline.publisher.v1.assessment_pb2 import Finding

# A reviewer may flag the statement beside the one that the case names.
_NEARBY_LINES = 3


def findings_of(case: Case, findings: Sequence[Finding]) -> list[Finding]:
    """Returns the findings that are on or near the fault's lines, or anywhere in the file where it shows."""
    if case.lines is None:
        return []
    first, last = case.lines[0] - _NEARBY_LINES, case.lines[1] + _NEARBY_LINES
    return [
        finding
        for finding in findings
        if (finding.path == case.path and (finding.start_line or finding.line) <= last and finding.line >= first)
        or finding.path == case.seen_in
    ]
