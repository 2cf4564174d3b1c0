import pytest

from tests.support.entry_builders import History
from tests.support.sql import sql
from tests.support.waiting import eventually
from tests.trajectory.service_client import Endpoints

SCHEMAS = ("session_history", "trajectory")


class Index:
    """A tenant's search tables in both services."""

    def __init__(self, tenant):
        self.url, self._tenant = tenant.platform.status().postgres.url, tenant.name

    def rows(self, table, column="tenant_id"):
        parts = (f"SELECT {column} FROM {schema}.search_{table} WHERE tenant_id = $1" for schema in SCHEMAS)
        return [value for (value,) in sql(self.url, " UNION ALL ".join(parts), self._tenant)]

    def settle(self):
        eventually(lambda: not self.rows("queue"), timeout=60)
        return self

    def terms(self):
        return set(self.settle().rows("postings", "term"))

    def is_empty(self):
        return not any(self.rows(table) for table in ("queue", "documents", "postings", "buckets"))


@pytest.fixture
def index(tenant):
    return Index(tenant)


@pytest.fixture
def history(tenant):
    """A member's history client, with an empty session named `s`."""
    history = History(tenant.member())
    history.create("s")
    return history


@pytest.fixture
def runs_of(tenant):
    address = tenant.platform.status().services["trajectory"]

    def runs_of(user, role="member"):
        return tenant.enter_context(Endpoints(tenant.platform, tenant.token(user, role), address))

    return runs_of


@pytest.fixture
def find(tenant, index):
    """Searches once the index has caught up, as the author unless another client is given."""
    author = tenant.member()

    def find(query, client=author, **filters):
        index.settle()
        return list(client.search(query, **filters))

    return find
