"""Which files a policy hides from the agent.

A glob that silently matches nothing sends private files to a model. So a glob matches in each way that its author may
have meant it, and one that can match no path in a repository is refused.
"""

import contextlib
import re
import unicodedata
from collections.abc import Iterable, Iterator

import pathspec

from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile

# A glob becomes a regular expression, whose time grows with the power of its stars.
_MAX_STARS = 4
_OUTSIDE_THE_REPOSITORY = re.compile(r"^!?(?:[A-Za-z]:[/\\]|~[/\\]|\\\\|\w+://)|(?:^!?|[/\\])\.\.(?:[/\\]|$)")
_SEVERAL_IN_ONE = re.compile(r"\{[^{}]*,[^{}]*\}|[,;] |[/*][,;]|[,;]\*")

# Git takes these literally: quotes, a comment after the glob, a regular expression, and a shell's `@(a|b)`.
_ANOTHER_SYNTAX = re.compile(r"""^(["']).*\1$|\s#\s|^\^|\\\.\w+\$$|\(.*\|.*\)""")
_HALF_RECURSIVE = re.compile(r"[/\\]\*\*[^*/\\]")


class Ignored:
    """The paths that any of these policies ignores. One policy's `!` never brings back what another hides."""

    def __init__(self, *policies: Policy) -> None:
        lists = dict.fromkeys(tuple(policy.ignored_paths) for policy in policies if policy.ignored_paths)
        self._specs = [
            pathspec.GitIgnoreSpec.from_lines(reading for glob in globs for reading in _readings(glob))
            for globs in lists
        ]
        self.globs = list(dict.fromkeys(glob for globs in lists for glob in globs))

    def path(self, path: str) -> bool:
        return bool(path) and any(spec.match_file(unicodedata.normalize("NFC", path)) for spec in self._specs)

    def file(self, file: ChangedFile) -> bool:
        return self.path(file.path) or self.path(file.previous_path)

    def names(self, files: Iterable[ChangedFile]) -> set[str]:
        """Both names of each ignored file, because its other name has the same content."""
        return {name for file in files if self.file(file) for name in (file.path, file.previous_path) if name}


def glob_fault(glob: str) -> str | None:
    """Why the glob is refused, if it is."""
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
    if not any(_readings(glob)):
        return "is not a valid glob"
    return None


def _readings(glob: str) -> Iterator[str]:
    r"""As git reads it, with `\` as Windows' separator, and with literal brackets, as in `app/[id]/`."""
    written = unicodedata.normalize("NFC", glob).lstrip()
    negation = "!" if written.startswith("!") else ""
    body = written.removeprefix(negation)
    with_slashes = body.replace("\\", "/")
    for reading in dict.fromkeys([body, with_slashes, re.sub(r"[\[\]]", r"\\\g<0>", with_slashes)]):
        # `./secrets` is the folder at the root, which git spells `/secrets`.
        tidied = re.sub(r"(?:^\.)?/(?:\.?/)*(?:\.$)?|^\.$", "/", reading)
        line = negation + ("/*" if tidied == "/" else tidied)
        with contextlib.suppress(ValueError, re.error):
            pathspec.GitIgnoreSpec.from_lines([line])
            yield line
