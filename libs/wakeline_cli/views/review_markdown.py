"""Renders reviews as Markdown that is safe to show on GitHub, as in a job's summary."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from wakeline.publisher.v1.assessment_pb2 import Category, Severity
from wakeline_cli.review.results import ReviewResult
from wakeline_wording import skipped_files
from wakeline_wording.figures import enum_label, finding_location
from wakeline_wording.safe_markdown import blocks_of, code, fenced, fit, sanitize

# GitHub drops a step's whole summary if it is over 1 MiB. This leaves room for a footer.
_MAX_BYTES = 1_000_000
_MAX_PATHS_SHOWN = 50


def document(results: Sequence[ReviewResult]) -> str:
    blocks = (block for result in results for block in _blocks(result))
    return fit(blocks, _MAX_BYTES, "_Cut to fit GitHub's limit. The run holds the whole review._")


def _blocks(result: ReviewResult) -> Iterator[str]:
    assessment, omitted = result.assessment, result.assessment.coverage.omitted_paths
    yield f"## {code(result.reviewer)}: {result.title}"
    for text in (assessment.summary, assessment.rationale):
        yield from blocks_of(sanitize(text))
    if omitted:
        more = f" and {len(omitted) - _MAX_PATHS_SHOWN:,} more" if len(omitted) > _MAX_PATHS_SHOWN else ""
        yield f"**Not reviewed:** {', '.join(map(code, omitted[:_MAX_PATHS_SHOWN]))}{more}."
    yield from skipped_files.as_markdown(assessment.coverage)
    if assessment.coverage.limitations:
        yield "**Limitations**"
        yield from map(sanitize, assessment.coverage.limitations)
    if not result.findings:
        yield "**Findings:** none."
    for finding in result.findings:
        place = code(finding_location(finding))
        if url := result.urls.get(finding.key):
            place = f"[{place}]({quote(url, safe=':/?#=&%')})"
        severity, category = enum_label(Severity, finding.severity), enum_label(Category, finding.category)
        yield f"### {severity.capitalize()} ({category}) at {place}"
        yield sanitize(finding.body)
        if finding.suggestion:
            yield f"Suggested change:\n\n{fenced(finding.suggestion)}"
        elif finding.HasField("suggestion"):
            yield "Suggested change: delete these lines."
