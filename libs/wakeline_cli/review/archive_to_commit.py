"""Turns GitHub's archives into commits, as input for `git fast-import`.

Nothing in an archive becomes a file on this machine, so neither a path nor a link can lead out of it.
"""

import shutil
import tarfile
import zlib
from pathlib import Path
from typing import IO

from wakeline_cli.errors import CliError

MAX_UNPACKED_BYTES = 2 << 30
MAX_ENTRIES = 500_000


def write_commit(stream: IO[bytes], archive: Path, branch: str, parent: str | None = None) -> set[str]:
    """Writes an archive as one commit, and returns its file paths. `add_file` can then add more files."""
    paths = set()
    stream.write(f"commit refs/heads/{branch}\ncommitter Wakeline <wakeline@sandbox.invalid> 0 +0000\n".encode())
    stream.write(f"data {len(branch)}\n{branch}\n".encode())
    stream.write(f"from refs/heads/{parent}\ndeleteall\n".encode() if parent else b"")
    try:
        with tarfile.open(archive, "r:gz", encoding="utf-8") as tar:
            size = 0
            for count, entry in enumerate(tar, 1):
                size += entry.size
                if size > MAX_UNPACKED_BYTES or count > MAX_ENTRIES:
                    limits = f"{MAX_UNPACKED_BYTES >> 30} GiB or {MAX_ENTRIES:,} files"
                    raise CliError(f"The repository has more than {limits}. Review a clone.")
                if not entry.isdir():
                    _write_file(stream, tar, entry)
                    paths.add(entry.name.partition("/")[2])
    except (tarfile.TarError, zlib.error, EOFError) as error:
        raise CliError(f"GitHub's archive cannot be read: {error}.") from None
    return paths


def add_file(stream: IO[bytes], path: str, content: Path) -> None:
    if not _is_plain(path.split("/")):
        raise CliError(f"GitHub lists the file {path[:200]!r}, which no commit can hold.")
    stream.write(b'M 100644 inline "%s"\ndata %d\n' % (_quoted(path.split("/")), content.stat().st_size))
    with content.open("rb") as file:
        shutil.copyfileobj(file, stream)
    stream.write(b"\n")


def _write_file(stream: IO[bytes], tar: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
    top, *parts = entry.name.split("/")
    content = tar.extractfile(entry) if entry.isfile() else None
    if not (top and _is_plain(parts)) or not (content or entry.issym()):
        raise CliError(f"GitHub's archive holds {entry.name[:200]!r}, which no commit can.")
    path = _quoted(parts)
    if content is None:
        target = _bytes(entry.linkname)
        stream.write(b'M 120000 inline "%s"\ndata %d\n%s\n' % (path, len(target), target))
        return
    stream.write(b'M %s inline "%s"\ndata %d\n' % (b"100755" if entry.mode & 0o100 else b"100644", path, entry.size))
    shutil.copyfileobj(content, stream)
    stream.write(b"\n")


def _is_plain(parts: list[str]) -> bool:
    return bool(parts) and all(part.lower() not in ("", ".", "..", ".git") for part in parts)


def _quoted(parts: list[str]) -> bytes:
    return b"".join(b"\\%03o" % byte for byte in _bytes("/".join(parts)))


def _bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
