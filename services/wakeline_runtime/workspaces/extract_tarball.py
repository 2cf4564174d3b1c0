"""Safely extracts an untrusted gzipped tar archive, with limits on size and number of entries."""

import os
import shutil
import tarfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from wakeline_chassis.source_files.tarball import DamagedArchive, Member, read_tarball
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.safe_filesystem import closing, descend, open_folder

_MAX_DEPTH = 128


class CheckoutLimits(NamedTuple):
    size: int = 4 * 2**30
    entries: int = 500_000
    seconds: float = 600

    def check(self, size: int, entries: int) -> None:
        if size > self.size or entries > self.entries:
            limits = f"{self.size:,} bytes or {self.entries:,} files and folders"
            raise TurnFailed("CHECKOUT_TOO_LARGE", f"The repository passes the limit of {limits}.")


def extract(file: IO[bytes], into: Path, limits: CheckoutLimits, is_cancelled: threading.Event) -> None:
    try:
        with read_tarball(file, is_cancelled) as members, closing(open_folder(into.resolve())) as top:
            _extract_members(members, top, limits)
    except DamagedArchive as error:
        raise TurnFailed("CHECKOUT_FAILED", f"The commit's archive is damaged: {error}.") from None


def _extract_members(members: Iterable[Member], top: int, limits: CheckoutLimits) -> None:
    size = entries = 0
    previous: tuple[str, ...] = ()
    for member, content in members:
        names = _names(member)
        size += member.size
        # The folders that a path implies count too.
        entries += max(1, len(names) - len(os.path.commonprefix([previous, names])))  # noqa: RUF071
        previous = names
        limits.check(size, entries)
        try:
            with closing(descend(top, names[:-1], create=True)) as folder:
                _create(member, content, names[-1], folder)
        except NotADirectoryError:
            raise _member_error(member, "lies under a file or a link") from None


def _names(member: tarfile.TarInfo) -> tuple[str, ...]:
    names = tuple(member.name.split("/"))
    # git would run the commands that a planted `.git/config` names.
    if any(name.lower() in ("", ".", "..", ".git") for name in names):
        raise _member_error(member, "is no path that a commit can hold")
    if len(names) > _MAX_DEPTH:
        raise _member_error(member, f"is more than {_MAX_DEPTH} folders deep")
    if not (member.isfile() or member.isdir() or member.issym()) or member.issparse() or member.size < 0:
        raise _member_error(member, "is no plain file, folder or symbolic link")
    return names


def _create(member: tarfile.TarInfo, content: IO[bytes] | None, name: str, folder: int) -> None:
    # Two names can collide on a case-insensitive file system. The first one is kept.
    with suppress(FileExistsError):
        if member.issym():
            os.symlink(member.linkname, name, dir_fd=folder)
        elif content:
            mode = 0o755 if member.mode & 0o100 else 0o644
            with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
                shutil.copyfileobj(content, file)
        else:
            os.mkdir(name, dir_fd=folder)


def _member_error(member: tarfile.TarInfo, problem: str) -> TurnFailed:
    return TurnFailed("CHECKOUT_FAILED", f"In the commit's archive, {member.name[:200]!r} {problem}.")
