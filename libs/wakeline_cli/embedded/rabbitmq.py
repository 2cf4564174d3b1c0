"""Configures and runs the local platform's RabbitMQ server.

It is booted with `erl` directly. RabbitMQ's own scripts fail on a path with a space, read the system's
configuration, and on Debian switch user.
"""

import asyncio
import base64
import hashlib
import json
import re
import secrets
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeline_cli.embedded.binaries import Package, Progress, Source, download, downloaded, folders_containing
from wakeline_cli.host.child_process import ChildProcess, Probe, ProcessRecords, Program
from wakeline_cli.host.files import make_private_folder, write_private
from wakeline_cli.host.health_checks import check_port, check_rabbitmq, probe
from wakeline_cli.host.ports import LOOPBACK
from wakeline_cli.host.server_os_user import Account

Series = tuple[int, ...]
OLDEST_SERIES: Series = (3, 10)
DOWNLOADED_SERIES: Series = (4, 2)
DEFAULT_VHOST = "wakeline"

_ADMINISTRATOR = "wakeline"
_INSTALL_FOLDERS = (
    "/usr/lib/rabbitmq/lib/rabbitmq_server-*/sbin",
    "/opt/homebrew/opt/rabbitmq/sbin",
    "/usr/local/opt/rabbitmq/sbin",
)
_ERLANG_FOLDERS = ("/usr/lib*/erlang/bin", "/opt/homebrew/opt/erlang*/bin", "/usr/local/opt/erlang*/bin")
_BOOT_ARGUMENTS = (
    *("-noinput", "-s", "rabbit", "boot", "-boot", "start_sasl", "+B", "i"),
    *("+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"),  # No busy waiting.
    *("+Q", "65536"),  # Erlang otherwise sizes its port table by the open-file limit, which can take gigabytes.
    # Erlang's last step in stopping is to sleep for a second. What RabbitMQ has confirmed is on disk, even if this
    # limit cuts its own stop short.
    *("-shutdown_time", "250"),
    *("-kernel", "prevent_overlapping_partitions", "false"),
    *("-syslog", "logger", "[]", "-syslog", "syslog_error_logger", "false"),
)
# Every Erlang node that RabbitMQ starts inherits these. None may leave an epmd daemon behind.
_NODE_FLAGS = "+fnu -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"


@dataclass(frozen=True)
class RabbitPorts:
    amqp: int
    distribution: int
    epmd: int
    management: int


@dataclass(frozen=True)
class _Programs:
    erlang: Path
    plugins: Path
    series: Series


