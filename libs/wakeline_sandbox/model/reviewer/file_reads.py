"""Chooses which files the stand-in reviewer reads within its budget, and tracks what it has read.

The regex checks need only the patch, so a file is read only to run ruff on it or to learn why it has no patch.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from wakeline_sandbox.model.reviewer.publisher_tools import ChangedFile, Failure, FilePage, Outcome

# Each turn sends the whole conversation again, so what is read is paid for many times over.
MAX_FILES = 300
MAX_BYTES = 3 << 20
READS_PER_TURN = 20

_PYTHON = (".py", ".pyi")
_OTHER_SOURCE = frozenset(
    {".c", ".cc", ".cpp", ".cs", ".go", ".h", ".hpp", ".java", ".js", ".jsx", ".kt", ".php", ".rb", ".rs"}
    | {".scala", ".sh", ".sql", ".swift", ".ts", ".tsx"}
)


@dataclass
class FileRead:
    """The pages of one file that the reviewer has received so far."""

    pages: list[str] = field(default_factory=list)
    next_start_line: int = 1
    """The first line of the next page to request, or 0 if there are no more pages."""
    binary: bool = False
    failed: bool = False

    @property
    def is_complete(self) -> bool:
        return not self.next_start_line and not self.failed


def collect_reads(outcomes: Iterable[Outcome[FilePage]]) -> dict[str, FileRead]:
    found: dict[str, FileRead] = {}
    for outcome in outcomes:
        reading, page = found.setdefault(outcome.arguments.path, FileRead()), outcome.result
        if outcome.arguments.start_line != reading.next_start_line:
            continue
        if isinstance(page, Failure) or page.line_truncated or 0 < page.next_start_line <= reading.next_start_line:
            reading.failed, reading.next_start_line = True, 0
        else:
            reading.pages.append(page.content)
            reading.next_start_line, reading.binary = page.next_start_line, page.binary
    return found


def next_reads(files: list[ChangedFile], read: dict[str, FileRead]) -> list[tuple[str, int]]:
    """Returns the path and first line of each file page to request in this turn."""
    if sum(len(page.encode()) for reading in read.values() for page in reading.pages) >= MAX_BYTES:
        return []
    to_lint = sorted((file.path for file in files if is_lintable(file)), key=is_test)
    to_probe = [file.path for file in files if needs_probe(file)]
    unfinished = [(path, read[path].next_start_line) for path in to_lint if path in read and read[path].next_start_line]
    unopened = [(path, 1) for path in [*to_lint, *to_probe][:MAX_FILES] if path not in read]
    return [*unfinished, *unopened][:READS_PER_TURN]


def is_lintable(file: ChangedFile) -> bool:
    return file.path.endswith(_PYTHON) and bool(file.patch) and file.additions > 0


def needs_probe(file: ChangedFile) -> bool:
    """Whether a source file must be read to learn why it has no patch: it may be empty, a mode change or huge."""
    is_source = file.path.endswith(_PYTHON) or PurePosixPath(file.path).suffix in _OTHER_SOURCE
    is_blank = not (file.patch or file.additions or file.deletions)
    return is_source and is_blank and file.status in ("added", "modified")


def is_test(path: str) -> bool:
    file = PurePosixPath(path)
    in_test_folder = not {"test", "tests", "testing"}.isdisjoint(file.parent.parts)
    is_named_so = file.stem in ("conftest", "test", "tests") or file.stem.startswith("test_")
    return in_test_folder or is_named_so or file.stem.endswith("_test")
