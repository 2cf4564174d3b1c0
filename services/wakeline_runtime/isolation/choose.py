"""The executor that was asked for, or a failure. Never another, which might protect less."""

import shutil

from wakeline_runtime.config.profiles import ExecutorName
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.bubblewrap import Bubblewrap
from wakeline_runtime.isolation.executors import Local
from wakeline_runtime.isolation.process import Executor


def executor(name: ExecutorName, *, allow_local: bool) -> Executor:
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
