"""Where clients find the services: their names, their address variables, and the files of a local platform."""

import os
import sys
from pathlib import Path

SESSION_HISTORY = "session-history"
TRAJECTORY = "trajectory"
GITHUB_PUBLISHER = "github-publisher"
RUNTIME = "runtime"
SERVICE_NAMES = (SESSION_HISTORY, TRAJECTORY, GITHUB_PUBLISHER, RUNTIME)

# `wakeline up` writes these two files into the home folder.
ADDRESSES_FILE = "addresses.json"
OPERATOR_TOKEN_FILE = "operator.token"  # noqa: S105


def address_variable(service: str) -> str:
    """Returns the name of the environment variable that holds a service's gRPC address."""
    return f"WAKELINE_{service.replace('-', '_').upper()}_ADDRESS"


def home() -> Path:
    """Returns the local platform's folder: `WAKELINE_HOME`, or `wakeline` in the user's data folder."""
    if chosen := os.environ.get("WAKELINE_HOME"):
        return Path(chosen).expanduser().absolute()
    # The same folder that platformdirs chooses, which the client must not depend on.
    data = Path(os.environ.get("XDG_DATA_HOME", "").strip())
    if not data.is_absolute():
        data = Path.home() / ("Library/Application Support" if sys.platform == "darwin" else ".local/share")
    return data / "wakeline"
