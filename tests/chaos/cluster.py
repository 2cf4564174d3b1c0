"""Runs two replicas of each service and the sandbox, with a TCP proxy in front of everything that a replica calls."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import httpx

from tests.chaos import settings
from tests.chaos.checker import read_tables
from tests.chaos.tcp_proxies import Link
from tests.support.waiting import soon
from wakeline_chassis.database.migrate import migrate
from wakeline_chassis.database.provision import RoleUrls
from wakeline_chassis.services import GITHUB_PUBLISHER, RUNTIME, SERVICES, TRAJECTORY
from wakeline_cli.embedded.binaries import Source
from wakeline_cli.host.child_process import START_SECONDS, ChildProcess
from wakeline_cli.host.health_checks import check_http, probe
from wakeline_cli.host.ports import LOOPBACK, PortClaims
from wakeline_cli.host.processes import Process
from wakeline_cli.local.credentials import Credentials
from wakeline_cli.local.home import Home
from wakeline_cli.local.options import Options
from wakeline_cli.local.service_environment import ServiceEnvironment
from wakeline_sandbox.client import SandboxClient

_NAME = "chaos"
_TOKEN_SECONDS = 24 * 3600
_PROFILE = """
[providers.{api}]
api = "{api}"
base_url = "http://{sandbox}/v1"
simulated = true
timeout_seconds = 20
price = {{ input = "2.00", cached = "0.50", output = "8.00" }}

