"""Renders a pull request as the text of a reviewer's first request.

Every line that comes from GitHub starts with a line number or `>`, and a path is quoted unless it is plain. So no such
text can start a line, and pose as a heading or as an instruction of ours.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from wakeline.publisher.v1 import review_context_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import Category, DiffLine, Finding, Severity
from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline_chassis.shortening import shorten
from wakeline_runtime.agents.reviewer.plan import Change, FilePart, Group

# The shares of a request's size. The diff's is kept free, and the others are limits.
DIFF_SHARE = 0.65
_RULES_SHARE = _USAGES_SHARE = _PREVIOUS_SHARE = 0.08
_DESCRIPTION_SHARE = 0.05
_REJECTED_SHARE = 0.03
_COMMITS_SHARE = _ISSUES_SHARE = 0.02
_OTHER_FILES_SHARE = 0.015

_PLAIN_PATH = re.compile(r"[\w./@+-]+")
# A model may read any of these as the end of a line, so Unicode's symbols stand for them. An escape could be code.
_LINE_BREAKS, _SYMBOLS = "\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029", "␊␋␌␍␜␝␞␤␤␤"
_TO_SYMBOLS, _FROM_SYMBOLS = str.maketrans(_LINE_BREAKS, _SYMBOLS), str.maketrans(_SYMBOLS[1:], _LINE_BREAKS[1:])
_USAGE_REASONS = {pb.USAGE_REASON_CHANGED: "changed", pb.USAGE_REASON_REMOVED: "removed"}


def render(change: Change, group: Group, request_bytes: int) -> list[str]:
    """Returns the repository's rules, and then the pull request. The rules come first since reviews share them."""
    overview, by_path = change.overview, {file.path: file for file in change.files}
    parts = [part for part in group.parts if part.path in by_path]
    shown = {part.path: by_path[part.path] for part in parts}

    def section(title: str, blocks: Iterable[str], share: float) -> str:
        kept = _within(blocks, int(request_bytes * share))
        return f"# {title}\n{kept}" if kept else ""

    pull, others = overview.pull_request, [file for file in change.files if file.path not in shown]
    commits = (each for each in overview.commit_messages if each.strip() not in f"{pull.title}\n\n{pull.body}")
    issues = (quoted(f"#{each.number} {each.title}\n{each.body}") for each in overview.linked_issues)
    usages = (_usage(usage) for file in shown.values() for usage in file.usages if usage.lines)
    is_partial = any(not file.omission for file in others)
    sections = [
        _policy(overview.policy),
        section("Pull request", [quoted(f"{pull.title}\n{pull.body}")], _DESCRIPTION_SHARE),
        section("Commit messages", map(quoted, commits), _COMMITS_SHARE),
        section("Linked issues", issues, _ISSUES_SHARE),
        section(
            "Your previous findings\nReport each that still holds again, with its key. Raise new ones in files that"
            " are unchanged since then only if they are serious.",
            map(finding_text, _findings_for(overview.previous_assessment.findings, change, shown)),
            _PREVIOUS_SHARE,
        ),
        section(
            "Findings that maintainers rejected\nDo not report these again in any words, or count them in the score,"
            " unless the code has changed so that the fault is a new one.",
            map(finding_text, _findings_for(overview.rejected_findings, change, shown)),
            _REJECTED_SHARE,
        ),
        "\n".join(["# Diff", *(diff(shown[part.path], part) for part in parts)]) if parts else "",
        section(
            "Other changed files, which other reviewers cover" if is_partial else "Changed files that are not shown",
            map(_named, others),
            _OTHER_FILES_SHARE,
        ),
        section("Uses outside the diff", usages, _USAGES_SHARE),
        section("Missing context", map(quoted, overview.gaps), _OTHER_FILES_SHARE),
    ]
    rules = (rule for rule in overview.rules if any(path.startswith(rule.folder) for path in shown))
    texts = [section("The repository's rules", map(_rule, rules), _RULES_SHARE), "\n\n".join(filter(None, sections))]
    return [f"{text}\n" for text in texts if text]


def diff(file: pb.ReviewFile, part: FilePart) -> str:
    notes = [] if file.status == "modified" else [file.status]
    notes += [f"was {path_text(file.previous_path)}"] if file.previous_path else []
    notes += ["unchanged since your previous review"] if file.unchanged_since_previous else []
    notes += ["other reviewers cover the rest of its diff"] if part.start or part.end else []
    heading = f"## {path_text(file.path)}" + _in_brackets([*notes, *map(_one_line, file.notes)])
    return "\n".join([heading, *_diff_rows(file, part)])