class RabbitMQ:
    def __init__(
        self,
        folder: Path,
        records: ProcessRecords,
        *,
        ports: RabbitPorts,
        password: str,
        vhosts: Sequence[str] = (DEFAULT_VHOST,),
    ) -> None:
        self._folder = folder
        self._series_file = folder / "series"
        self._records = records
        self._ports = ports
        self._password = password
        self._vhosts = vhosts
        self._account = Account.for_servers()

    def url(self, vhost: str = DEFAULT_VHOST) -> str:
        return f"amqp://{_ADMINISTRATOR}:{self._password}@{LOOPBACK}:{self._ports.amqp}/{vhost}"

    @property
    def management_url(self) -> str:
        return f"http://{_ADMINISTRATOR}:{self._password}@{LOOPBACK}:{self._ports.management}"

    async def prepare(self, source: Source, progress: Progress) -> list[tuple[ChildProcess, Probe]]:
        """Prepares the binaries and the data. Returns the processes to start, in order, with their health checks."""
        data_series = self._data_series()
        programs = await self._programs(data_series, source, progress)
        if data_series is None:
            # A node that was killed during its first boot may never boot again, and holds no message.
            shutil.rmtree(self._folder, ignore_errors=True)
        self._configure()
        listens, answers = probe(check_port, self._ports.amqp), probe(check_rabbitmq, self.url())

        async def is_healthy() -> bool:
            nonlocal data_series
            serving = await listens() and await answers()
            if serving and data_series != programs.series:
                write_private(self._series_file, _dotted(programs.series))
                data_series = programs.series
            return serving

        def child(name: str, *command: str | Path) -> ChildProcess:
            environment = self._environment(programs)
            return ChildProcess(Program(name, command, environment, self._folder, self._account), self._records)

        return [
            (child("epmd", programs.erlang / "epmd"), probe(check_port, self._ports.epmd)),
            (child("rabbitmq", programs.erlang / "erl", *_BOOT_ARGUMENTS), is_healthy),
        ]

    def find_binaries(self, source: Source) -> Path | None:
        """Returns the directory of the server's binaries, or None if they must be downloaded first."""
        installed = source is not Source.CONDA_FORGE and self._installed(self._data_series())
        return installed.plugins.parent if installed else downloaded(_package(self._data_series()), source)

    async def ensure_binaries(self, source: Source, progress: Progress) -> None:
        """Downloads the server's binaries if necessary."""
        await self._programs(self._data_series(), source, progress)

    async def _programs(self, data_series: Series | None, source: Source, progress: Progress) -> _Programs:
        if source is not Source.CONDA_FORGE and (found := await asyncio.to_thread(self._installed, data_series)):
            return found
        prefix = await download(_package(data_series), source, progress)
        return _Programs(prefix / "lib/erlang/bin", prefix / "lib/rabbitmq/plugins", data_series or DOWNLOADED_SERIES)

    def _data_series(self) -> Series | None:
        return _series(self._series_file.read_text()) if self._series_file.exists() else None

    def _installed(self, data_series: Series | None) -> _Programs | None:
        erlang = next((path for path in folders_containing("erl", *_ERLANG_FOLDERS) if self._can_read(path)), None)
        if erlang is None:
            return None
        for scripts in folders_containing("rabbitmq-server", *_INSTALL_FOLDERS):
            for core in scripts.parent.glob("plugins/rabbit-[0-9]*"):
                series = _series(core.name)
                # RabbitMQ upgrades its data within a major version, and never downgrades it.
                opens_data = data_series is None or (series[0] == data_series[0] and series >= data_series)
                if series >= OLDEST_SERIES and opens_data and self._can_read(core):
                    return _Programs(erlang, core.parent, series)
        return None

    def _can_read(self, path: Path) -> bool:
        return subprocess.call(["test", "-r", path], cwd="/", timeout=10, **self._account.user_arguments) == 0

    def _configure(self) -> None:
        settings = {
            "listeners.tcp.1": f"{LOOPBACK}:{self._ports.amqp}",
            "management.tcp.ip": LOOPBACK,
            "management.tcp.port": self._ports.management,
            # The API is there to create subscribers. Its statistics would cost an idle platform CPU.
            "management_agent.disable_metrics_collector": "true",
            "load_definitions": "definitions.json",  # With definitions, there is no guest account.
            "log.console": "true",
            "log.console.use_colors": "off",
            "log.file": "false",
            "log.connection.level": "error",
        }
        files = {
            "rabbitmq.conf": "".join(f"{name} = {value}\n" for name, value in settings.items()),
            "definitions.json": json.dumps(self._definitions()),
            "enabled_plugins": "[rabbitmq_management].\n",
            ".erlang.cookie": secrets.token_hex(32),
        }
        make_private_folder(self._folder, self._account)
        for name, text in files.items():
            write_private(self._folder / name, text, self._account)

    def _definitions(self) -> dict[str, object]:
        salt = secrets.token_bytes(4)
        hashed = base64.b64encode(salt + hashlib.sha256(salt + self._password.encode()).digest()).decode()
        user = {"password_hash": hashed, "hashing_algorithm": "rabbit_password_hashing_sha256"}
        everything = {"configure": ".*", "write": ".*", "read": ".*"}
        return {
            "users": [{"name": _ADMINISTRATOR, "tags": "administrator", **user}],
            "vhosts": [{"name": vhost} for vhost in self._vhosts],
            "permissions": [{"user": _ADMINISTRATOR, "vhost": vhost, **everything} for vhost in self._vhosts],
        }

    def _environment(self, programs: _Programs) -> dict[str, str]:
        folder = self._folder
        environment = {
            "PATH": f"{programs.erlang}:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": folder,
            "LANG": "C.UTF-8",
            "ERL_LIBS": programs.plugins,
            "ERL_FLAGS": _NODE_FLAGS,
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": self._ports.epmd,
            "ERL_CRASH_DUMP_SECONDS": 0,
            "RABBITMQ_NODENAME": "wakeline@localhost",
            "RABBITMQ_DIST_PORT": self._ports.distribution,
            "RABBITMQ_PLUGINS_DIR": programs.plugins,
            "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "enabled_plugins",
            # Relative, because RabbitMQ puts it in a shell command unescaped, and hangs on an apostrophe.
            "RABBITMQ_MNESIA_BASE": "data",
            "RABBITMQ_LOG_BASE": folder / "log",
            # These three do not exist. Naming them keeps a system RabbitMQ's files from being read.
            "RABBITMQ_CONF_ENV_FILE": folder / "rabbitmq-env.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": folder / "advanced.config",
            "RABBITMQ_CONFIG_FILES": folder / "conf.d",
        }
        return {name: str(value) for name, value in environment.items()}


def _package(data_series: Series | None) -> Package:
    wanted = f"{_dotted(data_series)}, which made this data" if data_series else f"{_dotted(OLDEST_SERIES)} or newer"
    advice = f"Install RabbitMQ {wanted}, or set WAKELINE_RABBITMQ_URL."
    return Package("RabbitMQ", "rabbitmq-server", _dotted(data_series or DOWNLOADED_SERIES), advice)


def _series(text: str) -> Series:
    return tuple(int(number) for number in re.findall(r"\d+", text)[:2])


def _dotted(series: Series) -> str:
    return ".".join(map(str, series))
