"""The workspace as the file tools reach it.

They run in the service's own process, while a command may be changing the folders. So the kernel never follows a link
or a `..` for them: each name is opened relative to a folder that is already open, and links are resolved here.
"""

import errno
import os
import stat
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from wakeline_runtime.isolation.safe_filesystem import closing, descend
from wakeline_runtime.tools.workspace.results import Refusal

MAX_DEPTH = 64
_MAX_LINKS = 40
_OUTSIDE = "The path leads out of the workspace. Give one that is relative to it, and stays inside."


class Place(NamedTuple):
    """A name in an open folder. It was no link a moment ago, and may not exist."""

    folder: int
    name: str
    # From the workspace, with links resolved.
    path: str

    def status(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)

    def open(self) -> IO[bytes]:
        # Before, because opening a device can have effects. And after, because the name may have been swapped.
        _require_file(self.status())
        descriptor = os.open(self.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=self.folder)
        with ExitStack() as on_failure:
            on_failure.callback(os.close, descriptor)
            _require_file(os.fstat(descriptor))
            on_failure.pop_all()
        return os.fdopen(descriptor, "rb")

    def replace(self, content: bytes) -> None:
        """A reader, or a crash, finds all of the old content or all of the new."""
        mode = None
        with suppress(FileNotFoundError):
            _require_file(status := self.status())
            mode = status.st_mode & 0o777
        draft = f".wakeline-{uuid.uuid4().hex}"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=self.folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                if mode is not None:
                    os.fchmod(descriptor, mode)
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, self.name, src_dir_fd=self.folder, dst_dir_fd=self.folder)
        except OSError:
            os.unlink(draft, dir_fd=self.folder)
            raise


def _require_file(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise Refusal("That is a folder. Use list_files to see what it holds.")
    if not stat.S_ISREG(status.st_mode):
        raise Refusal("That is a pipe, a socket or a device, and only regular files can be read or written.")


class Tree:
    """For one call, which it gives a limited time."""

    def __init__(self, root: Path, top: int, is_cancelled: threading.Event, seconds: float) -> None:
        self._root = root
        self._top = top
        self._is_cancelled = is_cancelled
        self._deadline = time.monotonic() + seconds

    @property
    def is_out_of_time(self) -> bool:
        return self._is_cancelled.is_set() or time.monotonic() > self._deadline

    @contextmanager
    def locate(self, path: str, *, create_folders: bool = False) -> Iterator[Place]:
        *parents, name = names = self._resolve(path) or ["."]
        with closing(descend(self._top, tuple(parents), create=create_folders)) as folder:
            yield Place(folder, name, "/".join(names))

    def _resolve(self, path: str) -> list[str]:
        resolved: list[str] = []
        pending = self._names(path, resolved)
        links = 0
        while pending:
            name = pending.pop()
            if name == "..":
                if not resolved:
                    raise Refusal(_OUTSIDE)
                resolved.pop()
            elif (target := self._link(resolved, name)) is None:
                resolved.append(name)
            else:
                links += 1
                pending += self._names(target, resolved)
            if links > _MAX_LINKS or self.is_out_of_time:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            if len(resolved) > MAX_DEPTH:
                raise Refusal(f"The path is more than {MAX_DEPTH} folders deep.")
        return resolved

    def _names(self, path: str, resolved: list[str]) -> list[str]:
        """Last first. Commands print absolute paths, so one that begins with the workspace's own starts over there."""
        names = [name for name in path.split("/") if name not in ("", ".")]
        if path.startswith("/"):
            root = list(self._root.parts[1:])
            if names[: len(root)] != root:
                raise Refusal(_OUTSIDE)
            del names[: len(root)]
            resolved.clear()
        return names[::-1]

    def _link(self, parents: list[str], name: str) -> str | None:
        try:
            with closing(descend(self._top, tuple(parents))) as folder:
                return os.readlink(name, dir_fd=folder)
        except OSError:
            return None
