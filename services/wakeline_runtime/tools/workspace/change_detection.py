"""Detects which workspace files a command changed, by comparing file metadata before and after it ran."""

import stat
from contextlib import suppress
from typing import NamedTuple

from wakeline_runtime.tools.workspace.safe_paths import Tree
from wakeline_runtime.tools.workspace.walking import Walk


class Snapshot(NamedTuple):
    fingerprints: dict[str, int]
    is_partial: bool


def snapshot(tree: Tree) -> Snapshot:
    """Records the metadata of all workspace files. Includes ignored files, so .gitignore cannot hide a change."""
    walk = Walk(tree, include_ignored=True)
    # Ignore errors: a command that made the workspace unreadable has still run, and must get its result.
    with suppress(OSError), tree.locate(".") as top:
        fingerprints = {
            # A program can set a file's mtime back, but not its ctime.
            location.path: hash((status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            for location, status in walk.through(top)
            if not stat.S_ISDIR(status.st_mode)
        }
        return Snapshot(fingerprints, walk.is_partial)
    return Snapshot({}, is_partial=True)


def changed_paths(before: Snapshot, after: Snapshot) -> list[str]:
    """Returns the paths that differ between snapshots. Absence from a partial snapshot is not counted as a change."""
    paths = {
        path
        for path, fingerprint in after.fingerprints.items()
        if before.fingerprints.get(path, fingerprint) != fingerprint
    }
    if not before.is_partial:
        paths |= after.fingerprints.keys() - before.fingerprints.keys()
    if not after.is_partial:
        paths |= before.fingerprints.keys() - after.fingerprints.keys()
    # Shallow paths come first, so that truncating the list drops build output before source files.
    return sorted(paths, key=lambda path: (path.count("/"), path))
