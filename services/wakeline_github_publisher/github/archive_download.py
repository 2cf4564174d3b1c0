"""Downloads a commit's files from GitHub as a gzipped tar, without the paths that the agent may not read."""

import asyncio
import tarfile
import tempfile
import zlib
from collections.abc import AsyncGenerator, Callable
from typing import IO

from wakeline_github_publisher.errors import FileTooLarge
from wakeline_github_publisher.github.errors import GitHubUnavailable
from wakeline_github_publisher.github.repository_client import Repository

MAX_ARCHIVE_BYTES = 2**30
MAX_UNPACKED_BYTES = 4 * 2**30

_DOWNLOAD_SECONDS = 300
_CHUNK_BYTES = 2**20


async def chunks(repository: Repository, commit: str, hide: Callable[[str], bool]) -> AsyncGenerator[bytes, None]:
    """Yields a commit's filtered archive in chunks. Temporary files keep memory use independent of its size."""
    with tempfile.TemporaryFile() as original, tempfile.TemporaryFile() as filtered:
        await repository.download(
            f"/tarball/{commit}", original, max_bytes=MAX_ARCHIVE_BYTES, seconds=_DOWNLOAD_SECONDS
        )
        try:
            await asyncio.to_thread(_filter, original, filtered, hide)
        except (tarfile.TarError, EOFError, zlib.error):
            raise GitHubUnavailable("GitHub's archive is damaged.") from None
        filtered.seek(0)
        while chunk := filtered.read(_CHUNK_BYTES):
            yield chunk


def _filter(original: IO[bytes], filtered: IO[bytes], hide: Callable[[str], bool]) -> None:
    original.seek(0)
    unpacked = 0
    with (
        tarfile.open(fileobj=original, mode="r|gz") as source,
        tarfile.open(fileobj=filtered, mode="w:gz", compresslevel=1) as target,
    ):
        for member in source:
            path = member.name.partition("/")[2]
            # Folders are left out: an ignored one's name would show, and git has no empty ones.
            if not (member.isfile() or member.issym()) or {"", ".."} & set(path.split("/")) or hide(path):
                continue
            unpacked += member.size
            if unpacked > MAX_UNPACKED_BYTES:
                raise FileTooLarge(f"The commit passes the limit of {MAX_UNPACKED_BYTES:,} bytes.")
            content = source.extractfile(member) if member.isfile() else None
            member.name, member.pax_headers = path, {}
            target.addfile(member, content)
