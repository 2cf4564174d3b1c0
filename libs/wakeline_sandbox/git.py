"""Runs git commands, isolated from environment variables and configuration that could change their output."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

TIMEOUT_SECONDS = 600

_ALWAYS = {
    "LC_ALL": "C",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone would otherwise download what it lacks, into the repository that is only to be read.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}
_WITHOUT_CONFIGURATION = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


class GitError(Exception):
    """A git command could not run, timed out or failed. The message is one line."""


class GitCommandFailed(GitError):
    """A git command ran and exited with a non-zero status."""


@dataclass(frozen=True)
class Git:
    """Runs git commands in `directory`. Inherited `GIT_*` environment variables are replaced by `variables`."""

    directory: Path
    variables: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def private(cls, directory: Path) -> Self:
        """Opens a bare repository that ignores user and system git configuration, creating it if needed."""
        git = cls(directory, {**_WITHOUT_CONFIGURATION, "GIT_DIR": str(directory.absolute())})
        if not (directory / "objects").is_dir():
            directory.mkdir(parents=True, exist_ok=True)
            git.run("init", "--bare", "--template=")
        return git

    def with_variables(self, **variables: str) -> Self:
        return replace(self, variables={**self.variables, **variables})

    def run(self, *arguments: str, stdin: bytes | IO[bytes] = b"", stdout: IO[bytes] | None = None) -> bytes:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        try:
            result = subprocess.run(
                ["git", "-C", self.directory, "-c", f"core.attributesFile={os.devnull}", *arguments],
                env={**inherited, **_ALWAYS, **self.variables},
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                timeout=TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise GitError("git is not installed, or is not on PATH.") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} did not finish within {TIMEOUT_SECONDS} seconds.") from None
        if result.returncode:
            raise GitCommandFailed(_error_message(result.stderr) or f"git {arguments[0]} failed.")
        return result.stdout or b""

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def text_or_none(self, *arguments: str) -> str | None:
        """Returns a git command's output, or None if the command exits with a non-zero status."""
        try:
            return self.text(*arguments)
        except GitCommandFailed:
            return None


def _error_message(stderr: bytes) -> str:
    lines = stderr.decode(errors="replace").splitlines()
    return next((line.partition(": ")[2] for line in lines if line.startswith(("fatal: ", "error: "))), "")
