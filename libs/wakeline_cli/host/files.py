"""Private files, which a reader sees whole or not at all."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wakeline_cli.host.server_account import CURRENT_USER, Account


def make_private_folder(path: Path, owner: Account = CURRENT_USER) -> Path:
    """A folder that exists keeps its permissions: it may be the user's own."""
    if not path.is_dir():
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    owner.chown(path)
    return path


def make_public_folder(path: Path) -> Path:
    """A folder of Wakeline's that another user must pass through, whatever the umask."""
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o755)
    return path


def write_private(path: Path, text: str, owner: Account = CURRENT_USER) -> None:
    with _draft(path, text) as draft:
        owner.chown(draft)
        draft.replace(path)


def write_once(path: Path, generate: Callable[[], str]) -> str:
    """Returns the file's text, generated if need be. Of two writers at once, both get the first one's."""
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
