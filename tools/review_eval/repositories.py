"""Finds each case's repository, cloning it if need be, and checks the case against its commit."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from tools.review_eval.cases import Case
from wakeline_cli import terminal
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_sandbox.changes import ChangeError
from wakeline_sandbox.changes.source_repository import Source

_GITHUB_NAME = re.compile(r"\w[\w-]*/\w[\w.-]*")


class Commit(NamedTuple):
    folder: Path
    sha: str


def find_commit(case: Case, cases_folder: Path, clones: Path) -> Commit:
    """Resolves a case's commit. It fails on a case that could never be found, before any model call is paid for."""
    folder = cases_folder / Path(case.repository).expanduser()
    if not folder.is_dir() and _GITHUB_NAME.fullmatch(case.repository):
        folder = _cloned(case.repository, clones)
    try:
        source = Source.open(folder)
        sha = source.resolve(case.commit).sha
        source.resolve(f"{case.commit}^")
    except ChangeError as error:
        raise BadInput(f"{case.repository}: {error}") from None
    for path in filter(None, (case.path, case.seen_in)):
        if all(source.git.text_or_none("cat-file", "-e", f"{each}:{path}") is None for each in (sha, f"{sha}^")):
            raise BadInput(f"{case.repository} has no file {path!r} at {case.commit}.")
    return Commit(folder.resolve(), sha)


def _cloned(name: str, clones: Path) -> Path:
    folder = clones / name
    if not folder.is_dir():
        terminal.progress(f"Cloning {name} into {folder}")
        if subprocess.run(["git", "clone", "--quiet", "--bare", f"https://github.com/{name}", folder]).returncode:
            raise CliError(f"{name} is not a folder, and could not be cloned from GitHub.", ExitCode.UNAVAILABLE)
    return folder
