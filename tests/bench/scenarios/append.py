"""1 KB entries from 64 writers, each in a session of its own."""

from tests.bench.measurements import Result
from tests.bench.session_stores import SessionStores

# Or the row would measure a tenant's default limit of 2,000 calls a second.
SETTINGS = {"WAKELINE_TENANT_CALLS_PER_SECOND": "1000000"}


def measure(stage):
    figures = SessionStores(stage, **SETTINGS).compare("entries/s", "append_rate", writers=64, each=25)
    yield Result("append", *figures, at_least=3, details={"settings": SETTINGS})
