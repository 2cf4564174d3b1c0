"""What a snapshot gives."""

from dataclasses import dataclass
from pathlib import Path


class ChangeError(Exception):
    """There is no change to review. The message is one line, fit to show as it is."""


@dataclass(frozen=True)
class Change:
    """Two commits, ready to become a pull request."""

    repository: str
    """A name that GitHub would accept, without an owner."""
    title: str
    base_ref: str
    head_ref: str
    base_sha: str
    head_sha: str
    changed_files: int
    pack: Path
    """The two commits with their files and without their history. It is removed when the snapshot closes."""
    left_out: tuple[str, ...] = ()
    """The paths whose uncommitted content is not in the head, because it looks like credentials."""