[profiles.{api}]
provider = "{api}"
model = "stand-in"
"""


class Replica:
    def __init__(self, cluster, service, number):
        self.service = service
        self.name = f"{service.name}-{number}"
        self.grpc_port, self.http_port = cluster.ports.claim(), cluster.ports.claim()
        self.grpc_link = Link(cluster.ports.claim(), [self.grpc_port])
        self.log = cluster.home.records.logs / f"{self.name}.log"
        self.process = None
        self._cluster = cluster

    async def start(self):
        own = {
            "WAKELINE_GRPC_ADDRESS": f"{LOOPBACK}:{self.grpc_port}",
            "WAKELINE_HTTP_ADDRESS": f"{LOOPBACK}:{self.http_port}",
        }
        serves = probe(check_http, self.http_port, "/readyz")

        async def ready():
            # A replica that cannot reach its database at the start exits, and Kubernetes would start it again.
            if not (self.process and self.process.alive):
                self.process = await self._cluster.launch(self.service, own, self.log)
            return await serves()

        await soon(ready, START_SECONDS)


class Cluster(AsyncExitStack):
    """The replicas under test. It also serves as the `Addresses` from which each service's environment is built."""

    def __init__(self, servers, folder, switched_off):
        super().__init__()
        self.servers = servers
        self.home = Home(folder).create()
        self.ports = self.enter_context(PortClaims())
        self.replicas = [Replica(self, service, number) for service in SERVICES.values() for number in (1, 2)]
        self.http_links = self._links(lambda service: [each.http_port for each in self.replicas_of(service)])
        self.postgres_links = self._links(lambda _: [urlsplit(servers.postgres_url).port])
        self.broker_links = self._links(lambda _: [urlsplit(servers.rabbitmq_url).port])
        self.broker_url = urlsplit(servers.rabbitmq_url)._replace(path=f"/{_NAME}").geturl()
        self.roles = {}
        self._sandbox_port = self.ports.claim()
        self.sandbox = f"{LOOPBACK}:{self._sandbox_port}"
        self._switched_off = switched_off
        self._credentials = Credentials(self.home)
        self._launching = asyncio.Lock()

    def replicas_of(self, service):
        return [replica for replica in self.replicas if replica.service is service]

    def grpc(self, service):
        return "ipv4:" + ",".join(f"{LOOPBACK}:{replica.grpc_link.port}" for replica in self.replicas_of(service))

    def http(self, service):
        return f"{LOOPBACK}:{self.http_links[service].port}" if service in self.http_links else "console.invalid"

    def has_reached(self, replica):
        has_http = replica.service in (GITHUB_PUBLISHER, TRAJECTORY)
        by_http = self.http_links[replica.service].connections[replica.http_port]
        return replica.grpc_link.connections.total() and (by_http or not has_http)

    def token(self, tenant, user, role):
        return self._credentials.token({"tenant": tenant, "sub": user, "role": role}, _TOKEN_SECONDS)

    async def start(self):
        await self._start_launcher()
        self._write_files()
        options = Options(True, None, self.home.agents, frozenset(), [], None, None, Source.AUTO)
        self._wiring = ServiceEnvironment(self.home, options, self, self._credentials)
        self.sandbox_client = self.enter_context(SandboxClient(self._wiring.sandbox_admin_url))
        sandbox = ChildProcess(self._wiring.sandbox(), self.home.records)
        self.push_async_callback(sandbox.stop)
        by_service = (self.http_links, self.postgres_links, self.broker_links)
        for link in [link for links in by_service for link in links.values()] + [r.grpc_link for r in self.replicas]:
            await self.enter_async_context(link)
        await asyncio.gather(
            sandbox.start(probe(check_http, self._sandbox_port, "/healthz")),
            self._create_virtual_host(),
            self._create_database(),
        )
        # Before the links close, or the replicas' logs would end in an outage that was no fault of the run's.
        self.push_async_callback(self._stop_launcher)
        await asyncio.gather(*(replica.start() for replica in self.replicas))

    async def launch(self, service, own, log):
        roles = RoleUrls(*(_through(self.postgres_links[service], url) for url in self.roles[service]))
        wired = self._wiring.service(service, roles, _through(self.broker_links[service], self.broker_url)).environment
        direct = {name: value for name, value in wired.items() if not name.lower().endswith("_proxy")}
        environment = direct | {name: str(value) for name, value in settings.SETTINGS.items()} | own
        wanted = {"service": service.name, "environment": environment, "log": str(log)}
        async with self._launching:
            self._launcher.stdin.write(f"{json.dumps(wanted)}\n".encode())
            return Process.of(int(await self._launcher.stdout.readline()))

    def _links(self, upstreams):
        return {service: Link(self.ports.claim(), upstreams(service)) for service in SERVICES.values()}

    def _write_files(self):
        home = self.home
        home.agents.write_text(
            "".join(_PROFILE.format(api=api, sandbox=self.sandbox) for api in settings.TENANTS.values())
        )
        home.runtime_token.write_text(self.token(None, RUNTIME.name, "platform"))
        home.addresses.write_text(json.dumps({name: self.grpc(service) for name, service in SERVICES.items()}))

    async def _start_launcher(self):
        self._launcher = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", Path(__file__).with_name("replica_launcher.py"), *self._switched_off),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={},
            start_new_session=True,
        )
        self.push_async_callback(self._stop_launcher)

    async def _stop_launcher(self):
        self._launcher.stdin.close()
        await self._launcher.wait()

    async def _create_virtual_host(self):
        async with httpx.AsyncClient(base_url=self.servers.rabbitmq_management_url, trust_env=False) as broker:
            (await broker.put(f"/api/vhosts/{_NAME}", timeout=60)).raise_for_status()

    async def _create_database(self):
        self.database_url = await asyncio.to_thread(self.servers.create_database, _NAME)
        for service in SERVICES.values():
            self.roles[service] = await self._credentials.database_roles(self.database_url, service)
            await migrate(self.roles[service].owner, service)
        connection = await asyncpg.connect(self.database_url)
        try:
            await read_tables.start_noting_events(connection)
            if "request-key" in self._switched_off:
                await connection.execute("DROP INDEX runtime.executions_of_task")
        finally:
            await connection.close()


def _through(link, url):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{link.port}").geturl()
