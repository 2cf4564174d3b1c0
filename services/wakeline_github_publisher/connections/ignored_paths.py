"""Matches and validates a policy's `ignored_paths` globs, which hide files from the agent.

A glob that silently matches nothing sends private files to a model. So a glob matches in each way that its author may
have meant it, and a glob that can match no path in a repository is refused.
"""

import contextlib
import re
import unicodedata
from collections.abc import Iterable, Iterator

import pathspec

from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile

# A glob becomes a regular expression, whose matching time is exponential in the number of wildcards.
_MAX_STARS = 4
_OUTSIDE_THE_REPOSITORY = re.compile(r"^!?(?:[A-Za-z]:[/\\]|~[/\\]|\\\\|\w+://)|(?:^!?|[/\\])\.\.(?:[/\\]|$)")
_SEVERAL_IN_ONE = re.compile(r"\{[^{}]*,[^{}]*\}|[,;] |[/*][,;]|[,;]\*")

# Git takes these literally: quotes, a comment after the glob, a regular expression, and a shell's `@(a|b)`.
_ANOTHER_SYNTAX = re.compile(r"""^(["']).*\1$|\s#\s|^\^|\\\.\w+\$$|\(.*\|.*\)""")
_HALF_RECURSIVE = re.compile(r"[/\\]\*\*[^*/\\]")


class IgnoredPaths:
    """The paths that any of the given policies ignores. One policy's `!` never re-includes what another hides."""

    def __init__(self, *policies: Policy) -> None:
        lists = dict.fromkeys(tuple(policy.ignored_paths) for policy in policies if policy.ignored_paths)
        self._specs = [
            pathspec.GitIgnoreSpec.from_lines(pattern for glob in globs for pattern in _interpretations(glob))
            for globs in lists
        ]
        # `globs` cannot serve as a key, since it stays the same when one of two policies drops a `!`.
        self.cache_key = tuple(lists)
        self.globs = list(dict.fromkeys(glob for globs in lists for glob in globs))

    def path(self, path: str) -> bool:
        return bool(path) and any(spec.match_file(unicodedata.normalize("NFC", path)) for spec in self._specs)

    def file(self, file: ChangedFile) -> bool:
        return self.path(file.path) or self.path(file.previous_path)

    def names(self, files: Iterable[ChangedFile]) -> set[str]:
        """Returns the old and new path of each ignored file, since a renamed file has its content under both."""
        return {name for file in files if self.file(file) for name in (file.path, file.previous_path) if name}


def glob_error(glob: str) -> str | None:
    """Returns the reason why a glob is invalid, or None if it is valid."""
    if glob.replace("**", "*").count("*") > _MAX_STARS:
        return f"may have {_MAX_STARS} wildcards"
    if not glob.isprintable():
        return "has an invisible character. Type it again, with `/` between folders"
    if _OUTSIDE_THE_REPOSITORY.search(glob.strip()):
        return "must be relative to the repository's root, with no `..`"
    if _SEVERAL_IN_ONE.search(glob) and not glob.startswith("#"):
        return "looks like several globs. List each by itself, or write `[,]` for a comma in a name"
    if _ANOTHER_SYNTAX.search(glob.strip()) and not glob.startswith("#"):
        return "must be written as in `.gitignore`, with no quotes, comment or regular expression"
    if _HALF_RECURSIVE.search(glob):
        return "would miss subfolders. Give `**` a part of its own, as in `keys/**/*.pem`"
    if not any(_interpretations(glob)):
        return "is not a valid glob"
    return None


def _interpretations(glob: str) -> Iterator[str]:
    r"""Yields a glob as git reads it, with `\` as a Windows separator, and with literal brackets as in `app/[id]/`."""
    written = unicodedata.normalize("NFC", glob).lstrip()
    negation = "!" if written.startswith("!") else ""
    body = written.removeprefix(negation)
    with_slashes = body.replace("\\", "/")
    for pattern in dict.fromkeys([body, with_slashes, re.sub(r"[\[\]]", r"\\\g<0>", with_slashes)]):
        # `./secrets` is the folder at the root, which git spells `/secrets`.
        normalized = re.sub(r"(?:^\.)?/(?:\.?/)*(?:\.$)?|^\.$", "/", pattern)
        line = negation + ("/*" if normalized == "/" else normalized)
        with contextlib.suppress(ValueError, re.error):
            pathspec.GitIgnoreSpec.from_lines([line])
            yield line
