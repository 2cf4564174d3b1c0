"""Applies completed erasures to this replica's workspace disk, which the replica that ran them may not share."""

import asyncio
import fcntl
import hashlib
from collections.abc import Iterable
from pathlib import Path

from wakeline_chassis.database.erasure_tombstones import Tombstone
from wakeline_chassis.identity.erasure_subject import WHOLE_TENANT
from wakeline_runtime.isolation.safe_filesystem import remove_tree
from wakeline_runtime.workspaces.paths import folder_name

# The folder with a marker file for each applied erasure. It cannot collide with a tenant's, whose name has a dot.
_APPLIED = "erasures"


async def apply_erasures(root: Path, tenant: str, finished: Iterable[Tombstone]) -> None:
    """Removes erased folders, once per erasure. Call it before using a folder, or it could delete new files."""
    for tombstone in finished:
        await asyncio.to_thread(_apply_once, root, tenant, tombstone)


def _apply_once(root: Path, tenant: str, tombstone: Tombstone) -> None:
    # Include the finish time, because an erasure that is reapplied after a restore keeps its id.
    name = hashlib.sha256(f"{tenant}\n{tombstone.erasure_id}\n{tombstone.finish_time}".encode()).hexdigest()[:32]
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / _APPLIED).mkdir(exist_ok=True)
    with (root / _APPLIED / name).open("a+b") as marker:
        # On a shared volume, the lock stops one replica from deleting a folder that another has begun to refill.
        fcntl.flock(marker, fcntl.LOCK_EX)
        marker.seek(0)
        if marker.read():
            return
        folder = root / folder_name(tenant)
        # An owner's folder name ends in the same digest as the tombstone's subject.
        is_whole_tenant = tombstone.subject == WHOLE_TENANT
        for erased in [folder] if is_whole_tenant else list(folder.glob(f"owners/*.{tombstone.subject}")):
            remove_tree(erased)
        marker.write(b"applied\n")
