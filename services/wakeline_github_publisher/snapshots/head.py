"""The commit under review: the true list of its files, and the snapshot that holds their text."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wakeline_github_publisher.entities.git_tree import Tree, blob_id
from wakeline_github_publisher.entities.source_text import SourceText
from wakeline_github_publisher.snapshots.snapshot import Snapshot


class Head(NamedTuple):
    """The snapshot comes from GitHub's archive, which a pull request can make lack or alter files. The tree cannot."""

    tree: Tree
    snapshot: Snapshot | None = None

    def holds(self, path: str) -> bool:
        """Returns whether the snapshot has this file exactly as it was committed."""
        true, archived = self.tree.entries.get(path), self.snapshot.entries.get(path) if self.snapshot else None
        return bool(true and archived and true.object_id == archived.object_id)

    def read(self, path: str) -> SourceText | None:
        """Returns a text file as it was committed, or None if the snapshot cannot give that."""
        source = self.snapshot.read(path) if self.snapshot and path in self.tree.entries else None
        if source is None or self.holds(path):
            return source
        # The attribute `eol=crlf` converts line endings in the archive.
        text = source.text.replace("\r\n", "\n")
        return SourceText(text) if blob_id(text.encode()) == self.tree.entries[path].object_id else None

    def unarchived(self, paths: Iterable[str]) -> Iterator[str]:
        """Yields those of these files that `export-ignore` keeps out of the archive."""
        archived = self.snapshot.entries if self.snapshot else {}
        return (path for path in paths if path not in archived and self.tree.entries[path].is_plain_file)
