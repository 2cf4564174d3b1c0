"""Builds the `wakeline` commands that messages suggest, so that they work when pasted into a shell."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from wakeline._addresses import home


def invocation() -> str:
    """Returns the command prefix that runs this program from any folder, with the same WAKELINE_HOME."""
    program = shlex.join(_program())
    if os.environ.get("WAKELINE_HOME"):
        return f"WAKELINE_HOME={shlex.quote(str(home()))} {program}"
    return program


def command(*arguments: str) -> str:
    """Returns a whole `wakeline` command with its arguments shell-quoted."""
    return f"{invocation()} {shlex.join(arguments)}"


def _program() -> list[str]:
    for script in (Path(sys.argv[0]), Path(sys.executable).with_name("wakeline")):
        if script.name == "wakeline" and script.is_file():
            on_path = shutil.which("wakeline")
            return ["wakeline" if on_path and script.samefile(on_path) else str(script.absolute())]
    return [sys.executable, "-m", "wakeline_cli"]
