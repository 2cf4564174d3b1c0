"""Downloads a commit's files from GitHub as a gzipped tar, and reads or filters that archive.

GitHub builds it with `git archive`, so the commit's own `.gitattributes` can leave files out (`export-ignore`) or
change them (`export-subst`, `eol`).
"""

import asyncio
import tarfile
import tempfile
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import IO

from wakeline_chassis.source_files.tarball import DamagedArchive, Member, read_tarball
from wakeline_github_publisher.errors import FileTooLarge
from wakeline_github_publisher.github.errors import GitHubUnavailable
from wakeline_github_publisher.github.repository_client import Repository

MAX_ARCHIVE_BYTES = 2**30
MAX_UNPACKED_BYTES = 4 * 2**30

_DOWNLOAD_SECONDS = 300
_CHUNK_BYTES = 2**20


@asynccontextmanager
async def downloaded(repository: Repository, commit: str) -> AsyncIterator[IO[bytes]]:
    """Gives a commit's archive in a temporary file, which keeps memory use independent of its size."""
    with tempfile.TemporaryFile() as archive:
        await repository.download(f"/tarball/{commit}", archive, max_bytes=MAX_ARCHIVE_BYTES, seconds=_DOWNLOAD_SECONDS)
        archive.seek(0)
        yield archive


@contextmanager
def read_files(archive: IO[bytes], is_cancelled: threading.Event | None = None) -> Iterator[Iterator[Member]]:
    """Gives an archive's files and symbolic links, each named by its path in the repository."""
    try:
        with read_tarball(archive, is_cancelled) as members:
            yield _files(members)
    except DamagedArchive:
        raise GitHubUnavailable("GitHub's archive is damaged.") from None


async def chunks(repository: Repository, commit: str, hide: Callable[[str], bool]) -> AsyncGenerator[bytes, None]:
    """Yields a commit's archive in chunks, without the paths that the agent may not read."""
    with tempfile.TemporaryFile() as filtered:
        async with downloaded(repository, commit) as original:
            await asyncio.to_thread(_filter, original, filtered, hide)
        filtered.seek(0)
        while chunk := filtered.read(_CHUNK_BYTES):
            yield chunk


def _files(members: Iterable[Member]) -> Iterator[Member]:
    unpacked = 0
    for member, content in members:
        unpacked += member.size
        if unpacked > MAX_UNPACKED_BYTES:
            raise FileTooLarge(f"The commit passes the limit of {MAX_UNPACKED_BYTES:,} bytes.")
        path = member.name.partition("/")[2]
        # Folders are left out: an ignored one's name would show, and git has no empty ones.
        if (content or member.issym()) and not {"", ".."} & set(path.split("/")):
            member.name, member.pax_headers = path, {}
            yield member, content


def _filter(original: IO[bytes], filtered: IO[bytes], hide: Callable[[str], bool]) -> None:
    with read_files(original) as files, tarfile.open(fileobj=filtered, mode="w:gz", compresslevel=1) as target:
        for member, content in files:
            if not hide(member.name):
                target.addfile(member, content)
