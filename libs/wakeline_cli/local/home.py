"""The layout of WAKELINE_HOME: every path that the local platform writes."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Self

from wakeline import _addresses
from wakeline_chassis.services import EVERY_SERVICE
from wakeline_cli.embedded.data_directory import remove_storage
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.host.child_process import ProcessRecords
from wakeline_cli.host.files import make_private_folder

_LOG_NAMES = ("supervisor", "postgres", "rabbitmq", "epmd", "sandbox", *EVERY_SERVICE)


class Home:
    """The paths in a local platform's home directory, which may also hold the user's own files."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.addresses = root / _addresses.ADDRESSES_FILE
        self.operator_token = root / _addresses.OPERATOR_TOKEN_FILE
        # Users put their own files there, so a purge leaves it.
        self.workspaces = root / "workspaces"

        self.own = root / "local-platform"
        self.keys = self.own / "keys"
        self.servers = self.own / "servers"
        self.sandbox = self.own / "sandbox"
        self.sign_ins = self.own / "sign-ins"
        self.last_start = self.own / "last-start.txt"
        self.ports = self.own / "ports.json"
        self.agents = self.own / "agents.toml"
        self.control_lock = self.own / "control.lock"
        self.lease_lock = self.own / "leases.lock"

        # These describe one run of the platform, and mean nothing after it.
        self.run = self.own / "run"
        self.supervisor = self.run / "supervisor.json"
        self.report = self.run / "report.json"
        self.keep_running = self.run / "keep-running"
        self.runtime_token = self.run / "runtime.token"
        self.records = ProcessRecords(logs=root / "logs", processes=self.run / "children")

    @classmethod
    def current(cls) -> Self:
        return cls(_addresses.home())

    def exists(self) -> bool:
        return self.own.is_dir()

    def create(self) -> Self:
        try:
            for folder in (self.root, self.own, self.keys, self.run, self.records.processes, self.records.logs):
                make_private_folder(folder)
        except OSError as error:
            reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise CliError(
                f"Cannot write to {error.filename}: {reason}. Set WAKELINE_HOME to a folder of yours.",
                ExitCode.DENIED if isinstance(error, PermissionError) else ExitCode.BAD_INPUT,
            ) from None
        return self

    def remove_run_files(self) -> None:
        """Deletes the files that mark the platform as running. The supervisor's pid file is deleted last."""
        for path in (self.addresses, self.operator_token, self.runtime_token, self.keep_running, self.supervisor):
            path.unlink(missing_ok=True)

    def purge(self) -> None:
        remove_storage(self.servers)
        for log in map(self.records.log, _LOG_NAMES):
            log.path.unlink(missing_ok=True)
            log.older.unlink(missing_ok=True)
        shutil.rmtree(self.own)
        for folder in (self.records.logs, self.root):
            with suppress(OSError):  # It holds something of the user's.
                folder.rmdir()
