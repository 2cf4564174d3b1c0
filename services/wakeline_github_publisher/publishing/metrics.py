"""Measures the publications that GitHub has not taken yet, across tenants."""

from prometheus_client import Gauge
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline_github_publisher.store import queue

RETRYING = Gauge("wakeline_publications_retrying", "Publications that were attempted, and will be again.")
RETRYING_AGE = Gauge("wakeline_publication_retrying_age_seconds", "The age of the oldest of them.")


async def measure_publications(connection: AsyncConnection) -> None:
    count, age = await queue.retrying(connection)
    RETRYING.set(count)
    RETRYING_AGE.set(age)
