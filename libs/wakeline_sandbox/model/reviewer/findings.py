"""Converts the problems that the stand-in reviewer's checks detect into review findings."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

MAX_MESSAGE_CHARACTERS = 1000
_IGNORED_RULE = re.compile(r"\b[Ii]gnore (?:rule )?([A-Z][0-9]+)\b")

Severity = Literal["warning", "error"]
Category = Literal["correctness", "security", "reliability", "maintainability"]


@dataclass(frozen=True, order=True)
class Problem:
    path: str
    line: int
    rule: str
    text: str
    """The text of the source line that has the problem."""
    severity: Severity
    category: Category
    message: str
    checker: str


def not_ignored(problems: Iterable[Problem], instructions: str) -> list[Problem]:
    """Drops the problems of each rule that the instructions turn off, as in "Ignore B006"."""
    ignored = set(_IGNORED_RULE.findall(instructions))
    return [problem for problem in problems if problem.rule not in ignored]


def as_findings(problems: Iterable[Problem], *, quotes: bool = False) -> list[dict[str, object]]:
    """Converts problems to findings, errors first. Keys hash the line's text, so they are stable when lines move."""
    seen: Counter[str] = Counter()
    findings: list[dict[str, object]] = []
    for problem in sorted(set(problems)):
        digest = hashlib.sha256(f"{problem.path}\0{problem.text.strip()}".encode()).hexdigest()[:16]
        key = f"{problem.rule}:{digest}"
        seen[key] += 1
        findings.append(
            {
                "key": key if seen[key] == 1 else f"{key}:{seen[key]}",
                "path": problem.path,
                "line": problem.line,
                "side": "head",
                "severity": problem.severity,
                "category": problem.category,
                "body": f"{problem.message[:MAX_MESSAGE_CHARACTERS]}\n\n"
                f"_Found by a stand-in model, with {problem.checker}._",
                **({"quote": problem.text} if quotes else {}),
            }
        )
    return sorted(findings, key=lambda finding: finding["severity"] != "error")
