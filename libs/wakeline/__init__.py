"""The Wakeline client. `__all__` and the generated `wakeline.*.v1` modules are the public Python API."""

from typing import TYPE_CHECKING

from wakeline.context import Context
from wakeline.errors import (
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
    from wakeline.client import AsyncClient, Client
    from wakeline.recorder import Recorder

__all__ = [
    "Aborted",
    "AlreadyExists",
    "AsyncClient",
    "Client",
    "ConfigurationError",
    "Context",
    "DeadlineExceeded",
    "FailedPrecondition",
    "InvalidArgument",
    "NotFound",
    "PermissionDenied",
    "Recorder",
    "ResourceExhausted",
    "Unauthenticated",
    "Unavailable",
    "WakelineError",
]


def __getattr__(name: str) -> object:
    # Importing one message module imports this package, and must not bring gRPC and every stub with it.
    if name in ("AsyncClient", "Client"):
        from wakeline import client

        return getattr(client, name)
    if name == "Recorder":
        from wakeline.recorder import Recorder

        return Recorder
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
