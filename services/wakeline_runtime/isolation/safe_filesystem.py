"""Removes what an agent left, however deep or closed it is, and follows no link."""

import errno
import os
import stat
import sys
import uuid
from contextlib import suppress
from pathlib import Path

from wakeline_runtime.isolation.descriptors import TO_LIST, TO_PASS, closing

# Something else may be writing there, or removing it too.
_ATTEMPTS = 5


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
