"""Builds the stand-in reviewer's assessment: findings, score, and which files were and were not checked."""

from collections import Counter
from enum import Enum
from typing import NamedTuple

from wakeline_sandbox.model.reviewer import file_reads
from wakeline_sandbox.model.reviewer.file_reads import FileRead
from wakeline_sandbox.model.reviewer.findings import as_findings, not_ignored
from wakeline_sandbox.model.reviewer.linter import Source, lint
from wakeline_sandbox.model.reviewer.publisher_tools import ChangedFile
from wakeline_sandbox.model.reviewer.regex_checks import find_patterns

MAX_FINDINGS = 300

_METHOD = (
    "A stand-in model made this review. It runs ruff on Python and looks for a few patterns in any language."
    " It does not understand the change."
)


class _Omission(Enum):
    """The reason that a changed file was omitted from the review."""

    NO_PATCH = "GitHub gave no patch, so no finding could be anchored"
    UNREADABLE = "the file could not be read in full"
    OVER_BUDGET = f"a review reads at most {file_reads.MAX_FILES} files and about {file_reads.MAX_BYTES >> 20} MiB"
    OUT_OF_ROOM = "the stand-in ran out of context or of turns before it had read the file"


class Verdict(NamedTuple):
    score: int
    rationale: str
    summary: str
    limitations: list[str]


def assess(
    files: list[ChangedFile], read: dict[str, FileRead], *, all_listed: bool, instructions: str
) -> dict[str, object]:
    unread = _Omission.OUT_OF_ROOM if file_reads.next_reads(files, read) else _Omission.OVER_BUDGET
    omissions = {file.path: why for file in files if (why := _omission(file, read.get(file.path), unread))}
    reviewed = list(dict.fromkeys(file.path for file in files if file.path not in omissions))
    sources = [
        Source(file, "".join(read[file.path].pages))
        for file in files
        if file_reads.is_lintable(file) and file.path not in omissions
    ]
    problems = [*lint(sources), *(problem for file in files for problem in find_patterns(file))]
    findings = as_findings(not_ignored(problems, instructions))
    score, rationale, summary, limitations = verdict(
        findings, len(reviewed), [each.value for each in omissions.values()]
    )
    if patchless := sum(not file.patch and file.path not in omissions for file in files):
        limitations.append(
            f"{_count(patchless, 'file')} had no patch to anchor a finding in, as with a binary file or a pure rename."
        )
    if not all_listed:
        limitations.append("The list of changed files was cut short, and the rest were not seen.")
    return {
        "score": score,
        "complete": all_listed and not omissions,
        "summary": summary,
        "rationale": rationale,
        "coverage": {"reviewed_paths": reviewed, "omitted_paths": list(omissions), "limitations": limitations},
        "findings": findings[:MAX_FINDINGS],
    }


def verdict(findings: list[dict[str, object]], reviewed: int, omissions: list[str]) -> Verdict:
    """Scores and describes a review of this many files. `omissions` has the reason for each file that was left out."""
    errors = sum(finding["severity"] == "error" for finding in findings)
    warnings = len(findings) - errors
    limitations = [_METHOD, *(f"{_count(n, 'file')} omitted: {why}." for why, n in Counter(omissions).items())]
    if len(findings) > MAX_FINDINGS:
        limitations.append(f"Only {MAX_FINDINGS} of {len(findings)} findings are reported, errors first.")
    found = f"{_count(errors, 'error')} and {_count(warnings, 'warning')}" if findings else "nothing to report"
    score, reason = _score(errors, warnings) if reviewed or not omissions else (0, "checking no file")
    return Verdict(
        score,
        f"The stand-in model gives {score} out of 5 for {reason}.",
        f"A stand-in model checked {_count(reviewed, 'changed file')} and found {found}.",
        limitations,
    )


def _omission(file: ChangedFile, read: FileRead | None, unread: _Omission) -> _Omission | None:
    if not file.patch and file.additions:
        return _Omission.NO_PATCH
    if not file_reads.is_lintable(file) and not file_reads.needs_probe(file):
        return None
    if read is None:
        return unread
    if read.failed:
        return _Omission.UNREADABLE
    if read.is_complete:
        return None
    # A multi-page file with no patch may have a diff that was too large for GitHub to show.
    return unread if file.patch else _Omission.NO_PATCH


def _score(errors: int, warnings: int) -> tuple[int, str]:
    if errors:
        return 2, "any error on added lines"
    if warnings > 2:
        return 3, "three warnings or more on added lines"
    return (4, "one or two warnings on added lines") if warnings else (5, "no findings on added lines")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
