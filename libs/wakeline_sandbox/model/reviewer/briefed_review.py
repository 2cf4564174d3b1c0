"""The stand-in's review for the built-in reviewer, whose first request holds the diff and whose reads are plain text.

An added file is whole in the diff, so only the other Python files are read. Each is linted as soon as it is complete,
so a summary of the conversation needs to keep only the problems and the files that are left.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel

from wakeline_sandbox.model.conversation_types import Conversation, ToolUse
from wakeline_sandbox.model.reviewer import assessment, file_reads
from wakeline_sandbox.model.reviewer.added_lines import added_lines
from wakeline_sandbox.model.reviewer.findings import Problem, as_findings, not_ignored
from wakeline_sandbox.model.reviewer.linter import Source, lint
from wakeline_sandbox.model.reviewer.publisher_tools import READ_FILE, ChangedFile
from wakeline_sandbox.model.reviewer.regex_checks import find_patterns

READS_PER_TURN = 10
MAX_TURNS = 40
# A file that outlasts this many summaries in a row is larger than the context.
MAX_FRUITLESS_SUMMARIES = 2

_DIFF = re.compile(r"^# Diff\n(.*?)(?:\n\n|\Z)", re.MULTILINE | re.DOTALL)
_FILE_HEADING = re.compile(r'## ("(?:[^"\\]|\\.)*"|\S+)(?: \((.*)\))?')
_ADDED_LINE = re.compile(r"\+(\d+)\|(.*)")
_PAGE_HEADING = re.compile(r".*, lines \d+-\d+ of (\d+)")
_NUMBERED_LINE = re.compile(r"(\d+)\t(.*)")
# The runtime shows control characters as symbols.
_FROM_SYMBOLS = str.maketrans("␋␌␍", "\v\f\r")
_CUT_RESULT = "[The rest was cut.]"
_CUT_LINE = "[… the line goes on]"

_UNREADABLE = "the file could not be read in full"
_TOO_LARGE = "the file is larger than the stand-in's context"
_TOO_MANY_TURNS = f"the stand-in reads for at most {MAX_TURNS} turns"


class Progress(BaseModel):
    files: int = 0
    problems: list[Problem] = []
    unread: dict[str, list[int]] = {}
    """The numbers of the added lines of each Python file that is still to be linted."""
    omitted: dict[str, str] = {}
    """Why each file that could not be linted was not."""
    fruitless_summaries: int = 0

    @classmethod
    def of_briefing(cls, text: str) -> Self:
        """Runs the checks that need only the diff."""
        files = list(_changed_files(text))
        python = [file for file in files if file_reads.is_lintable(file) and file.status != "link"]
        whole = [Source(file, _content(added_lines(file.patch))) for file in python if file.status == "added"]
        return cls(
            files=len(files),
            problems=[*lint(whole), *(problem for file in files for problem in find_patterns(file))],
            unread={file.path: list(added_lines(file.patch)) for file in python if file.status != "added"},
        )


class BriefedReview:
    def __init__(self, conversation: Conversation, earlier: Progress) -> None:
        self._instructions = conversation.instructions
        self._progress = progress = earlier.model_copy(deep=True)
        self._lines = {path: dict[int, str]() for path in progress.unread}
        self._totals: dict[str, int] = {}
        for use in conversation.uses:
            if use.name == READ_FILE.suffix:
                self._add_read(use)
        read = [path for path, total in self._totals.items() if self._next_line(path) > total]
        progress.problems += lint([self._source(path) for path in read if path in progress.unread])
        for path in read:
            progress.unread.pop(path, None)
        progress.fruitless_summaries = 0 if read else progress.fruitless_summaries
        if READ_FILE.suffix not in conversation.tools:
            self._omit(list(progress.unread), _UNREADABLE)
        elif conversation.turns >= MAX_TURNS:
            self._omit(list(progress.unread), _TOO_MANY_TURNS)

    def next_reads(self) -> list[dict[str, Any]]:
        paths = list(self._progress.unread)[: 1 if self._progress.fruitless_summaries > 1 else READS_PER_TURN]
        return [{"path": path, "start_line": self._next_line(path)} for path in paths]

    def submission(self) -> dict[str, Any]:
        progress = self._progress
        problems = [problem for problem in progress.problems if problem.text.strip()]
        findings = as_findings(not_ignored(problems, self._instructions), quotes=True)
        verdict = assessment.verdict(findings, progress.files - len(progress.omitted), list(progress.omitted.values()))
        return {
            "summary": verdict.summary,
            "findings": findings[: assessment.MAX_FINDINGS],
            "score": verdict.score,
            "omitted_paths": list(progress.omitted),
            "limitations": verdict.limitations,
        }

    def saved_progress(self) -> Progress:
        """Returns what a summary must keep. It drops the pages that are read, so a huge file is given up in the end."""
        progress = self._progress
        progress.fruitless_summaries += 1
        if progress.fruitless_summaries > MAX_FRUITLESS_SUMMARIES + 1:
            self._omit(list(progress.unread)[:1], _TOO_LARGE)
            progress.fruitless_summaries = 0
        return progress

    def _add_read(self, use: ToolUse) -> None:
        path = READ_FILE.arguments_of(use).path
        if path not in self._progress.unread:
            return
        heading, *rows = use.result.split("\n")
        # The last line of a result that was cut to fit the context may be incomplete.
        rows = rows[:-2] if rows[-1:] == [_CUT_RESULT] else rows
        lines = {int(found[1]): found[2] for row in rows if (found := _NUMBERED_LINE.fullmatch(row))}
        if (page := _PAGE_HEADING.match(heading)) and lines and not any(row.endswith(_CUT_LINE) for row in rows):
            self._lines[path] |= lines
            self._totals[path] = int(page[1])
        else:
            self._omit([path], _UNREADABLE)

    def _next_line(self, path: str) -> int:
        return next(number for number in range(1, len(self._lines[path]) + 2) if number not in self._lines[path])

    def _source(self, path: str) -> Source:
        lines = self._lines[path]
        added = {number: lines[number] for number in self._progress.unread[path] if number in lines}
        return Source(_changed_file(path, "modified", added), _content(lines))

    def _omit(self, paths: list[str], why: str) -> None:
        for path in paths:
            del self._progress.unread[path]
            self._progress.omitted[path] = why


def _changed_files(briefing: str) -> Iterator[ChangedFile]:
    diff = _DIFF.search(briefing)
    for section in re.split(r"\n(?=## )", diff[1]) if diff else ():
        heading, *rows = section.translate(_FROM_SYMBOLS).split("\n")
        if named := _FILE_HEADING.fullmatch(heading):
            added = {int(found[1]): found[2] for row in rows if (found := _ADDED_LINE.fullmatch(row))}
            # Any further note, such as that only a part is shown, means that the file has to be read.
            status = "added" if named[2] == "added" else "link" if "link (mode" in (named[2] or "") else "modified"
            yield _changed_file(json.loads(named[1]) if named[1].startswith('"') else named[1], status, added)


def _changed_file(path: str, status: str, added: Mapping[int, str]) -> ChangedFile:
    patch = "\n".join(f"@@ -0,0 +{number} @@\n+{text}" for number, text in added.items())
    return ChangedFile(path=path, status=status, additions=len(added), patch=patch)


def _content(lines: Mapping[int, str]) -> str:
    return "".join(f"{lines[number]}\n" for number in sorted(lines))
