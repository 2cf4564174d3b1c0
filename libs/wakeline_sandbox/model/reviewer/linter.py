"""Runs ruff on a pull request's Python files, and reports only the problems on added lines."""

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, TypeAdapter, ValidationError
from ruff import find_ruff_bin  # type: ignore[import-untyped]

from wakeline_sandbox.model.reviewer.added_lines import added_lines, strip_line
from wakeline_sandbox.model.reviewer.file_reads import is_test
from wakeline_sandbox.model.reviewer.findings import Category, Problem
from wakeline_sandbox.model.reviewer.publisher_tools import ChangedFile

TIMEOUT_SECONDS = 60
SYNTAX_ERROR = "invalid-syntax"

# A recent target, so that newer syntax and built-ins are not reported as mistakes.
_OPTIONS = (
    *("--isolated", "--no-cache", "--no-respect-gitignore", "--exit-zero"),
    *("--select=F,B,S", "--target-version=py314", "--output-format=json"),
)
# Rules reported as errors: code that fails at run time, or that allows code injection.
_ERRORS = (SYNTAX_ERROR, "F50", "F70", "F82", "S102", "S307", "S506", "S602", "S608")
# The first prefix that matches decides.
_CATEGORIES: tuple[tuple[tuple[str, ...], Category], ...] = (
    (("F401", "F403", "F405", "F541", "F841", "B007", "B009", "B010"), "maintainability"),
    (("S101", "S110", "S112", "S113", "B904"), "reliability"),
    (("S",), "security"),
)


class LinterFailed(Exception):
    pass


@dataclass(frozen=True)
class Source:
    file: ChangedFile
    content: str


class _Location(BaseModel):
    row: int


class _Diagnostic(BaseModel):
    filename: Path
    code: str
    message: str
    location: _Location


def lint(sources: list[Source]) -> list[Problem]:
    by_source = defaultdict(list)
    for diagnostic in _run_ruff(sources) if sources else ():
        by_source[int(diagnostic.filename.parent.name)].append(diagnostic)
    return [problem for index, found in by_source.items() for problem in _on_added_lines(sources[index], found)]


def _run_ruff(sources: list[Source]) -> list[_Diagnostic]:
    try:
        with tempfile.TemporaryDirectory(prefix="wakeline-lint-") as folder:
            for index, source in enumerate(sources):
                copy = Path(folder, str(index), _scratch_name(source.file.path))
                copy.parent.mkdir()
                copy.write_bytes(source.content.encode())
            command = [find_ruff_bin(), "check", *_OPTIONS, "."]
            result = subprocess.run(
                command, cwd=folder, env={}, capture_output=True, check=True, timeout=TIMEOUT_SECONDS
            )
        return TypeAdapter(list[_Diagnostic]).validate_json(result.stdout)
    except (OSError, subprocess.SubprocessError, ValidationError) as error:
        raise LinterFailed(type(error).__name__) from error


def _scratch_name(path: str) -> str:
    """Returns a safe temporary file name that keeps what ruff's rules depend on. The real path is untrusted."""
    stem = "__init__" if PurePosixPath(path).stem == "__init__" else "module"
    return stem + (".pyi" if path.endswith(".pyi") else ".py")


def _on_added_lines(source: Source, diagnostics: list[_Diagnostic]) -> Iterator[Problem]:
    path, added, lines = source.file.path, added_lines(source.file.patch), source.content.split("\n")
    line_of_row = _lines_of_rows(source.content)
    has_syntax_error = False
    for diagnostic in diagnostics:
        code, line = diagnostic.code, line_of_row[min(diagnostic.location.row, len(line_of_row)) - 1]
        text = strip_line(lines[line - 1])
        # The texts differ for a symbolic link, whose patch is of the link and whose content is the target's.
        if line not in added or strip_line(added[line]) != text or (code == "S101" and is_test(path)):
            continue
        if code == SYNTAX_ERROR:
            # Later syntax errors are mostly caused by the first.
            if has_syntax_error:
                continue
            has_syntax_error = True
        yield Problem(
            path=path,
            line=line,
            rule=code,
            text=text,
            severity="error" if code.startswith(_ERRORS) else "warning",
            category=next((name for codes, name in _CATEGORIES if code.startswith(codes)), "correctness"),
            message=f"{diagnostic.message.removesuffix('.')}.",
            checker=f"ruff's rule `{code}`",
        )


def _lines_of_rows(content: str) -> list[int]:
    """Maps ruff's row numbers to git's line numbers. Ruff treats a lone carriage return as a line end; git does not."""
    lines = [1]
    for ending in re.findall(r"\r\n|\r|\n", content):
        lines.append(lines[-1] + (ending != "\r"))
    return lines
