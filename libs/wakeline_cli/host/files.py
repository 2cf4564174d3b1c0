"""Writes private files atomically, and creates folders with the right permissions."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wakeline_cli.host.server_os_user import CURRENT_USER, Account


def make_private_folder(path: Path, owner: Account = CURRENT_USER) -> Path:
    """Creates a folder that only its owner can enter. An existing folder keeps its permissions."""
    if not path.is_dir():
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    owner.chown(path)
    return path


def make_public_folder(path: Path) -> Path:
    """Creates a folder that other users can enter, whatever the umask."""
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o755)
    return path


def write_private(path: Path, text: str, owner: Account = CURRENT_USER) -> None:
    with _draft(path, text) as draft:
        owner.chown(draft)
        draft.replace(path)


def write_once(path: Path, generate: Callable[[], str]) -> str:
    """Returns a file's text, generating it first if it is missing. With concurrent writers, the first wins."""
    if not path.exists():
        with _draft(path, generate(), durable=True) as draft, suppress(FileExistsError):
            os.link(draft, path)
    return path.read_text(encoding="utf-8")


@contextmanager
def _draft(path: Path, text: str, *, durable: bool = False) -> Iterator[Path]:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            if durable:
                file.flush()
                os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
