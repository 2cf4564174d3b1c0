"""What a platform on this machine depends on. Nothing is started or downloaded."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from wakeline_cli.command_hints import invocation
from wakeline_cli.doctor.findings import Finding
from wakeline_cli.embedded.binaries import CHANNEL, SOURCE_VARIABLE, Source
from wakeline_cli.embedded.postgres import Postgres
from wakeline_cli.embedded.rabbitmq import RabbitMQ, RabbitPorts
from wakeline_cli.errors import CliError
from wakeline_cli.host.health_checks import NotServing, check_postgres, check_rabbitmq
from wakeline_cli.local.home import Home
from wakeline_cli.local.options import Options
from wakeline_cli.local.status import PlatformStatus
from wakeline_cli.views.platform_status import without_credentials

_OLDEST_GIT = (2, 30)
_ENOUGH_BYTES = 2**30
_PROGRAM_SECONDS = 10
_SERVERS = {"postgres": ("PostgreSQL", check_postgres), "rabbitmq": ("RabbitMQ", check_rabbitmq)}


def findings(home: Home, status: PlatformStatus) -> Iterator[Finding]:
    yield _home(home.root)
    yield _git()
    yield _bubblewrap()
    if status.running:
        yield from _running(status)
    else:
        yield from _stopped(home)


def _home(root: Path) -> Finding:
    nearest = next(each for each in (root, *root.parents) if os.path.exists(each))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Finding.failed("home", f"Cannot write to {nearest}.", "Set WAKELINE_HOME to a folder of yours.")
    free = shutil.disk_usage(nearest).free
    detail = f"{root}, with {free / 2**30:,.1f} GiB free"
    if free < _ENOUGH_BYTES:
        return Finding.warning("home", detail, "Free some space: RabbitMQ takes no events while the disk is full.")
    return Finding.ok("home", detail)


def _git() -> Finding:
    mend = f"Install git {'.'.join(map(str, _OLDEST_GIT))} or newer. `demo` and local reviews need it."
    worked, said = _ask("git", "--version")
    if not (worked and (version := re.search(r"(\d+)\.(\d+)", said))):
        return Finding.failed("git", said, mend)
    is_recent = (int(version[1]), int(version[2])) >= _OLDEST_GIT
    return Finding.ok("git", said) if is_recent else Finding.failed("git", f"{said} is too old.", mend)


def _bubblewrap() -> Finding:
    """Being installed is not enough, because a kernel or a container may refuse it its namespaces."""
    worked, said = _ask("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true")
    if worked:
        return Finding.ok("bubblewrap", "It can isolate a process.")
    mend = "Allow unprivileged user namespaces" if shutil.which("bwrap") else "Install bubblewrap, which is for Linux"
    return Finding.warning("bubblewrap", said, f"{mend}. Only profiles that run commands or outside agents need it.")


def _running(status: PlatformStatus) -> Iterator[Finding]:
    yield Finding.ok("platform", f"Running, with the supervisor's pid {status.pid}")
    for name, part in status.parts.items():
        mend = f"It is restarted by itself. To see why it is down: {invocation()} logs {name}"
        if name in _SERVERS:
            yield _server(name, getattr(part, "url", ""), mend if part.pid else "")
        elif not part.healthy:
            yield Finding.failed(name, "It is not ready." if part.pid else "It is not running.", mend)
        elif not getattr(part, "grpc", None):
            # The others are called as a remote platform's are.
            yield Finding.ok(name, without_credentials(getattr(part, "url", "") or getattr(part, "http", "")))


def _stopped(home: Home) -> Iterator[Finding]:
    if survivors := home.records.survivors():
        left = f"Its supervisor has died, and left {', '.join(sorted(survivors))} running."
        yield Finding.failed("platform", left, f"Recover with: {invocation()} up --detach")
    else:
        mend = f"Commands start it when they need it. To check the services too: {invocation()} up --detach"
        yield Finding.warning("platform", "It is not running.", mend)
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
        yield _server(name, url) if url else _programs(name, server.programs_at_hand(options.source), options.source)


def _server(name: str, url: str, mend: str = "") -> Finding:
    title, check = _SERVERS[name]
    try:
        asyncio.run(check(url))
    except NotServing as error:
        mend = mend or f"Start that {title}, or correct or unset WAKELINE_{name.upper()}_URL."
        return Finding.failed(name, f"{without_credentials(url)}: {error}", mend)
    return Finding.ok(name, without_credentials(url))


def _programs(name: str, folder: Path | None, source: Source) -> Finding:
    if folder:
        return Finding.ok(name, f"Its programs are in {folder}")
    title, otherwise = _SERVERS[name][0], f"set WAKELINE_{name.upper()}_URL"
    if source is Source.INSTALLED:
        mend = f"Install it, {otherwise}, or unset {SOURCE_VARIABLE}."
        return Finding.failed(name, f"No usable {title} is installed.", mend)
    mend = f"If this machine cannot reach {CHANNEL}, install {title} or {otherwise}."
    return Finding.warning(name, f"The first start will download {title} from {CHANNEL}.", mend)


def _ask(*command: str) -> tuple[bool, str]:
    """Whether the program succeeded, and what it said."""
    try:
        ran = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_PROGRAM_SECONDS
        )
    except FileNotFoundError:
        return False, f"{command[0]} is not on PATH."
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return not ran.returncode, (ran.stdout + ran.stderr).strip() or f"It exited with {ran.returncode}."
