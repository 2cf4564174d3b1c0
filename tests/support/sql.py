"""Queries a service's tables directly, as one of its database roles."""

import asyncpg

from tests.support.postgres_and_rabbitmq import run_apart


def sql(url, query, *values, tenant=None):
    async def run():
        connection = await asyncpg.connect(url)
        try:
            async with connection.transaction():
                if tenant is not None:
                    await connection.execute("SELECT set_config('wakeline.tenant', $1, true)", tenant)
                return await connection.fetch(query, *values)
        finally:
            await connection.close()

    return run_apart(run())
