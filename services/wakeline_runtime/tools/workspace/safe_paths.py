"""Resolves and opens paths for the file tools, so that they cannot escape the workspace.

The tools run in the service's own process, while a command may be changing the folders. So symlinks and `..` are
resolved here and never by the kernel, and each name is opened relative to a folder that is already open.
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
from wakeline_runtime.tools.workspace.result_formatting import ToolError

MAX_DEPTH = 64
_MAX_LINKS = 40
_OUTSIDE = "The path leads out of the workspace. Give one that is relative to it, and stays inside."


class Location(NamedTuple):
    """A file name within an open folder. It was not a symlink when resolved, and the file may not exist."""

    folder: int
    name: str
    # The path relative to the workspace, with symlinks resolved.
    path: str

    def status(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)

    def open(self) -> IO[bytes]:
        # Check before opening, as opening a device has side effects, and again after, as the file may be swapped.
        _require_file(self.status())
        descriptor = os.open(self.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=self.folder)
        with ExitStack() as on_failure:
            on_failure.callback(os.close, descriptor)
            _require_file(os.fstat(descriptor))
            on_failure.pop_all()
        return os.fdopen(descriptor, "rb")

    def replace(self, content: bytes) -> None:
        """Replaces the file's content atomically, by writing a temporary file and renaming it."""
        mode = None
        with suppress(FileNotFoundError):
            _require_file(status := self.status())
            mode = status.st_mode & 0o777
        temporary = f".wakeline-{uuid.uuid4().hex}"
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=self.folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                if mode is not None:
                    os.fchmod(descriptor, mode)
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, self.name, src_dir_fd=self.folder, dst_dir_fd=self.folder)
        except OSError:
            os.unlink(temporary, dir_fd=self.folder)
            raise


def _require_file(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError("That is a folder. Use list_files to see what it holds.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError("That is a pipe, a socket or a device, and only regular files can be read or written.")


class Tree:
    """Resolves paths inside the workspace for one tool call, and tracks that call's deadline."""

    def __init__(self, root: Path, top: int, is_cancelled: threading.Event, seconds: float) -> None:
        self._root = root
        self._top = top
        self._is_cancelled = is_cancelled
        self._deadline = time.monotonic() + seconds

    @property
    def is_out_of_time(self) -> bool:
        return self._is_cancelled.is_set() or time.monotonic() > self._deadline

    @contextmanager
    def locate(self, path: str, *, create_folders: bool = False) -> Iterator[Location]:
        *parents, name = names = self._resolve(path) or ["."]
        with closing(descend(self._top, tuple(parents), create=create_folders)) as folder:
            yield Location(folder, name, "/".join(names))

    def _resolve(self, path: str) -> list[str]:
        resolved: list[str] = []
        pending = self._names(path, resolved)
        links = 0
        while pending:
            name = pending.pop()
            if name == "..":
                if not resolved:
                    raise ToolError(_OUTSIDE)
                resolved.pop()
            elif (target := self._link(resolved, name)) is None:
                resolved.append(name)
            else:
                links += 1
                pending += self._names(target, resolved)
            if links > _MAX_LINKS or self.is_out_of_time:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            if len(resolved) > MAX_DEPTH:
                raise ToolError(f"The path is more than {MAX_DEPTH} folders deep.")
        return resolved

    def _names(self, path: str, resolved: list[str]) -> list[str]:
        """Splits a path into components, in reverse order. An absolute path must be inside the workspace."""
        names = [name for name in path.split("/") if name not in ("", ".")]
        if path.startswith("/"):
            root = list(self._root.parts[1:])
            if names[: len(root)] != root:
                raise ToolError(_OUTSIDE)
            del names[: len(root)]
            resolved.clear()
        return names[::-1]

    def _link(self, parents: list[str], name: str) -> str | None:
        try:
            with closing(descend(self._top, tuple(parents))) as folder:
                return os.readlink(name, dir_fd=folder)
        except OSError:
            return None
