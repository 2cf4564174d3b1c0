"""A small sample repository with a deliberately buggy change, for the demo.

`base/` is the first commit, and `head/` holds the files that the second commit writes. File names end in `.txt` so that
this project's linter and type checker skip them.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from wakeline_sandbox.changes import Change, ChangeError, snapshot
from wakeline_sandbox.git import Git, GitError

# Each commit: its branch, the folder of its files, and its message.
_COMMITS = (("main", "base", "Keep invoices in SQLite"), ("refunds", "head", "Add invoice search and refunds"))


@contextmanager
def sample_change() -> Iterator[Change]:
    """Yields the demo's sample change. Its commit ids are the same on every run."""
    with tempfile.TemporaryDirectory(prefix="wakeline-sample-") as folder:
        repository = Path(folder) / "billing.git"
        try:
            Git.private(repository).run("fast-import", "--quiet", stdin=b"".join(_history()))
        except GitError as error:
            raise ChangeError(f"Cannot make the sample repository: {error}") from None
        with snapshot(repository, base="main", head="refunds") as change:
            yield change


def _history() -> Iterator[bytes]:
    for mark, (branch, folder, message) in enumerate(_COMMITS, start=1):
        yield f"commit refs/heads/{branch}\nmark :{mark}\n".encode()
        yield b"committer Developer <developer@sandbox.invalid> 1700000000 +0000\n"
        yield _data(message.encode())
        if mark > 1:
            yield f"from :{mark - 1}\n".encode()
        for path, content in _files(files(__name__) / folder):
            yield f"M 100644 inline {path}\n".encode() + _data(content)


def _files(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files(entry, f"{prefix}{entry.name}/")
        elif entry.name.endswith(".txt"):
            yield prefix + entry.name.removesuffix(".txt"), entry.read_bytes()


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)
