"""Downloads the servers that the local platform would need, without starting it."""

import asyncio

from wakeline_cli.embedded.binaries import Progress, Source
from wakeline_cli.embedded.postgres import Postgres
from wakeline_cli.embedded.rabbitmq import RabbitMQ, RabbitPorts
from wakeline_cli.local.home import Home


async def download_servers(progress: Progress) -> None:
    home, source = Home.current(), Source.from_environment()
    servers = (
        Postgres(home.servers / "postgres", home.records, port=0, password=""),
        RabbitMQ(home.servers / "rabbitmq", home.records, ports=RabbitPorts(0, 0, 0, 0), password=""),
    )
    await asyncio.gather(*(server.ensure_binaries(source, progress) for server in servers))
