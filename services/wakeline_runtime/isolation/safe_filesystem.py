"""Removes what an agent left, however deep or closed it is, and follows no link."""

import errno
import os
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TO_LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Passing through a folder needs no right to list it, where the system has a flag for that.
TO_PASS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
# Something else may be writing there, or removing it too.
_ATTEMPTS = 5


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_folder(path: Path) -> int:
    """Refuses a link in any part. One workspace may lie in another, whose agent can replace the folders between."""
    with closing(os.open("/", TO_PASS)) as top:
        return descend(top, path.absolute().parts[1:])


def descend(folder: int, names: tuple[str, ...], *, create: bool = False) -> int:
    current = os.dup(folder)
    for name in names:
        with closing(current) as parent:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=parent)
            current = os.open(name, TO_PASS, dir_fd=parent)
    return current


def remove_tree(path: Path) -> None:
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            if stat.S_ISDIR(path.lstat().st_mode):
                path.chmod(0o700)
                with closing(os.open(path, TO_LIST)) as top:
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
    """Folders are moved up to the top, so depth costs no stack, no descriptors and no long path."""
    pending = _clear(top, top)
    while pending:
        name = pending.pop()
        with closing(os.open(name, TO_LIST, dir_fd=top)) as folder:
            pending += _clear(folder, top)
        os.rmdir(name, dir_fd=top)


def _clear(folder: int, top: int) -> list[str]:
    with os.scandir(folder) as entries:
        listed = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]
    moved = []
    for name, is_folder in listed:
        if is_folder:
            _open_up(name, folder)
            moved.append(uuid.uuid4().hex)
            os.rename(name, moved[-1], src_dir_fd=folder, dst_dir_fd=top)
        else:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
    return moved


def _open_up(name: str, folder: int) -> None:
    if sys.platform != "linux":
        os.chmod(name, 0o700, dir_fd=folder, follow_symlinks=False)
        return
    # Linux's chmod follows a link, and its fchmod needs a folder that can already be opened.
    with closing(os.open(name, TO_PASS, dir_fd=folder)) as closed:
        Path(f"/proc/self/fd/{closed}").chmod(0o700)
