"""Opens folders one name at a time, so that a link which an agent swaps in is never followed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TO_LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Passing through a folder needs no right to list it, where the system has a flag for that.
TO_PASS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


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
