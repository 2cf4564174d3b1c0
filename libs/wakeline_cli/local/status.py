"""The local platform's status report, which the supervisor writes to a file and commands read."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from wakeline_cli.errors import ExitCode
from wakeline_cli.host.files import write_private
from wakeline_cli.host.processes import Process
from wakeline_cli.local.home import Home


class PartStatus(BaseModel):
    pid: int | None = None
    """The process id. It is None while the process is down, and for an external server."""
    healthy: bool = False


class ServiceStatus(PartStatus):
    grpc: str | None = None
    """The gRPC address. The console has none."""
    http: str


class ServerStatus(PartStatus):
    url: str
    """The administrator's URL, including the password."""


class BrokerStatus(ServerStatus):
    management_url: str | None = None
    """The management API's URL, including the password. It is None for an external broker."""


class PlatformStatus(BaseModel):
    """The output of `wakeline status --json`."""

    running: bool = False
    healthy: bool = False
    home: Path
    pid: int | None = None
    """The supervisor's process id."""
    model: str | None = None
    services: dict[str, ServiceStatus] = {}
    postgres: ServerStatus | None = None
    rabbitmq: BrokerStatus | None = None
    sandbox: ServerStatus | None = None

    @property
    def parts(self) -> dict[str, ServiceStatus | ServerStatus]:
        servers = {"postgres": self.postgres, "rabbitmq": self.rabbitmq, "sandbox": self.sandbox}
        return {**self.services, **{name: server for name, server in servers.items() if server}}


class Failure(BaseModel):
    message: str
    exit_code: ExitCode


class Report(BaseModel):
    status: PlatformStatus
    sandbox: bool
    """Whether the sandbox was requested. This is known before the status has the sandbox's address."""
    paused: bool = False
    """Whether the platform only answers API calls, without running turns or publications."""
    progress: list[str] = []
    started: bool = False
    stopping: bool = False
    failure: Failure | None = None

    @classmethod
    def load(cls, home: Home) -> "Report | None":
        try:
            return cls.model_validate_json(home.report.read_bytes())
        except (FileNotFoundError, ValidationError):  # A power cut can leave the file empty.
            return None

    def save(self, home: Home) -> None:
        write_private(home.report, self.model_dump_json())


def live_supervisor(home: Home) -> Process | None:
    supervisor = Process.load(home.supervisor) if home.exists() else None
    return supervisor if supervisor and supervisor.alive else None


def read_status(home: Home) -> PlatformStatus:
    supervisor = live_supervisor(home)
    report = Report.load(home) if supervisor else None
    if supervisor is None or report is None:
        return PlatformStatus(home=home.root)
    status = report.status
    status.running, status.pid = True, supervisor.pid
    # The report is a moment old, and must not vouch for a process that has died since.
    alive = {process.pid for process in home.records.live_processes().values()}
    for part in status.parts.values():
        if part.pid and part.pid not in alive:
            part.pid, part.healthy = None, False
    status.healthy = report.started and not report.stopping and all(p.healthy for p in status.parts.values())
    return status
