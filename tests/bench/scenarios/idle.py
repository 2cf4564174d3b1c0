"""Measures a local platform's restart time, and the resources that it uses when idle after a review."""

import time
from contextlib import suppress

import psutil

from tests.bench.measurements import Figure, Result
from tests.support.local_platform import Platform

STARTS = 3
WINDOWS, WINDOW_SECONDS = 3, 10
SETTLING_SECONDS = 5


def measure(stage):
    platform = stage.enter_context(Platform(stage.folder / "idle"))
    first, *warm = (_start(platform) for _ in range(1 + STARTS))
    status = platform.status()
    parts = {name: part.pid for name, part in status.parts.items()} | {"supervisor": status.pid}
    details = {"first_start_seconds": first, "cpu_seconds": _each(parts, _cpu_seconds)}
    yield Result("warm start", Figure("Wakeline", "s", warm), details=details)

    # Whatever is loaded or connected only on first use is then counted too.
    platform.cli("demo", check=True)
    time.sleep(SETTLING_SECONDS)
    readings = [_each(parts, _cpu_seconds)]
    for _ in range(WINDOWS):
        time.sleep(WINDOW_SECONDS)
        readings.append(_each(parts, _cpu_seconds))
    memory = _each(parts, _mebibytes)
    for name in parts:
        # The clock ticks too coarsely for one part in one window.
        share = (readings[-1][name] - readings[0][name]) / (WINDOWS * WINDOW_SECONDS) * 100
        yield Result(f"idle CPU, {name}", Figure(name, "% of a core", [share]))
    # The sandbox is no part of a platform that works on GitHub.
    totals = [sum(reading.values()) - reading["sandbox"] for reading in readings]
    shares = [(totals[window + 1] - totals[window]) / WINDOW_SECONDS * 100 for window in range(WINDOWS)]
    yield Result("idle CPU", Figure("Wakeline", "% of a core", shares))
    for name in parts:
        yield Result(f"idle memory, {name}", Figure(name, "MiB", [memory[name]]))
    yield Result("idle memory", Figure("Wakeline", "MiB", [sum(memory.values()) - memory["sandbox"]]))


def _start(platform):
    platform.cli("down")
    began = time.perf_counter()
    platform.cli("up", "--detach", "--sandbox", check=True)
    return time.perf_counter() - began


def _each(parts, read):
    """A part's descendants count as the part. The supervisor's are the other parts."""
    sums = dict.fromkeys(parts, 0)
    for name, pid in parts.items():
        root = psutil.Process(pid)
        for process in [root, *(() if name == "supervisor" else root.children(recursive=True))]:
            with suppress(psutil.NoSuchProcess):
                sums[name] += read(process)
    return sums


def _cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def _mebibytes(process):
    """Returns a process's memory in MiB. Shared pages are divided among their processes, where the system can tell."""
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.rss) / 2**20
