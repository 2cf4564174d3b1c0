"""Revises an assessment's score when some of its findings turn out not to count."""

import copy
from collections.abc import Container

from wakeline.publisher.v1 import assessment_pb2 as pb

# The least score that a review has for its most severe finding.
LEAST_SCORES = {pb.SEVERITY_INFO: 5, pb.SEVERITY_WARNING: 3, pb.SEVERITY_ERROR: 0}


def without_findings(assessment: pb.Assessment, keys: Container[str]) -> pb.Assessment:
    """Returns a copy without the findings that have these keys, and with the score that the others justify."""
    kept = [finding for finding in assessment.findings if finding.key not in keys]
    if len(kept) == len(assessment.findings):
        return assessment
    revised = copy.copy(assessment)
    del revised.findings[:]
    revised.findings.extend(kept)
    worst = max((finding.severity for finding in kept), default=pb.SEVERITY_INFO)
    # Remarks explain the loss of one point at most, so a lower score has other grounds.
    only_remarks = all(each.severity == pb.SEVERITY_INFO for each in assessment.findings if each.key in keys)
    if not only_remarks or assessment.score >= LEAST_SCORES[pb.SEVERITY_INFO] - 1:
        revised.score = max(assessment.score, LEAST_SCORES[worst])
    return revised
