"""Formats the results, and describes the machine that gave them."""

import os
import platform

import psutil

from tests.bench.measurements import brief
from tests.support.sql import sql


def line(result):
    text = f"{result.name:<22} {result.ours}"
    if result.beside:
        text += f", {result.beside.of} {result.beside}: {brief(result.ratio)} times"
    if result.is_met is not None:
        text += f", {target(result.at_least, result.at_most)}: {'met' if result.is_met else 'MISSED'}"
    return text


def target(at_least, at_most):
    return f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"


def machine(servers):
    ((postgres,),) = sql(servers.postgres_url, "SHOW server_version")
    return {
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "postgres": postgres,
    }
