"""The files of a git commit, and the hashes by which git identifies them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

FILE, EXECUTABLE, LINK, SUBMODULE, FOLDER = "100644", "100755", "120000", "160000", "040000"


class Entry(NamedTuple):
    mode: str
    object_id: str

    @property
    def is_plain_file(self) -> bool:
        return self.mode.startswith("100")


class Tree(NamedTuple):
    # Keyed by path.
    entries: Mapping[str, Entry]
    truncated: bool = False


def object_id(kind: str, size: int, content: Iterable[bytes]) -> str:
    digest = hashlib.sha1(f"{kind} {size}\0".encode(), usedforsecurity=False)
    for chunk in content:
        digest.update(chunk)
    return digest.hexdigest()


def blob_id(content: bytes) -> str:
    return object_id("blob", len(content), [content])


def tree_id(files: Mapping[str, Entry]) -> str:
    """Returns the id of the tree that holds exactly these files. Equal ids prove that no file is missing or altered."""
    folders = defaultdict[str, list[tuple[str, Entry]]](list, {"": []})
    for path, entry in files.items():
        folder, _, name = path.rpartition("/")
        folders[folder].append((name, entry))
    for folder in list(folders):
        while (folder := folder.rpartition("/")[0]) not in folders:
            folders[folder] = []
    # A folder's path is longer than its parent's, so each is hashed before its parent, and the root last.
    for folder in sorted(folders, key=len, reverse=True):
        content = b"".join(_row(*each) for each in sorted(folders[folder], key=_git_order))
        hashed = object_id("tree", len(content), [content])
        parent, _, name = folder.rpartition("/")
        folders[parent].append((name, Entry(FOLDER, hashed)))
    return hashed


def _git_order(named: tuple[str, Entry]) -> str:
    return named[0] + "/" * (named[1].mode == FOLDER)


def _row(name: str, entry: Entry) -> bytes:
    return f"{entry.mode.lstrip('0')} {name}\0".encode() + bytes.fromhex(entry.object_id)
