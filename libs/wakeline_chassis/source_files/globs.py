"""Matches paths against gitignore-style globs, using RE2 to rule out catastrophic backtracking."""

import os
import re
from contextlib import suppress
from typing import Any

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from wakeline_chassis.source_files.patterns import InvalidPattern, compile_re2

_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MAX_CHOICES = 64
# RE2's memory limit for one rule. A repository may have thousands of rules.
_MAX_RULE_BYTES = 2**16


class Globs:
    def __init__(self) -> None:
        self._rules: list[tuple[Any, bool]] = []

    def __len__(self) -> int:
        return len(self._rules)

    def add(self, line: str) -> None:
        source, includes = GitIgnoreSpecPattern.pattern_to_regex(line)
        if source is not None and includes is not None:
            self._rules.append((compile_re2(source, max_bytes=_MAX_RULE_BYTES), includes))

    def match(self, path: str) -> bool | None:
        """Returns whether the last matching glob includes the path, or None if none matches. Folders end in `/`."""
        encoded = os.fsencode(path)
        return next((includes for rule, includes in reversed(self._rules) if rule.search(encoded)), None)


def from_ignore_file(content: bytes, max_rules: int) -> Globs:
    globs = Globs()
    for line in content.decode("utf-8-sig", "replace").splitlines():
        if len(globs) < max_rules:
            # git skips a malformed line too.
            with suppress(ValueError, re.error):
                globs.add(line)
    return globs


def from_argument(glob: str) -> Globs:
    """Reads a tool's `glob` argument, which may also have `{a,b}` alternatives."""
    globs = Globs()
    pending = [glob.removeprefix("./")]
    if glob.startswith("!"):
        globs.add("*")
    while pending:
        if len(pending) + len(globs) > _MAX_CHOICES:
            raise InvalidPattern(f"has more than {_MAX_CHOICES} alternatives")
        if found := _CHOICE.search(line := pending.pop()):
            pending += [line[: found.start()] + choice + line[found.end() :] for choice in found[1].split(",")]
            continue
        try:
            globs.add(line or "/")
        except (ValueError, re.error):
            raise InvalidPattern("is malformed. Write it as a line of .gitignore, such as `src/**/*.py`") from None
    return globs
