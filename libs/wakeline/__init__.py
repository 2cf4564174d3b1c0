"""The Wakeline client.

The public Python API is `__all__`, the public modules of `wakeline.adapters`, and the generated `wakeline.*.v1`
modules.
"""

import importlib
from typing import TYPE_CHECKING

from wakeline._errors import (
    Aborted,
    AlreadyExists,
    ConfigurationError,
    DeadlineExceeded,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    WakelineError,
)

if TYPE_CHECKING:
    from wakeline._client import AsyncClient, Client
    from wakeline._comparison.replay_comparison import ReplayComparison
    from wakeline._comparison.run_comparison import RunComparison
    from wakeline._comparison.totals import ReplayTotals
    from wakeline._explanations import FindingExplanation, ModelInput, ModelReply, RunExplanation
    from wakeline._recording.model_call import Attempt, Call
    from wakeline._recording.recorder import Recorder, Snapshot, ToolUse
    from wakeline._run import PermissionNeeded, RunResult, TurnFailed
    from wakeline._session_reads import Context

__all__ = [
    "Aborted",
    "AlreadyExists",
    "AsyncClient",
    "Attempt",
    "Call",
    "Client",
    "ConfigurationError",
    "Context",
    "DeadlineExceeded",
    "FailedPrecondition",
    "FindingExplanation",
    "InvalidArgument",
    "ModelInput",
    "ModelReply",
    "NotFound",
    "PermissionDenied",
    "PermissionNeeded",
    "Recorder",
    "ReplayComparison",
    "ReplayTotals",
    "ResourceExhausted",
    "RunComparison",
    "RunExplanation",
    "RunResult",
    "Snapshot",
    "ToolUse",
    "TurnFailed",
    "Unauthenticated",
    "Unavailable",
    "WakelineError",
]

# These load on first use, so that importing one message module does not import gRPC and every stub.
_LAZY = {
    "AsyncClient": "wakeline._client",
    "Attempt": "wakeline._recording.model_call",
    "Call": "wakeline._recording.model_call",
    "Client": "wakeline._client",
    "Context": "wakeline._session_reads",
    "FindingExplanation": "wakeline._explanations",
    "ModelInput": "wakeline._explanations",
    "ModelReply": "wakeline._explanations",
    "PermissionNeeded": "wakeline._run",
    "Recorder": "wakeline._recording.recorder",
    "ReplayComparison": "wakeline._comparison.replay_comparison",
    "ReplayTotals": "wakeline._comparison.totals",
    "RunComparison": "wakeline._comparison.run_comparison",
    "RunExplanation": "wakeline._explanations",
    "RunResult": "wakeline._run",
    "Snapshot": "wakeline._recording.recorder",
    "ToolUse": "wakeline._recording.recorder",
    "TurnFailed": "wakeline._run",
}


def __getattr__(name: str) -> object:
    if name in _LAZY:
        return getattr(importlib.import_module(_LAZY[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
