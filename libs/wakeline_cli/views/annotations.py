"""Prints workflow commands that make GitHub Actions annotate a job and the lines of its pull request."""

from collections.abc import Sequence
from typing import Literal

from wakeline.publisher.v1 import assessment_pb2
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Category, Finding
from wakeline_cli import terminal
from wakeline_cli.review.results import ReviewResult
from wakeline_wording.figures import enum_label, finding_location

Level = Literal["error", "warning", "notice"]

# The runner cuts a longer message without saying so.
_MAX_CHARACTERS = 4096
_LEVELS: dict[int, Level] = {assessment_pb2.SEVERITY_ERROR: "error", assessment_pb2.SEVERITY_WARNING: "warning"}
_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_IN_PROPERTY = _IN_MESSAGE | {":": "%3A", ",": "%2C"}


def annotate_reviews(results: Sequence[ReviewResult]) -> None:
    """Prints the verdicts before the findings, since the runner keeps only a step's first ten of each level."""
    for result in results:
        level: Level = "notice" if result.assessment.complete else "warning"
        annotate(level, result.assessment.summary, title=f"Wakeline / {result.reviewer}: {result.title}")
    for result in results:
        for finding in result.findings:
            _annotate_finding(finding)


def annotate(level: Level, message: str, **properties: str | int) -> None:
    message = message.replace("\r\n", "\n")
    if len(message) > _MAX_CHARACTERS:
        message = f"{message[: _MAX_CHARACTERS - 1]}…"
    named = ",".join(f"{name}={_escaped(str(value), _IN_PROPERTY)}" for name, value in properties.items())
    terminal.stdout.write(f"::{level} {named}::{_escaped(message, _IN_MESSAGE)}\n")


def _annotate_finding(finding: Finding) -> None:
    title = f"{enum_label(Category, finding.category).capitalize()} at {finding_location(finding)}"
    # An annotation's lines are those of the head, which a removed line is not among.
    lines = {} if finding.side == SIDE_BASE else {"line": finding.start_line or finding.line, "endLine": finding.line}
    annotate(_LEVELS.get(finding.severity, "notice"), finding.body, title=title, file=finding.path, **lines)


def _escaped(text: str, replacements: dict[str, str]) -> str:
    return terminal.printable(text).translate(str.maketrans(replacements))
