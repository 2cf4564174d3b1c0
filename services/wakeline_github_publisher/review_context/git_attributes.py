"""Reads which files a repository's `.gitattributes` marks as generated or vendored, as GitHub's Linguist does."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from wakeline_chassis.source_files.globs import Globs

FILE_NAME = ".gitattributes"
GENERATED, VENDORED = "linguist-generated", "linguist-vendored"

_MAX_RULES = 2000
_LINE = re.compile(r'\s*(?:"([^"]+)"|([^\s#!]\S*))\s+(.*)')


class Attributes:
    def __init__(self, texts: Mapping[str, str]) -> None:
        """`texts` holds each `.gitattributes` by its folder, which is empty or ends in `/`."""
        # The first match decides, so deeper files and later lines come first.
        rules = [(folder, *rule) for folder in sorted(texts, key=len) for rule in _rules(texts[folder])]
        self._rules = rules[::-1][:_MAX_RULES]

    def get(self, path: str, name: str) -> bool | None:
        """Returns whether the attribute is set or unset for a path, or None if nothing says."""
        for folder, pattern, attribute, value in self._rules:
            if attribute == name and path.startswith(folder) and pattern.match(path.removeprefix(folder)):
                return value
        return None


def _rules(text: str) -> Iterator[tuple[Globs, str, bool | None]]:
    for line in text.removeprefix("\ufeff").splitlines()[:_MAX_RULES]:
        found = _LINE.match(line)
        for setting in found[3].split() if found else ():
            name, _, value = setting.lstrip("-!").partition("=")
            # git skips a malformed pattern too.
            with suppress(ValueError, re.error):
                if found and name in (GENERATED, VENDORED):
                    pattern = Globs()
                    pattern.add(found[1] or found[2])
                    yield pattern, name, None if setting[0] == "!" else setting[0] != "-" and value != "false"
