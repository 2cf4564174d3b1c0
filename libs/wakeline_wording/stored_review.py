"""Encodes the review that a CI job stores in its check on GitHub, because the job's database does not outlive it.

Every workflow comments as the same account, and some repeat a stranger's text, so a comment could forge a verdict.
Only a program that may write checks can set a check's text.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from google.protobuf import json_format

from wakeline.publisher.v1.assessment_pb2 import Assessment

# The App that every job's `GITHUB_TOKEN` belongs to. Its id differs on each Enterprise Server.
ACTIONS_APP = "github-actions"

_MAX_TEXT_BYTES = 65_535
_MAX_DECODED_BYTES = 16 * 2**20
# How many findings are kept, and how many characters of each text. The first pair that fits is used.
_ABRIDGEMENTS = ((300, 12_000), (300, 300), (300, 40), (30, 40), (1, 40))
_MAX_OMITTED_PATHS = 20
_PAYLOAD = re.compile(r"<!-- wakeline:stored-review:1 ([A-Za-z0-9+/=]+) -->")


@dataclass(frozen=True, slots=True)
class StoredReview:
    # A check belongs to a commit, which several pull requests may share, and whose diff depends on the base branch.
    number: int
    base_ref: str
    assessment: Assessment
    """The assessment with only its published findings, the most severe first."""
    is_posted: bool = True
    """False from before the job's first comment until after its last."""

    def check_text(self) -> str:
        """Returns the text of the check, with a posted review abridged as far as GitHub's limit requires.

        One that is not posted is stored whole, so that another job can post it. If it does not fit, the text is empty.
        """
        versions: Iterable[Assessment] = [self.assessment]
        if self.is_posted:
            versions = (self._abridged(*limits) for limits in _ABRIDGEMENTS)
        return next((text for text in map(self._encoded, versions) if len(text) <= _MAX_TEXT_BYTES), "")

    def _abridged(self, findings: int, characters: int) -> Assessment:
        whole = self.assessment
        short = Assessment(score=whole.score, complete=whole.complete, findings=whole.findings[:findings])
        short.summary, short.rationale = whole.summary[:characters], whole.rationale[:characters]
        short.coverage.limitations.extend(each[:characters] for each in whole.coverage.limitations[:findings])
        short.coverage.omitted_paths.extend(whole.coverage.omitted_paths[: min(findings, _MAX_OMITTED_PATHS)])
        short.coverage.skipped_files.extend(whole.coverage.skipped_files[:findings])
        for finding in short.findings:
            finding.body = finding.body[:characters]
            if len(finding.suggestion) > characters:
                finding.ClearField("suggestion")
        return short

    def _encoded(self, assessment: Assessment) -> str:
        fields: dict[str, Any] = {"number": self.number, "base_ref": self.base_ref, "posted": self.is_posted}
        fields["assessment"] = json_format.MessageToDict(assessment)
        payload = base64.b64encode(zlib.compress(json.dumps(fields, ensure_ascii=False).encode(), 9)).decode()
        return f"This check stores the review for later jobs.\n\n<!-- wakeline:stored-review:1 {payload} -->"


def check_name(reviewer: str) -> str:
    return f"Wakeline / {reviewer}"


def stored_reviews(checks: Iterable[Any], number: int) -> list[tuple[Any, StoredReview]]:
    """Returns the checks, in GitHub's JSON, that store a review of this pull request, newest first, each with it."""
    by_jobs = (check for check in checks if (check["app"] or {}).get("slug") == ACTIONS_APP)
    decoded = ((check, _decode(check["output"]["text"] or "")) for check in by_jobs)
    found = [(check, review) for check, review in decoded if review and review.number == number]
    return sorted(found, key=lambda each: -each[0]["id"])


def _decode(text: str) -> StoredReview | None:
    if not (payload := _PAYLOAD.search(text)):
        return None
    try:
        fields = json.loads(zlib.decompressobj().decompress(base64.b64decode(payload[1]), _MAX_DECODED_BYTES))
        assessment = json_format.ParseDict(fields["assessment"], Assessment(), ignore_unknown_fields=True)
        return StoredReview(fields["number"], fields["base_ref"], assessment, fields["posted"])
    except (ValueError, KeyError, TypeError, zlib.error, json_format.ParseError):
        return None
