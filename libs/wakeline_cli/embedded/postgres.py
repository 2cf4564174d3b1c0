"""Initializes and runs the local platform's PostgreSQL server."""

import asyncio
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from wakeline_cli.embedded.binaries import Package, Progress, Source, download, downloaded, folders_containing
from wakeline_cli.host.child_process import ChildProcess, Probe, ProcessRecords, Program
from wakeline_cli.host.files import make_private_folder, write_private
from wakeline_cli.host.health_checks import check_postgres, probe
from wakeline_cli.host.ports import LOOPBACK
from wakeline_cli.host.server_os_user import Account

OLDEST_MAJOR = 15
DOWNLOADED_MAJOR = 18

_ADMINISTRATOR = "wakeline"
_INSTALL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
)
_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}
_SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",  # A socket's path has a limit that a home's path may exceed.
    "max_connections": "300",
    "jit": "off",  # Compiling a query takes longer than any of these queries runs.
    "timezone": "UTC",
    # A failed statement and its details can quote a password or a user's text.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}


class Postgres:
    def __init__(self, folder: Path, records: ProcessRecords, *, port: int, password: str) -> None:
        self.url = f"postgresql://{_ADMINISTRATOR}:{password}@{LOOPBACK}:{port}/postgres"
        self._folder = folder
        self._data = folder / "data"
        self._records = records
        self._port = port
        self._password = password
        self._account = Account.for_servers()

    async def prepare(self, source: Source, progress: Progress) -> list[tuple[ChildProcess, Probe]]:
        """Prepares the binaries and the data. Returns the processes to start, in order, with their health checks."""
        programs = await self.ensure_binaries(source, progress)
        make_private_folder(self._folder, self._account)
        if not self._data.exists():
            await self._initialize(programs)
        settings = [f"--{name}={value}" for name, value in {**_SETTINGS, "port": self._port}.items()]
        server = Program(
            "postgres",
            [programs / "postgres", "-D", self._data, *settings],
            _ENVIRONMENT,
            self._folder,
            self._account,
            stop_signal=signal.SIGINT,  # After SIGTERM it would wait for every client to leave.
            before_start=self._remove_stale_lock,
        )
        return [(ChildProcess(server, self._records), probe(check_postgres, self.url))]

    def find_binaries(self, source: Source) -> Path | None:
        """Returns the directory of the server's binaries, or None if they must be downloaded first."""
        installed = source is not Source.CONDA_FORGE and self._installed(self._required())
        prefix = None if installed else downloaded(self._package(), source)
        return installed or (prefix and prefix / "bin")

    async def ensure_binaries(self, source: Source, progress: Progress) -> Path:
        """Downloads the server's binaries if necessary, and returns their directory."""
        found = await asyncio.to_thread(self.find_binaries, source)
        return found or await download(self._package(), source, progress) / "bin"

    def _required(self) -> int | None:
        """Returns the major version that created the data, which is the only one that can open it."""
        return int((self._data / "PG_VERSION").read_text()) if self._data.exists() else None

    def _package(self) -> Package:
        required = self._required()
        wanted = f"{required}, which made this data" if required else f"{OLDEST_MAJOR} or newer"
        advice = f"Install PostgreSQL {wanted}, or set WAKELINE_POSTGRES_URL."
        return Package("PostgreSQL", "postgresql", str(required or DOWNLOADED_MAJOR), advice)

    def _installed(self, required: int | None) -> Path | None:
        for folder in folders_containing("initdb", *_INSTALL_FOLDERS):
            major = self._major(folder)
            if major >= OLDEST_MAJOR and required in (None, major):
                return folder
        return None

    def _major(self, folder: Path) -> int:
        """Returns the binaries' major version, or 0 if the servers' user cannot run them."""
        with suppress(OSError, subprocess.SubprocessError):
            command = [str(folder / "postgres"), "--version"]
            answer = subprocess.check_output(
                command, env=_ENVIRONMENT, cwd="/", text=True, timeout=10, **self._account.user_arguments
            )
            if version := re.search(r"\) (\d+)", answer):
                return int(version[1])
        return 0

    async def _initialize(self, programs: Path) -> None:
        """Runs initdb in a temporary directory and renames it, so that an interruption leaves no partial data."""
        draft, password_file = self._folder / "draft", self._folder / "password"
        shutil.rmtree(draft, ignore_errors=True)
        write_private(password_file, self._password, self._account)
        command = [
            str(programs / "initdb"),
            f"--pgdata={draft}",
            f"--username={_ADMINISTRATOR}",
            f"--pwfile={password_file}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",  # The same order in every build, so indexes stay valid if the programs change.
        ]
        try:
            await ChildProcess(
                Program("postgres", command, _ENVIRONMENT, self._folder, self._account), self._records
            ).run()
        finally:
            password_file.unlink()
        draft.rename(self._data)

    def _remove_stale_lock(self) -> None:
        """Removes a stale postmaster.pid. PostgreSQL will not start while any process, even a zombie, has that pid."""
        lock = self._data / "postmaster.pid"
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            if Path(psutil.Process(int(lock.read_bytes().partition(b"\n")[0])).cwd()) == self._data.resolve():
                return
        lock.unlink(missing_ok=True)
