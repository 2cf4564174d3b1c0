"""Reads the `submit_review` arguments of a model as it meant them, where gRPC would read them differently."""

from collections.abc import Mapping
from typing import Any

from wakeline.publisher.v1.service_pb2 import SubmitReviewRequest


def interpret(request: SubmitReviewRequest, arguments: Mapping[str, Any]) -> None:
    """Adjusts a request that was parsed from `arguments`."""
    if (arguments.get("assessment") or {}).get("complete") is None:
        request.infer_complete = True
    for finding in request.assessment.findings:
        # Models fill in every field, and write an empty string for what they have nothing to say about.
        if not finding.suggestion.strip():
            finding.ClearField("suggestion")
