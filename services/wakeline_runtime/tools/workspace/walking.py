"""Walks a workspace folder in sorted order, applying .gitignore rules and never following symlinks."""

import os
import stat
from collections.abc import Generator
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple

from wakeline_chassis.source_files.globs import Globs, from_argument, from_ignore_file
from wakeline_chassis.source_files.patterns import InvalidPattern
from wakeline_runtime.isolation.safe_filesystem import LIST_FLAGS, closing
from wakeline_runtime.tools.workspace.result_formatting import ToolError
from wakeline_runtime.tools.workspace.safe_paths import MAX_DEPTH, Location, Tree

_MAX_ENTRIES = 200_000
_MAX_IGNORE_BYTES = 2**16
_MAX_IGNORE_RULES = 2000

# The .gitignore files that apply to a folder, as (path prefix, rules) pairs.
_Ignores = tuple[tuple[str, Globs], ...]


class Found(NamedTuple):
    # The location's folder descriptor is valid only until the walk advances.
    location: Location
    status: os.stat_result


class Walk:
    def __init__(self, tree: Tree, *, include_ignored: bool, depth: int = MAX_DEPTH, glob: str = "") -> None:
        self._tree = tree
        self._include_ignored = include_ignored
        self._depth = depth
        try:
            self._glob = from_argument(glob) if glob else None
        except InvalidPattern as error:
            raise ToolError(f"glob {error}.") from None
        self._entries_left = _MAX_ENTRIES
        self._start = ""
        self.is_partial = False

    @property
    def notes(self) -> list[str]:
        return [
            "Not everything was looked at: there was too much, or a folder is closed. Narrow `path`."
        ] * self.is_partial

    def through(self, start: Location) -> Generator[Found, None, None]:
        if not stat.S_ISDIR((status := start.status()).st_mode):
            yield Found(start, status)
            return
        self._start = _prefix(start.path)
        yield from self._folder(start, self._inherited(start), self._depth)

    def _inherited(self, start: Location) -> _Ignores:
        ignores: _Ignores = ()
        for parent in reversed(PurePosixPath(start.path).parents):
            with suppress(OSError, ToolError), self._tree.locate(f"{parent}/.gitignore") as file:
                ignores = self._add_ignore_file(ignores, _prefix(str(parent)), file)
        # If the caller explicitly names an ignored folder, show its contents.
        return () if _is_ignored(ignores, self._start) else ignores

    def _add_ignore_file(self, ignores: _Ignores, prefix: str, file: Location) -> _Ignores:
        if not self._include_ignored:
            rules_left = _MAX_IGNORE_RULES - sum(len(globs) for _, globs in ignores)
            with suppress(OSError, ToolError), file.open() as opened:
                return (*ignores, (prefix, from_ignore_file(opened.read(_MAX_IGNORE_BYTES), rules_left)))
        return ignores

    def _folder(self, location: Location, ignores: _Ignores, depth: int) -> Generator[Found, None, None]:
        prefix = _prefix(location.path)
        with closing(os.open(location.name, LIST_FLAGS, dir_fd=location.folder)) as folder:
            with os.scandir(folder) as entries:
                names = sorted(entry.name for entry in islice(entries, self._entries_left + 1))
            self.is_partial |= len(names) > self._entries_left
            self._entries_left = max(0, self._entries_left - len(names))
            if ".gitignore" in names:
                ignores = self._add_ignore_file(ignores, prefix, Location(folder, ".gitignore", ""))
            for name in names:
                if self._tree.is_out_of_time:
                    self.is_partial = True
                    return
                if name != ".git":
                    yield from self._entry(Location(folder, name, prefix + name), ignores, depth)

    def _entry(self, location: Location, ignores: _Ignores, depth: int) -> Generator[Found, None, None]:
        try:
            is_folder = stat.S_ISDIR((status := location.status()).st_mode)
            if _is_ignored(ignores, location.path + "/" * is_folder):
                return
            if self._glob is None or (not is_folder and self._glob.match(location.path.removeprefix(self._start))):
                yield Found(location, status)
            if is_folder and depth > 1:
                yield from self._folder(location, ignores, depth - 1)
            elif is_folder and self._depth == MAX_DEPTH:
                self.is_partial = True
        except FileNotFoundError:
            return
        except OSError:
            self.is_partial = True


def _prefix(path: str) -> str:
    return "" if path == "." else f"{path}/"


def _is_ignored(ignores: _Ignores, path: str) -> bool:
    results = (globs.match(path.removeprefix(prefix)) for prefix, globs in reversed(ignores))
    return next((match for match in results if match is not None), False)