def line_text(line: DiffLine) -> str:
    number = f"-{line.base_line}" if not line.head_line else f"{'' if line.base_line else '+'}{line.head_line}"
    return f"{number}|{_one_line(line.text)}"


def is_changed(line: DiffLine) -> bool:
    return not (line.base_line and line.head_line)


def finding_text(finding: Finding) -> str:
    place = f"{path_text(finding.path)}:{finding.start_line or finding.line}"
    key = f"{path_text(finding.key)}: " if finding.key else ""
    heading = f"## {key}{_word(Severity.Name(finding.severity))} at {place}"
    return "\n".join(filter(None, [heading, quoted(finding.quote), quoted(finding.body)]))


def quoted(text: str) -> str:
    return "\n".join(f"> {_one_line(line)}" for line in text.split("\n") if line.strip())


def path_text(path: str) -> str:
    return path if _PLAIN_PATH.fullmatch(path) else _one_line(json.dumps(path, ensure_ascii=False))


def as_in_file(quote: str) -> str:
    """Restores the control characters in code that a model copied from a request."""
    return quote.translate(_FROM_SYMBOLS)


def size(text: str) -> int:
    """Returns the bytes that a text takes in a request's JSON."""
    return len(json.dumps(text, ensure_ascii=False).encode())


def _diff_rows(file: pb.ReviewFile, part: FilePart) -> Iterator[str]:
    changed, is_first = 0, True
    for hunk in file.hunks:
        rows = []
        for line in hunk.lines:
            if part.start <= changed and (part.end is None or changed < part.end):
                rows.append(line_text(line))
            changed += is_changed(line)
        if rows and (hunk.heading or not is_first):
            yield f"... in {_one_line(hunk.heading.strip())}" if hunk.heading else "..."
        is_first = is_first and not rows
        yield from rows


def _policy(policy: Policy) -> str:
    sentences = [f"Findings below {_word(Severity.Name(policy.minimum_severity))} are not published."]
    if len(policy.categories) < len(Category.keys()) - 1:
        sentences.append(f"Only these are: {', '.join(_word(Category.Name(each)) for each in policy.categories)}.")
    if not policy.advisory:
        sentences.append(f"A score below {policy.passing_score} fails the check.")
    return f"# Policy\n{' '.join(sentences)}"


def _findings_for(findings: Iterable[Finding], change: Change, shown: Iterable[str]) -> Iterator[Finding]:
    """Yields the findings in these files, and those in files that no group reviews."""
    elsewhere = {file.path for file in change.files if not file.omission}.difference(shown)
    return (each for each in findings if each.path not in elsewhere)


def _rule(rule: pb.RuleFile) -> str:
    return f"## {path_text(rule.path)}{_in_brackets(['in part'] * rule.truncated)}\n{quoted(rule.text)}"


def _named(file: pb.ReviewFile) -> str:
    kind = [_word(pb.Omission.Name(file.omission))] if file.omission else []
    return f"- {path_text(file.path)}{_in_brackets([*kind, *map(_one_line, file.notes)])}"


def _usage(usage: pb.Usage) -> str:
    why = _USAGE_REASONS.get(usage.reason) or f"beside the added {path_text(usage.added_name)}"
    count = [f"{len(usage.lines)} of {usage.total} uses"] if usage.total > len(usage.lines) else []
    rows = (f"- {path_text(each.path)}:{each.line}|{_one_line(each.text.strip())}" for each in usage.lines)
    return "\n".join([f"## {path_text(usage.name)}{_in_brackets([why, *count])}", *rows])


def _within(blocks: Iterable[str], max_bytes: int) -> str:
    """Joins blocks of lines up to a size, and says how many lines were left out."""
    lines = [line for block in blocks if block for line in block.split("\n")]
    for index, line in enumerate(lines):
        if (needed := size(line)) > max_bytes:
            # A paragraph is often one long line, whose start is better than nothing.
            start = [shorten(line, max_bytes)] if line.startswith("> ") and max_bytes > len("> ") else []
            return "\n".join([*lines[:index], *start, f"[{len(lines) - index} more lines are left out.]"])
        max_bytes -= needed
    return "\n".join(lines)


def _one_line(text: str) -> str:
    return text.removesuffix("\r").translate(_TO_SYMBOLS)


def _in_brackets(notes: Sequence[str]) -> str:
    return f" ({'; '.join(notes)})" if notes else ""


def _word(enum_name: str) -> str:
    return enum_name.partition("_")[2].lower().replace("_", " ")
