"""Health checks for ports, HTTP, PostgreSQL and RabbitMQ. Each `check_*` raises `Unhealthy` with the reason."""

import asyncio
import http.client
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from wakeline_cli.host.child_process import Probe
from wakeline_cli.host.ports import LOOPBACK

_TIMEOUT_SECONDS = 5


class Unhealthy(Exception):
    pass


def probe(check: Callable[..., Awaitable[None]], *arguments: object) -> Probe:
    async def is_healthy() -> bool:
        with suppress(Unhealthy):
            await check(*arguments)
            return True
        return False

    return is_healthy


async def check_port(port: int) -> None:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(LOOPBACK, port), _TIMEOUT_SECONDS)
        writer.close()
        await writer.wait_closed()
    except OSError as error:
        raise _unhealthy(error) from error


async def check_http(port: int, path: str) -> None:
    def get() -> int:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status

    try:
        status = await asyncio.to_thread(get)
    except (OSError, http.client.HTTPException) as error:
        raise _unhealthy(error) from error
    if status != http.HTTPStatus.OK:
        raise Unhealthy(f"{path} answered {status}")


async def check_postgres(url: str) -> None:
    import asyncpg

    try:
        connection = await asyncpg.connect(url, timeout=_TIMEOUT_SECONDS)
        await connection.close(timeout=_TIMEOUT_SECONDS)
    except (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise _unhealthy(error) from error


async def check_rabbitmq(url: str) -> None:
    import aio_pika

    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            connection = await aio_pika.connect(url)
            await connection.close()
    except (OSError, ValueError, aio_pika.AMQPException) as error:
        raise _unhealthy(error) from error


def _unhealthy(error: Exception) -> Unhealthy:
    if isinstance(error, TimeoutError):
        return Unhealthy(f"no answer in {_TIMEOUT_SECONDS} seconds")
    return Unhealthy(str(error) or type(error).__name__)
