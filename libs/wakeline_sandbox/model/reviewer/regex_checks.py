"""Regex checks on added lines in any language: conflict markers, secrets and text direction overrides."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from wakeline_sandbox.model.reviewer.added_lines import added_lines, strip_line
from wakeline_sandbox.model.reviewer.findings import Category, Problem, Severity
from wakeline_sandbox.model.reviewer.publisher_tools import ChangedFile


@dataclass(frozen=True)
class _Pattern:
    rule: str
    expression: re.Pattern[str]
    severity: Severity
    category: Category
    message: str


# Messages never quote the matching line, because it may contain a secret.
_PATTERNS = (
    _Pattern(
        "conflict-marker",
        re.compile(r"^<{7}( |$)"),
        "error",
        "correctness",
        "A merge conflict starts here, and was never resolved.",
    ),
    _Pattern(
        "private-key",
        re.compile(r"-{5}BEGIN [A-Z ]{0,20}PRIVATE KEY( BLOCK)?-{5}(\s*$|\\n)"),
        "error",
        "security",
        "A private key starts here. Remove it, and replace it wherever it is trusted.",
    ),
    _Pattern(
        "access-token",
        re.compile(r"\b(gh[oprsu]_[A-Za-z0-9]{36}|AKIA[A-Z0-9]{16}(?<!EXAMPLE))\b"),
        "error",
        "security",
        "This looks like an access token. Revoke it, and read its successor from the environment.",
    ),
    _Pattern(
        "direction-override",
        re.compile(r"[\u202d\u202e]"),
        "warning",
        "security",
        "An invisible character reorders this line, so it may not do what it appears to.",
    ),
)


def find_patterns(file: ChangedFile) -> Iterator[Problem]:
    for line, added in added_lines(file.patch).items():
        text = strip_line(added)
        for pattern in _PATTERNS:
            if pattern.expression.search(text):
                yield Problem(
                    path=file.path,
                    line=line,
                    rule=pattern.rule,
                    text=text,
                    severity=pattern.severity,
                    category=pattern.category,
                    message=pattern.message,
                    checker=f"its `{pattern.rule}` pattern",
                )
