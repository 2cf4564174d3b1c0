"""How the user can run this program again."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from wakeline._addresses import home


def invocation() -> str:
    """The start of a command that works when pasted into a shell, in any folder, on the same home."""
    program = shlex.join(_program())
    if os.environ.get("WAKELINE_HOME"):
        return f"WAKELINE_HOME={shlex.quote(str(home()))} {program}"
    return program


def command(*arguments: str) -> str:
    """The same with its arguments, which may hold an id that a user chose."""
    return f"{invocation()} {shlex.join(arguments)}"


def _program() -> list[str]:
    for script in (Path(sys.argv[0]), Path(sys.executable).with_name("wakeline")):
        if script.name == "wakeline" and script.is_file():
            on_path = shutil.which("wakeline")
            return ["wakeline" if on_path and script.samefile(on_path) else str(script.absolute())]
    return [sys.executable, "-m", "wakeline_cli"]
