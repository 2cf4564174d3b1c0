"""Where a platform on this machine tells its clients how to reach it."""

import os
from pathlib import Path

import platformdirs

ADDRESSES_FILE = "addresses.json"
OPERATOR_TOKEN_FILE = "operator.token"  # noqa: S105
LOCAL_TENANT = "local"
LOCAL_USER = "operator"


def home() -> Path:
    chosen = os.environ.get("WAKELINE_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("wakeline")
