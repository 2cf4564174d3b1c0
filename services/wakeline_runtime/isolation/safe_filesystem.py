"""Opens and removes folders without following symlinks, which an agent could plant to escape its workspace."""

import errno
import os
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LIST_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# With O_PATH, where available, traversing a folder does not need read permission.
TRAVERSE_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
# Removal is retried because another process may be writing to the tree or removing it too.
_ATTEMPTS = 5


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_folder(path: Path) -> int:
    """Opens a folder, failing if any path component is a symlink. An enclosing workspace's agent could plant one."""
    with closing(os.open("/", TRAVERSE_FLAGS)) as top:
        return descend(top, path.absolute().parts[1:])


def descend(folder: int, names: tuple[str, ...], *, create: bool = False) -> int:
    """Opens a descendant folder one component at a time, without following symlinks, and returns its descriptor."""
    current = os.dup(folder)
    for name in names:
        with closing(current) as parent:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=parent)
            current = os.open(name, TRAVERSE_FLAGS, dir_fd=parent)
    return current


def remove_tree(path: Path) -> None:
    """Removes a file or a folder tree, whatever its depth and permissions, without following symlinks."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            if stat.S_ISDIR(path.lstat().st_mode):
                path.chmod(0o700)
                with closing(os.open(path, LIST_FLAGS)) as top:
                    _empty(top)
                path.rmdir()
            else:
                path.unlink()
        except OSError as error:
            if not os.path.lexists(path):
                return
            if not attempts_left or error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise
        else:
            return


def _empty(top: int) -> None:
    """Empties a folder. Subfolders are first moved to the top, so depth needs no recursion or long paths."""
    pending = _clear(top, top)
    while pending:
        name = pending.pop()
        with closing(os.open(name, LIST_FLAGS, dir_fd=top)) as folder:
            pending += _clear(folder, top)
        os.rmdir(name, dir_fd=top)


def _clear(folder: int, top: int) -> list[str]:
    with os.scandir(folder) as entries:
        listed = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]
    moved = []
    for name, is_folder in listed:
        if is_folder:
            _make_accessible(name, folder)
            moved.append(uuid.uuid4().hex)
            os.rename(name, moved[-1], src_dir_fd=folder, dst_dir_fd=top)
        else:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
    return moved


def _make_accessible(name: str, folder: int) -> None:
    if sys.platform != "linux":
        os.chmod(name, 0o700, dir_fd=folder, follow_symlinks=False)
        return
    # Linux's chmod follows a link, and its fchmod needs a folder that can already be opened.
    with closing(os.open(name, TRAVERSE_FLAGS, dir_fd=folder)) as closed:
        Path(f"/proc/self/fd/{closed}").chmod(0o700)
