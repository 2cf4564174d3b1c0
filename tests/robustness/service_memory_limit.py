"""Runs a service under a memory cap, as a pod's limit would."""

import resource
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

MIB = 2**20
# The cap also counts threads' stacks and buffers that are reserved and never touched.
_UNTOUCHED = 512 * MIB


@contextmanager
def capped(pid, mib):
    """Asserts that a process grows by at most `mib`. A kernel limit above that protects the machine from a leak."""
    if not psutil.LINUX:
        pytest.skip("Only Linux can cap another process's memory.")
    process, limits = psutil.Process(pid), resource.prlimit(pid, resource.RLIMIT_DATA)
    resource.prlimit(pid, resource.RLIMIT_DATA, (_status(pid, "VmData") + mib * MIB + _UNTOUCHED, limits[1]))
    # Resets the process's peak memory.
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = _status(pid, "VmRSS")
    try:
        yield
        assert process.is_running(), "the service died"
        grown = (_status(pid, "VmHWM") - before) // MIB
        print(f"The service grew by {grown} MiB, of {mib}.")  # noqa: T201
        assert grown <= mib
    finally:
        if process.is_running():
            resource.prlimit(pid, resource.RLIMIT_DATA, limits)


def _status(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{name}:"))
