"""Finds what a command changed, from the files' metadata before and after."""

import stat
from contextlib import suppress
from typing import NamedTuple

from wakeline_runtime.tools.workspace.safe_paths import Tree
from wakeline_runtime.tools.workspace.walking import Walk


class Snapshot(NamedTuple):
    marks: dict[str, int]
    is_partial: bool


def snapshot(tree: Tree) -> Snapshot:
    """Ignored files count too, or a command could hide a change by editing .gitignore."""
    walk = Walk(tree, include_ignored=True)
    # A command that took away the right to list the workspace has still run, and gets its result.
    with suppress(OSError), tree.locate(".") as top:
        marks = {
            # A program can set a file's mtime back, but not its ctime.
            place.path: hash((status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            for place, status in walk.through(top)
            if not stat.S_ISDIR(status.st_mode)
        }
        return Snapshot(marks, walk.is_partial)
    return Snapshot({}, is_partial=True)


def changed_paths(before: Snapshot, after: Snapshot) -> list[str]:
    """A file that a partial look did not reach is not taken for created or deleted."""
    paths = {path for path, mark in after.marks.items() if before.marks.get(path, mark) != mark}
    if not before.is_partial:
        paths |= after.marks.keys() - before.marks.keys()
    if not after.is_partial:
        paths |= before.marks.keys() - after.marks.keys()
    # Shallow ones first, so that a cut list loses a build's output rather than a source.
    return sorted(paths, key=lambda path: (path.count("/"), path))
