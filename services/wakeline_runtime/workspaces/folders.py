"""Manages the folders under the workspace root, which has this layout:

    TENANT/id
    TENANT/owners/OWNER/files/PATH
    TENANT/owners/OWNER/homes/PROFILE
    TENANT/executions/EXECUTION/{id,workspace,home}
    erasures/

An agent can write only inside `files`, a home or a `workspace`. Workspaces can be nested only in `files`, so only there
can one agent plant a symlink on the path to another's workspace.
"""

import asyncio
import errno
import os
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from wakeline_runtime.cancellation_shield import run_to_completion
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.safe_filesystem import closing, descend, open_folder, remove_tree
from wakeline_runtime.workspaces.paths import check_path, folder_name

# The name of the file that stores a folder's full id, which the folder's name cannot hold.
_ID = "id"


@dataclass(frozen=True, slots=True)
class Workspaces:
    """Creates, finds and removes workspace folders. No component of a returned path is a symlink."""

    root: Path

    async def owned(self, tenant: str, owner: str, path: str, *, create: bool) -> Path:
        names = ("owners", folder_name(owner), "files", *PurePosixPath(check_path(path)).parts)
        return await _prepare(lambda: self._open_path(tenant, names, create=create))

    async def home(self, tenant: str, owner: str, profile: str) -> Path:
        names = ("owners", folder_name(owner), "homes", folder_name(profile))
        return await _prepare(lambda: self._open_path(tenant, names, create=True))

    async def private(
        self, tenant: str, execution_id: str, *, create: bool, fill: Callable[[Path], Awaitable[None]] | None = None
    ) -> Path:
        """Returns an execution's private workspace. A new one is filled under a temporary name, then renamed."""
        names = ("executions", folder_name(execution_id), "workspace")
        try:
            return await _prepare(lambda: self._open_path(tenant, names, create=False))
        except TurnFailed:
            if not create:
                raise
        temporary = await _prepare(lambda: self._in_execution(tenant, execution_id, f"filling-{uuid.uuid4().hex}"))
        try:
            if fill:
                await fill(temporary)
            return await _prepare(lambda: _rename_into_place(temporary, temporary.with_name("workspace")))
        finally:
            await run_to_completion(asyncio.to_thread(remove_tree, temporary))

    async def private_home(self, tenant: str, execution_id: str) -> Path:
        return await _prepare(lambda: self._in_execution(tenant, execution_id, "home"))

    async def tenants(self) -> list[str]:
        """Returns the tenants that have data on this disk."""
        return await asyncio.to_thread(lambda: [tenant for tenant, _ in _folders_with_ids(self.root)])

    async def private_executions(self) -> Mapping[str, Sequence[str]]:
        """Returns the ids of the executions that have a folder on this disk, grouped by tenant."""

        def find() -> dict[str, list[str]]:
            return {
                tenant: executions
                for tenant, folder in _folders_with_ids(self.root)
                if (executions := [execution for execution, _ in _folders_with_ids(folder / "executions")])
            }

        return await asyncio.to_thread(find)

    async def remove_private(self, tenant: str, execution_id: str) -> None:
        await asyncio.to_thread(_remove, self.root / folder_name(tenant) / "executions" / folder_name(execution_id))

    async def remove_owner(self, tenant: str, owner: str) -> None:
        """Removes a user's persistent workspaces and home folders. `remove_private` removes an execution's folders."""
        await asyncio.to_thread(remove_tree, self.root / folder_name(tenant) / "owners" / folder_name(owner))

    async def remove_tenant(self, tenant: str) -> None:
        await asyncio.to_thread(_remove, self.root / folder_name(tenant))

    def _open_path(self, tenant: str, names: tuple[str, ...], *, create: bool) -> Path:
        folder = Path(os.path.realpath(self.root)) / folder_name(tenant)
        if create:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            _write_id(folder, tenant)
        with closing(open_folder(folder)) as top:
            os.close(descend(top, names, create=create))
        return folder.joinpath(*names)

    def _in_execution(self, tenant: str, execution_id: str, name: str) -> Path:
        folder = self._open_path(tenant, ("executions", folder_name(execution_id)), create=True)
        _write_id(folder, execution_id)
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


def _rename_into_place(temporary: Path, workspace: Path) -> Path:
    """Renames a filled temporary folder to the workspace path, unless another replica created the workspace first."""
    try:
        if not workspace.exists():
            temporary.rename(workspace)
    except OSError:
        if not workspace.exists():
            raise
    return workspace


def _write_id(folder: Path, identifier: str) -> None:
    if not (folder / _ID).exists():
        temporary = folder / f"{_ID}-{uuid.uuid4().hex}"
        temporary.write_bytes(identifier.encode())
        temporary.replace(folder / _ID)


def _folders_with_ids(parent: Path) -> Iterator[tuple[str, Path]]:
    for folder in _children(parent):
        # A volume holds other things too, such as `lost+found`.
        with suppress(OSError, UnicodeDecodeError):
            if folder_name(identifier := (folder / _ID).read_bytes().decode()) == folder.name:
                yield identifier, folder


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except FileNotFoundError:
        return []


def _remove(folder: Path) -> None:
    """Removes a folder, deleting its id file last so that an interrupted removal is found and retried."""
    for path in _children(folder):
        if path.name != _ID:
            remove_tree(path)
    remove_tree(folder)
