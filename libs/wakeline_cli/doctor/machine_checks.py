"""Doctor checks of this machine: disk, git, bubblewrap and the local servers. They start and download nothing."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from wakeline_cli.command_hints import invocation
from wakeline_cli.doctor.check_result import Finding
from wakeline_cli.embedded.binaries import CHANNEL, SOURCE_VARIABLE, Source
from wakeline_cli.embedded.postgres import Postgres
from wakeline_cli.embedded.rabbitmq import RabbitMQ, RabbitPorts
from wakeline_cli.errors import CliError
from wakeline_cli.host.health_checks import Unhealthy, check_postgres, check_rabbitmq
from wakeline_cli.local.home import Home
from wakeline_cli.local.options import Options
from wakeline_cli.local.status import PlatformStatus
from wakeline_cli.url_variables import without_credentials

_OLDEST_GIT = (2, 30)
_ENOUGH_BYTES = 2**30
_PROGRAM_SECONDS = 10
_SERVERS = {"postgres": ("PostgreSQL", check_postgres), "rabbitmq": ("RabbitMQ", check_rabbitmq)}


def findings(home: Home, status: PlatformStatus) -> Iterator[Finding]:
    yield _check_home(home.root)
    yield _check_git()
    yield _check_bubblewrap()
    if status.running:
        yield from _check_running(status)
    else:
        yield from _check_stopped(home)


def _check_home(root: Path) -> Finding:
    nearest = next(each for each in (root, *root.parents) if os.path.exists(each))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Finding.failed("home", f"Cannot write to {nearest}.", "Set WAKELINE_HOME to a folder of yours.")
    free = shutil.disk_usage(nearest).free
    detail = f"{root}, with {free / 2**30:,.1f} GiB free"
    if free < _ENOUGH_BYTES:
        return Finding.warning("home", detail, "Free some space: RabbitMQ takes no events while the disk is full.")
    return Finding.ok("home", detail)


def _check_git() -> Finding:
    fix = f"Install git {'.'.join(map(str, _OLDEST_GIT))} or newer. `demo` and local reviews need it."
    succeeded, text = _run_program("git", "--version")
    if not (succeeded and (version := re.search(r"(\d+)\.(\d+)", text))):
        return Finding.failed("git", text, fix)
    is_recent = (int(version[1]), int(version[2])) >= _OLDEST_GIT
    return Finding.ok("git", text) if is_recent else Finding.failed("git", f"{text} is too old.", fix)


def _check_bubblewrap() -> Finding:
    """Runs bubblewrap, because a kernel or a container may deny namespaces to an installed copy."""
    succeeded, text = _run_program("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true")
    if succeeded:
        return Finding.ok("bubblewrap", "bubblewrap can isolate a process.")
    fix = "Allow unprivileged user namespaces" if shutil.which("bwrap") else "Install bubblewrap, which is for Linux"
    return Finding.warning("bubblewrap", text, f"{fix}. Only profiles that run commands or outside agents need it.")


def _check_running(status: PlatformStatus) -> Iterator[Finding]:
    yield Finding.ok("platform", f"Running, with the supervisor's pid {status.pid}")
    for name, part in status.parts.items():
        fix = f"The supervisor restarts it. To see why it is down: {invocation()} logs {name}"
        if name in _SERVERS:
            yield _check_server(name, getattr(part, "url", ""), fix if part.pid else "")
        elif not part.healthy:
            yield Finding.failed(name, "It is not ready." if part.pid else "It is not running.", fix)
        elif not getattr(part, "grpc", None):
            # gRPC services are checked through their APIs, in service_checks.
            yield Finding.ok(name, without_credentials(getattr(part, "url", "") or getattr(part, "http", "")))


def _check_stopped(home: Home) -> Iterator[Finding]:
    if orphans := home.records.live_processes():
        left = f"Its supervisor has died, and left {', '.join(sorted(orphans))} running."
        yield Finding.failed("platform", left, f"Recover with: {invocation()} up --detach")
    else:
        fix = f"Commands start it when they need it. To check the services too: {invocation()} up --detach"
        yield Finding.warning("platform", "It is not running.", fix)
    try:
        options = Options.read(sandbox=False, model=None)
        servers: dict[str, tuple[str | None, Postgres | RabbitMQ]] = {
            "postgres": (options.postgres_url, Postgres(home.servers / "postgres", home.records, port=0, password="")),
            "rabbitmq": (
                options.rabbitmq_url,
                RabbitMQ(home.servers / "rabbitmq", home.records, ports=RabbitPorts(0, 0, 0, 0), password=""),
            ),
        }
    except CliError as error:
        yield Finding.failed("settings", "The platform would not start.", error.message)
        return
    for name, (url, server) in servers.items():
        yield (
            _check_server(name, url)
            if url
            else _check_binaries(name, server.find_binaries(options.source), options.source)
        )


def _check_server(name: str, url: str, fix: str = "") -> Finding:
    title, check = _SERVERS[name]
    try:
        asyncio.run(check(url))
    except Unhealthy as error:
        fix = fix or f"Start that {title}, or correct or unset WAKELINE_{name.upper()}_URL."
        return Finding.failed(name, f"{without_credentials(url)}: {error}", fix)
    return Finding.ok(name, without_credentials(url))


def _check_binaries(name: str, folder: Path | None, source: Source) -> Finding:
    if folder:
        return Finding.ok(name, f"Its programs are in {folder}")
    title, otherwise = _SERVERS[name][0], f"set WAKELINE_{name.upper()}_URL"
    if source is Source.INSTALLED:
        fix = f"Install it, {otherwise}, or unset {SOURCE_VARIABLE}."
        return Finding.failed(name, f"No usable {title} is installed.", fix)
    fix = f"If this machine cannot reach {CHANNEL}, install {title} or {otherwise}."
    return Finding.warning(name, f"The first start will download {title} from {CHANNEL}.", fix)


def _run_program(*command: str) -> tuple[bool, str]:
    """Runs a program, and returns whether it succeeded and its output."""
    try:
        ran = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_PROGRAM_SECONDS
        )
    except FileNotFoundError:
        return False, f"{command[0]} is not on PATH."
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return not ran.returncode, (ran.stdout + ran.stderr).strip() or f"It exited with {ran.returncode}."
