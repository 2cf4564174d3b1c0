"""Starts and stops the local platform's servers and services in dependency order."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from types import ModuleType
from typing import TYPE_CHECKING

from wakeline_chassis.services import CONSOLE, GITHUB_PUBLISHER, RUNTIME, SERVICES, SESSION_HISTORY, TRAJECTORY
from wakeline_cli.embedded.binaries import Progress
from wakeline_cli.embedded.data_directory import open_storage
from wakeline_cli.embedded.postgres import Postgres
from wakeline_cli.embedded.rabbitmq import RabbitMQ
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.host.child_process import ChildProcess, Probe, Program
from wakeline_cli.host.health_checks import Unhealthy, check_http, check_postgres, check_rabbitmq, probe
from wakeline_cli.local.addresses import Addresses
from wakeline_cli.local.credentials import Credentials
from wakeline_cli.local.home import Home
from wakeline_cli.local.options import Options
from wakeline_cli.local.process_monitor import ProcessMonitor
from wakeline_cli.local.service_environment import ServiceEnvironment
from wakeline_cli.local.status import BrokerStatus, PlatformStatus, ServerStatus, ServiceStatus
from wakeline_cli.url_variables import without_credentials

if TYPE_CHECKING:
    from wakeline_chassis.database.provision import RoleUrls

# The slowest to import go first.
_START_ORDER = (RUNTIME, GITHUB_PUBLISHER, SESSION_HISTORY, TRAJECTORY)
# Nothing stops while something that calls it still runs.
STOP_ORDER = (
    (CONSOLE.name, RUNTIME.name),
    (GITHUB_PUBLISHER.name, SESSION_HISTORY.name, TRAJECTORY.name),
    ("sandbox", "postgres", "rabbitmq"),
    ("epmd",),
)


class Stack:
    def __init__(
        self, home: Home, options: Options, addresses: Addresses, credentials: Credentials, progress: Progress
    ) -> None:
        self.monitors: dict[str, ProcessMonitor] = {}
        self._home = home
        self._options = options
        self._addresses = addresses
        self._credentials = credentials
        self._progress = progress
        self._environments = ServiceEnvironment(home, options, addresses, credentials)
        embeds = not (options.postgres_url and options.rabbitmq_url)
        storage = open_storage(home.servers) if embeds else home.servers
        self._postgres = Postgres(
            storage / "postgres", home.records, port=addresses.postgres_port, password=credentials.password("postgres")
        )
        self._rabbitmq = RabbitMQ(
            storage / "rabbitmq",
            home.records,
            ports=addresses.rabbitmq_ports,
            password=credentials.password("rabbitmq"),
        )
        self._postgres_url = options.postgres_url or self._postgres.url
        self._rabbitmq_url = options.rabbitmq_url or self._rabbitmq.url()

    async def start(self, *, paused: bool, before_runtime: Callable[["RoleUrls"], Awaitable[None]]) -> None:
        """Starts every component. Services wait only for the database, and connect to the broker when it is up."""
        addresses = self._addresses
        async with asyncio.TaskGroup() as starting:
            starting.create_task(self._start_rabbitmq())
            database = starting.create_task(self._start_postgres())
            if self._options.sandbox:
                starting.create_task(self._serve(self._environments.sandbox(), addresses.sandbox_port, "/healthz"))
            checks = await _imported("wakeline_chassis.database.startup_checks")
            await database
            serving = []
            for service in _START_ORDER:
                roles = await self._credentials.database_roles(self._postgres_url, service)
                if not await checks.is_migrated(service, roles.owner):
                    await (await _imported("wakeline_chassis.database.migrate")).migrate(roles.owner, service)
                if service is RUNTIME:
                    await before_runtime(roles)
                program = self._environments.service(service, roles, self._rabbitmq_url, paused=paused)
                serving.append(starting.create_task(self._serve(program, addresses.http_port(service), "/readyz")))
            # RabbitMQ takes longest and uses one core. The console is quick, and gets the core that is left at the end.
            await asyncio.wait(serving, return_when=asyncio.FIRST_COMPLETED)
            starting.create_task(self._serve(self._environments.console(), addresses.http_port(CONSOLE), "/readyz"))

    async def stop(self) -> None:
        children = {name: monitor.child for name, monitor in self.monitors.items() if monitor.child}
        for names in STOP_ORDER:
            await asyncio.gather(*(children[name].stop() for name in names if name in children))

    def status(self) -> PlatformStatus:
        addresses = self._addresses
        status = PlatformStatus(
            home=self._home.root,
            model=self._options.model,
            services={
                name: ServiceStatus(grpc=addresses.grpc(service), http=f"http://{addresses.http(service)}")
                for name, service in SERVICES.items()
            }
            | {CONSOLE.name: ServiceStatus(http=self._environments.console_url)},
            postgres=ServerStatus(url=self._postgres_url),
            rabbitmq=BrokerStatus(
                url=self._rabbitmq_url,
                management_url=None if self._options.rabbitmq_url else self._rabbitmq.management_url,
            ),
            sandbox=ServerStatus(url=self._environments.sandbox_admin_url) if self._options.sandbox else None,
        )
        for name, part in status.parts.items():
            if monitor := self.monitors.get(name):
                part.pid, part.healthy = monitor.pid, monitor.healthy
        return status

    async def _start_postgres(self) -> None:
        if url := self._options.postgres_url:
            await self._use_external("postgres", url, check_postgres)
        else:
            await self._embed(self._postgres)

    async def _start_rabbitmq(self) -> None:
        if url := self._options.rabbitmq_url:
            await self._use_external("rabbitmq", url, check_rabbitmq)
        else:
            await self._embed(self._rabbitmq)

    async def _embed(self, server: Postgres | RabbitMQ) -> None:
        for child, is_healthy in await server.prepare(self._options.source, self._progress):
            await self._start(child, is_healthy)

    async def _use_external(self, name: str, url: str, check: Callable[[str], Awaitable[None]]) -> None:
        try:
            await check(url)
        except Unhealthy as reason:
            raise CliError(
                f"Cannot use WAKELINE_{name.upper()}_URL ({without_credentials(url)}): {reason}", ExitCode.UNAVAILABLE
            ) from None
        self.monitors[name] = ProcessMonitor(None, probe(check, url))
        await self.monitors[name].start()

    async def _serve(self, program: Program, port: int, health_path: str) -> None:
        await self._start(ChildProcess(program, self._home.records), probe(check_http, port, health_path))

    async def _start(self, child: ChildProcess, is_healthy: Probe) -> None:
        self.monitors[child.name] = ProcessMonitor(child, is_healthy)
        await self.monitors[child.name].start()


async def _imported(module: str) -> ModuleType:
    """Imports a slow module in a thread, so that the other components go on starting."""
    return await asyncio.to_thread(importlib.import_module, module)
