"""Applies each erasure once to this replica's disk, which the replica that was asked may not share."""

import asyncio
import fcntl
import hashlib
from collections.abc import Iterable
from pathlib import Path

from wakeline_chassis.database.tombstones import Tombstone
from wakeline_chassis.identity.erasure_subject import WHOLE_TENANT
from wakeline_runtime.isolation.safe_filesystem import remove_tree
from wakeline_runtime.workspaces.paths import folder_name

# Holds a file for each erasure that this disk has had. No tenant's folder has a name without a dot.
_APPLIED = "erasures"


async def apply_erasures(root: Path, tenant: str, finished: Iterable[Tombstone]) -> None:
    """It must precede any use of a folder, so that what a returning user makes is never taken for the old."""
    for tombstone in finished:
        await asyncio.to_thread(_apply_once, root, tenant, tombstone)


def _apply_once(root: Path, tenant: str, tombstone: Tombstone) -> None:
    # With the time, because an erasure that is applied again after a restore keeps its id.
    name = hashlib.sha256(f"{tenant}\n{tombstone.erasure_id}\n{tombstone.finish_time}".encode()).hexdigest()[:32]
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / _APPLIED).mkdir(exist_ok=True)
    with (root / _APPLIED / name).open("a+b") as note:
        # On a shared volume, one replica must not still be removing when another has begun to fill.
        fcntl.flock(note, fcntl.LOCK_EX)
        note.seek(0)
        if note.read():
            return
        folder = root / folder_name(tenant)
        # A folder's name ends in the same digest as a subject.
        whole = tombstone.subject == WHOLE_TENANT
        for erased in [folder] if whole else list(folder.glob(f"owners/*.{tombstone.subject}")):
            remove_tree(erased)
        note.write(b"applied\n")
