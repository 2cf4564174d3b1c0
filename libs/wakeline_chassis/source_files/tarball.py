"""Reads an untrusted gzipped tar archive from start to end, in memory that does not grow with the archive."""

import gzip
import tarfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

# tarfile reads a member's headers into memory whole, whatever size they claim.
_MAX_HEADER_BYTES = 2**16

# A member's header, and its content if it is a plain file. The content can be read until the next member is taken.
Member = tuple[tarfile.TarInfo, IO[bytes] | None]


class DamagedArchive(Exception):
    """The archive is truncated or malformed. The message says how."""


class _LimitedReader:
    def __init__(self, source: gzip.GzipFile, is_cancelled: threading.Event | None) -> None:
        self._source = source
        self._is_cancelled = is_cancelled
        self.allowance = _MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        if self._is_cancelled and self._is_cancelled.is_set():
            raise InterruptedError
        data = self._source.read(size)
        self.allowance -= len(data)
        if self.allowance < 0:
            raise tarfile.ReadError("a header is too long")
        return data


@contextmanager
def read_tarball(file: IO[bytes], is_cancelled: threading.Event | None = None) -> Iterator[Iterator[Member]]:
    """Gives an archive's members. Damage that shows anywhere in the block is raised as `DamagedArchive`."""
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as plain:
            source = _LimitedReader(plain, is_cancelled)
            with tarfile.open(fileobj=cast(IO[bytes], source), mode="r|") as archive:
                yield _members(archive, source)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise DamagedArchive(str(error)) from None


def _members(archive: tarfile.TarFile, source: _LimitedReader) -> Iterator[Member]:
    while member := archive.next():
        # Clear tarfile's caches, which would otherwise grow with the archive.
        vars(archive).update(members=[], pax_headers={})
        source.allowance = max(member.size, 0) + _MAX_HEADER_BYTES
        content = archive.extractfile(member) if member.isfile() and not member.issparse() else None
        yield member, content
        while content and content.read(2**20):
            pass
        source.allowance = _MAX_HEADER_BYTES
    # Read to the end to verify the gzip checksum. tarfile mistakes a corrupt header for the end of the archive, so
    # also check that only zeros remain.
    while rest := archive.fileobj.read(tarfile.RECORDSIZE):
        if any(rest):
            raise tarfile.ReadError("a header is not valid")
