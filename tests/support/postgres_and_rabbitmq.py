"""One real PostgreSQL and one real RabbitMQ, started the way `wakeline up` starts them."""

import asyncio
import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import asyncpg

from wakeline_cli.embedded.binaries import Source
from wakeline_cli.embedded.data_directory import open_storage, remove_storage
from wakeline_cli.embedded.postgres import Postgres
from wakeline_cli.embedded.rabbitmq import DEFAULT_VHOST, RabbitMQ, RabbitPorts
from wakeline_cli.host.child_process import ProcessRecords
from wakeline_cli.host.ports import PortClaims

# Root forks to start a server as another user. If gRPC is busy then, its own fork handlers can abort the child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"


class Servers:
    def __init__(self, postgres, rabbitmq):
        self.postgres_url = postgres.url
        self.rabbitmq_url = rabbitmq.url()
        self.rabbitmq_management_url = rabbitmq.management_url
        # Platforms and tests that shared a vhost would take each other's events.
        self.scratch_rabbitmq_url = rabbitmq.url("scratch")
        self.spare_rabbitmq_url = rabbitmq.url("spare")
        self._servers = (postgres, rabbitmq)
        self._children = {}

    def create_database(self, name):
        """Returns an administrator's URL for a new, empty database."""

        async def create():
            connection = await asyncpg.connect(self.postgres_url)
            try:
                await connection.execute(f'CREATE DATABASE "{name}"')
            finally:
                await connection.close()

        run_apart(create())
        return f"{self.postgres_url.rpartition('/')[0]}/{name}"

    def pid(self, name):
        return self._children[name][0].pid

    def postgres_stopped(self):
        return self._stopped("postgres")

    def rabbitmq_stopped(self):
        return self._stopped("rabbitmq")

    @contextmanager
    def _stopped(self, name):
        child, serves = self._children[name]
        run_apart(child.stop())
        try:
            yield
        finally:
            run_apart(child.start(serves))

    async def _start(self, source):
        async def start(server):
            for child, serves in await server.prepare(source, print):
                self._children[child.name] = child, serves
                await child.start(serves)

        await asyncio.gather(*map(start, self._servers))

    async def _stop(self):
        await asyncio.gather(*(child.stop() for child, _ in self._children.values()))


@contextmanager
def running_servers(folder, source=Source.AUTO):
    records = ProcessRecords(logs=folder, processes=folder)
    storage = open_storage(folder / "servers")
    with PortClaims() as ports:
        servers = Servers(
            Postgres(storage / "postgres", records, port=ports.claim(), password=secrets.token_hex(16)),
            RabbitMQ(
                storage / "rabbitmq",
                records,
                ports=RabbitPorts(ports.claim(), ports.claim(), ports.claim(), ports.claim()),
                password=secrets.token_hex(16),
                vhosts=(DEFAULT_VHOST, "scratch", "spare"),
            ),
        )
        try:
            run_apart(servers._start(source))
            yield servers
        finally:
            run_apart(servers._stop())
            remove_storage(folder / "servers")


def run_apart(coroutine):
    """Runs a coroutine on its own thread, because the calling test may be inside an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()
