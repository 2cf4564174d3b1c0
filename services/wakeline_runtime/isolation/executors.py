"""Selects the executor that starts an agent's processes, and defines the local executor, which has no isolation."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from wakeline_runtime.config.agents_schema import ExecutorName
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.bubblewrap import Bubblewrap
from wakeline_runtime.isolation.interface import Command, Executor, Process
from wakeline_runtime.isolation.safe_filesystem import remove_tree
from wakeline_runtime.isolation.subprocess import run_under_subreaper, validate_command


@dataclass(frozen=True, slots=True)
class Local:
    """Runs a command as the service's own user, with no isolation."""

    # If False, descendants are found by scanning processes, as on macOS, which has no child subreaper.
    adopts_orphans: bool = True

    @asynccontextmanager
    async def start(self, command: Command) -> AsyncIterator[Process]:
        validate_command(command)
        if not command.workspace.is_dir():
            raise TurnFailed("WORKSPACE_LOST", "The workspace is gone.")
        async with AsyncExitStack() as stack:
            if (home := command.home) is None:
                home = Path(tempfile.mkdtemp(prefix="wakeline-home-"))
                stack.push_async_callback(asyncio.to_thread, remove_tree, home)
            env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(home), "LANG": "C.UTF-8", **command.env}
            yield await stack.enter_async_context(
                run_under_subreaper(command, command.argv, env, adopts=self.adopts_orphans)
            )


def choose_executor(name: ExecutorName, *, allow_local: bool) -> Executor:
    """Returns the named executor or raises `TurnFailed`. It never falls back to one with weaker isolation."""
    if name == "local":
        if not allow_local:
            raise TurnFailed(
                "LOCAL_PROCESSES_NOT_ALLOWED",
                "The local executor isolates nothing, so it runs no process unless WAKELINE_ALLOW_LOCAL_PROCESSES "
                "is true.",
            )
        return Local()
    if (program := shutil.which("bwrap")) is None:
        raise TurnFailed(
            "EXECUTOR_UNAVAILABLE", "The bubblewrap executor needs Linux, and bwrap on the runtime's PATH."
        )
    return Bubblewrap(program)
