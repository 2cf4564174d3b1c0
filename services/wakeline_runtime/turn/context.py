"""The objects that an agent is given for one turn."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wakeline_runtime.config.agents_file import Secrets
from wakeline_runtime.config.agents_schema import ExecutorName, McpServer, Profile
from wakeline_runtime.isolation.executors import choose_executor
from wakeline_runtime.isolation.interface import Command, Process
from wakeline_runtime.tools.publisher_client import PublisherTools
from wakeline_runtime.tools.toolbox import Toolbox
from wakeline_runtime.turn.state import TurnState
from wakeline_runtime.turn.store import TurnStore
from wakeline_runtime.turn.transcript_writer import TranscriptWriter


@dataclass(frozen=True, slots=True)
class ProcessLauncher:
    """Starts a turn's processes in its workspace, under the profile's executor and limits."""

    workspace: Path
    executor: ExecutorName
    allows_local: bool
    profile: Profile
    secrets: Secrets

    def start(
        self, argv: Sequence[str], program: Profile | McpServer, **options: Any
    ) -> AbstractAsyncContextManager[Process]:
        """Starts a process with the environment of `program`. `options` are further fields of `Command`."""
        command = Command(argv, self.workspace, self.profile.confinement, self.secrets.environment(program), **options)
        return choose_executor(self.executor, allow_local=self.allows_local).start(command)


@dataclass(frozen=True, slots=True)
class TurnContext:
    state: TurnState
    store: TurnStore
    transcript: TranscriptWriter
    profile: Profile
    toolbox: Toolbox
    # None if the turn has no task.
    publisher: PublisherTools | None
    # None if the execution has no workspace.
    launcher: ProcessLauncher | None
    # Another replica started the turn, and this one resumes it after failover.
    is_taken_over: bool
    # Set on a stop or a timeout. The built-in agent is then cancelled at once, and an ACP agent after a grace period.
    interrupted: asyncio.Event
