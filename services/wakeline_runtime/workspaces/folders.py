"""The folders under the workspace root.

    TENANT/id
    TENANT/owners/OWNER/files/PATH
    TENANT/owners/OWNER/homes/PROFILE
    TENANT/executions/EXECUTION/{id,workspace,home}
    erasures/

An agent can change only what lies in `files`, a home or a `workspace`. Only in `files` can one agent's folder hold
another's, so only there can a link be planted on the way to one.
"""

import asyncio
import errno
import os
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.safe_filesystem import closing, descend, open_folder, remove_tree
from wakeline_runtime.shield import run_to_completion
from wakeline_runtime.workspaces.paths import check_path, folder_name

# A folder's name cannot hold a whole id, so this file does.
_ID = "id"


@dataclass(frozen=True, slots=True)
class Workspaces:
    """No part of a path that it returns is a link."""

    root: Path

    async def owned(self, tenant: str, owner: str, path: str, *, create: bool) -> Path:
        names = ("owners", folder_name(owner), "files", *PurePosixPath(check_path(path)).parts)
        return await _prepare(lambda: self._reach(tenant, names, create=create))

    async def home(self, tenant: str, owner: str, profile: str) -> Path:
        names = ("owners", folder_name(owner), "homes", folder_name(profile))
        return await _prepare(lambda: self._reach(tenant, names, create=True))

    async def private(
        self, tenant: str, execution_id: str, *, create: bool, fill: Callable[[Path], Awaitable[None]] | None = None
    ) -> Path:
        """It is filled under another name, so that a crash leaves no half checkout to be taken for a whole one."""
        names = ("executions", folder_name(execution_id), "workspace")
        try:
            return await _prepare(lambda: self._reach(tenant, names, create=False))
        except TurnFailed:
            if not create:
                raise
        draft = await _prepare(lambda: self._in_execution(tenant, execution_id, f"filling-{uuid.uuid4().hex}"))
        try:
            if fill:
                await fill(draft)
            return await _prepare(lambda: _publish(draft, draft.with_name("workspace")))
        finally:
            await run_to_completion(asyncio.to_thread(remove_tree, draft))

    async def private_home(self, tenant: str, execution_id: str) -> Path:
        return await _prepare(lambda: self._in_execution(tenant, execution_id, "home"))

    async def tenants(self) -> list[str]:
        """Those that have anything on this disk."""
        return await asyncio.to_thread(lambda: [tenant for tenant, _ in _labelled(self.root)])

    async def private_executions(self) -> Mapping[str, Sequence[str]]:
        """By tenant, those that have anything on this disk."""

        def find() -> dict[str, list[str]]:
            return {
                tenant: executions
                for tenant, folder in _labelled(self.root)
                if (executions := [execution for execution, _ in _labelled(folder / "executions")])
            }

        return await asyncio.to_thread(find)

    async def remove_private(self, tenant: str, execution_id: str) -> None:
        await asyncio.to_thread(_remove, self.root / folder_name(tenant) / "executions" / folder_name(execution_id))

    async def remove_owner(self, tenant: str, owner: str) -> None:
        """Their lasting folders and homes. An execution's own go with `remove_private`."""
        await asyncio.to_thread(remove_tree, self.root / folder_name(tenant) / "owners" / folder_name(owner))

    async def remove_tenant(self, tenant: str) -> None:
        await asyncio.to_thread(_remove, self.root / folder_name(tenant))

    def _reach(self, tenant: str, names: tuple[str, ...], *, create: bool) -> Path:
        folder = Path(os.path.realpath(self.root)) / folder_name(tenant)
        if create:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            _label(folder, tenant)
        with closing(open_folder(folder)) as top:
            os.close(descend(top, names, create=create))
        return folder.joinpath(*names)

    def _in_execution(self, tenant: str, execution_id: str, name: str) -> Path:
        folder = self._reach(tenant, ("executions", folder_name(execution_id)), create=True)
        _label(folder, execution_id)
        (folder / name).mkdir(exist_ok=True)
        return folder / name


async def _prepare(work: Callable[[], Path]) -> Path:
    try:
        return await run_to_completion(asyncio.to_thread(work))
    except FileNotFoundError:
        message = "The workspace is not on this replica. It was removed, or replicas do not share their workspace root."
        raise TurnFailed("WORKSPACE_LOST", message) from None
    except OSError as error:
        if error.errno in (errno.ENOTDIR, errno.ELOOP):
            message = "A part of the workspace's path is a file or a symbolic link."
        else:
            message = f"The workspace cannot be prepared under WAKELINE_WORKSPACE_ROOT: {error.strerror}."
        raise TurnFailed("WORKSPACE_UNAVAILABLE", message) from None


def _publish(draft: Path, workspace: Path) -> Path:
    """If another replica was first, its folder stands."""
    try:
        if not workspace.exists():
            draft.rename(workspace)
    except OSError:
        if not workspace.exists():
            raise
    return workspace


def _label(folder: Path, identifier: str) -> None:
    if not (folder / _ID).exists():
        draft = folder / f"{_ID}-{uuid.uuid4().hex}"
        draft.write_bytes(identifier.encode())
        draft.replace(folder / _ID)


def _labelled(parent: Path) -> Iterator[tuple[str, Path]]:
    for folder in _inside(parent):
        # A volume holds other things too, such as `lost+found`.
        with suppress(OSError, UnicodeDecodeError):
            if folder_name(identifier := (folder / _ID).read_bytes().decode()) == folder.name:
                yield identifier, folder


def _inside(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except FileNotFoundError:
        return []


def _remove(folder: Path) -> None:
    """The id goes last, so that a removal which is cut short is found again."""
    for path in _inside(folder):
        if path.name != _ID:
            remove_tree(path)
    remove_tree(folder)
