import functools
import os
import shutil
import subprocess

import psutil
import pytest

from wakeline_runtime.isolation.executors import choose_executor


@functools.cache
def why_no_bubblewrap():
    if not shutil.which("bwrap"):
        return "bwrap is not installed"
    tried = [
        "bwrap",
        "--unshare-all",
        "--unshare-user",
        "--disable-userns",
        "--ro-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "true",
    ]
    return subprocess.run(tried, capture_output=True, text=True, check=False).stderr


def bubblewrap_or_skip():
    if reason := why_no_bubblewrap():
        pytest.skip(reason)
    return choose_executor("bubblewrap", allow_local=False)


def working_in(folder):
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(folder) and p.pid != os.getpid()]
