import asyncio
import uuid
from contextlib import asynccontextmanager

import pytest

from tests.support.postgres_and_rabbitmq import run_apart
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.migrate import migrate
from wakeline_chassis.database.provision import provision
from wakeline_chassis.services import TRAJECTORY


@pytest.fixture(scope="module")
def admin_url(servers):
    return servers.create_database(f"chassis_{uuid.uuid4().hex[:8]}")


@pytest.fixture(scope="module")
def roles(admin_url):
    """A migrated schema that no service is running on."""
    urls = run_apart(provision(admin_url, TRAJECTORY.schema, lambda kind: f"p'w {kind}%"))
    run_apart(migrate(urls.owner, TRAJECTORY))
    return urls


@pytest.fixture
async def database(roles):
    database = Database(roles.server, roles.worker, connections=3)
    yield database
    await database.close()


@pytest.fixture
def running():
    """Runs background tasks for the length of a block, and fails if one of them dies."""

    @asynccontextmanager
    async def running(*actors):
        tasks = [asyncio.create_task(actor.run()) for actor in actors]
        try:
            yield
            assert not any(task.done() for task in tasks), "an actor died"
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    return running
